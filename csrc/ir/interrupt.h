#pragma once

// Ctrl-C in a long pass. Every pass builds expressions or walks statements, and both of those poll,
// so only a loop that does neither needs a poll of its own.

namespace pyad::ir {

/// While it lives, this thread's polls call `check` now and then, which stops the work by throwing.
class InterruptScope {
 public:
  /// A null `check` suspends the scope around this one.
  explicit InterruptScope(void (*check)());
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  void (*outer_)();
};

/// Cheap enough for an inner loop. Never call it with a lock held.
void poll_interrupt();

}  // namespace pyad::ir
