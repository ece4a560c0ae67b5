#pragma once

// Sparse LU factors of `shift - J` for one real and one complex shift at once, as the Newton
// iteration of a Radau step needs them. The pivots are the diagonal, in a fixed order, so nothing
// is searched for or allocated. Where that is unstable the iteration fails, and the shorter step
// that follows makes the diagonal dominant.
//
// `pattern` describes the factors of an n-by-n matrix. It holds, one after another: n; the rows in
// the order of elimination; where each row's entries start, and where the last one's end; where
// each row's diagonal entry is; and each entry's column. A row's entries are in the order of
// elimination too. Fill-in that the pattern lacks is dropped.

#include <cstdint>

namespace pyad::runtime {

/// A number of the real system, and one of the complex system.
struct RealAndComplex {
  double real, re, im;
};

/// `jacobian` and `factors` have an element for each entry, and `work` one for each row.
void factor_shifted(const int32_t* pattern, const RealAndComplex* shifts, const double* jacobian,
                    RealAndComplex* factors, RealAndComplex* work);

struct ShiftedSolve {
  enum Kind : int64_t { Both, Adjoint, RealOnly };

  Kind kind;
  int64_t count;  ///< of right sides
};

/// Solves in place. `x` has the shape `[3, count, n]`, with a plane for each member of
/// `RealAndComplex`, or for `RealOnly` just the first plane.
void solve_shifted(const int32_t* pattern, const RealAndComplex* factors, const ShiftedSolve* solve,
                   double* x);

}  // namespace pyad::runtime
