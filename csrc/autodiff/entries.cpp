#include "autodiff/entries.h"

#include <algorithm>

#include "autodiff/activity.h"
#include "ir/access.h"
#include "ir/use_def.h"
#include "ir/walk.h"

namespace pyad::autodiff {
namespace {

using namespace ir;

/// `partial` times the tangent of the input element `column`, at the points where `is_present`.
struct Term {
  Expr column, is_present, partial;
};
using Terms = std::vector<Term>;

/// Thrown where the tangents are not short sums of terms.
struct NotPointwise {};

Expr flat_position(const Expr& access) {
  return address(load(local_like(access->buffer), access->operands)).expr();
}

/// The indices of the same element, with one for each dimension.
Expr unflattened(const Expr& access) {
  if (!access->is_flat()) return access;
  const Buffer& buffer = access->buffer;
  Exprs indices;
  for (size_t d = 0; d < buffer->rank(); ++d) {
    const Expr rows = apply(Op::FloorDivide, {access[0], integer(buffer->strides[d])});
    indices.push_back(apply(Op::Remainder, {rows, integer(buffer->shape[d])}));
  }
  return load(buffer, std::move(indices), access->guarded);
}

/// As `invert`, and also for steps and reshapes, where each axis strides over all the finer ones.
Inverse inverse_of(const Expr& target, const Domain& domain) {
  if (auto inverse = invert(target, domain)) return *inverse;
  Linear position = address(target);
  if (position.terms.size() != domain.size()) throw NotPointwise();
  std::ranges::sort(position.terms, std::greater(), &Linear::Term::factor);
  Inverse inverse{Exprs(domain.size()), boolean(true)};
  Expr rest = flat_position(each(target->buffer)) - integer(position.constant);
  for (const auto& [atom, factor] : position.terms) {
    if (atom->op != Op::Axis || factor <= 0) throw NotPointwise();
    const Expr& along = inverse.axes[atom->bits] = apply(Op::FloorDivide, {rest, integer(factor)});
    inverse.is_reached = inverse.is_reached & in_range(along, 0, domain[atom->bits].bound);
    rest = apply(Op::Remainder, {rest, integer(factor)});
  }
  inverse.is_reached = inverse.is_reached & equal(rest, integer(0));
  int64_t reach = 0;
  for (auto term = position.terms.rbegin(); term != position.terms.rend(); ++term) {
    if (term->factor <= reach) throw NotPointwise();
    reach += term->factor * (domain[term->atom->bits].bound - 1);
  }
  return inverse;
}

/// Replaces the statements that compute tangents by those that compute their terms' partials.
class TermTracker {
 public:
  TermTracker(const Function& function, std::span<const Buffer> tangents) : use_def_(function) {
    for (const Buffer& input : tangents) {
      const Expr column = integer(columns_) + flat_position(each(input));
      terms_[input] = {{column, boolean(true), constant(1, input->dtype)}};
      columns_ += input->size();
    }
  }

  [[nodiscard]] int64_t columns() const { return columns_; }

  /// Over the buffer's whole domain. Each partial is a constant, or a load of what `run` has
  /// stored.
  [[nodiscard]] const Terms& terms_of(const Buffer& buffer) { return terms_[buffer]; }

  Block run(const Block& block) {
    for (const Statement& statement : block) {
      bool has_tangents = false;
      for_each_nested_buffer(statement, [&](const Buffer& b) { has_tangents |= is_tangent(b); });
      const auto* assign = statement.as<Assign>();
      if (has_effect_inside(statement) || (has_tangents && !assign)) throw NotPointwise();
      if (has_tangents) {
        track(*assign, statement.source);
      } else {
        out_.push_back(statement);
      }
    }
    return std::move(out_);
  }

  /// Counts a buffer among the tangents before anything is stored in it.
  void declare(const Buffer& buffer) { terms_[buffer]; }

 private:
  /// These bound the growth of the program, and leave wide rows to colouring.
  static constexpr size_t kMostInASum = 32, kMostInABuffer = 128, kMostPartials = 1000;

  static bool has_effect_inside(const Statement& statement) {
    bool found = false;
    for_each_nested(statement, [&](const Statement& s) {
      found |= s.as<Call>() && s.as<Call>()->routine->has_effect;
    });
    return found;
  }

  [[nodiscard]] bool is_tangent(const Buffer& buffer) const { return terms_.contains(buffer); }

  [[nodiscard]] bool has_tangent(const Expr& e) const {
    return std::ranges::any_of(e->loads,
                               [&](const Node* read) { return is_tangent(read->buffer); });
  }

