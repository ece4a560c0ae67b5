#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Has integer registers that hold the same value be one register.
///
/// Each mention of `a[start[i]:start[i + 1]]` works out its own ends and length. Once those are
/// shared, statements over that slice have equal domains, and so can be inlined and fused.
void share_indices(ir::Function& function);

}  // namespace pyad::passes
