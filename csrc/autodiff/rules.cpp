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
    {Op::Divide, {D(1 / b), D(-(y * (1 / b)))}},
    {Op::Remainder, {D(like(a, 1)), D(-apply(Op::FloorDivide, {a, b}))}},
    {Op::Fmod, {D(like(a, 1)), D(-of(Op::Rint, (a - y) / b))}},
    // x**0 is constant even at x = 0, and so is 0**p for p > 0.
    {Op::Power, {D(zero_if(is_zero(b), b * apply(Op::Power, {a, b - 1}))),
                 D(zero_if(is_zero(a) & ~less(b, like(b, 0)), y * of(Op::Log, a)))}},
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
    // The factored forms keep their digits near 1.
    {Op::Arcsin, {D(1 / of(Op::Sqrt, (1 - a) * (1 + a)))}},
    {Op::Arccos, {D(-(1 / of(Op::Sqrt, (1 - a) * (1 + a))))}},
    {Op::Arctan, {D(1 / (1 + a * a))}},
    {Op::Sinh, {D(of(Op::Cosh, a))}},
    {Op::Cosh, {D(of(Op::Sinh, a))}},
    // Accurate to rounding in absolute terms, and it needs no second exponential.
    {Op::Tanh, {D((1 - y) * (1 + y))}},
    {Op::Arcsinh, {D(1 / apply(Op::Hypot, {a, like(a, 1)}))}},
    {Op::Arccosh, {D(1 / (of(Op::Sqrt, a - 1) * of(Op::Sqrt, 1 + a)))}},
    {Op::Arctanh, {D(1 / ((1 - a) * (1 + a)))}},
    // Dividing twice by the hypotenuse neither overflows nor underflows, as a * a + b * b would.
    {Op::Arctan2, {D(b / apply(Op::Hypot, {a, b}) / apply(Op::Hypot, {a, b})),
                   D(-(a / apply(Op::Hypot, {a, b}) / apply(Op::Hypot, {a, b})))}},
    // At the origin, take the smallest subgradient: zero.
    {Op::Hypot, {D(zero_if(is_zero(y), a / y)), D(zero_if(is_zero(y), b / y))}},
    {Op::Logaddexp, {D(1 / (1 + of(Op::Exp, zero_if(equal(a, b), b - a)))),
                     D(1 / (1 + of(Op::Exp, zero_if(equal(a, b), a - b))))}},
    {Op::Copysign, {D(zero_if(is_zero(a), of(Op::Sign, a) * of(Op::Sign, y)))}},
    {Op::Nextafter, {D(like(a, 1))}},
    {Op::Erf, {D(kErfScale * of(Op::Exp, -(a * a)))}},
    {Op::Erfc, {D(-kErfScale * of(Op::Exp, -(a * a)))}},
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

/// Selects where the partial does, so that an infinity never meets a mask's zero.
Expr scale(const Expr& derivative, const Expr& partial) {
  if (partial->op == Op::Select) {
    return select(partial[0], scale(derivative, partial[1]), scale(derivative, partial[2]));
  }
  if (partial->op == Op::Negative) return -scale(derivative, partial[0]);
  return apply(Op::Mul0, {derivative, partial});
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
