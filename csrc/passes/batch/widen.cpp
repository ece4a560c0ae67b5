#include "passes/batch/widen.h"

#include <ranges>

#include "ir/access.h"
#include "ir/builder.h"
#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

/// Operations for each member. A cheaper arm isn't worth the test of whether any member takes it,
/// which would cut a kernel in three.
constexpr int64_t kMaxSpeculatedCost = 2000;

/// Whether index `d` of `access` is in range on any path. Only counters keep their bounds there.
bool is_safe_index(const Expr& access, size_t d, const Domain& domain) {
  auto is_counter = [](const Node* read) { return read->buffer->role == Role::Index; };
  return access->buffer->role != Role::GrowingTape &&
         std::ranges::all_of(access[d]->loads, is_counter) &&
         bounds_in(access[d], domain).within(0, indexed_length(access, d));
}

bool is_safe_access(const Expr& access, const Domain& domain) {
  for (size_t d = 0; d < access->operands.size(); ++d) {
    if (!is_safe_index(access, d, domain)) return false;
  }
  return true;
}

/// Whether the block is cheap, and can do no harm where no member belongs in it.
bool can_speculate(const Block& block) {
  bool is_harmless = true;
  int64_t work = 0;
  auto visit = [&](const Statement& statement) {
    const auto* assign = statement.as<Assign>();
    is_harmless &= assign || statement.as<If>() || statement.as<Check>();
    if (!is_harmless) return;
    const Domain domain = assign ? assign->domain : Domain{};
    for_each_load(statement,
                  [&](auto* read) { is_harmless &= is_safe_access(Expr(read), domain); });
    if (!assign) return;
    is_harmless &= is_static(domain) && is_safe_access(assign->store().target, domain);
    is_harmless &= assign->store().value->op != Op::Product;  // its adjoint has no strong zero
    work += std::min(point_count(domain), kMaxSpeculatedCost) * (1 + cost({assign->store().value}));
  };
  for (const Statement& statement : block) for_each_nested(statement, visit);
  return is_harmless && work <= kMaxSpeculatedCost;
}

template <class T>
std::vector<T> with_members(std::vector<T> others, T members, MemberAxis place) {
  others.insert(place == MemberAxis::First ? others.begin() : others.end(), std::move(members));
  return others;
}

class Widener {
 public:
  Widener(const Batch& members, std::vector<SerialStep>* serial)
      : batch_(members), member_(members.index), serial_(serial) {
    varying_.insert(member_);
    for (const auto& [own, all] : batch_.wide) varying_.insert({own, all});
  }

  Block block(const Block& statements) {
    Block outer = std::exchange(out_, {});
    const SourceLine outer_source = source_;
    for (const Statement& statement : statements) {
      source_ = statement.source;
      if (is_compound(statement) || needs_members(statement)) {
        std::visit([&](const auto& kind) { emit(kind); }, statement.kind);
      } else {
        out_.push_back(statement);
      }
    }
    source_ = outer_source;
    return std::exchange(out_, std::move(outer));
  }

 private:
  /// A block that only some members belong in.
  struct Region {
    Expr mask;              ///< implies those of the regions around it
    const BufferSet* kept;  ///< what it writes that its inactive members still need
    bool may_be_empty = false;
  };

  [[nodiscard]] bool varies(const Expr& e) const {
    auto is_varying = [&](const Node* read) { return varying_.contains(read->buffer); };
    return e && std::ranges::any_of(e->loads, is_varying);
  }

  [[nodiscard]] bool needs_members(const Statement& statement) const {
    bool needs = statement.as<Check>() && !regions_.empty() && regions_.back().may_be_empty;
    for_each_nested_buffer(statement, [&](const Buffer& b) { needs |= varying_.contains(b); });
    return needs;
  }

  [[nodiscard]] Expr mask() const {
    return regions_.empty() ? boolean(true) : regions_.back().mask;
  }

  /// The members for which a write to `buffer` may take effect.
  [[nodiscard]] Expr mask_for(const Buffer& buffer) const {
    for (const Region& region : regions_ | std::views::reverse) {
      if (region.kept->contains(buffer)) return region.mask;
    }
    return boolean(true);
  }

  /// `e` as the present member has it, in terms of the wide buffers.
  [[nodiscard]] Expr own(const Expr& e, const Domain& domain = {}) const {
    auto rewrite = [&](const Expr& node) {
      // Only the adjoint of a matrix product goes without strong zeros, and a mask needs them.
      if (node->op == Op::Product && (!regions_.empty() || node[0]->axes == node[1]->axes))
        return node[0] * node[1];
      return node->op == Op::Load ? own_element(node, domain) : node;
    };
    return Rewriter(rewrite)(e);
  }