  void track(const Assign& assign, const SourceLine& source) {
    const auto& [target, mode, value] = assign.store();
    const Domain& domain = assign.domain;
    if (!is_static(domain) || (mode != Mode::Set && mode != Mode::Add)) throw NotPointwise();
    if (!is_tangent(target->buffer) || target->guarded) throw NotPointwise();
    if (point_count(domain) == 0) return;
    const auto [axes, is_reached] = inverse_of(target, domain);
    known_.clear();
    const Terms stored = terms(mode == Mode::Add ? target + value : value);

    Terms after;
    for (const auto& [column, is_present, partial] : terms_[target->buffer])
      keep(after, {column, is_present & ~is_reached, partial});
    const bool guard = !is_constant(is_reached, 1);
    auto moved = [&](const Expr& e) { return substitute_axes(e, axes, guard); };
    for (const auto& [column, is_present, partial] : stored) {
      const Expr held = hold(partial, domain, source);
      keep(after, {moved(column), is_reached & moved(is_present), moved(held)});
    }
    if (after.size() > kMostInABuffer) throw NotPointwise();
    terms_[target->buffer] = std::move(after);
  }

  /// The present value of a partial, which later stores can't change.
  Expr hold(const Expr& partial, const Domain& domain, const SourceLine& source) {
    if (partial->op == Op::Constant) return partial;
    if (partial->op == Op::Load && partials_.contains(partial->buffer)) return partial;
    if (partials_.size() == kMostPartials) throw NotPointwise();
    const Domain own = partial->axes ? domain : Domain{};
    const Buffer buffer = local("partial", partial->dtype, bounds_of(own), true);
    partials_.insert(buffer);
    out_.push_back(assign(own, at_point(buffer), Mode::Set, partial, source));
    return at_point(buffer);
  }

  static void keep(Terms& terms, Term term) {
    if (!is_constant(term.is_present, 0)) terms.push_back(std::move(term));
  }

  Terms terms(const Expr& e) {
    if (const auto known = known_.find(e); known != known_.end()) return known->second;
    return known_[e] = new_terms(e);
  }

  Terms new_terms(const Expr& e) {
    if (!is_float(e->dtype)) throw NotPointwise();
    if (!has_tangent(e)) return {};  // a tangent that no input reaches is zero
    const Expr nothing = zero(e->dtype);
    switch (e->op) {
      case Op::Load:
        return loaded(e);
      case Op::Add:
        return sum(terms(e[0]), terms(e[1]));
      case Op::Subtract:
        return sum(terms(e[0]), scaled(e[1], [](const Expr& p) { return -p; }));
      case Op::Negative:
        return scaled(e[0], [](const Expr& p) { return -p; });
      case Op::Cast:
        return scaled(e[0], [&](const Expr& p) { return cast(p, e->dtype); });
      case Op::Select:
        if (has_tangent(e[0])) throw NotPointwise();
        return sum(scaled(e[1], [&](const Expr& p) { return select(e[0], p, nothing); }),
                   scaled(e[2], [&](const Expr& p) { return select(e[0], nothing, p); }));
      case Op::Multiply:
      case Op::Mul0:
        if (!has_tangent(e[0]))
          return scaled(e[1], [&](const Expr& p) { return rebuild(e, {e[0], p}); });
        [[fallthrough]];
      case Op::Divide:
        if (has_tangent(e[1])) throw NotPointwise();
        return scaled(e[0], [&](const Expr& p) { return rebuild(e, {p, e[1]}); });
      default:
        throw NotPointwise();
    }
  }

  Terms scaled(const Expr& e, auto&& scale) {
    Terms found = terms(e);
    for (Term& term : found) term.partial = scale(term.partial);
    return found;
  }

  Terms loaded(const Expr& access) {
    // The places are worked out at the end of a run, so an index must keep its value until then.
    for (const Node* read : access->loads) {
      if (read == access.get()) continue;
      if (is_tangent(read->buffer) || use_def_[read->buffer].writes > 1) throw NotPointwise();
    }
    Terms found;
    if (access->buffer->size() == 0) return found;
    const Expr use = unflattened(access);
    const Expr is_read = access->guarded ? is_inside(access) : boolean(true);
    for (const auto& [column, is_present, partial] : terms_[access->buffer]) {
      keep(found,
           {value_at(column, use), is_read & value_at(is_present, use), value_at(partial, use)});
    }
    return found;
  }

