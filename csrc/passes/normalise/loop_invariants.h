#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Moves a call or a costly array that is the same on every trip out of its loop, with the work
/// that feeds it.
///
/// A loop that solves with one matrix then factorises it once, and its reverse sweep keeps one set
/// of factors and not a tape of them. Only what can't fail is moved, for it may now run where the
/// loop would not have reached it.
///
/// A cheap array stays, for inlining makes it free: `c * A` in `c * A @ x` is never stored. So does
/// one that is much larger than its sources.
void hoist_loop_invariants(ir::Function& function);

}  // namespace pyad::passes
