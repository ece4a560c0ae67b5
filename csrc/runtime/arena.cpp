#include "runtime/arena.h"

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

std::vector<Result> results_of(const Program& program) {
  const passes::MemoryPlan& plan = program.plan();
  std::vector<Result> results;
  for (const Buffer& buffer : program.function().results) {
    const passes::DirectResult* direct = plan.direct_results.find(results.size());
    results.push_back({.number = plan.placements.at(buffer).number,
                       .origin = direct ? plan.placements.at(direct->origin).number : kNowhere,
                       .bytes = buffer->bytes(),
                       .type = static_cast<int64_t>(buffer->dtype),
                       .shape = buffer->shape});
  }
  return results;
}

Arena::Arena(std::shared_ptr<const Program> program)
    : program_(std::move(program)),
      buffers_(arena_for(program_->plan())),
      scratch_(program_->scratch_bytes()),
      layouts_(results_of(*program_)),
      destinations_(layouts_.size()) {
  const passes::MemoryPlan& plan = program_->plan();
  frame_.resize(plan.buffers.size());
  frame_.call_sites = program_->call_sites();
  for (const auto& [buffer, placement] : plan.placements) {
    void*& pointer = frame_.pointers[placement.number];
    if (placement.offset >= 0) pointer = buffers_.data() + placement.offset;
    if (buffer->role == Role::Table) pointer = const_cast<std::byte*>(buffer->contents.data());
  }
  attach(frame_.pointers, program_->function().inputs.size(), layouts_, destinations_);
}

int64_t Arena::run(size_t entry, const void* const* inputs) {
  take_inputs(inputs);
  if (entry == PYAD_FORWARD) frame_.warnings.restart();
  return program_->run(entry, frame_, buffers_.data(), scratch_.data());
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
