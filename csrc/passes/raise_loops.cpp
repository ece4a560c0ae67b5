#include "passes/raise_loops.h"

#include "ir/linear.h"
#include "ir/use_def.h"
#include "ir/walk.h"
#include "passes/decisions.h"
#include "passes/predicate.h"

namespace pyad::passes {
namespace {

using namespace ir;

constexpr int64_t kMinRaisedTrips = 12;
constexpr int64_t kMaxRaisedTrips = 1 << 24;  ///< unfused, each register takes an array this long

void for_each_in(auto& block, auto&& f) {
  for (auto& statement : block) for_each_nested(statement, f);
}

bool mentions(const Expr& e, const BufferSet& buffers) {
  return std::ranges::any_of(e->loads,
                             [&](const Node* load) { return buffers.contains(load->buffer); });
}

/// Where in a loop each buffer is read, with its statements numbered in the order of the text.
class LoopReads {
 public:
  LoopReads(const Statement& loop, const UseDef& use_def) : use_def_(use_def) { visit(loop); }

  /// Whether nothing outside `compound`, which is the loop or is in it, reads the buffer.
  [[nodiscard]] bool are_all_inside(const Buffer& buffer, const Statement& compound) const {
    const auto found = reads_.find(buffer);
    if (found == reads_.end()) return use_def_[buffer].reads == 0;
    const auto& [count, first, last] = found->second;
    const auto [begin, end] = spans_.at(&compound);
    return count >= use_def_[buffer].reads && begin <= first && last < end;
  }

 private:
  struct Reads {
    int count;
    size_t first, last;
  };

  void visit(const Statement& statement) {
    const size_t number = next_++;
    for_each_read(statement, [&](const Buffer& buffer) {
      Reads& reads = reads_.try_emplace(buffer, 1, number, number).first->second;
      reads.count += std::exchange(reads.last, number) != number;
    });
    for_each_block(statement, [&](const Block& block) {
      for (const Statement& inner : block) visit(inner);
    });
    if (is_compound(statement)) spans_[&statement] = {number, next_};
  }

  const UseDef& use_def_;
  BufferMap<Reads> reads_;
  std::unordered_map<const Statement*, std::pair<size_t, size_t>> spans_;
  size_t next_ = 0;
};

/// Whether `e` is one of `sums` plus terms that depend on none of them.
bool adds_to(const Expr& e, const BufferSet& sums) {
  switch (e->op) {
    case Op::Load:
      return sums.contains(e->buffer);
    case Op::Select:
      return !mentions(e[0], sums) && adds_to(e[1], sums) && adds_to(e[2], sums);
    case Op::Add:
      if (!mentions(e[0], sums)) return adds_to(e[1], sums);
      [[fallthrough]];
    case Op::Subtract:
      return !mentions(e[1], sums) && adds_to(e[0], sums);
    default:
      return false;
  }
}

class Raiser {
 public:
  Raiser(const Statement& statement, Block body, const LoopReads& reads)
      : statement_(statement), loop_(*statement.as<Loop>()), body_(std::move(body)) {
    const BufferSet exposed = exposed_registers(body_);
    for_each_in(body_, [&](const Statement& s) {
      for_each_write(s, [&](const Buffer& b) { written_.insert(b); });
      const auto* assign = s.as<Assign>();
      auto note = [&](const Node* access) {
        if (access->buffer->rank() > 0) accesses_[access->buffer].emplace_back(access);
      };
      for_each_load(s, note);
      if (!assign) return;
      note(assign->store().target.get());
      for_each_read(s,
                    [&](const Buffer& read) { flows_[read].push_back(assign->store().buffer()); });
    });
    for (const Buffer& buffer : written_) {
      if (buffer->rank() > 0 || buffer->role == Role::Index) continue;
      if (exposed.contains(buffer) || !reads.are_all_inside(buffer, statement))
        carried_.insert(buffer);
    }
  }

  [[nodiscard]] bool is_independent(const BufferSet& decisive) {
    for (const Buffer& sum : carried_) {
      // Two sums that meet see each other's running values.
      if (!is_float(sum->dtype) || decisive.contains(sum) || !spread(sum, varying_)) return false;
    }
    if (!are_partial_sums(varying_)) return false;
    spread(loop_.index, varying_);
    bool is_uniform = true;
    for_each_in(body_, [&](const Statement& s) {
      if (s.as<Loop>())
        for_each_operand(s, [&](const Expr& e) { is_uniform &= !mentions(e, varying_); });
    });
    return is_uniform && std::ranges::all_of(written_, [&](const Buffer& b) {
             return b->rank() == 0 || is_partitioned(b);
           });
  }

  void emit(Block& out) {
    const Domain domain{{*constant_value<int64_t>(loop_.count)}};
    const SourceLine& source = statement_.source;
    for (const Buffer& buffer : varying_) {
      if (buffer->rank() > 0) continue;
      lanes_[buffer] =
          buffer == loop_.index ? axis(0) : at_point(local_like(buffer, bounds_of(domain)));
    }
    for (const Buffer& sum : carried_)
      out.push_back(assign(domain, lanes_[sum], Mode::Set, constant(-0.0, sum->dtype), source));
    widen(body_, domain);
    append(out, std::move(body_));
    for (const Buffer& sum : carried_)
      out.push_back(assign(domain, load(sum), Mode::Add, lanes_[sum], source));
  }

