#include "runtime/signature_tables.h"

#include "ir/error.h"

namespace pyad::runtime {

SignatureTables::SignatureTables(std::span<const ir::Buffer> buffers, std::span<const Input> inputs,
                                 std::vector<Signature::Fixed> fixed, const void* unit_seed,
                                 size_t slot_count, size_t returned_count,
                                 std::shared_ptr<void> owner)
    : fixed_(std::move(fixed)),
      slot_count_(slot_count),
      unit_seed_bytes_(unit_seed ? static_cast<size_t>(buffers.back()->bytes()) : 0),
      owner_(std::move(owner)) {
  const auto alignment = [&](size_t k) {
    return static_cast<size_t>(ir::size_of(buffers[k]->dtype));
  };
  for (size_t k = 0; k < inputs.size(); ++k) {
    const auto& [slot, given, leader, is_exclusive] = inputs[k];
    const auto number_bytes = leader ? 0 : static_cast<size_t>(buffers[k]->bytes());
    ir::expect(number_bytes <= 2 * sizeof(double), "a number is too long");
    inputs_.push_back({.slot = slot.value_or(kNowhere),
                       .given = given,
                       .place = reinterpret_cast<intptr_t>(given),
                       .leader = leader.value_or(k),
                       .is_exclusive = is_exclusive,
                       .number_bytes = number_bytes,
                       .alignment = alignment(k)});
    measure(buffers[k], inputs_.back());
  }
  for (size_t k = inputs.size(); k + (unit_seed != nullptr) < buffers.size(); ++k)
    directions_.push_back({buffers[k]->bytes(), alignment(k)});
  signature_ = {inputs_, fixed_, directions_, unit_seed, returned_count};
}

void SignatureTables::measure(const ir::Buffer& buffer, Signature::Input& input) {
  if (buffer->size() == 0) return;
  const intptr_t unit = input.high = ir::size_of(buffer->dtype);
  std::vector<intptr_t> strides;
  for (size_t d = 0; d < buffer->rank(); ++d) {
    const intptr_t stride = strides.emplace_back(buffer->strides[d] * unit);
    (stride < 0 ? input.low : input.high) += (buffer->shape[d] - 1) * stride;
  }
  if (buffer->is_dense()) return;
  input.shape = axes_.emplace_back(buffer->shape.begin(), buffer->shape.end());
  input.strides = axes_.emplace_back(std::move(strides));
}

}  // namespace pyad::runtime
