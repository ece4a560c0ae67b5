#pragma once

#include "codegen/writer.h"
#include "ir/statement.h"

namespace pyad::codegen {

/// A function that runs one array statement in explicit vectors with masked edges.
///
/// Its text names no buffer, so statements that differ only in their buffers share one function.
/// For a statement in parts, the last two arguments are the range of axis 0 to run.
struct Kernel {
  std::string text;                   ///< from the parameter list on
  std::vector<ir::Buffer> pointers;   ///< the first arguments
  std::vector<ir::Buffer> registers;  ///< the next, passed by value
};

[[nodiscard]] Kernel emit_kernel(const ir::Assign& assign, ModuleText& module);

/// A task for `runtime::run_in_parallel` that runs one part of the kernel called `name`. Its
/// context is the kernel's pointers and registers, as `Writer::pack` leaves them.
[[nodiscard]] std::string emit_task(const ir::Assign& assign, const Kernel& kernel,
                                    const std::string& name, ModuleText& module);

}  // namespace pyad::codegen
