#pragma once

#include "codegen/lanes.h"

namespace pyad::codegen {

/// Computes the first square roots and quotients of a loop's body one vector ahead of the rest, if
/// that pays. They take dozens of cycles, and all that waits for them fills a processor's queues,
/// which keeps the next vector's from starting.
///
/// Expects: whole vectors, and no hazard, so that no store changes what the next
/// vector reads.
class LookAhead {
 public:
  LookAhead(Writer& writer, Lanes& lanes, const ir::Exprs& roots, size_t axis, int width);

  /// Computes the values of the vector at `first`.
  void start(const Value& first);

  /// Binds the values of the vector at `first`, and starts the next, or the last before `end`.
  void advance(const Value& first, const Value& end);

 private:
  Writer& w_;
  Lanes& lanes_;
  const int width_;
  std::vector<std::pair<ir::Expr, std::string>> slots_;
};

}  // namespace pyad::codegen
