#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Runs adjacent kernels that sweep one large matrix, and that depend on each other only row by
/// row, over one block of rows at a time. All but the first then find the block in the cache.
///
/// `A @ x @ A` is such a pair: a row's sum must be complete before the row is used again, so the
/// two can't be one kernel.
///
/// Expects: fused kernels, for one thread. A block is too little work to share out.
void block_rows(ir::Function& function);

}  // namespace pyad::passes
