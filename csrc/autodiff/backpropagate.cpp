#include "autodiff/backpropagate.h"

#include <ranges>

#include "autodiff/rules.h"

namespace pyad::autodiff {

using namespace ir;

std::vector<Contribution> backpropagate(const Expr& value, const Expr& stored,
                                        const Expr& cotangent, const Activity& active) {
  auto has_active_load = [&](const Expr& e) {
    return std::ranges::any_of(e->loads, [&](const Node* load) { return active(load->buffer); });
  };
  std::vector<Contribution> contributions;
  ExprMap<Expr> cotangents{{value, cotangent}};
  const Exprs nodes = differentiable_nodes(value);
  for (const Expr& node : nodes | std::views::reverse) {
    const Expr incoming = cotangents[node];
    if (!incoming || is_constant(incoming, 0)) continue;
    if (node->op == Op::Load && active(node->buffer)) contributions.push_back({node, incoming});
    for (size_t k = 0; k < node->operands.size(); ++k) {
      if (!passes_derivative(node, k) || !has_active_load(node[k])) continue;
      const Expr term = times_partial(incoming, node, k, node == value ? stored : node);
      Expr& sum = cotangents[node[k]];
      sum = sum ? sum + cast(term, node[k]->dtype) : cast(term, node[k]->dtype);
    }
  }
  return contributions;
}

}  // namespace pyad::autodiff
