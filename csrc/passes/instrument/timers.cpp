#include "passes/instrument/timers.h"

#include <map>

#include "ir/walk.h"

namespace pyad::passes {

using namespace ir;

namespace {

/// Work is in additions of one lane of a vector. This much is some fifty readings of the clock.
constexpr double kWorthTiming = 30'000;
constexpr double kLanesOfScalarCode = 8, kTripsOfOpenLoop = 16, kWorkOfCall = 500;
/// Code that runs no more often than this may have a timer, however brief it may be.
constexpr double kFewRuns = 1000;

using LineKey = std::pair<std::string_view, int>;
using CostByOp = std::map<Op, double>;

LineKey key_of(const SourceLine& source) {
  return {source.file ? std::string_view(*source.file) : "", source.line};
}

/// The work of one run of a statement. Its stores count as loads.
CostByOp work_by_op(const Assign& assign) {
  const double points =
      std::max(static_cast<double>(point_count(assign.domain)), kLanesOfScalarCode);
  CostByOp work{{Op::Load, points * static_cast<double>(assign.stores.size())}};
  for (const Expr& node : post_order(values_of(assign.stores))) {
    if (const int64_t own = own_cost(node)) work[node->op] += points * static_cast<double>(own);
  }
  return work;
}

double work_of_call(const Call& call) {
  if (call.routine->calls_python) return kWorthTiming;
  int64_t elements = 0;
  for (const View& input : call.inputs) elements += element_count(input.shape);
  for (const Buffer& output : call.outputs) elements += output->size();
  return kWorkOfCall + kLanesOfScalarCode * static_cast<double>(elements);
}

bool has_fixed_trips(const Loop& loop) { return !loop.running && loop.count->op == Op::Constant; }

double likely_trips(const Loop& loop) {
  const auto most = static_cast<double>(loop.index->bounds.length());
  return has_fixed_trips(loop) ? most : std::min(most, kTripsOfOpenLoop);
}

Sweep sweep_inside(const Loop& loop, Sweep outside) {
  const bool runs_forward_again = loop.catches_up || (loop.is_rerun && !loop.reversed);
  return outside == Sweep::Reverse && runs_forward_again ? Sweep::Recomputed : outside;
}

/// Code generation drops one that a product follows, so no timer may come between the two.
bool is_constant_fill(const Statement& statement) {
  const auto* assign = statement.as<Assign>();
  return assign && assign->stores.size() == 1 && assign->store().value->op == Op::Constant;
}

/// The estimated work of some code, by line and sweep.
struct Workload {
  std::map<std::pair<LineKey, Sweep>, Timers::Share> shares;
  double total = 0;

  void add(const SourceLine& source, Sweep sweep, double work) {
    const Timers::Share none{source, sweep, 0};
    shares.try_emplace({key_of(source), sweep}, none).first->second.amount += work;
    total += work;
  }
  void add(const Workload& other, double times) {
    for (const auto& [key, share] : other.shares)
      add(share.source, share.sweep, times * share.amount);
  }
};

/// Places the timers of one entry.
class TimerPlacer {
 public:
  TimerPlacer(std::shared_ptr<Timers> timers, const Block& unoptimised)
      : timers_(std::move(timers)) {
    for (const Statement& statement : unoptimised) {
      for_each_nested(statement, [&](const Statement& s) {
        if (!s.as<Assign>()) return;
        for (const auto& [op, work] : work_by_op(*s.as<Assign>()))
          recorded_[key_of(s.source)][op] += work;
      });
    }
  }

  void run(Block& entry, Sweep sweep) {
    place(entry, sweep, 1);
    entry.insert(entry.begin(), timer({}));
  }

 private:
  /// Times all of a block that runs about `runs` times.
  void place(Block& block, Sweep sweep, double runs) {
    Workload pending;
    auto end_span = [&] {
      if (pending.total > 0) block.push_back(timer(std::exchange(pending, {})));
    };
    for (Statement& statement : std::exchange(block, {})) {
      if (is_timed_inside(statement, runs)) {
        end_span();
        const auto* loop = statement.as<Loop>();
        for_each_block(statement, [&](Block& inner) {
          place(inner, loop ? sweep_inside(*loop, sweep) : sweep,
                loop ? runs * (has_fixed_trips(*loop) ? likely_trips(*loop) : kFewRuns) : runs);
        });
        block.push_back(std::move(statement));
        continue;
      }
      const Workload own = workload_of(statement, sweep);
      const bool is_alone =
          own.total >= kWorthTiming || (runs <= kFewRuns && is_of_unknown_length(statement));
      if (is_alone && !(block.size() && is_constant_fill(block.back()))) end_span();
      pending.add(own, 1);
      block.push_back(std::move(statement));
      if (is_alone && !is_constant_fill(block.back())) end_span();
    }
    end_span();
  }

