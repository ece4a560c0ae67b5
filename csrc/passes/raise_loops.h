#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Turns a scalar loop whose trips are independent, but for sums, into statements over an axis.
///
/// Its registers become arrays and its branches selects. Loops inside it stay, and so end up
/// outside: `for cell: for time:` runs as `for time:` over all cells, a vector at a time.
/// A loop that sums into one of the `decisive_buffers` stays, to keep the order of its additions.
void raise_loops(ir::Function& function);

}  // namespace pyad::passes
