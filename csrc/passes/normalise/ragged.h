#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Marks the buffers that one store sets up to run-time extents, and that nothing uses beyond
/// those.
///
/// `t = A[i, :i] * x[:i]` fills only part of `t`, so without the mark the rest would seem to pass
/// from trip to trip. With it, `t` is a temporary: it is inlined, or recomputed and not saved.
///
/// Marks that have stopped holding are taken off, as they must be before anything is inlined.
void mark_ragged(ir::Function& function);

}  // namespace pyad::passes
