#pragma once

#include "codegen/writer.h"
#include "ir/statement.h"

namespace pyad::codegen {

/// A function that runs one array statement in explicit vectors with masked edges.
///
/// Its text names no buffer, so statements that differ only in their buffers share one function.
struct Kernel {
  std::string text;                   ///< from the parameter list on
  std::vector<ir::Buffer> pointers;   ///< the first arguments
  std::vector<ir::Buffer> registers;  ///< the rest, passed by value
};

[[nodiscard]] Kernel emit_kernel(const ir::Assign& assign, ModuleText& module);

}  // namespace pyad::codegen
