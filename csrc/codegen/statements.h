#pragma once

#include <unordered_set>

#include "codegen/kernel.h"
#include "codegen/pieces.h"

namespace pyad::codegen {

/// What the pieces of one program share.
struct ProgramContext {
  const passes::MemoryPlan& plan;
  const Partition& partition;
  ModuleText& module;
  std::unordered_map<const ir::Assign*, KernelCall> kernels;
  /// Emits the pieces, and returns the name of an array with the function and the table of each.
  std::function<std::string(const std::vector<Piece>&)> schedule;
  int64_t next_call_site = 0;
  std::unordered_set<const ir::Assign*> needless;  ///< zero fills that the next kernel overwrites
  std::unordered_map<const ir::Loop*, int64_t> trip_fuel;  ///< of the loops that poll
};

/// A function that runs scalar code and control flow, and calls kernels. It returns a status.
struct PieceCode {
  std::string text;  ///< from the parameter list on; with marked constants, if it may share
  size_t alias_tags;
  bool has_loop;
};

/// Whether the statement is on arrays, and is more than a copy or a zero fill of one run of memory.
[[nodiscard]] bool needs_kernel(const ir::Assign& assign);

[[nodiscard]] PieceCode emit_piece(const Piece& piece, bool is_entry, ProgramContext& context);

}  // namespace pyad::codegen