  static bool is_of_unknown_length(const Statement& statement) {
    bool found = false;
    for_each_nested(statement, [&](const Statement& s) {
      found |= s.as<Call>() || (s.as<Loop>() && !has_fixed_trips(*s.as<Loop>()));
    });
    return found;
  }

  /// Whether one run of a block of `statement` takes long enough for timers of its own.
  bool is_timed_inside(const Statement& statement, double runs) const {
    const auto* loop = statement.as<Loop>();
    const bool is_rare =
        !loop ? runs <= kFewRuns : has_fixed_trips(*loop) && runs * likely_trips(*loop) <= kFewRuns;
    bool found = false;
    for_each_block(statement, [&](const Block& inner) {
      found |= workload_of(inner, Sweep::Forward).total >= kWorthTiming ||
               (is_rare && std::ranges::any_of(inner, is_of_unknown_length));
    });
    return found;
  }

  [[nodiscard]] Workload workload_of(const Block& block, Sweep sweep) const {
    Workload all;
    for (const Statement& statement : block) all.add(workload_of(statement, sweep), 1);
    return all;
  }

  [[nodiscard]] Workload workload_of(const Statement& statement, Sweep sweep) const {
    Workload all;
    if (const auto* assign = statement.as<Assign>()) {
      for (const auto& [op, work] : work_by_op(*assign)) share_out(statement, op, work, sweep, all);
    } else if (const auto* call = statement.as<Call>()) {
      all.add(statement.source, sweep, work_of_call(*call));
    } else if (const auto* loop = statement.as<Loop>()) {
      all.add(workload_of(loop->body, sweep_inside(*loop, sweep)), likely_trips(*loop));
    } else if (statement.as<Reserve>()) {
      all.add(statement.source, sweep, 1);
    } else {
      for_each_block(statement, [&](const Block& arm) { all.add(workload_of(arm, sweep), 0.5); });
    }
    return all;
  }

  /// Gives the `work` that a kernel spends on `op` to its lines, as they had that operation.
  void share_out(const Statement& kernel, Op op, double work, Sweep sweep, Workload& all) const {
    auto recorded = [&](const SourceLine& source) {
      const auto line = recorded_.find(key_of(source));
      return line != recorded_.end() && line->second.contains(op) ? line->second.at(op) : 0;
    };
    const std::vector<SourceLine>& lines = kernel.as<Assign>()->fused_lines;
    double total = 0;
    for (const SourceLine& source : lines) total += recorded(source);
    if (total == 0) return all.add(kernel.source, sweep, work);
    for (const SourceLine& source : lines) all.add(source, sweep, work * recorded(source) / total);
  }

  /// A statement that gives the time since the last reading to `workload`.
  Statement timer(const Workload& workload) {
    Timers::Span& span = timers_->spans.emplace_back();
    for (const auto& [key, share] : workload.shares)
      span.shares.push_back({share.source, share.sweep, share.amount / workload.total});
    auto read = [timers = timers_, k = timers_->spans.size() - 1](auto&&...) {
      const auto now = std::chrono::steady_clock::now();
      const std::chrono::duration<double> time = now - std::exchange(timers->last_reading, now);
      timers->spans[k].seconds += time.count();
    };
    const Routine routine{.name = "timer", .run = read, .has_effect = true, .can_fail = false};
    return {Call{std::make_shared<Routine>(routine), {}, {}}, {}};
  }

  std::shared_ptr<Timers> timers_;
  std::map<LineKey, CostByOp> recorded_;
};

}  // namespace

std::shared_ptr<Timers> add_timers(Function& function, const Function& unoptimised) {
  expect(function.phase == Phase::Scheduled, "timers would change how a function is optimised");
  auto timers = std::make_shared<Timers>();
  for (size_t k = 0; k < function.entries.size(); ++k) {
    TimerPlacer(timers, unoptimised.entries.at(k))
        .run(function.entries[k], k == 0 ? Sweep::Forward : Sweep::Reverse);
  }
  return timers;
}

}  // namespace pyad::passes
