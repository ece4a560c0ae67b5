#include "passes/products/orient_sums.h"

#include "ir/access.h"
#include "ir/contraction.h"
#include "ir/loop_nest.h"
#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

constexpr int64_t kMinOrientedSide = 16;
/// A gather also visits the points that overhang the ends, so its windows must be short.
constexpr int64_t kMinPlacesPerTap = 4;

/// Makes a gather along the target's dimension `d`, if a short axis and a long one share that.
void gather_windows(Assign& sum, size_t d) {
  auto& [target, mode, value] = sum.store();
  std::vector terms = Linear(target[d]).only([](const Expr& atom) { return atom->axes; }).terms;
  auto is_step = [&](const Linear::Term& term) {
    return term.atom->op == Op::Axis && std::abs(term.factor) == 1 &&
           !sum.domain[term.atom->bits].length;
  };
  if (terms.size() != 2 || !std::ranges::all_of(terms, is_step)) return;
  auto length = [&](const Linear::Term& term) { return sum.domain[term.atom->bits].bound; };
  std::ranges::sort(terms, {}, length);
  const Expr tap = terms[0].atom, place = terms[1].atom;
  const int64_t taps = length(terms[0]), places = length(terms[1]);
  auto has_place = [&](const Expr& index) { return (index->axes & place->axes) != 0; };
  if (places < std::max(kMinPlacesPerTap * taps, kMinOrientedSide) ||
      std::ranges::count_if(target->operands, has_place) > 1) {
    return;
  }
  Exprs axes;
  for (size_t k = 0; k < sum.domain.size(); ++k) axes.push_back(axis(k));
  const Expr source = axes[place->bits] =
      place - (terms[0].factor == terms[1].factor ? tap : integer(taps - 1) - tap);
  target = substitute_axes(target, axes);
  value = select(in_range(source, 0, places), substitute_axes(value, axes, true),
                 constant(-0.0, value->dtype));
  sum.domain[place->bits].bound += taps - 1;
  specialise_to_domain(sum);
}

/// Whether the sum is over matrices, and walks them all by columns.
bool walks_columns(const Assign& sum) {
  auto is_long = [](const Extent& extent) { return extent.bound >= kMinOrientedSide; };
  if (sum.domain.size() != 2 || !std::ranges::all_of(sum.domain, is_long)) return false;
  Exprs matrices = accesses(sum);
  std::erase_if(matrices, [](const Expr& access) { return access->axes != 0b11; });
  return !matrices.empty() && std::ranges::all_of(matrices, [](const Expr& matrix) {
    const auto down = as_strided(matrix, 0), across = as_strided(matrix, 1);
    return down && across && std::abs(down->stride) == 1 && std::abs(across->stride) > 1;
  });
}

void transpose_domain(Assign& sum) {
  auto& [target, mode, value] = sum.store();
  std::swap(sum.domain[0], sum.domain[1]);
  for (Expr* e : {&target, &value}) *e = substitute_axes(*e, {axis(1), axis(0)});
}

}  // namespace

void orient_sums(Function& function) {
  for_each_statement(function, [](Statement& statement) {
    auto* sum = statement.as<Assign>();
    if (!sum || sum->domain.size() < 2 || as_tiled_product(*sum)) return;
    const Store& store = sum->store();
    if (store.mode != Mode::Add || !is_float(store.value->dtype) || store.target->guarded) return;
    auto is_total = [&](const Node* read) { return read->buffer == store.buffer(); };
    if (std::ranges::any_of(store.value->loads, is_total)) return;
    for (size_t d = 0; d < store.target->operands.size(); ++d) gather_windows(*sum, d);
    if (walks_columns(*sum)) transpose_domain(*sum);
  });
}

}  // namespace pyad::passes
