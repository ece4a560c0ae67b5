#include "runtime/frame.h"

#include "ir/linear.h"

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace pyad::runtime {

using namespace ir;

namespace {

constexpr size_t kAlignment = 64;

std::byte* align_up(void* address, uintptr_t alignment) {
  const auto bits = reinterpret_cast<uintptr_t>(address);
  return static_cast<std::byte*>(address) + (alignment - bits % alignment) % alignment;
}

/// A long tape is swept once in each direction, and small pages would miss the TLB all the way.
void prefer_huge_pages([[maybe_unused]] std::byte* data, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr int64_t kHugePage = 2 << 20;
  if (bytes < 2 * kHugePage) return;
  // The advice covers the block's whole mapping: one that it split could not be remapped.
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  std::byte* first = align_up(data + 1, page) - page;
  madvise(first, static_cast<size_t>(data + bytes - first), MADV_HUGEPAGE);
#endif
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

CallSite::CallSite(const Call& call) : routine(call.routine), input_count(call.inputs.size()) {
  std::vector<View> views = call.inputs;
  for (const Buffer& output : call.outputs) views.push_back(whole_view(output));
  for (const auto& [element, shape] : views) {
    Operand& layout = layouts.emplace_back(element->dtype, shape);
    const Linear at = address(element);
    for (size_t k = 0; k < shape.size(); ++k) {
      layout.byte_strides.push_back(at.factor_of(axis(k)) * size_of(element->dtype));
    }
  }
}

void Frame::resize(size_t buffers) {
  pointers.resize(buffers);
  rows.resize(buffers);
}

int64_t Frame::guarded(auto&& action) noexcept {
  try {
    action();
    return PYAD_OK;
  } catch (...) {
    pending = std::current_exception();
    return PYAD_RAISED;
  }
}

int64_t Frame::call(const CallSite& site, void* const* data) noexcept {
  return guarded([&] { site.routine->run(site.layouts, data, site.input_count); });
}

int64_t Frame::grow(size_t tape, int64_t wanted_rows, int64_t row_bytes) noexcept {
  return guarded([&] {
    const int64_t spare_rows = (tape_limit - tape_bytes()) / std::max<int64_t>(row_bytes, 1);
    if (wanted_rows - rows[tape] > spare_rows) throw TapeLimitReached();
    // Double it, but leave most of what is spare to the other tapes.
    const int64_t room = std::max(wanted_rows, rows[tape] + std::min(rows[tape], spare_rows / 8));
    if (tapes_.size() <= tape) tapes_.resize(tape + 1);
    tapes_[tape].enlarge(element_count({room, row_bytes}));
    pointers[tape] = tapes_[tape].data();
    rows[tape] = room;
  });
}

int64_t Frame::poll() noexcept {
  return check_interrupt ? guarded(check_interrupt) : int64_t{PYAD_OK};
}

int64_t Frame::tape_bytes() const {
  int64_t bytes = 0;
  for (const Allocation& tape : tapes_) bytes += tape.bytes();
  return bytes;
}

void Frame::raise_pending() {
  if (pending) std::rethrow_exception(std::exchange(pending, nullptr));
}

}  // namespace pyad::runtime
