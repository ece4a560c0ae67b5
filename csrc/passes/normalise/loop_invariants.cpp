#include "passes/normalise/loop_invariants.h"

#include <ranges>
#include <unordered_set>

#include "ir/access.h"
#include "ir/use_def.h"
#include "ir/walk.h"
#include "passes/normalise/trip_accesses.h"

namespace pyad::passes {
namespace {

using namespace ir;

/// What an element must cost to be worth reading from memory: a division, or more.
constexpr int64_t kMinHoistedCost = 12;

bool is_harmless_call(const Statement& statement) {
  const auto* call = statement.as<Call>();
  return call && call->routine->is_observer && !call->routine->can_fail && !has_effect(statement);
}

bool is_costly_array(const Statement& statement) {
  const auto* assign = statement.as<Assign>();
  if (!assign || assign->domain.empty()) return false;
  const auto& [target, mode, value] = assign->store();
  const int64_t terms = point_count(assign->domain) / std::max<int64_t>(target->buffer->size(), 1);
  return terms * cost({value}) >= kMinHoistedCost;
}

/// Whether the statement needs no check or branch before it to stay inside its buffers.
bool is_always_in_bounds(const Statement& statement) {
  const auto* assign = statement.as<Assign>();
  if (!assign || !is_static(assign->domain)) return false;
  bool is_inside = true;
  auto test = [&](const Node* access) {
    is_inside &= access->loads.size() == 1 && stays_inside(Expr(access), assign->domain);
  };
  for_each_load(statement, test);
  test(assign->store().target.get());
  return is_inside;
}

class InvariantHoister {
 public:
  explicit InvariantHoister(const Function& function) : use_def_(function) {}

  /// Takes the invariants out of a loop, with what they read, and adds them to `before`.
  void hoist(Statement& loop, Block& before) {
    std::vector<Step> steps;
    list_steps(loop.as<Loop>()->body, steps);
    const std::unordered_set<const Statement*> worth_moving = find_worth_moving(steps, loop);
    if (worth_moving.empty()) return;
    const BufferSet variant = find_variant(steps, loop.as<Loop>()->index);

    BufferSet needed, written_later;
    std::unordered_set<const Statement*> moved;
    for (const auto& [statement, block] : steps | std::views::reverse) {
      bool is_wanted = worth_moving.contains(statement), varies = false;
      for_each_nested_write(*statement, [&](const Buffer& buffer) {
        // A later store that stayed behind would add to the buffer on every trip.
        const bool is_last = statement->as<If>() || written_later.insert(buffer).second;
        is_wanted = (is_wanted && is_last) || needed.contains(buffer);
        varies |= variant.contains(buffer);
      });
      if (!is_wanted || varies) continue;
      moved.insert(statement);
      for_each_nested_buffer(*statement, [&](const Buffer& buffer) { needed.insert(buffer); });
    }
    for (const auto& [statement, block] : steps) {
      if (!moved.contains(statement)) continue;
      for_each_write(*statement, [&](const Buffer& buffer) { hoisted_.insert(buffer); });
      before.push_back(*statement);
    }
    erase(loop.as<Loop>()->body, moved);
  }

 private:
  struct Step {
    const Statement* statement;
    const Block* block;
  };

  /// The statements of one trip, with those of each branch in its place.
  static void list_steps(const Block& block, std::vector<Step>& steps) {
    for (const Statement& statement : block) {
      steps.push_back({&statement, &block});
      if (statement.as<If>())
        for_each_block(statement, [&](const Block& arm) { list_steps(arm, steps); });
    }
  }

