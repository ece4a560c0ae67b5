#pragma once

// How the trips of a loop reach its arrays, which says whether and how to raise it.

#include "ir/statement.h"

namespace pyad::passes {

/// A load or a store in the body of a loop.
struct TripAccess {
  ir::Expr element;
  ir::Domain domain;
  bool is_store;
};

[[nodiscard]] bool mentions(const ir::Expr& e, const ir::BufferSet& buffers);

/// Whether some dimension of an array gives each trip elements of its own, and the trips read no
/// others but those that none of them writes. `written` is all that the body changes.
[[nodiscard]] bool is_partitioned(std::span<const TripAccess> accesses, const ir::Loop& loop,
                                  const ir::BufferSet& written);

/// Where the trips of a raised loop go among the axes of its statements and temporaries.
enum class TripAxis : uint8_t { First, Last };

/// The place in which the array statements of `body` would run faster than in their loop, if any.
///
/// Last, if they walk down columns that lie side by side from trip to trip. First, if most of their
/// work multiplies one matrix by a vector for each trip, which is then a product of matrices.
[[nodiscard]] std::optional<TripAxis> choose_trip_axis(const ir::Block& body,
                                                       const ir::Buffer& counter,
                                                       const ir::BufferSet& varying,
                                                       const ir::BufferSet& temporaries);

}  // namespace pyad::passes
