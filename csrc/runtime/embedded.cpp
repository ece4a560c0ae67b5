#include "runtime/embedded.h"

#include <chrono>
#include <thread>

#include "ir/error.h"

namespace pyad::runtime {
namespace {

intptr_t bytes_between(const void* from, const void* to) {
  return reinterpret_cast<intptr_t>(to) - reinterpret_cast<intptr_t>(from);
}

/// An input's identity is the address that it was given at. Two of different groups that still lie
/// as they were given are interleaved, and known to share no element.
int has_shifted(const pyad_array* a, const pyad_array* b) {
  return bytes_between(a->data, b->data) != bytes_between(a->identity, b->identity);
}

}  // namespace

EmbeddedPrep::EmbeddedPrep(std::shared_ptr<const PreparedCall> call, Signature signature,
                           std::shared_ptr<void> owner)
    : call_(std::move(call)), signature_(std::move(signature)), owner_(std::move(owner)) {
  version = PYAD_PREP_VERSION;
  arg_count = signature_.slot_count;
  returned_count = signature_.returned_count;
  seed_count = signature_.seed_count;
  out_count = static_cast<int>(call_->leaves().size()) - returned_count;
  forward = [](pyad_prep* prep, void* const* args, void* const* returned) {
    return static_cast<EmbeddedPrep*>(prep)->run(args, returned, nullptr, nullptr, nullptr, false);
  };
  pullback = [](pyad_prep* prep, void* const* args, void* const* returned, const void* const* seed,
                void* const* out, const int* args_to_zero) -> int64_t {
    auto& self = *static_cast<EmbeddedPrep*>(prep);
    if (!self.signature_.has_reverse || (self.seed_count && !seed) || !out) return PYAD_BAD_POINTER;
    return self.run(args, returned, seed, out, args_to_zero, true);
  };
  message = [](const pyad_prep* prep, int64_t status) {
    return static_cast<const EmbeddedPrep*>(prep)->text_of(status);
  };

  const std::vector<ir::Buffer>& buffers = call_->arena().program().function().inputs;
  const std::vector<Input>& inputs = signature_.inputs;
  for (const ir::Buffer& buffer : buffers)
    alignments_.push_back(static_cast<uintptr_t>(ir::size_of(buffer->dtype)));
  addresses_.resize(buffers.size());
  if (signature_.unit_seed) addresses_.back() = signature_.unit_seed;
  extents_.resize(inputs.size());
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (inputs[k].leader) extents_[k] = extent_of(buffers[k]);
    numbers_.push_back({.bytes = inputs[k].leader ? 0 : static_cast<size_t>(buffers[k]->bytes())});
    ir::expect(numbers_[k].bytes <= sizeof(Number::value), "a number is too long");
    const std::vector<intptr_t>& strides = extents_[k].strides;
    const size_t leader = inputs[k].leader.value_or(k);
    arguments_.push_back({.array = {.strides = strides.empty() ? nullptr : strides.data(),
                                    .shape = extents_[k].shape.data(),
                                    .rank = static_cast<int>(strides.size()),
                                    .identity = const_cast<void*>(inputs[k].given)},
                          .leader = leader,
                          .offset = bytes_between(inputs[leader].given, inputs[k].given),
                          .is_exclusive = inputs[k].is_exclusive});
  }
  seeds_.resize(static_cast<size_t>(seed_count));
  for (size_t k = 0; k < seeds_.size(); ++k)
    zero_seeds_.emplace_back(buffers[inputs.size() + k]->bytes());
  targets_.resize(call_->leaves().size());
  claims_.resize(arguments_.size() + seeds_.size() + targets_.size());
  request_ = {.arguments = arguments_.data(),
              .directions = seeds_.data(),
              .targets = targets_.data(),
              .argument_count = arguments_.size(),
              .direction_count = seeds_.size(),
              .target_count = targets_.size(),
              .shares = has_shifted,
              .claims = claims_.data()};
}

void EmbeddedPrep::close() {
  is_closed_ = true;
  while (is_busy_) std::this_thread::sleep_for(std::chrono::microseconds(100));
  call_.reset();
  owner_.reset();
  zero_seeds_.clear();
}

