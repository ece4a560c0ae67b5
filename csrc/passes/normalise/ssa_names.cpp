#include "passes/normalise/ssa_names.h"

#include <map>

#include "ir/access.h"
#include "ir/use_def.h"
#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

/// Rewrites the statement, if it can, as a Set of its whole buffer.
bool widen(Assign& assign, SsaNames which) {
  auto& [target, mode, value] = assign.store();
  Expr inside = boolean(true);
  if (!is_whole(target, assign.domain)) {
    const Buffer buffer = target->buffer;
    if (which != SsaNames::OfLargeWrites || buffer->role != Role::Local) return false;
    if (2 * point_count(assign.domain) <= buffer->size()) return false;
    const auto inverse = invert(target, assign.domain);
    if (!inverse) return false;
    inside = inverse->is_reached;
    value = substitute_axes(value, inverse->axes, !is_constant(inside, 1));
    target = each(buffer);
    assign.domain = whole_domain(buffer);
    specialise_to_domain(assign);
  }
  if (mode == Mode::Add) {
    // The old value appears once, so a chain of these is a flat sum. Adding -0 changes nothing.
    value = target + select(inside, value, constant(target->relaxed ? 0.0 : -0.0, value->dtype));
  } else {
    value =
        select(inside, mode == Mode::Set ? value : apply(combiner(mode), {target, value}), target);
  }
  mode = Mode::Set;
  return true;
}

class SsaNamer {
 public:
  SsaNamer(const Function& function, SsaNames which) : use_def_(function), which_(which) {}

  void run(Block& block) {
    BufferMap<Buffer> current;
    std::map<Buffer, SourceLine> renamed;
    auto next_version = [&](const Buffer& original, const SourceLine& source) {
      renamed[original] = source;
      return current[original] = local_like(original);
    };
    BufferMap<int> mentions;
    for (const Statement& statement : block) {
      for_each_nested_buffer(statement, [&](const Buffer& buffer) { ++mentions[buffer]; });
    }
    // A running total that the block never looks at has nothing to gain from a new version.
    auto is_only_added_to = [&](const Assign& assign) {
      const Store& store = assign.store();
      return store.mode == Mode::Add && mentions[store.buffer()] == 1 &&
             is_whole(store.target, assign.domain);
    };
    for (Statement& statement : block) {
      auto* assign = statement.as<Assign>();
      if (assign && has_versions(assign->store().buffer()) && !is_only_added_to(*assign) &&
          widen(*assign, which_)) {
        const Buffer original = assign->store().buffer();
        rename(statement, current);
        assign->store().target = each(next_version(original, statement.source));
      } else if (auto* call = statement.as<Call>()) {
        std::vector<Buffer> outputs = call->outputs;
        rename(statement, current);
        for (Buffer& output : outputs) {
          if (has_versions(output)) output = next_version(output, statement.source);
        }
        call->outputs = std::move(outputs);
      } else {
        rename(statement, current);
        for_each_block(statement, [&](Block& inner) { run(inner); });
      }
    }
    for (const auto& [original, source] : renamed) {
      const Usage& usage = use_def_[original];
      if (usage.is_scoped && usage.home == &block) continue;
      block.push_back(define(original, each(current.at(original)), source));
    }
  }

 private:
  [[nodiscard]] bool has_versions(const Buffer& buffer) const {
    return buffer->role == Role::Local && !use_def_[buffer].is_temporary();
  }

  const UseDef use_def_;
  SsaNames which_;
};

}  // namespace

void assign_ssa_names(Function& function, SsaNames which) {
  SsaNamer versioner(function, which);
  for (Block& entry : function.entries) versioner.run(entry);
}

}  // namespace pyad::passes
