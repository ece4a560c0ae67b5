#include "passes/normalise/decisions.h"

#include <unordered_set>

#include "ir/rewrite.h"
#include "ir/use_def.h"
#include "ir/walk.h"
#include "passes/normalise/extrema.h"

namespace pyad::passes {
namespace {

using namespace ir;

bool is_among(Op op, std::initializer_list<Op> ops) { return std::ranges::count(ops, op) > 0; }

bool rounds_as_numpy(Op op) {
  using enum Op;
  return is_among(
      op, {Add, Subtract, Multiply, Product, Divide, Power, Sqrt, Negative, Absolute, Maximum,
           Minimum, Copysign, Select, StopGradient, WithDerivative, Cast, Load});
}

bool is_decision(const Expr& e) {
  using enum Op;
  return is_among(e->op, {Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual, Sign, Floor,
                          Ceil, Trunc, Rint, FloorDivide, Remainder, Fmod}) ||
         (e->op == Cast && !is_float(e->dtype));
}

using Flows = BufferMap<std::vector<Buffer>>;

/// What `flows` lead to from `pending`. A buffer in `ends` is reached, and not left.
BufferSet reached_from(const Flows& flows, std::vector<Buffer> pending,
                       const BufferSet& ends = {}) {
  BufferSet reached;
  while (!pending.empty()) {
    const Buffer buffer = std::move(pending.back());
    pending.pop_back();
    const auto next = flows.find(buffer);
    if (reached.insert(buffer).second && next != flows.end() && !ends.contains(buffer))
      pending.insert(pending.end(), next->second.begin(), next->second.end());
  }
  return reached;
}

class Decisions {
 public:
  explicit Decisions(const Function& function) : use_def_(function) {
    for_each_statement(function, [&](const Statement& statement) { visit(statement); });
  }

  [[nodiscard]] BufferSet decisive() const {
    const BufferSet evolving = reached_from(readers_, {state_.begin(), state_.end()});
    BufferSet updated = state_;
    for (const Buffer& buffer : reached_from(sources_, {state_.begin(), state_.end()})) {
      if (added_in_loops_.contains(buffer)) updated.insert(buffer);
    }
    BufferSet found = reached_from(sources_, decided_, updated);
    for (const Buffer& buffer : reached_from(sources_, decided_)) {
      if (!evolving.contains(buffer)) found.insert(buffer);
    }
    return found;
  }

 private:
  void visit(const Statement& statement) {
    for_each_operand(statement, [&](const Expr& e) {
      const auto* assign = statement.as<Assign>();
      // A formula's own guard, as against a zero, is no decision of the user's.
      const bool is_guard = e->op == Op::Select && e[0]->op == Op::Equal && assign;
      const Exprs nodes = post_order(is_guard ? Exprs{e[1], e[2]} : Exprs{e});
      Exprs ties;  // nor is the sharing of an extremum's derivative
      for (const Expr& node : nodes) {
        if (is_tie_test(node)) ties.push_back(node[0]);
      }
      for (const Expr& node : nodes) {
        if (!is_decision(node) || std::ranges::count(ties, node)) continue;
        for (const Expr& operand : node->operands) add_sources(operand, decided_);
      }
    });
    if (const auto* assign = statement.as<Assign>();
        assign && is_float(assign->store().value->dtype))
      add_sources(assign->store().value, sources_[assign->store().buffer()]);
    auto is_index = [](const Buffer& output) { return output->dtype == DType::I64; };
    if (const auto* call = statement.as<Call>();
        call && std::ranges::any_of(call->outputs, is_index)) {
      for (const View& input : call->inputs) add_sources(input.element, decided_);
    }
    for_each_write(statement, [&](const Buffer& written) {
      for_each_read(statement, [&](const Buffer& read) {
        if (is_float(read->dtype)) readers_[read].push_back(written);
      });
    });
    if (!statement.as<Loop>()) return;
    const BufferSet state = use_def_.state_of(statement);
    for_each_nested(statement, [&](const Statement& s) {
      for_each_read(s, [&](const Buffer& read) {
        if (state.contains(read)) state_.insert(read);
      });
      const auto* assign = s.as<Assign>();
      if (assign && is_among(assign->store().value->op, {Op::Add, Op::Subtract}))
        added_in_loops_.insert(assign->store().buffer());
    });
  }

  static void add_sources(const Expr& value, std::vector<Buffer>& sources) {
    std::unordered_set<const Node*> seen;
    auto add = [&](auto& self, const Expr& e) -> void {
      if (!is_float(e->dtype) || !rounds_as_numpy(e->op) || !seen.insert(e.get()).second) return;
      if (e->op == Op::Load) sources.push_back(e->buffer);
      for (const Expr& operand : e->operands) self(self, operand);
    };
    add(add, value);
  }

  const UseDef use_def_;
  Flows sources_, readers_;
  std::vector<Buffer> decided_;  ///< what decisions read
  BufferSet state_;              ///< what some loop carries from trip to trip
  BufferSet added_in_loops_;
};

}  // namespace

BufferSet decisive_buffers(const Function& function) { return Decisions(function).decisive(); }

}  // namespace pyad::passes
