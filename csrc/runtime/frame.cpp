#include "runtime/frame.h"

#include "ir/linear.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace pyad::runtime {

using namespace ir;

namespace {

std::byte* align_up(void* address, uintptr_t alignment) {
  const auto bits = reinterpret_cast<uintptr_t>(address);
  return static_cast<std::byte*>(address) + (alignment - bits % alignment) % alignment;
}

}  // namespace

Allocation::Allocation(int64_t bytes) : bytes_(bytes) {
  constexpr size_t kAlignment = 64;
  block_.reset(std::calloc(static_cast<size_t>(bytes) + kAlignment, 1));
  if (!block_) throw std::bad_alloc();
  data_ = align_up(block_.get(), kAlignment);
#ifdef MADV_HUGEPAGE
  // A long tape is swept once in each direction, and small pages would miss the TLB all the way.
  constexpr int64_t kHugePage = 2 << 20;
  if (bytes >= 2 * kHugePage) {
    madvise(align_up(data_, kHugePage), static_cast<size_t>((bytes / kHugePage - 1) * kHugePage), MADV_HUGEPAGE);
  }
#endif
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
    const int64_t room = std::max(wanted_rows, 2 * rows[tape]);
    Allocation larger(element_count({room, row_bytes}));
    if (tapes_.size() <= tape) tapes_.resize(tape + 1);
    std::copy_n(tapes_[tape].data(), tapes_[tape].bytes(), larger.data());
    tapes_[tape] = std::move(larger);
    pointers[tape] = tapes_[tape].data();
    rows[tape] = room;
  });
}

int64_t Frame::poll() noexcept { return check_interrupt ? guarded(check_interrupt) : int64_t{PYAD_OK}; }

int64_t Frame::tape_bytes() const {
  int64_t bytes = 0;
  for (const Allocation& tape : tapes_) bytes += tape.bytes();
  return bytes;
}

void Frame::raise_pending() {
  if (pending) std::rethrow_exception(std::exchange(pending, nullptr));
}

}  // namespace pyad::runtime
