#include "passes/schedule/pack_transposes.h"

#include <map>

#include "ir/access.h"
#include "ir/loop_nest.h"
#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

/// Below this, the arrays stay in the cache, and gathers cost less than compiling a copy.
constexpr int64_t kFewestPackedPoints = 1 << 14;
/// The rows of a tile that are copied together, as one record from each row of the source.
constexpr int64_t kBandRows = 16;
constexpr int64_t kFewestColumns = 32;
/// What the copies of one band may take: a part of a core's own cache.
constexpr int64_t kBandBytes = 256 << 10;

/// The axis along which the access is contiguous, if it takes long steps along the last one.
std::optional<size_t> contiguous_axis(const Expr& access, const Domain& domain) {
  const size_t last = domain.size() - 1;
  if (access->guarded || access->dtype == DType::Bool) return std::nullopt;
  std::optional<size_t> found;
  for (size_t k = 0; k <= last; ++k) {
    const auto strided = as_strided(access, k);
    if (!strided || strided->stride == 0) return std::nullopt;
    if (k == last && strided->stride <= kLongestRecord) return std::nullopt;
    const bool is_adjacent = strided->stride == 1 || strided->stride == 2;  // or complex
    if (is_adjacent && domain[k].bound >= kBandRows) found = k;
  }
  return found;
}

/// Whether rounding after each tile would lose digits that a backend's one long sum keeps.
bool has_narrow_sum(const Assign& nest) {
  return std::ranges::any_of(nest.stores, [&](const Store& store) {
    return store.mode == Mode::Add && store.value->dtype == DType::F32 && store.target->axes == 0;
  });
}

/// The loops over the tiles of a kernel.
class TileLoops {
 public:
  explicit TileLoops(SourceLine source) : source_(std::move(source)) {}

  struct Range {
    Expr start;
    Extent extent;
  };

  /// Loops over the fewest nearly equal ranges of at most `most` that make up `length`.
  Range cut(int64_t length, int64_t most) {
    const int64_t count = divide_up(length, most), shortest = length / count;
    if (count == 1) return {integer(0), {length}};
    const Expr tile = load(counters_.emplace_back(loop_index(count)));
    if (length % count == 0) return {tile * integer(shortest), {shortest}};
    const Expr longer = integer(length % count);
    const Expr start = tile * integer(shortest) + apply(Op::Minimum, {tile, longer});
    const Expr size = select(less(tile, longer), integer(shortest + 1), integer(shortest));
    return {held("start", start), {shortest + 1, held("length", size)}};
  }

  /// A register that has `value` throughout each tile.
  Expr held(const char* name, const Expr& value) {
    if (value->op == Op::Constant) return value;
    const Buffer holder({.name = name, .dtype = DType::I64, .bounds = value->bounds});
    body_.push_back(define(holder, value, source_));
    return load(holder);
  }

  void add(Assign kernel) { body_.push_back({std::move(kernel), source_}); }

  [[nodiscard]] Block finish() && {
    for (size_t k = counters_.size(); k-- > 0;) {
      const Expr count = integer(counters_[k]->bounds.length());
      Loop loop{counters_[k], count, {}, std::exchange(body_, {})};
      body_.push_back({std::move(loop), source_});
    }
    return std::move(body_);
  }

 private:
  SourceLine source_;
  std::vector<Buffer> counters_;
  Block body_;
};

class Packer {
 public:
  explicit Packer(int threads) : threads_(threads) {}

  /// The statements that replace a kernel, if it has anything to pack.
  std::optional<Block> pack(const Assign& kernel, const SourceLine& source) {
    if (kernel.domain.size() < 2 || !is_static(kernel.domain) ||
        point_count(kernel.domain) < kFewestPackedPoints) {
      return std::nullopt;
    }
    Assign nest = as_loop_nest(kernel);
    if (keeps_last_writer(nest) || has_narrow_sum(nest)) return std::nullopt;
    // Only reads are packed, so the vectors run along the target.
    if (const auto k = contiguous_axis(nest.stores[0].target, nest.domain))
      nest = with_axis_last(std::move(nest), *k);

    std::optional<size_t> row_axis;
    Exprs reads;
    for (const Expr& node : post_order(values_of(nest.stores), false)) {
      const auto k = node->op == Op::Load ? contiguous_axis(node, nest.domain) : std::nullopt;
      if (!k || k != row_axis.value_or(*k)) continue;
      row_axis = k;
      reads.push_back(node);
    }
    if (!row_axis || nest.domain.back().bound < kFewestColumns) return std::nullopt;
    return in_tiles(std::move(nest), *row_axis, reads, source);
  }

