#include "autodiff/prepare.h"

#include "autodiff/box.h"
#include "ir/use_def.h"
#include "ir/walk.h"

namespace pyad::autodiff {

using namespace ir;

namespace {

Trips count_trips(Statement statement, Block& out) {
  Loop& loop = *statement.as<Loop>();
  const Bounds bounds{0, loop.index->bounds.length()};
  const Buffer so_far({.name = "trips", .dtype = DType::I64, .bounds = bounds});
  const Buffer trips = local_like(so_far);
  const SourceLine source = statement.source;
  loop.body.push_back(define(so_far, load(loop.index) + integer(1), source));
  out.push_back(define(so_far, integer(0), source));
  out.push_back(std::move(statement));
  out.push_back(define(trips, load(so_far), source));
  return {so_far, trips};
}

/// Copies operands that are spread thinly over their buffers, so that a save of one is compact.
void gather_sparse_operands(Statement statement, Block& out) {
  Assign& assign = *statement.as<Assign>();
  Expr& value = assign.store().value;
  const int64_t points = point_count(assign.domain);
  auto is_large = [&](const Buffer& b) { return !b->is_read_only() && b->size() > 4 * points; };
  if (value->op != Op::Load && !assign.domain.empty()) {
    value = replace_loads(value, is_large, [&](const Expr& read) {
      if (box_of(read, assign.domain, [](const Buffer&) { return true; }).size() <= 4 * points)
        return read;
      const Expr copy = at_point(temporary_for(read, assign.domain));
      out.push_back(ir::assign(assign.domain, copy, Mode::Set, read, statement.source));
      return copy;
    });
  }
  out.push_back(std::move(statement));
}

/// A pullback reads its call's outputs, and only a temporary is read as its statement left it.
void make_outputs_temporary(Statement statement, const UseDef& use_def, Block& out) {
  Block copies;
  for (Buffer& output : statement.as<Call>()->outputs) {
    if (use_def[output].is_temporary()) continue;
    const Buffer named = std::exchange(output, local_like(output));
    copies.push_back(define(named, each(output), statement.source));
  }
  out.push_back(std::move(statement));
  append(out, std::move(copies));
}

}  // namespace

BufferMap<Trips> prepare_for_reverse(Function& function) {
  const UseDef use_def(function);
  BufferMap<Trips> trips;
  for_each_block_upward(function, [&](Block& block) {
    for (Statement& statement : std::exchange(block, {})) {
      if (const auto* loop = statement.as<Loop>(); loop && loop->running) {
        Trips& slot = trips[loop->index];
        slot = count_trips(std::move(statement), block);
      } else if (statement.as<Assign>()) {
        gather_sparse_operands(std::move(statement), block);
      } else if (const auto* call = statement.as<Call>(); call && call->routine->pullback) {
        make_outputs_temporary(std::move(statement), use_def, block);
      } else {
        block.push_back(std::move(statement));
      }
    }
  });
  return trips;
}

}  // namespace pyad::autodiff
