#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Runs adjacent kernels that could be one, but for their size, in a loop over tiles of their
/// domain. What one hands to the next then takes a tile's memory, and stays in the cache.
///
/// A tile has room for `threads` parts. Its temporaries are ragged if the tiles differ in length.
///
/// Expects: fused kernels with no dead stores, and no parts yet.
void tile_kernels(ir::Function& function, int threads);

}  // namespace pyad::passes
