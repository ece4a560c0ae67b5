#pragma once

#include <chrono>

#include "ir/statement.h"

namespace pyad::passes {

enum class Sweep : uint8_t { Forward, Reverse, Recomputed };

/// The seconds of one run of a function that has timers, by source line.
struct Timers {
  struct Share {
    ir::SourceLine source;
    Sweep sweep;
    double amount;
  };
  /// The statements between two readings of the clock. The amounts of its shares add up to 1.
  struct Span {
    std::vector<Share> shares;
    double seconds = 0;
  };

  std::vector<Span> spans;
  std::chrono::steady_clock::time_point last_reading;
};

/// Has a scheduled function read the clock between its statements. No kernel changes.
///
/// Statements too brief to time, and loops over such, share the time of their span by their cost.
/// A kernel's operations go to those of its lines that had them in `unoptimised`.
[[nodiscard]] std::shared_ptr<Timers> add_timers(ir::Function& function,
                                                 const ir::Function& unoptimised);

}  // namespace pyad::passes
