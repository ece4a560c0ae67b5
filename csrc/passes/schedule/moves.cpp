#include "passes/schedule/moves.h"

#include "ir/access.h"
#include "ir/liveness.h"
#include "ir/use_def.h"
#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

class Coalescer {
 public:
  Coalescer(Block& block, const UseDef& use_def) : block_(block), use_def_(use_def) {
    for (size_t p = 0; p < block.size(); ++p) {
      for_each_nested_buffer(block[p], [&](const Buffer& buffer) {
        if (buffer->rank() > 0) uses_[buffer].insert(p);
      });
    }
  }

  void run() {
    for (size_t p = 0; p < block_.size(); ++p) {
      const auto* found = block_[p].as<Move>();
      if (!found) continue;
      const Move move{name_of(found->to), name_of(found->from)};
      if (move.to == move.from) continue;
      if (can_stay_in_source(move, p)) {
        replace(move.to, move.from);
      } else if (can_write_in_place(move, p)) {
        replace(move.from, move.to);
      }
    }
    for (auto& [old, name] : names_) name = name_of(name);
    for (Statement& statement : block_) rename(statement, names_);
    std::erase_if(block_, [](const Statement& s) {
      return s.as<Move>() && s.as<Move>()->to == s.as<Move>()->from;
    });
  }

 private:
  /// What has replaced the buffer so far. The statements are renamed only at the end.
  Buffer name_of(const Buffer& buffer) {
    Buffer name = buffer;
    for (auto at = names_.find(name); at != names_.end(); at = names_.find(name)) name = at->second;
    for (Buffer link = buffer; link != name;) link = std::exchange(names_.at(link), name);
    return name;
  }

  [[nodiscard]] bool is_local(const Buffer& buffer) const {
    return use_def_[buffer].is_scoped && use_def_[buffer].home == &block_;
  }

  [[nodiscard]] bool is_used_between(const Buffer& buffer, size_t after, size_t before) {
    const auto next = uses_[buffer].upper_bound(after);
    return next != uses_[buffer].end() && *next < before;
  }

  /// The buffers that the Assign at `p` reads other than at the present point.
  const BufferSet& read_elsewhere(size_t p) {
    const auto [known, is_new] = read_elsewhere_.try_emplace(p);
    BufferSet& buffers = known->second;
    if (!is_new) return buffers;
    for_each_load(block_[p], [&](const Node* read) {
      if (!is_whole(Expr(read), block_[p].as<Assign>()->domain)) buffers.insert(read->buffer);
    });
    return buffers;
  }

  /// Whether the source could have been the destination from its first write.
  bool can_write_in_place(const Move& move, size_t p) {
    if (!is_local(move.from) || *uses_[move.from].rbegin() != p) return false;
    const size_t first = *uses_[move.from].begin();
    if (is_used_between(move.to, first, p)) return false;
    if (!uses_[move.to].contains(first) || block_[first].as<Move>()) return true;
    const auto* assign = block_[first].as<Assign>();
    if (!assign) return false;
    bool is_pointwise = std::ranges::all_of(assign->stores, [&](const Store& store) {
      const Buffer target = name_of(store.buffer());
      return target != move.to && (target != move.from || is_whole(store.target, assign->domain));
    });
    for (const Buffer& buffer : read_elsewhere(first)) is_pointwise &= name_of(buffer) != move.to;
    return is_pointwise;
  }

  /// Whether the source stays unused for as long as the destination lives.
  bool can_stay_in_source(const Move& move, size_t p) {
    if (!is_local(move.to) || *uses_[move.to].begin() != p) return false;
    const size_t last = *uses_[move.to].rbegin();
    const auto* back = block_[last].as<Move>();
    return !is_used_between(move.from, p, last + !(back && name_of(back->to) == move.from));
  }

  void replace(const Buffer& old, const Buffer& by) {
    names_[old] = by;
    std::set<size_t> fewer = std::exchange(uses_[old], {});
    if (fewer.size() > uses_[by].size()) std::swap(fewer, uses_[by]);
    uses_[by].merge(fewer);
  }

  Block& block_;
  const UseDef& use_def_;
  BufferMap<std::set<size_t>> uses_;
  BufferMap<Buffer> names_;
  std::unordered_map<size_t, BufferSet> read_elsewhere_;
};

/// Pairs each new array of a kernel with one like it that the kernel reads only at the present
/// point, and that is dead once it has run.
std::vector<Move> dying_twins(const Statement& kernel, const IsLive& is_live) {
  const Assign& assign = *kernel.as<Assign>();
  std::vector<Buffer> dying;
  BufferSet read, barred;
  for_each_write(kernel, [&](const Buffer& buffer) { barred.insert(buffer); });
  for_each_load(kernel, [&](const Node* load) {
    const Buffer& buffer = load->buffer;
    if (read.insert(buffer).second && buffer->role == Role::Local && !is_live(buffer))
      dying.push_back(buffer);
    if (!is_whole(Expr(load), assign.domain)) barred.insert(buffer);
  });
  std::erase_if(dying, [&](const Buffer& buffer) { return barred.contains(buffer); });

  std::vector<Move> moves;
  for (const Store& store : assign.stores) {
    const Buffer& fresh = store.buffer();
    if (fresh->role != Role::Local || store.mode != Mode::Set ||
        !is_whole(store.target, assign.domain))
      continue;
    const auto twin = std::ranges::find_if(dying, [&](const Buffer& b) {
      return b->shape == fresh->shape && b->dtype == fresh->dtype && b->relaxed == fresh->relaxed;
    });
    if (twin == dying.end() || !read.insert(fresh).second) continue;
    moves.push_back({fresh, *twin});
    dying.erase(twin);
  }
  return moves;
}

}  // namespace

void reuse_dying_operands(Function& function) {
  // The sweep moves statements as it removes others, but their stores stay where they are.
  std::unordered_map<const Store*, std::vector<Move>> moves;
  remove_dead_code(function, [&](Statement& statement, const IsLive& is_live) {
    const auto* assign = statement.as<Assign>();
    if (assign && !assign->domain.empty())
      moves[assign->stores.data()] = dying_twins(statement, is_live);
  });
  for_each_block_upward(function, [&](Block& block) {
    for (Statement& statement : std::exchange(block, {})) {
      const auto* assign = statement.as<Assign>();
      if (const auto found = assign ? moves.find(assign->stores.data()) : moves.end();
          found != moves.end()) {
        BufferMap<Buffer> names;
        for (const Move& move : found->second) {
          names[move.from] = move.to;
          block.push_back({move, statement.source});
        }
        rename(statement, names);
      }
      block.push_back(std::move(statement));
    }
  });
}

void convert_moves(Function& function) {
  remove_dead_code(function, [](Statement& statement, const IsLive& is_live) {
    const Buffer source = copy_source(statement);
    if (!source || source->rank() == 0 || source->role != Role::Local || is_live(source)) return;
    const Buffer target = statement.as<Assign>()->store().buffer();
    if (target->role == Role::Local) statement.kind = Move{target, source};
  });
}

void coalesce_moves(Function& function) {
  const UseDef use_def(function);
  for_each_block_upward(function, [&](Block& block) {
    if (std::ranges::any_of(block, [](const Statement& s) { return s.as<Move>(); })) {
      Coalescer(block, use_def).run();
    }
  });
}

}  // namespace pyad::passes
