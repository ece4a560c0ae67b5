#include "autodiff/checkpoints.h"

#include "autodiff/revolve.h"
#include "ir/use_def.h"
#include "ir/walk.h"

namespace pyad::autodiff {
namespace {

using namespace ir;

/// The least memory is the least at this many repeats. With no bound, time would be quadratic.
constexpr int64_t kMostRepeats = 12;
/// The length that the least memory is planned for, in a loop of run-time length, and the length
/// that is guessed for an inner one.
constexpr int64_t kPlannedTrips = 1000, kTripsOfInnerLoop = 16;
/// Scalar code does one element where a kernel does a vector of them.
constexpr double kLanes = 8;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::optional<int64_t> known_trips(const Loop& loop) {
  return loop.running ? std::nullopt : constant_value<int64_t>(loop.count);
}

double guessed_trips(const Loop& loop) {
  return static_cast<double>(
      known_trips(loop).value_or(std::min(loop.index->bounds.length(), kTripsOfInnerLoop)));
}

/// Calls `f` on the loops of a block that no other loop of it holds.
void for_each_outer_loop(auto& block, auto&& f) {
  auto visit = [&](auto& self, auto& statements) -> void {
    for (auto& statement : statements) {
      if (statement.template as<Loop>()) {
        f(statement);
      } else {
        for_each_block(statement, [&](auto& inner) { self(self, inner); });
      }
    }
  };
  visit(visit, block);
}

/// Adds what a block saves and costs to `total`, and notes each of its loops by its counter.
void measure(const Block& block, TapedLoop& total, BufferMap<TapedLoop>& loops) {
  for (const Statement& statement : block) {
    if (const auto* assign = statement.as<Assign>()) {
      const auto points = static_cast<double>(point_count(assign->domain));
      const int64_t operations = cost(values_of(assign->stores)) + std::ssize(assign->stores);
      total.work += std::max(points, kLanes) * static_cast<double>(operations);
      for (const Store& store : assign->stores) {
        const Role role = store.buffer()->role;
        if (role == Role::Tape || role == Role::GrowingTape)
          total.bytes += points * static_cast<double>(size_of(store.buffer()->dtype));
      }
    } else if (const auto* loop = statement.as<Loop>()) {
      TapedLoop trip{loop->index, known_trips(*loop)};
      measure(loop->body, trip, loops);
      loops[loop->index] = trip;
      total.bytes += trip.bytes * guessed_trips(*loop);
      total.work += trip.work * std::max(guessed_trips(*loop), 1.0);
    } else if (statement.as<Call>()) {
      total.work = kInfinity;
    } else {
      for_each_block(statement, [&](const Block& inner) { measure(inner, total, loops); });
    }
  }
}

BufferMap<TapedLoop> measure(const Function& adjoint) {
  BufferMap<TapedLoop> loops;
  TapedLoop total;
  measure(adjoint.entries[0], total, loops);
  return loops;
}

bool holds_open_loop(const Loop& loop) {
  bool found = false;
  for_each_outer_loop(loop.body, [&](const Statement& inner) {
    found |= !known_trips(*inner.as<Loop>()) || holds_open_loop(*inner.as<Loop>());
  });
  return found;
}

/// The sizes that decide a loop's schedule.
struct Sizes {
  int64_t trips;  ///< or the most that there can be, if not `is_known`
  bool is_known;
  double tape, state;  ///< the bytes that a trip saves, and that a checkpoint holds

  /// The copy of the state on which segments run again counts too.
  [[nodiscard]] double bytes(const Schedule& s) const {
    return static_cast<double>(s.length) * tape + static_cast<double>(s.checkpoints + 1) * state;
  }

  [[nodiscard]] int64_t at_most_trips(double count) const {
    return static_cast<int64_t>(std::clamp(count, 1.0, static_cast<double>(trips)));
  }

  /// The least memory with a checkpoint for every segment: as much in those as in the tape.
  [[nodiscard]] Schedule once_more() const {
    const double best = std::sqrt(static_cast<double>(trips) * state / tape);
    const int64_t length = at_most_trips(std::round(best));
    return {length, divide_up(trips, length)};
  }

  [[nodiscard]] Schedule least() const {
    const int64_t planned = is_known ? trips : std::min(trips, kPlannedTrips);
    Schedule best;
    for (int64_t length = 1; length <= planned; length += divide_up(length, 4)) {
      Schedule s{length, 1};
      while (repeats(divide_up(planned, length), s.checkpoints) > kMostRepeats) ++s.checkpoints;
      if (!best.length || bytes(s) < bytes(best)) best = s;
    }
    return best;
  }

