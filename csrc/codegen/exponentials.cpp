// Exponentials, logarithms, powers and the hyperbolic functions.

#include <cmath>
#include <numbers>

#include "codegen/vector_math.h"

namespace pyad::codegen {
namespace {

using namespace ir;

struct ExponentialFormat {
  int bias;
  double ln2_high, ln2_low;  ///< the first has few enough bits that its products are exact
  double exp_floor, exp_ceiling, tanh_ceiling;
  double normal_exp_ceiling;  ///< below this in size, an exponential is a normal number
  std::vector<double> exp;    ///< (expm1(r) - r) / r^2, for |r| <= ln(2) / 2
  std::vector<double> log;    ///< (2 atanh(s) / s - 2) / s^2, in s^2, for |s| <= 3 - 2 sqrt(2)
};

const ExponentialFormat kExponentialDouble = {
    1023,
    0x1.62e42feep-1,
    0x1.a39ef35793c76p-33,
    -746,
    710,
    20,
    707,
    {0.5000000000000001, 0.16666666666666669, 0.041666666666623824, 0.008333333333330039,
     0.0013888888917367081, 0.00019841269863171557, 2.4801521057868204e-05, 2.7557268276905696e-06,
     2.7620201591031547e-07, 2.5100472505694996e-08},
    {0.666666666666667, 0.3999999999989889, 0.28571428626253836, 0.22222211089379496,
     0.1818289243253687, 0.15331611722055008, 0.14617807153417325}};

const ExponentialFormat kExponentialSingle = {
    127,
    0x1.62ep-1,
    0x1.0bfbe8e7bcd5ep-15,
    -104,
    89,
    10,
    86,
    {0.5, 0.16666576666119928, 0.04166655421298415, 0.008363232883682618, 0.0013926250831497611},
    {0.6666668509542907, 0.39988757716604845, 0.29580985929974424}};

/// What follows the first term, 2/3, of `ExponentialFormat::log`, over s^2.
const std::vector<double> kLogTail = {0.4,
                                      0.28571428571429364,
                                      0.22222222221655885,
                                      0.18181818335392802,
                                      0.1538459496251843,
                                      0.1333480469384731,
                                      0.11706236339491206,
                                      0.11723178623876518};

class Exponentials : public FloatArithmetic {
 public:
  Exponentials(Writer& writer, const Value& model)
      : FloatArithmetic(writer, model), f_(is_single_ ? kExponentialSingle : kExponentialDouble) {}

  Value exp(const Value& x) {
    const auto [rounded, small] =
        split_exponent(at_least(at_most(x, f_.exp_ceiling), f_.exp_floor));
    // Scaling in two halves reaches both the subnormals and infinity.
    const Value half = fma(sub(rounded, num(rounder())), num(0.5), num(rounder()));
    const Value first = power_of_two(half);
    const Value second = power_of_two(sub(rounded, sub(half, num(rounder()))));
    return mul(fma(small, first, first), second);
  }

  Value expm1(const Value& x) {
    const auto [rounded, small] =
        split_exponent(at_least(at_most(x, f_.exp_ceiling), -2 * f_.tanh_ceiling));
    // Working at half scale keeps the largest results from overflowing on the way.
    const Value scale = power_of_two(sub(rounded, num(1)));
    const Value half = fma(small, scale, sub(scale, num(0.5)));
    return w_.select(w_.compare("oeq", add(x, num(1)), num(1)), x, add(half, half));
  }

  Value log1p(const Value& x) {
    // The second term makes up for what the sum rounded away. It is NaN only if the first is
    // enough.
    const Value sum = add(x, num(1)), lost = div(sub(x, sub(sum, num(1))), sum);
    const Value result = add(log(sum), w_.select(w_.compare("uno", lost, lost), num(0), lost));
    return w_.select(w_.compare("oeq", sum, num(1)), x, result);
  }

  Value tanh(const Value& x) {
    const Value size = at_most(abs(x), f_.tanh_ceiling);
    const auto [rounded, small] = split_exponent(add(size, size));
    const Value scale = power_of_two(rounded);
    const Value rise = fma(small, scale, sub(scale, num(1)));
    return with_sign_of(x, div(rise, add(rise, num(2))));
  }

  Value sinh(const Value& x, const LibraryCall& library) {
    const Value rise = expm1(abs(x));
    const Value size = mul(add(rise, div(rise, add(rise, num(1)))), num(0.5));
    return mended(with_sign_of(x, size), is_huge(x), library);
  }

  Value cosh(const Value& x, const LibraryCall& library) {
    const Value growth = exp(abs(x));
    return mended(fma(growth, num(0.5), div(num(0.5), growth)), is_huge(x), library);
  }

