#pragma once

// Matrix products in general: `c[batch, rows, columns] += a[batch, rows, summed] * b[batch, summed,
// columns]`, where each role has any number of axes, in any order.

#include "ir/statement.h"

namespace pyad::ir {

/// A sum of products, with the role of each axis of its domain.
struct Contraction {
  using Axes = std::vector<size_t>;

  Expr a, b, c;
  Op multiply;  ///< Product, Multiply or Mul0
  bool is_negated = false;
  Axes batch, rows, columns, summed;
};

/// `target += term` over `domain`, if the term is a product with work enough along rows, columns
/// and summed axes to repay a tile of sums in registers. Its factors may be any expressions.
[[nodiscard]] std::optional<Contraction> as_contraction(const Domain& domain, const Expr& target,
                                                        const Expr& term);

/// The statement as a *tiled product*: a contraction whose operands are all evenly strided.
/// Generated code has a kernel of its own for these, so passes keep them in this form.
[[nodiscard]] std::optional<Contraction> as_tiled_product(const Assign& assign);

/// Whether `e` is an unguarded load that takes equal steps along each axis.
[[nodiscard]] bool is_evenly_strided(const Expr& e);

/// The number of points that these axes of `domain` have room for.
[[nodiscard]] int64_t point_count(const Domain& domain, const Contraction::Axes& axes);

/// Whether the store sets to zero all of a buffer, to each element of which `product` adds one sum.
[[nodiscard]] bool clears_target_of(const Store& store, const Domain& domain,
                                    const Assign& product);

}  // namespace pyad::ir