  /// The schedule within `budget` that recomputes least; failing that, the smallest.
  [[nodiscard]] Schedule within(double budget) const {
    if (bytes(once_more()) <= budget) return once_more();
    auto filled = [&](int64_t length) {
      const int64_t room = at_most_trips((budget - bytes({length, 0})) / state);
      return Schedule{length, std::min(room, divide_up(trips, length))};
    };
    Schedule best = least();
    if (!is_known) {
      // An even split reaches furthest with one repeat. Checkpoints count for more after that.
      for (double share : {0.5, 0.25, 0.0}) {
        const Schedule s = filled(at_most_trips(share * budget / tape));
        if (bytes(s) <= budget && s.checkpoints >= best.checkpoints) return s;
      }
      return best;
    }
    auto time = [&](const Schedule& s) {  // in trips, of which copying a state is about one
      const int64_t segments = divide_up(trips, s.length);
      return untaped_runs(segments, s.checkpoints) * static_cast<double>(s.length) +
             static_cast<double>(segments);
    };
    for (int64_t length = 1; length < trips; length += divide_up(length, 8)) {
      const Schedule s = filled(length);
      if (bytes(s) <= budget && time(s) < time(best)) best = s;
    }
    return best;
  }
};

/// The bytes that code leaves on the tape each time that it runs, and those that its reverse needs.
struct Footprint {
  double kept = 0, working = 0;

  [[nodiscard]] double total() const { return kept + working; }
};

/// Chooses the schedules of a function's loops.
class Scheduler {
 public:
  Scheduler(const Function& function, const Function& adjoint, const Checkpointing& options)
      : use_def_(function), loops_(measure(adjoint)), options_(options) {
    share(function.entries[0], static_cast<double>(*options.budget), true);
  }

  BufferMap<Schedule> schedules;

 private:
  [[nodiscard]] double tape_of_trip(const Loop& loop) const {
    const auto found = loops_.find(loop.index);
    return found == loops_.end() ? 0 : found->second.bytes;
  }

  /// What a checkpoint holds: the buffers that a trip reads and that an earlier one wrote.
  [[nodiscard]] double state_bytes(const Statement& loop) const {
    BufferSet read;
    for_each_nested(loop, [&](const Statement& s) {
      for_each_read(s, [&](const Buffer& buffer) { read.insert(buffer); });
    });
    double bytes = 8;
    for (const Buffer& buffer : use_def_.state_of(loop)) {
      if (read.contains(buffer) && buffer->role == Role::Local)
        bytes += static_cast<double>(buffer->bytes());
    }
    return bytes;
  }

  /// Gives each loop an equal part of the budget, and what small ones leave to the larger. Returns
  /// how that changes the block's footprint.
  Footprint share(const Block& block, double budget, bool is_top) {
    std::vector<std::pair<double, const Statement*>> loops;
    for_each_outer_loop(block, [&](const Statement& statement) {
      const Loop& loop = *statement.as<Loop>();
      const double tape = tape_of_trip(loop) * guessed_trips(loop);
      if (tape > 0) loops.emplace_back(known_trips(loop) ? tape : kInfinity, &statement);
    });
    std::ranges::stable_sort(loops, {}, [](const auto& loop) { return loop.first; });
    Footprint change;
    for (size_t k = 0; k < loops.size(); ++k) {
      const Loop& loop = *loops[k].second->as<Loop>();
      const double part = budget / static_cast<double>(loops.size() - k);
      const Footprint used = choose(*loops[k].second, part, is_top);
      budget = std::max(budget - used.total(), 0.0);
      change.kept += used.kept - tape_of_trip(loop) * guessed_trips(loop);
      change.working += used.working;
    }
    return change;
  }

