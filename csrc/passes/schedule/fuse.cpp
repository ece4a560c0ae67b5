#include "passes/schedule/fuse.h"

#include <numeric>
#include <unordered_set>

#include "ir/access.h"
#include "ir/contraction.h"
#include "ir/dependence.h"
#include "ir/use_def.h"
#include "ir/walk.h"
#include "passes/schedule/fused_lines.h"

namespace pyad::passes {
namespace {

using namespace ir;

constexpr size_t kWindow = 1500;  ///< statements scheduled together, which bounds the analysis

/// How large a kernel is: its arithmetic, and the arrays that it sweeps in memory. A processor
/// prefetches only so many of those at once.
struct KernelSize {
  int64_t cost;
  size_t streams;
};

constexpr KernelSize kLargestKernel{.cost = 2000, .streams = 48};
/// What has to be cut is cut small: in a tile, a cut costs little.
constexpr KernelSize kLargestPiece{.cost = 600, .streams = 20};

/// Statements that one loop could run, in this order.
using Members = std::span<const Statement* const>;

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

bool runs_alone(const Assign& assign) { return is_scatter(assign) || as_tiled_product(assign); }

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
bool is_private(const Store& store, Members members) {
  const Domain& domain = members[0]->as<Assign>()->domain;
  return is_injective(store.target, domain) &&
         std::ranges::all_of(members, [&](const Statement* s) {
           const Expr& other = s->as<Assign>()->store().target;
           return other->buffer != store.buffer() || other == store.target ||
                  are_disjoint(other, domain, store.target, domain);
         });
}

Statement merge(Members members) {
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
    add_lines(kernel, *member);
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

/// The temporaries that only these members use. Within a kernel, they take no memory.
BufferSet internal_to(Members members, const UseDef& use_def) {
  BufferMap<int> unseen_reads;
  BufferSet internal;
  for (const Statement* member : members) {
    BufferSet read;
    for_each_read(*member, [&](const Buffer& buffer) {
      if (read.insert(buffer).second && --unseen_reads[buffer] == 0) internal.insert(buffer);
    });
    const Buffer& target = member->as<Assign>()->store().buffer();
    if (use_def[target].is_temporary()) unseen_reads[target] = use_def[target].reads;
  }
  return internal;
}

/// How many of the first members a kernel of this size has room for: at least one.
size_t count_that_fits(Members members, const BufferSet& internal, KernelSize most) {
  std::unordered_set<const Node*> computed;
  BufferSet streams;
  int64_t total = 0;
  for (size_t p = 0; p < members.size(); ++p) {
    const Store& store = members[p]->as<Assign>()->store();
    for (const Expr& node : post_order({store.value, store.target})) {
      if (!computed.insert(node.get()).second) continue;
      total += own_cost(node);
      if (node->op == Op::Load && node->axes && !internal.contains(node->buffer))
        streams.insert(node->buffer);
    }
    if (p > 0 && (total > most.cost || streams.size() > most.streams)) return p;
  }
  return members.size();
}

/// For each member, how many arrays pass from those before it to itself or those after.
std::vector<int> cut_widths(Members members) {
  std::vector<int> widths(members.size() + 1);
  BufferMap<size_t> last_use;
  for (size_t p = 0; p < members.size(); ++p) {
    for_each_read(*members[p], [&](const Buffer& buffer) {
      const auto last = last_use.find(buffer);
      if (last == last_use.end()) return;
      ++widths[std::exchange(last->second, p) + 1];
      --widths[p + 1];
    });
    last_use[members[p]->as<Assign>()->store().buffer()] = p;
  }
  std::partial_sum(widths.begin(), widths.end(), widths.begin());
  return widths;
}

/// Makes kernels of bounded size, each ending where few values are alive.
void emit_kernels(Members members, const UseDef& use_def, Block& out) {
  const BufferSet internal = internal_to(members, use_def);
  if (count_that_fits(members, internal, kLargestKernel) == members.size())
    return out.push_back(merge(members));
  const std::vector<int> widths = cut_widths(members);
  for (size_t begin = 0, end; begin < members.size(); begin = end) {
    const size_t most = count_that_fits(members.subspan(begin), internal, kLargestPiece);
    end = begin + most;
    for (size_t p = end; end < members.size() && p > begin + most / 2; --p) {
      if (widths[p] < widths[end]) end = p;
    }
    out.push_back(merge(members.subspan(begin, end - begin)));
  }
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

  void emit(const UseDef& use_def, Block& out) {
    while (!ready_.empty()) {
      const size_t first = ready_.begin()->second;
      place(first, first);
      const Assign* assign = array_assign(block_[first]);
      if (!assign || runs_alone(*assign)) {
        out.push_back(std::move(block_[first]));
        continue;
      }
      std::vector<const Statement*> members{&block_[first]};
      while (const auto next = next_member(first)) {
        place(*next, first);
        members.push_back(&block_[*next]);
      }
      emit_kernels(members, use_def, out);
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
      if (assign.domain == block_[group].as<Assign>()->domain && !runs_alone(assign) &&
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
          .emit(use_def, scheduled);
    }
    block = std::move(scheduled);
  });
}

}  // namespace pyad::passes
