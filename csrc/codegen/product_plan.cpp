#include "codegen/product_plan.h"

#include <bit>

#include "ir/linear.h"

namespace pyad::codegen {
namespace {

using namespace ir;
using PlanAxis = ProductPlan::Axis;
using PlanAxes = std::vector<PlanAxis>;

/// One vector for each point of a summed block takes this much. A panel is a few vectors wide.
constexpr int64_t kPanelBytesPerVector = 12 << 10;
constexpr int64_t kMostBlockDepth = 256;
constexpr int64_t kFirstCacheBytes = 32 << 10, kSecondCacheBytes = 1 << 20;
constexpr int64_t kRowBlockBytes = kSecondCacheBytes / 2, kRowsOfShallowBlock = 32;
/// A tile that sums this many terms takes as long as a fetch from memory.
constexpr int64_t kMinDepthToHideFetch = 32;
constexpr int64_t kPrefetchBytesAhead = 512;
/// A row of a tile needs a general register for its address, as well as vectors for its sums.
constexpr int kMostTileRows = 8, kMostTileVectors = 4;
/// Another shape of tile is another kernel to compile, so it must be this much faster.
constexpr double kWorthNewTile = 1.08;

/// The most points in a block of summed axes.
int64_t most_depth(const Target& target) {
  return std::min(kPanelBytesPerVector / target.vector_bytes, kMostBlockDepth);
}

/// Gives the axes blocks of at most about `points` in all: the last are whole, and one is cut
/// evenly. If that is the very last, its blocks are multiples of `unit`.
void cut_into_blocks(PlanAxes& axes, int64_t points, int64_t unit) {
  for (size_t k = axes.size(); k-- > 0; unit = 1) {
    const int64_t length = axes[k].bound;
    const int64_t even = divide_up(length, divide_up(length, std::max<int64_t>(points, 1)));
    axes[k].block = std::min(divide_up(even, unit) * unit, length);
    points = axes[k].block < length ? 1 : points / length;
  }
}

/// Joins each axis to the one before it, where every operand walks the two as one.
PlanAxes merged(const PlanAxes& axes, bool keeps_blocks) {
  PlanAxes result;
  for (const PlanAxis& inner : axes) {
    auto steps_over = [&](int64_t outer, int64_t stride) { return outer == stride * inner.bound; };
    if (result.empty() || !inner.is_static() || (keeps_blocks && inner.block < inner.bound) ||
        !std::ranges::equal(result.back().strides, inner.strides, steps_over)) {
      result.push_back(inner);
      continue;
    }
    PlanAxis& outer = result.back();
    outer = {outer.bound * inner.bound, outer.length * inner.length, inner.strides,
             outer.block * inner.block};
  }
  return result;
}

/// With the longest steps through `c` first.
PlanAxes in_target_order(PlanAxes axes) {
  std::ranges::stable_sort(axes, std::greater(), [](const PlanAxis& axis) {
    return std::abs(axis.strides[ProductPlan::C]);
  });
  return merged(axes, false);
}

/// The same product, with `a` and `b` changing places.
void swap_factors(ProductPlan& plan, PlanAxes& columns) {
  std::swap(plan.operands[ProductPlan::A], plan.operands[ProductPlan::B]);
  std::swap(plan.rows, columns);
  for (PlanAxes* axes : {&plan.outer, &plan.rows, &plan.summed, &columns}) {
    for (PlanAxis& axis : *axes)
      std::swap(axis.strides[ProductPlan::A], axis.strides[ProductPlan::B]);
  }
}

/// Tries the shapes of tile on one choice of axes, by a rough count of cycles.
class TileSearch {
 public:
  TileSearch(const Target& target, DType dtype, const TileShapes& used)
      : target_(target), element_bytes_(size_of(dtype)), used_(used) {}

  void try_axes(ProductPlan plan, PlanAxes columns, size_t column, size_t row) {
    plan.columns = columns[column];
    columns.erase(columns.begin() + static_cast<ptrdiff_t>(column));
    plan.outer.insert(plan.outer.end(), columns.begin(), columns.end());
    const auto tiled = plan.rows.begin() + static_cast<ptrdiff_t>(row);
    std::rotate(tiled, tiled + 1, plan.rows.end());

    const auto enough = std::bit_ceil(static_cast<uint64_t>(plan.columns.bound));
    plan.lanes = static_cast<int>(std::clamp(static_cast<int64_t>(enough), int64_t{2},
                                             target_.vector_bytes / element_bytes_));
    const int registers = target_.vector_bytes == 64 ? 32 : 16;
    for (plan.tile_vectors = 1; plan.tile_vectors <= kMostTileVectors; ++plan.tile_vectors) {
      // Beside the sums, there is a row of the panel, and an element of `a`.
      const int room = (registers - 1 - !target_.has_fma) / plan.tile_vectors - 1;
      for (plan.tile_rows = 1; plan.tile_rows <= std::min(room, kMostTileRows); ++plan.tile_rows) {
        plan.columns.block = plan.tile_vectors * plan.lanes;
        decide_packing(plan);
        const bool is_new = !used_.contains({plan.tile_rows, plan.columns.block});
        const double cycles = cycles_of(plan) * (is_new ? kWorthNewTile : 1);
        if (cycles < fewest_) fewest_ = cycles, best_ = plan;
      }
    }
  }

  [[nodiscard]] ProductPlan best() const { return best_; }

 private:
  static double points(const PlanAxes& axes) {
    double count = 1;
    for (const PlanAxis& axis : axes) count *= static_cast<double>(axis.bound);
    return count;
  }

