#include "passes/polling.h"

#include "ir/walk.h"

namespace pyad::passes {

using namespace ir;

bool polls(const Loop& loop) {
  return std::ranges::any_of(loop.body, is_compound) ||
         element_count({loop.index->bounds.length(), fuel_for(loop.body)}) >= kFuel / 16;
}

int64_t fuel_for(const Block& block) {
  constexpr int64_t kCallFuel = kFuel / 64;
  int64_t total = 1;
  for (const Statement& statement : block) {
    if (const auto* assign = statement.as<Assign>()) {
      total += std::min(point_count(assign->domain), kFuel) * std::ssize(assign->stores);
    } else if (const auto* loop = statement.as<Loop>()) {
      if (!polls(*loop)) total += loop->index->bounds.length() * fuel_for(loop->body);
    } else {
      total += statement.as<Call>() ? kCallFuel : 0;
      for_each_block(statement, [&](const Block& inner) { total += fuel_for(inner); });
    }
  }
  return std::min(total, kFuel);
}

}  // namespace pyad::passes
