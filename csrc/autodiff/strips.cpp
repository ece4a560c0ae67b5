#include "autodiff/strips.h"

#include "ir/use_def.h"
#include "ir/walk.h"

namespace pyad::autodiff {

using namespace ir;

namespace {

constexpr int64_t kStrip = 16;
/// Below these lengths and sizes of tape, a loop of strips costs more than it saves.
constexpr int64_t kShortestMined = 16 * kStrip;
constexpr double kSmallestMinedTape = 1 << 16;

class StripMiner {
 public:
  StripMiner(const Function& function, const Traffic& taped) : taped_(taped) {
    const UseDef use_def(function);
    for_each_statement(function, [&](const Statement& statement) {
      const auto* assign = statement.as<Assign>();
      if (!assign || !assign->domain.empty()) return;
      const auto& [target, mode, value] = assign->store();
      if (value->dtype == DType::I64 && use_def[target->buffer].is_temporary() &&
          is_looked_up(value))
        looked_up_.insert(target->buffer);
    });
  }

  /// `saved` is what a trip of the innermost loop around `block` tapes, if that is worth cutting.
  void run(Block& block, double saved) {
    for (Statement& statement : block) {
      if (auto* loop = statement.as<Loop>()) {
        run(loop->body, std::max(saved, saved_by_a_trip(*loop)));
      } else if (const auto* assign = statement.as<Assign>(); assign && suits(*assign, saved)) {
        mine(statement);
      } else {
        for_each_block(statement, [&](Block& arm) { run(arm, saved); });
      }
    }
  }

  bool has_mined = false;
  /// New names for the ragged buffers that are now set strip by strip.
  BufferMap<Buffer> unmarked;

 private:
  [[nodiscard]] bool is_looked_up(const Expr& e) const {
    return std::ranges::any_of(e->loads, [&](const Node* load) {
      return load->buffer->rank() > 0 || looked_up_.contains(load->buffer);
    });
  }

  [[nodiscard]] double saved_by_a_trip(const Loop& loop) const {
    double total = 0;
    for (const auto& [buffer, elements] : taped_.in(loop.index)) total += elements;
    return total < kSmallestMinedTape ? 0 : total / Traffic::trips_of(loop.index);
  }

  [[nodiscard]] bool suits(const Assign& assign, double saved) const {
    if (assign.domain.empty()) return false;
    const auto& [bound, length] = assign.domain[0];
    return length && bound >= kShortestMined && 2 * saved >= static_cast<double>(bound) &&
           is_looked_up(length);
  }

  void mine(Statement& statement) {
    for_each_nested_buffer(statement, [&](const Buffer& buffer) {
      if (!buffer->is_ragged || unmarked.contains(buffer)) return;
      BufferInfo info = *buffer.operator->();
      info.is_ragged = false;
      unmarked[buffer] = Buffer(std::move(info));
    });
    const auto [bound, length] = statement.as<Assign>()->domain[0];
    const Buffer strip = loop_index((bound + kStrip - 1) / kStrip);
    const Expr start = load(strip) * integer(kStrip);
    Statement part = statement;
    Assign& assign = *part.as<Assign>();
    Exprs axes{start + axis(0)};
    while (axes.size() < assign.domain.size()) axes.push_back(axis(axes.size()));
    assign.domain[0] = {kStrip, apply(Op::Minimum, {length - start, integer(kStrip)})};
    assign.store().target = substitute_axes(assign.store().target, axes);
    assign.store().value = substitute_axes(assign.store().value, axes);
    const Expr count = apply(Op::FloorDivide, {length + integer(kStrip - 1), integer(kStrip)});
    statement.kind = Loop{strip, count, {}, {std::move(part)}};
    has_mined = true;
  }

  const Traffic& taped_;
  BufferSet looked_up_;  ///< the registers that are computed from an element of an array
};

}  // namespace

bool mine_strips(Function& function, const Traffic& taped) {
  StripMiner miner(function, taped);
  miner.run(function.entries.front(), 0);
  if (!miner.has_mined) return false;
  for (Statement& statement : function.entries.front()) rename(statement, miner.unmarked);
  return true;
}

}  // namespace pyad::autodiff
