#include "autodiff/residuals.h"

#include <map>

#include "autodiff/box.h"
#include "autodiff/min_cut.h"
#include "ir/access.h"
#include "ir/builder.h"
#include "ir/contraction.h"
#include "ir/walk.h"

namespace pyad::autodiff {

using namespace ir;

namespace {

// Costs, in vector additions for each element. A tape is written and read through main memory.
constexpr double kTapeByteCost = 5, kScalarTapeCost = 6, kKeptScalarCost = 1;
/// Outside loops, a factor of a matrix product is in memory whether it is kept or computed again.
constexpr double kKeptFactorCost = 8;
/// A guess at how much of a ragged buffer is in use. A tape has room for all of it.
constexpr double kRaggedShare = 1.0 / 16;
constexpr int64_t kGuessedTrips = 16;
constexpr size_t kBoxesToCompare = 8;

int64_t capacity(double cost) { return static_cast<int64_t>(std::min(16 * cost, 0x1p44)) + 1; }

/// Replaces each expression that `statement` or one inside it reads by `f(expression, domain)`.
void map_nested_reads(Statement& statement, auto&& f) {
  for_each_nested(statement, [&](Statement& s) {
    if (auto* call = s.as<Call>()) {
      for (View& view : call->inputs) view.element = f(view.element, domain_of(view.shape));
    } else {
      const Domain domain = s.as<Assign>() ? s.as<Assign>()->domain : Domain{};
      map_reads(s, [&](const Expr& e) { return f(e, domain); });
    }
  });
}

}  // namespace

class Residuals::BlockResiduals {
 public:
  BlockResiduals(Residuals& residuals, Block& forward, const Scope& scope)
      : residuals_(residuals), forward_(forward), scope_(scope) {
    for (size_t p = 0; p < forward.size(); ++p) {
      for_each_nested_write(forward[p], [&](const Buffer& buffer) {
        std::vector<size_t>& positions = writes_[buffer];
        if (positions.empty() || positions.back() != p) positions.push_back(p);
      });
      const auto* assign = forward[p].as<Assign>();
      if (const auto product = assign && scope.is_top ? as_tiled_product(*assign) : std::nullopt)
        factors_.insert({product->a->buffer, product->b->buffer});
    }
  }

  Block resolve(std::vector<Block> steps) {
    std::vector<std::vector<size_t>> needs(steps.size());
    for (size_t p = steps.size(); p-- > 0;) {
      for (Statement& statement : steps[p])
        needs[p] = mark_reads(statement, p, std::move(needs[p]));
    }
    for (size_t v = 0; v < values_.size(); ++v) consider_recomputing(v);
    choose(needs);

    Block reverse;
    for (size_t p = steps.size(); p-- > 0;) {
      recompute(std::move(needs[p]), reverse);
      for (Statement& statement : steps[p]) reverse.push_back(redirected(std::move(statement)));
    }
    insert_saves();
    return reverse;
  }

 private:
  /// Something that the reverse code might read: a temporary, or a box of one version of a buffer.
  struct Value {
    Buffer buffer;
    Buffer marker;  ///< stands for it until its fate is known
    Box box;
    size_t position = 0;  ///< it is intact, and its box is in range, just before this statement
    bool is_temporary = false;
    bool may_leave_buffer = false;
    double outer_cost = -1;  ///< if not negative, the enclosing block provides it at this cost

    std::optional<Statement> recipe;
    std::vector<size_t> ingredients;

    enum { Unused, Saved, ToRecompute, Recomputed } fate = Unused;
    Buffer holder;
    bool is_in_next_row = false;  ///< of a tape that it shares with what the next trip reads
  };

  [[nodiscard]] size_t writes_before(const Buffer& buffer, size_t p) const {
    const auto found = writes_.find(buffer);
    if (found == writes_.end()) return 0;
    return std::ranges::lower_bound(found->second, p) - found->second.begin();
  }

  [[nodiscard]] bool is_forward(const Buffer& buffer) const {
    return residuals_.last_top_write_.contains(buffer) && buffer->role != Role::Index;
  }

  [[nodiscard]] bool is_overwritten_outside(const Buffer& buffer) const {
    return !scope_.is_top && residuals_.last_top_write_.at(buffer) >= scope_.top_position;
  }

  [[nodiscard]] double cost_of_saving(int64_t elements, DType dtype) const {
    if (elements > 1) return kTapeByteCost * static_cast<double>(elements * size_of(dtype));
    return scope_.is_top ? kKeptScalarCost : kScalarTapeCost;
  }

