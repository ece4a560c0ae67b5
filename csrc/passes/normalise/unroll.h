#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Unrolls loops of one trip, and scalar loops of a few (`for k in range(3)`).
/// The indices that this makes constant let short axes be split.
void unroll_short_loops(ir::Function& function);

}  // namespace pyad::passes
