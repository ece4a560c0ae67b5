#include "passes/normalise/extrema.h"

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

/// As `expand`, for a store that reaches few elements of its buffer, as `np.maximum.at` may. The
/// scratch arrays are used only at those elements, and derivatives read copies of them.
void expand_in_place(const Assign& scatter, const SourceLine& source, Block& out) {
  const auto& [target, mode, value] = scatter.store();
  auto emit = [&](const Expr& to, Mode how, const Expr& term) {
    out.push_back(assign(scatter.domain, to, how, term, source));
  };
  auto copy = [&](const Expr& e) {
    const Expr held = at_point(temporary_for(e, scatter.domain));
    emit(held, Mode::Set, e);
    return held;
  };
  auto reduce = [&](Mode how, const Expr& start, const Expr& term) {
    const Expr scratch =
        load(local_like(scatter.store().buffer()), scatter.store().target->operands);
    emit(scratch, Mode::Set, start);
    emit(scratch, how, term);
    return copy(scratch);
  };

  const Expr old = copy(target), given = copy(value), none = zero(value->dtype);
  const Expr best = reduce(mode, detached(old), detached(given));
  const Expr old_ties = ties(old, best), given_ties = ties(given, best);
  const Expr count =
      reduce(Mode::Add, cast(old_ties, value->dtype), cast(given_ties, value->dtype));
  const Expr total =
      reduce(Mode::Add, select(old_ties, old, none), select(given_ties, given, none));
  emit(target, Mode::Set, apply(Op::WithDerivative, {best, total / count}));
}

bool reaches_few_elements(const Assign& assign) {
  const Expr& target = assign.store().target;
  // Indices of a run-time length are mostly far fewer than their bound.
  auto is_index_array = [&](const Node* load) { return load != target.get() && load->axes != 0; };
  return 4 * point_count(assign.domain) < target->buffer->size() ||
         (!is_static(assign.domain) && std::ranges::any_of(target->loads, is_index_array));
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
        const Assign& store = *statement.as<Assign>();
        (reaches_few_elements(store) ? expand_in_place : expand)(store, statement.source, block);
      } else {
        block.push_back(std::move(statement));
      }
    }
  });
}

}  // namespace pyad::passes
