#include "passes/tentative.h"

#include "ir/walk.h"

namespace pyad::passes {

using namespace ir;

namespace {

const Call* as_effect(const Statement& statement) {
  const auto* call = statement.as<Call>();
  return call && call->routine->has_effect ? call : nullptr;
}

/// Has `block` clear `is_going` where it would fail, and skip the rest. Tells whether it may.
bool give_up_at_failures(Block& block, const Buffer& is_going, Patience patience) {
  Block kept;
  bool may_fail = false;
  for (Statement& statement : block) {
    const SourceLine source = statement.source;
    Block parts;
    bool fails_here = false;
    for_each_block(statement, [&](Block& inner) {
      fails_here |= give_up_at_failures(inner, is_going, patience);
    });
    if (const Call* effect = as_effect(statement)) {
      for (const Buffer& output : effect->outputs)
        parts.push_back(define(output, zero(output->dtype), source));
    } else if (const auto* call = statement.as<Call>();
               call && call->routine->calls_python && !patience.runs_python) {
      parts.push_back(define(is_going, boolean(false), source));
      fails_here = true;
    } else if (const auto* check = statement.as<Check>()) {
      parts.push_back(define(is_going, check->condition, source));
      fails_here = true;
    } else {
      if (auto* loop = statement.as<Loop>(); loop && (fails_here || !loop->count)) {
        if (!loop->count) {
          const Expr has_time = less(load(loop->index), integer(patience.trips));
          loop->body.push_back(define(is_going, load(is_going) & has_time, source));
        }
        loop->running = loop->running ? loop->running & load(is_going) : load(is_going);
        fails_here = true;
      }
      parts.push_back(std::move(statement));
    }
    if (may_fail) {
      kept.push_back({If{load(is_going), std::move(parts), {}}, source});
    } else {
      append(kept, std::move(parts));
    }
    may_fail |= fails_here;
  }
  block = std::move(kept);
  return may_fail;
}

}  // namespace

void drop_output_effects(Function& function) {
  for_each_block_upward(function, [](Block& block) {
    std::erase_if(block, [](const Statement& statement) {
      const Call* effect = as_effect(statement);
      return effect && effect->outputs.empty();
    });
  });
}

void make_tentative(Function& function, Patience patience) {
  expect(function.entries.size() == 1, "a function with a reverse entry was made tentative");
  const Buffer is_going = local("is_going", DType::Bool);
  Block body{define(is_going, boolean(true), {})};
  for (const Buffer& result : function.results)
    body.push_back(define(result, zero(result->dtype), {}));
  give_up_at_failures(function.entries[0], is_going, patience);
  append(body, std::move(function.entries[0]));
  function.entries[0] = std::move(body);
  function.results.push_back(is_going);
}

}  // namespace pyad::passes
