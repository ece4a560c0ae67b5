#pragma once

#include <cstdint>

namespace pyad::runtime {

/// Transforms along the middle axis of dense arrays of shape `[outer, length, inner]`.
struct FourierPlan {
  enum Kind : int64_t { Complex, FromReal, ToReal };

  Kind kind;
  int64_t points;  ///< a product of 2s, 3s and 5s; even unless the kind is `Complex`
  int64_t outer, inner;
  int64_t is_single;  ///< whether the numbers are floats, or else doubles
};

/// The most that a vector of `fourier` holds.
inline constexpr int64_t kFourierVectorBytes = 32;

/// A batch of fast Fourier transforms, one in each lane of the processor's widest vectors.
///
/// Real and imaginary parts are separate arrays, and real data leaves its `imag` unused. `Complex`
/// and `FromReal` go forward, and `ToReal` backward; swapping the parts on both sides makes
/// `Complex` go backward too. `roots` has the two parts of `exp(-2 pi i k / points)` for each `k`
/// below `points`. `work` has room for `4 * (points + 1)` vectors. Nothing is allocated.
void fourier(const FourierPlan* plan, const void* roots, const void* scale, const void* real,
             const void* imag, void* new_real, void* new_imag, void* work);

}  // namespace pyad::runtime
