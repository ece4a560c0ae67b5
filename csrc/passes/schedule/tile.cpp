#include "passes/schedule/tile.h"

#include "ir/access.h"
#include "ir/dependence.h"
#include "ir/use_def.h"
#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

/// What one thread's temporaries may take: a part of a core's own cache.
constexpr int64_t kTileBytes = 512 << 10;
constexpr int64_t kMinTiles = 4;
/// Tiles of the last axis begin at multiples of this, and so on whole vectors.
constexpr int64_t kTileAlignment = 16;

/// The arrays that only these kernels use, and only at the present point.
BufferSet handed_on(std::span<const Statement> kernels, const UseDef& use_def) {
  const Domain& domain = kernels[0].as<Assign>()->domain;
  BufferSet written, barred;
  BufferMap<int> uses;
  for (const Statement& kernel : kernels) {
    BufferSet read;
    for (const Store& store : kernel.as<Assign>()->stores) {
      (is_whole(store.target, domain) ? written : barred).insert(store.buffer());
      ++uses[store.buffer()];
    }
    for_each_load(kernel, [&](const Node* load) {
      uses[load->buffer] += read.insert(load->buffer).second;
      if (!is_whole(Expr(load), domain)) barred.insert(load->buffer);
    });
  }
  std::erase_if(written, [&](const Buffer& buffer) {
    const Usage& usage = use_def[buffer];
    return barred.contains(buffer) || !usage.is_scoped ||
           usage.reads + usage.writes != uses[buffer];
  });
  return written;
}

/// The loops over the tiles of a domain. Leading axes go a point at a time, then one axis is cut,
/// and the rest are whole.
class Tiling {
 public:
  Tiling(const Domain& whole, int64_t points, const SourceLine& source) : source_(source) {
    size_t k = 0;
    int64_t row = point_count(whole) / whole[0].bound;
    for (; 2 * row > points; row /= whole[++k].bound) axes_.push_back(add_loop(whole[k].bound));
    cut(whole[k].bound, points / row, row == 1 ? kTileAlignment : 1);
    while (++k < whole.size()) {
      axes_.push_back(axis(domain_.size()));
      domain_.push_back(whole[k]);
    }
  }

  [[nodiscard]] const Domain& domain() const { return domain_; }

  /// An expression over the whole domain, at the present point of the present tile.
  [[nodiscard]] Expr in_tile(const Expr& e) const { return substitute_axes(e, axes_); }

  [[nodiscard]] Statement around(Block kernels) const {
    Block body = limits_;
    append(body, std::move(kernels));
    for (size_t k = counters_.size(); k-- > 0;) {
      Loop loop{counters_[k], integer(counters_[k]->bounds.length()), {}, std::exchange(body, {})};
      body.push_back({std::move(loop), source_});
    }
    return std::move(body.front());
  }

 private:
  Expr add_loop(int64_t trips) { return load(counters_.emplace_back(loop_index(trips))); }

  Expr held(const char* name, const Expr& value, Bounds bounds) {
    const Buffer holder({.name = name, .dtype = DType::I64, .bounds = bounds});
    limits_.push_back(define(holder, value, source_));
    return load(holder);
  }

  /// Cuts an axis into tiles of at most about `most`, which begin at multiples of `unit`.
  void cut(int64_t length, int64_t most, int64_t unit) {
    const int64_t units = divide_up(length, unit), tiles = divide_up(units, most / unit);
    for (int64_t count = tiles; length % unit == 0 && 2 * count < 3 * tiles; ++count) {
      if (units % count != 0 || count == length) continue;
      axes_.push_back(add_loop(count) * integer(length / count) + axis(0));
      return domain_.push_back({length / count});
    }
    // The first few tiles have one unit more than the rest, and the last ends with the axis.
    const int64_t shortest = units / tiles * unit, longest = divide_up(units, tiles) * unit;
    const Expr tile = add_loop(tiles), longer = integer(units % tiles);
    auto start_of = [&](const Expr& t) {
      return t * integer(shortest) + apply(Op::Minimum, {t, longer}) * integer(unit);
    };
    const Expr start = held("start", start_of(tile), {0, length - 1});
    const Expr end = apply(Op::Minimum, {start_of(tile + integer(1)), integer(length)});
    axes_.push_back(start + axis(0));
    domain_.push_back({longest, held("length", end - start, {shortest - unit + 1, longest})});
  }

