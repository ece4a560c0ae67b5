#include "codegen/reciprocals.h"

#include <limits>
#include <ranges>
#include <unordered_set>

#include "ir/rewrite.h"

namespace pyad::codegen {
namespace {

using namespace ir;

bool is_product(const Expr& e) { return e->op == Op::Multiply || e->op == Op::Mul0; }

/// Whether a small relative error in operand `k` is no more than that in `node`.
bool scales_with(const Expr& node, size_t k) {
  return is_product(node) || node->op == Op::Negative || (node->op == Op::Divide && k == 0);
}

/// The quotients whose rounding reaches nothing but derivatives, each after its operands.
Exprs free_quotients(const Exprs& roots, size_t axis) {
  const Exprs nodes = post_order(roots);
  std::unordered_set<const Node*> exact;
  for (const Expr& root : roots) {
    if (!root->relaxed) exact.insert(root.get());
  }
  for (const Expr& node : nodes | std::views::reverse) {
    for (size_t k = 0; k < node->operands.size(); ++k) {
      const bool may_round = is_float(node->dtype) && (node[k]->relaxed || scales_with(node, k));
      if (!may_round || exact.contains(node.get())) exact.insert(node[k].get());
    }
  }
  Exprs quotients;
  for (const Expr& node : nodes) {
    if (node->op == Op::Divide && !exact.contains(node.get()) && node[1]->axes >> axis &&
        !node[1]->relaxed) {
      quotients.push_back(node);
    }
  }
  return quotients;
}

/// Whether a number and its reciprocal, which has the same sign, are both normal.
Expr are_normal(const Expr& divisor, const Expr& reciprocal) {
  const double smallest = divisor->dtype == DType::F32 ? std::numeric_limits<float>::min()
                                                       : std::numeric_limits<double>::min();
  return less(apply(Op::Absolute, {divisor + reciprocal}), constant(1 / smallest, divisor->dtype));
}

}  // namespace

SharedReciprocals share_reciprocals(const Exprs& roots, size_t axis) {
  SharedReciprocals shared{roots, boolean(true)};
  const Exprs quotients = free_quotients(roots, axis);
  ExprMap<Exprs> by_divisor;
  Exprs divisors;
  for (const Expr& quotient : quotients) {
    Exprs& alike = by_divisor[quotient[1]];
    if (alike.empty()) divisors.push_back(quotient[1]);
    alike.push_back(quotient);
  }
  std::ranges::stable_sort(divisors, std::greater(), [](const Expr& e) { return e->depth; });

  ExprMap<Expr> reciprocals;
  for (const Expr& divisor : divisors) {  // each product before its factors
    const Exprs& alike = by_divisor.at(divisor);
    const auto derived = reciprocals.find(divisor);
    const bool is_derived = derived != reciprocals.end();
    const Expr reciprocal = is_derived ? derived->second : constant(1, divisor->dtype) / divisor;
    bool is_factor = alike.size() > 1 || (is_derived && !is_constant(alike[0][0], 1));
    for (size_t k = 0; divisor->op == Op::Multiply && k < 2; ++k) {
      if (by_divisor.contains(divisor[k]))
        is_factor |= reciprocals.try_emplace(divisor[k], divisor[1 - k] * reciprocal).second;
    }
    if (!is_factor) continue;
    reciprocals[divisor] = reciprocal;
    shared.is_accurate = shared.is_accurate & are_normal(divisor, reciprocal);
  }
  if (reciprocals.empty()) return shared;

  // A divisor is exact, and so has no free quotient inside it.
  ExprMap<Expr> changed;
  auto current = [&](const Expr& e) { return changed.contains(e) ? changed.at(e) : e; };
  for (const Expr& node : post_order(roots, false)) {
    if (node->op == Op::Load) continue;
    Exprs operands;
    for (const Expr& operand : node->operands) operands.push_back(current(operand));
    const bool is_shared = node->op == Op::Divide && reciprocals.contains(node[1]) &&
                           std::ranges::count(by_divisor.at(node[1]), node);
    changed[node] = is_shared ? operands[0] * reciprocals.at(node[1]) : rebuild(node, operands);
  }
  for (Expr& root : shared.roots) root = current(root);
  return shared;
}

}  // namespace pyad::codegen
