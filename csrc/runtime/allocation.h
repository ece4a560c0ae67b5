#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace pyad::runtime {

/// Zeroed, cache-aligned memory whose pages are mapped only once they are touched.
class Allocation {
 public:
  Allocation() = default;
  /// Throws std::bad_alloc.
  explicit Allocation(int64_t bytes);

  /// Memory in which a touch of the `fence_bytes` at any of `fences` ends the process, on systems
  /// that have `mprotect`. It can't be enlarged.
  [[nodiscard]] static Allocation fenced(int64_t bytes, std::span<const int64_t> fences,
                                         int64_t fence_bytes);

  /// Keeps the contents, and leaves the new bytes undefined.
  void enlarge(int64_t bytes);

  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] int64_t bytes() const { return bytes_; }

 private:
  struct Release {
    size_t mapped_bytes;  ///< zero if the block is from malloc
    void operator()(void* block) const;
  };

  std::unique_ptr<void, Release> block_{nullptr, Release{0}};
  std::byte* data_ = nullptr;
  int64_t bytes_ = 0;
};

}  // namespace pyad::runtime
