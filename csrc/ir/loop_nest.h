#pragma once

#include "ir/statement.h"

namespace pyad::ir {

/// The same hazard-free Assign, with its axes in the order that a backend should loop over them.
/// Adjacent axes that walk memory as one are merged, and the last is the best one to vectorise.
[[nodiscard]] Assign as_loop_nest(Assign assign);

/// An address as `start + stride * axis`, where `start` doesn't depend on that axis.
struct Strided {
  Expr start;
  int64_t stride;
};

[[nodiscard]] std::optional<Strided> as_strided(const Expr& load, size_t axis);

/// The targets of an Assign, and every load that it evaluates for each point.
[[nodiscard]] Exprs accesses(const Assign& assign);

}  // namespace pyad::ir
