#pragma once

#include "autodiff/activity.h"

namespace pyad::autodiff {

/// Rewrites each active `max=` and `min=` store as its value, with the derivative of the mean of
/// the elements that tie for it. Neither transform then needs a rule for these modes.
///
/// Returns whether it changed anything, in which case `active` is out of date.
bool share_ties(ir::Function& function, const Activity& active);

}  // namespace pyad::autodiff
