#include "passes/schedule/pad_rows.h"

#include <map>

#include "ir/access.h"
#include "ir/use_def.h"
#include "ir/walk.h"
#include "passes/plan_memory.h"

namespace pyad::passes {
namespace {

using namespace ir;

/// A row may grow by one part in this many.
constexpr int64_t kPaddingShare = 8;
/// Arrays under one part in this many of a core's cache are left alone.
constexpr int64_t kSmallShare = 16;
/// A store that straddles two cache lines costs more than such a load.
constexpr double kLoadsForStore = 2;

struct RowLayout {
  int64_t start, length;  ///< where the old row begins in the new, and how long that is
  auto operator<=>(const RowLayout&) const = default;
};

/// For each array, how many of its accesses each layout would align.
class LayoutVotes {
 public:
  explicit LayoutVotes(const Function& function)
      : barred_(function.results.begin(), function.results.end()) {
    for (const Block& entry : function.entries) count(entry, 1);
  }

  [[nodiscard]] std::map<Buffer, RowLayout> winners() const {
    std::map<Buffer, RowLayout> found;
    for (const auto& [buffer, votes] : votes_) {
      const RowLayout best =
          std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
      if (!barred_.contains(buffer) && best.length > buffer->shape.back()) found[buffer] = best;
    }
    return found;
  }

 private:
  void count(const Block& block, double runs) {
    for (const Statement& statement : block) {
      const auto* loop = statement.as<Loop>();
      const double trips = loop ? static_cast<double>(loop->index->bounds.length()) : 1;
      for_each_block(statement, [&](const Block& inner) { count(inner, runs * trips); });
      if (statement.as<Call>() || statement.as<Move>())
        for_each_nested_buffer(statement, [&](const Buffer& buffer) { barred_.insert(buffer); });
      const auto* kernel = statement.as<Assign>();
      auto note = [&](const Expr& access, double weight) {
        if (access->is_flat()) {
          barred_.insert(access->buffer);
        } else if (kernel && !kernel->domain.empty() && access->operands.size() > 1) {
          vote(access, kernel->domain, weight * runs);
        }
      };
      for_each_load(statement, [&](const Node* read) { note(Expr(read), 1); });
      for (size_t s = 0; kernel && s < kernel->stores.size(); ++s)
        note(kernel->stores[s].target, kLoadsForStore);
    }
  }

  void vote(const Expr& access, const Domain& domain, double weight) {
    const auto start = constant_value<int64_t>(axis(domain.size() - 1) - access->operands.back());
    const int64_t row = access->buffer->shape.back(), length = domain.back().bound;
    if (!start || *start < 0 || *start + row > length || length > row + row / kPaddingShare) return;
    if (length == row || length * size_of(access->dtype) % kCacheLine == 0)
      votes_[access->buffer][{*start, length}] += weight * static_cast<double>(point_count(domain));
  }

  BufferSet barred_;
  std::map<Buffer, std::map<RowLayout, double>> votes_;
};

}  // namespace

void pad_rows(Function& function, const Caches& caches) {
  std::map<Buffer, RowLayout> layouts = LayoutVotes(function).winners();
  if (layouts.empty()) return;
  const UseDef use_def(function);
  BufferMap<Buffer> padded;
  for (const auto& [buffer, layout] : layouts) {
    // A loop's temporaries share their memory, but only while they are known to be temporaries.
    auto is_home = [&](const Block& entry) { return &entry == use_def[buffer].home; };
    const bool shares =
        use_def[buffer].is_scoped && std::ranges::none_of(function.entries, is_home);
    if (shares || buffer->is_read_only() || buffer->is_ragged ||
        buffer->bytes() < caches.own / kSmallShare)
      continue;
    BufferInfo info = *buffer.operator->();
    info.shape.back() = layout.length;
    info.strides.clear();
    padded[buffer] = Buffer(std::move(info));
  }
  if (padded.empty()) return;

  auto moved = [&](const Expr& access) {
    Exprs indices = access->operands;
    indices.back() = indices.back() + integer(layouts.at(access->buffer).start);
    return load(padded.at(access->buffer), std::move(indices), access->guarded);
  };
  auto is_padded = [&](const Buffer& buffer) { return padded.contains(buffer); };
  // The padding holds anything, and arithmetic on subnormal numbers is slow.
  auto read = [&](const Expr& access) {
    if (!access->guarded) return moved(access);
    const Expr inside = in_range(access->operands.back(), 0, access->buffer->shape.back());
    return select(inside, moved(access), zero(access->dtype));
  };
  for_each_statement(function, [&](Statement& statement) {
    map_reads(statement, [&](const Expr& e) { return replace_loads(e, is_padded, read); });
    if (auto* kernel = statement.as<Assign>()) {
      for (Store& store : kernel->stores) {
        if (is_padded(store.buffer())) store.target = moved(store.target);
      }
    } else if (auto* reserve = statement.as<Reserve>(); reserve && is_padded(reserve->tape)) {
      reserve->tape = padded.at(reserve->tape);
    }
  });
}

}  // namespace pyad::passes
