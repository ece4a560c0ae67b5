#pragma once

#include "passes/runner.h"

namespace pyad::passes {

/// Whether `assign` is a sum of `product`s that BLAS does faster than a kernel would.
[[nodiscard]] bool suits_blas(const ir::Assign& assign);

/// Turns those sums into calls of `options.matmul`, inside loops over any other axes. In a product
/// of matrices, all the axes of one role count as one.
///
/// In a function that is to be compiled, most tiled products stay as they are.
///
/// Expects: no hazards.
void select_matmuls(ir::Function& function, const Options& options);

}  // namespace pyad::passes
