#pragma once

#include "ir/statement.h"

namespace pyad::ir {

/// Where one buffer is used in a function.
struct Usage {
  int reads = 0;   ///< statements that read it; being a result counts as one
  int writes = 0;  ///< stores and other statements that change it
  /// The innermost block that holds every use. Null if it outlives an entry.
  const Block* home = nullptr;
  /// Whether its first use replaces it whole, directly in `home`: no value flows in or out.
  bool is_scoped = false;

  /// Of a ragged buffer, the domain of the store that first sets it.
  Domain extents;

  /// A scoped buffer that keeps the one value that it is given.
  [[nodiscard]] bool is_temporary() const { return is_scoped && writes == 1; }
};

/// The usage of every buffer. It names blocks by address, so a pass that holds one must edit
/// inner blocks in place before it moves the statements around them.
class UseDef {
 public:
  explicit UseDef(const Function& function);

  /// Buffers made since the analysis count as used nowhere, and as not scoped.
  const Usage& operator[](const Buffer& buffer) const;

  /// The buffers that `loop` writes, and whose values may pass between trips or beyond it.
  [[nodiscard]] BufferSet state_of(const Statement& loop) const;

 private:
  struct Record : Usage {
    int64_t first_time = -1, last_read_time = -1;
    const Block* defined_in = nullptr;
  };

  void visit(const Block& block);
  Record& touch(const Buffer& buffer);

  BufferMap<Record> records_;
  std::vector<std::pair<const Block*, int64_t>> open_;  ///< with the time that each began
  int64_t time_ = 0;
};

}  // namespace pyad::ir
