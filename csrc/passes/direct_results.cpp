#include "passes/direct_results.h"

#include "ir/access.h"
#include "ir/contraction.h"
#include "ir/walk.h"
#include "passes/polling.h"

namespace pyad::passes {
namespace {

using namespace ir;

constexpr int64_t kAfterTheRun = std::numeric_limits<int64_t>::max();

/// A sweep of memory that is not aligned to cache lines loses up to a tenth of what a copy costs.
constexpr double kMostDirectSweeps = 10;

/// Moves are followed trip by trip, through nests of loops that have at most this many in all.
constexpr int64_t kMostFollowedTrips = 16;

/// The memory that one buffer starts a run with.
struct MemoryHistory {
  Buffer origin;
  int64_t first_write = kAfterTheRun;
  const Assign* first_writer = nullptr;  ///< if that is one of an entry's own statements
  Buffer first_target;                   ///< the buffer that holds it then
  double swept_points = 0;
  bool is_lost = false;  ///< only a run can tell which buffer holds it
};

bool has_move(const Statement& statement) {
  bool found = false;
  for_each_nested(statement, [&](const Statement& s) { found |= s.as<Move>() != nullptr; });
  return found;
}

bool can_stop_the_run(const Statement& statement) {
  const auto* call = statement.as<Call>();
  return statement.as<Check>() || statement.as<Reserve>() || (call && call->routine->can_fail);
}

/// The inputs that the kernel reads only at the element of `target` that it sets.
BufferSet pointwise_inputs(const Assign& kernel, const Buffer& target) {
  for (const Store& store : kernel.stores) {
    if (store.buffer() == target &&
        (store.mode != Mode::Set || !is_whole(store.target, kernel.domain)))
      return {};
  }
  BufferSet inputs, read_elsewhere;
  for_each_load(Statement{kernel}, [&](const Node* read) {
    const Buffer& buffer = read->buffer;
    if (buffer->role != Role::Input || buffer->dtype != target->dtype) return;
    (is_whole(Expr(read), kernel.domain) ? inputs : read_elsewhere).insert(buffer);
  });
  for (const Buffer& buffer : read_elsewhere) inputs.erase(buffer);
  return inputs;
}

/// Follows the memory of every array through a run. Time is counted in the entries' own statements.
class MemoryTracker {
 public:
  explicit MemoryTracker(const Function& function) {
    for (const Block& entry : function.entries) {
      spent_fuel_ = 0;
      for (const Statement& statement : entry) {
        ++now_;
        outermost_ = &statement;
        visit(statement, 1, 1);
      }
    }
  }

  /// The memory that the buffer holds at present.
  MemoryHistory& held_by(const Buffer& buffer) {
    return histories_.try_emplace(buffer, buffer).first->second;
  }

  int64_t last_failure = 0;
  bool draws_warnings = false;
  BufferMap<int64_t> last_reads;

 private:
  /// This visit stands for at most `runs` runs. It is one of `visits` that each stand for exactly
  /// one, unless that is 0.
  void visit(const Statement& statement, double runs, int64_t visits) {
    if (can_stop_the_run(statement)) last_failure = now_;
    if (const auto* move = statement.as<Move>()) {
      MemoryHistory &to = held_by(move->to), &from = held_by(move->from);
      visits ? std::swap(to, from) : void(to.is_lost = from.is_lost = true);
      return;
    }
    note_accesses(statement, runs);
    if (const auto* loop = statement.as<Loop>())
      return visit_loop(*loop, runs, has_move(statement) ? visits : 0);
    for_each_block(statement, [&](const Block& block) {
      for (const Statement& inner : block) visit(inner, runs, 0);
    });
  }

  void visit_loop(const Loop& loop, double runs, int64_t visits) {
    const double trips = runs * static_cast<double>(loop.index->bounds.length());
    if (polls(loop) && (spent_fuel_ += trips * static_cast<double>(fuel_for(loop.body))) > kFuel)
      last_failure = now_;
    const bool is_counted = loop.count && loop.count->op == Op::Constant && !loop.running;
    const int64_t count = is_counted ? loop.count->bits : 0;
    if (!visits || count < 1 || count > kMostFollowedTrips / visits) {
      for (const Statement& inner : loop.body) visit(inner, trips, 0);
      return;
    }
    for (int64_t trip = 0; trip < count; ++trip) {
      for (const Statement& inner : loop.body) visit(inner, runs, visits * count);
    }
  }