 private:
  /// Adds `source` to `reached`, with all that the body computes from it. Returns whether none of
  /// those was there before.
  bool spread(const Buffer& source, BufferSet& reached) {
    BufferSet found;
    for (std::vector<Buffer> pending{source}; !pending.empty();) {
      const Buffer buffer = std::move(pending.back());
      pending.pop_back();
      if (found.insert(buffer).second)
        pending.insert(pending.end(), flows_[buffer].begin(), flows_[buffer].end());
    }
    reached.merge(found);
    return found.empty();
  }

  /// Whether these are registers that the trips only ever add to, and that nothing else sees.
  [[nodiscard]] bool are_partial_sums(const BufferSet& partials) const {
    bool adds = std::ranges::all_of(partials, [](const Buffer& b) { return b->rank() == 0; });
    for_each_in(body_, [&](const Statement& s) {
      const auto* assign = s.as<Assign>();
      if (!assign) {
        for_each_operand(s, [&](const Expr& e) { adds &= !mentions(e, partials); });
      } else if (const auto& [target, mode, value] = assign->store();
                 partials.contains(target->buffer)) {
        adds &= mode == Mode::Set ? adds_to(value, partials)
                                  : mode == Mode::Add && !mentions(value, partials);
      }
    });
    return adds;
  }

  /// Whether some dimension gives each trip elements of its own.
  [[nodiscard]] bool is_partitioned(const Buffer& array) const {
    const Exprs& accesses = accesses_.at(array);
    if (std::ranges::any_of(accesses, [](const Expr& access) { return access->is_flat(); }))
      return false;
    for (size_t d = 0; d < array->rank(); ++d) {
      const Expr& index = accesses[0][d];
      const int64_t step = Linear(index).factor_of(load(loop_.index));
      const Expr rest = index - load(loop_.index) * integer(step);
      auto is_same = [&](const Expr& access) { return access[d] == index; };
      if (std::abs(step) == 1 && !mentions(rest, written_) && !mentions(rest, {loop_.index}) &&
          std::ranges::all_of(accesses, is_same)) {
        return true;
      }
    }
    return false;
  }

  void widen(Block& block, const Domain& domain) {
    auto over_lanes = [&](const Expr& e) {
      return replace_loads(
          e, [&](const Buffer& b) { return lanes_.contains(b); },
          [&](const Expr& read) { return lanes_.at(read->buffer); });
    };
    for (Statement& s : std::exchange(block, {})) {
      if (auto* assign = s.as<Assign>(); assign && varying_.contains(assign->store().buffer())) {
        const auto& [target, mode, value] = assign->store();
        s = ir::assign(domain, over_lanes(target), mode, over_lanes(value), s.source);
      } else if (auto* check = s.as<Check>(); check && mentions(check->condition, varying_)) {
        const Buffer all = local("all", DType::Bool);
        block.push_back(define(all, boolean(true), s.source));
        block.push_back(
            ir::assign(domain, load(all), Mode::Min, over_lanes(check->condition), s.source));
        check->condition = load(all);
      }
      for_each_block(s, [&](Block& inner) { widen(inner, domain); });
      block.push_back(std::move(s));
    }
  }

  const Statement& statement_;
  const Loop& loop_;
  Block body_;
  BufferSet written_;
  BufferMap<Exprs> accesses_;             ///< by array
  BufferMap<std::vector<Buffer>> flows_;  ///< what the body computes directly from each buffer
  BufferSet carried_;  ///< registers whose values pass between trips, or out of the loop
  BufferSet varying_;  ///< between trips
  BufferMap<Expr> lanes_;
};

bool is_candidate(const Statement& statement) {
  const auto* loop = statement.as<Loop>();
  if (!loop || loop->running || loop->count->op != Op::Constant) return false;
  bool is_scalar = loop->count->bounds.within(kMinRaisedTrips, kMaxRaisedTrips);
  for_each_in(loop->body, [&](const Statement& s) {
    const auto* assign = s.as<Assign>();
    is_scalar &= assign ? assign->domain.empty() : is_compound(s) || s.as<Check>();
  });
  return is_scalar;
}

bool try_raising(const Statement& loop, const UseDef& use_def, const BufferSet& decisive,
                 Block& out) {
  const LoopReads reads(loop, use_def);
  auto body = predicate(loop.as<Loop>()->body, [&](const Buffer& buffer, const Statement& branch) {
    return reads.are_all_inside(buffer, branch);
  });
  if (!body) return false;
  Raiser raiser(loop, std::move(*body), reads);
  if (!raiser.is_independent(decisive)) return false;
  raiser.emit(out);
  return true;
}

}  // namespace

void raise_loops(Function& function) {
  bool has_candidate = false;
  for_each_statement(function, [&](const Statement& s) { has_candidate |= is_candidate(s); });
  if (!has_candidate) return;
  const BufferSet decisive = decisive_buffers(function);
  const UseDef use_def(function);
  for_each_block_upward(function, [&](Block& block) {
    if (std::ranges::none_of(block, is_candidate)) return;
    for (Statement& statement : std::exchange(block, {})) {
      if (is_candidate(statement) && try_raising(statement, use_def, decisive, block)) continue;
      block.push_back(std::move(statement));
    }
  });
}

}  // namespace pyad::passes