  [[nodiscard]] Expr own_element(const Expr& access, const Domain& domain) const {
    Exprs indices = access->operands;
    for (size_t d = 0; d < indices.size(); ++d) {
      const bool may_be_rubbish = varies(indices[d]) || (indices[d]->axes & mask()->axes);
      if (may_be_rubbish && !is_safe_index(access, d, domain))
        indices[d] = select(mask(), indices[d], integer(0));
    }
    const auto wide = batch_.wide.find(access->buffer);
    if (wide == batch_.wide.end() || wide->second == access->buffer)
      return rebuild(access, indices);
    if (!access->is_flat()) {
      indices = with_members(std::move(indices), load(member_), batch_.place);
    } else if (batch_.place == MemberAxis::First) {
      indices[0] = load(member_) * integer(access->buffer->size()) + indices[0];
    } else {
      indices[0] = indices[0] * integer(batch_.count.bound) + load(member_);
    }
    return load(wide->second, std::move(indices), access->guarded);
  }

  void push(auto kind) { out_.push_back({std::move(kind), source_}); }

  void store(Domain domain, const Expr& target, Mode mode, const Expr& value) {
    out_.push_back(assign(std::move(domain), target, mode, value, source_));
    canonicalise(*out_.back().as<Assign>());
  }

  void store_for_all(const Domain& domain, const Expr& target, Mode mode, const Expr& value) {
    const bool is_first = batch_.place == MemberAxis::First;
    Exprs shifted;
    for (size_t k = 0; is_first && k < domain.size(); ++k) shifted.push_back(axis(k + 1));
    auto for_all = [&](const Expr& e) {
      return substitute(is_first ? substitute_axes(e, shifted) : e, member_,
                        axis(is_first ? 0 : domain.size()));
    };
    out_.push_back(assign(with_members(domain, batch_.count, batch_.place), for_all(target), mode,
                          for_all(value), source_));
    // Otherwise the axes keep their order, so that neighbours which could fuse still can.
    if (batch_.count == Extent{1}) canonicalise(*out_.back().as<Assign>());
  }

  /// Each member's present value of a scalar.
  Expr held(const std::string& name, const Expr& value) {
    const Buffer all({.name = name,
                      .dtype = value->dtype,
                      .shape = {batch_.count.bound},
                      .bounds = value->bounds});
    varying_.insert(all);
    store_for_all({}, load(all, {load(member_)}), Mode::Set, value);
    return load(all, {load(member_)});
  }

  /// A register with the largest of the members' bools or lengths, or zero.
  Expr largest(const std::string& name, const Expr& value) {
    const Bounds bounds{0, std::max<int64_t>(value->bounds.high, 0)};
    const Buffer so_far({.name = name, .dtype = value->dtype, .bounds = bounds});
    const Buffer found = local_like(so_far);
    store({}, load(so_far), Mode::Set, zero(value->dtype));
    store_for_all({}, load(so_far), Mode::Max, value);
    store({}, load(found), Mode::Set, load(so_far));
    return load(found);
  }

  Expr any(const Expr& condition) { return largest("any", condition); }

  [[nodiscard]] Expr if_active(const Expr& length) const {
    return select(mask(), own(length), integer(0));
  }

  /// Has each active member in turn run what `emit_one` emits.
  void serially(std::string what, auto&& emit_one) {
    if (serial_) serial_->push_back({std::move(what), source_});
    Block outer = std::exchange(out_, {});
    const Expr is_active = mask();
    std::vector<Region> regions = std::exchange(regions_, {});
    emit_one();
    regions_ = std::move(regions);
    if (!regions_.empty()) push(If{is_active, std::exchange(out_, {}), {}});
    push(Loop{member_, length_of(batch_.count), {}, std::exchange(out_, std::move(outer))});
    renew_counters(out_.back());
  }

  void emit(const Assign& original) {
    const auto& [target, mode, value] = original.store();
    Domain domain = original.domain;
    if (std::ranges::none_of(domain, [&](const Extent& e) { return varies(e.length); }))
      return emit_store(domain, original.store());
    // A point beyond its member's extent must have an element to itself, to put its contents back.
    if (mode == Mode::Set && !(is_safe_access(target, domain) && is_injective(target, domain)))
      return serially("a store whose length differs", [&] { emit_one_store(original); });

    Expr is_inside = mask();
    for (size_t k = 0; k < domain.size(); ++k) {
      Expr& length = domain[k].length;
      if (!varies(length)) continue;
      is_inside = is_inside & less(axis(k), own(length));
      length =
          apply(Op::Minimum, {largest("longest", if_active(length)), integer(domain[k].bound)});
    }
    const BufferSet kept{target->buffer};
    regions_.push_back({is_inside, &kept});
    emit_store(domain, original.store());
    regions_.pop_back();
  }

  void emit_store(const Domain& domain, const Store& original) {
    const Expr target = own(original.target, domain), takes_effect = mask_for(original.buffer());
    const Expr nothing = original.mode == Mode::Add ? constant(-0.0, target->dtype) : target;
    Expr value = select(takes_effect, own(original.value, domain), nothing);
    if (original.value->op == Op::StopGradient && value->op != Op::StopGradient &&
        original.mode != Mode::Set) {
      value = apply(Op::StopGradient, {value});  // or its ties would be shared again
    }
    store_for_all(domain, target, original.mode, value);
  }

