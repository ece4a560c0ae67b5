#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Has loops that walk a large array column by column work on a transposed copy of it.
///
/// In `y[:, j] = a * y[:, j - 1] + x[:, j]` each element takes a cache line and a lane of a gather,
/// in both sweeps. The copy serves all the neighbouring statements that take single columns, and is
/// made only if they visit each element more than once, which also bounds what it can cost.
///
/// Expects: no hazards, and raised loops.
void transpose_columns(ir::Function& function);

}  // namespace pyad::passes
