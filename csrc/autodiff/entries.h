#pragma once

// The entries of a sparse Jacobian in one run, for elementwise work, stencils and gathers.
//
// An element of a tangent is then a short sum of terms, each a partial times the tangent of one
// input element. Which element that is follows from the indices alone. So the program computes only
// the partials, of which many are constants, and needs no sweep for each colour.

#include "ir/statement.h"

namespace pyad::autodiff {

struct EntryFunctions {
  /// In place of the tangents it gives the partials, of which the first is a zero. Flattened and
  /// joined, they hold every entry of the Jacobian, or else terms that add up to it.
  ir::Function partials;
  /// Gives two int64 arrays for each term: its flat position in the dense Jacobian, which is
  /// negative where there is no such term, and its position in the partials.
  ir::Function places;
};

/// Whether a derivative passes through a call. A rule's indices are in no fingerprint.
[[nodiscard]] bool differentiates_a_call(const ir::Function& function,
                                         const std::vector<size_t>& wrt,
                                         const std::vector<size_t>& of);

/// For a tangent function, whose last `inputs` and last `results` are the tangents. There are none
/// if it has an effect, or if tangents meet a loop, a branch, a call or a sum along an axis.
[[nodiscard]] std::optional<EntryFunctions> entry_functions(ir::Function tangent, size_t inputs,
                                                            size_t results);

}  // namespace pyad::autodiff
