#pragma once

#include <functional>

#include "ir/expr.h"

namespace pyad::ir {

/// Rewrites bottom-up: `rule` sees each distinct node once, with its operands already rewritten,
/// and returns its replacement. One rewriter may serve many expressions that share nodes.
class Rewriter {
 public:
  using Rule = std::function<Expr(const Expr&)>;
  using Filter = std::function<bool(const Expr&)>;

  /// Expressions for which `enters` is false are left as they are, unvisited.
  explicit Rewriter(Rule rule, Filter enters = {})
      : rule_(std::move(rule)), enters_(std::move(enters)) {}
  Expr operator()(const Expr& e);

 private:
  Rule rule_;
  Filter enters_;
  ExprMap<Expr> done_;
};

/// Replaces each load that `wanted` picks by `replacement(load)`, whose indices are already done.
template <class Wanted, class Replacement>
[[nodiscard]] Expr replace_loads(const Expr& e, Wanted&& wanted, Replacement&& replacement) {
  std::vector<const Node*> loads;
  for (const Node* load : e->loads) {
    if (wanted(load->buffer)) loads.push_back(load);
  }
  if (loads.empty()) return e;
  // Looking for a few loads in each node's list is far cheaper than visiting what is under it.
  constexpr size_t kFewLoads = 8;
  auto holds_one = [&](const Expr& node) {
    if (loads.size() > kFewLoads) return !node->loads.empty();
    return std::ranges::find_first_of(node->loads, loads) != node->loads.end();
  };
  auto replace = [&](const Expr& node) -> Expr {
    return node->op == Op::Load && wanted(node->buffer) ? replacement(node) : node;
  };
  return Rewriter(std::cref(replace), std::cref(holds_one))(e);
}

/// `e` with every load of `buffer` replaced by `value`.
[[nodiscard]] Expr substitute(const Expr& e, const Buffer& buffer, const Expr& value);

/// The same indices into other buffers.
[[nodiscard]] Expr rename(const Expr& e, const BufferMap<Buffer>& names);

/// As `rename`, for many expressions that share nodes. It refers to `names`.
[[nodiscard]] Rewriter renamer(const BufferMap<Buffer>& names);

/// `e` with `axis(k)` replaced by `axes[k]`. Pass `guard` if they may leave the domain that `e`
/// was written for: the loads that move with them are then guarded.
[[nodiscard]] Expr substitute_axes(const Expr& e, const Exprs& axes, bool guard = false);

/// What `use` loads, given the `value` that defines its buffer over its whole domain.
[[nodiscard]] Expr value_at(const Expr& value, const Expr& use);

/// The distinct nodes of `roots`, each after its operands.
[[nodiscard]] Exprs post_order(const Exprs& roots, bool enter_indices = true);

/// What a node's own operation costs, roughly in additions. Index arithmetic is free.
[[nodiscard]] int64_t own_cost(const Expr& node);

/// What evaluating `roots` once costs.
[[nodiscard]] int64_t cost(const Exprs& roots);

}  // namespace pyad::ir
