#pragma once

// Traversals. This is the one file that knows where each kind of statement keeps its blocks,
// expressions and buffers. Each function takes a const or a mutable statement.

#include "ir/interrupt.h"
#include "ir/rewrite.h"
#include "ir/statement.h"

namespace pyad::ir {

/// The blocks directly inside a statement.
void for_each_block(auto& statement, auto&& f) {
  if (auto* loop = statement.template as<Loop>()) f(loop->body);
  if (auto* branch = statement.template as<If>()) f(branch->then), f(branch->otherwise);
}

[[nodiscard]] inline bool is_compound(const Statement& s) { return s.as<Loop>() || s.as<If>(); }

/// The statement itself, then all those inside it.
template <class S, class F>
void for_each_nested(S& statement, F&& f) {
  f(statement);
  for_each_block(statement, [&](auto& block) {
    for (auto& inner : block) for_each_nested(inner, f);
  });
}

void for_each_statement(auto& function, auto&& f) {
  for (auto& entry : function.entries) {
    for (auto& statement : entry) for_each_nested(statement, f);
  }
}

/// Calls `f` on every block of a function, inner blocks first.
template <class F>
void for_each_block_upward(Function& function, F&& f) {
  auto visit = [&](auto& self, Block& block) -> void {
    for (Statement& s : block) for_each_block(s, [&](Block& inner) { self(self, inner); });
    f(block);
  };
  for (Block& entry : function.entries) visit(visit, entry);
}

/// The statement's own expressions, but for the targets of its stores.
void for_each_operand(auto& statement, auto&& f) {
  poll_interrupt();
  if (auto* assign = statement.template as<Assign>()) {
    for (auto& extent : assign->domain) {
      if (extent.length) f(extent.length);
    }
    for (auto& store : assign->stores) f(store.value);
  } else if (auto* loop = statement.template as<Loop>()) {
    if (loop->count) f(loop->count);
    if (loop->running) f(loop->running);
  } else if (auto* branch = statement.template as<If>()) {
    f(branch->condition);
  } else if (auto* check = statement.template as<Check>()) {
    f(check->condition);
  } else if (auto* call = statement.template as<Call>()) {
    for (auto& view : call->inputs) f(view.element);
  } else if (auto* reserve = statement.template as<Reserve>()) {
    f(reserve->rows);
  }
}

/// The loads that the statement itself evaluates, those in the indices of its targets included.
void for_each_load(const Statement& statement, auto&& f) {
  auto visit = [&](const Expr& e) {
    for (const Node* load : e->loads) f(load);
  };
  for_each_operand(statement, visit);
  if (const auto* assign = statement.as<Assign>()) {
    for (const Store& store : assign->stores) {
      for (const Expr& index : store.target->operands) visit(index);
    }
  }
}

/// The buffers that the statement itself reads. Combining into a buffer doesn't count.
void for_each_read(const Statement& statement, auto&& f) {
  for_each_load(statement, [&](const Node* load) { f(load->buffer); });
  if (const auto* move = statement.as<Move>()) f(move->from);
}

/// The buffers that the statement itself changes.
void for_each_write(const Statement& statement, auto&& f) {
  if (const auto* assign = statement.as<Assign>()) {
    for (const Store& store : assign->stores) f(store.buffer());
  } else if (const auto* loop = statement.as<Loop>()) {
    f(loop->index);
  } else if (const auto* call = statement.as<Call>()) {
    for (const Buffer& output : call->outputs) f(output);
  } else if (const auto* move = statement.as<Move>()) {
    f(move->to), f(move->from);
  } else if (const auto* reserve = statement.as<Reserve>()) {
    f(reserve->tape);
  }
}

void for_each_nested_write(const Statement& statement, auto&& f) {
  for_each_nested(statement, [&](const Statement& s) { for_each_write(s, f); });
}

void for_each_nested_buffer(const Statement& statement, auto&& f) {
  for_each_nested(statement,
                  [&](const Statement& s) { for_each_read(s, f), for_each_write(s, f); });
}

/// Replaces each expression that the statement itself evaluates by `f` of it.
void map_reads(Statement& statement, auto&& f) {
  for_each_operand(statement, [&](Expr& e) { e = f(e); });
  if (auto* assign = statement.as<Assign>()) {
    for (Store& store : assign->stores) {
      if (store.target->operands.empty()) continue;
      Exprs indices = store.target->operands;
      for (Expr& index : indices) index = f(index);
      store.target = rebuild(store.target, std::move(indices));
    }
  }
}

/// Renames buffers throughout a statement, where they are read and where they are written.
void rename(Statement& statement, const BufferMap<Buffer>& names);

/// Replaces every load of `buffer` throughout a statement by `value`.
void substitute(Statement& statement, const Buffer& buffer, const Expr& value);

/// A loop's body, with `value` in place of its counter.
[[nodiscard]] Block body_at(const Loop& loop, const Expr& value);

/// Gives each loop in a statement, which is a copy of another, a counter of its own.
void renew_counters(Statement& statement);

/// Whether running the statement matters beyond the buffers that it writes.
[[nodiscard]] bool has_effect(const Statement& statement);

}  // namespace pyad::ir
