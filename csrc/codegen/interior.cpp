#include "codegen/interior.h"

#include "ir/access.h"
#include "ir/loop_nest.h"
#include "ir/rewrite.h"

namespace pyad::codegen {

using namespace ir;

Interior find_interior(const Assign& nest) {
  Interior interior;
  for (const Extent& extent : nest.domain) interior.box.push_back({0, extent.bound - 1});
  interior.origin.resize(nest.domain.size());

  // Narrows the box until `begin <= index < end` holds in all of it, unless that leaves too little.
  auto assume = [&](const Expr& index, int64_t begin, int64_t end) {
    const Linear linear(index);
    const Linear moving = linear.only([](const Expr& atom) { return atom->axes; });
    auto is_axis = [](const Linear::Term& term) { return term.atom->op == Op::Axis; };
    if (moving.terms.empty() || !std::ranges::all_of(moving.terms, is_axis)) return false;
    // In a window, the longest axis gives way for all of the others.
    const auto [atom, factor] = std::ranges::max(moving.terms, {}, [&](const Linear::Term& term) {
      return nest.domain[term.atom->bits].bound;
    });
    const size_t k = atom->bits;
    const Expr origin = (linear.only([](const Expr& term) { return !term->axes; }) * factor).expr();
    Expr& known = interior.origin[k];
    if (std::abs(factor) != 1 || (known ? origin != known : !origin->bounds.is_known()))
      return false;
    const Bounds rest = bounds_in(index - (origin + atom) * integer(factor), nest.domain);
    if (!rest.is_known() || rest.length() > end - begin) return false;
    const Bounds allowed = Bounds{begin - rest.low, end - 1 - rest.high} * Bounds{factor, factor};
    const Bounds side = known ? interior.box[k] : interior.box[k] + origin->bounds;
    const Bounds narrowed{std::max(side.low, allowed.low), std::min(side.high, allowed.high)};
    if (2 * narrowed.length() <= std::max(nest.domain[k].bound, origin->bounds.length()))
      return false;
    interior.box[k] = narrowed;
    known = origin;
    return true;
  };

  Rewriter simplify([&](const Expr& e) -> Expr {
    if (e->op == Op::InRange && assume(e[0], e[1]->bounds.low, e[2]->bounds.low))
      return boolean(true);
    if (e->op == Op::Wrap && e->axes >> (nest.domain.size() - 1) && e[1]->op == Op::Constant) {
      const int64_t period = e[1]->bounds.low;
      if (assume(e[0], 0, period)) return e[0];
      if (assume(e[0], period, 2 * period)) return e[0] - e[1];
    }
    if (e->op == Op::Load && e->guarded) {
      for (size_t d = 0; d < e->operands.size(); ++d) {
        const int64_t length = indexed_length(e, d);
        if (!bounds_in(e[d], nest.domain).within(0, length) && !assume(e[d], 0, length)) return e;
      }
      return load(e->buffer, e->operands);
    }
    return e;
  });
  for (const auto& [target, mode, value] : nest.stores) {
    interior.stores.push_back({simplify(target), mode, simplify(value)});
  }
  auto note = [&](const Expr& condition) {
    const bool is_of_row = condition->axes && !(condition->axes >> (nest.domain.size() - 1));
    if (is_of_row && is_constant(simplify(condition), 1)) interior.row_facts.push_back(condition);
  };
  for (const Expr& node : post_order(values_of(nest.stores), false)) {
    if (node->dtype == DType::Bool) note(node);
  }
  for (const Expr& access : accesses(nest)) {
    for (size_t d = 0; access->guarded && d < access->operands.size(); ++d)
      note(in_range(access[d], 0, indexed_length(access, d)));
  }
  std::ranges::replace(interior.origin, Expr(), integer(0));
  return interior;
}

}  // namespace pyad::codegen
