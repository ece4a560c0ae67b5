#include "autodiff/effect_log.h"

#include <map>

#include "ir/walk.h"

namespace pyad::autodiff {

using namespace ir;

EffectLog::EffectLog(Function& function) {
  Block setup;
  record(function.entries[0], false, setup);
  function.entries[0].insert(function.entries[0].begin(), setup.begin(), setup.end());
}

void EffectLog::record(Block& block, bool is_rerun, Block& setup) {
  for (Statement& statement : std::exchange(block, {})) {
    const bool is_inside = is_rerun || (statement.as<Loop>() && statement.as<Loop>()->is_rerun);
    for_each_block(statement, [&](Block& inner) { record(inner, is_inside, setup); });
    const SourceLine source = statement.source;
    const auto* call = statement.as<Call>();
    const std::vector<Buffer> outputs =
        is_rerun && call && call->routine->has_effect ? call->outputs : std::vector<Buffer>();
    block.push_back(std::move(statement));
    for (const Buffer& output : outputs) {
      // The row counter is ordinary state, so a checkpoint restores it.
      const Buffer row({.name = "row", .dtype = DType::I64, .bounds = {0, kMaxLength}});
      Shape shape = output->shape;
      shape.insert(shape.begin(), kMaxLength);
      const Buffer log(
          {.name = "log", .dtype = output->dtype, .shape = shape, .role = Role::GrowingTape});
      Exprs at = each(output)->operands;
      at.insert(at.begin(), load(row));
      logs_.insert(log);
      setup.push_back(define(row, integer(0), source));
      block.push_back({Reserve{log, load(row) + integer(1)}, source});
      block.push_back(assign(whole_domain(output), load(log, at), Mode::Set, each(output), source));
      block.push_back(define(row, load(row) + integer(1), source));
    }
  }
}

void EffectLog::replay(Statement& loop, const std::function<Buffer(const Buffer&)>& settled) const {
  for_each_nested(loop, [&](Statement& statement) {
    for_each_block(statement, [&](Block& block) {
      // Outputs are read back where their call stood, for saves of them may follow it at once.
      Block kept;
      std::map<Buffer, size_t> reads;
      for (Statement& s : block) {
        const auto* copy = s.as<Assign>();
        if (s.as<Call>() && has_effect(s)) {
          for (const Buffer& output : s.as<Call>()->outputs) {
            reads[output] = kept.size();
            kept.push_back(define(output, zero(output->dtype), s.source));
          }
        } else if (copy && logs_.contains(copy->store().buffer())) {
          const auto& [entry, mode, output] = copy->store();
          kept[reads.at(output->buffer)].as<Assign>()->store().value =
              load(settled(entry->buffer), entry->operands);
        } else if (!s.as<Reserve>() || !logs_.contains(s.as<Reserve>()->tape)) {
          kept.push_back(std::move(s));
        }
      }
      block = std::move(kept);
    });
  });
}

}  // namespace pyad::autodiff
