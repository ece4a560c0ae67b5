#include "passes/inline_temporaries.h"

#include "ir/access.h"
#include "ir/liveness.h"
#include "ir/use_def.h"
#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

constexpr int kMaxDepth = 120;
constexpr double kMaxPadding = 2;  ///< a widened statement has up to this many times the points
constexpr double kMaxRepeatedCost = 28;  ///< about what storing an element and loading it costs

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

/// Applies `change` to a statement unless that gives it a hazard, and says whether it did.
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

class Inliner {
 public:
  Inliner(Block& block, const UseDef& use_def) : block_(block), use_def_(use_def), writes_(block) {
    for (size_t p = 0; p < block.size(); ++p) {
      for_each_nested(block[p], [&](const Statement& s) {
        for_each_read(s, [&](const Buffer& buffer) { readers_[buffer].insert(p); });
      });
    }
  }

  /// Going forward builds up each temporary's true cost. Going backward then sees its true uses.
  void run() {
    for (size_t p = 0; p < block_.size(); ++p) consider(p, false);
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
        auto is_same = [&](const Use& use) {
          return use.load->operands == read->operands && *use.domain == assign->domain;
        };
        const auto same = std::ranges::find_if(uses, is_same);
        if (same == uses.end())
          uses.push_back({Expr(read), &assign->domain});
        else if (read->guarded)
          same->load = Expr(read);
      });
      if (!is_plain) return {};
    }
    return uses;
  }

  void consider(size_t p, bool may_repeat) {
    const Store* store = definition(block_[p], use_def_);
    if (!store || block_[p].as<Assign>()->domain.empty()) return;
    const Buffer buffer = store->buffer();
    const Expr value = store->value;
    const std::vector<Use> uses = uses_of(buffer);
    if (uses.empty() || value->depth > kMaxDepth) return;

    double repeats = 0;
    for (const Use& use : uses) {
      repeats +=
          static_cast<double>(point_count(*use.domain)) / static_cast<double>(buffer->size());
    }
    const bool is_once = uses.size() == 1 && repeats < kMaxPadding;
    if (is_once && readers_[buffer].size() > 1) {
      if (may_repeat) move_to_domain(p, uses[0]);
    } else if (is_once || (may_repeat && (repeats - 1) * static_cast<double>(cost({value})) <=
                                             kMaxRepeatedCost)) {
      inline_everywhere(p, buffer, value);
    }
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
    if (!writes_.spare(value, p, *readers.rbegin())) return;
    for (size_t q : std::set(readers)) {
      if (!replace_uses(q, buffer, [&](const Expr& use) { return value_at(value, use); })) continue;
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
    assign = {domain, {{moved, Mode::Set, value_at(assign.store().value, use.load)}}};
    specialise_to_domain(assign);
    for (size_t q : readers_[old]) substitute(block_[q], old, moved);
  }

  Block& block_;
  const UseDef& use_def_;
  Writes writes_;
  BufferMap<std::set<size_t>> readers_;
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
  for_each_block_upward(function, [&](Block& block) { Inliner(block, use_def).run(); });
  remove_dead_code(function);
}

}  // namespace pyad::passes
