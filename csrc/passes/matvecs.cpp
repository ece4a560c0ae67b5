#include "passes/matvecs.h"

#include "ir/linear.h"
#include "ir/walk.h"
#include "passes/decisions.h"
#include "passes/products.h"

namespace pyad::passes {
namespace {

using namespace ir;

/// Whether one factor has all the axes of the other, and is contiguous along one of them.
bool is_matvec(const Assign& assign) {
  const Expr& value = assign.store().value;
  if (value->op != Op::Product) return false;
  return std::ranges::any_of(value->operands, [&](const Expr& matrix) {
    if (matrix->op != Op::Load || matrix->axes != value->axes) return false;
    return std::ranges::any_of(address(matrix).terms, [](const Linear::Term& term) {
      return term.atom->op == Op::Axis && std::abs(term.factor) == 1;
    });
  });
}

}  // namespace

void lower_matvecs(Function& function) {
  std::vector<Store*> products;
  for_each_statement(function, [&](Statement& statement) {
    auto* assign = statement.as<Assign>();
    if (assign && is_matvec(*assign) && suits_blas(*assign)) products.push_back(&assign->store());
  });
  if (products.empty()) return;
  const BufferSet decisive = decisive_buffers(function);
  for (Store* product : products) {
    if (!decisive.contains(product->buffer()))
      product->value = product->value[0] * product->value[1];
  }
}

}  // namespace pyad::passes
