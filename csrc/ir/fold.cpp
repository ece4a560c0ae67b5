// The simplifications made as an expression is built. None may change a bit of a primal value:
// `x + 0` and `x * 0` are folded only where x is a derivative.

#include "ir/error.h"
#include "ir/expr.h"
#include "ir/linear.h"

namespace pyad::ir {
namespace {

Expr evaluate(BlockFunction function, DType result, const Exprs& operands) {
  std::array<const void*, 3> values{};
  alignas(8) std::byte cells[4][8] = {};
  for (size_t k = 0; k < operands.size(); ++k) {
    values[k] = std::memcpy(cells[k], &operands[k]->bits, 8);
  }
  function(1, cells[3], values[0], values[1], values[2]);
  NodeKey key{Op::Constant, result};
  std::memcpy(&key.bits, cells[3], 8);
  return intern(std::move(key));
}

bool is_negative_zero(const Expr& e) {
  return is_constant(e, 0) && std::signbit(*constant_value<double>(e));
}

Expr fold_index_comparison(Op op, const Expr& a, const Expr& b) {
  if (op == Op::Greater) return fold_index_comparison(Op::Less, b, a);
  if (op == Op::GreaterEqual) return fold_index_comparison(Op::LessEqual, b, a);
  Bounds x = a->bounds, y = b->bounds;
  if (x.is_known() && y.is_known()) {  // neither has wrapped, so shared terms may cancel
    x = (Linear(a) - Linear(b)).bounds();
    y = {0, 0};
  }
  const bool below = x.high<y.low, above = x.low> y.high;
  const bool at_most = x.high <= y.low, at_least = x.low >= y.high;
  if (op == Op::Less && (below || at_least)) return boolean(below);
  if (op == Op::LessEqual && (at_most || above)) return boolean(at_most);
  if ((op == Op::Equal || op == Op::NotEqual) && (below || above || (at_most && at_least))) {
    return boolean((below || above) == (op == Op::NotEqual));
  }
  return {};
}

/// `i` modulo the constant `n` as a Wrap, which needs no division or gather, if it is that near.
Expr as_wrap(const Expr& i, const Expr& n) {
  const int64_t period = constant_value<int64_t>(n).value_or(0);
  if (period <= 0 || period > kMaxLength) return {};
  if (i->bounds.within(0, 2 * period)) return apply(Op::Wrap, {i, n});
  return i->bounds.within(-period, period) ? apply(Op::Wrap, {i + n, n}) : Expr();
}

Expr fold_index(Op op, const Exprs& x) {
  switch (op) {
    case Op::Add:
      return (Linear(x[0]) + Linear(x[1])).expr();
    case Op::Subtract:
      return (Linear(x[0]) - Linear(x[1])).expr();
    case Op::Negative:
      return (Linear(x[0]) * -1).expr();
    case Op::Multiply:
      if (auto k = constant_value<int64_t>(x[1])) return (Linear(x[0]) * *k).expr();
      if (auto k = constant_value<int64_t>(x[0])) return (Linear(x[1]) * *k).expr();
      return {};
    case Op::FloorDivide:
      return is_constant(x[1], 1) ? x[0] : Expr();
    case Op::Remainder:
      if (Expr wrapped = as_wrap(x[0], x[1])) return wrapped;
      [[fallthrough]];
    case Op::Wrap:
      return x[0]->bounds.within(0, x[1]->bounds.low) ? x[0] : Expr();
    case Op::Absolute:
      return x[0]->bounds.low >= 0 ? x[0] : Expr();
    case Op::Maximum:
    case Op::Minimum:
      for (size_t k : {0, 1}) {
        const Expr ordered = fold_index_comparison(Op::LessEqual, x[k], x[1 - k]);
        if (ordered && is_constant(ordered, 1)) return x[op == Op::Minimum ? k : 1 - k];
      }
      return {};
    case Op::InRange: {
      const int64_t begin = x[1]->bounds.low, end = x[2]->bounds.low;
      if (x[0]->bounds.within(begin, end)) return boolean(true);
      if (begin >= end || x[0]->bounds.high < begin || x[0]->bounds.low >= end) {
        return boolean(false);
      }
      Linear i(x[0]);
      if (i.constant == 0 || !x[0]->bounds.is_known()) return {};
      const int64_t shift = std::exchange(i.constant, 0);
      return in_range(i.expr(), begin - shift, end - shift);
    }
    default:
      return info(op).is_predicate ? fold_index_comparison(op, x[0], x[1]) : Expr();
  }
}

Expr fold_logic(Op op, const Exprs& x) {
  if (op == Op::Invert) return x[0]->op == Op::Invert ? x[0][0] : Expr();
  if (op == Op::Maximum) return x[0] | x[1];
  if (op == Op::Minimum) return x[0] & x[1];
  if (op != Op::And && op != Op::Or) return {};
  for (size_t k : {0, 1}) {
    if (auto value = constant_value<bool>(x[k])) return *value == (op == Op::And) ? x[1 - k] : x[k];
  }
  return x[0] == x[1] ? x[0] : Expr();
}

bool has_exact_reciprocal(const Expr& e) {
  int exponent = 0;
  const double mantissa = std::frexp(constant_value<double>(e).value_or(0), &exponent);
  return std::abs(mantissa) == 0.5 && std::abs(exponent) < 100;
}

/// Whether `e` is a zero or a NaN, as the real part of `1j * k * x` is.
bool is_multiple_of_zero(const Expr& e, int depth = 4) {
  auto is_one = [&](const Expr& factor) { return is_multiple_of_zero(factor, depth - 1); };
  const bool scales = e->op == Op::Multiply || e->op == Op::Negative;
  return is_constant(e, 0) || (scales && depth > 0 && std::ranges::any_of(e->operands, is_one));
}

Expr fold_float(Op op, const Exprs& x) {
  switch (op) {
    case Op::Add:
      for (size_t k : {0, 1}) {
        const Expr &term = x[k], &other = x[1 - k];
        if (is_negative_zero(term) || (is_constant(term, 0) && other->relaxed)) return other;
      }
      return x[1]->op == Op::Negative ? x[0] - x[1][0] : Expr();
    case Op::Subtract:
      if (is_constant(x[1], 0) && !is_negative_zero(x[1])) return x[0];
      return x[1]->op == Op::Negative ? x[0] + x[1][0] : Expr();
    case Op::Multiply:
      for (size_t k : {0, 1}) {
        const Expr &factor = x[k], &other = x[1 - k];
        if (is_constant(factor, 1)) return other;
        if (is_constant(factor, -1)) return -other;
      }
      return {};
    case Op::Divide:
      return has_exact_reciprocal(x[1]) ? x[0] * (constant(1, x[1]->dtype) / x[1]) : Expr();
    case Op::Negative:
      return x[0]->op == Op::Negative ? x[0][0] : Expr();
    case Op::Exp:
      return is_multiple_of_zero(x[0]) ? constant(1, x[0]->dtype) + x[0] : Expr();
    case Op::Power:
      if (is_constant(x[1], 0)) return constant(1, x[0]->dtype);
      return is_constant(x[1], 1) ? x[0] : Expr();
    case Op::Mul0:
      if (is_constant(x[0], 0)) return x[0];
      if (is_constant(x[1], 0)) return zero(x[1]->dtype);
      for (const Expr& factor : x) {  // a zero needs no help against a finite factor
        if (std::isfinite(constant_value<double>(factor).value_or(NAN))) return x[0] * x[1];
      }
      return {};
    default:
      return {};
  }
}

Expr fold_select(const Exprs& x) {
  if (auto condition = constant_value<bool>(x[0])) return x[*condition ? 1 : 2];
  if (x[1] == x[2]) return x[1];
  if (x[0]->op == Op::Invert) return select(x[0][0], x[2], x[1]);
  if (x[0]->op == Op::Less && x[0][0] == x[2] && x[0][1] == integer(0)) {  // a negative index
    const Expr length = x[1] - x[2];
    if (x[2]->bounds.high < length->bounds.low) return as_wrap(x[2], length);
  }
  if (x[1]->op == Op::Select && x[1][0] == x[0]) return select(x[0], x[1][1], x[2]);
  if (x[2]->op == Op::Select && x[2][0] == x[0]) return select(x[0], x[1], x[2][2]);
  return {};
}

Expr fold(Op op, DType dtype, const Exprs& x) {
  if (op == Op::Select) return fold_select(x);
  if (op == Op::StopGradient) return is_float(dtype) ? Expr() : x[0];
  if (is_float(dtype)) return fold_float(op, x);
  if (dtype == DType::Bool) return fold_logic(op, x);
  return dtype == DType::I64 ? fold_index(op, x) : Expr();
}

}  // namespace

Expr cast(const Expr& value, DType dtype) {
  if (value->dtype == dtype) return value;
  if (value->op == Op::Constant)
    return evaluate(cast_function(value->dtype, dtype), dtype, {value});
  return intern({.op = Op::Cast, .dtype = dtype, .operands = {value}});
}

Expr apply(Op op, Exprs operands) {
  const OpInfo& meaning = info(op);
  auto reject = [&](const std::string& why) {
    throw InternalError(std::string(meaning.name) + " " + why);
  };
  if (operands.size() != static_cast<size_t>(meaning.arity)) reject("has the wrong operand count");
  const DType dtype = operands.back()->dtype;
  bool all_constant = true;
  for (size_t k = 0; k < operands.size(); ++k) {
    const DType wanted = op == Op::Select && k == 0 ? DType::Bool : dtype;
    if (operands[k]->dtype != wanted) reject("has operands of mixed dtypes");
    all_constant &= operands[k]->op == Op::Constant;
  }
  if (!meaning.function(dtype)) reject("doesn't apply to " + std::string(name(dtype)));

  const DType result = meaning.is_predicate ? DType::Bool : dtype;
  if (all_constant) return evaluate(meaning.function(dtype), result, operands);
  if (Expr folded = fold(op, dtype, operands)) return folded;
  return intern({.op = op, .dtype = result, .operands = std::move(operands)});
}

}  // namespace pyad::ir
