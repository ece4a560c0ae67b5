#include "ir/compressed_rows.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace pyad::ir {
namespace {

/// A row's sum is one chain of additions, so this many are run side by side.
constexpr int64_t kRowsAtOnce = 4;
constexpr int64_t kShortestBand = 8;

template <class T>
struct SparseProduct {
  const CompressedRows& pattern;
  const T* __restrict values;
  const T* __restrict x;
  T* __restrict y;
  int64_t width;
  bool has_strong_zeros;

  [[nodiscard]] int64_t height() const { return std::ssize(pattern.bands); }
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
    for (; row + kRowsAtOnce <= height(); row += kRowsAtOnce) {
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
    for (; row < height(); ++row) finish_row(row, pattern.starts[row], y[row]);
  }

  void scatter() const {
    for (int64_t row = 0; row < height(); ++row) {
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
    for (int64_t row = 0; row < height(); ++row) {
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
void multiply(const CompressedRows& pattern, const Shape& shape, void* const* data,
              bool is_transposed, bool has_strong_zeros) {
  auto input = [&](size_t k) { return static_cast<const T*>(data[k]); };
  T* y = static_cast<T*>(data[3]);
  std::copy_n(input(2), element_count(shape), y);
  const SparseProduct<T> product{pattern, input(0), input(1), y, shape[1], has_strong_zeros};
#if defined(__GNUC__) && defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) return run_with_avx2(product, is_transposed);
#endif
  product.run(is_transposed);
}

template <class T>
void add_samples(const CompressedRows& pattern, void* const* data) {
  auto input = [&](size_t k) { return static_cast<const T*>(data[k]); };
  const T* __restrict values = input(0), * __restrict u = input(1), * __restrict v = input(2);
  T* __restrict sums = static_cast<T*>(data[3]);
  const int32_t* columns = pattern.columns.data();
  for (size_t row = 0; row < pattern.bands.size(); ++row) {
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

}  // namespace

CompressedRows::CompressedRows(std::span<const int64_t> rows, std::span<const int64_t> places)
    : starts(rows.back() + 2), columns(places.begin(), places.end()), bands(rows.back() + 1, -1) {
  for (int64_t row : rows) ++starts[row + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (size_t row = 0; row < bands.size(); ++row) {
    const auto own = places.subspan(starts[row], starts[row + 1] - starts[row]);
    auto has_gap = [](int64_t a, int64_t b) { return b != a + 1; };
    if (std::ssize(own) >= kShortestBand && std::ranges::adjacent_find(own, has_gap) == own.end())
      bands[row] = columns[starts[row]];
  }
}

Routine sparse_product(std::shared_ptr<const CompressedRows> pattern, bool is_transposed,
                       bool has_strong_zeros) {
  auto run = [=](std::span<const Operand> layouts, void* const* data, size_t) {
    const Operand& y = layouts[2];
    (y.dtype == DType::F32 ? multiply<float> : multiply<double>)(*pattern, y.shape, data,
                                                                 is_transposed, has_strong_zeros);
  };
  return {.name = "sparse product", .run = run, .is_observer = true, .can_fail = false};
}

Routine sampled_product(std::shared_ptr<const CompressedRows> pattern) {
  auto run = [=](std::span<const Operand> layouts, void* const* data, size_t) {
    (layouts[0].dtype == DType::F32 ? add_samples<float> : add_samples<double>)(*pattern, data);
  };
  return {.name = "sampled product", .run = run, .is_observer = true, .can_fail = false};
}

}  // namespace pyad::ir
