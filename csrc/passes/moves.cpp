#include "passes/moves.h"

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
      for_each_nested_buffer(block[p], [&](const Buffer& buffer) { uses_[buffer].insert(p); });
    }
  }

  void run() {
    for (size_t p = 0; p < block_.size(); ++p) {
      if (const auto* found = block_[p].as<Move>(); found && found->to != found->from) {
        const Move move = *found;
        // In this order, a long chain of moves has each link renamed once.
        if (can_stay_in_source(move, p)) {
          replace(move.to, move.from);
        } else if (can_write_in_place(move, p)) {
          replace(move.from, move.to);
        }
      }
    }
    std::erase_if(block_, [](const Statement& s) {
      return s.as<Move>() && s.as<Move>()->to == s.as<Move>()->from;
    });
  }

 private:
  [[nodiscard]] bool is_local(const Buffer& buffer) const {
    return use_def_[buffer].is_scoped && use_def_[buffer].home == &block_;
  }

  [[nodiscard]] bool is_used_between(const Buffer& buffer, size_t after, size_t before) {
    const auto next = uses_[buffer].upper_bound(after);
    return next != uses_[buffer].end() && *next < before;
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
      return store.buffer() != move.to &&
             (store.buffer() != move.from || is_whole(store.target, assign->domain));
    });
    for_each_load(block_[first], [&](const Node* read) {
      is_pointwise &= read->buffer != move.to || is_whole(Expr(read), assign->domain);
    });
    return is_pointwise;
  }

  /// Whether the source stays unused for as long as the destination lives.
  bool can_stay_in_source(const Move& move, size_t p) {
    if (!is_local(move.to) || *uses_[move.to].begin() != p) return false;
    const size_t last = *uses_[move.to].rbegin();
    const auto* back = block_[last].as<Move>();
    return !is_used_between(move.from, p, last + !(back && back->to == move.from));
  }

  void replace(const Buffer& old, const Buffer& by) {
    for (size_t p : std::exchange(uses_[old], {})) {
      rename(block_[p], {{old, by}});
      uses_[by].insert(p);
    }
  }

  Block& block_;
  const UseDef& use_def_;
  BufferMap<std::set<size_t>> uses_;
};

/// An array that the kernel reads only at the present point, and that is dead once it has run.
Buffer dying_twin(const Buffer& model, const Statement& kernel, const IsLive& is_live) {
  const Assign& assign = *kernel.as<Assign>();
  std::vector<Buffer> candidates;
  BufferSet barred;
  for_each_write(kernel, [&](const Buffer& buffer) { barred.insert(buffer); });
  for_each_load(kernel, [&](const Node* read) {
    const Buffer& buffer = read->buffer;
    const bool is_twin = buffer->role == Role::Local && buffer->shape == model->shape &&
                         buffer->dtype == model->dtype && buffer->relaxed == model->relaxed;
    if (is_twin && is_whole(Expr(read), assign.domain) && !is_live(buffer)) {
      candidates.push_back(buffer);
    } else {
      barred.insert(buffer);
    }
  });
  const auto found =
      std::ranges::find_if(candidates, [&](const Buffer& b) { return !barred.contains(b); });
  return found == candidates.end() ? Buffer() : *found;
}

}  // namespace

void reuse_dying_operands(Function& function) {
  remove_dead_code(function);  // so that the sweep below moves no statement
  std::unordered_map<const Statement*, Block> moves;
  remove_dead_code(function, [&](Statement& statement, const IsLive& is_live) {
    const auto* assign = statement.as<Assign>();
    if (!assign || assign->domain.empty()) return;
    Statement kernel = statement;
    for (const Store& store : assign->stores) {
      bool is_fresh = store.buffer()->role == Role::Local && store.mode == Mode::Set &&
                      is_whole(store.target, assign->domain);
      for_each_read(kernel, [&](const Buffer& read) { is_fresh &= read != store.buffer(); });
      if (const Buffer twin = is_fresh ? dying_twin(store.buffer(), kernel, is_live) : Buffer()) {
        rename(kernel, {{twin, store.buffer()}});
        moves[&statement].push_back({Move{store.buffer(), twin}, statement.source});
      }
    }
    if (moves.contains(&statement)) moves[&statement].push_back(std::move(kernel));
  });
  for_each_block_upward(function, [&](Block& block) {
    Block out;
    for (Statement& statement : block) {
      auto replacement = moves.extract(&statement);
      if (replacement) {
        append(out, std::move(replacement.mapped()));
      } else {
        out.push_back(std::move(statement));
      }
    }
    block = std::move(out);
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
