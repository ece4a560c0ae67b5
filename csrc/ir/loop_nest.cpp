#include "ir/loop_nest.h"

#include <unordered_set>

#include "ir/access.h"
#include "ir/rewrite.h"

namespace pyad::ir {
namespace {

/// The axes that are used for anything but stepping evenly through dense buffers.
uint64_t irregular_axes(const Assign& assign) {
  uint64_t axes = 0;
  for (const Expr& node : post_order(values_of(assign.stores), false)) {
    if (node->op == Op::Axis) axes |= node->axes;
  }
  for (const Expr& access : accesses(assign)) {
    if (access->guarded || !access->buffer->is_dense()) axes |= access->axes;
    for (const Linear::Term& term : address(access).terms) {
      if (term.atom->op != Op::Axis) axes |= term.atom->axes;
    }
  }
  return axes;
}

void map_stores(Assign& assign, auto&& f) {
  for (Store& store : assign.stores) store = {f(store.target), store.mode, f(store.value)};
}

/// The relative time for each point, if vectors run along axis `k`.
double cost_along(const Assign& assign, const Exprs& all, size_t k) {
  constexpr double kLanes = 8, kGather = 6, kRowOverhead = 4;
  double work = 0;
  for (const Expr& access : all) {
    const bool is_rolled = !access->operands.empty() && access->operands.back()->op == Op::Wrap &&
                           access->operands.back()->axes == uint64_t{1} << k;
    const auto strided = as_strided(access, k);
    work += is_rolled || (strided && std::abs(strided->stride) <= 1) ? 1 : kGather;
  }
  const auto length = static_cast<double>(assign.domain[k].bound);
  return (work * std::ceil(length / kLanes) + kRowOverhead) / length;
}

}  // namespace

Exprs accesses(const Assign& assign) {
  Exprs all;
  std::unordered_set<const Node*> listed;
  for (const Store& store : assign.stores) {
    for (const Node* load : store.target->loads) {
      listed.insert(load);
      all.emplace_back(load);
    }
    for (const Node* load : store.value->loads) {
      if (listed.insert(load).second) all.emplace_back(load);
    }
  }
  return all;
}

std::optional<Strided> as_strided(const Expr& load, size_t k) {
  const Linear at = address(load);
  const int64_t stride = at.factor_of(axis(k));
  Expr start = (at - Linear(axis(k)) * stride).expr();
  return start->axes >> k & 1 ? std::nullopt : std::optional(Strided{std::move(start), stride});
}

Assign with_merged_axes(Assign assign) {
  const uint64_t irregular = irregular_axes(assign);
  for (size_t k = assign.domain.size() - 1; k-- > 0;) {
    const Extent outer = assign.domain[k], inner = assign.domain[k + 1];
    auto is_contiguous = [&](const Expr& access) {
      const Linear at = address(access);
      return at.factor_of(axis(k)) == inner.bound * at.factor_of(axis(k + 1));
    };
    if (outer.length || inner.length || (irregular >> k & 3) ||
        !std::ranges::all_of(accesses(assign), is_contiguous)) {
      continue;
    }
    Exprs axes;
    for (size_t a = 0; a < assign.domain.size(); ++a)
      axes.push_back(a == k ? integer(0) : axis(a - (a > k)));
    Rewriter flatten([&](const Expr& e) {
      return e->op == Op::Load && (e->axes >> k & 3) ? load(e->buffer, {address(e).expr()}) : e;
    });
    map_stores(assign, [&](const Expr& e) { return substitute_axes(flatten(e), axes); });
    assign.domain[k].bound *= inner.bound;
    assign.domain.erase(assign.domain.begin() + static_cast<ptrdiff_t>(k) + 1);
  }
  return assign;
}

Assign with_axis_last(Assign assign, size_t k) {
  const size_t last = assign.domain.size() - 1;
  if (k == last) return assign;
  Exprs axes;
  for (size_t a = 0; a <= last; ++a) axes.push_back(axis(a == k ? last : a - (a > k)));
  map_stores(assign, [&](const Expr& e) { return substitute_axes(e, axes); });
  const auto moved = assign.domain.begin() + static_cast<ptrdiff_t>(k);
  std::rotate(moved, moved + 1, assign.domain.end());
  return assign;
}

bool keeps_last_writer(const Assign& assign) {
  return std::ranges::any_of(assign.stores, [&](const Store& store) {
    return store.mode == Mode::Set && !is_injective(store.target, assign.domain);
  });
}

Assign as_loop_nest(Assign assign) {
  if (assign.domain.size() < 2 || assign.parts > 1) return assign;
  assign = with_merged_axes(std::move(assign));
  if (keeps_last_writer(assign)) return assign;

  const Exprs all = accesses(assign);
  size_t best = assign.domain.size() - 1;
  constexpr double kWorthMoving = 0.7;  // C order is also kinder to the cache
  for (size_t k = best; k-- > 0;) {
    if (cost_along(assign, all, k) < kWorthMoving * cost_along(assign, all, best)) best = k;
  }
  return with_axis_last(std::move(assign), best);
}

}  // namespace pyad::ir
