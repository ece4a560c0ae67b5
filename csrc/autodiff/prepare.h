#pragma once

#include "ir/statement.h"

namespace pyad::autodiff {

/// The registers that count the trips of a loop that may stop early.
struct Trips {
  ir::Buffer so_far;  ///< set by the loop
  ir::Buffer total;   ///< set once, after it
};

/// Adds to the forward sweep the values that its reverse will want to read, and that it would not
/// otherwise hold in a buffer of their own. Returns the trip registers, by loop counter.
[[nodiscard]] ir::BufferMap<Trips> prepare_for_reverse(ir::Function& function);

}  // namespace pyad::autodiff
