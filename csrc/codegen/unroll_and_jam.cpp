#include "codegen/unroll_and_jam.h"

#include "ir/access.h"
#include "ir/contraction.h"
#include "ir/loop_nest.h"
#include "ir/walk.h"

namespace pyad::codegen {
namespace {

using namespace ir;

constexpr int64_t kMinJammedRow = 24, kMinJammedPoints = 8192;
/// Past this cost, a row's arithmetic hides what jamming would save.
constexpr int64_t kMaxJammedCost = 24;
constexpr int64_t kUsualJam = 4, kLargestJam = 8;

bool moves_along(const Expr& e, size_t k) { return e->axes >> k & 1; }

/// How many rows to take at a time: if it can be, a number that leaves none over.
int64_t rows_at_a_time(const Extent& rows) {
  for (int64_t count = kUsualJam; !rows.length && count <= kLargestJam; ++count) {
    if (rows.bound % count == 0) return count;
  }
  return std::min(kUsualJam, rows.bound);
}

/// Whether the store gives the same when `count` rows run side by side, and the rest afterwards.
bool can_jam(const Store& store, const Domain& domain, int64_t count) {
  if (is_injective(store.target, domain)) return true;
  const size_t row = domain.size() - 2;
  const bool by_row = moves_along(store.target, row),
             by_column = moves_along(store.target, row + 1);
  if (store.mode == Mode::Set || (by_row && by_column)) return false;
  if (store.target->relaxed) return true;
  const bool has_rest = domain[row].length || domain[row].bound % count != 0;
  Domain places = domain;
  places[by_row ? row + 1 : row] = {1};
  return by_row != by_column && (!has_rest || is_injective(store.target, places));
}

bool suits_jamming(const Assign& nest) {
  if (nest.domain.size() < 2 || nest.domain.back().bound < kMinJammedRow) return false;
  const size_t last = nest.domain.size() - 1;
  const int64_t count = rows_at_a_time(nest.domain[last - 1]);
  auto is_contiguous = [&](const Expr& access) {
    const auto strided = as_strided(access, last);
    return strided && std::abs(strided->stride) <= 1;
  };
  auto reduces = [&](const Store& store) {
    return !moves_along(store.target, last) || !moves_along(store.target, last - 1);
  };
  auto allows = [&](const Store& store) {
    return is_float(store.value->dtype) && can_jam(store, nest.domain, count);
  };
  return count > 1 && std::ranges::any_of(nest.stores, reduces) &&
         cost(values_of(nest.stores)) <= kMaxJammedCost &&
         std::ranges::all_of(nest.stores, allows) &&
         std::ranges::all_of(accesses(nest), is_contiguous);
}

Store at_row(const Store& store, size_t rank, const Expr& row) {
  Exprs axes;
  for (size_t k = 0; k < rank; ++k) axes.push_back(k == rank - 2 ? row : axis(k));
  return {substitute_axes(store.target, axes), store.mode, substitute_axes(store.value, axes)};
}

Extent extent_of(const Expr& length, int64_t bound) {
  return length->op == Op::Constant ? Extent{length->bounds.low} : Extent{bound, length};
}

/// Whether to take a row from each of several bands, and not adjacent rows. Each band is one long
/// run of memory, which a processor prefetches far better, but a column's terms change order.
bool suits_bands(const Assign& nest) {
  const size_t row = nest.domain.size() - 2;
  auto keeps_order = [&](const Store& store) {
    return moves_along(store.target, row) || store.target->relaxed;
  };
  auto shares_memory = [&](const Expr& access) {  // as adjacent windows do
    return moves_along(access, row + 1) && std::abs(address(access).factor_of(axis(row))) == 1;
  };
  return std::ranges::all_of(nest.stores, keeps_order) &&
         std::ranges::none_of(values_of(nest.stores), [](const Expr& e) { return e->has_edges; }) &&
         std::ranges::none_of(accesses(nest), shares_memory);
}

/// The nest over `groups` of `count` rows.
Assign jammed(Assign nest, int64_t count, const Expr& groups) {
  const size_t rank = nest.domain.size(), row = rank - 2;
  const bool in_bands = suits_bands(nest);
  const Expr first = axis(row) * integer(in_bands ? 1 : count),
             gap = in_bands ? groups : integer(1);
  nest.domain[row] = extent_of(groups, nest.domain[row].bound / count);
  const std::vector<Store> stores = std::exchange(nest.stores, {});
  for (const Store& store : stores) {
    // One expression for a column's total is one load, one store and one test for a NaN.
    const bool is_chained = !moves_along(store.target, row) && moves_along(store.target, row + 1) &&
                            std::ranges::count(stores, store.buffer(), &Store::buffer) == 1;
    Expr total = store.target;
    for (int64_t r = 0; r < count; ++r) {
      Store copy = at_row(store, rank, first + gap * integer(r));
      if (is_chained) {
        total = apply(combiner(store.mode), {total, copy.value});
      } else {
        nest.stores.push_back(std::move(copy));
      }
    }
    if (is_chained) nest.stores.push_back({store.target, Mode::Set, total});
  }
  return nest;
}

/// The nest over fewer than `count` rows, from `first` on, in one part.
Statement last_rows(Assign nest, int64_t count, const Expr& first, const SourceLine& source) {
  const size_t rank = nest.domain.size();
  Extent& rows = nest.domain[rank - 2];
  rows = extent_of(length_of(rows) - first, count - 1);
  for (Store& store : nest.stores) {
    store = at_row(store, rank, axis(rank - 2) + first);
    if (nest.part) store.target = substitute(store.target, nest.part, integer(0));
  }
  nest.parts = 1;
  nest.part = {};
  return {std::move(nest), source};
}

void jam_into(Statement statement, Block& out) {
  const auto* assign = statement.as<Assign>();
  if (!assign || assign->domain.size() < 2 || point_count(assign->domain) < kMinJammedPoints)
    return out.push_back(std::move(statement));
  const Assign nest = as_loop_nest(*assign);
  if (as_tiled_product(*assign) || !suits_jamming(nest)) return out.push_back(std::move(statement));

  const Extent& rows = nest.domain[nest.domain.size() - 2];
  const int64_t count = rows_at_a_time(rows);
  const Expr length = apply(Op::Maximum, {length_of(rows), integer(0)});
  const Expr groups = apply(Op::FloorDivide, {length, integer(count)});
  out.push_back({jammed(nest, count, groups), statement.source});
  if (const Expr done = groups * integer(count); done != length)
    out.push_back(last_rows(nest, count, done, statement.source));
}

}  // namespace

Function unroll_and_jam(Function function) {
  for_each_block_upward(function, [](Block& block) {
    for (Statement& statement : std::exchange(block, {})) jam_into(std::move(statement), block);
  });
  return function;
}

}  // namespace pyad::codegen
