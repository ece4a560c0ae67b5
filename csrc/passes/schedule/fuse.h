#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Reorders each block and merges the statements over one domain into kernels. Within a kernel a
/// value that was stored is not loaded again, so most temporaries are then dead. What is too
/// large for one kernel becomes several in a row, for `tile_kernels`.
///
/// Expects: no hazards, and no kernels yet.
void fuse(ir::Function& function);

}  // namespace pyad::passes
