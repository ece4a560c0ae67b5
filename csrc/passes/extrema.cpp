#include "passes/extrema.h"

#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

Expr detached(const Expr& e) { return apply(Op::StopGradient, {e}); }

/// A NaN is the extremum of any set that holds it.
Expr ties(const Expr& candidate, const Expr& extremum) {
  return equal(candidate, extremum) | apply(Op::Isnan, {candidate});
}

void expand(const Assign& reduction, const SourceLine& source, Block& out) {
  const auto& [target, mode, value] = reduction.store();
  const Buffer result = target->buffer;
  const Buffer best = local_like(result), count = local_like(result), total = local_like(result);
  auto reduce = [&](const Buffer& into, Mode how, const Expr& start, const Expr& term) {
    out.push_back(define(into, start, source));
    out.push_back(assign(reduction.domain, load(into, target->operands), how, term, source));
  };

  const Expr old = each(result), none = zero(value->dtype);
  reduce(best, mode, detached(old), detached(value));
  const Expr old_ties = ties(old, each(best)),
             value_ties = ties(value, load(best, target->operands));
  reduce(count, Mode::Add, cast(old_ties, value->dtype), cast(value_ties, value->dtype));
  reduce(total, Mode::Add, select(old_ties, old, none), select(value_ties, value, none));
  const Expr mean = each(total) / each(count);
  out.push_back(define(result, apply(Op::WithDerivative, {each(best), mean}), source));
}

}  // namespace

bool is_tie_test(const Expr& e) {
  return e->operands.size() == 2 && e[0]->op == Op::Equal && e[1]->op == Op::Isnan &&
         e == ties(e[0][0], e[0][1]);
}

void share_ties(Function& function) {
  auto is_extremum = [](const Statement& statement) {
    const auto* assign = statement.as<Assign>();
    return assign && (assign->store().mode == Mode::Max || assign->store().mode == Mode::Min) &&
           is_float(assign->store().value->dtype) && assign->store().value->op != Op::StopGradient;
  };
  for_each_block_upward(function, [&](Block& block) {
    if (std::ranges::none_of(block, is_extremum)) return;
    for (Statement& statement : std::exchange(block, {})) {
      if (is_extremum(statement)) {
        expand(*statement.as<Assign>(), statement.source, block);
      } else {
        block.push_back(std::move(statement));
      }
    }
  });
}

}  // namespace pyad::passes
