#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Chooses the axes over which each large sum runs.
///
/// A sum over a matrix walks it in the order of memory, so `A @ x` and `y @ A` get one domain and
/// can fuse. A sum into overlapping windows, `y[k + i] += w[k] * x[i]`, runs over the elements of
/// `y` instead, each of which then gathers its own terms.
///
/// Expects: no hazards, and temporaries already inlined.
void orient_sums(ir::Function& function);

}  // namespace pyad::passes
