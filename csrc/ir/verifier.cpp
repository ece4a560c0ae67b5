#include "ir/verifier.h"

#include <bit>

#include "ir/access.h"
#include "ir/error.h"
#include "ir/printer.h"
#include "ir/walk.h"

namespace pyad::ir {
namespace {

bool is_scalar(const Expr& e, DType dtype) { return e->axes == 0 && e->dtype == dtype; }

const char* fault_in(const Assign& assign) {
  if (assign.stores.empty()) return "no store";
  for (const Extent& extent : assign.domain) {
    if (extent.length && !is_scalar(extent.length, DType::I64)) return "a bad extent";
  }
  for (const auto& [target, mode, value] : assign.stores) {
    if (target->op != Op::Load) return "a target that is not a load";
    if (target->dtype != value->dtype) return "a value of another dtype than its target";
    const size_t axes_used = std::bit_width(target->axes | value->axes);
    if (axes_used > assign.domain.size()) return "an axis outside the domain";
    if (mode != Mode::Set && !info(combiner(mode)).function(value->dtype)) return "a bad mode";
    if (target->buffer->role == Role::Index) return "a store to a loop's counter";
  }
  return nullptr;
}

const char* fault_in(const Loop& loop) {
  if (loop.index->role != Role::Index) return "a counter that is not an index";
  if (loop.count && !is_scalar(loop.count, DType::I64)) return "a bad count";
  if (loop.running && !is_scalar(loop.running, DType::Bool)) return "a bad condition";
  if (!loop.count && (loop.reversed || !loop.running)) return "no end";
  return nullptr;
}

const char* fault_in(const If& branch) {
  return is_scalar(branch.condition, DType::Bool) ? nullptr : "a bad condition";
}

const char* fault_in(const Check& check) {
  return is_scalar(check.condition, DType::Bool) && check.code > 0 ? nullptr : "a bad check";
}

const char* fault_in(const Call& call) {
  for (const View& view : call.inputs) {
    if (view.element->op != Op::Load) return "an operand that is not a view";
    if (std::ranges::count(call.outputs, view.element->buffer)) return "an output that is an input";
  }
  return nullptr;
}

const char* fault_in(const Move& move) {
  return move.to->bytes() == move.from->bytes() ? nullptr : "buffers of different sizes";
}

const char* fault_in(const Reserve& reserve) {
  return reserve.tape->role == Role::GrowingTape ? nullptr : "a tape that can't grow";
}

const char* fault_in(const Statement& statement) {
  const char* fault = std::visit([](const auto& kind) { return fault_in(kind); }, statement.kind);
  for_each_write(statement, [&](const Buffer& buffer) {
    if (buffer->is_read_only()) fault = "a write to a read-only buffer";
  });
  return fault;
}

bool steers_derivatives(const Statement& statement) {
  Exprs roots;
  for_each_operand(statement, [&](const Expr& e) { roots.push_back(e); });
  if (const auto* assign = statement.as<Assign>()) {
    for (const Store& store : assign->stores) roots.push_back(store.target);
  }
  return std::ranges::any_of(post_order(roots), [](const Expr& e) {
    return e->op == Op::StopGradient || e->op == Op::WithDerivative;
  });
}

const char* fault_in(const Statement& statement, Phase phase) {
  const auto* assign = statement.as<Assign>();
  const auto* call = statement.as<Call>();
  const bool is_kernel = assign && assign->stores.size() > 1;
  const bool has_parts = assign && assign->parts > 1;
  if (phase < Phase::Scheduled) {
    if (is_kernel) return "a kernel before scheduling";
    if (has_parts) return "parts before scheduling";
    if (statement.as<Move>()) return "a move before scheduling";
  }
  if (phase >= Phase::Normalised && assign) {
    if (assign->order) return "a sum's order after normalising";
    if (!is_kernel && !has_parts && has_hazard(*assign)) return "a hazard after normalising";
  }
  if (phase >= Phase::Lowered) {
    if (call && call->routine->body) return "a call with a body after lowering";
    if (steers_derivatives(statement)) return "a derivative's marker after lowering";
  }
  return nullptr;
}

void blame(std::string_view author, const char* fault, const Statement& statement) {
  if (fault)
    throw InternalError(std::string(author) + " left " + fault + " in " + print(statement));
}

void verify(const Block& block, BufferSet& in_scope, std::string_view author) {
  for (const Statement& statement : block) {
    const char* fault = fault_in(statement);
    for_each_read(statement, [&](const Buffer& buffer) {
      const bool has_scope = buffer->role == Role::Index || buffer->role == Role::Input;
      const bool is_part = statement.as<Assign>() && statement.as<Assign>()->part == buffer;
      if (has_scope && !is_part && !in_scope.contains(buffer))
        fault = "a counter or input out of its scope";
    });
    blame(author, fault, statement);
    const auto* loop = statement.as<Loop>();
    if (loop) in_scope.insert(loop->index);
    for_each_block(statement, [&](const Block& inner) { verify(inner, in_scope, author); });
    if (loop) in_scope.erase(loop->index);
  }
}

}  // namespace

void verify(const Statement& statement) {
  if (const char* fault = fault_in(statement))
    throw InternalError(fault + (" in " + print(statement)));
}

void verify(const Function& function, std::string_view author) {
  BufferSet in_scope(function.inputs.begin(), function.inputs.end());
  for (const Block& entry : function.entries) verify(entry, in_scope, author);
}

void verify_phase(const Function& function, std::string_view author) {
  for_each_statement(function, [&](const Statement& statement) {
    blame(author, fault_in(statement, function.phase), statement);
  });
}

}  // namespace pyad::ir
