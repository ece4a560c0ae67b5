#include "codegen/interior.h"

#include "ir/access.h"
#include "ir/rewrite.h"

namespace pyad::codegen {

using namespace ir;

Interior find_interior(const Assign& nest) {
  Interior interior;
  for (const Extent& extent : nest.domain) interior.box.push_back({0, extent.bound - 1});

  // Narrows the box until `begin <= index < end` holds in all of it, unless that leaves too little.
  auto assume = [&](const Expr& index, int64_t begin, int64_t end) {
    const Linear linear(index);
    auto is_axis = [](const Linear::Term& term) { return term.atom->op == Op::Axis; };
    if (linear.terms.empty() || !std::ranges::all_of(linear.terms, is_axis)) return false;
    // In a window, the longest axis gives way for all of the others.
    const auto [atom, factor] = std::ranges::max(linear.terms, {}, [&](const Linear::Term& term) {
      return nest.domain[term.atom->bits].bound;
    });
    const Bounds rest = bounds_in(index - atom * integer(factor), nest.domain);
    if (std::abs(factor) != 1 || !rest.is_known() || rest.length() > end - begin) return false;
    const Bounds allowed = Bounds{begin - rest.low, end - 1 - rest.high} * Bounds{factor, factor};
    Bounds& side = interior.box[atom->bits];
    const Bounds narrowed{std::max(side.low, allowed.low), std::min(side.high, allowed.high)};
    if (2 * narrowed.length() <= nest.domain[atom->bits].bound) return false;
    side = narrowed;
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
  return interior;
}

}  // namespace pyad::codegen
