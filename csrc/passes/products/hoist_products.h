#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Computes a matrix-vector product for all the trips of its loop at once, as a product of
/// matrices, if the loop writes neither operand. The rest of the loop may be a recurrence.
///
/// Where a length grows or shrinks with the trips, that is done for one *band* of trips at a time.
/// The band sums the terms that all its trips have, and each trip adds the few that remain.
void hoist_products(ir::Function& function);

}  // namespace pyad::passes
