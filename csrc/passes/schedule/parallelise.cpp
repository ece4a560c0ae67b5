#include "passes/schedule/parallelise.h"

#include "ir/access.h"
#include "ir/contraction.h"
#include "ir/loop_nest.h"
#include "ir/short_rows.h"
#include "ir/walk.h"
#include "passes/plan_memory.h"

namespace pyad::passes {
namespace {

using namespace ir;

/// Operations on elements that a part needs, to be worth the microsecond of handing it over.
constexpr double kMinWork = 100'000;
/// What one term of a tiled product counts for, with its operands and its sum in registers.
constexpr double kWorkOfTerm = 0.4;

/// Whether two positions along axis 0 never reach one element through these two targets.
bool are_apart_by_row(const Expr& a, const Expr& b, const Domain& domain) {
  if (a->operands == b->operands && is_injective(a, domain)) return true;
  if (are_disjoint(a, domain, b, domain)) return true;
  for (size_t d = 0; a->is_flat() == b->is_flat() && d < a->operands.size(); ++d) {
    const Linear index(a[d]);
    if (a[d] == b[d] && index.sole_axis() && index.sole_axis()->atom == axis(0)) return true;
  }
  return false;
}

/// The buffers in which parts would meet. Nothing if they would do more there than add up a little.
std::optional<BufferSet> shared_sums(const Assign& nest, int parts) {
  BufferSet shared;
  for (const Store& a : nest.stores) {
    for (const Store& b : nest.stores) {
      if (a.buffer() == b.buffer() && !are_apart_by_row(a.target, b.target, nest.domain))
        shared.insert(a.buffer());
    }
  }
  for (const Store& store : nest.stores) {
    const bool is_small_sum = store.mode == Mode::Add && !store.target->guarded &&
                              8 * parts * store.buffer()->size() <= point_count(nest.domain);
    if (shared.contains(store.buffer()) && !is_small_sum) return std::nullopt;
  }
  return shared;
}

/// Whether the domain has at least half of each axis that it has room for, as a tile does.
bool is_mostly_used(const Domain& domain) {
  return std::ranges::all_of(domain, [](const Extent& extent) {
    return length_of(extent)->bounds.low >= (extent.bound + 1) / 2;
  });
}

/// A tiled product with the axis to split first: the outermost in its target of those that share
/// out evenly, or else the longest.
Assign with_parts_first(Assign product, int threads) {
  const Linear at = address(product.store().target);
  auto merit = [&](size_t k) {
    const int64_t length = product.domain[k].bound, stride = std::abs(at.factor_of(axis(k)));
    const bool is_even = length % threads == 0 || length >= 8 * threads;
    return std::tuple(stride != 0 && !product.domain[k].length, is_even, is_even ? stride : length);
  };
  size_t best = 0;
  for (size_t k = 1; k < product.domain.size(); ++k) best = merit(k) > merit(best) ? k : best;
  Exprs axes;
  for (size_t k = 0; k < product.domain.size(); ++k)
    axes.push_back(axis(k == best ? 0 : k + (k < best)));
  auto& [target, mode, value] = product.store();
  target = substitute_axes(target, axes);
  value = substitute_axes(value, axes);
  const auto moved = product.domain.begin() + static_cast<ptrdiff_t>(best);
  std::rotate(product.domain.begin(), moved, moved + 1);
  return product;
}

}  // namespace

void split_into_parts(Statement statement, int threads, Block& out) {
  const Assign& whole = *statement.as<Assign>();
  const bool is_product = as_tiled_product(whole).has_value();
  Assign nest = is_product                 ? with_parts_first(whole, threads)
                : unroll_short_rows(whole) ? whole  // each row stays in one part
                                           : as_loop_nest(whole);
  const Exprs values = values_of(nest.stores);
  const double work =
      static_cast<double>(point_count(nest.domain)) *
      (is_product ? kWorkOfTerm : static_cast<double>(cost(values) + 2 * std::ssize(values)));
  const int64_t rows = nest.domain[0].bound / (nest.domain.size() == 1 ? kRowsPerPart : 1);
  const int parts = static_cast<int>(
      std::min({work / kMinWork, static_cast<double>(rows), static_cast<double>(threads)}));
  const auto shared = parts > 1 ? shared_sums(nest, parts) : std::nullopt;
  if (!shared) return out.push_back(std::move(statement));

  nest.parts = parts;
  nest.part = loop_index(parts);
  Block totals;
  for (const Buffer& sum : *shared) {
    // A spare cache line keeps one part's row away from the next one's.
    const Buffer partial = local_like(sum, {parts, sum->size() + kCacheLine / size_of(sum->dtype)});
    out.push_back(define(partial, zero(sum->dtype), statement.source));
    for (Store& store : nest.stores) {
      if (store.buffer() == sum)
        store.target = load(partial, {load(nest.part), address(store.target).expr()});
    }
    const Expr element = sum->rank() ? axis(1) : integer(0);
    const Domain domain = sum->rank() ? Domain{{parts}, {sum->size()}} : Domain{{parts}};
    totals.push_back(assign(domain, load(sum, {element}), Mode::Add,
                            load(partial, {axis(0), element}), statement.source));
  }
  out.push_back({std::move(nest), statement.source});
  append(out, std::move(totals));
}

void parallelise(Function& function, int threads) {
  if (threads <= 1) return;
  for_each_block_upward(function, [&](Block& block) {
    for (Statement& statement : std::exchange(block, {})) {
      const auto* assign = statement.as<Assign>();
      if (assign && !assign->domain.empty() && is_mostly_used(assign->domain)) {
        split_into_parts(std::move(statement), threads, block);
      } else {
        block.push_back(std::move(statement));
      }
    }
  });
}

}  // namespace pyad::passes
