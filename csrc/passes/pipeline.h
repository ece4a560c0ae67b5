#pragma once

// The order of the passes. Each is one function on a Function, in a file of its own.

#include "ir/statement.h"

namespace pyad::passes {

/// Before differentiation: gives each value a buffer of its own, so that activity is exact and the
/// choice of what to save has every intermediate to choose from.
[[nodiscard]] ir::Function normalise(ir::Function function);

/// Removes copies and dead code, and nothing that a reader would miss.
[[nodiscard]] ir::Function tidy(ir::Function function);

struct Options {
  bool fuse = false;
  int threads = 1;
  /// Computes `outputs[0] = inputs[0] @ inputs[1]` on 2-D operands. Without one, products are
  /// loops.
  std::shared_ptr<const ir::Routine> matmul;
};

/// After differentiation: leaves a function whose every Assign is free of hazards, ready for a
/// backend. Unfused, it stays close to what was recorded, as the reference for the fused form.
[[nodiscard]] ir::Function optimise(ir::Function function, const Options& options);

}  // namespace pyad::passes
