#include "runtime/frame.h"

#include "ir/linear.h"

namespace pyad::runtime {

using namespace ir;

CallSite::CallSite(const Call& call, const SourceLine& source)
    : routine(call.routine), input_count(call.inputs.size()), warning{routine->warning, source} {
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
  return guarded([&] {
    if (site.warning.text.empty()) return site.routine->run(site.layouts, data, site.input_count);
    *static_cast<bool*>(data[1]) = warnings.visit(site.warning, *static_cast<bool*>(data[0]));
  });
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
