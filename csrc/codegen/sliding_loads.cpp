#include "codegen/sliding_loads.h"

#include "codegen/shuffles.h"
#include "ir/linear.h"
#include "ir/loop_nest.h"
#include "ir/rewrite.h"
#include "passes/plan_memory.h"

namespace pyad::codegen {
namespace {

using namespace ir;

/// Each takes a register for the whole loop.
constexpr size_t kMostWindows = 8;
/// Shuffles take the same ports as arithmetic, so they pay only in a loop with little of that.
constexpr int64_t kCostPerLoad = 4;

/// The lanes of `a` from `first` on, and then the first ones of `b`.
Value lanes_from(Writer& w, int64_t first, const Value& a, const Value& b) {
  return pick_lanes(w, a, b, a.lanes, [&](int k) { return static_cast<int>(first) + k; });
}

}  // namespace

SlidingLoads::SlidingLoads(const Exprs& roots, const std::vector<Store>& stores, size_t axis,
                           int width)
    : width_(width) {
  std::vector<std::pair<Buffer, Linear>> rows;
  int64_t loads = 0;
  for (const Expr& node : post_order(roots, false)) {
    if (node->op != Op::Load || !(node->axes >> axis)) continue;
    ++loads;
    const auto strided = as_strided(node, axis);
    if (node->guarded || !strided || strided->stride != 1 ||
        width * size_of(node->dtype) != passes::kCacheLine ||
        std::ranges::count(stores, node->buffer, &Store::buffer))
      continue;
    Linear row = address(node);
    const int64_t offset = std::exchange(row.constant, 0);
    auto has_room = [&](size_t k) {
      const auto& known = windows_[k].loads;
      return std::max(offset, known.rbegin()->first) - std::min(offset, known.begin()->first) <
             width;
    };
    size_t k = 0;
    while (k < rows.size() && (rows[k] != std::pair(node->buffer, row) || !has_room(k))) ++k;
    if (k == rows.size()) rows.emplace_back(node->buffer, row), windows_.emplace_back();
    windows_[k].loads.emplace(offset, node);
  }
  // With two loads, at least one of which is likely to be aligned, there is little to save.
  std::erase_if(windows_, [](const Window& window) { return window.loads.size() < 3; });
  if (windows_.size() > kMostWindows || cost(roots) > kCostPerLoad * loads) windows_.clear();
}

void SlidingLoads::open(Writer& writer, Lanes& lanes) {
  for (auto& [loads, previous] : windows_) {
    // Only its last lanes are used, and those are the first of the hindmost load.
    const Value hindmost = lanes(loads.begin()->second);
    const int64_t span = loads.rbegin()->first - loads.begin()->first;
    previous = writer.stack_slot(hindmost.type());
    writer.store(lanes_from(writer, span, hindmost, hindmost), previous);
  }
}

void SlidingLoads::advance(Writer& writer, Lanes& lanes) const {
  for (const auto& [loads, previous] : windows_) {
    const auto& [front, foremost] = *loads.rbegin();
    const Value now = lanes(foremost), before = writer.load(previous, now.dtype, width_);
    writer.store(now, previous);
    for (const auto& [offset, load] : loads) {
      if (offset == front) continue;
      lanes.bind(load, lanes_from(writer, width_ - front + offset, before, now));
    }
  }
}

}  // namespace pyad::codegen
