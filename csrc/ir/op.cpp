#include "ir/op.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <type_traits>

#include "ir/special.h"

namespace pyad::ir {
namespace {

enum Types { kBool = 1, kIndex = 2, kOtherInts = 4, kFloat = 8 };
constexpr int kInt = kIndex | kOtherInts, kNumber = kInt | kFloat, kAny = kBool | kNumber;

template <class T>
constexpr int kTypeOf = std::is_same_v<T, bool>      ? kBool
                        : std::is_same_v<T, int64_t> ? kIndex
                        : std::is_integral_v<T>      ? kOtherInts
                                                     : kFloat;

template <class T, class Out, int arity, class F>
void run_block(int64_t n, void* out, const void* a, const void* b, const void* c) {
  auto* y = static_cast<Out*>(out);
  const auto *x0 = static_cast<const T*>(a), *x1 = static_cast<const T*>(b),
             *x2 = static_cast<const T*>(c);
  for (int64_t i = 0; i < n; ++i) {
    if constexpr (arity == 1) y[i] = static_cast<Out>(F{}(x0[i]));
    if constexpr (arity == 2) y[i] = static_cast<Out>(F{}(x0[i], x1[i]));
    if constexpr (arity == 3) y[i] = static_cast<Out>(F{}(x0[i], x1[i], x2[i]));
  }
}

template <int arity, int types, bool is_predicate, class F>
constexpr OpInfo make_row(Op op, std::string_view name, int cost) {
  OpInfo row{op, name, arity, cost, is_predicate, {}};
  for (size_t t = 0; t < kDTypeNames.size(); ++t) {
    with_type(static_cast<DType>(t), [&]<class T>(T) {
      if constexpr ((kTypeOf<T> & types) != 0) {
        row.functions[t] = run_block<T, std::conditional_t<is_predicate, bool, T>, arity, F>;
      }
    });
  }
  return row;
}

template <int types, class F>
constexpr OpInfo unary(Op op, std::string_view name, int cost, F) {
  return make_row<1, types, false, F>(op, name, cost);
}

template <int types, class F>
constexpr OpInfo binary(Op op, std::string_view name, int cost, F) {
  return make_row<2, types, false, F>(op, name, cost);
}

template <int arity, int types, class F>
constexpr OpInfo predicate(Op op, std::string_view name, F) {
  return make_row<arity, types, true, F>(op, name, 1);
}

template <class T>
void select_block(int64_t n, void* out, const void* condition, const void* a, const void* b) {
  for (int64_t i = 0; i < n; ++i) {
    const T if_true = static_cast<const T*>(a)[i], if_false = static_cast<const T*>(b)[i];
    static_cast<T*>(out)[i] = static_cast<const uint8_t*>(condition)[i] ? if_true : if_false;
  }
}

constexpr OpInfo select_row() {
  OpInfo row{Op::Select, "select", 3, 1, false, {}};
  for (size_t t = 0; t < kDTypeNames.size(); ++t) {
    with_type(static_cast<DType>(t), [&]<class T>(T) { row.functions[t] = select_block<T>; });
  }
  return row;
}

template <class T>
bool is_negative(T x) {
  if constexpr (std::is_signed_v<T>) return x < 0;
  return false;
}

// NumPy defines integer division by zero as zero, and wraps the one quotient that overflows.
template <class T>
T truncated_remainder(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::fmod(a, b);
  } else {
    return b == 0 || (is_negative(b) && b == T(-1)) ? T(0) : T(a % b);
  }
}

template <class T>
T floored_remainder(T a, T b) {
  const T r = truncated_remainder(a, b);
  if constexpr (std::is_floating_point_v<T>) {
    if (r == 0) return std::copysign(T(0), b);
  }
  return r != 0 && is_negative(r) != is_negative(b) ? T(r + b) : r;
}

template <class T>
T floored_quotient(T a, T b) {
  const T r = truncated_remainder(a, b);
  const T correction = r != 0 && is_negative(r) != is_negative(b) ? 1 : 0;
  if constexpr (std::is_floating_point_v<T>) {
    if (b == 0) return a / b;
    const T quotient = std::round((a - r) / b - correction);
    return quotient == 0 ? std::copysign(T(0), a / b) : quotient;
  } else {
    if (b == 0) return 0;
    return is_negative(b) && b == T(-1) ? T(-a) : T(a / b - correction);
  }
}

template <class T>
T power(T base, T exponent) {
  if constexpr (std::is_floating_point_v<T>) {
    return exponent == 2 ? base * base : std::pow(base, exponent);
  } else {
    uint64_t result = 1, factor = static_cast<uint64_t>(base);
    for (; exponent > 0; exponent = T(exponent / 2), factor *= factor) {
      if (exponent % 2) result *= factor;
    }
    return static_cast<T>(result);
  }
}

template <class T>
T log_add_exp(T a, T b) {
  if (a == b) return a + std::numbers::ln2_v<T>;  // also two infinities of one sign
  return (a > b ? a : b) + std::log1p(std::exp(-std::abs(a - b)));
}

template <class T>
bool shifts_out(T by) {
  return static_cast<uint64_t>(by) >= 8 * sizeof(T);
}

// C++ leaves a float outside the target's range undefined. This is what x86-64 gives NumPy.
template <class To, class From>
To convert(From x) {
  if constexpr (std::is_floating_point_v<From> && (kTypeOf<To> & kInt) != 0) {
    if (std::is_same_v<To, uint64_t> && x >= From(0x1p63) && x < From(0x1p64)) return To(x);
    const bool fits = std::abs(x) < From(0x1p63);
    return static_cast<To>(fits ? static_cast<int64_t>(x) : std::numeric_limits<int64_t>::min());
  } else {
    return static_cast<To>(x);
  }
}

template <class To>
struct Converter {
  To operator()(auto x) const { return convert<To>(x); }
};

#define PYAD_LIBM(op, name, cost, f) unary<kFloat>(op, name, cost, [](auto x) { return f(x); })
constexpr int kLibm = 200;  // a scalar call for each element

// clang-format off
constexpr OpInfo kOps[] = {
    binary<kNumber>(Op::Add, "add", 1, [](auto a, auto b) { return a + b; }),
    binary<kNumber>(Op::Subtract, "subtract", 1, [](auto a, auto b) { return a - b; }),
    binary<kNumber>(Op::Multiply, "multiply", 1, [](auto a, auto b) { return a * b; }),
    binary<kFloat>(Op::Divide, "divide", 12, [](auto a, auto b) { return a / b; }),
    binary<kNumber>(Op::FloorDivide, "floor_divide", kLibm, [](auto a, auto b) { return floored_quotient(a, b); }),
    binary<kNumber>(Op::Remainder, "remainder", kLibm, [](auto a, auto b) { return floored_remainder(a, b); }),
    binary<kNumber>(Op::Fmod, "fmod", kLibm, [](auto a, auto b) { return truncated_remainder(a, b); }),
    binary<kNumber>(Op::Power, "power", 110, [](auto a, auto b) { return power(a, b); }),
    unary<kNumber>(Op::Negative, "negative", 1, [](auto x) { return -x; }),
    unary<kNumber>(Op::Absolute, "absolute", 1, [](auto x) { return is_negative(x) ? -x : x + 0; }),
    unary<kNumber>(Op::Sign, "sign", 3, [](auto x) { return x > 0 ? 1 : is_negative(x) ? -1 : x + 0; }),
    binary<kAny>(Op::Maximum, "maximum", 2, [](auto a, auto b) { return a > b || a != a ? a : b; }),
    binary<kAny>(Op::Minimum, "minimum", 2, [](auto a, auto b) { return a < b || a != a ? a : b; }),
    PYAD_LIBM(Op::Sqrt, "sqrt", 16, std::sqrt),
    PYAD_LIBM(Op::Cbrt, "cbrt", kLibm, std::cbrt),
    PYAD_LIBM(Op::Exp, "exp", 22, std::exp),
    PYAD_LIBM(Op::Exp2, "exp2", 30, std::exp2),
    PYAD_LIBM(Op::Expm1, "expm1", 24, std::expm1),
    PYAD_LIBM(Op::Log, "log", 40, std::log),
    PYAD_LIBM(Op::Log2, "log2", 80, std::log2),
    PYAD_LIBM(Op::Log10, "log10", 80, std::log10),
    PYAD_LIBM(Op::Log1p, "log1p", 58, std::log1p),
    PYAD_LIBM(Op::Sin, "sin", 30, std::sin),
    PYAD_LIBM(Op::Cos, "cos", 30, std::cos),
    PYAD_LIBM(Op::Tan, "tan", 70, std::tan),
    PYAD_LIBM(Op::Arcsin, "arcsin", 70, std::asin),
    PYAD_LIBM(Op::Arccos, "arccos", 70, std::acos),
    PYAD_LIBM(Op::Arctan, "arctan", 50, std::atan),
    PYAD_LIBM(Op::Sinh, "sinh", 40, std::sinh),
    PYAD_LIBM(Op::Cosh, "cosh", 36, std::cosh),
    PYAD_LIBM(Op::Tanh, "tanh", 38, std::tanh),
    PYAD_LIBM(Op::Arcsinh, "arcsinh", kLibm, std::asinh),
    PYAD_LIBM(Op::Arccosh, "arccosh", kLibm, std::acosh),
    PYAD_LIBM(Op::Arctanh, "arctanh", kLibm, std::atanh),
    binary<kFloat>(Op::Arctan2, "arctan2", 50, [](auto a, auto b) { return std::atan2(a, b); }),
    binary<kFloat>(Op::Hypot, "hypot", 22, [](auto a, auto b) { return std::hypot(a, b); }),
    binary<kFloat>(Op::Logaddexp, "logaddexp", 84, [](auto a, auto b) { return log_add_exp(a, b); }),
    binary<kFloat>(Op::Copysign, "copysign", 1, [](auto a, auto b) { return std::copysign(a, b); }),
    binary<kFloat>(Op::Nextafter, "nextafter", kLibm, [](auto a, auto b) { return std::nextafter(a, b); }),
    PYAD_LIBM(Op::Erf, "erf", kLibm, std::erf),
    PYAD_LIBM(Op::Erfc, "erfc", kLibm, std::erfc),
    PYAD_LIBM(Op::Gamma, "gamma", kLibm, gamma_function),
    PYAD_LIBM(Op::Lgamma, "lgamma", kLibm, std::lgamma),
    binary<kFloat>(Op::Polygamma, "polygamma", 10 * kLibm, [](auto n, auto x) { return polygamma(int(n), x); }),
    PYAD_LIBM(Op::Floor, "floor", 1, std::floor),
    PYAD_LIBM(Op::Ceil, "ceil", 1, std::ceil),
    PYAD_LIBM(Op::Trunc, "trunc", 1, std::trunc),
    PYAD_LIBM(Op::Rint, "rint", 1, std::rint),
    predicate<2, kAny>(Op::Equal, "equal", [](auto a, auto b) { return a == b; }),
    predicate<2, kAny>(Op::NotEqual, "not_equal", [](auto a, auto b) { return a != b; }),
    predicate<2, kAny>(Op::Less, "less", [](auto a, auto b) { return a < b; }),
    predicate<2, kAny>(Op::LessEqual, "less_equal", [](auto a, auto b) { return a <= b; }),
    predicate<2, kAny>(Op::Greater, "greater", [](auto a, auto b) { return a > b; }),
    predicate<2, kAny>(Op::GreaterEqual, "greater_equal", [](auto a, auto b) { return a >= b; }),
    predicate<1, kFloat>(Op::Isnan, "isnan", [](auto x) { return std::isnan(x); }),
    predicate<1, kFloat>(Op::Isinf, "isinf", [](auto x) { return std::isinf(x); }),
    predicate<1, kFloat>(Op::Isfinite, "isfinite", [](auto x) { return std::isfinite(x); }),
    predicate<1, kFloat>(Op::Signbit, "signbit", [](auto x) { return std::signbit(x); }),
    binary<kBool | kInt>(Op::And, "bitwise_and", 1, [](auto a, auto b) { return a & b; }),
    binary<kBool | kInt>(Op::Or, "bitwise_or", 1, [](auto a, auto b) { return a | b; }),
    binary<kBool | kInt>(Op::Xor, "bitwise_xor", 1, [](auto a, auto b) { return a ^ b; }),
    unary<kBool | kInt>(Op::Invert, "invert", 1, []<class T>(T x) { return x ^ T(-1); }),
    binary<kInt>(Op::LeftShift, "left_shift", 2, [](auto x, auto by) { return shifts_out(by) ? 0 : uint64_t(x) << by; }),
    binary<kInt>(Op::RightShift, "right_shift", 2, []<class T>(T x, T by) { return shifts_out(by) ? T(-int(is_negative(x))) : T(x >> by); }),
    select_row(),
    binary<kIndex>(Op::Wrap, "wrap", 0, [](auto i, auto n) { return i >= n ? i - n : i; }),
    predicate<3, kIndex>(Op::InRange, "in_range", [](auto i, auto begin, auto end) { return begin <= i && i < end; }),
    binary<kNumber>(Op::Product, "product", 1, [](auto a, auto b) { return a * b; }),
    binary<kFloat>(Op::Mul0, "mul0", 2, [](auto d, auto partial) { return d == 0 || partial == 0 ? 0 : d * partial; }),
    unary<kAny>(Op::StopGradient, "stop_gradient", 0, [](auto x) { return x; }),
    binary<kFloat>(Op::WithDerivative, "with_derivative", 0, [](auto value, auto) { return value; }),
};
// clang-format on
#undef PYAD_LIBM

static_assert(std::size(kOps) == static_cast<size_t>(Op::Cast));

}  // namespace

std::span<const OpInfo> all_ops() { return kOps; }

BlockFunction cast_function(DType from, DType to) {
  return with_type(from, [to]<class From>(From) {
    return with_type(
        to, []<class To>(To) -> BlockFunction { return run_block<From, To, 1, Converter<To>>; });
  });
}

}  // namespace pyad::ir
