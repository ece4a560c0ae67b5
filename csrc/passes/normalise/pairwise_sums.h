#pragma once

// Sums in NumPy's order, of numbers or of expressions.

#include <algorithm>
#include <cstdint>

namespace pyad::passes {

/// The sum of `term(first)` and the `count - 1` after it, in the order of NumPy's pairwise loop.
template <class T>
T pairwise_sum(const auto& term, int64_t first, int64_t count) {
  constexpr int64_t kLanes = 8, kBlock = 128;
  if (count > kBlock) {
    const int64_t half = count / 2 / kLanes * kLanes;
    return pairwise_sum<T>(term, first, half) + pairwise_sum<T>(term, first + half, count - half);
  }
  T total = term(first);
  int64_t done = 1;
  if (count >= kLanes) {
    T lane[kLanes];
    for (int64_t k = 0; k < kLanes; ++k) lane[k] = term(first + k);
    for (done = kLanes; done + kLanes <= count; done += kLanes) {
      for (int64_t k = 0; k < kLanes; ++k) lane[k] = lane[k] + term(first + done + k);
    }
    total =
        ((lane[0] + lane[1]) + (lane[2] + lane[3])) + ((lane[4] + lane[5]) + (lane[6] + lane[7]));
  }
  for (; done < count; ++done) total = total + term(first + done);
  return total;
}

template <class T>
T sum_in_runs(T total, const auto& term, int64_t count, int64_t run) {
  for (int64_t first = 0; first < count; first += run)
    total = total + pairwise_sum<T>(term, first, std::min(run, count - first));
  return total;
}

/// Each of the `rows` sums has `count` terms, of which each `run` in a row are summed pairwise.
struct RowSums {
  int64_t rows, count, run;
  int64_t is_single;  ///< whether the numbers are floats, or else doubles
};

/// `data` is (starts, terms, sums), or with flags (starts, terms, whether each is one, sums, work
/// space). All are dense.
inline void sum_rows(const RowSums& plan, void* const* data, bool has_flags) {
  auto sum_as = [&]<class T>(T) {
    for (int64_t row = 0; row < plan.rows; ++row) {
      const T* terms = static_cast<const T*>(data[1]) + row * plan.count;
      int64_t length = plan.count;
      if (has_flags) {
        const bool* is_term = static_cast<const bool*>(data[2]) + row * plan.count;
        T* packed = static_cast<T*>(data[4]);
        length = 0;
        for (int64_t k = 0; k < plan.count; ++k) packed[length] = terms[k], length += is_term[k];
        terms = packed;
      }
      static_cast<T*>(data[2 + has_flags])[row] = sum_in_runs(
          static_cast<const T*>(data[0])[row], [=](int64_t k) { return terms[k]; }, length,
          plan.run);
    }
  };
  plan.is_single ? sum_as(0.f) : sum_as(0.);
}

}  // namespace pyad::passes
