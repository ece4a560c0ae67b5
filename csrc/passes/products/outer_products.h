#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Where a loop adds an outer product to a cotangent on each trip and never reads it, keeps the
/// vectors of a number of trips, and adds them all as one product of matrices.
///
/// That is the adjoint of a matrix that a recurrence multiplies by. It is then swept once for each
/// batch, and not once for each trip.
void batch_outer_products(ir::Function& function);

}  // namespace pyad::passes
