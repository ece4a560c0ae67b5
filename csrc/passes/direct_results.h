#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// A smaller result is copied in less time than it takes to find that it need not be.
inline constexpr int64_t kLeastDirectBytes = 1 << 14;

/// A result that a run of every entry, once, can leave in memory of the caller's choice. The arena
/// still has room for it, for the calls that offer none.
struct DirectResult {
  /// The buffer to point at that memory. It is the result itself, unless Moves pass the memory on.
  ir::Buffer origin;
  /// Whether machine code writes the memory only once nothing can stop the run: no check, routine,
  /// growing tape or poll for Ctrl-C.
  bool is_written_late = false;
  int64_t first_write = 0;  ///< counted in the entries' own statements
  /// The inputs that the first write reads only at the element that it writes.
  ir::BufferSet pointwise_inputs;
};

/// Which results need no copy out of the arena.
///
/// It leaves out those that kernels sweep many times, as the state of a long loop: the copy is then
/// a small part of the work, and the arena's alignment is worth more.
///
/// Expects: the output of `optimise`, which must outlive it.
class DirectResults {
 public:
  DirectResults() = default;
  DirectResults(const ir::Function& function, int64_t least_bytes);

  /// Null for a result that is always copied.
  [[nodiscard]] const DirectResult* find(size_t result) const {
    return results_[result].origin ? &results_[result] : nullptr;
  }

  /// Whether the result's memory may be that of `input`, whose every element it replaces.
  [[nodiscard]] bool can_replace(const DirectResult& result, const ir::Buffer& input) const;

  /// The buffers of a kernel that `can_replace` allows to be the same memory.
  [[nodiscard]] ir::BufferSet aliases_in(const ir::Assign& kernel) const;

 private:
  std::vector<DirectResult> results_;
  ir::BufferMap<int64_t> last_reads_;  ///< of the inputs
  /// By target, and not by statement: machine code is made from a copy of the function.
  ir::BufferMap<ir::BufferSet> aliases_;
};

}  // namespace pyad::passes
