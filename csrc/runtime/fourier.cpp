// Stockham's algorithm, which needs no reordering, on a few rows at a time so that they stay in the
// nearest cache. A real transform is a complex one of half the length.

#include "runtime/fourier.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace pyad::runtime {
namespace {

#ifdef __GNUC__
template <class T, int kLanes>
struct VectorOf {
  typedef T type __attribute__((vector_size(kLanes * sizeof(T)), aligned(alignof(T)), may_alias));
};
template <class T>
constexpr int kBaselineLanes = 16 / sizeof(T);
#else
template <class T, int kLanes>
struct VectorOf {
  using type = T;
};
template <class T>
constexpr int kBaselineLanes = 1;
#endif

template <class T, int kLanes>
class Transforms {
 public:
  Transforms(const FourierPlan& plan, const void* roots, const void* scale, void* work)
      : plan_(plan),
        roots_(static_cast<const T*>(roots)),
        scale_(*static_cast<const T*>(scale)),
        data_(static_cast<Complex*>(work)),
        spare_(data_ + plan.points + 1) {}

  void run(const T* real, const T* imag, T* new_real, T* new_imag) {
    const int64_t n = plan_.points, half = n / 2, rows = plan_.outer * plan_.inner;
    for (int64_t first = 0; first < rows; first += kLanes) {
      const Rows full = rows_from(first, n), modes = rows_from(first, half + 1);
      if (plan_.kind == FourierPlan::Complex) {
        read(full, real, imag, 1, n);
        transform(n);
        write(full, new_real, new_imag, 1, n);
      } else if (plan_.kind == FourierPlan::FromReal) {
        read(full, real, real + plan_.inner, 2, half);
        transform(half);
        data_[half] = data_[0];
        untangle(T(0.5));
        write(modes, new_real, new_imag, 1, half + 1);
      } else {
        // With the parts swapped, the steps of the forward transform undo themselves.
        read(modes, imag, real, 1, half + 1);
        data_[0].re = data_[half].re = Vector{};
        untangle(T(-1));
        transform(half);
        write(full, new_real + plan_.inner, new_real, 2, half);
      }
    }
  }

 private:
  using Vector = typename VectorOf<T, kLanes>::type;

  struct Complex {
    Vector re, im;

    Complex operator+(const Complex& z) const { return {re + z.re, im + z.im}; }
    Complex operator-(const Complex& z) const { return {re - z.re, im - z.im}; }
    Complex operator*(T x) const { return {re * x, im * x}; }
    Complex times(const T* z) const { return {re * z[0] - im * z[1], re * z[1] + im * z[0]}; }
    Complex over_i() const { return {im, -re}; }
    Complex conjugate() const { return {re, -im}; }
  };

  /// Where the row in each lane starts. Lanes past the last row repeat it.
  struct Rows {
    std::array<int64_t, kLanes> starts;
    bool are_adjacent;
  };

  Rows rows_from(int64_t first, int64_t length) const {
    Rows rows{{}, true};
    for (int lane = 0; lane < kLanes; ++lane) {
      const int64_t row = std::min(first + lane, plan_.outer * plan_.inner - 1);
      rows.starts[lane] = row / plan_.inner * plan_.inner * length + row % plan_.inner;
      rows.are_adjacent &= rows.starts[lane] == rows.starts[0] + lane;
    }
    return rows;
  }

  template <size_t... kLane>
  static Complex gather(const T* real, const T* imag, const Rows& rows,
                        std::index_sequence<kLane...>) {
    return {Vector{real[rows.starts[kLane]]...}, Vector{imag[rows.starts[kLane]]...}};
  }

  void read(Rows rows, const T* real, const T* imag, int64_t step, int64_t count) {
    const int64_t stride = step * plan_.inner;
    const T scale = scale_;
    for (Complex *z = data_, *end = z + count; z != end; ++z, real += stride, imag += stride) {
      if (rows.are_adjacent) {
        z->re = *reinterpret_cast<const Vector*>(real + rows.starts[0]) * scale;
        z->im = *reinterpret_cast<const Vector*>(imag + rows.starts[0]) * scale;
      } else {
        *z = gather(real, imag, rows, std::make_index_sequence<kLanes>()) * scale;
      }
    }
  }

  void write(Rows rows, T* real, T* imag, int64_t step, int64_t count) const {
    const int64_t stride = step * plan_.inner;
    for (Complex *z = data_, *end = z + count; z != end; ++z, real += stride, imag += stride) {
      const Vector re = z->re, im = z->im;
      if (rows.are_adjacent) {
        *reinterpret_cast<Vector*>(real + rows.starts[0]) = re;
        *reinterpret_cast<Vector*>(imag + rows.starts[0]) = im;
      } else if constexpr (kLanes > 1) {
        for (int lane = 0; lane < kLanes; ++lane) {
          real[rows.starts[lane]] = re[lane];
          imag[rows.starts[lane]] = im[lane];
        }
      }
    }
  }

