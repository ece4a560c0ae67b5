#include "passes/schedule/inline_temporaries.h"

#include "ir/access.h"
#include "ir/contraction.h"
#include "ir/liveness.h"
#include "ir/use_def.h"
#include "ir/walk.h"
#include "passes/schedule/fused_lines.h"

namespace pyad::passes {
namespace {

using namespace ir;

constexpr int kMaxDepth = 120;
constexpr double kMaxPadding = 2;  ///< a widened statement has up to this many times the points
constexpr double kStoreCost = 28;  ///< about what storing an element and loading it costs
/// The work that may be repeated along a chain of temporaries, in all, before one is stored.
constexpr double kMaxChainCost = 1.25 * kStoreCost;
constexpr int64_t kMaxTrivialCost = 6;
// No statement grows past these. Fusion joins what is left, and can choose where to cut.
constexpr int64_t kMaxStatementCost = 1000;
constexpr size_t kMaxStatementArrays = 24;

/// The positions in a block at which each buffer changes.
class Writes {
 public:
  explicit Writes(const Block& block) {
    for (size_t p = 0; p < block.size(); ++p) {
      for_each_nested_write(block[p], [&](const Buffer& b) { positions_[b].push_back(p); });
    }
  }

  /// Whether `value` is the same just before `end` as it was at `begin`.
  [[nodiscard]] bool spare(const Expr& value, size_t begin, size_t end) const {
    return std::ranges::all_of(value->loads, [&](const Node* load) {
      const auto found = positions_.find(load->buffer);
      if (found == positions_.end()) return true;
      const auto next = std::ranges::upper_bound(found->second, begin);
      return next == found->second.end() || *next >= end;
    });
  }

 private:
  BufferMap<std::vector<size_t>> positions_;
};

/// The store that gives a temporary its value element by element, if the statement is one.
const Store* definition(const Statement& statement, const UseDef& use_def) {
  const auto* assign = statement.as<Assign>();
  if (!assign || !use_def[assign->store().buffer()].is_temporary()) return nullptr;
  return covers(assign->store().target, assign->domain) ? &assign->store() : nullptr;
}

/// Applies `change` to a statement unless that gives it a hazard or spoils a tiled product, and
/// says whether it did.
bool try_change(Statement& statement, auto&& change) {
  if (!statement.as<Assign>()) return change(statement), true;
  Statement changed = statement;
  change(changed);
  Assign& assign = *changed.as<Assign>();
  if (assign.store().value == statement.as<Assign>()->store().value &&
      assign.store().target == statement.as<Assign>()->store().target) {
    return statement = std::move(changed), true;
  }
  if (!assign.domain.empty()) specialise_to_domain(assign);
  if (has_hazard(assign)) return false;
  if (as_tiled_product(*statement.as<Assign>()) && !as_tiled_product(assign)) return false;
  return statement = std::move(changed), true;
}

class CopyForwarder {
 public:
  CopyForwarder(Block& block, const UseDef& use_def) : writes_(block) {
    for (size_t p = 0; p < block.size(); ++p) {
      bool reads_a_copy = false;
      for_each_nested(block[p], [&](const Statement& s) {
        for_each_read(s, [&](const Buffer& buffer) { reads_a_copy |= copies_.contains(buffer); });
      });
      if (reads_a_copy) try_change(block[p], [&](Statement& user) { forward_into(user, p); });
      for_each_block(block[p], [&](Block& inner) { CopyForwarder(inner, use_def); });
      if (const Store* store = definition(block[p], use_def); store && is_copy(*store)) {
        copies_[store->buffer()] = {store->value, p, copy_source(block[p])};
      }
    }
  }

 private:
  struct Copy {
    Expr value;
    size_t position;
    Buffer twin;  ///< the source, if it is copied whole
  };

