#pragma once

// The arithmetic of `revolve.h`, which a program does as it runs.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

namespace pyad::autodiff {

/// The least r for which C(s + r, r) reaches `segments`, and C(s + r - 1, r - 1).
inline std::pair<int64_t, double> binomial_rank(int64_t segments, int64_t s) {
  if (s == 1 && segments > 2) return {segments - 1, static_cast<double>(segments - 1)};
  double below = 1;
  for (int64_t r = 1;; ++r) {
    const double reach = below * static_cast<double>(s + r) / static_cast<double>(r);
    if (reach >= static_cast<double>(segments)) return {r, below};
    below = reach;
  }
}

/// Where to store the next checkpoint, going from one at `segment` towards `end`; or `end`.
inline int64_t next_checkpoint(int64_t segment, int64_t end, int64_t free) {
  const int64_t left = end - segment, s = free + 1;
  if (free < 1 || left < 2) return end;
  const auto [r, below] = binomial_rank(left, s);
  // What is skipped has one repeat fewer to spend, and what follows has one checkpoint fewer.
  const double following = below * static_cast<double>(s) / static_cast<double>(s + r - 1);
  const int64_t skipped = std::llround(std::min(below, static_cast<double>(left) - following));
  return segment + std::clamp<int64_t>(skipped, 1, left - 1);
}

}  // namespace pyad::autodiff
