#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Reads constants, and copies of views, straight from their sources while those are unchanged.
/// Leaves the definitions for dead code removal.
void forward_copies(ir::Function& function);

/// Forwards copies, then computes array temporaries where they are used: always if that repeats no
/// work, and for cheap ones also at several offsets of a stencil.
///
/// Repeated work is charged to the whole chain of temporaries that it runs through, so nothing is
/// computed more often in a longer program. A temporary that several statements read at one point
/// is left for fusion to keep in a register, unless it is trivial. Statements stay of bounded size.
/// Creates no hazards.
void inline_temporaries(ir::Function& function);

}  // namespace pyad::passes