EmbeddedPrep::Extent EmbeddedPrep::extent_of(const ir::Buffer& input) {
  if (input->size() == 0) return {};
  const intptr_t unit = ir::size_of(input->dtype);
  Extent extent{.high = unit};
  for (size_t d = 0; d < input->rank(); ++d) {
    const intptr_t stride = input->strides[d] * unit;
    (stride < 0 ? extent.low : extent.high) += (input->shape[d] - 1) * stride;
    if (input->is_dense()) continue;
    extent.strides.push_back(stride);
    extent.shape.push_back(input->shape[d]);
  }
  return extent;
}

const char* EmbeddedPrep::text_of(int64_t status) const {
  // Unsigned, so that no status overflows.
  const uint64_t k = static_cast<uint64_t>(status) - static_cast<uint64_t>(PYAD_TOO_OLD);
  if (k < signature_.messages.size()) return signature_.messages[k].c_str();
  return "This status is not one that the prep gives.";
}

int64_t EmbeddedPrep::run(void* const* args, void* const* returned, const void* const* seed,
                          void* const* out, const int* args_to_zero, bool reverse) {
  // The first test lets `close` find the prep idle. The second sees a `close` that has done so.
  if (is_closed_) return PYAD_CLOSED;
  if (is_busy_.exchange(true)) return PYAD_BUSY;
  int64_t status = is_closed_ ? int64_t{PYAD_CLOSED} : take_arguments(args);
  if (status == PYAD_OK) status = take_seeds(seed);
  if (status == PYAD_OK) status = take_targets(returned, out);
  if (bool reached_reverse; status == PYAD_OK) {
    // The check did not see the flags: from C, not even targets that are added to may overlap.
    pyad_request request = request_;
    request.args_to_zero = args_to_zero;
    call_->redirect(request);
    status = sweep(call_->arena(), addresses_.data(), true, reverse, reached_reverse);
    if (status == PYAD_OK) call_->commit(request);
    call_->arena().restore();
  }
  is_busy_.store(false, std::memory_order_release);
  return status;
}

int64_t EmbeddedPrep::take_arguments(void* const* args) {
  for (const auto& [slot, given, bytes] : signature_.fixed) {
    if (!args || !args[slot] || args[slot] == given) continue;
    if (!given) return PYAD_BAD_POINTER;
    if (!bytes || std::memcmp(args[slot], given, bytes) != 0) return PYAD_STALE;
  }
  for (size_t k = 0; k < arguments_.size(); ++k) {
    const Input& input = signature_.inputs[k];
    const void* address = args && input.slot && args[*input.slot] ? args[*input.slot] : input.given;
    if (!point_input(k, address)) return PYAD_BAD_POINTER;
    // A number may lie in an array that the sweep writes.
    if (Number& copy = numbers_[k]; copy.bytes)
      addresses_[k] = std::memcpy(copy.value, address, copy.bytes);
    pyad_array& array = arguments_[k].array;
    array.data = const_cast<void*>(address);
    array.low = static_cast<uintptr_t>(reinterpret_cast<intptr_t>(address) + extents_[k].low);
    array.high = static_cast<uintptr_t>(reinterpret_cast<intptr_t>(address) + extents_[k].high);
  }
  pyad_conflict conflict;
  return find_argument_conflict(arguments_, has_shifted, claims_.data(), conflict) ? PYAD_OVERLAP
                                                                                   : PYAD_OK;
}

int64_t EmbeddedPrep::take_seeds(const void* const* seed) {
  for (size_t k = 0; k < seeds_.size(); ++k) {
    const void* address = seed && seed[k] ? seed[k] : zero_seeds_[k].data();
    if (!point_input(arguments_.size() + k, address)) return PYAD_BAD_POINTER;
    seeds_[k] = dense_array(address, zero_seeds_[k].bytes());
  }
  return PYAD_OK;
}

int64_t EmbeddedPrep::take_targets(void* const* returned, void* const* out) {
  const auto first_out = static_cast<size_t>(returned_count);
  for (size_t k = 0; k < targets_.size(); ++k) {
    void* const* list = k < first_out ? returned : out;
    const void* address = list ? list[k < first_out ? k : k - first_out] : nullptr;
    targets_[k] = dense_array(address, call_->arena().result_bytes(call_->leaves()[k].result));
  }
  pyad_conflict conflict;
  return call_->find_target_conflict(request_, conflict) ? PYAD_OVERLAP : PYAD_OK;
}

bool EmbeddedPrep::point_input(size_t k, const void* address) {
  addresses_[k] = address;
  return (reinterpret_cast<uintptr_t>(address) & (alignments_[k] - 1)) == 0;
}

}  // namespace pyad::runtime
