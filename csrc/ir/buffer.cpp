#include "ir/buffer.h"

#include <atomic>

namespace pyad::ir {

int64_t element_count(const Shape& shape) {
  // Saturates, so that an absurd tape is refused for its size instead of wrapping to a small one.
  constexpr int64_t kLimit = int64_t{1} << 56;
  int64_t count = 1;
  for (int64_t length : shape) count = length && count > kLimit / length ? kLimit : count * length;
  return count;
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t d = shape.size(); d-- > 1;) strides[d - 1] = strides[d] * shape[d];
  return strides;
}

bool BufferInfo::is_dense() const {
  const Shape dense = dense_strides(shape);
  for (size_t d = 0; d < rank(); ++d) {
    if (shape[d] > 1 && strides[d] != dense[d]) return false;
  }
  return true;
}

Buffer::Buffer(BufferInfo info) {
  static std::atomic<uint64_t> next_id{1};
  info.id = next_id++;
  if (info.strides.empty()) info.strides = dense_strides(info.shape);
  info_ = std::make_shared<const BufferInfo>(std::move(info));
}

Buffer local(std::string name, DType dtype, Shape shape, bool relaxed) {
  return Buffer(
      {.name = std::move(name), .dtype = dtype, .shape = std::move(shape), .relaxed = relaxed});
}

Buffer local_like(const Buffer& model) { return local_like(model, model->shape); }

Buffer local_like(const Buffer& model, Shape shape) {
  const bool is_ragged = model->is_ragged && shape == model->shape;
  return Buffer({.name = model->name,
                 .dtype = model->dtype,
                 .shape = std::move(shape),
                 .bounds = model->bounds,
                 .relaxed = model->relaxed,
                 .is_ragged = is_ragged});
}

Buffer loop_index(int64_t trips) {
  const Bounds bounds{0, std::clamp<int64_t>(trips, 1, kMaxLength) - 1};
  return Buffer({.name = "i", .dtype = DType::I64, .role = Role::Index, .bounds = bounds});
}

}  // namespace pyad::ir
