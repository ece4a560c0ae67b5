#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Copies whatever an Assign both reads and overwrites at another point, as NumPy does for
/// overlapping operands. Afterwards its points may run one after another, or a vector at a time.
void remove_hazards(ir::Function& function);

}  // namespace pyad::passes
