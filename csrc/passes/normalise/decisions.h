#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// The float buffers whose last bits may decide a comparison, a rounding or an index.
///
/// A value that an elementary function has changed is left out, since those round differently from
/// NumPy's anyway. So is one that comes from a loop's state and is added into it: a force that
/// moves a particle decides nothing by its rounding, though the particle is tested against a wall.
[[nodiscard]] ir::BufferSet decisive_buffers(const ir::Function& function);

}  // namespace pyad::passes
