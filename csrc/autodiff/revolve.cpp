#include "autodiff/revolve.h"

#include "autodiff/binomial_schedule.h"
#include "ir/external_call.h"
#include "ir/walk.h"

namespace pyad::autodiff {

using namespace ir;

namespace {

std::shared_ptr<const Routine> scheduler() {
  auto run = [](std::span<const Operand>, void* const* data, size_t) {
    auto value = [&](size_t k) -> int64_t& { return *static_cast<int64_t*>(data[k]); };
    value(3) = next_checkpoint(value(0), value(1), value(2));
  };
  auto describe = [](std::span<const Operand>) {
    return ExternalCall{.symbol = "pyad_next_checkpoint", .operands = {0, 1, 2, 3}};
  };
  return std::make_shared<Routine>(
      Routine{.name = "next_checkpoint", .run = Exportable{run, describe}});
}

Expr in_row(const Buffer& rows, const Expr& row, const Buffer& buffer) {
  Exprs indices = each(buffer)->operands;
  indices.insert(indices.begin(), row);
  return load(rows, std::move(indices));
}

}  // namespace

int64_t repeats(int64_t segments, int64_t checkpoints) {
  return binomial_rank(segments, checkpoints).first;
}

double untaped_runs(int64_t segments, int64_t checkpoints) {
  const auto [r, below] = binomial_rank(segments, checkpoints);
  return static_cast<double>(r) * static_cast<double>(segments) -
         below * static_cast<double>(checkpoints + r) / static_cast<double>(checkpoints + 1);
}

CheckpointStack::CheckpointStack(const Loop& loop, const BufferSet& state, bool runs_once,
                                 SourceLine source)
    : capacity_(loop.checkpoints),
      runs_once_(runs_once),
      may_stop_early_(loop.running),
      holds_all_(runs_once && loop.index->bounds.length() <= capacity_),
      source_(std::move(source)),
      segments_(
          {.name = "segments", .dtype = DType::I64, .shape = {capacity_}, .role = Role::Tape}),
      depth_(local("depth", DType::I64)),
      intact_(local("intact", DType::I64)) {
  for (const Buffer& buffer : state) {
    Shape shape = buffer->shape;
    shape.insert(shape.begin(), capacity_);
    rows_.emplace_back(buffer, BufferInfo{.name = "checkpoint_" + buffer->name,
                                          .dtype = buffer->dtype,
                                          .shape = std::move(shape),
                                          .role = Role::Tape,
                                          .bounds = buffer->bounds});
  }
}

Block CheckpointStack::store(const Expr& row, const BufferMap<Buffer>& copies) const {
  Block out;
  for (const auto& [buffer, rows] : rows_) {
    out.push_back(assign(whole_domain(buffer), in_row(rows, row, buffer), Mode::Set,
                         rename(each(buffer), copies), source_));
  }
  return out;
}

Block CheckpointStack::push(const Buffer& depth, const Expr& segment,
                            const BufferMap<Buffer>& copies) const {
  Block out = store(load(depth), copies);
  out.push_back(assign({}, load(segments_, {load(depth)}), Mode::Set, segment, source_));
  out.push_back(define(depth, load(depth) + integer(1), source_));
  return out;
}

Block CheckpointStack::schedule(const Buffer& next, const Buffer& depth, const Expr& segment,
                                const Expr& end) const {
  Block out;
  Call call{scheduler(), {}, {next}};
  for (const Expr& value : {segment, end, integer(capacity_) - load(depth)}) {
    const Buffer operand = local("operand", DType::I64);
    out.push_back(define(operand, value, source_));
    call.inputs.push_back(whole_view(operand));
  }
  out.push_back({std::move(call), source_});
  return out;
}

void CheckpointStack::fill(Loop& loop, Block& before) const {
  if (!runs_once_) return;
  const Expr segment = load(loop.index);
  Block head;
  if (holds_all_) {
    head = store(segment, {});
  } else if (may_stop_early_) {
    // With no end to plan for, every segment gets a checkpoint for as long as there is room.
    before.push_back(define(intact_, integer(0), source_));
    const Expr has_room = less(load(intact_), integer(capacity_));
    head.push_back({If{has_room, push(intact_, segment, {}), {}}, source_});
  } else {
    const Buffer next = local("next", DType::I64);
    append(before, {define(intact_, integer(0), source_), define(next, integer(0), source_)});
    Block keep = push(intact_, segment, {});
    append(keep, schedule(next, intact_, segment, loop.count));
    head.push_back({If{equal(segment, load(next)), std::move(keep), {}}, source_});
  }
  loop.body.insert(loop.body.begin(), head.begin(), head.end());
}

Block CheckpointStack::open(const Expr& count) const {
  if (holds_all_) return {};
  if (!runs_once_) {
    Block out{define(depth_, integer(0), source_)};
    append(out, push(depth_, integer(0), {}));
    return out;
  }
  // If room ran out, the rows are all near the start. They serve better spread out afresh.
  const Expr ran_out = may_stop_early_ ? less(integer(capacity_), count) : boolean(false);
  return {define(depth_, select(ran_out, integer(1), load(intact_)), source_)};
}

Block CheckpointStack::restore(const BufferMap<Buffer>& copies, const Loop& rerun) const {
  const Expr wanted = load(rerun.index), top = load(depth_) - integer(1);
  Block out;
  if (!holds_all_) {
    const Expr is_spent = less(wanted, load(segments_, {top}));
    out.push_back(define(depth_, select(is_spent, top, load(depth_)), source_));
  }
  for (const auto& [buffer, rows] : rows_)
    out.push_back(
        define(copies.at(buffer), in_row(rows, holds_all_ ? wanted : top, buffer), source_));
  if (holds_all_) return out;

  const Buffer next = local("next", DType::I64), start = local("start", DType::I64);
  const Expr end = wanted + integer(1);
  out.push_back(define(start, load(segments_, {top}), source_));
  append(out, schedule(next, depth_, load(start), end));

  const Buffer more = loop_index(rerun.index->bounds.length());
  // The maximum changes only the bounds, which must be those of the loop's own counter.
  const Expr segment = apply(Op::Maximum, {wanted - integer(1) - load(more), integer(0)});
  Block keep;
  if (runs_once_)
    keep.push_back(define(intact_, apply(Op::Minimum, {load(intact_), load(depth_)}), source_));
  append(keep, push(depth_, segment, copies));
  append(keep, schedule(next, depth_, segment, end));
  Block body{{If{equal(segment, load(next)), std::move(keep), {}}, source_}};
  append(body, body_at(rerun, segment));
  out.push_back({Loop{.index = more,
                      .count = wanted - load(start),
                      .body = std::move(body),
                      .reversed = true,
                      .catches_up = true},
                 source_});
  return out;
}

}  // namespace pyad::autodiff
