#pragma once

#include "ir/statement.h"
#include "passes/schedule/caches.h"

namespace pyad::passes {

/// Gives a large array of a grid's interior the grid's own length of row, so that kernels over the
/// grid reach it in aligned vectors, and store to it with no mask.
///
/// Expects: the output of `align_domains`. No later pass may need to know that a store defines
/// such an array, for none writes all of its padding.
void pad_rows(ir::Function& function, const Caches& caches);

}  // namespace pyad::passes
