#pragma once

// How the trips of a loop reach its arrays, which says whether its work can be done for all of
// them at once.

#include "passes/batch/widen.h"

namespace pyad::passes {

/// A load or a store in the body of a loop.
struct TripAccess {
  ir::Expr element;
  ir::Domain domain;
  bool is_store;
};

[[nodiscard]] bool mentions(const ir::Expr& e, const ir::BufferSet& buffers);

/// Whether the access is in range at every point, by its indices and the extents alone.
[[nodiscard]] bool stays_inside(const ir::Expr& access, const ir::Domain& domain);

/// Whether a new array may hold `size` elements for each of `trips`, beside one of `largest` that
/// the loop uses already. No checkpoint could save that memory.
[[nodiscard]] bool may_hold(int64_t trips, int64_t size, int64_t largest);

/// Whether some dimension of an array gives each trip elements of its own, and the trips read no
/// others but those that none of them writes. `written` is all that the body changes.
[[nodiscard]] bool is_partitioned(std::span<const TripAccess> accesses, const ir::Loop& loop,
                                  const ir::BufferSet& written);

/// The place in which the array statements of `body` would run faster than in their loop, if any.
///
/// Last, if they walk down columns that lie side by side from trip to trip. First, if most of their
/// work multiplies one matrix by a vector for each trip, which is then a product of matrices.
[[nodiscard]] std::optional<MemberAxis> choose_trip_axis(const ir::Block& body,
                                                         const ir::Buffer& counter,
                                                         const ir::BufferSet& varying,
                                                         const ir::BufferSet& temporaries);

}  // namespace pyad::passes
