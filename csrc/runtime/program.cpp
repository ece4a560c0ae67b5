#include "runtime/program.h"

#include "codegen/symbols.h"
#include "ir/error.h"
#include "ir/walk.h"
#include "runtime/threads.h"

namespace pyad::runtime {

using namespace ir;

Program::Program(Function function, const passes::Options& options, passes::Fences fences,
                 int64_t direct_bytes)
    // A function that is already scheduled is another program's, with timers added.
    : untuned_(function.phase == Phase::Scheduled ? function : passes::optimise(function, options)),
      function_(function.phase == Phase::Scheduled ? std::move(function)
                                                   : passes::tune(untuned_, options)),
      plan_(passes::plan_memory(function_, fences, direct_bytes)) {
  for_each_statement(function_, [&](const Statement& statement) {
    if (const auto* call = statement.as<Call>()) call_sites_.emplace_back(*call, statement.source);
  });
}

void Program::link(std::vector<Entry> entries, std::shared_ptr<void> owner) {
  expect(entries.size() == function_.entries.size(), "machine code has other entries");
  linked_ = std::move(entries);
  code_owner_ = std::move(owner);
}

const std::vector<Interpreter>& Program::interpreters() const {
  std::call_once(interpreters_built_, [&] {
    const Assembler::Numbering number = [&](const Buffer& b) {
      return plan_.placements.at(b).number;
    };
    for (const Block& entry : function_.entries) interpreters_.emplace_back(entry, number);
  });
  return interpreters_;
}

int64_t Program::scratch_bytes() const {
  int64_t bytes = 0;
  if (!linked_.empty()) return bytes;
  for (const Interpreter& entry : interpreters()) bytes = std::max(bytes, entry.scratch_bytes());
  return bytes;
}

int64_t Program::run(size_t entry, Frame& frame, std::byte* arena, std::byte* scratch) const {
  if (linked_.empty()) return interpreters()[entry].run(frame, scratch);
  return linked_[entry](frame.pointers.data(), arena, frame.rows.data(), &frame);
}

std::vector<std::pair<std::string, void*>> runtime_symbols() {
  std::vector<std::pair<std::string, void*>> symbols;
  auto add = [&](std::string name, auto* function) {
    symbols.emplace_back(std::move(name), reinterpret_cast<void*>(function));
  };
  add(
      codegen::kCallSymbol, +[](Frame* frame, int64_t site, void* const* data) {
        return frame->call(frame->call_sites[static_cast<size_t>(site)], data);
      });
  add(
      codegen::kGrowSymbol, +[](Frame* frame, int64_t tape, int64_t rows, int64_t row_bytes) {
        return frame->grow(static_cast<size_t>(tape), rows, row_bytes);
      });
  add(codegen::kPollSymbol, +[](Frame* frame) { return frame->poll(); });
  add(codegen::kParallelSymbol, run_in_parallel);
  for (const OpInfo& op : all_ops()) {
    for (size_t t = 0; t < kDTypeNames.size(); ++t) {
      if (op.functions[t]) add(codegen::op_symbol(op.op, static_cast<DType>(t)), op.functions[t]);
    }
  }
  return symbols;
}

}  // namespace pyad::runtime
