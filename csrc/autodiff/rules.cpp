#include "autodiff/rules.h"

#include <numbers>

#include "ir/error.h"

namespace pyad::autodiff {
namespace {

using namespace ir;

Expr like(const Expr& model, double value) { return constant(value, model->dtype); }
Expr operator+(double a, const Expr& b) { return like(b, a) + b; }
Expr operator-(double a, const Expr& b) { return like(b, a) - b; }
Expr operator-(const Expr& a, double b) { return a - like(a, b); }
Expr operator*(double a, const Expr& b) { return like(b, a) * b; }
Expr operator/(double a, const Expr& b) { return like(b, a) / b; }
Expr of(Op op, const Expr& x) { return apply(op, {x}); }
Expr is_zero(const Expr& x) { return equal(x, zero(x->dtype)); }
Expr zero_if(const Expr& condition, const Expr& x) { return select(condition, zero(x->dtype), x); }

/// The share of `a` in the larger of `a` and `b`. A NaN, which wins, shares like a tie.
Expr share(const Expr& a, const Expr& b) {
  return select(less(b, a), like(a, 1), zero_if(less(a, b), like(a, 0.5)));
}

/// A product whose limit is zero where one factor is, though the other is then infinite.
Expr mul0(const Expr& a, const Expr& b) { return apply(Op::Mul0, {a, b}); }

/// The factored form keeps its digits near 1, but its derivative would cancel near 0.
Expr one_minus_square(const Expr& x) {
  return apply(Op::WithDerivative, {(1 - x) * (1 + x), -(x * x)});
}

/// `x / (a^2 + b^2)`. Dividing twice by the hypotenuse neither overflows nor underflows.
Expr over_squares(const Expr& x, const Expr& a, const Expr& b) {
  const Expr hypotenuse = apply(Op::Hypot, {a, b});
  return zero_if(of(Op::Isinf, hypotenuse), x / hypotenuse / hypotenuse);
}

/// The share of operand `k` in `exp(a) + exp(b)`. Each arm is the whole function, so it is smooth
/// at a tie, and the one exponential, which both partials use, can't overflow.
Expr softmax(size_t k, const Expr& a, const Expr& b) {
  const Expr is_first = less(b, a), is_void = equal(a, b) & of(Op::Isinf, a);
  const Expr small = of(Op::Exp, zero_if(is_void, select(is_first, b - a, a - b)));
  return select(k == 0 ? is_first : ~is_first, like(a, 1), small) / (1 + small);
}

/// What a row may mention. The reverse transform saves only what the partial really uses.
struct Point {
  Expr a, b;  ///< the operands
  Expr y;     ///< the result
};

using Partial = Expr (*)(const Point&);

struct Rule {
  Op op;
  Partial partials[2];  ///< null where the derivative is zero
};

constexpr double kLn2 = std::numbers::ln2, kLn10 = std::numbers::ln10;
constexpr double kErfScale = 2 * std::numbers::inv_sqrtpi;

#define D(formula)                                  \
  [](const Point& point) -> Expr {                  \
    [[maybe_unused]] const auto& [a, b, y] = point; \
    return formula;                                 \
  }

// clang-format off
const Rule kRules[] = {
    {Op::Add, {D(like(a, 1)), D(like(a, 1))}},
    {Op::Subtract, {D(like(a, 1)), D(like(a, -1))}},
    {Op::Multiply, {D(b), D(a)}},
    {Op::Product, {D(b), D(a)}},
    {Op::Mul0, {D(b), D(a)}},
    // One factor at a time: y / b alone underflows in log(1 / (1 + exp(400))).
    {Op::Divide, {D(1 / b), D(-mul0(1 / b, y))}},
    {Op::Remainder, {D(like(a, 1)), D(-apply(Op::FloorDivide, {a, b}))}},
    {Op::Fmod, {D(like(a, 1)), D(-of(Op::Rint, (a - y) / b))}},
    // x**0 is constant even at x = 0, and so is 0**p for p > 0.
    {Op::Power, {D(constant_value<double>(b).value_or(0) < 0 ? mul0(b / a, y)
                                                             : mul0(b, apply(Op::Power, {a, b - 1}))),
                 D(zero_if(is_zero(a) & ~less(b, like(b, 0)), mul0(y, of(Op::Log, a))))}},
    {Op::Negative, {D(like(a, -1))}},
    {Op::Absolute, {D(zero_if(is_zero(a), of(Op::Sign, a)))}},
    {Op::Maximum, {D(share(a, b)), D(share(b, a))}},
    {Op::Minimum, {D(share(b, a)), D(share(a, b))}},
    {Op::Sqrt, {D(0.5 * (1 / y))}},
    {Op::Cbrt, {D(1 / (3 * (y * y)))}},
    {Op::Exp, {D(y)}},
    {Op::Exp2, {D(kLn2 * y)}},
    // Not y + 1, which cancels to zero for very negative x.
    {Op::Expm1, {D(of(Op::Exp, a))}},
    {Op::Log, {D(1 / a)}},
    {Op::Log2, {D(1 / kLn2 / a)}},
    {Op::Log10, {D(1 / kLn10 / a)}},
    {Op::Log1p, {D(1 / (1 + a))}},
    {Op::Sin, {D(of(Op::Cos, a))}},
    {Op::Cos, {D(-of(Op::Sin, a))}},
    {Op::Tan, {D(1 + y * y)}},
    {Op::Arcsin, {D(1 / of(Op::Sqrt, one_minus_square(a)))}},
    {Op::Arccos, {D(-(1 / of(Op::Sqrt, one_minus_square(a))))}},
    {Op::Arctan, {D(1 / (1 + a * a))}},
    {Op::Sinh, {D(of(Op::Cosh, a))}},
    {Op::Cosh, {D(of(Op::Sinh, a))}},
    // Accurate to rounding in absolute terms, and it needs no second exponential.
    {Op::Tanh, {D(1 - y * y)}},
    {Op::Arcsinh, {D(1 / apply(Op::Hypot, {a, like(a, 1)}))}},
    {Op::Arccosh, {D(1 / (of(Op::Sqrt, a - 1) * of(Op::Sqrt, 1 + a)))}},
    {Op::Arctanh, {D(1 / one_minus_square(a))}},
    {Op::Arctan2, {D(over_squares(b, a, b)), D(-over_squares(a, a, b))}},
    // At the origin, take the smallest subgradient: zero.
    {Op::Hypot, {D(zero_if(is_zero(y), a / y)), D(zero_if(is_zero(y), b / y))}},
    {Op::Logaddexp, {D(softmax(0, a, b)), D(softmax(1, a, b))}},
    {Op::Copysign, {D(zero_if(is_zero(a), of(Op::Sign, a) * of(Op::Sign, y)))}},
    {Op::Nextafter, {D(like(a, 1))}},
    {Op::Erf, {D(kErfScale * of(Op::Exp, -(a * a)))}},
    {Op::Erfc, {D(-kErfScale * of(Op::Exp, -(a * a)))}},
    {Op::Gamma, {D(y * apply(Op::Polygamma, {like(a, 0), a}))}},
    {Op::Lgamma, {D(apply(Op::Polygamma, {like(a, 0), a}))}},
    {Op::Polygamma, {nullptr, D(apply(Op::Polygamma, {1 + a, b}))}},
    {Op::WithDerivative, {nullptr, D(like(a, 1))}},
    {Op::StopGradient, {}},
    {Op::FloorDivide, {}}, {Op::Sign, {}},
    {Op::Floor, {}}, {Op::Ceil, {}}, {Op::Trunc, {}}, {Op::Rint, {}},
};
// clang-format on
#undef D

Partial partial_of(Op op, size_t k) {
  const Rule* rule = std::ranges::find(kRules, op, &Rule::op);
  expect(rule != std::end(kRules), "a floating-point operation has no derivative rule");
  return rule->partials[k];
}

/// Selects where the partial does, so that an infinity never meets a mask's zero. Applies the
/// factors of a `mul0` in turn.
Expr scale(const Expr& derivative, const Expr& partial) {
  if (partial->op == Op::Select) {
    return select(partial[0], scale(derivative, partial[1]), scale(derivative, partial[2]));
  }
  if (partial->op == Op::Negative) return -scale(derivative, partial[0]);
  if (partial->op == Op::Mul0) return scale(scale(derivative, partial[0]), partial[1]);
  return mul0(derivative, partial);
}

}  // namespace

bool passes_derivative(const Expr& node, size_t k) {
  if (!is_float(node->dtype) || !is_float(node[k]->dtype)) return false;
  return node->op == Op::Cast || node->op == Op::Select || partial_of(node->op, k);
}

Expr times_partial(const Expr& derivative, const Expr& node, size_t k, const Expr& value) {
  if (node->op == Op::Cast) return derivative;
  if (node->op == Op::Select) return zero_if(k == 1 ? ~node[0] : node[0], derivative);
  const Expr partial = partial_of(node->op, k)({node[0], node->operands.back(), value});
  // Products of matching elements, as in a squared length, have no adjoint that BLAS could run.
  const bool is_matrix_product = node->op == Op::Product && node[0]->axes != node[1]->axes;
  if (is_matrix_product) return apply(Op::Product, {derivative, partial});
  return scale(derivative, partial);
}

}  // namespace pyad::autodiff
