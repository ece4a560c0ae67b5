#pragma once

#include <cstddef>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/bounds.h"
#include "ir/dtype.h"

namespace pyad::ir {

using Shape = std::vector<int64_t>;

[[nodiscard]] int64_t element_count(const Shape& shape);
[[nodiscard]] Shape dense_strides(const Shape& shape);
/// How many blocks cover a length that is not negative.
[[nodiscard]] constexpr int64_t divide_up(int64_t length, int64_t block) {
  return (length + block - 1) / block;
}

enum class Role : uint8_t {
  Local,        ///< dense, in the arena
  Input,        ///< the caller's memory, never written
  Table,        ///< constants that the program owns
  Index,        ///< a loop's counter
  Tape,         ///< a Local that carries values from the forward sweep to the reverse one
  GrowingTape,  ///< a Tape whose first dimension is set by Reserve statements
};

struct BufferInfo {
  std::string name;
  DType dtype;
  Shape shape;
  Role role = Role::Local;
  Shape strides;  ///< in elements; dense if left empty
  Bounds bounds;  ///< of every value that an int64 register takes
  /// Holds cotangents. No branch depends on them, so their rounding may change.
  bool relaxed = false;
  /// Used only up to the run-time extents of the one store that sets it: see `mark_ragged`.
  bool is_ragged = false;
  std::vector<std::byte> contents;  ///< of a Table
  uint64_t id = 0;                  ///< rises with each new buffer, and orders them

  [[nodiscard]] size_t rank() const { return shape.size(); }
  [[nodiscard]] int64_t size() const { return element_count(shape); }
  [[nodiscard]] int64_t bytes() const { return size() * size_of(dtype); }
  [[nodiscard]] bool is_dense() const;
  [[nodiscard]] bool is_read_only() const { return role == Role::Input || role == Role::Table; }
};

/// Typed memory of a fixed shape; at rank 0, a scalar register. Equal only to itself.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(BufferInfo info);

  const BufferInfo* operator->() const { return info_.get(); }
  explicit operator bool() const { return info_ != nullptr; }
  bool operator==(const Buffer&) const = default;
  bool operator<(const Buffer& other) const { return info_->id < other->id; }

 private:
  std::shared_ptr<const BufferInfo> info_;
};

[[nodiscard]] Buffer local(std::string name, DType dtype, Shape shape = {}, bool relaxed = false);

/// A new Local for the same kind of values as `model`, in its shape unless one is given.
[[nodiscard]] Buffer local_like(const Buffer& model);
[[nodiscard]] Buffer local_like(const Buffer& model, Shape shape);

/// The counter of a loop with at most `trips` trips.
[[nodiscard]] Buffer loop_index(int64_t trips = kMaxLength);

struct BufferHash {
  size_t operator()(const Buffer& buffer) const { return buffer->id; }
};

/// Ordered, so that a pass which walks one gives the same text on every run.
using BufferSet = std::set<Buffer>;

/// For look-ups only: its order varies between runs.
template <class T>
using BufferMap = std::unordered_map<Buffer, T, BufferHash>;

}  // namespace pyad::ir
