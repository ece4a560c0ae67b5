#include "passes/slicing.h"

#include <map>

#include "ir/liveness.h"
#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

constexpr double kGuessedTrips = 1000, kStatementWork = 16;
/// An array this many times smaller than the one in question is taken to have no zeros.
constexpr int64_t kSmallerArrays = 16;

bool holds_a_check(const Statement& statement) {
  bool found = false;
  for_each_nested(statement, [&](const Statement& s) { found |= s.as<Check>() != nullptr; });
  return found;
}

/// Each buffer is *known* (computed from constants and captured ints alone, so that the slice can
/// compute it too), *tracked* (the slice computes its support in its place), or neither.
class Support {
 public:
  Support(const Buffer& buffer, const Block& block, const Surroundings& around) {
    BufferSet written, used, own;
    for (const Statement& statement : block) {
      for_each_nested(statement, [&](const Statement& s) {
        for_each_read(s, [&](const Buffer& b) { used.insert(b); });
        for_each_write(s, [&](const Buffer& b) {
          written.insert(b);
          if (used.insert(b).second && !around.written.contains(b)) own.insert(b);
        });
      });
    }
    used.insert(buffer);
    for (const Buffer& b : used) {
      if (b->role == Role::Table || own.contains(b)) continue;
      const bool is_steady = b->role == Role::Input || around.steady.contains(b);
      if (is_float(b->dtype) || written.contains(b) || !is_steady) {
        lose(b);
      } else {
        captured_.insert(b);
      }
    }
    for (const Buffer& b : used) {
      if (!is_float(b->dtype) || b->size() * kSmallerArrays < buffer->size()) untracked_.insert(b);
    }
    for (size_t before = SIZE_MAX; std::exchange(before, facts()) != facts();) spread(block, true);
  }

  std::optional<Closure> closure(const Buffer& buffer, const Block& block) {
    if (unknown_.contains(buffer) && untracked_.contains(buffer)) return std::nullopt;
    const Buffer result = local("support", DType::Bool, buffer->shape);
    Block body = translated(block, true), entry;
    body.push_back(define(result, support(each(buffer)), {}));
    for (const auto& [original, shadow] : shadows_)
      entry.push_back(define(shadow, boolean(false), {}));
    append(entry, std::move(body));
    Closure closure{{.name = "support", .results = {result}, .entries = {std::move(entry)}}};
    remove_dead_code(closure.function);

    BufferMap<Buffer> names;
    for_each_statement(closure.function, [&](const Statement& statement) {
      for_each_read(statement, [&](const Buffer& b) {
        if (!captured_.contains(b) || names.contains(b)) return;
        BufferInfo info = *b.operator->();
        info.role = Role::Input, info.strides = {};
        names[b] = local_like(b);  // an input takes no flat index
        closure.function.inputs.emplace_back(std::move(info));
        closure.captured.push_back(b);
      });
    });
    Block& statements = closure.function.entries[0];
    for (Statement& statement : statements) rename(statement, names);
    for (size_t k = 0; k < closure.captured.size(); ++k) {
      statements.insert(statements.begin(),
                        define(names[closure.captured[k]], each(closure.function.inputs[k]), {}));
    }
    return closure;
  }

 private:
  [[nodiscard]] size_t facts() const { return unknown_.size() + untracked_.size(); }
  void lose(const Buffer& buffer) { unknown_.insert(buffer), untracked_.insert(buffer); }

  [[nodiscard]] bool is_known(const Expr& e) const {
    return !e || std::ranges::none_of(e->loads,
                                      [&](const Node* l) { return unknown_.contains(l->buffer); });
  }
  [[nodiscard]] bool has_known_indices(const Expr& access) const {
    return std::ranges::all_of(access->operands, [&](const Expr& e) { return is_known(e); });
  }
  [[nodiscard]] bool is_known(const Loop& loop) const {
    return is_known(loop.count) && is_known(loop.running);
  }

  /// `is_sure` tells that the slice knows whether the block runs.
  void spread(const Block& block, bool is_sure) {
    for (const Statement& s : block) {
      if (const auto* assign = s.as<Assign>()) {
        const auto& [target, mode, value] = assign->store();
        const bool has_known_places =
            has_known_indices(target) && std::ranges::all_of(assign->domain, [&](const Extent& e) {
              return is_known(e.length);
            });
        if (!has_known_places || value->op == Op::Product) lose(target->buffer);
        if (!is_sure || !is_known(value)) unknown_.insert(target->buffer);
      } else if (const auto* branch = s.as<If>();
                 branch && is_sure && is_known(branch->condition)) {
        for_each_block(s, [&](const Block& arm) { spread(arm, true); });
      } else if (branch && !holds_a_check(s)) {  // or an arm that isn't taken may leave an array
        for_each_block(s, [&](const Block& arm) { spread(arm, false); });
      } else if (const auto* loop = s.as<Loop>(); loop && is_sure && is_known(*loop)) {
        spread(loop->body, true);
      } else {
        for_each_nested_write(s, [&](const Buffer& b) { lose(b); });
      }
    }
  }