  Value logaddexp(const Value& a, const Value& b) {
    // Two infinities of one sign have no gap, though their difference is NaN.
    const Value gap = w_.select(w_.compare("oeq", a, b), num(0), abs(sub(a, b)));
    return add(w_.select(w_.compare("ogt", a, b), a, b), log1p(exp(negated(gap))));
  }

  Value log(const Value& x) {
    const auto [e, f] = split_number(x);
    // log(1 + f) = 2 atanh(s), where s = f / (2 + f), and 2 s = f - s f.
    const Value s = div(f, add(f, num(2))), z = mul(s, s);
    const Value tail = fma(s, fma(z, polynomial(f_.log, z), negated(f)), mul(e, num(f_.ln2_low)));
    return logarithm_of(x, fma(e, num(f_.ln2_high), add(f, tail)));
  }

  // These three work in pairs of doubles, and so are exact where the answer is a double: a branch
  // or an index may hang on `10.0**k` or `int(log10(x))`. They need FMA.

  Value scaled_log(const Value& x, double high, double low) {
    const Pair scaled = times(precise_log(x), {num(high), num(low)});
    return logarithm_of(x, add(scaled.high, scaled.low));
  }

  Value exp2(const Value& x, const LibraryCall& library) {
    const Pair exponent = times({num(std::numbers::ln2), num(0x1.abc9e3b39803fp-56)}, {x});
    return mended(precise_exp(exponent), is_huge(exponent.high), library);
  }

  Value power(const Value& x, const Value& y, const LibraryCall& library) {
    if (is_single_) {
      const Value base = w_.convert("fpext", x, DType::F64);
      Exponentials wide(w_, base);
      const Value logarithm = wide.log(base),
                  exponent = wide.mul(logarithm, w_.convert("fpext", y, DType::F64));
      const Value is_odd = w_.binary("or", w_.compare("uno", exponent, exponent),
                                     w_.compare("slt", bits(x), whole(0)));
      return mended(w_.convert("fptrunc", wide.exp(exponent), dtype_), is_odd, library);
    }
    const Pair exponent = times(precise_log(x), {y});
    const Value is_odd = w_.select(is_positive_and_finite(x), is_huge(exponent.high),
                                   int_literal(1, DType::Bool, lanes_));
    // A zero base is common: a dry cell, or a lane past the end of a row.
    const Value is_zero =
        w_.binary("and", w_.compare("eq", bits(x), whole(0)), w_.compare("one", y, num(0)));
    const Value at_zero = w_.select(w_.compare("ogt", y, num(0)), num(0), num(INFINITY));
    return mended(w_.select(is_zero, at_zero, precise_exp(exponent)),
                  w_.select(is_zero, int_literal(0, DType::Bool, lanes_), is_odd), library);
  }

 private:
  /// Exact, if `a` is zero or no smaller than `b`.
  Pair exact_sum(const Value& a, const Value& b) {
    const Value high = add(a, b);
    return {high, add(sub(a, high), b)};
  }

  Pair precise_log(const Value& x) {
    const auto [e, f] = split_number(x);
    const Pair divisor = exact_sum(num(2), f);
    const Value inverse = div(num(1), divisor.high), quotient = mul(f, inverse),
                minus = negated(quotient);
    const Pair s{quotient, mul(fma(minus, divisor.low, fma(minus, divisor.high, f)), inverse)};
    const Pair z = times(s, s);
    Pair factor = exact_sum(num(2.0 / 3), mul(z.high, polynomial(kLogTail, z.high)));
    factor.low = add(factor.low, num(0x1.5555555555555p-55));
    const Pair tail = times(times(z, s), factor);
    const Pair series = exact_sum(add(s.high, s.high), tail.high);
    const Pair total = exact_sum(mul(e, num(f_.ln2_high)), series.high);
    const Value small = add(fma(s.low, num(2), tail.low), series.low);
    return exact_sum(total.high, add(fma(e, num(f_.ln2_low), small), total.low));
  }

  /// Right only where the exponent isn't huge.
  Value precise_exp(const Pair& x) {
    const Value rounded = fma(x.high, num(std::numbers::log2e), num(rounder()));
    const Value n = sub(rounded, num(rounder()));
    const Value head = fma(n, num(-f_.ln2_high), x.high);
    const auto [r, rest] = exact_sum(head, fma(n, num(-f_.ln2_low), x.low));
    const Pair linear = exact_sum(num(1), r);
    const Value curve = fma(mul(r, r), polynomial(f_.exp, r), fma(rest, linear.high, linear.low));
    return mul(add(linear.high, curve), power_of_two(rounded));
  }

  Value is_huge(const Value& exponent) {
    return w_.compare("ugt", abs(exponent), num(f_.normal_exp_ceiling));
  }

  Value is_positive_and_finite(const Value& x) {
    const Value is_positive = w_.compare("ogt", x, num(0));
    return w_.binary("and", is_positive, w_.compare("olt", x, num(INFINITY)));
  }

