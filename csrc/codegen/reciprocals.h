#pragma once

#include "ir/expr.h"

namespace pyad::codegen {

struct SharedReciprocals {
  ir::Exprs roots;
  ir::Expr is_accurate;  ///< where this is false, `roots` must not be used
};

/// `roots` with one division for all the quotients by `b` and by its factors, among those that vary
/// along `axis` and serve only to scale derivatives: `a / b` is `a * (1 / b)`, and if `b` is
/// `u * v`, then `1 / u` is `v * (1 / b)`.
///
/// That changes only the rounding of derivatives, so long as `b` and `1 / b` are normal numbers.
[[nodiscard]] SharedReciprocals share_reciprocals(const ir::Exprs& roots, size_t axis);

}  // namespace pyad::codegen
