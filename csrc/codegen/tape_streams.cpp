#include "codegen/tape_streams.h"

#include "ir/access.h"
#include "ir/loop_nest.h"
#include "passes/plan_memory.h"

namespace pyad::codegen {
namespace {

using namespace ir;

constexpr int64_t kShortTapeBytes = 1 << 20;
/// Far enough to hide the latency of memory, but all streams together must fit in the first cache.
constexpr int64_t kLeastAhead = 1024, kMostAhead = 4096, kAheadInAll = 8192;
/// A line that is written in several vectors holds one of a few buffers until it is full.
constexpr size_t kMostPartialLines = 4;
constexpr int64_t kLeastVectorBytes = 16;
/// A matrix of this size may not stay in a cache that other cores share.
constexpr int64_t kLargeMatrixBytes = 8 << 20;

bool is_tape(const Buffer& buffer) {
  return buffer->role == Role::Tape || buffer->role == Role::GrowingTape;
}

/// Whether each vector of the store but a lone axis's last is aligned, and all inside or all out.
bool is_in_aligned_vectors(const Store& store, const Domain& domain, int width) {
  const Expr& target = store.target;
  const size_t last = domain.size() - 1;
  const auto strided = as_strided(target, last);
  // A buffer may be placed by its end, against a guard page.
  if (store.mode != Mode::Set || !strided || strided->stride != 1 || target->dtype == DType::Bool ||
      width * size_of(target->dtype) < kLeastVectorBytes ||
      target->buffer->bytes() % passes::kCacheLine != 0 ||
      (last > 0 && (domain[last].length || domain[last].bound % width != 0)))
    return false;
  for (size_t d = 0; target->guarded && d < target->operands.size(); ++d) {
    if (target[d]->axes >> last &&
        !bounds_in(target[d], domain).within(0, indexed_length(target, d)))
      return false;
  }
  const Linear start(strided->start);
  auto is_aligned = [&](const Linear::Term& term) { return term.factor % width == 0; };
  return start.constant % width == 0 && std::ranges::all_of(start.terms, is_aligned);
}

BufferSet uncached_tapes(const Assign& nest, const Exprs& all, int width, const Target& target) {
  BufferSet tapes;
  int64_t bytes = 0;
  bool fills_lines = true;
  for (const Store& store : nest.stores) {
    const Buffer& tape = store.buffer();
    auto is_of_tape = [&](const Expr& access) { return access->buffer == tape; };
    if (tape->role != Role::Tape || std::ranges::count_if(all, is_of_tape) > 1 ||
        !is_in_aligned_vectors(store, nest.domain, width))
      continue;
    tapes.insert(tape);
    bytes += std::min(tape->bytes(), target.uncached_bytes);
    fills_lines &= width * size_of(tape->dtype) == passes::kCacheLine;
  }
  const bool pays =
      bytes >= target.uncached_bytes && (fills_lines || tapes.size() <= kMostPartialLines);
  return pays ? tapes : BufferSet();
}

/// The elements that one trip saves. A tile's first row steps by far less than the kernel sweeps.
int64_t trip_length(const Expr& access, const Domain& domain) {
  const Linear at = address(access);
  const Linear swept = at.only([](const Expr& atom) { return atom->op == Op::Axis; });
  const int64_t span = bounds_in(swept.expr(), domain).length();
  int64_t length = access->buffer->size();
  for (const auto& [atom, factor] : at.terms) {
    if (!atom->axes && (2 * std::abs(factor) > span || !domain[0].length))
      length = std::min(length, std::abs(factor));
  }
  return length;
}

int64_t distance_to_prefetch(const Expr& access, const Assign& nest, int64_t bytes_ahead) {
  const int64_t size = size_of(access->dtype), row = trip_length(access, nest.domain);
  const int64_t reach = kMostAhead / size;
  if (row > reach || std::ranges::count(nest.stores, access->buffer, &Store::buffer))
    return bytes_ahead / size;
  // Rows are read last to first, so what lies after a short one has just been read.
  return -row * divide_up(reach, row);
}

/// The rows of large matrices that the nest reduces. With so little work on each element, it would
/// wait for every page.
Exprs reduced_rows(const Assign& nest, const Exprs& all) {
  const size_t rank = nest.domain.size();
  auto reduces = [&](const Store& store) { return !is_injective(store.target, nest.domain); };
  if (rank < 2 || std::ranges::none_of(nest.stores, reduces)) return {};
  Exprs rows;
  for (const Expr& access : all) {
    if (access->buffer->bytes() < kLargeMatrixBytes || is_tape(access->buffer)) continue;
    const Linear at = address(access);
    const int64_t step = at.factor_of(axis(rank - 2)), length = nest.domain.back().bound;
    // What lies ahead must be wanted: more of a long row, or the next one.
    const bool is_long = length * size_of(access->dtype) >= kMostAhead;
    if (at.factor_of(axis(rank - 1)) == 1 && (is_long ? step >= length : step == length))
      rows.push_back(access);
  }
  return std::ssize(rows) * kLeastAhead <= kAheadInAll ? rows : Exprs();
}

}  // namespace

TapeStreams find_tape_streams(const Assign& nest, int width, bool starts_on_vectors,
                              const Target& target) {
  const Exprs all = accesses(nest);
  TapeStreams streams;
  if (starts_on_vectors) streams.uncached = uncached_tapes(nest, all, width, target);
  Exprs leading;
  for (const Expr& access : all) {
    const Buffer& buffer = access->buffer;
    if (!is_tape(buffer) || buffer->bytes() < kShortTapeBytes || streams.uncached.contains(buffer))
      continue;
    const auto known = std::ranges::find(leading, buffer, [](const Expr& e) { return e->buffer; });
    if (known == leading.end()) {
      leading.push_back(access);
    } else if (address(access).constant > address(*known).constant) {
      *known = access;
    }
  }
  const Exprs rows = reduced_rows(nest, all);
  const int64_t count = std::max<int64_t>(std::ssize(leading) + std::ssize(rows), 1);
  const int64_t bytes = std::clamp(kAheadInAll / count, kLeastAhead, kMostAhead);
  for (const Expr& access : leading)
    streams.prefetched.emplace_back(access, distance_to_prefetch(access, nest, bytes));
  for (const Expr& row : rows) streams.prefetched.emplace_back(row, bytes / size_of(row->dtype));
  return streams;
}

}  // namespace pyad::codegen