  /// `ordinary`, or what every logarithm is at zero, below it, and at infinity.
  Value logarithm_of(const Value& x, const Value& ordinary) {
    const Value special = w_.select(w_.compare("oeq", x, num(0)), num(-INFINITY),
                                    w_.select(w_.compare("olt", x, num(0)), num(NAN), x));
    return w_.select(is_positive_and_finite(x), ordinary, special);
  }

  /// `e` and `f`, where `x = (1 + f) 2^e` and `1 + f` is between sqrt(1/2) and sqrt(2).
  std::pair<Value, Value> split_number(const Value& x) {
    const Value is_subnormal = w_.compare("olt", x, num(std::ldexp(1, 1 - f_.bias)));
    const Value normal = w_.select(is_subnormal, mul(x, num(std::ldexp(1, mantissa_bits_))), x);
    const Value lowest = bits(num(std::numbers::sqrt2 / 2));
    const Value shifted = w_.binary("add", bits(normal), w_.binary("sub", bits(num(1)), lowest));
    const Value fraction = w_.binary("and", shifted, whole((int64_t{1} << mantissa_bits_) - 1));
    const Value f = sub(from_bits(w_.binary("add", fraction, lowest)), num(1));
    const double unit = std::ldexp(1, mantissa_bits_);
    const Value biased = from_bits(
        w_.binary("or", w_.binary("lshr", shifted, whole(mantissa_bits_)), bits(num(unit))));
    const Value e = sub(
        biased, w_.select(is_subnormal, num(unit + f_.bias + mantissa_bits_), num(unit + f_.bias)));
    return {e, f};
  }

  // Both let a NaN through.
  Value at_most(const Value& a, double limit) {
    return w_.select(w_.compare("olt", num(limit), a), num(limit), a);
  }
  Value at_least(const Value& a, double limit) {
    return w_.select(w_.compare("ogt", num(limit), a), num(limit), a);
  }

  /// Adding this rounds to a whole number, and leaves it in the low bits with the exponent's bias.
  [[nodiscard]] double rounder() const { return 1.5 * std::ldexp(1, mantissa_bits_) + f_.bias; }

  Value power_of_two(const Value& rounded) {
    return from_bits(w_.binary("shl", bits(rounded), whole(mantissa_bits_)));
  }

  /// `n + rounder()` and `expm1(r)`, where `x = n ln(2) + r`.
  std::pair<Value, Value> split_exponent(const Value& x) {
    const Value rounded = fma(x, num(std::numbers::log2e), num(rounder()));
    const Value n = sub(rounded, num(rounder()));
    const Value r = fma(n, num(-f_.ln2_low), fma(n, num(-f_.ln2_high), x));
    return {rounded, fma(mul(r, r), polynomial(f_.exp, r), r)};
  }

  const ExponentialFormat& f_;
};

std::optional<Value> emit_scaled_log(Writer& w, const Value& x, double high, double low) {
  if (x.dtype == DType::F64)
    return w.target().has_fma ? std::optional(Exponentials(w, x).scaled_log(x, high, low))
                              : std::nullopt;
  const Value wide = w.convert("fpext", x, DType::F64);
  return w.convert(
      "fptrunc",
      w.binary("fmul", Exponentials(w, wide).log(wide), float_literal(high, DType::F64, x.lanes)),
      x.dtype);
}

}  // namespace

std::optional<Value> emit_exponential(Writer& w, Op op, const std::vector<Value>& x,
                                      const LibraryCall& library) {
  Exponentials math(w, x[0]);
  const bool has_pairs = x[0].dtype == DType::F64 && w.target().has_fma;
  switch (op) {
    case Op::Exp:
      return math.exp(x[0]);
    case Op::Expm1:
      return math.expm1(x[0]);
    case Op::Log:
      return math.log(x[0]);
    case Op::Log1p:
      return math.log1p(x[0]);
    case Op::Log2:
      return emit_scaled_log(w, x[0], std::numbers::log2e, 0x1.777d0ffda0d24p-56);
    case Op::Log10:
      return emit_scaled_log(w, x[0], std::numbers::log10e, 0x1.95355baaafad3p-57);
    case Op::Logaddexp:
      return math.logaddexp(x[0], x[1]);
    case Op::Sinh:
      return math.sinh(x[0], library);
    case Op::Cosh:
      return math.cosh(x[0], library);
    case Op::Tanh:
      return math.tanh(x[0]);
    case Op::Exp2:
      return has_pairs ? std::optional(math.exp2(x[0], library)) : std::nullopt;
    case Op::Power:
      return has_pairs || x[0].dtype == DType::F32 ? std::optional(math.power(x[0], x[1], library))
                                                   : std::nullopt;
    default:
      return std::nullopt;
  }
}

}  // namespace pyad::codegen
