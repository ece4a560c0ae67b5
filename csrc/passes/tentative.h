#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Removes the effects that give nothing back, such as printing.
void drop_output_effects(ir::Function& function);

struct Patience {
  int64_t trips;     ///< of a loop with no count
  bool runs_python;  ///< which may raise
};

/// Makes a function safe to run on inputs that it was not written for, and adds a bool result:
/// whether it ran to its end. If not, the other results mean nothing.
///
/// It gives up where a check fails, or at what is beyond its `patience`. It has no
/// effects: what they would have given is zero.
///
/// Expects: one entry.
void make_tentative(ir::Function& function, Patience patience);

}  // namespace pyad::passes
