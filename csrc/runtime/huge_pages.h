#pragma once

#include <cstddef>
#include <cstdint>

#if __has_include(<sys/mman.h>)
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace pyad::runtime {

/// A smaller block keeps its small pages.
inline constexpr int64_t kLeastBytesForHugePages = 4 << 20;

/// A long tape is swept once in each direction, and small pages would miss the TLB all the way.
inline void prefer_huge_pages([[maybe_unused]] std::byte* data, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  if (bytes < kLeastBytesForHugePages) return;
  // The advice covers the block's whole mapping: one that it split could not be remapped.
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  std::byte* first = data - reinterpret_cast<uintptr_t>(data) % page;
  madvise(first, static_cast<size_t>(data + bytes - first), MADV_HUGEPAGE);
#endif
}

}  // namespace pyad::runtime
