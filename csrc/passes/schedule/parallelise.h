#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Marks each kernel that is worth it to run in `threads` parts of its first axis.
///
/// A sum that parts would share gets a row of partial sums for each, added up in order afterwards,
/// so results repeat bit for bit.
///
/// Expects: fused kernels. Leaves them as loop nests, which later passes can't analyse.
void parallelise(ir::Function& function, int threads);

/// Emits one kernel in as many parts as its domain's bounds are worth, whatever its lengths.
void split_into_parts(ir::Statement kernel, int threads, ir::Block& out);

}  // namespace pyad::passes
