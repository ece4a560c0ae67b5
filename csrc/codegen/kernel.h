#pragma once

#include "codegen/lanes.h"
#include "ir/statement.h"

namespace pyad::codegen {

/// A function that runs one array statement in explicit vectors with masked edges.
///
/// Its text names no buffer, and its constants are marked, so that statements which differ only in
/// those share one function. For a statement in parts, the last two arguments are the range of
/// axis 0 to run.
struct Kernel {
  std::string text;                   ///< from the parameter list on
  std::vector<ir::Buffer> pointers;   ///< the first arguments
  std::vector<ir::Buffer> registers;  ///< the next, passed by value
};

/// How a statement calls the function of its kernel's family.
struct KernelCall {
  std::string name;
  std::string task;  ///< for a statement in parts
  // The arguments, in order.
  Arguments constants;
  std::vector<ir::Buffer> pointers, registers;
};

/// Whether the statement has so few points that LLVM may put its kernel in the caller.
[[nodiscard]] bool is_inlined(const ir::Assign& assign);

/// Lists in `kernel` what it must be given to run `nest`, and returns the text of its parameters.
/// `pointers` and `lanes` learn their names.
[[nodiscard]] std::string declare_parameters(const ir::Assign& nest, const ir::BufferSet& aliases,
                                             Kernel& kernel, Lanes::Pointers& pointers,
                                             Lanes& lanes);

/// A target among `aliases` may be the very memory of an input among them, which is read pointwise.
[[nodiscard]] Kernel emit_kernel(const ir::Assign& assign, const ir::BufferSet& aliases,
                                 ModuleText& module, Style style);

/// A task for `runtime::run_in_parallel` that runs one part of the statement. Its context is the
/// arguments of `call`, as `Writer::pack` leaves them.
[[nodiscard]] std::string emit_task(const ir::Assign& assign, const KernelCall& call,
                                    ModuleText& module);

}  // namespace pyad::codegen
