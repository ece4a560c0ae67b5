#include "ir/rewrite.h"

#include <unordered_set>

#include "ir/error.h"

namespace pyad::ir {

Expr Rewriter::operator()(const Expr& e) {
  if (enters_ && !enters_(e)) return e;
  if (e->operands.empty()) return rule_(e);
  if (auto known = done_.find(e); known != done_.end()) return known->second;
  Exprs operands;
  operands.reserve(e->operands.size());
  for (const Expr& operand : e->operands) operands.push_back((*this)(operand));
  // Folding may return a part of an operand, which the rule has seen already.
  int deepest = 0;
  for (const Expr& operand : operands) deepest = std::max(deepest, operand->depth);
  const Expr rebuilt = rebuild(e, std::move(operands));
  const bool folded = e->op != Op::Load && (rebuilt->op != e->op || rebuilt->depth <= deepest);
  return done_[e] = folded ? rebuilt : rule_(rebuilt);
}

Expr substitute(const Expr& e, const Buffer& buffer, const Expr& value) {
  return replace_loads(
      e, [&](const Buffer& other) { return other == buffer; }, [&](const Expr&) { return value; });
}

Expr rename(const Expr& e, const BufferMap<Buffer>& names) {
  return replace_loads(
      e, [&](const Buffer& buffer) { return names.contains(buffer); },
      [&](const Expr& old) { return load(names.at(old->buffer), old->operands, old->guarded); });
}

Rewriter renamer(const BufferMap<Buffer>& names) {
  auto rename_load = [&names](const Expr& e) {
    const auto name = e->op == Op::Load ? names.find(e->buffer) : names.end();
    return name == names.end() ? e : load(name->second, e->operands, e->guarded);
  };
  return Rewriter(rename_load, [](const Expr& e) { return !e->loads.empty(); });
}

Expr substitute_axes(const Expr& e, const Exprs& axes, bool guard) {
  ExprMap<Expr> done;
  auto visit = [&](auto& self, const Expr& node) -> Expr {
    if (node->axes == 0) return node;
    if (node->op == Op::Axis) {
      expect(node->bits < axes.size(), "an axis has no substitute");
      return axes[node->bits];
    }
    if (auto known = done.find(node); known != done.end()) return known->second;
    Exprs operands;
    for (const Expr& operand : node->operands) operands.push_back(self(self, operand));
    return done[node] = guard && node->op == Op::Load ? load(node->buffer, operands, true)
                                                      : rebuild(node, std::move(operands));
  };
  return visit(visit, e);
}

Expr value_at(const Expr& value, const Expr& use) {
  Exprs axes;
  for (size_t d = 0; d < use->operands.size(); ++d) {
    if (use->buffer->shape[d] != 1) axes.push_back(use[d]);
  }
  bool is_same_point = !use->guarded;
  for (size_t k = 0; k < axes.size(); ++k)
    is_same_point &= axes[k]->op == Op::Axis && axes[k]->bits == k;
  return is_same_point ? value : substitute_axes(value, axes, use->guarded);
}

Exprs post_order(const Exprs& roots, bool enter_indices) {
  Exprs order;
  std::unordered_set<const Node*> seen;
  auto visit = [&](auto& self, const Expr& node) -> void {
    if (!seen.insert(node.get()).second) return;
    if (enter_indices || node->op != Op::Load) {
      for (const Expr& operand : node->operands) self(self, operand);
    }
    order.push_back(node);
  };
  for (const Expr& root : roots) visit(visit, root);
  return order;
}

int64_t own_cost(const Expr& node) {
  const bool is_indexing = node->loads.empty() && !is_float(node->dtype);
  if (node->op == Op::Constant || is_indexing) return 0;
  if (node->op == Op::Load) return node->buffer->rank() > 0;
  if (node->op == Op::Cast || (node->op == Op::Power && is_constant(node[1], 2))) return 1;
  return info(node->op).cost;
}

int64_t cost(const Exprs& roots) {
  int64_t total = 0;
  for (const Expr& node : post_order(roots)) total += own_cost(node);
  return total;
}

}  // namespace pyad::ir
