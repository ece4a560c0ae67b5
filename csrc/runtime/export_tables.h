#pragma once

#include "runtime/prepared_call.h"
#include "runtime/signature_tables.h"

namespace pyad::runtime {

/// A copy of `function` in which each routine that has a replacement for export is that.
[[nodiscard]] ir::Function with_exportable_routines(ir::Function function);

/// Whether a library can run this routine.
[[nodiscard]] bool is_exportable(const ir::Routine& routine);

/// LLVM IR text that defines `@executable`, the `exported::Executable` of a program whose routines
/// are all exportable. It copies each input that has no slot, and holds no address.
[[nodiscard]] std::string export_tables(const Program& program, const RouteTables& routes,
                                        const SignatureTables& signature, size_t tape_bytes);

}  // namespace pyad::runtime
