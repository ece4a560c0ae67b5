#include "passes/wavefronts.h"

#include <map>

#include "ir/access.h"
#include "ir/contraction.h"
#include "ir/loop_nest.h"
#include "ir/use_def.h"
#include "ir/walk.h"
#include "passes/parallelise.h"
#include "passes/skewing.h"

namespace pyad::passes {
namespace {

using namespace ir;

/// Of stores in an unrolled body, which bounds the analysis and the code.
constexpr size_t kMostSkewedStores = 128;
constexpr int64_t kLongestRotation = 6;
/// Of the steps that a front takes a tile through. Any fewer would save too little.
constexpr int64_t kLeastReuse = 4, kMostReuse = 64;
/// The additions that hide the fetching of a byte, from the shared cache and from main memory.
constexpr int64_t kWorkForNearByte = 4, kWorkForFarByte = 16;
/// A tile's share of a cache. The rest is for the rows around it, and for conflicts.
constexpr int64_t kTileEighths = 3;
/// Tiles of a lone axis begin at multiples of this, and so on whole vectors.
constexpr int64_t kRowAlignment = 16;

int64_t ceiling_of(int64_t a, int64_t b) { return (a + b - 1) / b; }
Expr least(const Expr& a, const Expr& b) { return apply(Op::Minimum, {a, b}); }
Expr most(const Expr& a, const Expr& b) { return apply(Op::Maximum, {a, b}); }

/// Appends the definition of a new register, and returns its value.
Expr hold(const char* name, const Expr& value, Bounds bounds, const SourceLine& source,
          Block& out) {
  const Buffer holder({.name = name, .dtype = DType::I64, .bounds = bounds});
  out.push_back(define(holder, value, source));
  return load(holder);
}

Statement counted_loop(const Buffer& counter, Expr count, Block body, const SourceLine& source) {
  return {Loop{counter, std::move(count), {}, std::move(body)}, source};
}

/// The largest kernel of a loop that holds only Assigns, Moves and Checks. Else null.
const Assign* largest_kernel(const Loop& loop) {
  const Assign* largest = nullptr;
  for (const Statement& statement : loop.body) {
    const auto* assign = statement.as<Assign>();
    const auto* move = statement.as<Move>();
    if (!assign && !statement.as<Check>() && !(move && move->to->shape == move->from->shape))
      return nullptr;
    if (!assign || assign->domain.empty()) continue;
    if (as_tiled_product(*assign)) return nullptr;  // it has tiles of its own
    if (!largest || point_count(assign->domain) > point_count(largest->domain)) largest = assign;
  }
  return largest;
}

/// Takes out of a loop the registers that get one value on every trip, and can't fail to.
Block hoist_registers(Statement& statement, const UseDef& use_def) {
  BufferSet varying;
  for_each_nested_write(statement, [&](const Buffer& buffer) { varying.insert(buffer); });
  Block hoisted, &body = statement.as<Loop>()->body;
  for (Statement& inner : std::exchange(body, {})) {
    const auto* assign = inner.as<Assign>();
    bool is_fixed = assign && assign->domain.empty() && assign->store().buffer()->rank() == 0 &&
                    use_def[assign->store().buffer()].is_temporary();
    for_each_load(inner, [&](const Node* read) {
      is_fixed &= !varying.contains(read->buffer) && read->loads.size() == 1 &&
                  is_constant(is_inside(Expr(read)), 1);
    });
    if (is_fixed) varying.erase(assign->store().buffer());
    (is_fixed ? hoisted : body).push_back(std::move(inner));
  }
  return hoisted;
}

/// The steps of a loop after which its Moves have brought each array back to its place.
struct Rotation {
  std::vector<Block> steps;  ///< in which each array keeps its name, so there is no Move
  size_t stores = 0;
};

std::optional<Rotation> unroll_rotation(const Block& body) {
  Rotation rotation;
  BufferMap<Buffer> places;
  do {
    Block& step = rotation.steps.emplace_back();
    for (const Statement& statement : body) {
      if (const auto* move = statement.as<Move>()) {
        places.try_emplace(move->to, move->to), places.try_emplace(move->from, move->from);
        std::swap(places[move->to], places[move->from]);
        continue;
      }
      rotation.stores += statement.as<Assign>() ? statement.as<Assign>()->stores.size() : 1;
      if (rotation.stores > kMostSkewedStores) return std::nullopt;
      rename(step.emplace_back(statement), places);
    }
    std::erase_if(places, [](const auto& place) { return place.first == place.second; });
  } while (!places.empty() && std::ssize(rotation.steps) < kLongestRotation);
  return places.empty() ? std::optional(std::move(rotation)) : std::nullopt;
}

/// The bytes that a loop's kernels sweep for each row of their domain.
struct RowBytes {
  int64_t reused = 0;    ///< on every step
  int64_t streamed = 0;  ///< on one step alone, as those of a tape are
  int64_t work = 0;      ///< that it does with them, in additions
};

RowBytes row_bytes(const Loop& loop, int64_t rows) {
  std::map<Buffer, RowBytes> arrays;
  RowBytes total;
  for (const Statement& statement : loop.body) {
    const auto* kernel = statement.as<Assign>();
    if (!kernel || kernel->domain.empty()) continue;
    total.work += cost(values_of(kernel->stores)) * point_count(kernel->domain) / rows;
    for (const Expr& access : accesses(*kernel)) {
      if (!(access->axes & 1)) continue;
      int64_t bytes = size_of(access->dtype);
      for (size_t k = 1; k < kernel->domain.size(); ++k)
        bytes *= access->axes >> k & 1 ? kernel->domain[k].bound : 1;
      const bool is_streamed = std::ranges::count(access->loads, loop.index, &Node::buffer);
      RowBytes& array = arrays[access->buffer];
      int64_t& known = is_streamed ? array.streamed : array.reused;
      known = std::max(known, bytes);
    }
  }
  for (const auto& [buffer, bytes] : arrays)
    total.reused += bytes.reused, total.streamed += bytes.streamed;
  return total;
}

struct TileShape {
  int64_t rows;
  int64_t unit;   ///< of which its first row is a multiple
  int threads;    ///< that share it
  int64_t trips;  ///< of the unrolled loop
};

/// The code for the trips of an unrolled loop: bands of trips, in each of which a front crosses the
/// arrays.
class Wavefront {
 public:
  Wavefront(Skewing skewing, TileShape tile, SourceLine source)
      : skewing_(std::move(skewing)), tile_(tile), source_(std::move(source)) {}

