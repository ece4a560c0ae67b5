#pragma once

// Binomial checkpointing, after Griewank and Walther's "revolve". With s checkpoints, C(s + r, r)
// segments can be reversed while none is run more than r times to reach a later one. The schedule
// is worked out as the program runs, so the code is the same for any s, r and number of segments.

#include "ir/statement.h"

namespace pyad::autodiff {

/// The r above: the most times that one of `segments` is run without a tape, the first included.
[[nodiscard]] int64_t repeats(int64_t segments, int64_t checkpoints);

/// The runs of segments without a tape, in all.
[[nodiscard]] double untaped_runs(int64_t segments, int64_t checkpoints);

/// The code that keeps the checkpoints of one loop over segments.
class CheckpointStack {
 public:
  /// The forward sweep fills the stack of a loop that `runs_once`. A loop inside another has only
  /// its first state saved, like any other residual, and its reverse begins by running it again.
  CheckpointStack(const ir::Loop& loop, const ir::BufferSet& state, bool runs_once,
                  ir::SourceLine source);

  /// Adds what the forward sweep does, to the loop and `before` it.
  void fill(ir::Loop& loop, ir::Block& before) const;

  /// What goes before the reverse loop, over `count` segments.
  [[nodiscard]] ir::Block open(const ir::Expr& count) const;

  /// Sets `copies` to the state at the start of the present segment. `rerun` is the loop, on those.
  [[nodiscard]] ir::Block restore(const ir::BufferMap<ir::Buffer>& copies,
                                  const ir::Loop& rerun) const;

 private:
  [[nodiscard]] ir::Block store(const ir::Expr& row, const ir::BufferMap<ir::Buffer>& copies) const;
  [[nodiscard]] ir::Block push(const ir::Buffer& depth, const ir::Expr& segment,
                               const ir::BufferMap<ir::Buffer>& copies) const;
  [[nodiscard]] ir::Block schedule(const ir::Buffer& next, const ir::Buffer& depth,
                                   const ir::Expr& segment, const ir::Expr& end) const;

  int64_t capacity_;
  bool runs_once_, may_stop_early_;
  bool holds_all_;  ///< row k is the start of segment k, and the reverse sweep only reads
  ir::SourceLine source_;
  std::vector<std::pair<ir::Buffer, ir::Buffer>> rows_;  ///< each buffer, and its checkpoints
  ir::Buffer segments_;                                  ///< at whose start each row was stored
  ir::Buffer depth_;
  /// How many of the forward sweep's rows the reverse one has not overwritten. The first always
  /// stays, so the reverse sweep can run again.
  ir::Buffer intact_;
};

}  // namespace pyad::autodiff