  /// The steps that should leave the loop, if they turn out to be invariant.
  static std::unordered_set<const Statement*> find_worth_moving(const std::vector<Step>& steps,
                                                                const Statement& loop_statement) {
    struct Sources {
      int64_t largest = 0;
      /// Whether they include a sum that the loop may never reach. Its cotangent would then be
      /// zero, and the adjoint of a `product` has no strong zero.
      bool has_unsure_sum = false;
    };
    const Loop& loop = *loop_statement.as<Loop>();
    const bool has_trips = !loop.running && loop.count->bounds.low > 0;
    BufferMap<Sources> sources;
    std::unordered_set<const Statement*> found;
    for (const auto& [statement, block] : steps) {
      if (is_harmless_call(*statement)) found.insert(statement);
      const auto* assign = statement->as<Assign>();
      if (!assign) continue;
      const Buffer& target = assign->store().buffer();
      Sources& own = sources[target];
      own.has_unsure_sum |=
          assign->store().mode == Mode::Add && !(has_trips && block == &loop.body);
      for_each_read(*statement, [&](const Buffer& read) {
        const Sources theirs = sources.contains(read) ? sources.at(read) : Sources{read->size()};
        own = {std::max(own.largest, theirs.largest), own.has_unsure_sum || theirs.has_unsure_sum};
      });
      if (!own.has_unsure_sum && may_hold(1, target->size(), own.largest) &&
          is_costly_array(*statement)) {
        found.insert(statement);
      }
    }
    return found;
  }

  static void erase(Block& block, const std::unordered_set<const Statement*>& moved) {
    for (Statement& statement : std::exchange(block, {})) {
      if (moved.contains(&statement)) continue;
      if (statement.as<If>()) for_each_block(statement, [&](Block& arm) { erase(arm, moved); });
      block.push_back(std::move(statement));
    }
  }

  /// The buffers that the loop writes, but for those that every reader finds the same on each trip.
  [[nodiscard]] BufferSet find_variant(const std::vector<Step>& steps,
                                       const Buffer& counter) const {
    auto for_each_own_write = [](const Statement& statement, auto&& f) {
      if (!statement.as<If>()) for_each_nested_write(statement, f);
    };
    BufferMap<size_t> last_write;
    for (size_t p = 0; p < steps.size(); ++p)
      for_each_own_write(*steps[p].statement, [&](const Buffer& b) { last_write[b] = p; });

    BufferSet variant{counter};
    for (size_t p = 0; p < steps.size(); ++p) {
      const auto [statement, block] = steps[p];
      bool varies = !is_harmless_call(*statement) && !is_always_in_bounds(*statement);
      auto note_read = [&](const Buffer& buffer) {
        const auto written = last_write.find(buffer);
        if (written != last_write.end() && written->second >= p) variant.insert(buffer);
        varies |= variant.contains(buffer);
      };
      for_each_read(*statement, note_read);
      if (statement->as<Loop>())
        for_each_nested(*statement, [&](const Statement& s) { for_each_read(s, note_read); });
      for_each_own_write(*statement, [&](const Buffer& buffer) {
        varies |= variant.contains(buffer) || !is_local_to(buffer, block) ||
                  (statement->as<Call>() && last_write[buffer] > p);
      });
      if (varies) for_each_own_write(*statement, [&](const Buffer& b) { variant.insert(b); });
    }
    return variant;
  }

  [[nodiscard]] bool is_local_to(const Buffer& buffer, const Block* block) const {
    return hoisted_.contains(buffer) ||
           (use_def_[buffer].is_scoped && use_def_[buffer].home == block);
  }

  const UseDef use_def_;
  BufferSet hoisted_;  ///< from an inner loop, and so local to the block around it
};

}  // namespace

void hoist_loop_invariants(Function& function) {
  bool has_loop = false;
  for_each_statement(function, [&](const Statement& s) { has_loop |= s.as<Loop>() != nullptr; });
  if (!has_loop) return;
  InvariantHoister hoister(function);
  for_each_block_upward(function, [&](Block& block) {
    std::vector<Block> before(block.size());
    for (size_t p = 0; p < block.size(); ++p) {
      if (block[p].as<Loop>()) hoister.hoist(block[p], before[p]);
    }
    if (std::ranges::all_of(before, &Block::empty)) return;
    Block statements = std::exchange(block, {});
    for (size_t p = 0; p < statements.size(); ++p) {
      append(block, std::move(before[p]));
      block.push_back(std::move(statements[p]));
    }
  });
}

}  // namespace pyad::passes