  [[nodiscard]] double cost_of_saving(const Value& value) const {
    if (value.outer_cost >= 0) return value.outer_cost;
    if (value.is_temporary && factors_.contains(value.buffer))
      return kKeptFactorCost * static_cast<double>(value.box.size());
    return cost_of_saving(value.box.size(), value.buffer->dtype);
  }

  size_t add(Value value) {
    // A box may yet grow. Any length but 1, which would zero the index, serves its marker.
    const bool is_box = !value.is_temporary && value.outer_cost < 0;
    const Shape shape = is_box ? Shape(value.box.sides.size(), 2) : value.buffer->shape;
    value.marker = local_like(value.buffer, shape);
    marked_[value.marker] = values_.size();
    values_.push_back(std::move(value));
    return values_.size() - 1;
  }

  size_t temporary(const Buffer& buffer) {
    auto [known, is_new] = temporaries_.try_emplace(buffer, values_.size());
    if (is_new) {
      add({.buffer = buffer,
           .box = whole_box(buffer),
           .position = writes_.at(buffer).front() + 1,
           .is_temporary = true});
    }
    return known->second;
  }

  size_t boxed(const Expr& read, Box box, size_t p) {
    // Counts of writes only rise, so equal sums mean that the origin's registers are unchanged too.
    size_t version = writes_before(read->buffer, p);
    for (const Box::Side& side : box.sides) {
      for (const Linear::Term& term : side.origin.terms) {
        for (const Node* load : term.atom->loads) version += writes_before(load->buffer, p);
      }
    }
    std::vector<size_t>& earlier = boxes_[{read->buffer, version}];
    const bool may_leave = is_compound(forward_[p]) || !is_exact(read, forward_[p]);
    for (size_t v : std::span(earlier).last(std::min(earlier.size(), kBoxesToCompare))) {
      Value& value = values_[v];
      if (auto both = value.box.merged(box)) {
        value.box = std::move(*both);
        value.position = std::max(value.position, p);
        value.may_leave_buffer |= may_leave;
        return v;
      }
    }
    return earlier.emplace_back(add({.buffer = read->buffer,
                                     .box = std::move(box),
                                     .position = p,
                                     .may_leave_buffer = may_leave}));
  }

  /// Whether the statement really touches the faces of the box of `read`.
  static bool is_exact(const Expr& read, const Statement& statement) {
    const auto* assign = statement.as<Assign>();
    if (!assign || !is_static(assign->domain)) return false;
    return std::ranges::all_of(read->operands, [](const Expr& index) {
      return std::ranges::all_of(Linear(index).terms, [](const Linear::Term& term) {
        return term.atom->op == Op::Axis || (term.atom->op == Op::Load && term.atom->depth == 0);
      });
    });
  }

  /// What it costs, for each run of this block, if the enclosing one saves `read` instead.
  [[nodiscard]] double cost_outside(const Expr& read, const Domain& domain) const {
    const Box box = box_of(read, domain, [&](const Buffer& buffer) {
      const bool is_counter = scope_.loop && scope_.loop->index == buffer;
      return is_original(buffer) && !writes_.contains(buffer) && !is_counter;
    });
    int64_t trips = 1;
    if (const Loop* loop = scope_.loop) {
      trips = loop->index->bounds.length();
      if (loop->running || loop->count->op != Op::Constant) trips = std::min(trips, kGuessedTrips);
    }
    return cost_of_saving(box.size(), read->dtype) / static_cast<double>(trips);
  }

  [[nodiscard]] bool is_original(const Buffer& buffer) const {
    return buffer->is_read_only() || residuals_.last_top_write_.contains(buffer);
  }

  /// The value behind a load of a forward buffer, and the indices into it.
  std::pair<std::optional<size_t>, Expr> locate(const Expr& read, const Domain& domain, size_t p) {
    const Buffer& buffer = read->buffer;
    auto marked = [&](size_t v, Exprs indices) {
      return std::pair(std::optional(v), load(values_[v].marker, std::move(indices)));
    };
    const Usage& usage = residuals_.use_def_[buffer];
    if (usage.is_temporary() && usage.home == &forward_)
      return marked(temporary(buffer), read->operands);

    const auto written = writes_.find(buffer);
    if (!is_overwritten_outside(buffer)) {
      if (written == writes_.end()) return {std::nullopt, read};
      if (written->second.back() < p) {
        return {std::nullopt, load(residuals_.final_contents(buffer), read->operands)};
      }
    }

    Box box = box_of(read, domain, [&](const Buffer& b) {
      const bool changes = writes_before(b, p + 1) != writes_before(b, p);
      return is_original(b) && !(changes && is_compound(forward_[p]));
    });
    if (written == writes_.end()) {
      const double outside = cost_outside(read, domain);
      const double here = cost_of_saving(box.size(), read->dtype);
      if (outside <= here) {
        auto [known, is_new] = outer_.try_emplace(buffer, values_.size());
        if (is_new) add({.buffer = buffer, .outer_cost = outside});
        return marked(known->second, read->operands);
      }
    }
    Exprs offsets;
    for (size_t d = 0; d < box.sides.size(); ++d) {
      offsets.push_back((Linear(read[d]) - box.sides[d].origin).expr());
    }
    return marked(boxed(read, std::move(box), p), std::move(offsets));
  }

