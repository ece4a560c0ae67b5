#pragma once

#include <functional>

#include "ir/expr.h"

namespace pyad::ir {

/// Rewrites bottom-up: `rule` sees each distinct node once, with its operands already rewritten,
/// and returns its replacement. One rewriter may serve many expressions that share nodes.
class Rewriter {
 public:
  using Rule = std::function<Expr(const Expr&)>;

  explicit Rewriter(Rule rule) : rule_(std::move(rule)) {}
  Expr operator()(const Expr& e);

 private:
  Rule rule_;
  ExprMap<Expr> done_;
};

/// Replaces each load that `wanted` picks by `replacement(load)`, whose indices are already done.
template <class Wanted, class Replacement>
[[nodiscard]] Expr replace_loads(const Expr& e, Wanted&& wanted, Replacement&& replacement) {
  auto is_wanted = [&](const Node* load) { return wanted(load->buffer); };
  if (std::ranges::none_of(e->loads, is_wanted)) return e;
  return Rewriter([&](const Expr& node) -> Expr {
    return node->op == Op::Load && is_wanted(node.get()) ? replacement(node) : node;
  })(e);
}

/// `e` with every load of `buffer` replaced by `value`.
[[nodiscard]] Expr substitute(const Expr& e, const Buffer& buffer, const Expr& value);

/// The same indices into other buffers.
[[nodiscard]] Expr rename(const Expr& e, const BufferMap<Buffer>& names);

/// `e` with `axis(k)` replaced by `axes[k]`. Pass `guard` if they may leave the domain that `e`
/// was written for: the loads that move with them are then guarded.
[[nodiscard]] Expr substitute_axes(const Expr& e, const Exprs& axes, bool guard = false);

/// What `use` loads, given the `value` that defines its buffer over its whole domain.
[[nodiscard]] Expr value_at(const Expr& value, const Expr& use);

/// The distinct nodes of `roots`, each after its operands.
[[nodiscard]] Exprs post_order(const Exprs& roots, bool enter_indices = true);

/// What evaluating `roots` once costs, roughly in additions. Index arithmetic is free.
[[nodiscard]] int64_t cost(const Exprs& roots);

}  // namespace pyad::ir
