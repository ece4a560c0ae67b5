#include "runtime/shifted_lu.h"

#include <algorithm>
#include <cmath>

namespace pyad::runtime {
namespace {

using Number = RealAndComplex;

Number operator*(const Number& a, const Number& b) {
  return {a.real * b.real, a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

double operator*(const Number& a, double b) { return a.real * b; }

Number operator-(const Number& a, const Number& b) {
  return {a.real - b.real, a.re - b.re, a.im - b.im};
}

Number conjugate(const Number& a) { return {a.real, a.re, -a.im}; }

Number reciprocal(const Number& a) {
  const double scale = 1 / std::max(std::abs(a.re), std::abs(a.im));  // or squares may overflow
  const double re = a.re * scale, im = a.im * scale, factor = scale / (re * re + im * im);
  return {1 / a.real, re * factor, -im * factor};
}

struct Rows {
  explicit Rows(const int32_t* pattern)
      : n(*pattern),
        order(pattern + 1),
        starts(order + n),
        diagonals(starts + n + 1),
        columns(diagonals + n) {}

  int64_t n;
  const int32_t *order, *starts, *diagonals, *columns;
};

struct RealPlane {
  double* x;

  double get(int64_t k) const { return x[k]; }
  void set(int64_t k, double value) const { x[k] = value; }
};

struct AllPlanes {
  double *real, *re, *im;

  Number get(int64_t k) const { return {real[k], re[k], im[k]}; }
  void set(int64_t k, const Number& value) const {
    real[k] = value.real, re[k] = value.re, im[k] = value.im;
  }
};

/// Each row waits for the one before it, so the right sides, which don't, are the inner loop.
void substitute(const Rows& rows, const Number* factors, int64_t size, auto x) {
  auto remainder = [&](int64_t side, int32_t row, int32_t begin, int32_t end) {
    auto left = x.get(side + row);
    for (int32_t k = begin; k < end; ++k) left = left - factors[k] * x.get(side + rows.columns[k]);
    return left;
  };
  for (int64_t i = 0; i < rows.n; ++i) {
    const int32_t row = rows.order[i];
    for (int64_t side = 0; side < size; side += rows.n)
      x.set(side + row, remainder(side, row, rows.starts[row], rows.diagonals[row]));
  }
  for (int64_t i = rows.n; i-- > 0;) {
    const int32_t row = rows.order[i], diagonal = rows.diagonals[row];
    for (int64_t side = 0; side < size; side += rows.n)
      x.set(side + row,
            factors[diagonal] * remainder(side, row, diagonal + 1, rows.starts[row + 1]));
  }
}

void substitute_adjoint(const Rows& rows, const Number* factors, int64_t size, AllPlanes x) {
  auto spread = [&](int64_t side, const Number& found, int32_t begin, int32_t end) {
    for (int32_t k = begin; k < end; ++k) {
      const int64_t at = side + rows.columns[k];
      x.set(at, x.get(at) - conjugate(factors[k]) * found);
    }
  };
  for (int64_t side = 0; side < size; side += rows.n) {
    for (int64_t i = 0; i < rows.n; ++i) {
      const int32_t row = rows.order[i], diagonal = rows.diagonals[row];
      const Number found = conjugate(factors[diagonal]) * x.get(side + row);
      x.set(side + row, found);
      spread(side, found, diagonal + 1, rows.starts[row + 1]);
    }
    for (int64_t i = rows.n; i-- > 0;) {
      const int32_t row = rows.order[i];
      spread(side, x.get(side + row), rows.starts[row], rows.diagonals[row]);
    }
  }
}

}  // namespace

// L has a unit diagonal, and the diagonal entries hold the reciprocals of U's.
void factor_shifted(const int32_t* pattern, const Number* shifts, const double* jacobian,
                    Number* factors, Number* work) {
  const Rows rows(pattern);
  const int32_t* columns = rows.columns;
  std::fill_n(work, rows.n, Number{});
  for (int64_t i = 0; i < rows.n; ++i) {
    const int32_t row = rows.order[i], begin = rows.starts[row], end = rows.starts[row + 1];
    const int32_t diagonal = rows.diagonals[row];
    for (int32_t k = begin; k < end; ++k) work[columns[k]] = {-jacobian[k], -jacobian[k], 0};
    work[row] = *shifts - Number{jacobian[diagonal], jacobian[diagonal], 0};
    for (int32_t k = begin; k < diagonal; ++k) {
      const int32_t pivot = rows.diagonals[columns[k]], last = rows.starts[columns[k] + 1];
      const Number multiplier = factors[k] = work[columns[k]] * factors[pivot];
      for (int32_t j = pivot + 1; j < last; ++j)
        work[columns[j]] = work[columns[j]] - multiplier * factors[j];
    }
    factors[diagonal] = reciprocal(work[row]);
    for (int32_t k = diagonal + 1; k < end; ++k) factors[k] = work[columns[k]];
  }
}

void solve_shifted(const int32_t* pattern, const Number* factors, const ShiftedSolve* solve,
                   double* x) {
  const Rows rows(pattern);
  const int64_t size = solve->count * rows.n;
  if (solve->kind == ShiftedSolve::RealOnly) return substitute(rows, factors, size, RealPlane{x});
  const AllPlanes planes{x, x + size, x + 2 * size};
  if (solve->kind == ShiftedSolve::Adjoint) return substitute_adjoint(rows, factors, size, planes);
  substitute(rows, factors, size, planes);
}

}  // namespace pyad::runtime
