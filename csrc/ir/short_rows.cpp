#include "ir/short_rows.h"

#include "ir/access.h"
#include "ir/loop_nest.h"
#include "ir/rewrite.h"

namespace pyad::ir {
namespace {

/// A longer body is worth compiling only for many rows, and for more of them the more it costs.
constexpr int64_t kFewestRows = 256, kRowsPerCost = 2, kMaxUnrolledCost = 800;
constexpr int64_t kMaxUnrolledPoints = 64;  ///< those of a product of 4 x 4 matrices
// Costs, in operations on a vector of a typical width.
constexpr int64_t kRowLanes = 8, kRowStart = 4, kHorizontalSum = 6, kShuffles = 3, kWholePower = 7;

Expr folded_table_read(const Expr& e) {
  if (e->op != Op::Load || e->buffer->role != Role::Table || e->guarded) return e;
  const Linear at = address(e);
  const int64_t bytes = size_of(e->dtype), offset = at.constant * bytes;
  if (!at.terms.empty() || offset < 0 || offset + bytes > std::ssize(e->buffer->contents)) return e;
  return with_type(e->dtype, [&](auto value) {
    std::memcpy(&value, e->buffer->contents.data() + offset, sizeof value);
    return constant(value, e->dtype);
  });
}

/// Whether the axes from `first` on stay within one record of each array, and the one before them
/// steps from record to record.
bool walks_records(const Assign& assign, size_t first) {
  return std::ranges::all_of(accesses(assign), [&](const Expr& access) {
    const auto strided = as_strided(access, first - 1);
    return strided && strided->stride >= 0 && strided->stride <= kLongestRecord;
  });
}

Assign unrolled_from(const Assign& assign, size_t first) {
  Assign result = assign;
  result.domain.resize(first);
  result.stores.clear();
  Rewriter fold_tables(folded_table_read);
  const int64_t copies = point_count(assign.domain) / point_count(result.domain);
  for (const auto& [target, mode, value] : assign.stores) {
    ExprMap<size_t> stored;
    for (int64_t copy = 0; copy < copies; ++copy) {
      Exprs axes(assign.domain.size());
      int64_t rest = copy;
      for (size_t k = axes.size(); k-- > 0; rest /= assign.domain[k].bound)
        axes[k] = k < first ? axis(k) : integer(rest % assign.domain[k].bound);
      const Expr element = fold_tables(substitute_axes(target, axes));
      const Expr term = fold_tables(substitute_axes(value, axes));
      const auto [known, is_new] = stored.try_emplace(element, result.stores.size());
      if (is_new || mode == Mode::Set) {
        result.stores.push_back({element, mode, term});
      } else {
        Expr& total = result.stores[known->second].value;
        total = apply(combiner(mode), {total, term});
      }
    }
  }
  specialise_to_domain(result);
  return result;
}

/// The cost of `kRowLanes` rows, with a vector across them.
int64_t cost_across_rows(const Assign& unrolled) {
  int64_t total = std::ssize(unrolled.stores);
  for (const Expr& node : post_order(values_of(unrolled.stores))) {
    const double exponent =
        node->op == Op::Power ? constant_value<double>(node[1]).value_or(NAN) : NAN;
    total += exponent == std::floor(exponent) ? kWholePower : own_cost(node);
  }
  for (const Expr& access : accesses(unrolled)) {
    const auto strided = as_strided(access, unrolled.domain.size() - 1);
    if (!strided || strided->stride > 1) total += kShuffles;
  }
  return total;
}

/// The cost of as many rows of `length` points, with vectors along the last axis of `nest`.
int64_t cost_along_rows(const Assign& nest, int64_t length) {
  const int64_t run = nest.domain.back().bound, vectors = (run + kRowLanes - 1) / kRowLanes;
  int64_t total = kRowStart + vectors * (cost(values_of(nest.stores)) + std::ssize(nest.stores));
  for (const Store& store : nest.stores) {
    if (!(store.target->axes >> (nest.domain.size() - 1))) total += kHorizontalSum;
  }
  return kRowLanes * total * length / run;
}

}  // namespace

std::optional<Assign> unroll_short_rows(const Assign& assign) {
  const Domain& domain = assign.domain;
  size_t first = domain.size();
  int64_t length = 1;
  for (; first > 1 && !domain[first - 1].length; --first) {
    const int64_t bound = domain[first - 1].bound;
    if (bound == 0 || bound > kLongestRecord || length * bound > kMaxUnrolledPoints) break;
    length *= bound;
  }
  const int64_t rows = point_count(domain) / length;
  if (length == 1 || domain[first - 1].bound <= kLongestRecord || rows < kFewestRows ||
      keeps_last_writer(assign) || !walks_records(assign, first)) {
    return std::nullopt;
  }
  const Assign merged = with_merged_axes(assign);
  if (merged.domain.back().bound > length) return std::nullopt;
  Assign unrolled = unrolled_from(assign, first);
  const int64_t across = cost_across_rows(unrolled);
  if (across > std::min(kMaxUnrolledCost, rows / kRowsPerCost) ||
      4 * across > 3 * cost_along_rows(merged, length))
    return std::nullopt;
  return unrolled;
}

}  // namespace pyad::ir
