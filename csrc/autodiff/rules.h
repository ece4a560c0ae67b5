#pragma once

// The scalar derivatives. Both modes and every backend read this one table.

#include "ir/expr.h"

namespace pyad::autodiff {

/// Whether the value of `node` can have a nonzero derivative in its operand `k`.
[[nodiscard]] bool passes_derivative(const ir::Expr& node, size_t k);

/// `derivative` times the partial of `node` in its operand `k`, and exactly zero where either is
/// known to be. `value` stands for the node's own value, and has the dtype of `derivative`.
[[nodiscard]] ir::Expr times_partial(const ir::Expr& derivative, const ir::Expr& node, size_t k,
                                     const ir::Expr& value);

}  // namespace pyad::autodiff
