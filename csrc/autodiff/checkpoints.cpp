#include "autodiff/checkpoints.h"

#include <map>

#include "ir/use_def.h"
#include "ir/walk.h"

namespace pyad::autodiff {
namespace {

using namespace ir;

/// The bytes that one trip of each loop saves, by its counter. An inner loop of unknown length
/// counts as one trip.
BufferMap<double> tape_bytes_per_trip(const Function& adjoint) {
  BufferMap<double> bytes;
  auto visit = [&](auto& self, const Block& block) -> double {
    double total = 0;
    for (const Statement& statement : block) {
      if (const auto* assign = statement.as<Assign>()) {
        const Buffer& target = assign->store().buffer();
        const bool is_save = target->role == Role::Tape || target->role == Role::GrowingTape;
        if (is_save)
          total += static_cast<double>(point_count(assign->domain) * size_of(target->dtype));
      } else if (const auto* loop = statement.as<Loop>()) {
        const double trip = self(self, loop->body);
        bytes[loop->index] = trip;
        total += trip * (loop->running ? 1 : constant_value<double>(loop->count).value_or(1));
      } else {
        for_each_block(statement, [&](const Block& inner) { total += self(self, inner); });
      }
    }
    return total;
  };
  visit(visit, adjoint.entries[0]);
  return bytes;
}

/// Replaces a loop by one over segments, each a rerun loop of up to `length` of its trips.
void segment(Statement& statement, int64_t length) {
  Loop loop = std::move(*statement.as<Loop>());
  const Buffer outer = loop_index((loop.index->bounds.length() + length - 1) / length);
  const Buffer inner = loop_index(length);
  const Expr start = load(outer) * integer(length);
  Expr trip = start + load(inner);
  if (loop.reversed) trip = loop.count - integer(1) - trip;
  Expr segments, trips = integer(length);
  if (loop.count) {
    segments = apply(Op::FloorDivide, {loop.count + integer(length - 1), integer(length)});
    trips = apply(Op::Minimum, {trips, loop.count - start});
  }
  Loop rerun{.index = inner,
             .count = trips,
             .running = loop.running,
             .body = body_at(loop, trip),
             .is_rerun = true};
  statement.kind = Loop{outer, segments, loop.running, {{std::move(rerun), statement.source}}};
}

class Segmenter {
 public:
  Segmenter(const Function& function, const Function& adjoint, const Checkpointing& options)
      : use_def_(function), tape_bytes_(tape_bytes_per_trip(adjoint)), options_(options) {}

  void run(Block& block) {
    for (Statement& statement : block) {
      if (statement.as<Loop>()) {
        split(statement);
      } else {
        for_each_block(statement, [&](Block& inner) { run(inner); });
      }
    }
  }

 private:
  /// What a checkpoint holds: the buffers that a trip reads and that an earlier one wrote.
  double state_bytes(const Statement& loop) const {
    BufferSet read;
    for_each_nested(loop, [&](const Statement& s) {
      for_each_read(s, [&](const Buffer& buffer) { read.insert(buffer); });
    });
    double bytes = 8;
    for (const Buffer& buffer : use_def_.state_of(loop)) {
      if (read.contains(buffer)) bytes += static_cast<double>(buffer->bytes());
    }
    return bytes;
  }

