#include "passes/fuse.h"

#include "ir/access.h"
#include "ir/dependence.h"
#include "ir/use_def.h"
#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

constexpr size_t kWindow = 1500;  ///< statements scheduled together, which bounds the analysis
constexpr int64_t kMaxKernelCost = 2000;

const Assign* array_assign(const Statement& statement) {
  const auto* assign = statement.as<Assign>();
  return assign && !assign->domain.empty() ? assign : nullptr;
}

/// A scatter runs an element at a time, and would hold a whole kernel to that.
bool is_scatter(const Assign& assign) {
  return std::ranges::any_of(assign.store().target->operands, [](const Expr& index) {
    return std::ranges::any_of(index->loads, [](const Node* load) { return load->axes != 0; });
  });
}

/// Turns `y[i] = t[roll(i)]` into `y[unroll(i)] = t[i]`, which can fuse with the definition of `t`.
void scatter_rolled_copy(Assign& assign, const Block& block, const UseDef& use_def) {
  auto& [target, mode, value] = assign.store();
  if (value->op != Op::Load || value->guarded || !is_whole(target, assign.domain)) return;
  const Usage& source = use_def[value->buffer];
  if (!source.is_temporary() || source.home != &block || source.reads != 1) return;
  const auto inverse = invert(value, assign.domain);
  if (!inverse || !is_constant(inverse->is_reached, 1)) return;
  assign.domain = whole_domain(value->buffer);
  target = substitute_axes(target, inverse->axes);
  value = each(value->buffer);
}

/// Whether the store meets the kernel's other stores only at equal points.
bool is_private(const Store& store, const std::vector<const Statement*>& members) {
  const Domain& domain = members[0]->as<Assign>()->domain;
  return is_injective(store.target, domain) &&
         std::ranges::all_of(members, [&](const Statement* s) {
           const Expr& other = s->as<Assign>()->store().target;
           return other->buffer != store.buffer() || other == store.target ||
                  are_disjoint(other, domain, store.target, domain);
         });
}

Statement merge(const std::vector<const Statement*>& members) {
  Assign kernel{members[0]->as<Assign>()->domain};
  ExprMap<size_t> stored;
  BufferSet written;
  auto current = [&](const Expr& e) {
    return replace_loads(
        e, [&](const Buffer& b) { return written.contains(b); },
        [&](const Expr& read) {
          const auto found = stored.find(load(read->buffer, read->operands));
          return found == stored.end() ? read : kernel.stores[found->second].value;
        });
  };
  for (const Statement* member : members) {
    Store store = member->as<Assign>()->store();
    store.value = current(store.value);
    if (!std::ranges::count(kernel.fused_lines, member->source))
      kernel.fused_lines.push_back(member->source);
    if (!is_private(store, members)) {
      kernel.stores.push_back(std::move(store));
      continue;
    }
    if (store.mode != Mode::Set) {
      store.value = apply(combiner(store.mode), {current(store.target), store.value});
      store.mode = Mode::Set;
    }
    written.insert(store.buffer());
    const auto [slot, is_new] =
        stored.try_emplace(load(store.buffer(), store.target->operands), kernel.stores.size());
    if (is_new) kernel.stores.emplace_back();
    kernel.stores[slot->second] = std::move(store);
  }
  return {std::move(kernel), members[0]->source};
}

/// List scheduling. Small statements go first, so that as many as possible of the large ones that
/// wait for them are ready together.
class Scheduler {
 public:
  explicit Scheduler(std::span<Statement> block)
      : block_(block),
        dependences_(find_dependences(block)),
        dependents_(block.size()),
        waiting_(block.size()),
        group_(block.size(), kNone) {
    for (size_t p = 0; p < block.size(); ++p) {
      for (const Dependence& dependence : dependences_[p]) dependents_[dependence.on].push_back(p);
      waiting_[p] = dependences_[p].size();
      if (waiting_[p] == 0) ready_.insert(key(p));
    }
  }

  void emit(Block& out) {
    while (!ready_.empty()) {
      const size_t first = ready_.begin()->second;
      place(first, first);
      const Assign* assign = array_assign(block_[first]);
      if (!assign || is_scatter(*assign)) {
        out.push_back(std::move(block_[first]));
        continue;
      }
      std::vector<const Statement*> members{&block_[first]};
      int64_t total = cost({assign->store().value});
      while (const auto next = total < kMaxKernelCost ? next_member(first) : std::nullopt) {
        place(*next, first);
        members.push_back(&block_[*next]);
        total += 1 + cost({block_[*next].as<Assign>()->store().value});
      }
      out.push_back(merge(members));
    }
  }

 private:
  static constexpr size_t kNone = ~size_t{0};

  [[nodiscard]] std::pair<int64_t, size_t> key(size_t p) const {
    const Assign* assign = array_assign(block_[p]);
    return {assign ? point_count(assign->domain) : 0, p};
  }

  void place(size_t p, size_t group) {
    ready_.erase(key(p));
    group_[p] = group;
    for (size_t dependent : dependents_[p]) {
      if (--waiting_[dependent] == 0) ready_.insert(key(dependent));
    }
  }

  [[nodiscard]] std::optional<size_t> next_member(size_t group) const {
    const int64_t points = key(group).first;
    for (auto at = ready_.lower_bound({points, 0}); at != ready_.end() && at->first == points;
         ++at) {
      const Assign& assign = *block_[at->second].as<Assign>();
      auto allows = [&](const Dependence& d) { return d.is_pointwise || group_[d.on] != group; };
      if (assign.domain == block_[group].as<Assign>()->domain && !is_scatter(assign) &&
          std::ranges::all_of(dependences_[at->second], allows)) {
        return at->second;
      }
    }
    return std::nullopt;
  }

  std::span<Statement> block_;
  std::vector<std::vector<Dependence>> dependences_;
  std::vector<std::vector<size_t>> dependents_;
  std::vector<size_t> waiting_, group_;
  std::set<std::pair<int64_t, size_t>> ready_;
};

}  // namespace

void fuse(Function& function) {
  const UseDef use_def(function);
  for_each_block_upward(function, [&](Block& block) {
    if (std::ranges::count_if(block, array_assign) < 2) return;
    for (Statement& statement : block) {
      if (array_assign(statement)) scatter_rolled_copy(*statement.as<Assign>(), block, use_def);
    }
    Block scheduled;
    for (size_t begin = 0; begin < block.size(); begin += kWindow) {
      Scheduler(std::span(block).subspan(begin, std::min(kWindow, block.size() - begin)))
          .emit(scheduled);
    }
    block = std::move(scheduled);
  });
}

}  // namespace pyad::passes
