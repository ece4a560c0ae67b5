// The circular functions, their inverses, and the hypotenuse.

#include <cmath>
#include <numbers>

#include "codegen/vector_math.h"

namespace pyad::codegen {
namespace {

using namespace ir;

struct CircularFormat {
  std::vector<double> pi;  ///< in three parts, each rounded to this format
  double sin_ceiling;
  double square_ceiling;     ///< numbers between this and its inverse can be squared and added
  std::vector<double> sin;   ///< (sin(r) / r - 1) / r^2, in r^2, for |r| <= pi / 2
  std::vector<double> atan;  ///< (atan(t) / t - 1) / t^2, in t^2, for |t| <= tan(pi / 8)
};

const CircularFormat kCircularDouble = {
    {0x1.921fb54442d18p+1, 0x1.1a62633145c07p-53, -0x1.f1976b7ed8fbcp-109},
    0x1p30,
    0x1p480,
    {-0.16666666666666666, 0.008333333333333314, -0.00019841269841254063, 2.7557319218918382e-06,
     -2.5052107585970116e-08, 1.6058975310917623e-10, -7.64390671129415e-13,
     2.7306558712256386e-15},
    {-0.3333333333333333, 0.19999999999995516, -0.14285714284665682, 0.11111111015187018,
     -0.0909090457530649, 0.07692183125376892, -0.06664510525508936, 0.05858140904866328,
     -0.050854078345894844, 0.03923044778479309, -0.019175404711104935}};

const CircularFormat kCircularSingle = {
    {0x1.921fb6p+1, -0x1.777a5cp-24, -0x1.ee59dap-49},
    0x1p13,
    0x1p50,
    {-0.1666666666374001, 0.008333332746000505, -0.00019841081060563884, 2.7536049708553138e-06,
     -2.407065765302617e-08},
    {-0.33333331760434554, 0.1999954031495797, -0.14263949753605723, 0.10743668324830098,
     -0.06451718869358958}};

class Trigonometry : public FloatArithmetic {
 public:
  Trigonometry(Writer& writer, const Value& model)
      : FloatArithmetic(writer, model), f_(is_single_ ? kCircularSingle : kCircularDouble) {}

  Value circular(Op op, const Value& x, const LibraryCall& library) {
    Value result = sin_or_cos(x, op == Op::Cos);
    if (op == Op::Tan) result = div(result, sin_or_cos(x, true));
    return mended(result, w_.compare("ogt", abs(x), num(f_.sin_ceiling)), library);
  }

  Value arctan2(const Value& y, const Value& x, const LibraryCall& library) {
    const Value width = abs(x), height = abs(y), is_steep = w_.compare("ogt", height, width);
    const Value shorter = w_.select(is_steep, width, height),
                longer = w_.select(is_steep, height, width);
    // The angle in the first octant is atan(t), or pi / 4 + atan(t) in its upper half.
    const Value is_upper = w_.compare("ogt", shorter, mul(longer, num(std::numbers::sqrt2 - 1)));
    const Value top = w_.select(is_upper, sub(shorter, longer), shorter);
    const Value bottom = w_.select(is_upper, add(shorter, longer), longer);
    const Value t = div(top, w_.select(w_.compare("oeq", bottom, num(0)), num(1), bottom)),
                z = mul(t, t);
    Value angle = fma(mul(t, z), polynomial(f_.atan, z), t);
    Value turns = w_.select(is_upper, num(0.25), num(0));  // of pi, which is added last
    auto mirror = [&](const Value& condition, double about) {
      turns = w_.select(condition, sub(num(about), turns), turns);
      angle = w_.select(condition, negated(angle), angle);
    };
    mirror(is_steep, 0.5);
    mirror(w_.compare("slt", bits(x), whole(0)), 1);
    const Value size = fma(turns, num(f_.pi[0]), fma(turns, num(f_.pi[1]), angle));
    return mended(with_sign_of(y, size),
                  w_.compare("ugt", add(width, height), num(f_.square_ceiling)), library);
  }

  Value arctan(const Value& x, const LibraryCall& library) { return arctan2(x, num(1), library); }

  Value arcsin_or_arccos(const Value& x, bool is_cos, const LibraryCall& library) {
    const Value other = w_.intrinsic("sqrt", {fma(negated(x), x, num(1))});
    return is_cos ? arctan2(other, x, library) : arctan2(x, other, library);
  }

  Value hypot(const Value& a, const Value& b, const LibraryCall& library) {
    const Value size = add(abs(a), abs(b)),
                is_huge = w_.compare("ugt", size, num(f_.square_ceiling));
    const Value is_small = w_.compare("olt", size, num(1 / f_.square_ceiling));
    const Value is_tiny = w_.binary("and", is_small, w_.compare("one", size, num(0)));
    return mended(w_.intrinsic("sqrt", {fma(a, a, mul(b, b))}), w_.binary("or", is_huge, is_tiny),
                  library);
  }

 private:
  Value sin_or_cos(const Value& x, bool is_cos) {
    // sin(x) = (-1)^n sin(x - n pi), and cos(x) = (-1)^n sin(x - (n - 1/2) pi).
    const double rounder = 1.5 * std::ldexp(1, mantissa_bits_);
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
    return result;
  }

  const CircularFormat& f_;
};

}  // namespace

std::optional<Value> emit_trigonometric(Writer& w, Op op, const std::vector<Value>& x,
                                        const LibraryCall& library) {
  if (!w.target().has_fma) return std::nullopt;
  Trigonometry math(w, x[0]);
  switch (op) {
    case Op::Sin:
    case Op::Cos:
    case Op::Tan:
      return math.circular(op, x[0], library);
    case Op::Arcsin:
    case Op::Arccos:
      return math.arcsin_or_arccos(x[0], op == Op::Arccos, library);
    case Op::Arctan:
      return math.arctan(x[0], library);
    case Op::Arctan2:
      return math.arctan2(x[0], x[1], library);
    case Op::Hypot:
      return math.hypot(x[0], x[1], library);
    default:
      return std::nullopt;
  }
}

}  // namespace pyad::codegen