  /// Points the statement's reads of forward buffers at markers, and adds their values to `found`.
  std::vector<size_t> mark_reads(Statement& statement, size_t p, std::vector<size_t> found) {
    map_nested_reads(statement, [&](const Expr& root, const Domain& domain) {
      ExprMap<Expr> done;
      // Top down, because a box is found from the original indices.
      auto visit = [&](auto& self, const Expr& e) -> Expr {
        if (std::ranges::none_of(e->loads, [&](const Node* l) { return is_forward(l->buffer); }))
          return e;
        if (auto known = done.find(e); known != done.end()) return known->second;
        Expr shell = e;
        if (e->op == Op::Load && is_forward(e->buffer)) {
          auto [value, replacement] = locate(e, domain, p);
          if (value) found.push_back(*value);
          shell = std::move(replacement);
        }
        Exprs operands = shell->operands;
        for (Expr& operand : operands) operand = self(self, operand);
        return done[e] = rebuild(shell, std::move(operands));
      };
      return visit(visit, root);
    });
    return found;
  }

  /// The last statement whose reverse may want the temporary that statement `p` sets.
  size_t last_demand(size_t p) {
    if (last_demands_.empty()) {
      last_demands_.resize(forward_.size());
      BufferMap<size_t> demands;
      for (size_t q = forward_.size(); q-- > 0;) {
        size_t& last = last_demands_[q] = q;
        const auto* assign = forward_[q].as<Assign>();
        if (assign && residuals_.use_def_[assign->store().buffer()].is_temporary()) {
          // One that no statement reads was made for the reverse sweep, which may want it anywhere.
          const auto found = demands.find(assign->store().buffer());
          last = found == demands.end() ? forward_.size() : found->second;
        }
        for_each_nested(forward_[q], [&](const Statement& s) {
          for_each_read(s,
                        [&](const Buffer& read) { demands[read] = std::max(demands[read], last); });
        });
      }
    }
    return last_demands_[p];
  }

  /// The rolled copies that hold what statement `p` read, wherever it may be recomputed.
  BufferMap<Buffer> rolled_copies_for(size_t p) {
    BufferMap<Buffer> copies = scope_.rolled;
    std::erase_if(copies, [&](const auto& copy) {
      return writes_before(copy.first, p) != writes_before(copy.first, last_demand(p) + 1);
    });
    return copies;
  }

  void consider_recomputing(size_t v) {
    if (!values_[v].is_temporary) return;
    const size_t p = values_[v].position - 1;
    const auto* definition = forward_[p].as<Assign>();
    if (!definition) return;
    // Outside loops, keeping a value costs no copy. Recomputing pays only if it fuses away.
    auto would_be_stored = [&](const Node* read) {
      return residuals_.use_def_[read->buffer].is_temporary() &&
             read->buffer->size() >= values_[v].buffer->size() &&
             !is_whole(Expr(read), definition->domain);
    };
    if (scope_.is_top && std::ranges::any_of(definition->store().value->loads, would_be_stored))
      return;
    Statement recipe = forward_[p];
    rename(recipe, rolled_copies_for(p));
    std::vector<size_t> ingredients = mark_reads(recipe, p, {});
    values_[v].ingredients = std::move(ingredients);
    values_[v].recipe = std::move(recipe);
  }

