#pragma once

#include <functional>

#include "ir/statement.h"

namespace pyad::ir {

/// Whether a buffer's present contents can still reach a result or an effect.
using IsLive = std::function<bool(const Buffer&)>;

/// Removes the stores, statements and loops whose writes are not live.
///
/// If given, `visit` is called on each simple statement that stays, with what is live after it.
void remove_dead_code(Function& function,
                      const std::function<void(Statement&, const IsLive&)>& visit = {});

/// For each arm and loop body, the buffers that it writes and that are live on the path past it.
///
/// It knows a block by the address of its statements, so the block may be moved but not copied.
class SkippedWrites {
 public:
  /// Also removes the dead code, whose reads don't count.
  explicit SkippedWrites(Function& function);

  const BufferSet& operator[](const Block& block) const;

 private:
  std::unordered_map<const Statement*, BufferSet> by_block_;
};

}  // namespace pyad::ir
