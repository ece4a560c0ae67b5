#include "passes/schedule/wavefronts.h"

#include <map>

#include "ir/access.h"
#include "ir/contraction.h"
#include "ir/loop_nest.h"
#include "ir/use_def.h"
#include "ir/walk.h"
#include "passes/schedule/parallelise.h"
#include "passes/schedule/skewing.h"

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
  int64_t trips;  ///< of the unrolled loop. In a ring, their sweeps all begin in the first lap
};

int64_t longest_lag(const Skewing& skewing) {
  return std::ranges::max_element(skewing.sweep, {}, &SkewedStatement::lag)->lag;
}

/// The code for the trips of an unrolled loop: bands of trips, in each of which a front crosses the
/// arrays.
class Wavefront {
 public:
  /// `counter` is that of the unrolled loop.
  Wavefront(Skewing skewing, Buffer counter, TileShape tile, SourceLine source)
      : skewing_(std::move(skewing)),
        counter_(std::move(counter)),
        band_(loop_index(divide_up(counter_->bounds.length(), tile.trips))),
        tile_(tile),
        source_(std::move(source)) {
    for (const Buffer& handed : skewing_.handed_on)
      copies_[handed] = local_like(handed, {tile_.trips});
  }

  Statement emit(const Expr& count) {
    const Expr height = integer(tile_.trips);
    Block body;
    const Expr trips = hold("trips", minimum(height, count - load(band_) * height),
                            {1, tile_.trips}, source_, body);
    auto add_part = [&](Block part) {
      const Buffer trip = loop_index(tile_.trips);
      for (Statement& statement : part) specialise(statement, trip);
      if (!part.empty()) body.push_back(counted_loop(trip, trips, std::move(part), source_));
    };

    add_part(std::move(skewing_.before));
    const int64_t fronts = divide_up(last_due() + 1, tile_.rows);
    const Buffer front = loop_index(fronts), trip = loop_index(tile_.trips);
    Block tiles;
    for (SkewedStatement& skewed : skewing_.sweep) {
      specialise(skewed.statement, trip);
      const Expr behind = load(trip) * integer(skewing_.skew) + integer(skewed.lag);
      add_due(std::move(skewed), load(front) * integer(tile_.rows) - behind, behind, tiles);
    }
    body.push_back(counted_loop(front, integer(fronts),
                                {counted_loop(trip, trips, std::move(tiles), source_)}, source_));
    add_part(std::move(skewing_.after));
    const Expr bands = apply(Op::FloorDivide, {count + height - integer(1), height});
    return counted_loop(band_, bands, std::move(body), source_);
  }

 private:
  [[nodiscard]] int64_t last_due() const {
    const int64_t lean = (tile_.trips - 1) * skewing_.skew;
    if (skewing_.ring) return skewing_.ring - 1 + 2 * (longest_lag(skewing_) + lean);
    int64_t last = 0;
    for (const SkewedStatement& s : skewing_.sweep) last = std::max(last, s.positions - 1 + s.lag);
    return last + lean;
  }

  /// Makes it that of one trip of a band, with its own copies of the registers that are handed on.
  void specialise(Statement& statement, const Buffer& trip) const {
    substitute(statement, counter_, load(band_) * integer(tile_.trips) + load(trip));
    auto own = [&](const Expr& e) {
      return replace_loads(
          e, [&](const Buffer& buffer) { return copies_.contains(buffer); },
          [&](const Expr& handed) { return load(copies_.at(handed->buffer), {load(trip)}); });
    };
    for_each_operand(statement, [&](Expr& e) { e = own(e); });
    if (auto* assign = statement.as<Assign>()) {
      for (Store& store : assign->stores) store.target = own(store.target);
    }
  }

  /// Runs a statement at a tile of positions from `low` on. It is `behind` the front by so many.
  void add_due(SkewedStatement skewed, const Expr& low, const Expr& behind, Block& out) const {
    const Expr ring = integer(skewing_.ring), high = low + integer(tile_.rows);
    const SourceLine source = skewed.statement.source;
    if (!skewed.sweeps()) {
      Expr position = skewed.position;
      if (skewing_.ring) position = select(less(position, behind), position + ring, position);
      const Expr is_due = in_range(position - low, 0, tile_.rows);
      if (out.empty() || !out.back().as<If>() || out.back().as<If>()->condition != is_due)
        out.push_back({If{is_due}, source});
      out.back().as<If>()->then.push_back(std::move(skewed.statement));
    } else if (skewing_.ring) {
      // A tile that passes the last row goes on at the first, in a second lap.
      const Buffer lap = loop_index(2);
      Block body;
      add_tile(std::move(skewed), maximum(low, behind) - load(lap) * ring,
               minimum(high, behind + ring) - load(lap) * ring, body);
      out.push_back(counted_loop(lap, integer(2), std::move(body), source));
    } else {
      add_tile(std::move(skewed), low, high, out);
    }
  }

  /// Runs those rows of a kernel that are from `low` up to `high`.
  void add_tile(SkewedStatement skewed, const Expr& low, const Expr& high, Block& out) const {
    const SourceLine& source = skewed.statement.source;
    const int64_t rows = std::min(tile_.rows, skewed.positions);
    const Expr begin = maximum(low, integer(0)), end = minimum(high, integer(skewed.positions));
    // Counted in units, so that a backend can tell that the tile is aligned.
    const int64_t last = (skewed.positions - 1) / tile_.unit;
    const Expr units = minimum(apply(Op::FloorDivide, {begin, integer(tile_.unit)}), integer(last));
    Exprs axes{hold("start", units, {0, last}, source, out) * integer(tile_.unit) + axis(0)};

    Assign& kernel = *skewed.statement.as<Assign>();
    kernel.domain[0] = {rows,
                        hold("length", maximum(end - begin, integer(0)), {0, rows}, source, out)};
    while (axes.size() < kernel.domain.size()) axes.push_back(axis(axes.size()));
    for (Store& store : kernel.stores) {
      store.target = substitute_axes(store.target, axes);
      store.value = substitute_axes(store.value, axes);
    }
    split_into_parts(std::move(skewed.statement), tile_.threads, out);
  }

  Skewing skewing_;
  const Buffer counter_, band_;
  const TileShape tile_;
  const SourceLine source_;
  BufferMap<Buffer> copies_;  ///< of each register that is handed on, one for each trip of a band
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

    Expr count = maximum(loop.count, integer(0));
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
    // A band that leans over by more than the arrays' height has mostly empty tiles.
    const int64_t lean = skewing->ring ? skewing->ring - longest_lag(*skewing) : rows;
    const int64_t trips = std::min(
        {lean / std::max<int64_t>(skewing->skew, 1), kMostReuse / period, most_steps / period});
    if (trips < 2) return false;

    // The steps that don't make up a rotation come first, and are not tiled.
    if (!is_constant(odd_steps, 0)) {
      const Buffer step = loop_index(period - 1);
      Block plain;
      append(plain, body_at(loop, counter_at(load(step), plain)));
      before.push_back(counted_loop(step, odd_steps, std::move(plain), source));
    }
    append(out, std::move(before));
    out.push_back(
        Wavefront(std::move(*skewing), counter, {tile_rows, unit, threads_, trips}, source)
            .emit(apply(Op::FloorDivide, {count, integer(period)})));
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