  // Each value has a node for "is computed in reverse" and one for "is available in reverse".
  void choose(const std::vector<std::vector<size_t>>& needs) {
    auto computed = [](size_t v) { return 2 + 2 * v; };
    auto available = [](size_t v) { return 3 + 2 * v; };
    MinCut cut(computed(values_.size()));
    for (size_t v = 0; v < values_.size(); ++v) {
      const Value& value = values_[v];
      cut.connect(computed(v), available(v), capacity(cost_of_saving(value)));
      int64_t computing = MinCut::kUncuttable;
      if (value.recipe) {
        const Expr& formula = value.recipe->as<Assign>()->store().value;
        const auto operations = static_cast<double>(cost({formula}) - cost(loads_of(formula)));
        const double share = value.buffer->is_ragged ? kRaggedShare : 1;
        computing = capacity(operations * share * static_cast<double>(value.buffer->size()));
      }
      cut.connect(MinCut::kSource, computed(v), computing);
      for (size_t ingredient : value.ingredients) {
        cut.connect(available(ingredient), computed(v), MinCut::kUncuttable);
      }
    }
    for (const auto& step : needs) {
      for (size_t v : step) cut.connect(available(v), MinCut::kSink, MinCut::kUncuttable);
    }
    const std::vector<bool> in_reverse = cut.solve();
    for (size_t v = 0; v < values_.size(); ++v) {
      if (!in_reverse[available(v)]) continue;
      values_[v].fate = in_reverse[computed(v)] ? Value::ToRecompute : Value::Saved;
    }
    for (Value& value : values_) {
      Value* before = is_taped(value) && !value.holder ? carried_into(value) : nullptr;
      if (!before) continue;
      value.holder = before->holder = holder_for(value, 1);
      before->is_in_next_row = true;
    }
    for (Value& value : values_) {
      if (value.fate != Value::Unused && !value.holder) value.holder = holder_for(value);
    }
  }

  /// The taped number of the trip before that `value` is read back from, if any. A recurrence
  /// needs both, as an operand and as a result, and one tape serves.
  Value* carried_into(const Value& value) {
    const Loop* loop = scope_.loop;
    if (!loop || loop->reversed || scope_.growing_tapes || value.buffer->rank() > 0) return nullptr;
    Expr read = load(value.buffer);
    if (value.is_temporary) {
      const auto* definition = forward_[value.position - 1].as<Assign>();
      if (!definition) return nullptr;
      read = definition->store().value;
    }
    const auto written = read->op == Op::Load ? writes_.find(read->buffer) : writes_.end();
    if (written == writes_.end() || written->second.size() > 1) return nullptr;
    const auto* write = forward_[written->second[0]].as<Assign>();
    if (!write || !write->domain.empty() || written->second[0] < value.position) return nullptr;

    const auto& [target, mode, stored] = write->store();
    auto changes = [&](const Node* l) { return l != read.get() && writes_.contains(l->buffer); };
    if (mode != Mode::Set || stored->op != Op::Load || read->guarded ||
        std::ranges::any_of(read->loads, changes) ||
        target != substitute(read, loop->index, load(loop->index) + integer(1))) {
      return nullptr;
    }
    const auto found = temporaries_.find(stored->buffer);
    if (found == temporaries_.end() || stored->buffer->rank() > 0) return nullptr;
    Value& before = values_[found->second];
    const bool is_free = is_taped(before) && !before.holder && &before != &value;
    return is_free && is_float(stored->dtype) ? &before : nullptr;
  }

  static Exprs row_of(const Value& value, Exprs row) {
    if (value.is_in_next_row) row.back() = row.back() + integer(1);
    return row;
  }

  static Exprs loads_of(const Expr& e) { return Exprs(e->loads.begin(), e->loads.end()); }

  [[nodiscard]] bool is_taped(const Value& value) const {
    return value.fate == Value::Saved && value.outer_cost < 0 &&
           !(value.is_temporary && scope_.is_top);
  }

  Buffer holder_for(const Value& value, int64_t spare_rows = 0) {
    if (value.fate == Value::ToRecompute) return local_like(value.buffer);
    if (!is_taped(value)) return value.buffer;
    Shape shape = scope_.rows;
    if (spare_rows) shape.back() += spare_rows;
    for (int64_t length : value.box.shape()) shape.push_back(length);
    const Buffer tape({.name = "old_" + value.buffer->name,
                       .dtype = value.buffer->dtype,
                       .shape = std::move(shape),
                       .role = scope_.growing_tapes ? Role::GrowingTape : Role::Tape,
                       .bounds = value.buffer->bounds});
    if (scope_.growing_tapes) scope_.growing_tapes->push_back(tape);
    residuals_.traffic_.add(scope_.counters, value.buffer, value.box.size());
    return tape;
  }

