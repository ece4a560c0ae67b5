#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Rewrites each `max=` and `min=` store of floats as its value, with the derivative of the mean of
/// the elements that tie for it. Neither derivative transform then needs a rule for these modes.
///
/// It must precede any unrolling, for a chain of pairwise maxima shares a three-way tie unequally.
void share_ties(ir::Function& function);

/// Whether `e` is a test for a tie, as `share_ties` writes them.
[[nodiscard]] bool is_tie_test(const ir::Expr& e);

}  // namespace pyad::passes