 private:
  Block in_tiles(Assign nest, size_t row_axis, const Exprs& reads, const SourceLine& source) {
    const size_t last = nest.domain.size() - 1;
    const int64_t height = nest.domain[row_axis].bound;
    // One band is too little work to hand to a thread.
    const int64_t bands = std::min<int64_t>(threads_ > 1 ? 2 * threads_ : 1, height / kBandRows);
    int64_t column_bytes = 0;
    for (const Expr& read : reads) column_bytes += kBandRows * size_of(read->dtype);

    TileLoops loops(source);
    Exprs axes(last + 1);
    for (size_t k = 0; k < last; ++k) {
      if (k != row_axis) axes[k] = loops.cut(nest.domain[k].bound, 1).start;
    }
    const auto rows = loops.cut(height, bands * kBandRows);
    const auto columns =
        loops.cut(nest.domain[last].bound, std::max(kBandBytes / column_bytes, kFewestColumns));
    // Whole bands are copied, so the last ones may begin early.
    const Expr top =
        loops.held("top", apply(Op::Minimum, {rows.start, integer(height - bands * kBandRows)}));
    axes[last] = columns.start + axis(1);

    ExprMap<Expr> packed;
    for (const Expr& read : reads) {
      const Buffer panel = panel_for(read, packed.size(), bands, columns.extent.bound);
      Assign copy{{{bands}, columns.extent}};
      for (int64_t row = 0; row < kBandRows; ++row) {
        axes[row_axis] = top + axis(0) * integer(kBandRows) + integer(row);
        copy.stores.push_back({load(panel, {axis(0), integer(row), axis(1)}), Mode::Set,
                               substitute_axes(read, axes)});
      }
      loops.add(std::move(copy));
      const Expr row = rows.start - top + axis(0);
      packed[read] = load(panel, {row * integer(panel->shape[2]) + axis(1)});
    }

    axes[row_axis] = rows.start + axis(0);
    ExprMap<Expr> by_element;
    for (const Expr& read : reads) by_element[substitute_axes(read, axes)] = packed.at(read);
    Rewriter from_panels([&](const Expr& e) { return by_element.contains(e) ? by_element[e] : e; });
    for (auto& [target, mode, value] : nest.stores) {
      target = substitute_axes(target, axes);
      value = from_panels(substitute_axes(value, axes));
    }
    nest.domain = {rows.extent, columns.extent};
    loops.add(std::move(nest));
    return std::move(loops).finish();
  }

  /// The buffer for a kernel's `k`-th copy. Kernels share these, since no one store defines them,
  /// and so they would be taken to live through the whole of a loop.
  Buffer panel_for(const Expr& read, size_t k, int64_t bands, int64_t columns) {
    // Rows of an odd number of cache lines don't compete for the same sets.
    const int64_t line = 64 / size_of(read->dtype),
                  pitch = divide_up(columns, 2 * line) * 2 * line + line;
    Buffer& panel = panels_[{k, read->dtype, read->buffer->relaxed, bands, pitch}];
    if (!panel)
      panel = local("panel", read->dtype, {bands, kBandRows, pitch}, read->buffer->relaxed);
    return panel;
  }

  const int threads_;
  std::map<std::tuple<size_t, DType, bool, int64_t, int64_t>, Buffer> panels_;
};

}  // namespace

void pack_transposes(Function& function, int threads) {
  Packer packer(threads);
  for_each_block_upward(function, [&](Block& block) {
    for (Statement& statement : std::exchange(block, {})) {
      const auto* kernel = statement.as<Assign>();
      if (auto tiles = kernel ? packer.pack(*kernel, statement.source) : std::nullopt) {
        append(block, *std::move(tiles));
      } else {
        block.push_back(std::move(statement));
      }
    }
  });
}

}  // namespace pyad::passes
