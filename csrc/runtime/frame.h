#pragma once

#include <exception>

#include "ir/statement.h"
#include "pyad.h"
#include "runtime/allocation.h"
#include "runtime/warnings.h"

namespace pyad::runtime {

/// The growing tapes have reached `Frame::tape_limit`.
class TapeLimitReached : public std::exception {
 public:
  [[nodiscard]] const char* what() const noexcept override {
    return "the tapes outgrew their limit";
  }
};

/// A Call, with all that is known before it runs.
struct CallSite {
  CallSite(const ir::Call& call, const ir::SourceLine& source);

  std::shared_ptr<const ir::Routine> routine;
  std::vector<ir::Operand> layouts;
  size_t input_count;
  Warning warning;
};

/// The state of a run, and the services that both backends call. No exception may cross generated
/// code, so these keep it in `pending` and return PYAD_RAISED.
class Frame {
 public:
  std::vector<void*> pointers;  ///< by buffer number
  std::vector<int64_t> rows;    ///< that each growing tape has room for
  std::span<const CallSite> call_sites;
  std::function<void()> check_interrupt;  ///< throws to stop the run
  std::exception_ptr pending;
  Warnings warnings;
  int64_t tape_limit = std::numeric_limits<int64_t>::max();  ///< in bytes, for all growing tapes

  void resize(size_t buffers);
  int64_t call(const CallSite& site, void* const* data) noexcept;
  int64_t grow(size_t tape, int64_t wanted_rows, int64_t row_bytes) noexcept;
  int64_t poll() noexcept;

  [[nodiscard]] int64_t tape_bytes() const;

  /// Rethrows and clears `pending`, if it is set.
  void raise_pending();

 private:
  int64_t guarded(auto&& action) noexcept;

  std::vector<Allocation> tapes_;
};

}  // namespace pyad::runtime