  static bool is_copy(const Store& store) {
    const Expr& value = store.value;
    if (value->op != Op::Load) return value->op == Op::Constant;
    // An element stays in its register, and a gather in its temporary.
    if (store.buffer()->rank() == 0) return value->buffer->rank() == 0;
    return std::ranges::all_of(value->loads, [&](const Node* load) {
      return load == value.get() || load->operands.empty();
    });
  }

  /// Whether a loop reads the source as fast as it would the packed copy.
  static bool is_packed(const Copy& copy, const Buffer& buffer) {
    const size_t rank = whole_domain(buffer).size();
    if (copy.value->op != Op::Load || rank == 0) return true;
    return !(copy.value->axes >> (rank - 1) & 1) ||
           address(copy.value).factor_of(axis(rank - 1)) == 1;
  }

  void forward_into(Statement& user, size_t p) const {
    const bool is_nested = is_compound(user);
    for_each_nested(user, [&](Statement& s) {
      // A whole copy may become a move, and a routine takes only plain views.
      const bool needs_twin = s.as<Call>() || (copy_source(s) && copy_source(s)->rank() > 0);
      auto is_available = [&](const Buffer& buffer) {
        const auto found = copies_.find(buffer);
        if (found == copies_.end()) return false;
        const Copy& copy = found->second;
        if (!writes_.spare(copy.value, copy.position, p + is_nested)) return false;
        if (const auto* call = s.as<Call>()) {
          return copy.twin && copy.twin->is_dense() &&
                 !std::ranges::count(call->outputs, copy.twin);
        }
        if (needs_twin && !copy.twin && copy.value->op != Op::Constant) return false;
        return !is_nested || is_packed(copy, buffer);
      };
      auto forwarded = [&](const Expr& use) {
        const Copy& copy = copies_.at(use->buffer);
        if (copy.value->op == Op::Constant) return copy.value;
        if (!use->is_flat()) return value_at(copy.value, use);
        return copy.twin && copy.twin->is_dense() ? load(copy.twin, use->operands, use->guarded)
                                                  : use;
      };
      map_reads(s, [&](const Expr& e) { return replace_loads(e, is_available, forwarded); });
    });
  }

  Writes writes_;
  BufferMap<Copy> copies_;
};

size_t count_arrays(const Exprs& values) {
  std::vector<uint64_t> ids;
  for (const Expr& value : values) {
    for (const Node* read : value->loads) {
      if (read->axes) ids.push_back(read->buffer->id);
    }
  }
  std::ranges::sort(ids);
  return ids.size() - std::ranges::unique(ids).size();
}

class Inliner {
 public:
  Inliner(Block& block, const UseDef& use_def) : block_(block), use_def_(use_def), writes_(block) {
    for (size_t p = 0; p < block.size(); ++p) {
      for_each_nested(block[p], [&](const Statement& s) {
        for_each_read(s, [&](const Buffer& buffer) {
          if (buffer->rank() > 0) readers_[buffer].insert(p);
        });
      });
      const auto* assign = block[p].as<Assign>();
      costs_.push_back(assign ? cost({assign->store().value}) : 0);
    }
  }

  /// Going forward builds up each temporary's true cost. Going backward then sees its true uses.
  void run() {
    for (size_t p = 0; p < block_.size(); ++p) consider(p, false);
    for (size_t p = 0; p < block_.size(); ++p) note_burden(p);
    for (size_t p = block_.size(); p-- > 0;) consider(p, true);
  }

 private:
  struct Use {
    Expr load;
    const Domain* domain;
  };

