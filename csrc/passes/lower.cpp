#include "passes/lower.h"

#include "ir/inline.h"
#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

/// Each multiplication adds half an ULP of error, so larger powers go to `pow`.
constexpr double kMaxExponent = 12;

Expr whole_power(const Expr& base, int exponent) {
  if (exponent == 0) return constant(1, base->dtype);
  const Expr root = whole_power(base, exponent / 2);
  return exponent % 2 ? root * root * base : root * root;
}

Expr lower_power(const Expr& e) {
  const double exponent = constant_value<double>(e[1]).value_or(NAN);
  const double size = std::abs(exponent);
  if (!(size <= kMaxExponent) || 2 * size != std::floor(2 * size)) return e;
  Expr power = whole_power(e[0], static_cast<int>(size));
  if (size != std::floor(size)) {
    // Unlike a square root, a fractional power takes -0 and -inf for +0 and +inf.
    const Expr infinity = constant(INFINITY, e->dtype);
    const Expr root = apply(Op::Sqrt, {select(equal(e[0], -infinity), infinity, e[0])});
    power = apply(Op::Absolute, {power * root});
  }
  return exponent < 0 ? constant(1, e->dtype) / power : power;
}

Expr lower(const Expr& e) {
  if (e->op == Op::StopGradient || e->op == Op::WithDerivative) return e[0];
  return e->op == Op::Power && is_float(e->dtype) ? lower_power(e) : e;
}

bool needs_lowering(const Expr& e) {
  if (e->depth > 3) return true;  // looking is not worth a walk of its own
  return lower(e) != e || std::ranges::any_of(e->operands, needs_lowering);
}

void inline_bodies(Block& block) {
  for (Statement& statement : std::exchange(block, {})) {
    const auto* call = statement.as<Call>();
    if (!call || !call->routine->body) {
      for_each_block(statement, inline_bodies);
      block.push_back(std::move(statement));
      continue;
    }
    Block body;
    const std::vector<Buffer> results =
        inline_at_call(*call->routine->body, *call, {}, statement.source, body);
    for (size_t k = 0; k < call->outputs.size(); ++k)
      body.push_back(define(call->outputs[k], each(results.at(k)), statement.source));
    inline_bodies(body);
    append(block, std::move(body));
  }
}

}  // namespace

void lower_operations(Function& function) {
  for (Block& entry : function.entries) inline_bodies(entry);
  for_each_statement(function, [](Statement& statement) {
    map_reads(statement, [](const Expr& e) { return needs_lowering(e) ? Rewriter(lower)(e) : e; });
  });
}

}  // namespace pyad::passes
