#pragma once

// Which loops to checkpoint, and how. Such a loop becomes one over segments of equal length. Its
// reverse tapes one segment at a time, which it reaches from a checkpoint: see `revolve.h`.

#include "ir/statement.h"

namespace pyad::autodiff {

struct Schedule {
  int64_t length = 0;  ///< of a segment, in trips
  int64_t checkpoints = 0;
};

struct Checkpointing {
  /// The bytes to aim for, in tapes and checkpoints. With 0, the least that a bounded number of
  /// repeats allows. With none, nothing is checkpointed.
  std::optional<int64_t> budget;
  /// Which loops of run-time length to split. The tapes of the others grow.
  enum class Open { None, Outermost, All } open_loops = Open::None;
  /// If not empty, just the loops with these counters are split, and to run only once more.
  ir::BufferSet only;
  /// If set, the schedule of every loop that has a tape, whatever that saves. For tests.
  Schedule forced;
  /// No adjoint will be taken of the result, so more of its tapes may grow: see `mine_strips`.
  bool is_final = false;
};

/// Splits loops into segments. `plain_adjoint` is the adjoint of the function as it stands, which
/// shows what each loop saves.
void split_into_segments(ir::Function& function, const ir::Function& plain_adjoint,
                         const Checkpointing& checkpointing);

/// The loop over the trips of a segment, in a loop that has checkpoints.
[[nodiscard]] ir::Loop& segment_of(ir::Loop& loop);

/// What one trip of a loop saves and costs. An inner loop of run-time length is guessed at.
struct TapedLoop {
  ir::Buffer counter;
  std::optional<int64_t> trips;
  double bytes = 0;
  double work = 0;  ///< in additions of one lane of a vector; infinite if it calls a routine
};

/// The outermost loops of an adjoint's forward entry that save anything.
[[nodiscard]] std::vector<TapedLoop> taped_loops(const ir::Function& adjoint);

}  // namespace pyad::autodiff
