#include "runtime/elements.h"

#include <cstring>
#include <functional>
#include <numeric>

namespace pyad::runtime {
namespace {

template <class T>
class ElementWriter {
 public:
  ElementWriter(const Elements& from, bool zero_first)
      : from_(static_cast<const T*>(from.data)), step_(from.step), zero_first_(zero_first) {}

  /// The caller's array may be unaligned, so its elements are moved as bytes.
  void row(std::byte* to, int64_t length, intptr_t stride) {
    const T* const from = from_ + done_ * step_;
    const int64_t step = step_;
    const bool zero_first = zero_first_;
    done_ += length;
    if (zero_first && stride == sizeof(T) && step == 1) {
      std::memcpy(to, from, static_cast<size_t>(length) * sizeof(T));
      return;
    }
    for (int64_t k = 0; k < length; ++k, to += stride) {
      T value = from[k * step];
      if constexpr (std::is_floating_point_v<T>) {
        if (T old; !zero_first) value += *static_cast<T*>(std::memcpy(&old, to, sizeof old));
      }
      std::memcpy(to, &value, sizeof value);
    }
  }

  void strided(std::byte* to, std::span<const int64_t> shape, const intptr_t* strides) {
    if (shape.size() == 1) return row(to, shape[0], strides[0]);
    for (int64_t k = 0; k < shape[0]; ++k)
      strided(to + k * strides[0], shape.subspan(1), strides + 1);
  }

 private:
  const T* const from_;
  const int64_t step_;
  const bool zero_first_;
  int64_t done_ = 0;
};

template <class Real, class Index>
void gather_as(const void* values, const Elements& positions, void* to, intptr_t stride) {
  const auto* from = static_cast<const Real*>(values);
  auto* next = static_cast<std::byte*>(to);
  const auto count = static_cast<size_t>(positions.shape[0]);
  const auto* at = static_cast<const Index*>(positions.data);
#pragma GCC unroll 4
  for (size_t k = 0; k < count; ++k, next += stride) std::memcpy(next, from + at[k], sizeof(Real));
}

}  // namespace

void gather(const void* values, ir::DType dtype, const Elements& positions, void* to,
            intptr_t byte_stride) {
  const bool is_long = positions.dtype == ir::DType::I64;
  const auto run = dtype == ir::DType::F64
                       ? (is_long ? gather_as<double, int64_t> : gather_as<double, int32_t>)
                       : (is_long ? gather_as<float, int64_t> : gather_as<float, int32_t>);
  run(values, positions, to, byte_stride);
}

void copy_out(const Elements& from, void* to, const intptr_t* byte_strides, bool zero_first) {
  const int64_t size =
      std::accumulate(from.shape.begin(), from.shape.end(), int64_t{1}, std::multiplies());
  if (size == 0) return;
  ir::with_type(from.dtype, [&]<class T>(T) {
    ElementWriter<T> writer(from, zero_first);
    auto* first = static_cast<std::byte*>(to);
    if (byte_strides && !from.shape.empty()) {
      writer.strided(first, from.shape, byte_strides);
    } else {
      writer.row(first, size, sizeof(T));
    }
  });
}

}  // namespace pyad::runtime
