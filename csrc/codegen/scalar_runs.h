#pragma once

// Scalar code that tests each `mul0` for a NaN is a branch for each product. Those take more time
// than the arithmetic, and keep LLVM from fusing a product with its sum, and from holding in a
// register the element that a recurrence passes to its next trip. A run of statements is therefore
// computed with plain products and tested once, as a kernel's vector is.

#include "ir/statement.h"

namespace pyad::codegen {

/// Consecutive scalar statements, as stores whose reads all precede their writes.
struct ScalarRun {
  size_t length = 0;  ///< in statements
  ir::Exprs targets;
  ir::Exprs plain;   ///< the value of each, with plain products
  ir::Exprs strong;  ///< and with `mul0`s that need no branch, if that differs
  ir::Exprs tested;  ///< if none of these is a NaN, `plain` is right
};

/// The run that `statements` begin with. It is empty unless the first is a store of a cotangent.
[[nodiscard]] ScalarRun leading_run(std::span<const ir::Statement> statements);

}  // namespace pyad::codegen
