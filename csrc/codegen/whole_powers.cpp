// Powers with small whole exponents, by repeated squaring. The products are kept in twice the
// precision, so the result is rounded about once, whatever the exponent.

#include <cmath>

#include "codegen/vector_math.h"

namespace pyad::codegen {
namespace {

using namespace ir;

/// From here on, the logarithm and the exponential are quicker.
constexpr double kExponentLimit = 64;

/// Works in doubles. For a base in single precision one is enough, and pairs have no low part.
class WholePowers : FloatArithmetic {
 public:
  WholePowers(Writer& writer, const Value& x)
      : FloatArithmetic(writer, {"", DType::F64, x.lanes}),
        has_pairs_(x.dtype == DType::F64),
        x_(has_pairs_ ? x : writer.convert("fpext", x, DType::F64)) {}

  /// The same products as `varying` takes, and so the same bits.
  Value fixed(int exponent) {
    Pair base = exponent < 0 ? reciprocal() : Pair{x_};
    std::optional<Pair> power;
    for (int rest = std::abs(exponent); rest > 0; rest /= 2) {
      if (rest % 2) power = power ? product(*power, base) : base;
      if (rest > 1) base = product(base, base);
    }
    return rounded(power.value_or(Pair{num(1)}));
  }

  /// `y` is whole, and below the limit, in every lane. It may be a scalar.
  Value varying(const Value& y) {
    const Variable base = variable({x_, num(0)}), power = variable({num(1), num(0)});
    const Value is_negative = w_.compare("olt", y, float_literal(0, y.dtype, y.lanes));
    w_.when(w_.any(is_negative), [&] { set_where(is_negative, base, reciprocal()); });

    auto count = [&](int n) { return int_literal(n, DType::I32, y.lanes); };
    const std::string rest = w_.stack_slot(type_of(DType::I32, y.lanes));
    w_.store(w_.convert("fptosi", w_.intrinsic("fabs", {y}), DType::I32), rest);
    w_.repeat([&] {
      const Value n = w_.load(rest, DType::I32, y.lanes);
      const Pair factor = get(base);
      const Value is_odd = w_.compare("ne", w_.binary("and", n, count(1)), count(0));
      auto multiply = [&] { set_where(is_odd, power, product(get(power), factor)); };
      y.lanes == 1 ? w_.when(is_odd, multiply) : multiply();
      set(base, product(factor, factor));
      w_.store(w_.binary("lshr", n, count(1)), rest);
      return w_.any(w_.compare("ugt", n, count(1)));
    });
    return rounded(get(power));
  }

 private:
  /// The stack slots of a pair.
  struct Variable {
    std::string high, low;
  };

  Variable variable(const Pair& initial) {
    const Variable slots{w_.stack_slot(x_.type()), w_.stack_slot(x_.type())};
    set(slots, initial);
    return slots;
  }

  Pair get(const Variable& slots) {
    const Value high = w_.load(slots.high, dtype_, lanes_);
    return {high, has_pairs_ ? w_.load(slots.low, dtype_, lanes_) : Value{}};
  }

  void set(const Variable& slots, const Pair& value) {
    w_.store(value.high, slots.high);
    if (has_pairs_) w_.store(value.low, slots.low);
  }

  void set_where(const Value& condition, const Variable& slots, const Pair& value) {
    const Pair old = get(slots);
    const Value high = w_.select(condition, value.high, old.high);
    set(slots, {high, has_pairs_ ? w_.select(condition, value.low, old.low) : Value{}});
  }

  Pair product(const Pair& a, const Pair& b) {
    return has_pairs_ ? times(a, b) : Pair{mul(a.high, b.high)};
  }

  /// Taken first, since the positive power may overflow where its reciprocal is not yet zero.
  Pair reciprocal() {
    const Value high = div(num(1), x_);
    return {high, has_pairs_ ? mul(fma(negated(high), x_, num(1)), high) : Value{}};
  }

  Value rounded(const Pair& a) {
    if (!has_pairs_) return w_.convert("fptrunc", a.high, DType::F32);
    if (a.low.text.empty()) return a.high;
    // Beside an infinity the low part is a NaN, and a zero would lose its sign in the sum.
    const Value sum = add(a.high, a.low);
    return w_.select(w_.compare("one", sum, num(0)), sum, a.high);
  }

  const bool has_pairs_;
  const Value x_;
};

bool can_square_precisely(const Writer& w, const Value& x) {
  return x.dtype == DType::F32 || w.target().has_fma;
}

}  // namespace

std::optional<Value> emit_whole_power(Writer& w, const Value& x, double exponent) {
  if (!can_square_precisely(w, x)) return std::nullopt;
  if (!(std::abs(exponent) < kExponentLimit) || exponent != std::floor(exponent))
    return std::nullopt;
  return WholePowers(w, x).fixed(static_cast<int>(exponent));
}

Value emit_power(Writer& w, const Value& x, const Value& y, const std::function<Value()>& general) {
  if (!can_square_precisely(w, x)) return general();
  auto number = [&](double value) { return float_literal(value, y.dtype, y.lanes); };
  const Value is_small = w.compare("olt", w.intrinsic("fabs", {y}), number(kExponentLimit));
  const Value is_whole = w.binary("and", is_small, w.compare("oeq", w.intrinsic("rint", {y}), y));
  const Value is_other = w.binary("xor", is_whole, int_literal(1, DType::Bool, y.lanes));
  const std::string slot = w.stack_slot(x.type());
  w.store(x, slot);
  w.when(w.any(is_other), [&] { w.store(general(), slot); });
  w.when(w.any(is_whole), [&] {
    const Value exponent = w.select(is_whole, y, number(0));
    const Value power = WholePowers(w, x).varying(exponent);
    w.store(w.select(is_whole, power, w.load(slot, x.dtype, x.lanes)), slot);
  });
  return w.load(slot, x.dtype, x.lanes);
}

}  // namespace pyad::codegen
