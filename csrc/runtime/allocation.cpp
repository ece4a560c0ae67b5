#include "runtime/allocation.h"

#include <cstdlib>
#include <cstring>
#include <new>
#include <tuple>

#if __has_include(<sys/mman.h>)
#include <sys/mman.h>
#endif

#include "runtime/huge_pages.h"

namespace pyad::runtime {

namespace {

constexpr size_t kAlignment = 64;

std::byte* align_up(void* address, uintptr_t alignment) {
  const auto bits = reinterpret_cast<uintptr_t>(address);
  return static_cast<std::byte*>(address) + (alignment - bits % alignment) % alignment;
}

}  // namespace

Allocation::Allocation(int64_t bytes) : bytes_(bytes) {
  block_.reset(std::calloc(static_cast<size_t>(bytes) + kAlignment, 1));
  if (!block_) throw std::bad_alloc();
  data_ = align_up(block_.get(), kAlignment);
  prefer_huge_pages(data_, bytes);
}

void Allocation::enlarge(int64_t bytes) {
  // A large block is remapped, so the old and the new never take memory together.
  const ptrdiff_t old_padding = data_ - static_cast<std::byte*>(block_.get());
  void* moved = std::realloc(block_.get(), static_cast<size_t>(bytes) + kAlignment);
  if (!moved) throw std::bad_alloc();
  std::ignore = block_.release();
  block_.reset(moved);
  data_ = align_up(moved, kAlignment);
  std::byte* contents = static_cast<std::byte*>(moved) + old_padding;
  if (contents != data_) std::memmove(data_, contents, static_cast<size_t>(bytes_));
  bytes_ = bytes;
  prefer_huge_pages(data_, bytes);
}

Allocation Allocation::fenced(int64_t bytes, [[maybe_unused]] std::span<const int64_t> fences,
                              [[maybe_unused]] int64_t fence_bytes) {
#ifdef MAP_ANONYMOUS
  const auto size = static_cast<size_t>(bytes);
  void* block = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) throw std::bad_alloc();
  Allocation memory;
  memory.block_ = {block, Release{size}};
  memory.data_ = static_cast<std::byte*>(block);
  memory.bytes_ = bytes;
  if (fences.empty()) prefer_huge_pages(memory.data_, bytes);
  for (int64_t offset : fences) {
    if (mprotect(memory.data_ + offset, static_cast<size_t>(fence_bytes), PROT_NONE) != 0)
      throw std::bad_alloc();
  }
  return memory;
#else
  return Allocation(bytes);
#endif
}

void Allocation::Release::operator()(void* block) const {
#ifdef MAP_ANONYMOUS
  if (mapped_bytes) return void(munmap(block, mapped_bytes));
#endif
  std::free(block);
}

}  // namespace pyad::runtime
