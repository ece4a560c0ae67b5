#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Reads constants, and copies of views, straight from their sources while those are unchanged.
/// Leaves the definitions for dead code removal.
void forward_copies(ir::Function& function);

/// Forwards copies, then computes array temporaries where they are used: always if that repeats no
/// work, and for cheap ones also at several offsets of a stencil.
///
/// A temporary that several statements read at one point is left for fusion to keep in a register.
/// Creates no hazards.
void inline_temporaries(ir::Function& function);

}  // namespace pyad::passes
