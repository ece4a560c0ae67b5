#pragma once

#include "ir/statement.h"

namespace pyad::autodiff {

struct Checkpointing {
  /// How many times the steps of a long loop may be run again. With `levels` of 1, the tape of
  /// n steps shrinks to about 2 sqrt(n) states; with 2, to 3 cbrt(n); and so on.
  int levels = 0;
  /// The bytes to aim for. This sets the segments of loops whose length isn't known yet.
  int64_t budget = 0;
  /// No adjoint will be taken of the result, so more of its tapes may grow: see `mine_strips`.
  bool is_final = false;
};

/// Splits the loops with large tapes into nested equal segments, marked to be run again in reverse.
///
/// `plain_adjoint` is the adjoint of this function as it stands, which shows what each loop saves.
void split_into_segments(ir::Function& function, const ir::Function& plain_adjoint,
                         const Checkpointing& checkpointing);

/// What effects (random draws, clocks) returned in the forward sweep, for reruns to read.
class EffectLog {
 public:
  /// Adds the statements that record the outputs of effects inside rerun loops.
  explicit EffectLog(ir::Function& function);

  /// Turns a copy of such a loop into one that reads the log and has no effects.
  /// `settled` gives the name by which the reverse sweep reads a finished forward buffer.
  void replay(ir::Statement& loop,
              const std::function<ir::Buffer(const ir::Buffer&)>& settled) const;

 private:
  void record(ir::Block& block, bool is_rerun, ir::Block& setup);

  ir::BufferSet logs_;
};

}  // namespace pyad::autodiff
