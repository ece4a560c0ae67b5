#pragma once

#include "codegen/writer.h"
#include "ir/expr.h"

namespace pyad::codegen {

/// One operation on operands of equal width, but that a float's exponent may be a scalar. If
/// `relaxed`, it may be contracted with its neighbours.
[[nodiscard]] Value emit_operation(Writer& writer, ir::Op op, const std::vector<Value>& operands,
                                   bool relaxed = false);

/// Emits expression DAGs, each node once. A subclass says what loads and axes are.
class Expressions {
 public:
  explicit Expressions(Writer& writer) : writer_(writer) {}
  virtual ~Expressions() = default;

  /// A scalar, unless the expression depends on something that is a vector.
  Value operator()(const ir::Expr& e);

  /// Runs `emit`, then forgets what it computed: those values don't dominate what follows.
  void scoped(const std::function<void()>& emit);

 protected:
  virtual Value leaf(const ir::Expr& e) = 0;
  void bind(const ir::Expr& e, Value value);

  Writer& writer_;

 private:
  Value compute(const ir::Expr& e);
  std::vector<Value> widened(const ir::Exprs& operands, bool keeps_literals = false);

  ir::ExprMap<Value> known_;
  ir::Exprs order_;
};

}  // namespace pyad::codegen
