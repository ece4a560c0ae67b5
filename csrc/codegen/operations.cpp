#include "codegen/operations.h"

#include <map>

#include "codegen/sharing.h"
#include "codegen/symbols.h"
#include "codegen/vector_math.h"

namespace pyad::codegen {
namespace {

using namespace ir;

struct Opcodes {
  std::string for_float, for_signed, for_unsigned;

  [[nodiscard]] const std::string& of(DType t) const {
    return is_float(t) ? for_float : is_signed(t) ? for_signed : for_unsigned;
  }
};

const std::map<Op, Opcodes> kArithmetic = {{Op::Add, {"fadd", "add", "add"}},
                                           {Op::Subtract, {"fsub", "sub", "sub"}},
                                           {Op::Multiply, {"fmul", "mul", "mul"}},
                                           {Op::Product, {"fmul", "mul", "mul"}},
                                           {Op::Divide, {"fdiv"}},
                                           {Op::And, {"", "and", "and"}},
                                           {Op::Or, {"", "or", "or"}},
                                           {Op::Xor, {"", "xor", "xor"}}};

const std::map<Op, Opcodes> kComparisons = {
    {Op::Equal, {"oeq", "eq", "eq"}},     {Op::NotEqual, {"une", "ne", "ne"}},
    {Op::Less, {"olt", "slt", "ult"}},    {Op::LessEqual, {"ole", "sle", "ule"}},
    {Op::Greater, {"ogt", "sgt", "ugt"}}, {Op::GreaterEqual, {"oge", "sge", "uge"}}};

const std::map<Op, std::string> kIntrinsics = {{Op::Sqrt, "sqrt"}, {Op::Floor, "floor"},
                                               {Op::Ceil, "ceil"}, {Op::Trunc, "trunc"},
                                               {Op::Rint, "rint"}, {Op::Copysign, "copysign"}};

Value like(const Value& model, double value) {
  return is_float(model.dtype) ? float_literal(value, model.dtype, model.lanes)
                               : int_literal(static_cast<int64_t>(value), model.dtype, model.lanes);
}

/// Runs the interpreter's own function on the lanes, through the stack.
Value call_runtime(Writer& w, Op op, const std::vector<Value>& x) {
  const Value& first = x[0];
  const std::string result = w.stack_slot(first.type());
  Arguments arguments{{"i64", std::to_string(first.lanes)}, {"ptr", result}};
  for (const Value& operand : x) {
    arguments.emplace_back("ptr", w.stack_slot(operand.type()));
    w.store(operand, arguments.back().second);
  }
  arguments.resize(5, {"ptr", "null"});
  w.call("void", op_symbol(op, first.dtype), arguments);
  return w.load(result, first.dtype, first.lanes);
}

/// Python's `//` and `%` on signed integers, with NumPy's zero for a zero divisor.
Value floored_division(Writer& w, Op op, const Value& a, const Value& b) {
  const Value is_zero = w.compare("eq", b, like(b, 0)),
              is_minus_one = w.compare("eq", b, like(b, -1));
  const Value divisor =
      w.select(w.binary("or", is_zero, is_minus_one), like(b, 1), b);  // both would trap
  const Value remainder = w.binary("srem", a, divisor);
  const Value signs_differ = w.compare("slt", w.binary("xor", remainder, b), like(b, 0));
  const Value is_short = w.binary("and", w.compare("ne", remainder, like(b, 0)), signs_differ);
  if (op == Op::Remainder) return w.select(is_short, w.binary("add", remainder, b), remainder);
  const Value quotient =
      w.binary("sub", w.binary("sdiv", a, divisor), w.convert("zext", is_short, a.dtype));
  return w.select(is_zero, like(a, 0),
                  w.select(is_minus_one, w.binary("sub", like(a, 0), a), quotient));
}

Value neither_is_zero(Writer& w, const Value& a, const Value& b) {
  const Value first = w.compare("une", a, like(a, 0));
  return w.binary("and", first, w.compare("une", b, like(b, 0)));
}

/// `product`, but zero where one of its factors `a` and `b` is.
Value strong_product(Writer& w, const Value& a, const Value& b, const Value& product) {
  auto masked = [&] { return w.select(neither_is_zero(w, a, b), product, like(product, 0)); };
  if (product.lanes > 1 || w.style() == Style::Compact) return masked();
  // Scalar code is bound by latency, and a branch that is never taken adds none.
  const std::string slot = w.stack_slot(product.type());
  w.store(product, slot);
  w.rarely(w.compare("uno", product, product), [&] { w.store(masked(), slot); });
  return w.load(slot, product.dtype);
}

Value float_to_int(Writer& w, const Value& x, DType dtype) {
  const Value fits = w.compare("olt", w.intrinsic("fabs", {x}), like(x, 0x1p63));
  const Value lowest = int_literal(std::numeric_limits<int64_t>::min(), DType::I64, x.lanes);
  Value wide = w.select(fits, w.convert("fptosi", x, DType::I64), lowest);
  if (dtype == DType::U64) {
    const Value is_high =
        w.binary("and", w.compare("oge", x, like(x, 0x1p63)), w.compare("olt", x, like(x, 0x1p64)));
    wide = w.select(is_high, w.convert("fptoui", x, DType::I64), wide);
  }
  return size_of(dtype) == 8 ? Value{wide.text, dtype, x.lanes} : w.convert("trunc", wide, dtype);
}

Value emit_cast(Writer& w, const Value& x, DType dtype) {
  if (dtype == DType::Bool)
    return w.compare(kComparisons.at(Op::NotEqual).of(x.dtype), x, like(x, 0));
  if (is_float(x.dtype)) {
    if (!is_float(dtype)) return float_to_int(w, x, dtype);
    return w.convert(dtype == DType::F64 ? "fpext" : "fptrunc", x, dtype);
  }
  if (is_float(dtype)) return w.convert(is_signed(x.dtype) ? "sitofp" : "uitofp", x, dtype);
  if (x.dtype == DType::Bool || size_of(dtype) > size_of(x.dtype)) {
    return w.convert(is_signed(x.dtype) ? "sext" : "zext", x, dtype);
  }
  return size_of(dtype) < size_of(x.dtype) ? w.convert("trunc", x, dtype)
                                           : Value{x.text, dtype, x.lanes};
}

Value literal(const Expr& e) {
  return is_float(e->dtype) ? float_literal(*constant_value<double>(e), e->dtype)
                            : int_literal(*constant_value<int64_t>(e), e->dtype);
}

/// Whether LLVM makes much better code of the operation if it knows a constant operand.
bool needs_literals(const Expr& e) {
  return !is_float(e->dtype) &&
         (e->op == Op::Multiply || e->op == Op::FloorDivide || e->op == Op::Remainder);
}

Value inline_or_library(Writer& w, Op op, const std::vector<Value>& x) {
  const LibraryCall library = [&] { return call_runtime(w, op, x); };
  for (auto* emit_inline : {emit_exponential, emit_trigonometric}) {
    if (auto value = emit_inline(w, op, x, library)) return *value;
  }
  return library();
}

Value transcendental(Writer& w, Op op, const std::vector<Value>& x) {
  if (op != Op::Power) return inline_or_library(w, op, x);
  return emit_power(w, x[0], x[1],
                    [&] { return inline_or_library(w, op, {x[0], w.splat(x[1], x[0].lanes)}); });
}

}  // namespace

Value emit_operation(Writer& w, Op op, const std::vector<Value>& x, bool relaxed) {
  const Value &a = x[0], &b = x.back();
  const bool floating = is_float(b.dtype);
  auto other = [&](Op next, const std::vector<Value>& operands) {
    return emit_operation(w, next, operands, relaxed);
  };
  if (auto row = kArithmetic.find(op); row != kArithmetic.end()) {
    return w.binary(row->second.of(a.dtype) + (floating && relaxed ? " contract nsz" : ""), a, b);
  }
  if (auto row = kComparisons.find(op); row != kComparisons.end())
    return w.compare(row->second.of(a.dtype), a, b);
  if (auto row = kIntrinsics.find(op); row != kIntrinsics.end()) return w.intrinsic(row->second, x);

  switch (op) {
    case Op::Select:
      return w.select(a, x[1], b);
    case Op::Mul0:
      return strong_product(w, a, b, other(Op::Multiply, x));
    case Op::Negative:
      return floating ? w.value(a.dtype, a.lanes, "fneg " + a.typed())
                      : w.binary("sub", like(a, 0), a);
    case Op::Absolute:
      if (floating) return w.intrinsic("fabs", x);
      return w.select(other(Op::Less, {a, like(a, 0)}), other(Op::Negative, x), a);
    case Op::Sign: {
      const Value rest = w.select(other(Op::Less, {a, like(a, 0)}), like(a, -1),
                                  w.binary(floating ? "fadd" : "add", a, like(a, 0)));
      return w.select(other(Op::Greater, {a, like(a, 0)}), like(a, 1), rest);
    }
    case Op::Maximum:
    case Op::Minimum: {
      const Value chosen = w.select(other(op == Op::Maximum ? Op::Greater : Op::Less, x), a, b);
      return floating ? w.select(other(Op::Isnan, {a}), a, chosen) : chosen;
    }
    case Op::Isnan:
      return w.compare("uno", a, a);
    case Op::Isinf:
      return w.compare("oeq", w.intrinsic("fabs", x), like(a, INFINITY));
    case Op::Isfinite:
      return w.compare("olt", w.intrinsic("fabs", x), like(a, INFINITY));
    case Op::Signbit:
      return w.compare("olt", w.intrinsic("copysign", {like(a, 1), a}), like(a, 0));
    case Op::Invert:
      return w.binary("xor", a, like(a, -1));
    case Op::Wrap:
      return w.select(w.compare("sge", a, b), w.binary("sub", a, b), a);
    case Op::InRange: {
      const Value offset = w.binary("sub", a, x[1]);
      return w.compare("ult", offset, w.binary("sub", b, x[1]));
    }
    case Op::FloorDivide:
    case Op::Remainder:
      if (is_signed(a.dtype)) return floored_division(w, op, a, b);
      break;
    default:
      break;
  }
  if (!floating) return call_runtime(w, op, x);
  auto formula = [op](Writer& inner, const std::vector<Value>& operands) {
    return transcendental(inner, op, operands);
  };
  return w.style() <= Style::Fast ? formula(w, x)
                                  : w.call_shared(op_symbol(op, a.dtype), x, formula);
}

Value Expressions::operator()(const Expr& e) {
  if (e->op == Op::Constant)
    return is_float(e->dtype) || e->dtype == DType::I64 ? marked(literal(e)) : literal(e);
  if (auto found = known_.find(e); found != known_.end()) return found->second;
  Value value = compute(e);
  bind(e, value);
  return value;
}

void Expressions::bind(const Expr& e, Value value) {
  known_[e] = std::move(value);
  order_.push_back(e);
}

void Expressions::scoped(const std::function<void()>& emit) {
  const size_t kept = order_.size();
  emit();
  for (; order_.size() > kept; order_.pop_back()) known_.erase(order_.back());
}

std::vector<Value> Expressions::widened(const Exprs& operands, bool keeps_literals) {
  std::vector<Value> values;
  int lanes = 1;
  for (const Expr& operand : operands) {
    values.push_back(keeps_literals && operand->op == Op::Constant ? literal(operand)
                                                                   : (*this)(operand));
    lanes = std::max(lanes, values.back().lanes);
  }
  for (Value& value : values) value = writer_.splat(value, lanes);
  return values;
}

Value Expressions::compute(const Expr& e) {
  if (e->op == Op::Load || e->op == Op::Axis) return leaf(e);
  if (e->op == Op::Cast) return emit_cast(writer_, (*this)(e[0]), e->dtype);
  if ((e->op == Op::Add || e->op == Op::Subtract) && e[1]->op == Op::Mul0 && e->relaxed &&
      e[1]->axes) {
    // The sum is left alone where a factor is zero, which makes this one masked FMA.
    const std::vector<Value> x = widened({e[0], e[1][0], e[1][1]});
    const Value product = emit_operation(writer_, Op::Multiply, {x[1], x[2]}, true);
    const Value sum = emit_operation(writer_, e->op, {x[0], product}, true);
    return writer_.select(neither_is_zero(writer_, x[1], x[2]), sum, x[0]);
  }
  if (e->op == Op::Power && is_float(e->dtype)) {
    const Value base = (*this)(e[0]);
    const std::optional<double> fixed = constant_value<double>(e[1]);
    if (auto power = emit_whole_power(writer_, base, fixed.value_or(NAN))) return *power;
    const Value exponent = fixed ? literal(e[1]) : (*this)(e[1]);
    const int lanes = std::max(base.lanes, exponent.lanes);
    return emit_operation(writer_, e->op, {writer_.splat(base, lanes), exponent});
  }
  return emit_operation(writer_, e->op, widened(e->operands, needs_literals(e)), e->relaxed);
}

}  // namespace pyad::codegen
