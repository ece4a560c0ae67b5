// Which of many arrays share an element, without a test of each pair.

#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "runtime/call_api.h"

namespace pyad::runtime {

/// Whether two arrays share an element.
[[nodiscard]] inline bool overlap(const pyad_array& a, const pyad_array& b, pyad_shares shares) {
  if (std::max(a.low, b.low) >= std::min(a.high, b.high)) return false;
  return !a.identity || !b.identity || shares(&a, &b);
}

/// The `index` of two claims. The first of them is exclusive.
struct Clash {
  size_t exclusive, other;
};

/// Two claims of different groups that share an element, and of which one is exclusive.
///
/// It sorts the claims by address, and tests only those whose spans meet. Where many do, as with
/// the columns or the tiles of a matrix, it sorts those again by address modulo a stride. That
/// takes about n log n steps, unless no stride parts the arrays. It reorders `claims`, and
/// allocates nothing.
[[nodiscard]] std::optional<Clash> find_clash(std::span<pyad_claim> claims, pyad_shares shares);

}  // namespace pyad::runtime
