#pragma once

#include "codegen/target.h"
#include "passes/plan_memory.h"

namespace pyad::codegen {

/// LLVM IR text that defines `pyad_entry_0`, `pyad_entry_1`, ..., as `runtime::Program::Entry`.
/// It holds no address and none of the user's text, and is the same on every run.
/// With `compact`, each transcendental function is written once, and each kernel has one body.
///
/// Expects: the output of `passes::optimise`, and its plan.
[[nodiscard]] std::string emit_module(const ir::Function& function, const passes::MemoryPlan& plan,
                                      const Target& target, bool compact);

}  // namespace pyad::codegen
