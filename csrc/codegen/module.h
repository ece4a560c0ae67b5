#pragma once

#include "codegen/target.h"
#include "passes/plan_memory.h"

namespace pyad::codegen {

/// The most operations that a block has before it is cut into functions. The other limits on the
/// size of what LLVM is given are multiples of it.
inline constexpr int64_t kPieceSize = 2000;

/// LLVM IR text that compiles by itself, in a fraction of a second.
struct Module {
  std::string text;
  bool is_optimised;  ///< whether LLVM's optimisations are worth their time
};

/// Modules that, linked together, define `pyad_entry_0`, `pyad_entry_1`, ..., as
/// `runtime::Program::Entry`. They hold no address and none of the user's text, and are the same on
/// every run.
///
/// Expects: the output of `passes::optimise`, and its plan.
[[nodiscard]] std::vector<Module> emit_modules(const ir::Function& function,
                                               const passes::MemoryPlan& plan, const Target& target,
                                               int64_t piece_size);

/// The same functions, as the text of one module.
[[nodiscard]] std::string emit_module(const ir::Function& function, const passes::MemoryPlan& plan,
                                      const Target& target, int64_t piece_size);

}  // namespace pyad::codegen
