#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// The same code with no If: both arms run, and selects keep the effects of the right one.
///
/// Gives nothing if an arm holds more than scalar code, or might index out of range where it isn't
/// taken. `is_internal(register, branch)` says whether nothing outside that If reads the register.
[[nodiscard]] std::optional<ir::Block> predicate(
    const ir::Block& block,
    const std::function<bool(const ir::Buffer&, const ir::Statement&)>& is_internal);

/// The buffers whose values on entry to a block with no calls it may read.
[[nodiscard]] ir::BufferSet exposed_buffers(const ir::Block& block);

}  // namespace pyad::passes