  Statement redirected(Statement statement) const {
    auto redirect = [&](const Expr& read) {
      const Value& value = values_[marked_.at(read->buffer)];
      if (!is_taped(value)) return load(value.holder, read->operands);
      Exprs indices = row_of(value, scope_.reverse_row);
      if (read->is_flat()) {
        indices.resize(value.holder->rank(), integer(0));
        return load(value.holder, {address(load(value.holder, indices)).expr() + read[0]});
      }
      for (size_t d = 0; d < read->operands.size(); ++d) {
        indices.push_back(read[d] - integer(value.box.sides[d].offsets.low));
      }
      return load(value.holder, std::move(indices));
    };
    for_each_nested(statement, [&](Statement& s) {
      map_reads(s, [&](const Expr& e) {
        return replace_loads(e, [&](const Buffer& b) { return marked_.contains(b); }, redirect);
      });
    });
    return statement;
  }

  /// Emits the recipes that `wanted` still lacks, each after its ingredients.
  void recompute(std::vector<size_t> wanted, Block& reverse) {
    std::map<size_t, const Value*> in_order;
    while (!wanted.empty()) {
      Value& value = values_[wanted.back()];
      wanted.pop_back();
      if (value.fate != Value::ToRecompute) continue;
      value.fate = Value::Recomputed;
      in_order[value.position] = &value;
      wanted.insert(wanted.end(), value.ingredients.begin(), value.ingredients.end());
    }
    for (const auto& [position, value] : in_order) {
      Statement& statement = reverse.emplace_back(redirected(*value->recipe));
      Expr& target = statement.as<Assign>()->store().target;
      target = load(value->holder, target->operands);
    }
  }

  Statement save(const Value& value) const {
    Domain domain = domain_of(value.box.shape());
    const Domain& extents = residuals_.use_def_[value.buffer].extents;
    for (size_t d = 0, k = 0; k < extents.size(); ++d) {
      if (value.buffer->shape[d] != 1 && extents[k++].length) domain[d] = extents[k - 1];
    }
    const bool is_flat = domain.size() != value.buffer->rank();
    Exprs from, to = row_of(value, scope_.forward_row);
    for (size_t d = 0; d < domain.size(); ++d) {
      const Box::Side& side = value.box.sides[d];
      Expr index = side.origin.expr() + integer(side.offsets.low) + axis(d);
      const int64_t length = is_flat ? value.buffer->size() : value.buffer->shape[d];
      if (value.may_leave_buffer && !bounds_in(index, domain).within(0, length)) {
        index = apply(Op::Minimum, {apply(Op::Maximum, {index, integer(0)}), integer(length - 1)});
      }
      from.push_back(index);
      to.push_back(axis(d));
    }
    const SourceLine& source = forward_[value.position - value.is_temporary].source;
    Statement copy =
        assign(domain, load(value.holder, to), Mode::Set, load(value.buffer, from), source);
    canonicalise(*copy.as<Assign>());
    return copy;
  }

  void insert_saves() {
    std::vector<Block> before(forward_.size() + 1);
    for (const Value& value : values_) {
      if (is_taped(value)) before[value.position].push_back(save(value));
    }
    Block statements = std::exchange(forward_, {});
    for (size_t p = 0; p < before.size(); ++p) {
      append(forward_, std::move(before[p]));
      if (p < statements.size()) forward_.push_back(std::move(statements[p]));
    }
  }

  Residuals& residuals_;
  Block& forward_;
  const Scope& scope_;
  BufferMap<std::vector<size_t>> writes_;  ///< the positions in this block that change each buffer
  BufferSet factors_;                      ///< of the matrix products outside loops
  std::vector<size_t> last_demands_;
  std::vector<Value> values_;
  BufferMap<size_t> marked_, temporaries_, outer_;
  std::map<std::pair<Buffer, size_t>, std::vector<size_t>> boxes_;
};

Residuals::Residuals(const Block& forward_entry, const UseDef& use_def) : use_def_(use_def) {
  for (size_t p = 0; p < forward_entry.size(); ++p) {
    for_each_nested_write(forward_entry[p], [&](const Buffer& b) { last_top_write_[b] = p; });
  }
}

Block Residuals::resolve(Block& forward, std::vector<Block> steps, const Scope& scope) {
  return BlockResiduals(*this, forward, scope).resolve(std::move(steps));
}

Buffer Residuals::final_contents(const Buffer& buffer) {
  Buffer& placeholder = placeholders_[buffer];
  if (!placeholder) originals_[placeholder = local_like(buffer)] = buffer;
  return placeholder;
}

void Residuals::finish(Block& reverse_entry) const {
  for (Statement& statement : reverse_entry) rename(statement, originals_);
}

}  // namespace pyad::autodiff
