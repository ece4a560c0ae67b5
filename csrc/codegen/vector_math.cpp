#include "codegen/vector_math.h"

#include <cmath>
#include <numbers>

namespace pyad::codegen {
namespace {

using ir::DType;

/// The coefficients are Chebyshev fits, lowest order first.
struct Format {
  DType bits_type;
  int mantissa_bits, bias;
  double ln2_high, ln2_low;  ///< the first has few enough bits that its products are exact
  std::vector<double> pi;    ///< in three parts, each rounded to this format
  double exp_floor, exp_ceiling, tanh_ceiling, sin_ceiling;
  std::vector<double> exp;  ///< (expm1(r) - r) / r^2, for |r| <= ln(2) / 2
  std::vector<double> log;  ///< (2 atanh(s) / s - 2) / s^2, in s^2, for |s| <= 3 - 2 sqrt(2)
  std::vector<double> sin;  ///< (sin(r) / r - 1) / r^2, in r^2, for |r| <= pi / 2
};

const Format kDouble = {
    DType::I64,
    52,
    1023,
    0x1.62e42feep-1,
    0x1.a39ef35793c76p-33,
    {0x1.921fb54442d18p+1, 0x1.1a62633145c07p-53, -0x1.f1976b7ed8fbcp-109},
    -746,
    710,
    20,
    0x1p30,
    {0.5000000000000001, 0.16666666666666669, 0.041666666666623824, 0.008333333333330039,
     0.0013888888917367081, 0.00019841269863171557, 2.4801521057868204e-05, 2.7557268276905696e-06,
     2.7620201591031547e-07, 2.5100472505694996e-08},
    {0.666666666666667, 0.3999999999989889, 0.28571428626253836, 0.22222211089379496,
     0.1818289243253687, 0.15331611722055008, 0.14617807153417325},
    {-0.16666666666666666, 0.008333333333333314, -0.00019841269841254063, 2.7557319218918382e-06,
     -2.5052107585970116e-08, 1.6058975310917623e-10, -7.64390671129415e-13,
     2.7306558712256386e-15}};

const Format kSingle = {
    DType::I32,
    23,
    127,
    0x1.62ep-1,
    0x1.0bfbe8e7bcd5ep-15,
    {0x1.921fb6p+1, -0x1.777a5cp-24, -0x1.ee59dap-49},
    -104,
    89,
    10,
    0x1p13,
    {0.5, 0.16666576666119928, 0.04166655421298415, 0.008363232883682618, 0.0013926250831497611},
    {0.6666668509542907, 0.39988757716604845, 0.29580985929974424},
    {-0.1666666666374001, 0.008333332746000505, -0.00019841081060563884, 2.7536049708553138e-06,
     -2.407065765302617e-08}};

/// Arithmetic on values of one type, with no fast-math flags.
class Math {
 public:
  Math(Writer& writer, const Value& model)
      : w_(writer),
        dtype_(model.dtype),
        lanes_(model.lanes),
        f_(dtype_ == DType::F32 ? kSingle : kDouble) {}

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
    const Value sum = add(x, num(1)), lost = w_.binary("fdiv", sub(x, sub(sum, num(1))), sum);
    const Value result = add(log(sum), w_.select(w_.compare("uno", lost, lost), num(0), lost));
    return w_.select(w_.compare("oeq", sum, num(1)), x, result);
  }

  Value tanh(const Value& x) {
    const Value size = at_most(w_.intrinsic("fabs", {x}), f_.tanh_ceiling);
    const auto [rounded, small] = split_exponent(add(size, size));
    const Value scale = power_of_two(rounded);
    const Value rise = fma(small, scale, sub(scale, num(1)));
    return w_.intrinsic("copysign", {w_.binary("fdiv", rise, add(rise, num(2))), x});
  }

  Value log(const Value& x) {
    const Value is_subnormal = w_.compare("olt", x, num(std::ldexp(1, 1 - f_.bias)));
    const Value normal = w_.select(is_subnormal, mul(x, num(std::ldexp(1, f_.mantissa_bits))), x);
    // Split it as m * 2^e, with m between sqrt(1/2) and sqrt(2).
    const Value lowest = bits(num(std::numbers::sqrt2 / 2));
    const Value shifted = w_.binary("add", bits(normal), w_.binary("sub", bits(num(1)), lowest));
    const Value fraction = w_.binary("and", shifted, whole((int64_t{1} << f_.mantissa_bits) - 1));
    const Value f = sub(from_bits(w_.binary("add", fraction, lowest)), num(1));
    const double unit = std::ldexp(1, f_.mantissa_bits);
    const Value biased = from_bits(
        w_.binary("or", w_.binary("lshr", shifted, whole(f_.mantissa_bits)), bits(num(unit))));
    const Value e = sub(biased, w_.select(is_subnormal, num(unit + f_.bias + f_.mantissa_bits),
                                          num(unit + f_.bias)));

    // log(1 + f) = 2 atanh(s), where s = f / (2 + f), and 2 s = f - s f.
    const Value s = w_.binary("fdiv", f, add(f, num(2))), z = mul(s, s);
    const Value tail = fma(s, fma(z, polynomial(f_.log, z), negated(f)), mul(e, num(f_.ln2_low)));
    const Value result = fma(e, num(f_.ln2_high), add(f, tail));

    const Value special = w_.select(w_.compare("oeq", x, num(0)), num(-INFINITY),
                                    w_.select(w_.compare("olt", x, num(0)), num(NAN), x));
    const Value is_ordinary =
        w_.binary("and", w_.compare("ogt", x, num(0)), w_.compare("olt", x, num(INFINITY)));
    return w_.select(is_ordinary, result, special);
  }

