#pragma once

#include "ir/statement.h"
#include "passes/schedule/caches.h"

namespace pyad::passes {

/// Tiles loops of stencils across their trips. A front moves down the rows of the arrays, and takes
/// each tile of rows through many trips while it is in the cache.
///
/// A loop is left alone if its arrays fit in the cache already, if a useful tile of them doesn't,
/// or if `find_skewing` can't prove the new order right. No primal value changes.
///
/// Expects: fused kernels with no parts. A tile has room for `threads` of those.
void tile_time_loops(ir::Function& function, const Caches& caches, int threads);

}  // namespace pyad::passes