  void split(Statement& statement) {
    Loop& loop = *statement.as<Loop>();
    const auto saved = tape_bytes_.find(loop.index);
    if (saved == tape_bytes_.end() || saved->second == 0) return;
    const double tape = saved->second, state = state_bytes(statement);
    const auto budget = static_cast<double>(options_.budget);
    const double share = budget / (options_.levels + 1);
    const double trips =
        loop.running ? 0 : constant_value<double>(loop.count).value_or(0);  // if known

    bool has_open_loop = false;
    for (const Statement& s : loop.body) {
      for_each_nested(s, [&](const Statement& inner) {
        const auto* nested = inner.as<Loop>();
        has_open_loop |= nested && (nested->running || nested->count->op != Op::Constant);
      });
    }
    if (trips > 0 && !has_open_loop && trips * tape < budget / 16) return;
    // Where one trip is too much, or might be, the loops inside it are split as well.
    const bool splits_inside = tape > share || (has_open_loop && options_.levels > 1);
    if (splits_inside) run(loop.body);

    // Every level then holds as many bytes, which for a given number of trips is the least in all.
    const double states =
        trips > 0 ? std::pow(trips * tape / state, 1.0 / (options_.levels + 1)) : share / state;
    const double first = splits_inside || (has_open_loop && trips == 0) ? 1 : states * state / tape;
    for (int level = 0; level < options_.levels; ++level) {
      const auto remaining = static_cast<double>(statement.as<Loop>()->index->bounds.length());
      const double length = std::clamp(std::round(level == 0 ? first : states), 1.0, remaining);
      if (length < remaining && (level == 0 || length > 1))
        segment(statement, static_cast<int64_t>(length));
    }
  }

  const UseDef use_def_;
  const BufferMap<double> tape_bytes_;
  const Checkpointing& options_;
};

}  // namespace

void split_into_segments(Function& function, const Function& plain_adjoint,
                         const Checkpointing& checkpointing) {
  Segmenter(function, plain_adjoint, checkpointing).run(function.entries[0]);
}

EffectLog::EffectLog(Function& function) {
  Block setup;
  record(function.entries[0], false, setup);
  function.entries[0].insert(function.entries[0].begin(), setup.begin(), setup.end());
}

void EffectLog::record(Block& block, bool is_rerun, Block& setup) {
  for (Statement& statement : std::exchange(block, {})) {
    const bool is_inside = is_rerun || (statement.as<Loop>() && statement.as<Loop>()->is_rerun);
    for_each_block(statement, [&](Block& inner) { record(inner, is_inside, setup); });
    const SourceLine source = statement.source;
    const auto* call = statement.as<Call>();
    const std::vector<Buffer> outputs =
        is_rerun && call && call->routine->has_effect ? call->outputs : std::vector<Buffer>();
    block.push_back(std::move(statement));
    for (const Buffer& output : outputs) {
      // The row counter is ordinary state, so a checkpoint restores it.
      const Buffer row({.name = "row", .dtype = DType::I64, .bounds = {0, kMaxLength}});
      Shape shape = output->shape;
      shape.insert(shape.begin(), kMaxLength);
      const Buffer log(
          {.name = "log", .dtype = output->dtype, .shape = shape, .role = Role::GrowingTape});
      Exprs at = each(output)->operands;
      at.insert(at.begin(), load(row));
      logs_.insert(log);
      setup.push_back(define(row, integer(0), source));
      block.push_back({Reserve{log, load(row) + integer(1)}, source});
      block.push_back(assign(whole_domain(output), load(log, at), Mode::Set, each(output), source));
      block.push_back(define(row, load(row) + integer(1), source));
    }
  }
}

void EffectLog::replay(Statement& loop, const std::function<Buffer(const Buffer&)>& settled) const {
  for_each_nested(loop, [&](Statement& statement) {
    for_each_block(statement, [&](Block& block) {
      // Outputs are read back where their call stood, for saves of them may follow it at once.
      Block kept;
      std::map<Buffer, size_t> reads;
      for (Statement& s : block) {
        const auto* copy = s.as<Assign>();
        if (s.as<Call>() && has_effect(s)) {
          for (const Buffer& output : s.as<Call>()->outputs) {
            reads[output] = kept.size();
            kept.push_back(define(output, zero(output->dtype), s.source));
          }
        } else if (copy && logs_.contains(copy->store().buffer())) {
          const auto& [entry, mode, output] = copy->store();
          kept[reads.at(output->buffer)].as<Assign>()->store().value =
              load(settled(entry->buffer), entry->operands);
        } else if (!s.as<Reserve>() || !logs_.contains(s.as<Reserve>()->tape)) {
          kept.push_back(std::move(s));
        }
      }
      block = std::move(kept);
    });
  });
}

}  // namespace pyad::autodiff
