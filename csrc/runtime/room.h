#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace pyad::runtime {

/// Hands out the parts of one block of memory in turn, and touches none. With no block, it
/// measures.
class Room {
 public:
  static constexpr size_t kAlignment = 64;

  explicit Room(void* block = nullptr)
      : start_(reinterpret_cast<uintptr_t>(block)), next_(start_) {}

  template <class T>
  [[nodiscard]] std::span<T> take(size_t count, size_t alignment = alignof(T)) {
    const uintptr_t first = (next_ + alignment - 1) / alignment * alignment;
    next_ = first + count * sizeof(T);
    return {reinterpret_cast<T*>(first), count};
  }

  /// Once it has measured, the size of a block that has those parts wherever it starts.
  [[nodiscard]] size_t bytes() const { return next_ - start_ + kAlignment; }

 private:
  uintptr_t start_, next_;
};

}  // namespace pyad::runtime
