#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Splitting a small array into scalars suits a compiler, and only slows everything before it.
enum class SmallArrays { Keep, Split };

/// Splits buffers along short dimensions, and unrolls the statements that run along those.
///
/// `x[n, 3]` becomes three vectors, and `f[9, nx, ny]` nine fields. The pieces are contiguous, fuse
/// over one domain, and are analysed apart: `old, now, new = work` gives three separate buffers.
///
/// Expects: no hazards.
void split_short_axes(ir::Function& function, SmallArrays small_arrays);

}  // namespace pyad::passes