  void emit_one_store(const Assign& original) {
    Domain domain = original.domain;
    for (Extent& extent : domain) {
      if (!varies(extent.length)) continue;
      const Expr length = load(local("length", DType::I64));
      store({}, length, Mode::Set, own(extent.length));
      extent.length = apply(Op::Minimum, {length, integer(extent.bound)});
    }
    const auto& [target, mode, value] = original.store();
    store(domain, own(target, domain), mode, own(value, domain));
  }

  void emit(const Call& original) {
    Call call = original;
    for (Buffer& output : call.outputs) output = local_like(output);
    if (!call.routine->warning.empty()) {
      call.inputs[0].element = any(mask() & own(call.inputs[0].element));
      push(call);
      const Store copy{each(original.outputs[0]), Mode::Set, each(call.outputs[0])};
      return varies(copy.target) ? emit_store({}, copy)
                                 : store({}, copy.target, copy.mode, copy.value);
    }
    serially("`" + call.routine->name + "`", [&] {
      for (auto& [element, shape] : call.inputs) {
        if (!varies(element)) continue;
        const Expr dense = at_point(temporary_for(element, domain_of(shape)));
        store(domain_of(shape), dense, Mode::Set, own(element));
        element = dense;
      }
      push(call);
      for (size_t k = 0; k < call.outputs.size(); ++k) {
        const Buffer& output = original.outputs[k];
        store(whole_domain(output), own(each(output)), Mode::Set, each(call.outputs[k]));
      }
    });
  }

  void emit(const Check& check) { push(Check{~any(mask() & ~own(check.condition)), check.code}); }

  void emit(const Reserve& reserve) {
    const Expr rows = largest("rows", if_active(reserve.rows));
    push(Reserve{batch_.wide.at(reserve.tape), rows});
  }

  void emit(const Move&) { throw InternalError("a scheduled function was widened"); }

  [[nodiscard]] const BufferSet* kept_by(const Block& statements) const {
    expect(batch_.skipped, "control flow varies in a batch that was not to have any");
    return &(*batch_.skipped)[statements];
  }

  Block masked(const Block& statements, const Expr& is_active, bool may_be_empty) {
    regions_.push_back({is_active, kept_by(statements), may_be_empty});
    Block emitted = block(statements);
    regions_.pop_back();
    return emitted;
  }

  /// Emits a block for the members in `is_active`, of which there may be none.
  void emit_masked(const Block& statements, const Expr& is_active) {
    if (can_speculate(statements)) return append(out_, masked(statements, is_active, true));
    const Expr is_wanted = any(is_active);
    push(If{is_wanted, masked(statements, is_active, false), {}});
  }

  void emit(const If& branch) {
    if (!varies(branch.condition))
      return push(If{branch.condition, block(branch.then), block(branch.otherwise)});
    const Expr is_taken = held("taken", own(branch.condition));
    emit_masked(branch.then, mask() & is_taken);
    emit_masked(branch.otherwise, mask() & ~is_taken);
  }

  /// The loop runs until its last member is done. One that is reversed takes members on as it
  /// comes down to their counts, so in either direction all that are active share the counter.
  void emit(const Loop& original) {
    Loop loop = original;
    const bool counts_differ = varies(loop.count), stops_differ = varies(loop.running);
    if (!counts_differ && !stops_differ) {
      loop.body = block(original.body);
      return push(std::move(loop));
    }
    Expr has_trip = boolean(true), goes_on;
    if (counts_differ) {
      const Expr trips = held("trips", if_active(original.count));
      loop.count = largest("most", trips);
      has_trip = less(load(loop.index), trips);
    }
    if (stops_differ) {
      goes_on = held("running", mask() & own(original.running));
      loop.running = load(local("running", DType::Bool));
      store({}, loop.running, Mode::Set, any(goes_on));
    }

    Block outer = std::exchange(out_, {});
    const Expr is_active = held("active", stops_differ ? goes_on & has_trip : has_trip);
    if (counts_differ && stops_differ) {
      emit_masked(original.body, is_active);
    } else {
      append(out_, masked(original.body, is_active, false));
    }
    if (stops_differ) {
      regions_.push_back({is_active, kept_by(original.body)});
      const Expr after = is_active & own(original.running);
      regions_.pop_back();
      store_for_all({}, goes_on, Mode::Set, select(has_trip, after, goes_on));
      store({}, loop.running, Mode::Set, any(goes_on));
    }
    loop.body = std::exchange(out_, std::move(outer));
    push(std::move(loop));
  }

  const Batch& batch_;
  const Buffer member_;
  std::vector<SerialStep>* serial_;
  BufferSet varying_;  ///< under both their names
  std::vector<Region> regions_;
  Block out_;
  SourceLine source_;
};

}  // namespace

Buffer Batch::widened(const Buffer& buffer) const {
  BufferInfo info = *buffer.operator->();
  info.shape = with_members(std::move(info.shape), count.bound, place);
  info.strides.clear();
  info.is_ragged = false;
  return Buffer(std::move(info));
}

Block widen(const Block& block, const Batch& members, std::vector<SerialStep>* serial) {
  return Widener(members, serial).block(block);
}

}  // namespace pyad::passes
