#include "passes/instrument/progress.h"

namespace pyad::passes {

using namespace ir;

namespace {

constexpr int64_t kReports = 100;

Expr real(const Expr& e) { return cast(e, DType::F64); }

void report_from(Statement& statement, double start, double share,
                 const std::shared_ptr<const Routine>& report) {
  Loop& loop = *statement.as<Loop>();
  const Expr trip = loop.reversed ? loop.count - integer(1) - load(loop.index) : load(loop.index);
  // With no count to go by, the bar creeps towards the end of this loop's share.
  const Expr total = loop.count ? loop.count : trip + integer(kReports);
  const Expr interval = apply(Op::FloorDivide, {total, integer(kReports)}) + integer(1);
  const Buffer done = local("done", DType::F64);
  const Expr fraction =
      constant(start, DType::F64) + constant(share, DType::F64) * real(trip) / real(total);
  Block tell{define(done, fraction, statement.source),
             {Call{report, {whole_view(done)}, {}}, statement.source}};
  const Expr is_due = equal(apply(Op::Remainder, {trip, interval}), integer(0));
  loop.body.insert(loop.body.begin(), {If{is_due, std::move(tell), {}}, statement.source});
}

}  // namespace

void report_progress(Function& function, const std::shared_ptr<const Routine>& report) {
  double start = 0;
  for (Block& entry : function.entries) {
    const double entry_share = 1 / static_cast<double>(function.entries.size());
    const auto loops =
        std::ranges::count_if(entry, [](const Statement& s) { return s.as<Loop>(); });
    double at = std::exchange(start, start + entry_share);
    for (Statement& statement : entry) {
      if (!statement.as<Loop>()) continue;
      const double share = entry_share / static_cast<double>(loops);
      report_from(statement, std::exchange(at, at + share), share, report);
    }
  }
}

}  // namespace pyad::passes