  static double tiles(const ProductPlan& plan) {
    const int64_t length = plan.rows.back().bound;
    return points(plan.rows) / static_cast<double>(length) *
           static_cast<double>(divide_up(length, plan.tile_rows));
  }

  /// A panel is copied if its columns lie apart, or if many tiles read it and its rows lie apart.
  void decide_packing(ProductPlan& plan) const {
    const int64_t across = plan.columns.strides[ProductPlan::B],
                  along = plan.summed.back().strides[ProductPlan::B];
    const bool packs = across != 1 || (tiles(plan) > 2 && std::abs(along) > 2 * plan.columns.block);
    plan.transposes = across != 1 && along == 1;
    int64_t size = packs ? plan.columns.block : 0;
    for (size_t k = plan.summed.size(); k-- > 0; size *= plan.summed[k].block)
      plan.summed[k].strides[ProductPlan::Packed] = size;
    // The last square to be transposed may reach past the block.
    plan.packed_size = packs ? (most_depth(target_) + plan.lanes) * plan.columns.block : 0;
  }

  static double cycles_of(const ProductPlan& plan) {
    constexpr double kLatency = 4, kPerTile = 20;
    const double rows = plan.tile_rows, vectors = plan.tile_vectors, depth = points(plan.summed);
    auto move_vector = [&](int64_t stride) {
      return stride == 1 ? 1.0 : stride == 2 ? 3.0 : 3.0 * plan.lanes;
    };
    // Two products in a cycle, and each load gets a little in their way.
    const double step = std::max(rows * vectors / 2, kLatency) + (rows + 2 * vectors) / 10;
    const double finish =
        kPerTile + 2 * rows * vectors * move_vector(plan.columns.strides[ProductPlan::C]);
    double blocks = 1;
    for (const PlanAxis& axis : plan.summed)
      blocks *= static_cast<double>(divide_up(axis.bound, axis.block));
    const double spare = std::max(plan.lanes / static_cast<double>(plan.summed.back().block), 1.0);
    const double pack =
        plan.transposes ? 4 * spare : move_vector(plan.columns.strides[ProductPlan::B]);
    const double panel = tiles(plan) * (depth * step + blocks * finish) +
                         (plan.packed_size ? depth * vectors * pack : 0);
    return points(plan.outer) * panel *
           static_cast<double>(divide_up(plan.columns.bound, plan.columns.block));
  }

  Target target_;
  int64_t element_bytes_;
  const TileShapes& used_;
  ProductPlan best_{};
  double fewest_ = INFINITY;
};

/// Cuts the rows into blocks, and decides what to prefetch. A tile takes a few cache lines from
/// each of many rows, which is more streams than a processor follows.
void suit_to_caches(ProductPlan& plan) {
  using enum ProductPlan::Operand;
  const int64_t element_bytes = size_of(plan.operands[C]->dtype),
                ahead = kPrefetchBytesAhead / element_bytes;
  auto is_over = [&](size_t k, int64_t bytes) { return plan.operands[k]->buffer->bytes() > bytes; };
  int64_t depth = 1;
  for (const PlanAxis& axis : plan.summed) depth *= axis.block;
  int64_t rows = kRowBlockBytes / (depth * element_bytes);

  if (plan.columns.strides[C] == 1 && depth >= kMinDepthToHideFetch) {
    if (is_over(C, kFirstCacheBytes)) plan.prefetches[C] = 0;
  } else if (is_over(C, kSecondCacheBytes) && plan.columns.bound > ahead) {
    // Writing `c` is most of the work, so it is swept nearly in order.
    rows = kRowsOfShallowBlock;
    plan.prefetches[C] = ahead;
  }
  auto streams = [&](size_t k, const PlanAxis& along) {
    return is_over(k, kSecondCacheBytes) && along.strides[k] == 1 && along.bound > ahead;
  };
  if (streams(B, plan.columns)) plan.prefetches[B] = ahead;
  if (streams(A, plan.rows.back())) plan.prefetches[A] = ahead;
  cut_into_blocks(plan.rows, rows, plan.tile_rows);
}

}  // namespace

ProductPlan plan_product(const Contraction& product, const Domain& domain, const Target& target,
                         TileShapes& used) {
  ProductPlan plan{.operands = {product.a, product.b, product.c}};
  const Linear at[] = {address(product.a), address(product.b), address(product.c)};
  auto plan_axes = [&](const Contraction::Axes& numbers) {
    PlanAxes axes;
    for (size_t k : numbers) {
      axes.push_back(
          {domain[k].bound,
           length_of(domain[k]),
           {at[0].factor_of(axis(k)), at[1].factor_of(axis(k)), at[2].factor_of(axis(k))}});
    }
    return axes;
  };
  plan.outer = in_target_order(plan_axes(product.batch));
  plan.rows = in_target_order(plan_axes(product.rows));
  PlanAxes columns = in_target_order(plan_axes(product.columns)),
           summed = plan_axes(product.summed);
  cut_into_blocks(summed, most_depth(target), 1);
  plan.summed = merged(summed, true);

  TileSearch search(target, product.c->dtype, used);
  for (int side = 0; side < 2; ++side, swap_factors(plan, columns)) {
    for (size_t column = 0; column < columns.size(); ++column) {
      for (size_t row = plan.rows.size(); row-- > 0;) search.try_axes(plan, columns, column, row);
    }
  }
  plan = search.best();
  used.insert({plan.tile_rows, plan.columns.block});
  suit_to_caches(plan);
  return plan;
}

}  // namespace pyad::codegen
