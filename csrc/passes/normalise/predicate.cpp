#include "passes/normalise/predicate.h"

#include <unordered_set>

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

/// Leaves `defined` as it found it: what a block sets is not certain to be set after it.
void find_exposed(const Block& block, std::unordered_set<uint64_t>& defined, BufferSet& exposed) {
  std::vector<uint64_t> added;
  auto read = [&](const Buffer& buffer) {
    if (!defined.contains(buffer->id)) exposed.insert(buffer);
  };
  for (const Statement& statement : block) {
    for_each_read(statement, read);
    if (const auto* assign = statement.as<Assign>()) {
      const Buffer& target = assign->store().buffer();
      if (assign->store().mode != Mode::Set) read(target);
      if (defines(assign->store(), assign->domain) && defined.insert(target->id).second)
        added.push_back(target->id);
    }
    for_each_block(statement, [&](const Block& inner) { find_exposed(inner, defined, exposed); });
  }
  for (const uint64_t id : added) defined.erase(id);
}

/// Emits an arm that has no If left in it. Its registers go to new ones, listed in `latest`.
/// Those newer than `since` were made for a branch inside it, and are new enough.
bool speculate(Block arm, const Expr& is_taken, const Buffer& since, BufferMap<Buffer>& latest,
               Block& out) {
  for (Statement& statement : arm) {
    const auto* assign = statement.as<Assign>();
    bool is_safe = assign ? assign->domain.empty() : statement.as<Check>() != nullptr;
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
      if (!target->operands.empty()) {
        value = select(is_taken, value, old);
      } else if (target->buffer < since) {
        // Bounds that held only where the arm is taken are dropped.
        const Buffer original = target->buffer;
        target =
            load(latest[original] = local(original->name, original->dtype, {}, original->relaxed));
      }
    }
    out.push_back(std::move(statement));
  }
  return true;
}

bool predicate_branch(const Statement& statement, const IsInternal& is_internal, Block& out) {
  const If& branch = *statement.as<If>();
  const Buffer condition = local("taken", DType::Bool);
  auto then = predicate(branch.then, is_internal),
       otherwise = predicate(branch.otherwise, is_internal);
  out.push_back(define(condition, branch.condition, statement.source));
  BufferMap<Buffer> if_taken, if_not;
  if (!then || !otherwise) return false;
  BufferSet exposed = exposed_buffers(*then);
  exposed.merge(exposed_buffers(*otherwise));
  if (!speculate(std::move(*then), load(condition), condition, if_taken, out) ||
      !speculate(std::move(*otherwise), ~load(condition), condition, if_not, out)) {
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

BufferSet exposed_buffers(const Block& block) {
  BufferSet exposed;
  std::unordered_set<uint64_t> defined;
  find_exposed(block, defined, exposed);
  return exposed;
}

std::optional<Block> predicate(const Block& block, const IsInternal& is_internal) {
  Block out;
  for (const Statement& statement : block) {
    if (statement.as<If>()) {
      if (!predicate_branch(statement, is_internal, out)) return std::nullopt;
    } else if (auto* loop = out.emplace_back(statement).as<Loop>()) {
      auto body = predicate(statement.as<Loop>()->body, is_internal);
      if (!body) return std::nullopt;
      loop->body = std::move(*body);
    }
  }
  return out;
}

}  // namespace pyad::passes
