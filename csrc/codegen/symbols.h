#pragma once

// The names by which generated code calls the runtime. It holds no addresses, so it can be cached.

#include <string>

#include "ir/op.h"

namespace pyad::codegen {

inline constexpr const char* kCallSymbol = "pyad_call";  ///< (frame, site, operands) -> status
inline constexpr const char* kGrowSymbol =
    "pyad_grow";  ///< (frame, tape, rows, row bytes) -> status
inline constexpr const char* kPollSymbol = "pyad_poll";  ///< (frame) -> status
/// `runtime::run_in_parallel`
inline constexpr const char* kParallelSymbol = "pyad_run_in_parallel";

/// An `ir::BlockFunction`.
[[nodiscard]] inline std::string op_symbol(ir::Op op, ir::DType dtype) {
  return "pyad_" + std::string(ir::info(op).name) + "_" + std::string(ir::name(dtype));
}

}  // namespace pyad::codegen