  void note_accesses(const Statement& statement, double runs) {
    const auto* assign = statement.as<Assign>();
    const auto* call = statement.as<Call>();
    const bool is_kernel = assign && !assign->domain.empty();
    draws_warnings |= call && !call->routine->warning.empty();

    BufferSet swept;
    for_each_read(statement, [&](const Buffer& buffer) {
      if (buffer->rank() == 0) return;
      if (buffer->role != Role::Input) return void(swept.insert(buffer));
      // LLVM is told that no store changes an input, and so may put off a scalar read of one.
      last_reads[buffer] = std::max(last_reads[buffer], is_kernel || call ? now_ : kAfterTheRun);
    });
    for_each_write(statement, [&](const Buffer& buffer) {
      if (buffer->rank() == 0) return;
      swept.insert(buffer);
      if (MemoryHistory& memory = held_by(buffer); memory.first_write == kAfterTheRun) {
        memory.first_write = now_;
        memory.first_writer = is_kernel && &statement == outermost_ ? assign : nullptr;
        memory.first_target = buffer;
      }
    });
    if (!is_kernel) return;
    // Most points of a tiled product touch only registers and its panel.
    const bool is_tiled = as_tiled_product(*assign).has_value();
    for (const Buffer& buffer : swept) {
      const int64_t points = point_count(assign->domain);
      held_by(buffer).swept_points +=
          runs * static_cast<double>(is_tiled ? std::min(points, buffer->size()) : points);
    }
  }

  BufferMap<MemoryHistory> histories_;
  const Statement* outermost_ = nullptr;
  int64_t now_ = 0;
  double spent_fuel_ = 0;
};

}  // namespace

DirectResults::DirectResults(const Function& function, int64_t least_bytes)
    : results_(function.results.size()) {
  const auto is_large = [&](const Buffer& buffer) {
    return buffer->rank() > 0 && buffer->bytes() > 0 && buffer->bytes() >= least_bytes;
  };
  if (std::ranges::none_of(function.results, is_large)) return;
  MemoryTracker tracker(function);
  // To judge a warning the call runs again, and the warning may then be raised.
  if (tracker.draws_warnings) return;
  last_reads_ = std::move(tracker.last_reads);

  BufferSet seen;
  for (size_t k = 0; k < results_.size(); ++k) {
    const Buffer& buffer = function.results[k];
    if (!is_large(buffer) || !seen.insert(buffer).second) continue;
    const MemoryHistory& memory = tracker.held_by(buffer);
    if (memory.is_lost || memory.first_write == kAfterTheRun ||
        memory.swept_points > kMostDirectSweeps * static_cast<double>(buffer->size()))
      continue;
    DirectResult& result =
        results_[k] = {.origin = memory.origin,
                       .is_written_late = memory.first_write > tracker.last_failure,
                       .first_write = memory.first_write};
    if (!result.is_written_late || !memory.first_writer) continue;
    result.pointwise_inputs = pointwise_inputs(*memory.first_writer, memory.first_target);
    for (const Buffer& input : result.pointwise_inputs) {
      if (can_replace(result, input))
        aliases_[memory.first_target].insert({input, memory.first_target});
    }
  }
}

bool DirectResults::can_replace(const DirectResult& result, const Buffer& input) const {
  const auto read = last_reads_.find(input);
  if (read == last_reads_.end() || read->second < result.first_write) return true;
  return read->second == result.first_write && result.pointwise_inputs.contains(input);
}

BufferSet DirectResults::aliases_in(const Assign& kernel) const {
  BufferSet aliases;
  for (const Store& store : kernel.stores) {
    if (const auto found = aliases_.find(store.buffer()); found != aliases_.end())
      aliases.insert(found->second.begin(), found->second.end());
  }
  return aliases;
}

}  // namespace pyad::passes
