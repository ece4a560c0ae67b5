#pragma once

// Transcendental functions as inline polynomials, so that they fuse and vectorise. A lane's result
// never depends on the vector width or on other lanes: the reverse sweep recomputes the same bits.
// The coefficients are Chebyshev fits, lowest order first.

#include <optional>

#include "codegen/writer.h"
#include "ir/op.h"

namespace pyad::codegen {

/// Emits the C library's answer. It runs only if some lane is out of a formula's range.
using LibraryCall = std::function<Value()>;

// Each gives nothing for an operation that isn't of its kind, or that needs an FMA which is
// missing.

[[nodiscard]] std::optional<Value> emit_exponential(Writer& writer, ir::Op op,
                                                    const std::vector<Value>& x,
                                                    const LibraryCall& library);
[[nodiscard]] std::optional<Value> emit_trigonometric(Writer& writer, ir::Op op,
                                                      const std::vector<Value>& x,
                                                      const LibraryCall& library);

/// Nothing, unless the exponent is whole and small.
[[nodiscard]] std::optional<Value> emit_whole_power(Writer& writer, const Value& x,
                                                    double exponent);

/// What `emit_whole_power` gives in the lanes whose exponents it would take, and `general` in the
/// rest. `y` may be a scalar.
[[nodiscard]] Value emit_power(Writer& writer, const Value& x, const Value& y,
                               const std::function<Value()>& general);

/// What those formulas are written in: arithmetic on values of one type, with no fast-math flags.
class FloatArithmetic {
 public:
  FloatArithmetic(Writer& writer, const Value& model)
      : w_(writer),
        dtype_(model.dtype),
        lanes_(model.lanes),
        is_single_(dtype_ == ir::DType::F32),
        mantissa_bits_(is_single_ ? 23 : 52) {}

 protected:
  Value num(double value) const { return float_literal(value, dtype_, lanes_); }
  Value whole(int64_t value) const { return int_literal(value, bits_type(), lanes_); }
  Value add(const Value& a, const Value& b) { return w_.binary("fadd", a, b); }
  Value sub(const Value& a, const Value& b) { return w_.binary("fsub", a, b); }
  Value mul(const Value& a, const Value& b) { return w_.binary("fmul", a, b); }
  Value div(const Value& a, const Value& b) { return w_.binary("fdiv", a, b); }
  Value negated(const Value& a) { return w_.value(dtype_, lanes_, "fneg " + a.typed()); }
  Value abs(const Value& a) { return w_.intrinsic("fabs", {a}); }
  Value with_sign_of(const Value& sign, const Value& a) {
    return w_.intrinsic("copysign", {a, sign});
  }
  Value bits(const Value& a) { return w_.convert("bitcast", a, bits_type()); }
  Value from_bits(const Value& a) { return w_.convert("bitcast", a, dtype_); }

  Value fma(const Value& a, const Value& b, const Value& c) {
    return w_.target().has_fma ? w_.intrinsic("fma", {a, b, c}) : add(mul(a, b), c);
  }

  /// A number of twice the precision: `high + low`. The second may be left empty, for zero.
  struct Pair {
    Value high, low;
  };

  Pair times(const Pair& a, const Pair& b) {
    const Value high = mul(a.high, b.high);
    Value low = fma(a.high, b.high, negated(high));
    if (!a.low.text.empty()) low = fma(a.low, b.high, low);
    return {high, b.low.text.empty() ? low : fma(a.high, b.low, low)};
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

  /// `result`, but the library's answer in the lanes that are out of range.
  Value mended(const Value& result, const Value& is_out_of_range, const LibraryCall& library) {
    const std::string slot = w_.stack_slot(result.type());
    w_.store(result, slot);
    w_.rarely(w_.any(is_out_of_range),
              [&] { w_.store(w_.select(is_out_of_range, library(), result), slot); });
    return w_.load(slot, dtype_, lanes_);
  }

  Writer& w_;
  const ir::DType dtype_;
  const int lanes_;
  const bool is_single_;
  const int mantissa_bits_;

 private:
  [[nodiscard]] ir::DType bits_type() const { return is_single_ ? ir::DType::I32 : ir::DType::I64; }
};

}  // namespace pyad::codegen
