#include "passes/normalise/raise_loops.h"

#include "ir/access.h"
#include "ir/use_def.h"
#include "ir/walk.h"
#include "passes/normalise/decisions.h"
#include "passes/normalise/predicate.h"
#include "passes/normalise/ragged.h"
#include "passes/normalise/trip_accesses.h"

namespace pyad::passes {
namespace {

using namespace ir;

constexpr int64_t kMinRaisedTrips = 12;
constexpr int64_t kMaxRaisedTrips = 1 << 24;  ///< unfused, each register takes an array this long

void for_each_in(auto& block, auto&& f) {
  for (auto& statement : block) for_each_nested(statement, f);
}

bool has_array_statements(const Block& block) {
  bool found = false;
  for_each_in(block, [&](const Statement& s) {
    found |= s.as<Assign>() && !s.as<Assign>()->domain.empty();
  });
  return found;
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

/// Rewrites `a[i] = a[i] + term`, or the like with a minus, as `a[i] += term`.
void expose_sum(Assign& assign) {
  auto& [target, mode, value] = assign.store();
  const bool is_sum = value->op == Op::Add || value->op == Op::Subtract;
  if (mode != Mode::Set || !is_sum || value[0] != target || !is_injective(target, assign.domain))
    return;
  mode = Mode::Add;
  value = value->op == Op::Add ? Expr(value[1]) : -value[1];
}

class Raiser {
 public:
  Raiser(const Statement& statement, Block body, const LoopReads& reads)
      : statement_(statement),
        loop_(*statement.as<Loop>()),
        trips_{loop_.count->bounds.high, loop_.count->op == Op::Constant ? Expr() : loop_.count},
        body_(std::move(body)) {
    const BufferSet exposed = exposed_buffers(body_);
    for_each_in(body_, [&](const Statement& s) {
      for_each_write(s, [&](const Buffer& b) { written_.insert(b); });
      const auto* assign = s.as<Assign>();
      auto note = [&](const Node* access, bool is_store = false) {
        if (access->buffer->rank() == 0) return;
        accesses_[access->buffer].push_back(
            {Expr(access), assign ? assign->domain : Domain(), is_store});
      };
      for_each_load(s, note);
      if (!assign) return;
      note(assign->store().target.get(), true);
      for_each_read(s,
                    [&](const Buffer& read) { flows_[read].push_back(assign->store().buffer()); });
    });
    for (const Buffer& buffer : written_) {
      if (buffer->role == Role::Index) continue;
      const bool passes_on = exposed.contains(buffer) || !reads.are_all_inside(buffer, statement);
      (!passes_on ? temporaries_ : buffer->rank() == 0 ? carried_ : shared_).insert(buffer);
    }
  }

  [[nodiscard]] bool is_independent(const BufferSet& decisive) {
    for (const Buffer& sum : carried_) {
      // Two sums that meet see each other's running values.
      if (!is_float(sum->dtype) || decisive.contains(sum) || !spread(sum, varying_)) return false;
    }
    if (!are_partial_sums(varying_)) return false;
    spread(loop_.index, varying_);
    BufferSet totals = shared_;
    std::erase_if(
        totals, [&](const Buffer& b) { return is_partitioned(accesses_.at(b), loop_, written_); });
    varying_.insert(totals.begin(), totals.end());
    bool holds = true;
    for_each_in(body_, [&](Statement& s) {
      auto is_uniform = [&](const Expr& e) { holds &= !mentions(e, varying_); };
      auto* assign = s.as<Assign>();
      if (s.as<Loop>()) for_each_operand(s, is_uniform);
      if (assign) {
        for (const Extent& extent : assign->domain) is_uniform(length_of(extent));
        const Buffer& target = assign->store().buffer();
        const bool is_total = totals.contains(target);
        if (is_total) expose_sum(*assign);
        const bool adds = assign->store().mode == Mode::Add && is_float(target->dtype);
        const bool is_reordered = is_total || (adds && !assign->domain.empty());
        holds &= !is_reordered || (adds && !decisive.contains(target));
      }
      for_each_read(s, [&](const Buffer& read) { holds &= !totals.contains(read); });
    });
    return holds;
  }

  /// Where the trips' axis should go, if raising the loop, which is independent, is worth it.
  [[nodiscard]] std::optional<MemberAxis> choose_axis() const {
    if (!has_array_statements(body_)) return MemberAxis::Last;
    int64_t largest = 0, needed = 0;
    for (const auto& [array, accesses] : accesses_) {
      if (!temporaries_.contains(array)) {
        largest = std::max(largest, array->size());
      } else if (varying_.contains(array)) {
        needed = std::max(needed, array->size());
      }
    }
    if (!may_hold(trips_.bound, needed, largest)) return std::nullopt;
    return choose_trip_axis(body_, loop_.index, varying_, temporaries_);
  }

  void emit(MemberAxis place, Block& out) const {
    Batch trips{loop_.index, trips_, place};
    for (const Buffer& buffer : varying_) {
      if (buffer != loop_.index)
        trips.wide[buffer] = shared_.contains(buffer) ? buffer : trips.widened(buffer);
    }
    const SourceLine& source = statement_.source;
    Block block;
    for (const Buffer& sum : carried_) {
      block.push_back(
          assign({trips_}, each(trips.wide[sum]), Mode::Set, constant(-0.0, sum->dtype), source));
    }
    append(block, widen(body_, trips));
    for (const Buffer& sum : carried_)
      block.push_back(assign({trips_}, load(sum), Mode::Add, each(trips.wide[sum]), source));
    const bool has_uniform_work = std::ranges::any_of(body_, [&](const Statement& s) {
      if (const auto* check = s.as<Check>()) return !mentions(check->condition, varying_);
      return !s.as<Assign>() || !varying_.contains(s.as<Assign>()->store().buffer());
    });
    // What every trip would do alike is done once, and must not be if there is no trip.
    if (!has_uniform_work || loop_.count->bounds.low > 0) return append(out, std::move(block));
    out.push_back({If{less(integer(0), loop_.count), std::move(block), {}}, source});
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

  const Statement& statement_;
  const Loop& loop_;
  const Extent trips_;
  Block body_;
  BufferSet written_;
  BufferMap<std::vector<TripAccess>> accesses_;  ///< by array
  BufferMap<std::vector<Buffer>> flows_;  ///< what the body computes directly from each buffer
  // Each buffer that the body writes is in one of these.
  BufferSet temporaries_;  ///< no value passes between trips, or out of the loop
  BufferSet carried_;      ///< the other registers
  BufferSet shared_;       ///< the other arrays
  BufferSet varying_;      ///< between trips
};

bool is_candidate(const Statement& statement) {
  const auto* loop = statement.as<Loop>();
  if (!loop || loop->running) return false;
  const int64_t most = loop->count->bounds.high;
  bool is_plain = kMinRaisedTrips <= most && most < kMaxRaisedTrips;
  for_each_in(loop->body, [&](const Statement& s) {
    is_plain &= s.as<Assign>() || is_compound(s) || s.as<Check>();
  });
  if (!is_plain || loop->count->op == Op::Constant) return is_plain;
  // Temporaries have room for the most trips. A triangular loop uses half of that, on average.
  auto is_counter = [](const Node* load) { return load->buffer->role == Role::Index; };
  return std::ranges::all_of(loop->count->loads, is_counter) && has_array_statements(loop->body);
}

bool try_raising(const Statement& loop, const UseDef& use_def, const BufferSet& decisive,
                 bool is_frugal, Block& out) {
  if (is_frugal && has_array_statements(loop.as<Loop>()->body)) return false;
  const LoopReads reads(loop, use_def);
  auto body = predicate(loop.as<Loop>()->body, [&](const Buffer& buffer, const Statement& branch) {
    return reads.are_all_inside(buffer, branch);
  });
  if (!body) return false;
  Raiser raiser(loop, std::move(*body), reads);
  if (!raiser.is_independent(decisive)) return false;
  const auto place = raiser.choose_axis();
  if (place) raiser.emit(*place, out);
  return place.has_value();
}

/// Raises the innermost loops that it can, and returns whether there were any.
bool raise_in(Block& block, const UseDef& use_def, const BufferSet& decisive, bool is_frugal) {
  if (std::ranges::none_of(block, is_compound)) return false;
  bool has_raised = false;
  for (Statement& statement : std::exchange(block, {})) {
    bool has_changed = false;
    for_each_block(statement, [&](Block& inner) {
      has_changed |= raise_in(inner, use_def, decisive, is_frugal);
    });
    const bool is_raised = !has_changed && is_candidate(statement) &&
                           try_raising(statement, use_def, decisive, is_frugal, block);
    if (!is_raised) block.push_back(std::move(statement));
    has_raised |= has_changed || is_raised;
  }
  return has_raised;
}

}  // namespace

void raise_loops(Function& function) {
  bool has_candidate = false, has_ragged = false;
  for_each_statement(function, [&](const Statement& s) {
    has_candidate |= is_candidate(s);
    has_ragged |= s.as<Assign>() && !is_static(s.as<Assign>()->domain);
  });
  if (!has_candidate) return;
  if (has_ragged) mark_ragged(function);  // or such a temporary would seem to pass between trips
  const BufferSet decisive = decisive_buffers(function);
  const UseDef use_def(function);
  for (Block& entry : function.entries) raise_in(entry, use_def, decisive, function.is_frugal);
}

}  // namespace pyad::passes
