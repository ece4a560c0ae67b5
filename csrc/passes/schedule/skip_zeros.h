#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Has a kernel that sums multiples of a mostly zero cotangent test that first, and visit only the
/// points where it is not zero.
///
/// The cotangent of what `min` reduces is such, and so is that of an array from which a few
/// elements were picked. How many are zero is only estimated, and no value depends on the estimate.
///
/// Expects: fused kernels, so that all the sums which share a cotangent share its test.
void skip_zero_cotangents(ir::Function& function, int threads);

}  // namespace pyad::passes
