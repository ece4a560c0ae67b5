#pragma once

#include "runtime/bytecode.h"
#include "runtime/frame.h"

namespace pyad::runtime {

/// Hazard-free statements, ready to run with no compiler. It is the reference for generated code,
/// and the path for programs that run too few times to pay for compiling.
class Interpreter {
 public:
  Interpreter(std::span<const ir::Statement> block, const Assembler::Numbering& number);
  Interpreter(Interpreter&&) noexcept;
  ~Interpreter();

  [[nodiscard]] int64_t scratch_bytes() const { return scratch_bytes_; }

  /// Returns a status as the C API does. The first word of `scratch` must be zero.
  [[nodiscard]] int64_t run(Frame& frame, std::byte* scratch) const;

 private:
  struct Step;
  class Run;

  std::vector<Step> compile(std::span<const ir::Statement> block,
                            const Assembler::Numbering& number);

  int64_t scratch_bytes_ = 8;
  std::vector<Step> steps_;
};

}  // namespace pyad::runtime
