#pragma once

#include <span>
#include <string_view>

#include "ir/dtype.h"

namespace pyad::ir {

// clang-format off
enum class Op : uint8_t {
  Add, Subtract, Multiply, Divide, FloorDivide, Remainder, Fmod, Power,
  Negative, Absolute, Sign, Maximum, Minimum,
  Sqrt, Cbrt, Exp, Exp2, Expm1, Log, Log2, Log10, Log1p,
  Sin, Cos, Tan, Arcsin, Arccos, Arctan, Sinh, Cosh, Tanh, Arcsinh, Arccosh, Arctanh,
  Arctan2, Hypot, Logaddexp, Copysign, Nextafter, Erf, Erfc, Gamma, Lgamma, Polygamma,
  Floor, Ceil, Trunc, Rint,
  Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual, Isnan, Isinf, Isfinite, Signbit,
  And, Or, Xor, Invert, LeftShift, RightShift,
  Select,          ///< (condition, a, b)
  Wrap,            ///< (i, n): i - n if i >= n, else i
  InRange,         ///< (i, begin, end), with constant limits: the edge of a box
  Product,         ///< a multiply inside a matrix product, whose adjoint has no strong zero
  Mul0,            ///< (derivative, partial): their product, but zero wherever either is
  StopGradient,
  WithDerivative,  ///< the value of the first operand, with the derivative of the second
  // Not in the table: these carry more than operands.
  Cast, Constant, Axis, Load,
};
// clang-format on

/// Applies an operation to `n` adjacent elements. Unused operands may be null.
using BlockFunction = void (*)(int64_t n, void* out, const void* a, const void* b, const void* c);

/// What an operation means. Constant folding, the interpreter, and generated code for the
/// operations that it doesn't inline all run these same functions.
struct OpInfo {
  Op op;
  std::string_view name;
  int arity;
  int cost;  ///< roughly, in additions
  bool is_predicate;
  std::array<BlockFunction, kDTypeNames.size()> functions;  ///< null where it doesn't apply

  [[nodiscard]] BlockFunction function(DType operands) const {
    return functions[static_cast<size_t>(operands)];
  }
};

[[nodiscard]] std::span<const OpInfo> all_ops();
[[nodiscard]] inline const OpInfo& info(Op op) { return all_ops()[static_cast<size_t>(op)]; }
[[nodiscard]] BlockFunction cast_function(DType from, DType to);

}  // namespace pyad::ir