  /// Between the modes of a real row, and those of its even samples plus `i` times its odd ones.
  /// Both directions mix each mode with its mirror image, and differ only in this `factor`.
  void untangle(T factor) {
    const int64_t half = plan_.points / 2;
    const T sign = factor < 0 ? -1 : 1, size = factor * sign;
    Complex* const z = data_;
    for (int64_t k = 0; 2 * k <= half; ++k) {
      const Complex a = z[k], b = z[half - k].conjugate() * sign;
      const Complex even = (a + b) * size, odd = (a - b).times(roots_ + 2 * k).over_i() * size;
      z[half - k] = (even - odd).conjugate() * sign;
      z[k] = even + odd;
    }
  }

  void transform(int64_t length) {
    for (int64_t stride = 1; length > 1; std::swap(data_, spare_)) {
      const int64_t radix = length % 4 == 0   ? pass<4>(length, stride)
                            : length % 2 == 0 ? pass<2>(length, stride)
                            : length % 3 == 0 ? pass<3>(length, stride)
                                              : pass<5>(length, stride);
      length /= radix;
      stride *= radix;
    }
  }

  /// Splits `stride` interleaved transforms of `length` into `kRadix` times as many shorter ones.
  template <int kRadix>
  int64_t pass(int64_t length, int64_t stride) const {
    const int64_t rest = length / kRadix, turn = 2 * (plan_.points / length);
    const T* const roots = roots_;
    for (int64_t p = 0; p < rest; ++p) {
      const Complex* from = data_ + stride * p;
      Complex* to = spare_ + stride * kRadix * p;
      for (int64_t q = 0; q < stride; ++q) {
        Complex z[kRadix];
        for (int k = 0; k < kRadix; ++k) {
          const Complex& x = from[q + k * stride * rest];
          z[k] = {x.re, x.im};
        }
        butterfly(z);
        for (int k = 0; k < kRadix; ++k) {
          const Complex y = k && p ? z[k].times(roots + turn * k * p) : z[k];
          to[q + k * stride].re = y.re;
          to[q + k * stride].im = y.im;
        }
      }
    }
    return kRadix;
  }

  static void butterfly(Complex (&z)[2]) {
    const Complex sum = z[0] + z[1];
    z[1] = z[0] - z[1];
    z[0] = sum;
  }

  static void butterfly(Complex (&z)[3]) {
    constexpr T kSin = T(0.8660254037844386);
    const Complex sum = z[1] + z[2], side = (z[1] - z[2]).over_i() * kSin;
    const Complex middle = z[0] - sum * T(0.5);
    z[0] = z[0] + sum;
    z[1] = middle + side;
    z[2] = middle - side;
  }

  static void butterfly(Complex (&z)[4]) {
    const Complex a = z[0] + z[2], b = z[0] - z[2], c = z[1] + z[3], d = (z[1] - z[3]).over_i();
    z[0] = a + c;
    z[1] = b + d;
    z[2] = a - c;
    z[3] = b - d;
  }

  static void butterfly(Complex (&z)[5]) {
    // Of one fifth of a turn, and of two.
    constexpr T kCos1 = T(0.30901699437494745), kSin1 = T(0.9510565162951535);
    constexpr T kCos2 = T(-0.8090169943749475), kSin2 = T(0.5877852522924731);
    const Complex a = z[1] + z[4], b = z[2] + z[3];
    const Complex c = (z[1] - z[4]).over_i(), d = (z[2] - z[3]).over_i();
    const Complex near = z[0] + a * kCos1 + b * kCos2, near_side = c * kSin1 + d * kSin2;
    const Complex far = z[0] + a * kCos2 + b * kCos1, far_side = c * kSin2 - d * kSin1;
    z[0] = z[0] + a + b;
    z[1] = near + near_side;
    z[2] = far + far_side;
    z[3] = far - far_side;
    z[4] = near - near_side;
  }

  const FourierPlan plan_;
  const T* const roots_;
  const T scale_;
  Complex *data_, *spare_;
};

struct Job {
  const FourierPlan& plan;
  const void *roots, *scale, *real, *imag;
  void *new_real, *new_imag, *work;

  template <class T, int kLanes>
  void run_as() const {
    Transforms<T, kLanes>(plan, roots, scale, work)
        .run(static_cast<const T*>(real), static_cast<const T*>(imag), static_cast<T*>(new_real),
             static_cast<T*>(new_imag));
  }

  /// With vectors that are `kFactor` times as wide as those that every processor has.
  template <int kFactor>
  void run() const {
    if (plan.is_single) return run_as<float, kFactor * kBaselineLanes<float>>();
    run_as<double, kFactor * kBaselineLanes<double>>();
  }
};

#if defined(__GNUC__) && defined(__x86_64__)
[[gnu::target("avx2"), gnu::flatten]] void run_with_avx2(const Job& job) { job.run<2>(); }
#endif

}  // namespace

void fourier(const FourierPlan* plan, const void* roots, const void* scale, const void* real,
             const void* imag, void* new_real, void* new_imag, void* work) {
  const Job job{*plan, roots, scale, real, imag, new_real, new_imag, work};
#if defined(__GNUC__) && defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) return run_with_avx2(job);
#endif
  job.run<1>();
}

}  // namespace pyad::runtime
