#pragma once

// The arithmetic of the routines in `compressed_rows.h`.

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace pyad::ir {

/// The arrays of a `CompressedRows`.
struct SparsePattern {
  const int64_t* starts;
  const int32_t *columns, *bands;
};

struct SparsePlan {
  enum Kind : int64_t { Plain, Transposed, Sampled };

  Kind kind;
  int64_t height;  ///< of the sparse matrix
  int64_t width;   ///< of the dense ones
  int64_t result_size;
  int64_t has_strong_zeros;
  int64_t is_single;  ///< whether the numbers are floats, or else doubles
};

/// A row's sum is one chain of additions, so this many are run side by side.
inline constexpr int64_t kRowsAtOnce = 4;

template <class T>
struct SparseProduct {
  SparsePattern pattern;
  const T* __restrict values;
  const T* __restrict x;
  T* __restrict y;
  int64_t height, width;
  bool has_strong_zeros;

  [[nodiscard]] T term(T a, T b) const {
    return has_strong_zeros && (a == 0 || b == 0) ? 0 : a * b;
  }

  /// `to += factor * from`. A finite factor other than zero needs no test for strong zeros.
  void add_scaled(T* __restrict to, T factor, const T* __restrict from, int64_t n) const {
    if (!has_strong_zeros || (factor != 0 && std::isfinite(factor))) {
      for (int64_t k = 0; k < n; ++k) to[k] += factor * from[k];
    } else if (factor != 0) {
      for (int64_t k = 0; k < n; ++k) to[k] += term(factor, from[k]);
    }
  }

  /// Adds a row's terms from entry `k` on to `sum`, which has those before it.
  void finish_row(int64_t row, int64_t k, T sum) const {
    const int64_t end = pattern.starts[row + 1];
    for (; k < end; ++k) sum += values[k] * x[pattern.columns[k]];
    if (has_strong_zeros && std::isnan(sum)) {
      sum = y[row];
      for (k = pattern.starts[row]; k < end; ++k) sum += term(values[k], x[pattern.columns[k]]);
    }
    y[row] = sum;
  }

  void gather() const {
    int64_t row = 0;
    for (; row + kRowsAtOnce <= height; row += kRowsAtOnce) {
      const int64_t* starts = &pattern.starts[row];
      const int32_t* bands = &pattern.bands[row];
      int64_t shared = starts[1] - starts[0];
      bool is_banded = true;
      T sums[kRowsAtOnce];
      for (int64_t r = 0; r < kRowsAtOnce; ++r) {
        shared = std::min(shared, starts[r + 1] - starts[r]);
        is_banded &= bands[r] >= 0;
        sums[r] = y[row + r];
      }
      auto add_shared = [&](auto column) {
        for (int64_t k = 0; k < shared; ++k) {
          for (int64_t r = 0; r < kRowsAtOnce; ++r)
            sums[r] += values[starts[r] + k] * x[column(r, k)];
        }
      };
      if (is_banded) {
        add_shared([&](int64_t r, int64_t k) { return bands[r] + k; });
      } else {
        add_shared([&](int64_t r, int64_t k) { return pattern.columns[starts[r] + k]; });
      }
      for (int64_t r = 0; r < kRowsAtOnce; ++r) finish_row(row + r, starts[r] + shared, sums[r]);
    }
    for (; row < height; ++row) finish_row(row, pattern.starts[row], y[row]);
  }

  void scatter() const {
    for (int64_t row = 0; row < height; ++row) {
      const int64_t begin = pattern.starts[row], end = pattern.starts[row + 1];
      const T factor = x[row];
      if (pattern.bands[row] >= 0) {
        add_scaled(y + pattern.bands[row], factor, values + begin, end - begin);
      } else if (factor != 0 && std::isfinite(factor)) {
        for (int64_t k = begin; k < end; ++k) y[pattern.columns[k]] += factor * values[k];
      } else {
        for (int64_t k = begin; k < end; ++k) y[pattern.columns[k]] += term(factor, values[k]);
      }
    }
  }

  void run(bool is_transposed) const {
    if (width == 1) return is_transposed ? scatter() : gather();
    for (int64_t row = 0; row < height; ++row) {
      for (int64_t k = pattern.starts[row]; k < pattern.starts[row + 1]; ++k) {
        int64_t to = row, from = pattern.columns[k];
        if (is_transposed) std::swap(to, from);
        add_scaled(y + to * width, values[k], x + from * width, width);
      }
    }
  }
};

#if defined(__GNUC__) && defined(__x86_64__)
template <class T>
[[gnu::target("avx2"), gnu::flatten]] void run_with_avx2(SparseProduct<T> product,
                                                         bool is_transposed) {
  product.run(is_transposed);
}
#endif

template <class T>
void multiply_sparse(const SparsePlan& plan, SparsePattern pattern, void* const* data) {
  const bool is_transposed = plan.kind == SparsePlan::Transposed;
  auto input = [&](size_t k) { return static_cast<const T*>(data[k]); };
  T* y = static_cast<T*>(data[3]);
  std::copy_n(input(2), plan.result_size, y);
  const SparseProduct<T> product{
      pattern, input(0), input(1), y, plan.height, plan.width, plan.has_strong_zeros != 0};
#if defined(__GNUC__) && defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) return run_with_avx2(product, is_transposed);
#endif
  product.run(is_transposed);
}

template <class T>
void add_samples(const SparsePlan& plan, SparsePattern pattern, void* const* data) {
  auto input = [&](size_t k) { return static_cast<const T*>(data[k]); };
  const T* __restrict values = input(0), * __restrict u = input(1), * __restrict v = input(2);
  T* __restrict sums = static_cast<T*>(data[3]);
  const int32_t* columns = pattern.columns;
  for (int64_t row = 0; row < plan.height; ++row) {
    const int64_t begin = pattern.starts[row], end = pattern.starts[row + 1];
    const T factor = u[row];
    if (factor == 0 || !std::isfinite(factor)) {
      for (int64_t k = begin; k < end; ++k)
        sums[k] = values[k] + (factor == 0 || v[columns[k]] == 0 ? 0 : factor * v[columns[k]]);
    } else if (const int64_t band = pattern.bands[row]; band >= 0) {
      for (int64_t k = begin; k < end; ++k) sums[k] = values[k] + factor * v[band + k - begin];
    } else {
      for (int64_t k = begin; k < end; ++k) sums[k] = values[k] + factor * v[columns[k]];
    }
  }
}

/// `data` has the routine's three inputs, then its output.
inline void run_sparse(const SparsePlan& plan, SparsePattern pattern, void* const* data) {
  if (plan.kind == SparsePlan::Sampled)
    return (plan.is_single ? add_samples<float> : add_samples<double>)(plan, pattern, data);
  (plan.is_single ? multiply_sparse<float> : multiply_sparse<double>)(plan, pattern, data);
}

}  // namespace pyad::ir