  /// `counter` is that of the unrolled loop.
  Statement emit(const Buffer& counter, const Expr& count) {
    const Expr height = integer(tile_.trips);
    const Buffer band = loop_index(ceiling_of(counter->bounds.length(), tile_.trips));
    const Expr first = load(band) * height;
    Block body;
    const Expr trips = hold("trips", least(height, count - first), {1, tile_.trips}, source_, body);
    for (const Buffer& handed : skewing_.handed_on)
      rows_[handed] = local_like(handed, {tile_.trips});

    auto for_each_trip = [&](const Buffer& trip, Block block, bool sweeps = false) {
      for (Statement& statement : std::exchange(block, {})) {
        substitute(statement, counter, first + load(trip));
        privatise(statement, load(trip));
        const auto* kernel = statement.as<Assign>();
        const bool is_tile = kernel && sweeps && !kernel->domain.empty() && tile_.threads > 1;
        is_tile ? split_into_parts(std::move(statement), tile_.threads, block)
                : block.push_back(std::move(statement));
      }
      return counted_loop(trip, trips, std::move(block), source_);
    };
    int64_t end = 0;
    for (const SkewedStatement& s : skewing_.sweep) end = std::max(end, s.lag + s.positions);
    const int64_t fronts = ceiling_of(end + (tile_.trips - 1) * skewing_.skew, tile_.rows);
    const Buffer front = loop_index(fronts), trip = loop_index(tile_.trips);
    const Expr begin = load(front) * integer(tile_.rows) - load(trip) * integer(skewing_.skew);

    body.push_back(for_each_trip(loop_index(tile_.trips), std::move(skewing_.before)));
    body.push_back(
        counted_loop(front, integer(fronts), {for_each_trip(trip, due(begin), true)}, source_));
    if (!skewing_.after.empty())
      body.push_back(for_each_trip(loop_index(tile_.trips), std::move(skewing_.after)));
    const Expr bands = apply(Op::FloorDivide, {count + height - integer(1), height});
    return counted_loop(band, bands, std::move(body), source_);
  }

