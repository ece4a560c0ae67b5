#include "codegen/scalar_runs.h"

#include <unordered_set>

#include "codegen/plain_products.h"
#include "ir/access.h"
#include "ir/rewrite.h"

namespace pyad::codegen {
namespace {

using namespace ir;

// Every value that a run stores in an array is alive at its test.
constexpr size_t kLongestRun = 96, kMostElementsStored = 12;

/// The stores that a run has put off, in order.
class PendingStores {
 public:
  /// Adds a statement, unless it may touch an element that is pending under another index.
  bool add(const Store& store) {
    const bool is_sum = store.mode == Mode::Add && is_float(store.value->dtype);
    if ((store.mode != Mode::Set && !is_sum) || store.target->guarded) return false;
    // Whatever is computed from a relaxed value is relaxed too.
    if (store.value->relaxed && !store.target->relaxed) return false;

    bool is_known = true;
    auto forwarded = [&](const Expr& read) {
      const auto found = find(read, is_known);
      return found == stores_.end() ? read : found->value;
    };
    auto as_of_now = [&](const Expr& e) {
      return replace_loads(e, [&](const Buffer& b) { return written_.contains(b); }, forwarded);
    };
    Exprs indices = store.target->operands;
    for (Expr& index : indices) index = as_of_now(index);
    const Expr target = rebuild(store.target, std::move(indices));
    if (target->op != Op::Load) return false;
    Expr value = as_of_now(store.value);
    if (is_sum) value = forwarded(target) + value;
    const auto replaced = find(target, is_known);
    const bool is_new_element = replaced == stores_.end() && target->buffer->rank() > 0;
    if (!is_known || elements_ + is_new_element > kMostElementsStored) return false;

    if (replaced != stores_.end()) stores_.erase(replaced);
    elements_ += is_new_element;
    written_.insert(target->buffer);
    stores_.push_back({target, Mode::Set, std::move(value)});
    return true;
  }

  [[nodiscard]] const std::vector<Store>& stores() const { return stores_; }

 private:
  /// The store to `element`, if any. Clears `is_known` if that depends on the data.
  std::vector<Store>::iterator find(const Expr& element, bool& is_known) {
    return std::ranges::find_if(stores_, [&](const Store& store) {
      if (store.buffer() != element->buffer) return false;
      const Linear distance = address(store.target) - address(element);
      const bool is_fixed = distance.terms.empty() && !element->guarded;
      is_known &= is_fixed || (!element->guarded && are_disjoint(store.target, {}, element, {}));
      return is_fixed && distance.constant == 0;
    });
  }

  std::vector<Store> stores_;
  BufferSet written_;
  size_t elements_ = 0;
};

/// Enough of `values` that a NaN in any of them shows in one.
Exprs witnesses(Exprs values) {
  std::ranges::stable_sort(values, std::greater(), [](const Expr& e) { return e->depth; });
  std::unordered_set<const Node*> covered;
  auto cover = [&](auto& self, const Expr& node) -> void {
    if (!covered.insert(node.get()).second || node->op == Op::Select) return;
    for (size_t k = 0; k < node->operands.size(); ++k) {
      if (node->op != Op::Mul0 && passes_nan(node, k)) self(self, node[k]);
    }
  };
  Exprs chosen;
  for (const Expr& value : values) {
    if (!covered.contains(value.get())) chosen.push_back(value);
    cover(cover, value);
  }
  return chosen;
}

/// It masks the factors, for a product that the plain value shared could not fuse with its sum.
Expr with_masks(const Expr& node) {
  if (node->op != Op::Mul0 || !node->relaxed) return node;
  const Expr none = zero(node->dtype);
  const Expr is_zero = equal(node[0], none) | equal(node[1], none);
  return select(is_zero, none, node[0]) * select(is_zero, none, node[1]);
}

}  // namespace

ScalarRun leading_run(std::span<const Statement> statements) {
  ScalarRun run;
  PendingStores pending;
  for (const Statement& statement : statements.first(std::min(statements.size(), kLongestRun))) {
    const auto* assign = statement.as<Assign>();
    if (!assign || !assign->domain.empty()) break;
    if ((run.length == 0 && !assign->store().target->relaxed) || !pending.add(assign->store()))
      break;
    ++run.length;
  }
  const Exprs values = values_of(pending.stores());
  run.plain = with_plain_products(values, std::nullopt);
  Rewriter without_branches(with_masks, [](const Expr& e) { return e->relaxed; });
  Exprs changed;
  for (size_t k = 0; k < values.size(); ++k) {
    const bool differs = run.plain[k] != values[k];
    run.targets.push_back(pending.stores()[k].target);
    run.strong.push_back(differs ? without_branches(values[k]) : Expr());
    if (differs) changed.push_back(run.plain[k]);
  }
  run.tested = witnesses(std::move(changed));
  return run;
}

}  // namespace pyad::codegen
