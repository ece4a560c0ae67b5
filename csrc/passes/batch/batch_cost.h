#pragma once

// A guess at whether `batch` pays, from the function as it is.
//
// Scalar code and short arrays leave lanes idle, which members fill for free. A long array fills
// them already, and with members last its kernels do their indexing for every point. Those gain
// only the work that is shared.

#include "passes/batch/widen.h"

namespace pyad::passes {

/// The time that one entry takes, in additions.
struct BatchCost {
  double shared = 0;                 ///< of what doesn't vary
  double alone = 0;                  ///< of what varies, for one member with no batch
  double fixed = 0, per_member = 0;  ///< of what varies, in a batch
};

struct BatchForecast {
  std::vector<BatchCost> entries;
  std::vector<SerialStep> python_calls;  ///< those that each member would make for itself
  std::vector<size_t> varying_results;
};

/// For a batch of these `inputs`.
///
/// Expects: a lowered function that is not yet scheduled.
[[nodiscard]] BatchForecast forecast_batch(ir::Function function,
                                           const std::vector<size_t>& inputs);

}  // namespace pyad::passes
