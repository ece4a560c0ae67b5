#pragma once

#include "ir/statement.h"

namespace pyad::passes {

enum class SsaNames {
  OfWholeWrites,
  /// Also of writes to most of a buffer, as `new = select(inside, value, old)` over all of it.
  /// This puts a stencil and its neighbours on one domain, lets a time step write to a second
  /// buffer instead of a temporary and back, and turns an adjoint's scatters into one gather.
  /// It makes guarded loads, which can't be differentiated.
  OfLargeWrites,
};

/// Gives each write of a whole buffer a new buffer, as in SSA form, and copies the last version
/// back at the end of the block. Later passes remove that copy, or make it a swap of pointers.
void assign_ssa_names(ir::Function& function, SsaNames which);

}  // namespace pyad::passes
