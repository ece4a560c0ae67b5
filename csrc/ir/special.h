#pragma once

namespace pyad::ir {

/// The gamma function. Unlike the C library's, it is exact wherever a factorial is a double.
[[nodiscard]] double gamma_function(double x);

/// The derivative of order `order + 1` of the logarithm of the gamma function.
[[nodiscard]] double polygamma(int order, double x);

}  // namespace pyad::ir
