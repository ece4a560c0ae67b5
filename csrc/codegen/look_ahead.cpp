#include "codegen/look_ahead.h"

#include <unordered_set>

#include "ir/loop_nest.h"
#include "ir/rewrite.h"

namespace pyad::codegen {
namespace {

using namespace ir;

/// Fewer waiting operations than this fit in the queues, and more have work of their own to do.
constexpr int64_t kFewestWaiting = 16, kMostWaiting = 64;
/// Each is held twice, and only the widest vectors have registers enough.
constexpr size_t kMostValuesAhead = 6;
constexpr int kRoomyVectorBytes = 64;

bool has_long_latency(const Expr& e) { return e->op == Op::Sqrt || e->op == Op::Divide; }

/// The first slow operations along `axis`, and whatever comes before them that the rest needs too.
Exprs values_to_compute_ahead(const Exprs& roots, size_t axis, const Target& target) {
  if (target.vector_bytes < kRoomyVectorBytes) return {};
  Exprs nodes = post_order(roots, false), slow;
  std::erase_if(nodes, [&](const Expr& node) { return !(node->axes >> axis); });
  std::unordered_set<const Node*> late;
  int64_t waiting = 0;
  for (const Expr& node : nodes) {
    const bool waits = std::ranges::any_of(
        node->operands, [&](const Expr& operand) { return late.contains(operand.get()); });
    if (!waits && has_long_latency(node)) slow.push_back(node);
    if (waits || has_long_latency(node)) late.insert(node.get());
    if (waits) waiting += has_long_latency(node) ? 1 : own_cost(node);
  }
  if (waiting < kFewestWaiting || waiting > kMostWaiting) return {};

  std::unordered_set<const Node*> early, needed;
  for (const Expr& node : post_order(slow, false)) {
    early.insert(node.get());
    if (node->op != Op::Load) continue;
    const auto strided = as_strided(node, axis);
    if (!strided || std::abs(strided->stride) > 1) return {};  // a record would be sorted twice
  }
  for (const Expr& root : roots) needed.insert(root.get());
  for (const Expr& node : nodes) {
    if (early.contains(node.get())) continue;
    for (const Expr& operand : node->operands) needed.insert(operand.get());
  }
  // A load is as quickly done again.
  std::erase_if(nodes, [&](const Expr& node) {
    return !early.contains(node.get()) || !needed.contains(node.get()) || node->op == Op::Load ||
           !is_float(node->dtype);
  });
  return nodes.size() <= kMostValuesAhead ? nodes : Exprs();
}

}  // namespace

LookAhead::LookAhead(Writer& writer, Lanes& lanes, const Exprs& roots, size_t axis, int width)
    : w_(writer), lanes_(lanes), width_(width) {
  for (const Expr& e : values_to_compute_ahead(roots, axis, w_.target()))
    slots_.emplace_back(e, w_.stack_slot(type_of(e->dtype, width)));
}

void LookAhead::start(const Value& first) {
  lanes_.scoped([&] {
    lanes_.enter({}, first, std::nullopt);
    for (const auto& [e, slot] : slots_) {
      const Value value = lanes_(e);
      w_.store(value, slot);
      // Or LLVM would put it off until just before its use.
      if (has_long_latency(e))
        w_.line("store volatile " + value.typed() + ", ptr " + w_.stack_slot(value.type()));
    }
  });
}

void LookAhead::advance(const Value& first, const Value& end) {
  if (slots_.empty()) return;
  std::vector<Value> present;
  for (const auto& [e, slot] : slots_) present.push_back(w_.load(slot, e->dtype, width_));
  const Value step = int_literal(width_), next = w_.binary("add nsw", first, step);
  start(w_.intrinsic("smin", {next, w_.binary("sub nsw", end, step)}));
  for (size_t k = 0; k < slots_.size(); ++k) lanes_.bind(slots_[k].first, present[k]);
}

}  // namespace pyad::codegen
