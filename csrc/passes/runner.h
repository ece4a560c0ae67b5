#pragma once

// Runs passes. While a thread has a PassLog, each is also timed, and perhaps printed and verified.

#include "ir/statement.h"
#include "passes/schedule/caches.h"

namespace pyad::passes {

struct Options {
  bool fuse = false;
  int threads = 1;
  /// Computes `outputs[0] = inputs[0] @ inputs[1]` on 2-D operands. Without one, products are
  /// loops.
  std::shared_ptr<const ir::Routine> matmul;
  Caches caches = host_caches();
};

/// A row of a pipeline.
struct Pass {
  ir::Phase phase;  ///< holds both before and after it
  std::string_view name;
  void (*run)(ir::Function&, const Options&);
  bool (*applies)(const ir::Function&, const Options&) = nullptr;  ///< null if it always does
};

struct PassLog {
  struct Entry {
    std::string name;
    double seconds;
    std::string ir;  ///< as the pass left it, if `prints`
  };

  bool verifies = false, prints = false;
  std::vector<Entry> entries;
};

/// Gives this thread a log, or none, and returns the one that it had.
std::shared_ptr<PassLog> exchange_log(std::shared_ptr<PassLog> log);

/// Runs `pass`, which changes `function`. This is for one that takes more than Options.
void run_pass(ir::Function& function, std::string_view name, const std::function<void()>& pass);

/// Runs the rows that apply, in order.
void run_pipeline(ir::Function& function, std::span<const Pass> pipeline,
                  const Options& options = {});

/// Runs one row whether or not it applies, and verifies the function before and after.
void run_alone(ir::Function& function, const Pass& pass, const Options& options);

}  // namespace pyad::passes
