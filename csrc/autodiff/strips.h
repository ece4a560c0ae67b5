#pragma once

// A tape has room, on every trip, for the longest that a slice can be. For
// `v[starts[i]:starts[i+1]]` that is all of `v`, though the slices of all trips together may be no
// longer. Strip mining makes each statement over such a slice a loop over short strips, and a loop
// of run-time length has a tape that grows as it is used.

#include "autodiff/undo.h"

namespace pyad::autodiff {

/// Strip-mines the statements whose lengths are read from arrays, in the loops that have `taped`
/// about as much as their longest. Returns whether there were any.
///
/// Expects: no hazards.
bool mine_strips(ir::Function& function, const Traffic& taped);

}  // namespace pyad::autodiff
