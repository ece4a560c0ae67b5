#pragma once

#include <mutex>

#include "passes/pipeline.h"
#include "passes/plan_memory.h"
#include "runtime/interpreter.h"

namespace pyad::runtime {

/// An optimised function and its memory plan. Any number of arenas, on any threads, share one.
class Program {
 public:
  /// The signature of an entry in generated code.
  using Entry = int64_t (*)(void** pointers, std::byte* arena, const int64_t* rows, Frame* frame);

  Program(ir::Function function, const passes::Options& options, passes::Fences fences,
          int64_t direct_bytes);

  [[nodiscard]] const ir::Function& function() const { return function_; }
  /// The function before `passes::tune`, for reports that name the user's loops and shapes.
  [[nodiscard]] const ir::Function& untuned() const { return untuned_; }
  [[nodiscard]] const passes::MemoryPlan& plan() const { return plan_; }

  /// In the order of the function's text, which is how generated code numbers them.
  [[nodiscard]] const std::vector<CallSite>& call_sites() const { return call_sites_; }

  /// Makes the program run machine code, which `owner` keeps alive. Call it before making an arena.
  void link(std::vector<Entry> entries, std::shared_ptr<void> owner);
  [[nodiscard]] bool is_linked() const { return !linked_.empty(); }

  [[nodiscard]] int64_t scratch_bytes() const;
  [[nodiscard]] int64_t run(size_t entry, Frame& frame, std::byte* arena, std::byte* scratch) const;

 private:
  const std::vector<Interpreter>& interpreters() const;

  ir::Function untuned_, function_;
  passes::MemoryPlan plan_;
  std::vector<CallSite> call_sites_;
  std::vector<Entry> linked_;
  std::shared_ptr<void> code_owner_;
  mutable std::once_flag interpreters_built_;
  mutable std::vector<Interpreter> interpreters_;
};

/// What generated code calls, by symbol name.
[[nodiscard]] std::vector<std::pair<std::string, void*>> runtime_symbols();

}  // namespace pyad::runtime
