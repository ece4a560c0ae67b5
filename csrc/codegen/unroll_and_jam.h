#pragma once

#include "ir/statement.h"

namespace pyad::codegen {

/// Has each light kernel that reduces a matrix take several rows at a time.
///
/// A sum along a row waits for its own last addition, and a sum down the columns loads and stores
/// its totals for every row. With rows side by side, the first kind overlap and the second stay in
/// a register. Rows that are left over get a statement of their own. Every primal sum keeps its
/// order.
///
/// Expects: planned memory. The stores that this leaves no longer show that they fill a buffer.
[[nodiscard]] ir::Function unroll_and_jam(ir::Function function);

}  // namespace pyad::codegen