  /// The distinct ways in which the buffer is read; none if some reader can't take an expression.
  std::vector<Use> uses_of(const Buffer& buffer) {
    std::vector<Use> uses;
    ExprMap<std::vector<size_t>> by_element;
    for (size_t q : readers_[buffer]) {
      const auto* assign = block_[q].as<Assign>();
      if (!assign || copy_source(block_[q])) return {};
      // Fusion turns a rolled copy into a rolled store, which leaves the work on one domain.
      const Expr& whole_value = assign->store().value;
      bool is_plain = whole_value->op != Op::Load || whole_value->buffer != buffer ||
                      std::ranges::none_of(whole_value->operands,
                                           [](const Expr& i) { return i->op == Op::Wrap; });
      for_each_load(block_[q], [&](const Node* read) {
        if (read->buffer != buffer) return;
        is_plain &= !read->is_flat();
        std::vector<size_t>& alike = by_element[load(buffer, read->operands)];
        const auto same = std::ranges::find_if(
            alike, [&](size_t k) { return *uses[k].domain == assign->domain; });
        if (same == alike.end()) {
          alike.push_back(uses.size());
          uses.push_back({Expr(read), &assign->domain});
        } else if (read->guarded) {
          uses[*same].load = Expr(read);
        }
      });
      if (!is_plain) return {};
    }
    return uses;
  }

  /// The store of the array temporary that statement `p` defines, if anything still reads it.
  const Store* candidate(size_t p) {
    const Store* store = definition(block_[p], use_def_);
    if (!store || block_[p].as<Assign>()->domain.empty()) return nullptr;
    return readers_[store->buffer()].empty() ? nullptr : store;
  }

  /// How many times each element would be computed, on average, if it were at each use.
  static double repeats_of(const Buffer& buffer, const std::vector<Use>& uses) {
    double points = 0;
    for (const Use& use : uses) points += static_cast<double>(point_count(*use.domain));
    return points / static_cast<double>(buffer->size());
  }

  static bool is_once(const Buffer& buffer, const std::vector<Use>& uses) {
    return uses.size() == 1 && repeats_of(buffer, uses) < kMaxPadding;
  }

  /// What computing `value` once more costs. Operands that fusion would have kept in registers
  /// must then be stored, or computed again too.
  [[nodiscard]] double cost_of_repeating(const Expr& value) const {
    auto total = static_cast<double>(cost({value}));
    for (const Node* read : value->loads) {
      if (const auto found = burdens_.find(read->buffer); found != burdens_.end())
        total += found->second;
    }
    return total;
  }

  void note_burden(size_t p) {
    const Store* store = candidate(p);
    if (!store || !is_once(store->buffer(), uses_of(store->buffer()))) return;
    burdens_[store->buffer()] = std::min(cost_of_repeating(store->value), kStoreCost) /
                                static_cast<double>(readers_[store->buffer()].size());
  }

  /// Whether statement `p`'s value can go into all its readers, and leave none too large.
  bool fits_in_readers(size_t p, const Buffer& buffer) {
    const std::set<size_t>& readers = readers_[buffer];
    auto has_room = [&](size_t q) {
      return costs_[q] + costs_[p] <= kMaxStatementCost &&
             count_arrays({value_of(p), value_of(q)}) <= kMaxStatementArrays;
    };
    return std::ranges::all_of(readers, has_room) &&
           (costs_[p] <= kStoreCost || costs_[p] * std::ssize(readers) <= kMaxStatementCost);
  }

  [[nodiscard]] const Expr& value_of(size_t p) const {
    return block_[p].as<Assign>()->store().value;
  }

  /// Whether a value takes so little work from one array that no kernel should store both.
  [[nodiscard]] bool is_trivial(size_t p) const {
    const Expr& value = value_of(p);
    auto is_operand = [&](const Node* read) {
      return is_whole(Expr(read), block_[p].as<Assign>()->domain) && read->dtype == value->dtype;
    };
    return costs_[p] <= kMaxTrivialCost && count_arrays({value}) == 1 &&
           std::ranges::all_of(value->loads, [&](const Node* read) {
             return read->operands.empty() || is_operand(read);
           });
  }

