#include "passes/plan_memory.h"

#include <map>

#include "ir/use_def.h"
#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

constexpr int64_t kPage = 4096, kTooLarge = int64_t{1} << 60;

struct Span {
  int64_t begin = std::numeric_limits<int64_t>::max(), end = -1;

  void include(Span other) { *this = {std::min(begin, other.begin), std::max(end, other.end)}; }
};

struct Slot {
  int64_t bytes = 0, offset = 0;
};

class Planner {
 public:
  explicit Planner(const Function& function) : use_def_(function) {
    for (const Buffer& input : function.inputs) number(input);
    for (size_t k = 0; k < function.entries.size(); ++k) {
      const int64_t begin = time_;
      visit(function.entries[k], true);
      // A repeated entry needs what earlier ones left until its very end.
      for (Span& span : lifetimes_) {
        if (span.begin <= begin && span.end > begin) span.end = time_;
      }
    }
    for (const Buffer& result : function.results) {
      const size_t n = number(result);
      lifetimes_[n].include({time_, time_});
    }
  }

  MemoryPlan plan(Fences fences) {
    // Buffers that swap pointers keep their slots for as long as any of them lives.
    for (size_t n = 0; n < groups_.size(); ++n) lifetimes_[group(n)].include(lifetimes_[n]);
    std::vector<size_t> arrays;
    for (size_t n = 0; n < plan_.buffers.size(); ++n) {
      const Buffer& buffer = plan_.buffers[n];
      Placement& placement = plan_.placements.at(buffer);
      placement.alias_class = n;
      placement.moves |= buffer->role == Role::GrowingTape;
      if (buffer->is_read_only() || buffer->role == Role::GrowingTape) continue;
      if (buffer->rank() > 0) {
        arrays.push_back(n);
      } else {
        placement.offset = std::exchange(plan_.arena_bytes, plan_.arena_bytes + 8);
        placement.is_private_register = buffer->role == Role::Index || use_def_[buffer].home;
      }
    }
    std::ranges::stable_sort(arrays, {}, [&](size_t n) { return lifetimes_[group(n)].begin; });
    fences == Fences::None ? place(arrays) : place_by_fences(arrays, fences);
    return std::move(plan_);
  }

 private:
  size_t number(const Buffer& buffer) {
    const auto [entry, is_new] = plan_.placements.try_emplace(buffer, plan_.buffers.size());
    if (is_new) {
      plan_.buffers.push_back(buffer);
      lifetimes_.emplace_back();
      groups_.push_back(entry->second.number);
    }
    return entry->second.number;
  }

  size_t group(size_t n) {
    while (groups_[n] != n) n = groups_[n] = groups_[groups_[n]];
    return n;
  }

  /// A buffer lives through each whole statement that uses it, in the block where its value starts.
  void visit(const Block& block, bool is_entry) {
    for (const Statement& statement : block) {
      const int64_t begin = ++time_;
      for_each_block(statement, [&](const Block& inner) { visit(inner, false); });
      for_each_nested_buffer(statement, [&](const Buffer& buffer) {
        const size_t n = number(buffer);
        const Usage& usage = use_def_[buffer];
        if (usage.is_scoped ? usage.home == &block : is_entry)
          lifetimes_[n].include({begin, time_});
      });
      if (const auto* move = statement.as<Move>()) {
        groups_[group(number(move->to))] = group(number(move->from));
        plan_.placements.at(move->to).moves = plan_.placements.at(move->from).moves = true;
      }
    }
  }

  void place(const std::vector<size_t>& arrays) {
    std::vector<Slot> slots;
    std::vector<size_t> slot_of(plan_.buffers.size());
    std::multimap<int64_t, size_t> free_by_size, busy_by_end;
    for (size_t n : arrays) {
      const Span lifetime = lifetimes_[group(n)];
      while (!busy_by_end.empty() && busy_by_end.begin()->first < lifetime.begin) {
        const size_t slot = busy_by_end.extract(busy_by_end.begin()).mapped();
        free_by_size.emplace(slots[slot].bytes, slot);
      }
      // The tightest slot that is large enough, else the largest, grown; but none of another scale.
      const int64_t bytes = plan_.buffers[n]->bytes();
      auto best = free_by_size.lower_bound(bytes);
      if (best != free_by_size.begin() && (best == free_by_size.end() || best->first > 4 * bytes))
        --best;
      const bool fits =
          best != free_by_size.end() && best->first <= 4 * bytes && bytes <= 4 * best->first;
      slot_of[n] = fits ? free_by_size.extract(best).mapped() : slots.size();
      if (!fits) slots.emplace_back();
      slots[slot_of[n]].bytes = std::max(slots[slot_of[n]].bytes, bytes);
      busy_by_end.emplace(lifetime.end, slot_of[n]);
    }

    for (size_t s = 0; s < slots.size(); ++s) {
      int64_t offset = (plan_.arena_bytes + kCacheLine - 1) / kCacheLine * kCacheLine;
      // Arrays that start at one offset within a page compete for the same cache sets.
      const int64_t wanted = static_cast<int64_t>(s) * 5 * kCacheLine % kPage;
      if (slots[s].bytes >= 4 * kPage) offset += (wanted - offset % kPage + kPage) % kPage;
      slots[s].offset = offset;
      plan_.arena_bytes = std::min(offset + slots[s].bytes, kTooLarge);
    }

    std::vector<size_t> first_in_slot(slots.size(), groups_.size());
    for (size_t n : arrays) {
      size_t& first = first_in_slot[slot_of[n]];
      first = std::min(first, n);
    }
    for (size_t n : arrays) groups_[group(n)] = group(first_in_slot[slot_of[n]]);
    for (size_t n : arrays) {
      Placement& placement = plan_.placements.at(plan_.buffers[n]);
      placement.offset = slots[slot_of[n]].offset;
      placement.alias_class = group(n);
    }
  }

  void place_by_fences(const std::vector<size_t>& arrays, Fences side) {
    auto add_fence = [&] {
      plan_.fences.push_back((plan_.arena_bytes + kFenceBytes - 1) / kFenceBytes * kFenceBytes);
      plan_.arena_bytes = std::min(plan_.fences.back() + kFenceBytes, kTooLarge);
    };
    add_fence();
    for (size_t n : arrays) {
      Placement& placement = plan_.placements.at(plan_.buffers[n]);
      const int64_t bytes = plan_.buffers[n]->bytes();
      placement.offset = std::exchange(plan_.arena_bytes, plan_.arena_bytes + bytes);
      placement.alias_class = group(n);
      add_fence();
      if (side == Fences::After) placement.offset = plan_.fences.back() - bytes;
    }
  }

  const UseDef use_def_;
  MemoryPlan plan_;
  std::vector<Span> lifetimes_;
  std::vector<size_t> groups_;  ///< a union-find forest over buffer numbers
  int64_t time_ = 0;
};

}  // namespace

MemoryPlan plan_memory(const Function& function, Fences fences, int64_t direct_bytes) {
  MemoryPlan plan = Planner(function).plan(fences);
  plan.direct_results = DirectResults(function, direct_bytes);
  for (size_t k = 0; k < function.results.size(); ++k) {
    if (const DirectResult* result = plan.direct_results.find(k))
      plan.placements.at(result->origin).is_direct = true;
  }
  return plan;
}

}  // namespace pyad::passes
