#pragma once

namespace pyad::ir {

/// The derivative of order `order + 1` of the logarithm of the gamma function.
[[nodiscard]] double polygamma(int order, double x);

}  // namespace pyad::ir
