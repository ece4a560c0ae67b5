#include "codegen/plain_products.h"

namespace pyad::codegen {
namespace {

using namespace ir;

Expr plain(const Expr& node, std::optional<size_t> axis, ExprMap<Expr>& done) {
  // Only a relaxed value may have a zero of either sign.
  if (!is_float(node->dtype) || !node->relaxed || (axis && !(node->axes >> *axis))) return node;
  if (auto found = done.find(node); found != done.end()) return found->second;
  Exprs operands = node->operands;
  for (size_t k = 0; k < operands.size(); ++k) {
    if (passes_nan(node, k)) operands[k] = plain(operands[k], axis, done);
  }
  const Op op = node->op == Op::Mul0 ? Op::Multiply : node->op;
  return done[node] = op == node->op && operands == node->operands ? node : apply(op, operands);
}

}  // namespace

bool passes_nan(const Expr& node, size_t k) {
  switch (node->op) {
    case Op::Add:
    case Op::Subtract:
    case Op::Negative:
    case Op::Multiply:
    case Op::Mul0:
    case Op::Divide:
      return true;
    case Op::Select:
      return k > 0;  // an arm that is not chosen doesn't matter
    default:
      return false;
  }
}

Exprs with_plain_products(const Exprs& roots, std::optional<size_t> axis) {
  ExprMap<Expr> done;
  Exprs result;
  for (const Expr& root : roots) result.push_back(plain(root, axis, done));
  return result;
}

}  // namespace pyad::codegen
