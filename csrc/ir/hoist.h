#pragma once

#include "ir/statement.h"

namespace pyad::ir {

struct Hoisted {
  Block statements;
  /// Each new buffer, and the larger one that it holds a part of.
  std::vector<std::pair<Buffer, Buffer>> parts;
};

/// Takes out of `block` the work that doesn't depend on the buffers `variant`, to run before it.
///
/// That includes each read of a small part of a large array. A function that reads `forcing[t]`
/// then has one row as its input, and its pullback gives one row, and not all of `forcing`.
[[nodiscard]] Hoisted hoist_invariants(Block& block, BufferSet variant);

}  // namespace pyad::ir