 private:
  /// Gives one trip its own copies of the registers that are handed on.
  void privatise(Statement& statement, const Expr& trip) const {
    auto own = [&](const Expr& e) {
      return replace_loads(
          e, [&](const Buffer& buffer) { return rows_.contains(buffer); },
          [&](const Expr& handed) { return load(rows_.at(handed->buffer), {trip}); });
    };
    for_each_nested(statement, [&](Statement& s) {
      for_each_operand(s, [&](Expr& e) { e = own(e); });
      if (auto* assign = s.as<Assign>()) {
        for (Store& store : assign->stores) store.target = own(store.target);
      }
    });
  }

  /// Runs the points of one trip that are due in a tile's rows from `begin` on.
  Block due(const Expr& begin) {
    Block out;
    for (SkewedStatement& skewed : skewing_.sweep) {
      const Expr low = begin - integer(skewed.lag);
      const SourceLine source = skewed.statement.source;
      if (!skewed.sweeps()) {
        const Expr is_due = in_range(skewed.position - low, 0, tile_.rows);
        if (out.empty() || !out.back().as<If>() || out.back().as<If>()->condition != is_due)
          out.push_back({If{is_due}, source});
        out.back().as<If>()->then.push_back(std::move(skewed.statement));
        continue;
      }
      const int64_t rows = std::min(tile_.rows, skewed.positions);
      // Counted in units, so that a backend can tell that the tile is aligned.
      const int64_t last = (skewed.positions - 1) / tile_.unit;
      const Expr units = apply(Op::FloorDivide, {most(low, integer(0)), integer(tile_.unit)});
      const Expr start =
          hold("start", least(units, integer(last)), {0, last}, source, out) * integer(tile_.unit);
      const Expr end = least(low + integer(tile_.rows), integer(skewed.positions));
      const Expr length = most(end - most(low, integer(0)), integer(0));
      Assign& kernel = *skewed.statement.as<Assign>();
      kernel.domain[0] = {rows, hold("length", length, {0, rows}, source, out)};
      Exprs axes{start + axis(0)};
      while (axes.size() < kernel.domain.size()) axes.push_back(axis(axes.size()));
      for (Store& store : kernel.stores) {
        store.target = substitute_axes(store.target, axes);
        store.value = substitute_axes(store.value, axes);
      }
      out.push_back(std::move(skewed.statement));
    }
    return out;
  }

  Skewing skewing_;
  const TileShape tile_;
  const SourceLine source_;
  BufferMap<Buffer> rows_;  ///< for each register that is handed on, one for each trip of a band
};

class TimeTiler {
 public:
  TimeTiler(const Function& function, const Caches& caches, int threads)
      : use_def_(function), caches_(caches), threads_(threads) {}