  static Terms sum(Terms total, const Terms& more) {
    auto where_present = [](const Term& term) {
      return select(term.is_present, term.partial, zero(term.partial->dtype));
    };
    for (const Term& term : more) {
      const auto same = std::ranges::find(total, term.column, &Term::column);
      if (same == total.end()) {
        total.push_back(term);
      } else if (same->is_present == term.is_present) {
        same->partial = same->partial + term.partial;
      } else {
        same->partial = where_present(*same) + where_present(term);
        same->is_present = same->is_present | term.is_present;
      }
    }
    if (total.size() > kMostInASum) throw NotPointwise();
    return total;
  }

  const UseDef use_def_;
  int64_t columns_ = 0;
  BufferMap<Terms> terms_;
  ExprMap<Terms> known_;  ///< within one statement
  BufferSet partials_;
  Block out_;
};

/// The buffers that the tangent inputs reach. Zeros may be stored in one before any tangent is.
BufferSet reached_from(const Block& block, std::span<const Buffer> inputs) {
  BufferMap<std::vector<Buffer>> followers;
  for (const Statement& outer : block) {
    for_each_nested(outer, [&](const Statement& s) {
      for_each_read(s, [&](const Buffer& read) {
        for_each_write(s, [&](const Buffer& written) { followers[read].push_back(written); });
      });
    });
  }
  BufferSet reached;
  for (std::vector<Buffer> open(inputs.begin(), inputs.end()); !open.empty();) {
    const Buffer buffer = open.back();
    open.pop_back();
    if (reached.insert(buffer).second)
      open.insert(open.end(), followers[buffer].begin(), followers[buffer].end());
  }
  return reached;
}

/// Builds both functions from the terms of the results.
class EntryWriter {
 public:
  EntryWriter(const Function& primal, int64_t columns) : both_{primal, primal}, columns_(columns) {
    both_.places.results.clear();
    source_of(zero(DType::F32));
  }

  void add_rows(const Buffer& result, const Terms& terms) {
    const Expr row = integer(rows_) + flat_position(each(result));
    rows_ += result->size();
    for (const auto& [column, is_present, partial] : terms) {
      const Expr place = select(is_present, row * integer(columns_) + column, integer(-1));
      for (const Expr& value : {place, source_of(partial)})
        give(both_.places, local("place", DType::I64, result->shape), value);
    }
  }

  EntryFunctions finish() { return std::move(both_); }

 private:
  static void give(Function& function, const Buffer& result, const Expr& value) {
    function.entries[0].push_back(define(result, value, {}));
    function.results.push_back(result);
  }

  Expr source_of(const Expr& partial) {
    const bool is_stored = partial->op == Op::Load;
    const auto [start, is_new] =
        starts_.emplace(is_stored ? each(partial->buffer) : partial, size_);
    if (is_new && is_stored) {
      both_.partials.results.push_back(partial->buffer);
    } else if (is_new) {
      give(both_.partials, local("partial", partial->dtype), partial);
    }
    if (is_new) size_ += both_.partials.results.back()->size();
    return integer(start->second) + (is_stored ? flat_position(partial) : integer(0));
  }

  EntryFunctions both_;
  const int64_t columns_;
  int64_t rows_ = 0, size_ = 0;
  ExprMap<int64_t> starts_;
};

}  // namespace

bool differentiates_a_call(const Function& function, const std::vector<size_t>& wrt,
                           const std::vector<size_t>& of) {
  const Activity active(function, wrt, of, Direction::Forward);
  bool found = false;
  for_each_statement(function, [&](const Statement& s) {
    found |= s.as<Call>() && std::ranges::any_of(s.as<Call>()->outputs, std::ref(active));
  });
  return found;
}

std::optional<EntryFunctions> entry_functions(Function tangent, size_t inputs, size_t results) {
  auto split_off = [](std::vector<Buffer>& all, size_t count) {
    std::vector<Buffer> last(all.end() - static_cast<ptrdiff_t>(count), all.end());
    all.resize(all.size() - count);
    return last;
  };
  const std::vector<Buffer> given = split_off(tangent.inputs, inputs);
  const std::vector<Buffer> wanted = split_off(tangent.results, results);
  TermTracker tracker(tangent, given);
  const BufferSet reached = reached_from(tangent.entries[0], given);
  for (const Buffer& buffer : reached) tracker.declare(buffer);
  if (std::ranges::any_of(tangent.results, [&](const Buffer& b) { return reached.contains(b); }))
    return std::nullopt;
  try {
    tangent.entries[0] = tracker.run(tangent.entries[0]);
  } catch (const NotPointwise&) {
    return std::nullopt;
  }
  EntryWriter writer(tangent, tracker.columns());
  for (const Buffer& result : wanted) writer.add_rows(result, tracker.terms_of(result));
  return writer.finish();
}

}  // namespace pyad::autodiff
