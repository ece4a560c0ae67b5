#include "runtime/prepared_call.h"

#include "ir/error.h"

namespace pyad::runtime {

RouteTables::RouteTables(const Program& program, bool is_compiled,
                         std::vector<Routes::Leaf> all_leaves,
                         std::vector<Routes::Output> all_outputs)
    : leaves(std::move(all_leaves)), outputs(std::move(all_outputs)) {
  const passes::DirectResults& direct = program.plan().direct_results;
  const auto is_late = [&](size_t result) {
    return is_compiled && direct.find(result) && direct.find(result)->is_written_late;
  };
  for (size_t k = 0; k < leaves.size(); ++k) {
    if (is_late(leaves[k].result)) late_leaves.push_back(k);
  }
  for (const Routes::Output& output : outputs) {
    const ir::Buffer& input = program.function().inputs.at(output.input);
    if (is_late(output.result) && direct.can_replace(*direct.find(output.result), input))
      late_outputs.push_back(output);
  }
}

PreparedCall::PreparedCall(std::shared_ptr<Arena> arena, RouteTables tables,
                           std::shared_ptr<const CotangentBuffers> buffers, size_t width)
    : RouteTables(std::move(tables)),
      Delivery(*arena, routes(), width),
      arena_(std::move(arena)),
      cotangents_(std::move(buffers)) {
  if (!cotangents_) return;
  ir::expect(cotangents_->leaves().size() == leaves().size(), "each cotangent needs one buffer");
  for (size_t k = 0; k < leaves().size(); ++k) {
    const Allocation& buffer = cotangents_->leaves()[k];
    ir::expect(
        buffer.bytes() * static_cast<int64_t>(width) == arena_->result_bytes(leaves()[k].result),
        "a cotangent's buffer has another size");
    cotangent_arrays_.push_back(dense_array(buffer.data(), buffer.bytes()));
  }
  buffers_ = cotangent_arrays_.data();
}

int64_t PreparedCall::staged_bytes() const {
  int64_t total = 0;
  for (const Allocation& derivative : copies_) total += derivative.bytes();
  return total;
}

void PreparedCall::stage(size_t which) {
  for (size_t leaf = 0, k = which * leaves().size(); leaf < leaves().size(); ++leaf, ++k) {
    const size_t result = leaves()[leaf].result;
    if (k == copies_.size()) {
      copy_addresses_.resize(k + 1);
      staged_ = copy_addresses_.data();
      copy_addresses_[k] = copies_.emplace_back(arena_->result_bytes(result)).data();
    }
    arena_->deliver(result, copies_[k].data(), nullptr, true);
  }
}

const pyad_call_api& call_api() {
  using Self = const PreparedCall*;
  static const pyad_call_api kApi = {
      PYAD_CALL_API_VERSION,
      [](const pyad_argument* arguments, size_t count, pyad_shares shares, pyad_claim* claims,
         pyad_conflict* found) {
        return find_argument_conflict({arguments, count}, shares, claims, *found);
      },
      [](const pyad_argument* arguments, size_t count, const pyad_array* array,
         pyad_shares shares) { return argument_sharing({arguments, count}, *array, shares); },
      [](const pyad_call* call, const pyad_request* request, pyad_conflict* found) {
        return static_cast<Self>(call)->find_target_conflict(*request, *found);
      },
      [](const pyad_call* call, const pyad_request* request) {
        static_cast<Self>(call)->redirect(*request);
      },
      [](const pyad_call* call, size_t result, void* to) {
        static_cast<Self>(call)->arena().redirect(result, to);
      },
      [](const pyad_call* call) { static_cast<Self>(call)->arena().restore(); },
      [](pyad_cache* arena, const void* const* inputs, bool forward, bool reverse, bool* reached) {
        return sweep(*static_cast<Arena*>(arena), inputs, forward, reverse, *reached);
      },
      [](pyad_call* call, size_t which) {
        try {
          static_cast<PreparedCall*>(call)->stage(which);
          return true;
        } catch (const std::bad_alloc&) {
          return false;
        }
      },
      [](const pyad_call* call, size_t result, void* to) {
        static_cast<Self>(call)->arena().deliver(result, to, nullptr, true);
      },
      [](const pyad_call* call, const pyad_request* request, size_t which, size_t leaf, void* to) {
        static_cast<Self>(call)->read_derivative(*request, which, leaf, to);
      },
      [](const pyad_call* call, const pyad_request* request) {
        static_cast<Self>(call)->deliver(*request);
      },
      [](const pyad_call* call, const pyad_request* request) {
        static_cast<Self>(call)->commit(*request);
      }};
  return kApi;
}

}  // namespace pyad::runtime
