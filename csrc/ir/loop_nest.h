#pragma once

#include "ir/statement.h"

namespace pyad::ir {

/// The same hazard-free Assign, with its axes in the order that a backend should loop over them.
/// Adjacent axes that walk memory as one are merged, and the last is the best one to vectorise.
[[nodiscard]] Assign as_loop_nest(Assign assign);

/// The same Assign, with adjacent axes that walk memory as one merged. It has at least one axis.
[[nodiscard]] Assign with_merged_axes(Assign assign);

/// The same Assign, with axis `k` moved to the end.
[[nodiscard]] Assign with_axis_last(Assign assign, size_t k);

/// Whether several points set one element, so that their order matters.
[[nodiscard]] bool keeps_last_writer(const Assign& assign);

/// Up to this stride, a vector's elements are loaded with all that lies between them, and picked
/// out by shuffles.
inline constexpr int64_t kLongestRecord = 32;

/// An address as `start + stride * axis`, where `start` doesn't depend on that axis.
struct Strided {
  Expr start;
  int64_t stride;
};

[[nodiscard]] std::optional<Strided> as_strided(const Expr& load, size_t axis);

/// The targets of an Assign, and every load that it evaluates for each point.
[[nodiscard]] Exprs accesses(const Assign& assign);

}  // namespace pyad::ir
