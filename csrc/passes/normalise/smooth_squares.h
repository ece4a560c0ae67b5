#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Differentiates the square of an absolute value, a norm or a square root without its kink.
///
/// `norm(r)**2` is smooth at zero, where the chain rule through `norm` loses its curvature. The
/// square keeps its value, and takes the derivative of the sum of squares under the root. So does
/// one of a multiple of the root, such as `(norm(r) / sigma)**2` or `k * size * size`.
///
/// Expects: recorded statements, with each operation's result in a temporary of its own.
void smooth_squares(ir::Function& function);

}  // namespace pyad::passes
