#pragma once

#include "ir/statement.h"

namespace pyad::ir {

/// An earlier statement of the same block that must run first.
struct Dependence {
  size_t on;
  /// The two have one domain, and only equal points (or sums into one place) are ordered, so one
  /// loop can run both.
  bool is_pointwise;
};

/// For each statement, what it depends on, by regions of buffers. Some may be listed twice, and
/// some only through others. A buffer with very many regions is now and then taken whole, which
/// keeps the work linear.
[[nodiscard]] std::vector<std::vector<Dependence>> find_dependences(
    std::span<const Statement> block);

}  // namespace pyad::ir
