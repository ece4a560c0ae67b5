#pragma once

// Structural sparsity: which elements of the results can depend on which elements of the inputs,
// along the path that one run takes.

#include "ir/statement.h"

namespace pyad::autodiff {

/// Compressed rows, with the columns of each in order.
struct Pattern {
  std::vector<int64_t> row_starts{0}, columns;
};

/// A function that records dependences as it runs, and how to read them once it has run once.
struct PatternProbe {
  ir::Function function;
  /// Rows are the elements of the results `of`, and columns those of the inputs `wrt`, in C order.
  std::function<Pattern()> pattern;
};

[[nodiscard]] PatternProbe probe_pattern(ir::Function function, const std::vector<size_t>& wrt,
                                         const std::vector<size_t>& of);

/// Appends a uint64 result: a hash of the branches, trip counts and computed indices that decide
/// the pattern. Two runs with one fingerprint have one pattern.
[[nodiscard]] ir::Function add_fingerprint(ir::Function function, const std::vector<size_t>& wrt,
                                           const std::vector<size_t>& of);

/// A colour for each column, such that no row has two columns of one colour. Greedy, in order.
[[nodiscard]] std::vector<int64_t> colour_columns(const Pattern& pattern, int64_t column_count);

}  // namespace pyad::autodiff
