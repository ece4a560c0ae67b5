#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Whether `assign` is a sum of `product`s that BLAS does faster than a kernel would.
[[nodiscard]] bool suits_blas(const ir::Assign& assign);

/// Turns those sums into calls of `matmul`, inside loops over any other axes.
///
/// Expects: no hazards.
void select_matmuls(ir::Function& function, const std::shared_ptr<const ir::Routine>& matmul);

}  // namespace pyad::passes
