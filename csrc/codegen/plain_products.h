#pragma once

#include "ir/expr.h"

namespace pyad::codegen {

/// Whether a NaN in operand `k`, wherever that operand matters, makes an ordinary `node` a NaN.
[[nodiscard]] bool passes_nan(const ir::Expr& node, size_t k);

/// `roots` with ordinary products in place of the `mul0`s that vary along `axis`, or of all if
/// there is none, wherever a NaN from one would reach its root.
///
/// The two products differ only where the ordinary one is a NaN. So a root that comes out as a
/// number is right, at the cost of one test in place of two for each product.
[[nodiscard]] ir::Exprs with_plain_products(const ir::Exprs& roots, std::optional<size_t> axis);

}  // namespace pyad::codegen
