#pragma once

#include "ir/statement.h"

namespace pyad::autodiff {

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
