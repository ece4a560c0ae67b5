#include "runtime/arena.h"

#include "runtime/elements.h"

namespace pyad::runtime {
namespace {

using namespace ir;

Allocation arena_for(const passes::MemoryPlan& plan) {
  // A large one gets a mapping of its own. An allocator that keeps what is freed would give it
  // small pages, which no advice then changes.
  constexpr int64_t kMappedBytes = 32 << 20;
  if (plan.fences.empty() && plan.arena_bytes < kMappedBytes) return Allocation(plan.arena_bytes);
  return Allocation::fenced(plan.arena_bytes, plan.fences, passes::kFenceBytes);
}

}  // namespace

Arena::Arena(std::shared_ptr<const Program> program)
    : program_(std::move(program)),
      buffers_(arena_for(program_->plan())),
      scratch_(program_->scratch_bytes()) {
  const passes::MemoryPlan& plan = program_->plan();
  frame_.resize(plan.buffers.size());
  frame_.call_sites = program_->call_sites();
  for (const auto& [buffer, placement] : plan.placements) {
    void*& pointer = frame_.pointers[placement.number];
    if (placement.offset >= 0) pointer = buffers_.data() + placement.offset;
    if (buffer->role == Role::Table) pointer = const_cast<std::byte*>(buffer->contents.data());
  }
  for (const Buffer& result : program_->function().results) {
    const size_t k = results_.size();
    results_.push_back({plan.placements.at(result).number, result->bytes()});
    if (const passes::DirectResult* direct = plan.direct_results.find(k)) {
      results_[k].origin = plan.placements.at(direct->origin).number;
      direct_.push_back(k);
    }
  }
}

void Arena::redirect(size_t k, void* to) {
  Result& result = results_[k];
  const auto alignment = static_cast<uintptr_t>(size_of(program_->function().results[k]->dtype));
  if (!result.origin || result.destination || reinterpret_cast<uintptr_t>(to) & (alignment - 1))
    return;
  result.displaced = std::exchange(frame_.pointers[*result.origin], result.destination = to);
  ++redirections_;
}

void Arena::restore() {
  const auto locals = std::span(frame_.pointers).subspan(program_->function().inputs.size());
  for (size_t k : direct_) {
    Result& result = results_[k];
    void* const destination = std::exchange(result.destination, nullptr);
    if (!destination) continue;
    // A run that stopped early may have left it with any of the buffers that swap pointers.
    void*& last = frame_.pointers[result.number];
    void*& first = frame_.pointers[*result.origin];
    (last == destination    ? last
     : first == destination ? first
                            : *std::ranges::find(locals, destination)) = result.displaced;
  }
}

int64_t Arena::run(size_t entry, const void* const* inputs) {
  const size_t count = program_->function().inputs.size();
  for (size_t k = 0; k < count; ++k) frame_.pointers[k] = const_cast<void*>(inputs[k]);
  if (entry == PYAD_FORWARD) frame_.warnings.restart();
  return program_->run(entry, frame_, buffers_.data(), scratch_.data());
}

void Arena::deliver_elements(size_t k, const void* source, void* to, const intptr_t* byte_strides,
                             bool zero_first) const {
  const Buffer& buffer = program_->function().results[k];
  copy_out({source, buffer->dtype, buffer->shape}, to, byte_strides, zero_first);
}

const pyad_api& c_api() {
  static const pyad_api kApi = {
      PYAD_API_VERSION,
      [](pyad_cache* arena, int entry, const void* const* inputs) {
        return static_cast<Arena*>(arena)->run(static_cast<size_t>(entry), inputs);
      },
      [](const pyad_cache* arena, int k) {
        return static_cast<const Arena*>(arena)->result(static_cast<size_t>(k));
      },
      [](const pyad_cache* arena, int k, void* to, const intptr_t* byte_strides, int zero_first) {
        static_cast<const Arena*>(arena)->deliver(static_cast<size_t>(k), to, byte_strides,
                                                  zero_first);
      }};
  return kApi;
}

}  // namespace pyad::runtime
