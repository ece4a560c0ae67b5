#include "passes/normalise/unroll.h"

#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

constexpr int64_t kMaxUnrolledTrips = 4, kMaxUnrolledStatements = 64;

/// The trips of a loop that is worth unrolling.
std::optional<int64_t> short_trips(const Statement& statement) {
  const auto* loop = statement.as<Loop>();
  if (!loop || loop->running) return std::nullopt;
  const auto trips = constant_value<int64_t>(loop->count);
  if (!trips || *trips <= 1) return trips;
  int64_t statements = 0;
  bool is_scalar = true;  // copies of array code only cost compile time
  for (const Statement& inner : loop->body) {
    for_each_nested(inner, [&](const Statement& s) {
      ++statements;
      is_scalar &= s.as<Assign>() ? s.as<Assign>()->domain.empty() : !s.as<Loop>();
    });
  }
  const bool is_short =
      *trips <= kMaxUnrolledTrips && *trips * statements <= kMaxUnrolledStatements;
  return is_short && is_scalar ? trips : std::nullopt;
}

}  // namespace

void unroll_short_loops(Function& function) {
  for_each_block_upward(function, [](Block& block) {
    if (std::ranges::none_of(block, is_compound)) return;
    for (Statement& statement : std::exchange(block, {})) {
      if (const auto trips = short_trips(statement)) {
        const Loop& loop = *statement.as<Loop>();
        for (int64_t k = 0; k < *trips; ++k)
          append(block, body_at(loop, integer(loop.reversed ? *trips - 1 - k : k)));
      } else {
        block.push_back(std::move(statement));
      }
    }
  });
}

}  // namespace pyad::passes
