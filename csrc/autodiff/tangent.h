#pragma once

#include "ir/statement.h"

namespace pyad::autodiff {

/// Forward mode. Puts the statement that updates a tangent before each one that updates its primal.
///
/// Appends a dense input for the tangent of each input in `wrt`, and a result for the tangent of
/// each result in `of`. The outcome is ordinary IR: its adjoint gives Hessian products.
///
/// Expects: Phase::Normalised, and so no kernels. Leaves Phase::Recorded.
[[nodiscard]] ir::Function tangent(ir::Function function, const std::vector<size_t>& wrt,
                                   const std::vector<size_t>& of);

}  // namespace pyad::autodiff
