#pragma once

// A loop that reads much of an array and changes little of it, as a factorisation in place does,
// would save nearly the same contents on every trip. It saves only what it overwrites instead, and
// the reverse sweep undoes those writes, one by one, in a copy of the array as the loop left it.

#include <map>

#include "ir/statement.h"

namespace pyad::autodiff {

/// Counts of elements, for each buffer, over one run of each loop.
class Traffic {
 public:
  /// The trips that a loop is counted as making.
  [[nodiscard]] static double trips_of(const ir::Buffer& counter);

  /// Counts a statement inside the loops of `counters`, outermost first.
  void add(const std::vector<ir::Buffer>& counters, const ir::Buffer& buffer, int64_t elements);

  [[nodiscard]] const std::map<ir::Buffer, double>& in(const ir::Buffer& counter) const;

 private:
  ir::BufferMap<std::map<ir::Buffer, double>> counts_;
};

/// The buffers to undo in each loop, by its counter.
using UndoChoice = ir::BufferMap<ir::BufferSet>;

/// Picks the outermost loops where undoing is much less work than the saves that were `taped`.
[[nodiscard]] UndoChoice choose_undos(const ir::Function& function, const Traffic& taped);

class UndoLog {
 public:
  /// Adds to `function` a copy of what each chosen store overwrites, and of what its loop leaves.
  UndoLog(ir::Function& function, const UndoChoice& choice);

  /// An array that a loop's reverse rolls back.
  struct Rollback {
    ir::Buffer original;
    ir::Buffer at_exit;  ///< a forward temporary; null for a loop that is run again
    ir::Buffer rolled;
  };

  [[nodiscard]] std::span<const Rollback> rollbacks(const ir::Loop& loop) const;

  /// Whether the reverse of a loop or branch has writes to undo.
  [[nodiscard]] bool has_work_in(const ir::Statement& statement) const;

  /// Has `step`, the reverse of the plain statement at `p`, first undo that statement's write and
  /// then read the `rolled` copies.
  static void adapt(ir::Block& step, const ir::Block& forward, size_t p,
                    const ir::BufferMap<ir::Buffer>& rolled);

 private:
  void log_writes(ir::Block& block, const UndoChoice& choice, const ir::BufferSet& undone);

  ir::BufferMap<std::vector<Rollback>> rollbacks_;
  ir::BufferSet overwritten_;  ///< the temporaries that hold what stores replace
};

}  // namespace pyad::autodiff
