#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Whether `assign` is a sum of `product`s that BLAS does faster than a kernel would.
[[nodiscard]] bool suits_blas(const ir::Assign& assign);

/// Turns those sums into calls of `matmul`, inside loops over any other axes. In a product of
/// matrices, all the axes of one role count as one.
///
/// If the function `is_compiled`, tiled products stay as they are, except for large and plain ones.
///
/// Expects: no hazards.
void select_matmuls(ir::Function& function, const std::shared_ptr<const ir::Routine>& matmul,
                    bool is_compiled);

}  // namespace pyad::passes
