#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Moves a statement over a grid's interior onto the whole grid, with its edges masked, where
/// others in its block run over that grid. They can then fuse, and sweep memory once.
///
/// It makes guarded loads and stores, which can't be differentiated.
void align_domains(ir::Function& function);

}  // namespace pyad::passes