  void consider(size_t p, bool may_repeat) {
    const Store* store = candidate(p);
    if (!store || store->value->depth > kMaxDepth) return;
    const Buffer buffer = store->buffer();
    const Expr value = store->value;
    if (!may_repeat && readers_[buffer].size() > 1) return;
    const std::vector<Use> uses = uses_of(buffer);
    if (uses.empty()) return;

    double charge = charges_[buffer];
    if (is_once(buffer, uses)) {
      const bool is_shared = readers_[buffer].size() > 1;
      if (is_shared) charge += static_cast<double>(costs_[p]);
      if ((is_shared && (!is_trivial(p) || charge > kMaxChainCost)) ||
          !fits_in_readers(p, buffer)) {
        if (may_repeat) move_to_domain(p, uses[0]);
        return;
      }
    } else {
      if (!may_repeat || !fits_in_readers(p, buffer)) return;
      const double extra = repeats_of(buffer, uses) - 1;
      // No link of a chain is free, or one that is read only in part could be of any length.
      charge += std::max(extra * static_cast<double>(cost({value})), 1.0);
      if (extra * cost_of_repeating(value) > kStoreCost || charge > kMaxChainCost) return;
      for (const Node* read : value->loads) burdens_.erase(read->buffer);
    }
    if (!writes_.spare(value, p, *readers_[buffer].rbegin())) return;
    for (const Node* read : value->loads)
      charges_[read->buffer] = std::max(charges_[read->buffer], charge);
    inline_everywhere(p, buffer, value);
  }

  bool replace_uses(size_t q, const Buffer& buffer, auto&& replacement) {
    return try_change(block_[q], [&](Statement& user) {
      map_reads(user, [&](const Expr& e) {
        return replace_loads(e, [&](const Buffer& b) { return b == buffer; }, replacement);
      });
    });
  }

  void inline_everywhere(size_t p, const Buffer& buffer, const Expr& value) {
    std::set<size_t>& readers = readers_[buffer];
    for (size_t q : std::set(readers)) {
      int64_t copies = 0;
      if (!replace_uses(q, buffer, [&](const Expr& use) { return ++copies, value_at(value, use); }))
        continue;
      for (size_t k : {q, p}) add_lines(*block_[q].as<Assign>(), block_[k]);
      costs_[q] += copies * (costs_[p] - 1);
      readers.erase(q);
      for (const Node* load : value->loads) readers_[load->buffer].insert(q);
    }
    if (!readers.empty()) return;
    for (const Node* load : value->loads) readers_[load->buffer].erase(p);
  }

  /// Redefines a temporary over the domain of its readers, so that they can all fuse with it.
  void move_to_domain(size_t p, const Use& use) {
    const Domain domain = *use.domain;
    if (domain.empty() || !is_static(domain) || use.load->loads.size() > 1) return;
    if (is_whole(use.load, domain)) return;
    Assign& assign = *block_[p].as<Assign>();
    const Buffer old = assign.store().buffer();
    const Expr moved = each(local_like(old, bounds_of(domain)));
    assign = {
        domain, {{moved, Mode::Set, value_at(assign.store().value, use.load)}}, assign.fused_lines};
    specialise_to_domain(assign);
    for (size_t q : readers_[old]) substitute(block_[q], old, moved);
  }

  Block& block_;
  const UseDef& use_def_;
  Writes writes_;
  BufferMap<std::set<size_t>> readers_;
  std::vector<int64_t> costs_;  ///< of each statement's value, or more if copies in it are equal
  /// For a temporary that fusion can keep in a register, each reader's share of the cost if not.
  BufferMap<double> burdens_;
  /// For a temporary, the work that is already repeated along the dearest chain of its readers.
  BufferMap<double> charges_;
};

}  // namespace

void forward_copies(Function& function) {
  const UseDef use_def(function);
  for (Block& entry : function.entries) CopyForwarder(entry, use_def);
}

void inline_temporaries(Function& function) {
  forward_copies(function);
  remove_dead_code(function);
  const UseDef use_def(function);
  for_each_block_upward(function, [&](Block& block) {
    auto is_array_temporary = [&](const Statement& s) {
      return definition(s, use_def) && !s.as<Assign>()->domain.empty();
    };
    if (std::ranges::any_of(block, is_array_temporary)) Inliner(block, use_def).run();
  });
  remove_dead_code(function);
}

}  // namespace pyad::passes
