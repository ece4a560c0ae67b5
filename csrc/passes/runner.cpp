#include "passes/runner.h"

#include <chrono>

#include "ir/error.h"
#include "ir/printer.h"
#include "ir/verifier.h"

namespace pyad::passes {
namespace {

using namespace ir;

thread_local std::shared_ptr<PassLog> thread_log;

void verify_fully(const Function& function, std::string_view author) {
  verify(function, author);
  verify_phase(function, author);
}

}  // namespace

std::shared_ptr<PassLog> exchange_log(std::shared_ptr<PassLog> log) {
  return std::exchange(thread_log, std::move(log));
}

void run_pass(Function& function, std::string_view name, const std::function<void()>& pass) {
  const std::shared_ptr<PassLog> log = thread_log;
  if (!log) return pass();
  const auto start = std::chrono::steady_clock::now();
  pass();
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  log->entries.push_back({std::string(name), time.count(), log->prints ? print(function) : ""});
  if (log->verifies) verify_fully(function, name);
}

void run_pipeline(Function& function, std::span<const Pass> pipeline, const Options& options) {
  expect(function.phase != Phase::Scheduled || pipeline.front().phase == Phase::Scheduled,
         "a scheduled function was transformed again");
  for (const Pass& pass : pipeline) {
    const bool begins_phase = std::exchange(function.phase, pass.phase) != pass.phase;
    if (begins_phase && thread_log && thread_log->verifies)
      verify_phase(function, "the passes before " + std::string(pass.name));
    if (pass.applies && !pass.applies(function, options)) continue;
    const auto run = [&] { pass.run(function, options); };
    run_pass(function, pass.name, std::cref(run));
  }
}

void run_alone(Function& function, const Pass& pass, const Options& options) {
  function.phase = pass.phase;
  verify_fully(function, "the passes before " + std::string(pass.name));
  run_pass(function, pass.name, [&] { pass.run(function, options); });
  verify_fully(function, pass.name);
}

}  // namespace pyad::passes
