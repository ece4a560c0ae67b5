#include "passes/products/outer_products.h"

#include "ir/walk.h"
#include "passes/normalise/trip_accesses.h"

namespace pyad::passes {
namespace {

using namespace ir;

/// A smaller matrix stays in the nearest cache, where a sweep costs little.
constexpr int64_t kMinBatchedSide = 48;
constexpr int64_t kSmallestBatch = 8, kLargestBatch = 64;

bool adds_outer_product(const Statement& statement) {
  const auto* sum = statement.as<Assign>();
  if (!sum || sum->domain.size() != 2 || !is_static(sum->domain)) return false;
  const auto& [target, mode, value] = sum->store();
  if (mode != Mode::Add || !target->relaxed || target->guarded || target->axes != 0b11)
    return false;
  if (value->op != Op::Product && value->op != Op::Multiply && value->op != Op::Mul0) return false;
  return value[0]->axes && value[1]->axes && (value[0]->axes ^ value[1]->axes) == 0b11 &&
         std::min(sum->domain[0].bound, sum->domain[1].bound) >= kMinBatchedSide;
}

class Batcher {
 public:
  explicit Batcher(const Statement& loop) {
    for_each_nested(loop, [&](const Statement& s) {
      for_each_read(s, [&](const Buffer& buffer) { seen_.insert(buffer); });
      const bool adds = s.as<Assign>() && s.as<Assign>()->store().mode == Mode::Add;
      for_each_write(s, [&](const Buffer& buffer) {
        written_.insert(buffer);
        if (!adds) seen_.insert(buffer);
      });
    });
  }

  /// `runs` is how often the statement, which is the loop or is in it, may run in one of the
  /// loop's.
  void run(Statement& statement, int64_t runs) {
    if (const auto* loop = statement.as<Loop>())
      runs = std::min(runs * loop->index->bounds.length(), kLargestBatch);
    for_each_block(statement, [&](Block& block) {
      Block flushes;
      for (Statement& inner : std::exchange(block, {})) {
        if (runs >= kSmallestBatch && can_wait(inner)) {
          batch(inner, runs, block, flushes);
        } else {
          run(inner, runs);
          block.push_back(std::move(inner));
        }
      }
      append(block, std::move(flushes));  // last, for a branch would keep kernels from fusing
    });
  }

  Block before, after;

 private:
  [[nodiscard]] bool can_wait(const Statement& statement) const {
    if (!adds_outer_product(statement)) return false;
    const Expr& target = statement.as<Assign>()->store().target;
    return !seen_.contains(target->buffer) &&
           std::ranges::none_of(target->operands,
                                [&](const Expr& index) { return mentions(index, written_); });
  }

  void batch(const Statement& statement, int64_t runs, Block& block, Block& flushes) {
    const Domain& sides = statement.as<Assign>()->domain;
    const auto& [target, mode, value] = statement.as<Assign>()->store();
    const SourceLine& source = statement.source;
    const int64_t size = std::min({runs, sides[0].bound / 2, sides[1].bound / 2});
    const Buffer count({.name = "batched", .dtype = DType::I64, .bounds = {0, size}});
    Exprs factors;
    for (const Expr& vector : value->operands) {
      const size_t k = vector->axes == 0b10;
      const Buffer rows = temporary_for(vector, {{size}, sides[k]});
      block.push_back(assign({sides[k]}, load(rows, {load(count), axis(0)}), Mode::Set,
                             substitute_axes(vector, {axis(0), axis(0)}), source));
      factors.push_back(load(rows, {axis(2), axis(k)}));
    }
    const Statement empty = define(count, integer(0), source),
                    flush = assign({sides[0], sides[1], {size, load(count)}}, target, mode,
                                   apply(value->op, factors), source);
    before.push_back(empty);
    flushes.push_back(define(count, load(count) + integer(1), source));
    flushes.push_back({If{equal(load(count), integer(size)), {flush, empty}, {}}, source});
    after.push_back(flush);
  }

  BufferSet written_;
  BufferSet seen_;  ///< used for more than adding to
};

void batch_in(Block& block) {
  if (std::ranges::none_of(block, is_compound)) return;
  for (Statement& statement : std::exchange(block, {})) {
    bool has_work = false;
    for_each_nested(statement, [&](const Statement& s) { has_work |= adds_outer_product(s); });
    Block after;
    if (has_work && statement.as<Loop>()) {
      Batcher batcher(statement);
      batcher.run(statement, 1);
      append(block, std::move(batcher.before));
      after = std::move(batcher.after);
    }
    if (has_work) for_each_block(statement, batch_in);
    block.push_back(std::move(statement));
    append(block, std::move(after));
  }
}

}  // namespace

void batch_outer_products(Function& function) {
  for (Block& entry : function.entries) batch_in(entry);
}

}  // namespace pyad::passes
