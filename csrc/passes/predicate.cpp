#include "passes/predicate.h"

#include "ir/access.h"
#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;
using IsInternal = std::function<bool(const Buffer&, const Statement&)>;

bool is_always_in_range(const Node* access) {
  for (size_t d = 0; d < access->operands.size(); ++d) {
    if (!access->operands[d]->bounds.within(0, indexed_length(Expr(access), d))) return false;
  }
  return true;
}

void find_exposed(const Block& block, BufferSet defined, BufferSet& exposed) {
  for (const Statement& statement : block) {
    auto read = [&](const Buffer& buffer) {
      if (!defined.contains(buffer)) exposed.insert(buffer);
    };
    for_each_read(statement, read);
    if (const auto* assign = statement.as<Assign>()) {
      if (assign->store().mode != Mode::Set) read(assign->store().buffer());
      defined.insert(assign->store().buffer());
    }
    for_each_block(statement, [&](const Block& inner) { find_exposed(inner, defined, exposed); });
  }
}

/// Emits an arm that has no If left in it. Its registers go to new ones, listed in `latest`.
bool speculate(Block arm, const Expr& is_taken, BufferMap<Buffer>& latest, Block& out) {
  for (Statement& statement : arm) {
    bool is_safe = statement.as<Assign>() || statement.as<Check>();
    for_each_load(statement, [&](const Node* load) { is_safe &= is_always_in_range(load); });
    if (!is_safe) return false;
    map_reads(statement, [&](const Expr& e) { return rename(e, latest); });
    if (auto* check = statement.as<Check>()) {
      check->condition = check->condition | ~is_taken;
    } else {
      auto& [target, mode, value] = statement.as<Assign>()->store();
      if (!is_always_in_range(target.get())) return false;
      const Expr old = rename(target, latest);
      if (mode != Mode::Set) value = apply(combiner(std::exchange(mode, Mode::Set)), {old, value});
      if (target->operands.empty()) {
        // Bounds that held only where the arm is taken are dropped.
        const Buffer original = target->buffer;
        target =
            load(latest[original] = local(original->name, original->dtype, {}, original->relaxed));
      } else {
        value = select(is_taken, value, old);
      }
    }
    out.push_back(std::move(statement));
  }
  return true;
}

bool predicate_branch(const Statement& statement, const IsInternal& is_internal, Block& out) {
  const If& branch = *statement.as<If>();
  auto then = predicate(branch.then, is_internal),
       otherwise = predicate(branch.otherwise, is_internal);
  const Buffer condition = local("taken", DType::Bool);
  out.push_back(define(condition, branch.condition, statement.source));
  BufferMap<Buffer> if_taken, if_not;
  if (!then || !otherwise) return false;
  BufferSet exposed = exposed_registers(*then);
  exposed.merge(exposed_registers(*otherwise));
  if (!speculate(std::move(*then), load(condition), if_taken, out) ||
      !speculate(std::move(*otherwise), ~load(condition), if_not, out)) {
    return false;
  }
  BufferSet registers;
  for_each_nested_write(statement, [&](const Buffer& buffer) {
    if (buffer->rank() > 0) return;
    if (exposed.contains(buffer) || !is_internal(buffer, statement)) registers.insert(buffer);
  });
  for (const Buffer& buffer : registers) {
    const Expr merged =
        select(load(condition), rename(load(buffer), if_taken), rename(load(buffer), if_not));
    out.push_back(define(buffer, merged, statement.source));
  }
  return true;
}

}  // namespace

BufferSet exposed_registers(const Block& block) {
  BufferSet exposed;
  find_exposed(block, {}, exposed);
  return exposed;
}

std::optional<Block> predicate(const Block& block, const IsInternal& is_internal) {
  Block out;
  for (const Statement& statement : block) {
    if (statement.as<If>()) {
      if (!predicate_branch(statement, is_internal, out)) return std::nullopt;
    } else if (auto* loop = out.emplace_back(statement).as<Loop>()) {
      auto body = predicate(loop->body, is_internal);
      if (!body) return std::nullopt;
      loop->body = std::move(*body);
    }
  }
  return out;
}

}  // namespace pyad::passes
