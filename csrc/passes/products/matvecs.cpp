#include "passes/products/matvecs.h"

#include "ir/walk.h"
#include "passes/normalise/decisions.h"
#include "passes/products/products.h"

namespace pyad::passes {
namespace {

using namespace ir;

/// Whether one factor has all the axes of the other.
bool is_matvec(const Assign& assign) {
  const Expr& value = assign.store().value;
  return value->op == Op::Product &&
         (value[0]->axes == value->axes || value[1]->axes == value->axes);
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
