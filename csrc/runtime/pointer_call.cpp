#include "runtime/pointer_call.h"

#include <algorithm>

namespace pyad::runtime {
namespace {

intptr_t bytes_between(const void* from, const void* to) {
  return reinterpret_cast<intptr_t>(to) - reinterpret_cast<intptr_t>(from);
}

/// An input's identity is its recorded place. Two of different groups that still lie as they did
/// are interleaved, and known to share no element.
int has_shifted(const pyad_array* a, const pyad_array* b) {
  return bytes_between(a->data, b->data) != bytes_between(a->identity, b->identity);
}

bool is_aligned(const void* address, size_t alignment) {
  return (reinterpret_cast<uintptr_t>(address) & (alignment - 1)) == 0;
}

size_t longest_direction(const Signature& signature) {
  int64_t bytes = 0;
  for (const auto& direction : signature.directions) bytes = std::max(bytes, direction.bytes);
  return static_cast<size_t>(bytes);
}

}  // namespace

const char* message_for(int64_t status, std::span<const char* const> messages) {
  // Unsigned, so that no status overflows.
  const uint64_t k = static_cast<uint64_t>(status) - static_cast<uint64_t>(PYAD_TOO_OLD);
  return k < messages.size() ? messages[k] : "This status is not one that the prep gives.";
}

PointerCall::PointerCall(const Signature& signature, size_t leaf_count, Room& room)
    : signature_(signature),
      addresses_(room.take<const void*>(signature.inputs.size() + signature.directions.size() + 1)),
      numbers_(room.take<Number>(signature.inputs.size())),
      arguments_(room.take<pyad_argument>(signature.inputs.size())),
      directions_(room.take<pyad_array>(signature.directions.size())),
      targets_(room.take<pyad_array>(leaf_count)),
      claims_(room.take<pyad_claim>(arguments_.size() + directions_.size() + leaf_count)),
      zeros_(room.take<std::byte>(longest_direction(signature), Room::kAlignment)) {}

int64_t PointerCall::accept(const Results& results, const Delivery& delivery,
                            const Pointers& pointers, pyad_request& request) {
  if (const int64_t status = take_arguments(pointers.args)) return status;
  if (const int64_t status = take_directions(pointers.directions)) return status;
  const size_t first_out = signature_.returned_count;
  for (size_t k = 0; k < targets_.size(); ++k) {
    void* const* list = k < first_out ? pointers.returned : pointers.out;
    const void* address = list ? list[k < first_out ? k : k - first_out] : nullptr;
    targets_[k] = dense_array(address, results.result_bytes(delivery.leaves()[k].result));
  }
  request = {.arguments = arguments_.data(),
             .directions = directions_.data(),
             .targets = targets_.data(),
             .argument_count = arguments_.size(),
             .direction_count = directions_.size(),
             .target_count = targets_.size(),
             .shares = has_shifted,
             .claims = claims_.data()};
  if (pyad_conflict conflict; delivery.find_target_conflict(request, conflict)) return PYAD_OVERLAP;
  // The check did not see the flags: from C, not even targets that are added to may overlap.
  request.args_to_zero = pointers.args_to_zero;
  return PYAD_OK;
}

int64_t PointerCall::take_arguments(void* const* args) {
  for (const auto& [slot, given, bytes] : signature_.fixed) {
    if (!args || !args[slot] || args[slot] == given) continue;
    if (!given) return PYAD_BAD_POINTER;
    if (!bytes || std::memcmp(args[slot], given, bytes) != 0) return PYAD_STALE;
  }
  for (size_t k = 0; k < arguments_.size(); ++k) {
    const Signature::Input& input = signature_.inputs[k];
    const bool is_passed = args && input.slot != kNowhere && args[input.slot];
    const void* address = is_passed ? args[input.slot] : input.given;
    if (!address && input.low != input.high) return PYAD_BAD_POINTER;
    if (!is_aligned(address, input.alignment)) return PYAD_BAD_POINTER;
    // A number may lie in an array that the sweep writes, so it is copied, and claims no memory.
    const bool is_number = input.number_bytes != 0;
    addresses_[k] = is_number ? std::memcpy(&numbers_[k], address, input.number_bytes) : address;
    const auto start = reinterpret_cast<intptr_t>(address);
    arguments_[k] = {.array = {.data = const_cast<void*>(address),
                               .strides = input.strides.empty() ? nullptr : input.strides.data(),
                               .shape = input.shape.data(),
                               .rank = static_cast<int>(input.strides.size()),
                               .low = static_cast<uintptr_t>(start + input.low),
                               .high = static_cast<uintptr_t>(start + (is_number ? 0 : input.high)),
                               .identity = reinterpret_cast<void*>(input.place)},
                     .leader = input.leader,
                     .offset = input.place - signature_.inputs[input.leader].place,
                     .is_exclusive = input.is_exclusive != 0};
  }
  pyad_conflict conflict;
  return find_argument_conflict(arguments_, has_shifted, claims_.data(), conflict) ? PYAD_OVERLAP
                                                                                   : PYAD_OK;
}

int64_t PointerCall::take_directions(const void* const* directions) {
  for (size_t k = 0; k < directions_.size(); ++k) {
    const void* address = directions ? directions[k] : nullptr;
    if (!address) {
      if (!has_zeros_) std::ranges::fill(zeros_, std::byte{});
      has_zeros_ = true;
      address = zeros_.data();
    }
    if (!is_aligned(address, signature_.directions[k].alignment)) return PYAD_BAD_POINTER;
    addresses_[arguments_.size() + k] = address;
    directions_[k] = dense_array(address, signature_.directions[k].bytes);
  }
  addresses_.back() = signature_.unit_seed;
  return PYAD_OK;
}

}  // namespace pyad::runtime
