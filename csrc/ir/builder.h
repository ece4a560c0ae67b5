#pragma once

#include <unordered_set>

#include "ir/statement.h"

namespace pyad::ir {

/// Appends statements to the innermost open block, and checks each as it comes.
///
/// Blocks are filled while detached and attached afterwards, so a recorder abandons an attempt at
/// staging a loop by dropping its block.
class Builder {
 public:
  explicit Builder(std::string name);

  Buffer input(std::string name, DType dtype, Shape shape, Shape strides = {});
  Buffer result(std::string name, DType dtype, Shape shape);

  /// Sets the source line of the statements that follow.
  void at(const std::string& file, int line);

  void assign(Domain domain, Expr target, Mode mode, Expr value,
              std::optional<SumOrder> order = {});

  /// The present value of a scalar, as an expression that later writes can't change.
  [[nodiscard]] Expr value(const Expr& e);

  void check(const Expr& condition, int64_t code);
  void call(std::shared_ptr<const Routine> routine, const std::vector<Buffer>& inputs,
            std::vector<Buffer> outputs);
  void loop(const Buffer& index, const Expr& count, const Buffer& running, Block body);
  void branch(const Expr& condition, Block then, Block otherwise);
  void splice(Block block);

  /// Runs every entry of `function` once on `inputs`, and returns new buffers with its results.
  std::vector<Buffer> inline_call(const Function& function, const std::vector<Buffer>& inputs);

  /// Makes a function of a detached block, with an input for each buffer that it takes from
  /// outside, and returns those buffers: `inputs`, then the others. Buffers no newer than `since`
  /// are outside.
  [[nodiscard]] std::pair<Function, std::vector<Buffer>> outline(Block block,
                                                                 std::vector<Buffer> inputs,
                                                                 const std::vector<Buffer>& results,
                                                                 const Buffer& since) const;

  /// Moves here the work in a detached block that doesn't depend on `inputs`, before it is
  /// outlined. Returns the `parts` of `hoist_invariants`.
  std::vector<std::pair<Buffer, Buffer>> hoist(Block& block, const std::vector<Buffer>& inputs,
                                               const Buffer& since);

  void push(std::shared_ptr<Block> block) { open_.push_back(std::move(block)); }
  void pop();

  /// The block that runs before the body.
  [[nodiscard]] const std::shared_ptr<Block>& prologue() const { return prologue_; }
  [[nodiscard]] const Block& body() const { return *open_.front(); }
  [[nodiscard]] int64_t emitted() const { return emitted_; }

  [[nodiscard]] Function finish() const;

 private:
  void emit(Statement statement);
  [[nodiscard]] BufferSet from_outside(const Block& block, const Buffer& since) const;
  [[nodiscard]] bool is_settled(const Expr& e) const;

  Function signature_;
  std::shared_ptr<Block> prologue_ = std::make_shared<Block>();
  std::vector<std::shared_ptr<Block>> open_{std::make_shared<Block>()};
  std::unordered_set<uint64_t> settled_registers_;
  std::unordered_map<std::string, std::shared_ptr<const std::string>> files_;
  SourceLine source_;
  int64_t emitted_ = 0;
};

/// Drops the axes of length 1, and orders the rest so that a whole target is walked in C order.
void canonicalise(Assign& assign);

}  // namespace pyad::ir
