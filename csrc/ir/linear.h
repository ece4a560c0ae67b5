#pragma once

#include "ir/expr.h"

namespace pyad::ir {

/// An int64 expression as `constant + sum(factor * atom)`, where an atom is an axis or anything
/// else that is not linear. Index arithmetic is always rebuilt from this form, so equal sums are
/// equal expressions.
struct Linear {
  struct Term {
    Expr atom;
    int64_t factor;
    bool operator==(const Term&) const = default;
  };

  int64_t constant = 0;
  std::vector<Term> terms;  ///< in canonical order, with the axes last

  Linear() = default;
  explicit Linear(const Expr& e);

  [[nodiscard]] Expr expr() const;
  [[nodiscard]] Bounds bounds() const;
  [[nodiscard]] int64_t factor_of(const Expr& atom) const;

  /// The terms whose atom satisfies `keep`, with no constant.
  [[nodiscard]] Linear only(auto keep) const {
    Linear part;
    for (const Term& term : terms) {
      if (keep(term.atom)) part.terms.push_back(term);
    }
    return part;
  }

  /// The one term that depends on axes, if that is a bare axis.
  [[nodiscard]] const Term* sole_axis() const;

  bool operator==(const Linear&) const = default;
  friend Linear operator+(Linear a, const Linear& b);
  friend Linear operator*(Linear a, int64_t factor);
  friend Linear operator-(Linear a, const Linear& b) { return std::move(a) + b * -1; }

 private:
  void add(const Expr& e, int64_t factor);
};

/// A load's distance from the first element of its buffer, in elements.
[[nodiscard]] Linear address(const Expr& load);

}  // namespace pyad::ir
