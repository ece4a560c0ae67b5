#include "autodiff/activity.h"

#include "autodiff/rules.h"
#include "ir/walk.h"

namespace pyad::autodiff {
namespace {

using namespace ir;
using Graph = BufferMap<std::vector<Buffer>>;
using Reached = std::unordered_set<Buffer, BufferHash>;

Reached reach(const Graph& graph, std::vector<Buffer> pending) {
  Reached reached;
  while (!pending.empty()) {
    const Buffer buffer = std::move(pending.back());
    pending.pop_back();
    if (!is_float(buffer->dtype) || !reached.insert(buffer).second) continue;
    if (auto edges = graph.find(buffer); edges != graph.end()) {
      pending.insert(pending.end(), edges->second.begin(), edges->second.end());
    }
  }
  return reached;
}

}  // namespace

Exprs differentiable_nodes(const Expr& value) {
  Exprs order;
  std::unordered_set<const Node*> seen;
  auto visit = [&](auto& self, const Expr& node) -> void {
    if (node->loads.empty() || !seen.insert(node.get()).second) return;
    for (size_t k = 0; k < node->operands.size(); ++k) {
      if (passes_derivative(node, k)) self(self, node[k]);
    }
    order.push_back(node);
  };
  if (is_float(value->dtype)) visit(visit, value);
  return order;
}

Activity::Activity(const Function& function, const std::vector<size_t>& wrt,
                   const std::vector<size_t>& of, Direction direction) {
  Graph downstream, upstream;
  auto connect = [&](const Buffer& from, const Buffer& to) {
    downstream[from].push_back(to);
    upstream[to].push_back(from);
  };
  std::vector<Buffer> sources, sinks;
  for (size_t k : wrt) sources.push_back(function.inputs.at(k));
  for (size_t k : of) sinks.push_back(function.results.at(k));
  std::vector<const Statement*> calls;
  for_each_statement(function, [&](const Statement& statement) {
    if (const auto* assign = statement.as<Assign>()) {
      for (const Expr& node : differentiable_nodes(assign->store().value)) {
        if (node->op == Op::Load) connect(node->buffer, assign->store().buffer());
      }
    } else if (const auto* call = statement.as<Call>(); call && !call->routine->is_observer) {
      calls.push_back(&statement);
      for (const View& input : call->inputs) {
        for (const Buffer& output : call->outputs) connect(input.element->buffer, output);
        if (call->routine->is_exchange) sinks.push_back(input.element->buffer);
      }
      if (call->routine->is_exchange)
        sources.insert(sources.end(), call->outputs.begin(), call->outputs.end());
    }
  });

  const Reached varied = reach(downstream, std::move(sources));
  for (const Buffer& useful : reach(upstream, std::move(sinks))) {
    if (varied.contains(useful)) active_.insert(useful);
  }

  for (const Statement* statement : calls) {
    const auto& [routine, inputs, outputs] = *statement->as<Call>();
    if (direction == Direction::Reverse ? routine->pullback : routine->pushforward) continue;
    // An effect may hand its input to a later call, out of the program's sight.
    const bool matters = routine->has_effect || std::ranges::any_of(outputs, std::ref(*this));
    auto is_varied = [&](const View& input) { return varied.contains(input.element->buffer); };
    if (routine->is_exchange || (matters && std::ranges::any_of(inputs, is_varied))) {
      throw NoDerivative(routine->name, statement->source);
    }
  }
}

std::vector<bool> Activity::of_inputs(const Call& call) const {
  std::vector<bool> flags;
  for (const View& input : call.inputs) {
    if (is_float(input.element->dtype)) flags.push_back(active_.contains(input.element->buffer));
  }
  return flags;
}

}  // namespace pyad::autodiff