  SourceLine source_;
  std::vector<Buffer> counters_;
  Block limits_;  ///< finds where the present tile lies
  Exprs axes_;
  Domain domain_;
};

/// Whether a backend's sum of the store over a kernel is more precise than its target.
bool is_narrow_total(const Store& store) {
  return store.mode == Mode::Add && store.value->dtype == DType::F32 && store.target->axes == 0 &&
         !store.target->guarded;
}

/// Emits the kernels in tiles, if that is worth it, and returns whether it did.
bool try_tiling(std::span<const Statement> kernels, const UseDef& use_def, int threads,
                Block& out) {
  const Domain& whole = kernels[0].as<Assign>()->domain;
  const BufferSet temporaries = handed_on(kernels, use_def);
  if (temporaries.empty()) return false;
  int64_t bytes = 0;
  for (const Buffer& buffer : temporaries) bytes += size_of(buffer->dtype);
  const int64_t points = threads * std::max(kTileBytes / bytes, kRowsPerPart);
  if (point_count(whole) < kMinTiles * points) return false;

  const Tiling tiling(whole, points, kernels[0].source);
  BufferMap<Expr> shrunk;
  for (const Buffer& buffer : temporaries) {
    shrunk[buffer] = at_point(Buffer({.name = buffer->name,
                                      .dtype = buffer->dtype,
                                      .shape = bounds_of(tiling.domain()),
                                      .relaxed = buffer->relaxed,
                                      .is_ragged = !is_static(tiling.domain())}));
  }
  auto moved = [&](const Expr& e) {
    return replace_loads(
        tiling.in_tile(e), [&](const Buffer& b) { return shrunk.contains(b); },
        [&](const Expr& access) { return shrunk.at(access->buffer); });
  };

  Block before, body(kernels.begin(), kernels.end()), after;
  for (Statement& statement : body) {
    Assign& kernel = *statement.as<Assign>();
    kernel.domain = tiling.domain();
    for (Store& store : kernel.stores) {
      // Rounding after each tile would lose the digits that one long sum keeps.
      if (is_narrow_total(store)) {
        const Buffer total = local("total", DType::F64, {}, store.target->relaxed);
        before.push_back(define(total, constant(-0.0, DType::F64), statement.source));
        after.push_back(
            assign({}, store.target, Mode::Add, cast(load(total), DType::F32), statement.source));
        store = {load(total), Mode::Add, cast(store.value, DType::F64)};
      }
      store = {moved(store.target), store.mode, moved(store.value)};
    }
    // A roll that starts at a tile's corner is harder to analyse.
    if (kernel.stores.size() == 1 && has_hazard(kernel)) return false;
  }
  append(out, std::move(before));
  out.push_back(tiling.around(std::move(body)));
  append(out, std::move(after));
  return true;
}

bool share_a_large_domain(const Statement& first, const Statement& second) {
  const auto *a = first.as<Assign>(), *b = second.as<Assign>();
  return a && b && a->domain == b->domain && is_static(a->domain) &&
         point_count(a->domain) >= kMinTiles * kRowsPerPart;
}

/// The lengths of the runs of kernels, all over one domain, that meet only at equal points.
std::vector<size_t> pointwise_runs(std::span<const Statement> kernels) {
  if (kernels.size() == 1) return {1};
  const auto dependences = find_dependences(kernels);
  std::vector<size_t> lengths{0};
  for (size_t p = 0; p < kernels.size(); ++p) {
    auto ends_run = [&](const Dependence& d) {
      return !d.is_pointwise && d.on + lengths.back() >= p;
    };
    if (std::ranges::any_of(dependences[p], ends_run)) lengths.push_back(0);
    ++lengths.back();
  }
  return lengths;
}

}  // namespace

void tile_kernels(Function& function, int threads) {
  const UseDef use_def(function);
  for_each_block_upward(function, [&](Block& block) {
    Block statements = std::exchange(block, {});
    for (std::span<Statement> rest = statements; !rest.empty();) {
      size_t count = 1;
      while (count < rest.size() && share_a_large_domain(rest[0], rest[count])) ++count;
      for (const size_t length : pointwise_runs(rest.first(count))) {
        const std::span<Statement> run = std::exchange(rest, rest.subspan(length)).first(length);
        if (length == 1 || !try_tiling(run, use_def, threads, block))
          std::ranges::move(run, std::back_inserter(block));
      }
    }
  });
}

}  // namespace pyad::passes
