#pragma once

// Whether the trips of a loop can sweep their arrays together, each some rows behind the last.
//
// A *field* is an array that the loop writes, and that its kernels sweep along axis 0. Each point
// of a statement that touches a field has a position, and reaches only rows at fixed distances from
// it. That point of trip `t` is due at `position + lag + t * skew`. Lags and skew are chosen so
// that of two accesses to one row, the later is never due before the earlier.
//
// If the loop rolls its fields, their rows form a ring. Each sweep then goes round once from the
// row `lag + t * skew`, and the rows before that count as coming after the last.

#include "ir/statement.h"

namespace pyad::passes {

struct SkewedStatement {
  ir::Statement statement;
  /// `axis(0)` for a kernel that sweeps. Else it is a row that no trip changes, such as that of a
  /// source or a wall, and all of the statement runs at once.
  ir::Expr position;
  int64_t positions;  ///< it is never negative, and is less than this
  int64_t lag = 0;

  [[nodiscard]] bool sweeps() const { return position->axes != 0; }
};

/// A loop's body in three parts. Any number of trips may run all their `before`s, then their
/// `sweep`s in the order that they are due, ties in their own order, and then all their `after`s.
struct Skewing {
  ir::Block before;  ///< what no field affects, with every Check
  std::vector<SkewedStatement> sweep;
  ir::Block after;  ///< what depends on sums over fields
  /// The registers that pass from one part to a later one. Each trip needs its own.
  std::vector<ir::Buffer> handed_on;
  int64_t skew = 0;
  int64_t ring = 0;  ///< its rows, if there is one. No statement has more positions
};

/// Finds the least skew, if one of at most `max_skew` will do. It and the lags are multiples of
/// `unit`. Only sums of cotangents change their order.
///
/// Expects: kernels with no hazards and no parts, and Checks. `counter` is the loop's.
[[nodiscard]] std::optional<Skewing> find_skewing(ir::Block body, const ir::Buffer& counter,
                                                  int64_t max_skew, int64_t unit);

}  // namespace pyad::passes
