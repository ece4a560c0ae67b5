#include "autodiff/undo.h"

#include "ir/walk.h"

namespace pyad::autodiff {

using namespace ir;

namespace {

/// Rolling back costs a store, and the copy is harder to fuse with.
constexpr double kLeastGain = 3;
constexpr int64_t kTripsOfOpenLoop = 1000;

void count_writes(const Block& block, std::vector<Buffer> counters, Traffic& written) {
  for (const Statement& statement : block) {
    if (const auto* assign = statement.as<Assign>()) {
      written.add(counters, assign->store().buffer(), point_count(assign->domain));
    } else if (const auto* call = statement.as<Call>()) {
      for (const Buffer& output : call->outputs) written.add(counters, output, kMaxLength);
    }
    if (const auto* loop = statement.as<Loop>()) counters.push_back(loop->index);
    for_each_block(statement, [&](const Block& inner) { count_writes(inner, counters, written); });
    if (statement.as<Loop>()) counters.pop_back();
  }
}

bool holds_a_rerun(const Loop& loop) {
  bool found = false;
  for (const Statement& statement : loop.body) {
    for_each_nested(statement,
                    [&](const Statement& s) { found |= s.as<Loop>() && s.as<Loop>()->is_rerun; });
  }
  return found;
}

void choose(const Block& block, const Traffic& taped, const Traffic& written,
            const BufferSet& outside, UndoChoice& choice) {
  for (const Statement& statement : block) {
    BufferSet undone = outside;
    if (const auto* loop = statement.as<Loop>(); loop && !holds_a_rerun(*loop)) {
      const std::map<Buffer, double>& writes = written.in(loop->index);
      for (const auto& [buffer, saved] : taped.in(loop->index)) {
        const auto found = writes.find(buffer);
        if (found == writes.end() || buffer->role != Role::Local || buffer->is_ragged) continue;
        const double cost = found->second + 2 * static_cast<double>(buffer->size());
        if (saved > kLeastGain * cost && undone.insert(buffer).second)
          choice[loop->index].insert(buffer);
      }
    }
    for_each_block(statement,
                   [&](const Block& inner) { choose(inner, taped, written, undone, choice); });
  }
}

}  // namespace

double Traffic::trips_of(const Buffer& counter) {
  const int64_t trips = counter->bounds.length();
  return static_cast<double>(trips < kMaxLength ? trips : kTripsOfOpenLoop);
}

void Traffic::add(const std::vector<Buffer>& counters, const Buffer& buffer, int64_t elements) {
  if (buffer->rank() == 0) return;
  auto total = static_cast<double>(elements);
  for (size_t k = counters.size(); k-- > 0;) {
    total *= trips_of(counters[k]);
    counts_[counters[k]][buffer] += total;
  }
}

const std::map<Buffer, double>& Traffic::in(const Buffer& counter) const {
  static const std::map<Buffer, double> kNone;
  const auto found = counts_.find(counter);
  return found == counts_.end() ? kNone : found->second;
}

UndoChoice choose_undos(const Function& function, const Traffic& taped) {
  Traffic written;
  count_writes(function.entries.front(), {}, written);
  UndoChoice choice;
  choose(function.entries.front(), taped, written, {}, choice);
  return choice;
}

UndoLog::UndoLog(Function& function, const UndoChoice& choice) {
  if (!choice.empty()) log_writes(function.entries.front(), choice, {});
}

void UndoLog::log_writes(Block& block, const UndoChoice& choice, const BufferSet& undone) {
  for (Statement& statement : std::exchange(block, {})) {
    const SourceLine source = statement.source;
    if (const auto* store = statement.as<Assign>();
        store && undone.contains(store->store().buffer())) {
      const Expr& target = store->store().target;
      const Buffer old({.name = target->buffer->name,
                        .dtype = target->dtype,
                        .shape = bounds_of(store->domain),
                        .is_ragged = !is_static(store->domain)});
      overwritten_.insert(old);
      block.push_back(assign(store->domain, at_point(old), Mode::Set, target, source));
    }
    BufferSet inside = undone;
    Block after;
    if (const auto* loop = statement.as<Loop>(); loop && choice.contains(loop->index)) {
      for (const Buffer& buffer : choice.at(loop->index)) {
        inside.insert(buffer);
        const Buffer at_exit = loop->is_rerun ? Buffer() : local_like(buffer);
        rollbacks_[loop->index].push_back({buffer, at_exit, local_like(buffer)});
        if (at_exit) after.push_back(define(at_exit, each(buffer), source));
      }
    }
    for_each_block(statement, [&](Block& inner) { log_writes(inner, choice, inside); });
    block.push_back(std::move(statement));
    append(block, std::move(after));
  }
}

std::span<const UndoLog::Rollback> UndoLog::rollbacks(const Loop& loop) const {
  const auto found = rollbacks_.find(loop.index);
  return found == rollbacks_.end() ? std::span<const Rollback>() : found->second;
}

bool UndoLog::has_work_in(const Statement& statement) const {
  bool found = false;
  for_each_nested_write(statement,
                        [&](const Buffer& buffer) { found |= overwritten_.contains(buffer); });
  return found;
}

void UndoLog::adapt(Block& step, const Block& forward, size_t p, const BufferMap<Buffer>& rolled) {
  for (Statement& s : step) rename(s, rolled);
  const auto* store = forward[p].as<Assign>();
  if (!store || !rolled.contains(store->store().buffer())) return;
  const Expr &target = store->store().target, &old = forward[p - 1].as<Assign>()->store().target;
  step.insert(step.begin(), assign(store->domain, load(rolled.at(target->buffer), target->operands),
                                   Mode::Set, old, forward[p].source));
}

}  // namespace pyad::autodiff