  /// Emits the loop in tiles, if that is right and worth it, and returns whether it did.
  bool try_tiling(const Statement& statement, Block& out) const {
    const Loop& loop = *statement.as<Loop>();
    const Assign* largest = largest_kernel(loop);
    if (!largest || loop.running || loop.index->bounds.length() < kLeastReuse) return false;
    const int64_t rows = largest->domain[0].bound;
    const RowBytes bytes = row_bytes(loop, std::max<int64_t>(rows, 1));
    const int64_t unit = largest->domain.size() == 1 ? kRowAlignment : 1;
    const int64_t swept = rows * (bytes.reused + bytes.streamed);
    const int64_t hidden =
        rows * bytes.reused > caches_.shared ? kWorkForFarByte : kWorkForNearByte;
    if (bytes.reused == 0 || bytes.work > hidden * bytes.reused) return false;
    auto try_for = [&](int64_t cache) {
      // A tape's lines are never used again, but push out those of two steps before they go.
      const int64_t room = cache * kTileEighths / 8 / (bytes.reused + 2 * bytes.streamed);
      const int64_t tile_rows = room / unit * unit;
      return swept > cache && tile_rows >= threads_ &&
             try_tiling(statement, tile_rows, rows, unit, out);
    };
    // Threads meet after each tile, and hand rows to each other: that costs what a small one saves.
    return (threads_ == 1 && try_for(caches_.own)) ||
           try_for(std::max(caches_.shared, threads_ * caches_.own));
  }

 private:
  bool try_tiling(Statement statement, int64_t tile_rows, int64_t rows, int64_t unit,
                  Block& out) const {
    Block before = hoist_registers(statement, use_def_);
    Loop& loop = *statement.as<Loop>();
    const SourceLine& source = statement.source;
    std::optional<Rotation> rotation = unroll_rotation(loop.body);
    if (!rotation) return false;
    const int64_t period = std::ssize(rotation->steps), most_steps = loop.index->bounds.length();
    if (most_steps < 2 * period) return false;

    Expr count = most(loop.count, integer(0));
    if (count->op != Op::Constant) count = hold("count", count, {0, most_steps}, source, before);
    auto counter_at = [&](const Expr& step, Block& block) {
      const Expr value = loop.reversed ? count - integer(1) - step : step;
      return hold("step", value, loop.index->bounds, source, block);
    };
    const Expr odd_steps = period > 1 ? apply(Op::Remainder, {count, integer(period)}) : integer(0);
    const Buffer counter = loop_index(most_steps / period);
    Block body;
    for (int64_t k = 0; Block& step : rotation->steps) {
      const Expr at = counter_at(odd_steps + load(counter) * integer(period) + integer(k++), body);
      for (Statement& inner : step) substitute(inner, loop.index, at);
      append(body, std::move(step));
    }
    // Each step brings in the rows that the tile has moved by, and should reuse more than that.
    std::optional<Skewing> skewing =
        find_skewing(std::move(body), counter, period * tile_rows / 2, unit);
    if (!skewing) return false;

    // The steps that don't make up a rotation come first, and are not tiled.
    if (!is_constant(odd_steps, 0)) {
      const Buffer step = loop_index(period - 1);
      Block plain;
      append(plain, body_at(loop, counter_at(load(step), plain)));
      before.push_back(counted_loop(step, odd_steps, std::move(plain), source));
    }
    // A band that leans over by more than the arrays' height has mostly empty tiles.
    const int64_t upright = rows / std::max<int64_t>(skewing->skew, 1);
    const int64_t trips = std::min({upright, kMostReuse / period, most_steps / period});
    append(out, std::move(before));
    out.push_back(Wavefront(std::move(*skewing),
                            {tile_rows, unit, threads_, std::max<int64_t>(trips, 2)}, source)
                      .emit(counter, apply(Op::FloorDivide, {count, integer(period)})));
    return true;
  }

  const UseDef use_def_;
  const Caches caches_;
  const int threads_;
};

}  // namespace

void tile_time_loops(Function& function, const Caches& caches, int threads) {
  const TimeTiler tiler(function, caches, threads);
  for_each_block_upward(function, [&](Block& block) {
    for (Statement& statement : std::exchange(block, {})) {
      if (!statement.as<Loop>() || !tiler.try_tiling(statement, block))
        block.push_back(std::move(statement));
    }
  });
}

}  // namespace pyad::passes
