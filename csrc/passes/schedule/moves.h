#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Turns each whole copy whose source is dead afterwards into a Move, which costs nothing. Rotating
/// buffers, and a time step that writes a new version of its state, then only swap pointers.
void convert_moves(ir::Function& function);

/// Lets a kernel write a new array over an operand that dies there and that it reads pointwise,
/// by moving the operand into the new array first. That keeps one array fewer in the cache.
void reuse_dying_operands(ir::Function& function);

/// Removes the Moves that a renaming can replace, so that work which may be in place is.
void coalesce_moves(ir::Function& function);

}  // namespace pyad::passes
