#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Runs a large kernel that reads `a[j, i]` beside `b[i, j]` a tile at a time, from a transposed
/// copy of that tile of `a`.
///
/// Read in place, each element of `a` would take a cache line and a lane of a gather. The copy
/// takes whole lines, and is spelt out so that the backend transposes them in registers.
///
/// Expects: fused kernels, and no parts yet.
void pack_transposes(ir::Function& function, int threads);

}  // namespace pyad::passes
