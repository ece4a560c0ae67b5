#pragma once

#include "autodiff/activity.h"

namespace pyad::autodiff {

struct Contribution {
  ir::Expr load;       ///< of an active buffer
  ir::Expr cotangent;  ///< what the load's element receives, at each point of the domain
};

/// Passes `cotangent` back through `value` to its active loads.
/// `stored` is an expression that is cheaper than `value` and equal to it, or `value` itself.
[[nodiscard]] std::vector<Contribution> backpropagate(const ir::Expr& value, const ir::Expr& stored,
                                                      const ir::Expr& cotangent,
                                                      const Activity& active);

}  // namespace pyad::autodiff
