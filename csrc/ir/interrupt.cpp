#include "ir/interrupt.h"

#include <utility>

namespace pyad::ir {
namespace {

constexpr unsigned kPollsPerCheck = 512;

thread_local struct {
  void (*check)() = nullptr;
  unsigned polls = 0;
} interrupts;

}  // namespace

InterruptScope::InterruptScope(void (*check)()) : outer_(std::exchange(interrupts.check, check)) {}

InterruptScope::~InterruptScope() { interrupts.check = outer_; }

void poll_interrupt() {
  const auto check = interrupts.check;
  if (!check || ++interrupts.polls % kPollsPerCheck != 0) return;
  const InterruptScope suspended(nullptr);  // a signal handler may use the core too
  check();
}

}  // namespace pyad::ir
