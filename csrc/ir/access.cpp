#include "ir/access.h"

#include <numeric>

#include "ir/walk.h"

namespace pyad::ir {
namespace {

/// `wrap(axis + shift, period)`, where the axis is no longer than the period.
struct Roll {
  Expr axis, shift;
  int64_t period;
};

std::optional<Roll> as_roll(const Expr& index, const Domain& domain) {
  if (index->op != Op::Wrap || index[1]->op != Op::Constant) return std::nullopt;
  const int64_t period = *constant_value<int64_t>(index[1]);
  const Linear inner(index[0]);
  const Linear::Term* term = inner.sole_axis();
  if (!term || term->factor != 1 || domain[term->atom->bits].bound > period) return std::nullopt;
  Expr shift = index[0] - term->atom;
  if (!shift->bounds.within(0, period + 1)) return std::nullopt;
  return Roll{term->atom, std::move(shift), period};
}

/// The axes whose positions can be told from the value of an index, given those in `known`.
uint64_t determined_axes(const Expr& index, const Domain& domain, uint64_t known) {
  if (auto roll = as_roll(index, domain)) return roll->axis->axes;
  Linear unknown = Linear(index).only([&](const Expr& atom) { return atom->axes & ~known; });
  std::ranges::sort(unknown.terms, {}, [](const Linear::Term& t) { return std::abs(t.factor); });
  uint64_t axes = 0;
  int64_t reach = 0;  // of the finer terms together: each term must step over them, like a digit
  for (const auto& [atom, factor] : unknown.terms) {
    if (atom->op != Op::Axis || std::abs(factor) <= reach) return 0;
    reach += std::abs(factor) * (domain[atom->bits].bound - 1);
    axes |= atom->axes;
  }
  return axes;
}

/// `wrap(wrap(axis + a, n) + b, n)` as one roll.
Expr merge_rolls(const Expr& outer, const Domain& domain) {
  const Linear sum(outer[0]);
  if (sum.terms.size() != 1 || sum.terms[0].factor != 1) return outer;
  const auto inner = as_roll(sum.terms[0].atom, domain);
  if (!inner || sum.terms[0].atom[1] != outer[1] || inner->shift->op != Op::Constant ||
      sum.constant < 0 || sum.constant > inner->period) {
    return outer;
  }
  const int64_t shift = (*constant_value<int64_t>(inner->shift) + sum.constant) % inner->period;
  return shift ? apply(Op::Wrap, {inner->axis + integer(shift), outer[1]}) : inner->axis;
}

}  // namespace

Bounds bounds_in(const Expr& e, const Domain& domain) {
  if (e->axes == 0 || e->dtype != DType::I64 || e->op == Op::Load) return e->bounds;
  if (e->op == Op::Axis) return {0, std::max<int64_t>(domain[e->bits].bound, 1) - 1};
  constexpr int kMaxDepth = 12;  // this walks a tree, which a deep DAG would make exponential
  if (e->depth > kMaxDepth) return e->bounds;
  std::array<Bounds, 3> operands;
  for (size_t k = 0; k < e->operands.size(); ++k) operands[k] = bounds_in(e[k], domain);
  return bounds_of(*e.get(), operands);
}

int64_t indexed_length(const Expr& load, size_t d) {
  return load->is_flat() ? load->buffer->size() : load->buffer->shape[d];
}

Expr is_inside(const Expr& load) {
  Expr inside = boolean(true);
  for (size_t d = 0; d < load->operands.size(); ++d) {
    inside = inside & in_range(load[d], 0, indexed_length(load, d));
  }
  return inside;
}

bool is_injective(const Expr& load, const Domain& domain) {
  uint64_t known = 0, all = 0;
  for (size_t k = 0; k < domain.size(); ++k) {
    all |= uint64_t{1} << k;
    if (domain[k].bound <= 1) known |= uint64_t{1} << k;
  }
  if ((load->axes | known) != all) return false;
  for (const Expr& index : load->operands) {
    if (known == all) break;
    known |= index->op == Op::Axis ? index->axes : determined_axes(index, domain, known);
  }
  return known == all;
}

bool is_whole(const Expr& load, const Domain& domain) {
  if (load->op != Op::Load || load->is_flat() || load->buffer->role == Role::GrowingTape) {
    return false;
  }
  size_t k = 0;
  for (size_t d = 0; d < load->operands.size(); ++d) {
    const int64_t length = load->buffer->shape[d];
    if (length == 1) continue;
    if (k == domain.size() || domain[k] != Extent{length}) return false;
    if (load[d]->op != Op::Axis || load[d]->bits != k++) return false;
  }
  return k == domain.size();
}

bool covers(const Expr& load, const Domain& domain) {
  const bool is_ragged = load->op == Op::Load && load->buffer->is_ragged;
  return is_ragged ? is_whole(load, domain_of(bounds_of(domain))) : is_whole(load, domain);
}

bool defines(const Store& store, const Domain& domain) {
  if (store.mode != Mode::Set || store.target->guarded) return false;
  return covers(store.target, domain) ||
         (is_static(domain) && point_count(domain) == store.buffer()->size() &&
          is_injective(store.target, domain));
}

BufferSet filled_by(const Statement& loop_statement) {
  BufferSet filled;
  std::vector<Buffer> counters;
  // Each counter around a store is taken as one more of its axes.
  auto visit = [&](auto& self, const Statement& statement) -> void {
    if (const auto* loop = statement.as<Loop>()) {
      if (loop->running ||
          !is_constant(loop->count, static_cast<double>(loop->index->bounds.length())))
        return;
      counters.push_back(loop->index);
      for (const Statement& inner : loop->body) self(self, inner);
      counters.pop_back();
    } else if (const auto* assign = statement.as<Assign>()) {
      Shape lengths = bounds_of(assign->domain);
      for (const Buffer& counter : counters) lengths.push_back(counter->bounds.length());
      for (Store store : assign->stores) {
        if (store.target->operands.empty() || element_count(lengths) != store.buffer()->size())
          continue;
        Domain domain = assign->domain;
        for (const Buffer& counter : counters) {
          store.target = substitute(store.target, counter, axis(domain.size()));
          domain.push_back({counter->bounds.length()});
        }
        if (store.target->loads.size() == 1 && defines(store, domain))
          filled.insert(store.buffer());
      }
    }
  };
  visit(visit, loop_statement);
  if (filled.empty()) return filled;
  for_each_nested(loop_statement, [&](const Statement& s) {
    for_each_read(s, [&](const Buffer& buffer) { filled.erase(buffer); });
  });
  return filled;
}

Buffer copy_source(const Statement& statement) {
  const auto* assign = statement.as<Assign>();
  if (!assign || assign->stores.size() != 1) return {};
  const Store& store = assign->store();
  const bool is_copy = store.mode == Mode::Set && is_whole(store.value, assign->domain) &&
                       is_whole(store.target, assign->domain) &&
                       store.value->buffer->shape == store.buffer()->shape;
  return is_copy ? store.value->buffer : Buffer();
}

bool are_disjoint(const Expr& a, const Domain& domain_a, const Expr& b, const Domain& domain_b) {
  auto are_apart = [&](const Expr& i, const Expr& j) {
    if (i->op == Op::Constant && j->op == Op::Constant) return i != j;
    // The two run over their axes independently, so only the other terms may cancel.
    auto is_fixed = [](const Expr& atom) { return atom->axes == 0; };
    const Linear fixed_i = Linear(i).only(is_fixed), fixed_j = Linear(j).only(is_fixed);
    const Linear fixed = fixed_i - fixed_j, rest_i = Linear(i) - fixed_i,
                 rest_j = Linear(j) - fixed_j;
    const Bounds gap = fixed.bounds() + bounds_in(rest_i.expr(), domain_a) +
                       bounds_in(rest_j.expr(), domain_b) * Bounds{-1, -1};
    if (gap.low > 0 || gap.high < 0) return true;
    // They may also interleave, as `x[::2]` and `x[1::2]` do.
    int64_t step = 0;
    for (const Linear* part : {&fixed, &rest_i, &rest_j}) {
      for (const Linear::Term& term : part->terms) step = std::gcd(step, term.factor);
    }
    return gap.is_known() && step > 1 && (rest_i.constant - rest_j.constant) % step != 0;
  };
  if (a->is_flat() != b->is_flat()) return are_apart(address(a).expr(), address(b).expr());
  for (size_t d = 0; d < a->operands.size(); ++d) {
    if (a[d] != b[d] && are_apart(a[d], b[d])) return true;
  }
  return false;
}

bool meet_pointwise(const Expr& a, const Expr& b, const Domain& domain) {
  return a->operands == b->operands && is_injective(a, domain);
}

bool has_hazard(const Assign& assign) {
  if (assign.domain.empty()) return false;
  const Store& store = assign.store();
  auto conflicts = [&](const Node* node) {
    if (node->buffer != store.buffer()) return false;
    const Expr read(node);
    return !meet_pointwise(read, store.target, assign.domain) &&
           !are_disjoint(read, assign.domain, store.target, assign.domain);
  };
  // The last load of a target is the target itself; those before it are in its indices.
  const auto in_indices = std::span(store.target->loads).first(store.target->loads.size() - 1);
  return std::ranges::any_of(store.value->loads, conflicts) ||
         std::ranges::any_of(in_indices, conflicts);
}

std::optional<Inverse> invert(const Expr& load, const Domain& domain) {
  if (load->is_flat() || !is_static(domain)) return std::nullopt;
  Inverse inverse{Exprs(domain.size()), boolean(true)};
  const Expr element = each(load->buffer);
  for (size_t d = 0; d < load->operands.size(); ++d) {
    const int64_t length = load->buffer->shape[d];
    if (length == 1) continue;
    Expr source, position;
    if (auto roll = as_roll(load[d], domain); roll && roll->period == length) {
      source = roll->axis;
      position = apply(Op::Wrap, {element[d] + integer(length) - roll->shift, integer(length)});
    } else {
      const Linear index(load[d]);
      if (index.terms.size() != 1 || !index.sole_axis()) return std::nullopt;
      if (std::abs(index.terms[0].factor) != 1) return std::nullopt;
      source = index.terms[0].atom;
      position = (element[d] - integer(index.constant)) * integer(index.terms[0].factor);
    }
    if (inverse.axes[source->bits]) return std::nullopt;
    inverse.axes[source->bits] = position;
    const int64_t extent = domain[source->bits].bound;
    if (extent != length) inverse.is_reached = inverse.is_reached & in_range(position, 0, extent);
  }
  const bool uses_all = std::ranges::all_of(inverse.axes, [](const Expr& e) { return bool(e); });
  return uses_all ? std::optional(std::move(inverse)) : std::nullopt;
}

void specialise_to_domain(Assign& assign) {
  const Domain& domain = assign.domain;
  auto fold_edge = [&](const Expr& e) -> Expr {
    if (e->op == Op::InRange) {
      const Bounds i = bounds_in(e[0], domain);
      const int64_t begin = e[1]->bounds.low, end = e[2]->bounds.low;
      if (i.within(begin, end) || i.high < begin || i.low >= end)
        return boolean(i.within(begin, end));
    } else if (e->op == Op::Wrap) {
      const Bounds i = bounds_in(e[0], domain);
      if (i.high < e[1]->bounds.low) return e[0];
      return i.low >= e[1]->bounds.high ? e[0] - e[1] : merge_rolls(e, domain);
    } else if (e->op == Op::Load && e->guarded) {
      for (size_t d = 0; d < e->operands.size(); ++d) {
        if (!bounds_in(e[d], domain).within(0, indexed_length(e, d))) return e;
      }
      return load(e->buffer, e->operands);
    }
    return e;
  };
  Rewriter specialise(fold_edge, [](const Expr& e) { return e->has_edges; });
  for (Store& store : assign.stores) {
    store.target = specialise(store.target);
    store.value = specialise(store.value);
  }
}

}  // namespace pyad::ir
