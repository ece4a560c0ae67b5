#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Turns a loop whose trips are independent, but for sums, into statements over one more axis.
///
/// Its registers and temporaries gain that axis, and its branches become selects. Loops inside it
/// stay, and so end up outside: `for cell: for time:` runs as `for time:` over all cells, a vector
/// at a time. A loop that has array statements already is raised only where `choose_trip_axis` sees
/// a gain, as for a dot product with each column of a matrix.
/// A loop that sums into one of the `decisive_buffers` stays, to keep the order of its additions.
void raise_loops(ir::Function& function);

}  // namespace pyad::passes
