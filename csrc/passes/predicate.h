#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// The same scalar code with no If: both arms run, and selects keep the effects of the right one.
///
/// Gives nothing if an arm holds a loop or a call, or might index out of range where it isn't
/// taken. `is_internal(register, branch)` says whether nothing outside that If reads the register.
[[nodiscard]] std::optional<ir::Block> predicate(
    const ir::Block& block,
    const std::function<bool(const ir::Buffer&, const ir::Statement&)>& is_internal);

/// The registers whose values on entry to a block of scalar code it may read.
[[nodiscard]] ir::BufferSet exposed_registers(const ir::Block& block);

}  // namespace pyad::passes
