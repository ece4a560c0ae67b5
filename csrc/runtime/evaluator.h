#pragma once

#include "ir/builder.h"
#include "passes/runner.h"
#include "runtime/interpreter.h"

namespace pyad::runtime {

/// Runs a builder's finished top-level statements, each once, while it goes on recording. This is
/// how the recorder learns a value that Python needs.
class Evaluator {
 public:
  Evaluator(const ir::Builder& builder, std::shared_ptr<const ir::Routine> matmul)
      : builder_(builder), options_{.matmul = std::move(matmul)} {}

  [[nodiscard]] Frame& frame() { return frame_; }

  /// Gives an input its memory, which the caller keeps alive and unchanged.
  void bind(const ir::Buffer& input, const void* data);

  /// The statements of the body that have not run.
  [[nodiscard]] std::span<const ir::Statement> pending() const {
    return std::span(builder_.body()).subspan(body_done_);
  }

  /// Runs what is new, and returns a status as the C API does. After a failure it stays failed.
  int64_t advance();

  [[nodiscard]] const void* contents(const ir::Buffer& buffer);

  /// Writes the present value of a scalar expression to `out`.
  void evaluate(const ir::Expr& e, void* out);

  /// Frees a buffer that no later statement uses, once those that do use it have run.
  void release(const ir::Buffer& buffer) { released_.push_back(buffer); }

 private:
  int64_t run(const ir::Statement& statement);
  size_t number(const ir::Buffer& buffer);
  void free(const ir::Buffer& buffer);

  const ir::Builder& builder_;
  const passes::Options options_;
  ir::Function
      fragment_;  ///< has the inputs that are bound, and each batch of new statements in turn
  size_t prologue_done_ = 0, body_done_ = 0;
  int64_t status_ = PYAD_OK;
  Frame frame_;
  Allocation scratch_;
  ir::BufferMap<size_t> numbers_;
  std::vector<Allocation> storage_;  ///< by number
  std::vector<ir::Buffer> released_;
};

}  // namespace pyad::runtime