  Expr shadow(const Expr& access) {
    Buffer& shadow = shadows_[access->buffer];
    if (!shadow) shadow = local("support", DType::Bool, access->buffer->shape);
    return load(shadow, access->operands, access->guarded);
  }

  Expr support(const Expr& e) {
    if (is_known(e)) return ~equal(e, zero(e->dtype));
    if (const auto found = supports_.find(e); found != supports_.end()) return found->second;
    return supports_[e] = support_of_unknown(e);
  }

  Expr support_of_unknown(const Expr& e) {
    using enum Op;
    switch (e->op) {
      case Load:
        return untracked_.contains(e->buffer) || !has_known_indices(e) ? boolean(true) : shadow(e);
      case Negative:
      case Absolute:
      case Cast:
      case StopGradient:
      case Divide:
        return support(e[0]);
      case Add:
      case Subtract:
      case Maximum:
      case Minimum:
      case WithDerivative:
        return support(e[0]) | support(e[1]);
      case Multiply:
        return support(e[0]) & support(e[1]);
      case Select:
        return is_known(e[0]) ? select(e[0], support(e[1]), support(e[2]))
                              : support(e[1]) | support(e[2]);
      default:
        return boolean(true);
    }
  }

  /// Where the slice can't know which arm runs, both do, and they only add to supports.
  Block translated(const Block& block, bool is_sure) {
    Block out;
    for (const Statement& s : block) {
      if (const auto* store = s.as<Assign>()) {
        const auto& [target, mode, value] = store->store();
        if (!unknown_.contains(target->buffer)) {
          out.push_back(s);
        } else if (!untracked_.contains(target->buffer)) {
          const Mode how = is_sure && mode == Mode::Set ? Mode::Set : Mode::Max;
          out.push_back(assign(store->domain, shadow(target), how, support(value), s.source));
        }
      } else if (const auto* branch = s.as<If>();
                 branch && is_sure && is_known(branch->condition)) {
        If known{branch->condition, translated(branch->then, true),
                 translated(branch->otherwise, true)};
        out.push_back({std::move(known), s.source});
      } else if (branch) {
        for_each_block(s, [&](const Block& arm) { append(out, translated(arm, false)); });
      } else if (const auto* loop = s.as<Loop>(); loop && is_sure && is_known(*loop)) {
        Loop known{loop->index, loop->count, loop->running, translated(loop->body, true),
                   loop->reversed};
        out.push_back({std::move(known), s.source});
      } else if (const auto* check = s.as<Check>();
                 check && is_sure && is_known(check->condition)) {
        out.push_back(s);
      }
    }
    return out;
  }

  BufferSet unknown_, untracked_, captured_;
  std::map<Buffer, Buffer> shadows_;
  ExprMap<Expr> supports_;
};

}  // namespace

double estimate_work(std::span<const Statement> statements) {
  double work = 0;
  for (const Statement& s : statements) {
    work += kStatementWork;
    if (const auto* assign = s.as<Assign>()) {
      work += static_cast<double>(point_count(assign->domain));
    } else if (const auto* loop = s.as<Loop>()) {
      const auto trips = loop->count ? constant_value<double>(loop->count) : std::nullopt;
      work += trips.value_or(kGuessedTrips) * estimate_work(loop->body);
    } else {
      for_each_block(s, [&](const Block& arm) { work += estimate_work(arm); });
    }
  }
  return work;
}

std::optional<Function> slice_for(const Expr& value, Block block, std::vector<Buffer> inputs) {
  const Buffer result = local("value", value->dtype);
  block.push_back(define(result, value, {}));
  Function slice{"slice", std::move(inputs), {result}, {std::move(block)}};
  // In place of each effect goes a pure call, which stays only if its results are needed.
  const auto effect = std::make_shared<const Routine>();
  for_each_statement(slice, [&](Statement& s) {
    if (auto* call = s.as<Call>(); call && call->routine->has_effect) call->routine = effect;
  });
  remove_dead_code(slice);
  bool needs_effect = false;
  for_each_statement(slice, [&](const Statement& s) {
    needs_effect |= s.as<Call>() && s.as<Call>()->routine == effect;
  });
  return needs_effect ? std::nullopt : std::optional(std::move(slice));
}

std::optional<Closure> support_of(const Buffer& buffer, const Block& block,
                                  const Surroundings& around) {
  return Support(buffer, block, around).closure(buffer, block);
}

}  // namespace pyad::passes
