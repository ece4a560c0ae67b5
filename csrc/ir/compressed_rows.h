#pragma once

#include "ir/statement.h"

namespace pyad::ir {

/// Where the entries of a sparse matrix are, row by row, as in the CSR format.
struct CompressedRows {
  std::vector<int64_t> starts;  ///< of each row's entries, and then their number
  std::vector<int32_t> columns;
  /// For each row whose columns are consecutive, as in a band, the first of them. Otherwise -1.
  std::vector<int32_t> bands;

  /// From the row and the column of each entry. Rows must not decrease.
  CompressedRows(std::span<const int64_t> rows, std::span<const int64_t> columns);
};

/// A routine from `(values, x, y)` to `y + A @ x`, or `y + A.T @ x`, all dense. `x` and `y` are
/// matrices. Each element gets its terms in the order of the entries, and so rounds as in SciPy.
///
/// With `has_strong_zeros`, the terms are `Mul0`s.
[[nodiscard]] Routine sparse_product(std::shared_ptr<const CompressedRows> pattern,
                                     bool is_transposed, bool has_strong_zeros);

/// A routine from `(values, u, v)` to `values + mul0(u[row], v[column])` at each entry: the outer
/// product of two vectors, sampled at the pattern. The cotangent of a product's `values` is such.
[[nodiscard]] Routine sampled_product(std::shared_ptr<const CompressedRows> pattern);

}  // namespace pyad::ir