  Value sin_or_cos(const Value& x, bool is_cos, const std::function<Value()>& exact) {
    // sin(x) = (-1)^n sin(x - n pi), and cos(x) = (-1)^n sin(x - (n - 1/2) pi).
    const double rounder = 1.5 * std::ldexp(1, f_.mantissa_bits);
    const Value turns =
        is_cos ? fma(x, num(std::numbers::inv_pi), num(0.5)) : mul(x, num(std::numbers::inv_pi));
    const Value rounded = add(turns, num(rounder));
    Value n = sub(rounded, num(rounder));
    if (is_cos) n = sub(n, num(0.5));
    Value r = x;
    for (double part : f_.pi) r = fma(n, num(-part), r);
    const Value z = mul(r, r);
    const Value sine = fma(mul(r, z), polynomial(f_.sin, z), r);
    const Value sign = w_.binary("shl", bits(rounded), whole(8 * size_of(dtype_) - 1));
    Value result = from_bits(w_.binary("xor", bits(sine), sign));
    if (!is_cos)
      result = w_.select(w_.compare("oeq", x, num(0)), x, result);  // keeps the sign of zero

    const std::string slot = w_.stack_slot(x.type());
    w_.store(result, slot);
    const Value is_huge = w_.compare("ogt", w_.intrinsic("fabs", {x}), num(f_.sin_ceiling));
    w_.rarely(w_.any(is_huge), [&] { w_.store(w_.select(is_huge, exact(), result), slot); });
    return w_.load(slot, dtype_, lanes_);
  }

 private:
  Value num(double value) const { return float_literal(value, dtype_, lanes_); }
  Value whole(int64_t value) const { return int_literal(value, f_.bits_type, lanes_); }
  Value add(const Value& a, const Value& b) { return w_.binary("fadd", a, b); }
  Value sub(const Value& a, const Value& b) { return w_.binary("fsub", a, b); }
  Value mul(const Value& a, const Value& b) { return w_.binary("fmul", a, b); }
  Value negated(const Value& a) { return w_.value(dtype_, lanes_, "fneg " + a.typed()); }
  Value bits(const Value& a) { return w_.convert("bitcast", a, f_.bits_type); }
  Value from_bits(const Value& a) { return w_.convert("bitcast", a, dtype_); }

  // Both let a NaN through.
  Value at_most(const Value& a, double limit) {
    return w_.select(w_.compare("olt", num(limit), a), num(limit), a);
  }
  Value at_least(const Value& a, double limit) {
    return w_.select(w_.compare("ogt", num(limit), a), num(limit), a);
  }

  Value fma(const Value& a, const Value& b, const Value& c) {
    return w_.target().has_fma ? w_.intrinsic("fma", {a, b, c}) : add(mul(a, b), c);
  }

  /// Two interleaved Horner chains, which halves the latency.
  Value polynomial(const std::vector<double>& coefficients, const Value& x) {
    const Value square = mul(x, x);
    Value halves[2];
    for (size_t k = coefficients.size(); k-- > 0;) {
      Value& sum = halves[k % 2];
      sum = sum.text.empty() ? num(coefficients[k]) : fma(sum, square, num(coefficients[k]));
    }
    return fma(halves[1], x, halves[0]);
  }

  /// Adding this rounds to a whole number, and leaves it in the low bits with the exponent's bias.
  [[nodiscard]] double rounder() const { return 1.5 * std::ldexp(1, f_.mantissa_bits) + f_.bias; }

  Value power_of_two(const Value& rounded) {
    return from_bits(w_.binary("shl", bits(rounded), whole(f_.mantissa_bits)));
  }

  /// `n + rounder()` and `expm1(r)`, where `x = n ln(2) + r`.
  std::pair<Value, Value> split_exponent(const Value& x) {
    const Value rounded = fma(x, num(std::numbers::log2e), num(rounder()));
    const Value n = sub(rounded, num(rounder()));
    const Value r = fma(n, num(-f_.ln2_low), fma(n, num(-f_.ln2_high), x));
    return {rounded, fma(mul(r, r), polynomial(f_.exp, r), r)};
  }

  Writer& w_;
  DType dtype_;
  int lanes_;
  const Format& f_;
};

}  // namespace

Value emit_exp(Writer& writer, const Value& x) { return Math(writer, x).exp(x); }
Value emit_log(Writer& writer, const Value& x) { return Math(writer, x).log(x); }
Value emit_expm1(Writer& writer, const Value& x) { return Math(writer, x).expm1(x); }
Value emit_log1p(Writer& writer, const Value& x) { return Math(writer, x).log1p(x); }
Value emit_tanh(Writer& writer, const Value& x) { return Math(writer, x).tanh(x); }

Value emit_sin_or_cos(Writer& writer, const Value& x, bool is_cos,
                      const std::function<Value()>& exact) {
  return Math(writer, x).sin_or_cos(x, is_cos, exact);
}

}  // namespace pyad::codegen
