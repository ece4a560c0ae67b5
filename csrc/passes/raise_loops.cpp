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

/// Whether `use_def` counts no read of the register outside `statement`.
bool is_read_only_inside(const Buffer& buffer, const Statement& statement, const UseDef& use_def) {
  int reads = 0;
  for_each_nested(statement, [&](const Statement& s) {
    bool found = false;
    for_each_read(s, [&](const Buffer& read) { found |= read == buffer; });
    reads += found;
  });
  return reads >= use_def[buffer].reads;
}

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
  Raiser(const Statement& statement, Block body, const UseDef& use_def)
      : statement_(statement), loop_(*statement.as<Loop>()), body_(std::move(body)) {
    const BufferSet exposed = exposed_registers(body_);
    for_each_in(body_, [&](const Statement& s) {
      for_each_write(s, [&](const Buffer& b) { written_.insert(b); });
    });
    for (const Buffer& buffer : written_) {
      if (buffer->rank() > 0 || buffer->role == Role::Index) continue;
      if (exposed.contains(buffer) || !is_read_only_inside(buffer, statement, use_def))
        carried_.insert(buffer);
    }
  }

  [[nodiscard]] bool is_independent(const BufferSet& decisive) {
    varying_ = spread({loop_.index});
    for (const Buffer& sum : carried_) varying_.merge(spread({sum}));
    bool is_uniform = true;
    for_each_in(body_, [&](const Statement& s) {
      if (s.as<Loop>())
        for_each_operand(s, [&](const Expr& e) { is_uniform &= !mentions(e, varying_); });
    });
    return is_uniform &&
           std::ranges::all_of(
               carried_, [&](const Buffer& b) { return is_sum(b) && !decisive.contains(b); }) &&
           std::ranges::all_of(
               written_, [&](const Buffer& b) { return b->rank() == 0 || is_partitioned(b); });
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
  /// `buffers`, and all that the body computes from them.
  [[nodiscard]] BufferSet spread(BufferSet buffers) const {
    for (size_t known = 0; std::exchange(known, buffers.size()) != buffers.size();) {
      for_each_in(body_, [&](const Statement& s) {
        if (!s.as<Assign>()) return;
        for_each_read(s, [&](const Buffer& read) {
          if (buffers.contains(read)) buffers.insert(s.as<Assign>()->store().buffer());
        });
      });
    }
    return buffers;
  }

  /// Whether the trips only ever add to this register, and nothing else sees its running value.
  [[nodiscard]] bool is_sum(const Buffer& sum) const {
    const BufferSet partials = spread({sum});
    bool adds = is_float(sum->dtype) && std::ranges::all_of(partials, [&](const Buffer& b) {
                  return b->rank() == 0 && (b == sum || !carried_.contains(b));
                });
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
    Exprs accesses;
    for_each_in(body_, [&](const Statement& s) {
      auto note = [&](const Node* access) {
        if (access->buffer == array) accesses.emplace_back(access);
      };
      for_each_load(s, note);
      if (const auto* assign = s.as<Assign>()) note(assign->store().target.get());
    });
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

}  // namespace

void raise_loops(Function& function) {
  bool has_candidate = false;
  for_each_statement(function, [&](const Statement& s) { has_candidate |= is_candidate(s); });
  if (!has_candidate) return;
  const BufferSet decisive = decisive_buffers(function);
  const UseDef use_def(function);
  auto is_internal = [&](const Buffer& buffer, const Statement& branch) {
    return is_read_only_inside(buffer, branch, use_def);
  };
  for_each_block_upward(function, [&](Block& block) {
    if (std::ranges::none_of(block, is_candidate)) return;
    for (Statement& statement : std::exchange(block, {})) {
      if (auto body = is_candidate(statement) ? predicate(statement.as<Loop>()->body, is_internal)
                                              : std::nullopt) {
        if (Raiser raiser(statement, std::move(*body), use_def); raiser.is_independent(decisive)) {
          raiser.emit(block);
          continue;
        }
      }
      block.push_back(std::move(statement));
    }
  });
}

}  // namespace pyad::passes
