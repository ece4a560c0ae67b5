#pragma once

// LLVM's time grows faster than the length of a function, so long blocks are cut into pieces, and
// each piece is a function. Registers pass between pieces through the arena.

#include "ir/walk.h"
#include "passes/plan_memory.h"

namespace pyad::codegen {

/// An entry, or a part of one.
struct Piece {
  std::span<const ir::Statement> statements;
  std::vector<Piece> parts;  ///< that an entry calls in place of its statements, if it is cut
  bool is_in_loop = false;
  /// The registers that no other piece uses, and that carry nothing from one of its runs to
  /// another.
  ir::BufferSet locals;
  /// Those of `locals` that are set once, before any use, and whose address is never taken.
  ir::BufferSet values;
};

class Partition {
 public:
  /// A block of more than `max_size` operations is cut. Where it repeats itself, the cuts tend to
  /// as well, so that pieces can share code.
  Partition(const ir::Function& function, const passes::MemoryPlan& plan, int64_t max_size);

  [[nodiscard]] const std::vector<Piece>& entries() const { return entries_; }

  /// Whether the code in loops, or all code, is too long to give each piece the fastest function of
  /// its own, which is up to twice as fast as a compact one that it shares.
  [[nodiscard]] bool is_long(bool in_loops) const;

  /// The pieces to call in place of the body of a loop or branch. Null if it stays where it is.
  [[nodiscard]] const std::vector<Piece>* parts_of(const ir::Block& block) const {
    const auto found = cuts_.find(&block);
    return found == cuts_.end() ? nullptr : &found->second;
  }

  /// Calls `on_statement` on each statement in the piece's own code, at any depth, and `on_part` on
  /// each piece that this code calls.
  void walk(const Piece& piece, const std::function<void(const ir::Statement&)>& on_statement,
            const std::function<void(const Piece&)>& on_part) const;

 private:
  void count(const ir::Block& block, bool is_in_loop);
  int64_t cut(const ir::Block& block, bool is_in_loop);
  void find_locals(const ir::Function& function, const passes::MemoryPlan& plan);

  const int64_t max_size_;
  int64_t statements_ = 0, statements_in_loops_ = 0;
  std::vector<Piece> entries_;
  std::unordered_map<const ir::Block*, std::vector<Piece>> cuts_;
};

}  // namespace pyad::codegen