  Footprint choose(const Statement& statement, double budget, bool is_top) {
    const Loop& loop = *statement.as<Loop>();
    Sizes sizes{known_trips(loop).value_or(loop.index->bounds.length()),
                known_trips(loop).has_value(), tape_of_trip(loop), state_bytes(statement)};
    if (options_.forced.length > 0) {
      schedules[loop.index] = options_.forced;
      return share(loop.body, 0, false);
    }
    if (!options_.only.empty()) return choose_for_speed(loop, sizes, budget);

    using enum Checkpointing::Open;
    const bool is_open_inside = holds_open_loop(loop);
    Footprint inside;
    if (sizes.tape > budget / 2 || (is_open_inside && options_.open_loops == All)) {
      // Repeats multiply, so inner loops aren't squeezed for less than a checkpoint of this one.
      inside = share(loop.body, std::max(budget / 2, sizes.state), false);
      sizes.tape = std::max(sizes.tape + inside.kept, 1.0);
    }
    const bool may_be_open = options_.open_loops == All || (is_top && options_.open_loops != None);
    if (!sizes.is_known && !may_be_open) return {sizes.tape * guessed_trips(loop), inside.working};

    const Schedule schedule = sizes.within(budget - inside.working + sizes.state);
    const Footprint split{is_top ? 0 : sizes.state, sizes.bytes(schedule) + inside.working};
    const Footprint taped{sizes.tape * static_cast<double>(sizes.trips), inside.working};
    const bool is_guess = is_open_inside && is_top && options_.open_loops == Outermost;
    if (!is_guess && taped.total() <= std::max(budget, split.total())) return taped;
    schedules[loop.index] = schedule;
    return split;
  }

  /// Leaves the loop alone unless it would touch far less memory.
  Footprint choose_for_speed(const Loop& loop, const Sizes& sizes, double budget) {
    const Schedule schedule = sizes.is_known ? sizes.once_more() : sizes.within(budget);
    const bool pays =
        sizes.is_known ? 4 * sizes.bytes(schedule) < sizes.tape * static_cast<double>(sizes.trips)
                       : 32 * std::max(sizes.state, sizes.tape) < budget;
    if (!pays || !options_.only.contains(loop.index)) return {};
    schedules[loop.index] = schedule;
    return {0, sizes.bytes(schedule)};
  }

  const UseDef use_def_;
  const BufferMap<TapedLoop> loops_;
  const Checkpointing& options_;
};

/// Emits a loop over segments, each a rerun loop of some of the trips of `loop`.
void segment(Loop loop, const Schedule& schedule, const SourceLine& source, Block& out) {
  const int64_t length = std::min(schedule.length, loop.index->bounds.length());
  const int64_t most = divide_up(loop.index->bounds.length(), length);
  const Buffer outer = loop_index(most), inner = loop_index(length);
  if (loop.count && loop.count->op != Op::Constant) {  // it is read once, and each segment needs it
    const Buffer count({.name = "count", .dtype = DType::I64, .bounds = loop.count->bounds});
    out.push_back(define(count, std::exchange(loop.count, load(count)), source));
  }
  const Expr start = load(outer) * integer(length);
  Expr trip = start + load(inner);
  if (loop.reversed) trip = loop.count - integer(1) - trip;
  Expr segments, trips = integer(length);
  if (loop.count) {
    segments = apply(Op::FloorDivide, {loop.count - integer(1), integer(length)}) + integer(1);
    trips = apply(Op::Minimum, {trips, loop.count - start});
  }
  Loop rerun{.index = inner,
             .count = trips,
             .running = loop.running,
             .body = body_at(loop, trip),
             .is_rerun = true};
  out.push_back({Loop{.index = outer,
                      .count = segments,
                      .running = loop.running,
                      .body = {{std::move(rerun), source}},
                      .checkpoints = std::min(schedule.checkpoints, most)},
                 source});
}

}  // namespace

void split_into_segments(Function& function, const Function& plain_adjoint,
                         const Checkpointing& checkpointing) {
  const BufferMap<Schedule> schedules = Scheduler(function, plain_adjoint, checkpointing).schedules;
  for_each_block_upward(function, [&](Block& block) {
    for (Statement& statement : std::exchange(block, {})) {
      if (auto* loop = statement.as<Loop>(); loop && schedules.contains(loop->index)) {
        const Schedule& schedule = schedules.at(loop->index);
        segment(std::move(*loop), schedule, statement.source, block);
      } else {
        block.push_back(std::move(statement));
      }
    }
  });
}

Loop& segment_of(Loop& loop) {
  const auto found =
      std::ranges::find_if(loop.body, [](const Statement& s) { return s.as<Loop>(); });
  expect(found != loop.body.end(), "a loop has checkpoints and no segment");
  return *found->as<Loop>();
}

std::vector<TapedLoop> taped_loops(const Function& adjoint) {
  const BufferMap<TapedLoop> all = measure(adjoint);
  std::vector<TapedLoop> found;
  for_each_outer_loop(adjoint.entries[0], [&](const Statement& statement) {
    if (const TapedLoop& loop = all.at(statement.as<Loop>()->index); loop.bytes > 0)
      found.push_back(loop);
  });
  return found;
}

}  // namespace pyad::autodiff
