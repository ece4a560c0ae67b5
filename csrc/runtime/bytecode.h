#pragma once

// Register bytecode for the interpreter. One instruction handles a scalar or a block of elements,
// so an array statement pays for dispatch once in each block, and its temporaries stay in cache.

#include "ir/statement.h"

namespace pyad::runtime {

inline constexpr int64_t kBlockLength = 256;

/// What running bytecode reads and writes.
struct Machine {
  void** pointers;
  std::byte* scratch;
  int64_t position = 0;      ///< of the present block along the innermost axis
  int64_t block_length = 0;  ///< of the longest block of the present statement
};

/// Operands are offsets into the scratch memory.
struct Instruction {
  void (*run)(const Instruction&, const Machine&, int64_t n);
  ir::BlockFunction function = nullptr;
  uint32_t out = 0, a = 0, b = 0, c = 0;
  uint32_t buffer = 0;
  int64_t offset = 0, stride = 0;  ///< in elements; `offset` is also a constant's bits
};

/// The code of one statement, by how often it runs.
struct Bytecode {
  std::vector<Instruction> once;
  std::vector<Instruction> before_rows;  ///< once, unless the domain is empty
  std::vector<Instruction> each_row, each_block;
  uint32_t scratch_bytes = 0;
};

inline void execute(const std::vector<Instruction>& code, const Machine& machine, int64_t n) {
  for (const Instruction& instruction : code) instruction.run(instruction, machine, n);
}

/// Compiles the expressions and stores of one statement over `rank` axes. The position along each
/// outer axis `k` is read from the scratch offset `8 * (k + 1)`.
class Assembler {
 public:
  using Numbering = std::function<size_t(const ir::Buffer&)>;

  Assembler(size_t rank, const Numbering& number);

  /// Where the value of an expression that doesn't depend on the innermost axis will be.
  uint32_t scalar(const ir::Expr& e);

  void stores(const std::vector<ir::Store>& stores);

  [[nodiscard]] Bytecode finish() { return std::move(code_); }

 private:
  /// Where a block of the expression's values will be.
  uint32_t block(const ir::Expr& e);
  uint32_t compute(const ir::Expr& e, bool as_block);
  Instruction access(const ir::Expr& load, bool as_block, bool& is_strided);
  uint32_t emit(Instruction instruction, const ir::Expr& e, bool as_block);
  [[nodiscard]] bool varies(const ir::Expr& e) const { return rank_ && e->axes >> (rank_ - 1); }

  size_t rank_;
  bool is_in_domain_ = false;
  const Numbering& number_;
  Bytecode code_;
  ir::ExprMap<uint32_t> scalars_, blocks_;
};

}  // namespace pyad::runtime
