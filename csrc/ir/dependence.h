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

/// For each statement, what it depends on, by regions of buffers. Some may be listed twice.
[[nodiscard]] std::vector<std::vector<Dependence>> find_dependences(
    std::span<const Statement> block);

}  // namespace pyad::ir
