#pragma once

// Residuals: what the reverse sweep reads of the forward one, and how it gets it.
//
// The adjoint transform writes each statement's reverse code as if the forward buffers still held
// what they held at that statement. Block by block, from the inside out, each such read is then
//   - left alone, if nothing overwrites the buffer afterwards;
//   - passed to the enclosing block, if that can save it for less;
//   - recomputed from other values; or
//   - saved to a tape, with a row for each trip of the loops around it.
// A minimum cut chooses between the last two. The tape is only ever read, so the sweep can repeat.
// A number that one trip leaves and the next one reads has one tape for both uses.

#include "autodiff/undo.h"
#include "ir/use_def.h"

namespace pyad::autodiff {

/// Where a block sits among the loops around it.
struct Scope {
  const ir::Loop* loop = nullptr;    ///< the loop whose body it is, if any
  std::vector<ir::Buffer> counters;  ///< of all the loops around it
  ir::BufferMap<ir::Buffer> rolled;  ///< the copies in which those loops undo their writes
  bool is_top = true;
  size_t top_position = 0;  ///< of the entry's statement that holds it

  ir::Shape rows;  ///< the leading dimensions of its tapes
  ir::Exprs forward_row, reverse_row;
  std::vector<ir::Buffer>* growing_tapes =
      nullptr;  ///< collects them, if the first of `rows` grows
};

class Residuals {
 public:
  Residuals(const ir::Block& forward_entry, const ir::UseDef& use_def);

  /// Inserts saves into `forward`, and joins `steps`, the reverse code of each of its statements,
  /// into the block's reverse. Blocks inside those statements must have been done already.
  [[nodiscard]] ir::Block resolve(ir::Block& forward, std::vector<ir::Block> steps,
                                  const Scope& scope);

  /// Call this once, on the finished reverse entry.
  void finish(ir::Block& reverse_entry) const;

  /// Stands for a buffer's contents at the end of the forward sweep, and so hides the read from
  /// enclosing blocks.
  ir::Buffer final_contents(const ir::Buffer& buffer);

  /// The elements that each loop saves of each buffer.
  [[nodiscard]] const Traffic& traffic() const { return traffic_; }

 private:
  class BlockResiduals;

  const ir::UseDef& use_def_;
  ir::BufferMap<size_t> last_top_write_;  ///< holds every buffer that the forward sweep writes
  ir::BufferMap<ir::Buffer> placeholders_, originals_;
  Traffic traffic_;
};

}  // namespace pyad::autodiff
