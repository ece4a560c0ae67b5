#include "ir/walk.h"

namespace pyad::ir {

void rename(Statement& statement, const BufferMap<Buffer>& names) {
  if (names.empty()) return;
  auto rename_buffer = [&](Buffer& buffer) {
    if (auto name = names.find(buffer); name != names.end()) buffer = name->second;
  };
  for_each_nested(statement, [&](Statement& s) {
    auto* assign = s.as<Assign>();
    const bool is_kernel = assign && assign->stores.size() > 1;
    Rewriter shared = renamer(names);
    auto rename_in = [&](Expr& e) { e = is_kernel ? shared(e) : rename(e, names); };
    for_each_operand(s, rename_in);
    if (assign) {
      for (Store& store : assign->stores) rename_in(store.target);
    } else if (auto* loop = s.as<Loop>()) {
      rename_buffer(loop->index);
    } else if (auto* call = s.as<Call>()) {
      for (Buffer& output : call->outputs) rename_buffer(output);
    } else if (auto* move = s.as<Move>()) {
      rename_buffer(move->to);
      rename_buffer(move->from);
    } else if (auto* reserve = s.as<Reserve>()) {
      rename_buffer(reserve->tape);
    }
  });
}

void substitute(Statement& statement, const Buffer& buffer, const Expr& value) {
  for_each_nested(statement, [&](Statement& s) {
    map_reads(s, [&](const Expr& e) { return substitute(e, buffer, value); });
  });
}

Block body_at(const Loop& loop, const Expr& value) {
  Block body = loop.body;
  const Buffer held = local("trip", DType::I64);
  bool is_held = false;
  for (Statement& statement : body) {
    // A routine takes its operands from memory.
    for_each_nested(statement, [&](Statement& s) {
      if (!s.as<Call>()) return;
      for (View& view : s.as<Call>()->inputs) {
        if (view.element->buffer == loop.index) view.element = load(held), is_held = true;
      }
    });
    substitute(statement, loop.index, value);
  }
  if (is_held) body.insert(body.begin(), define(held, value, body.front().source));
  return body;
}

void renew_counters(Statement& statement) {
  for_each_nested(statement, [](Statement& s) {
    if (const auto* loop = s.as<Loop>())
      rename(s, {{loop->index, loop_index(loop->index->bounds.length())}});
  });
}

bool has_effect(const Statement& statement) {
  bool found = false;
  for_each_nested(statement, [&](const Statement& s) {
    const auto* call = s.as<Call>();
    found |= s.as<Check>() || (call && call->routine->has_effect);
  });
  return found;
}

}  // namespace pyad::ir
