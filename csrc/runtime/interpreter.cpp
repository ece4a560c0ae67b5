#include "runtime/interpreter.h"

#include "ir/linear.h"
#include "ir/loop_nest.h"
#include "ir/rewrite.h"

namespace pyad::runtime {

using namespace ir;

struct Interpreter::Step {
  enum class Kind : uint8_t { Scalar, Array, Loop, If, Check, Call, Move, Reserve } kind;
  Bytecode code;
  /// Scratch offsets: of the extents; a count; a condition; or the starts of a call's operands.
  std::vector<uint32_t> values;
  std::vector<size_t> buffers;
  int64_t constant = 0;  ///< a check's code; the bytes in a tape's row; whether a loop is reversed
  std::vector<std::vector<Step>> blocks;
  std::unique_ptr<CallSite> call;
};

class Interpreter::Run {
 public:
  Run(Frame& frame, std::byte* scratch) : frame_(frame), machine_{frame.pointers.data(), scratch} {}

  int64_t block(const std::vector<Step>& steps) {
    for (const Step& step : steps) {
      execute(step.code.once, machine_, 1);
      if (step.kind == Step::Kind::Scalar) continue;
      if (const int64_t status = finish(step)) return status;
    }
    return spend(static_cast<int64_t>(steps.size() + 1) * kStepFuel);
  }

 private:
  // Fuel is counted in operations on an element. A tankful takes some tens of milliseconds.
  static constexpr int64_t kFuel = 20'000'000, kStepFuel = 16;

  int64_t spend(int64_t fuel) {
    if ((fuel_ -= fuel) > 0) return PYAD_OK;
    fuel_ = kFuel;
    return frame_.poll();
  }

  template <class T>
  T& value(uint32_t offset) const {
    return *reinterpret_cast<T*>(machine_.scratch + offset);
  }

  int64_t sweep(const Step& step, size_t k) {
    const int64_t length = value<int64_t>(step.values[k]);
    if (k + 1 < step.values.size()) {
      for (int64_t i = 0; i < length; ++i) {
        value<int64_t>(static_cast<uint32_t>(8 * (k + 1))) = i;
        if (const int64_t status = sweep(step, k + 1)) return status;
      }
      return PYAD_OK;
    }
    execute(step.code.each_row, machine_, 1);
    for (int64_t& i = machine_.position = 0; i < length; i += kBlockLength) {
      execute(step.code.each_block, machine_, std::min(kBlockLength, length - i));
    }
    return spend(length * static_cast<int64_t>(step.code.each_block.size()));
  }

  int64_t loop(const Step& step) {
    const int64_t count = value<int64_t>(step.values[0]);
    const Step& condition = step.blocks[1][0];
    for (int64_t i = 0; i < count; ++i) {
      execute(condition.code.once, machine_, 1);
      if (!value<bool>(condition.values[0])) break;
      *static_cast<int64_t*>(machine_.pointers[step.buffers[0]]) =
          step.constant ? count - 1 - i : i;
      if (const int64_t status = block(step.blocks[0])) return status;
    }
    return PYAD_OK;
  }

  int64_t call(const Step& step) {
    void** data = &value<void*>(step.values.back());
    for (size_t k = 0; k < step.buffers.size(); ++k) {
      const int64_t start = value<int64_t>(step.values[k]) * size_of(step.call->layouts[k].dtype);
      data[k] = static_cast<std::byte*>(machine_.pointers[step.buffers[k]]) + start;
    }
    if (const int64_t status = frame_.call(*step.call, data)) return status;
    return spend(kFuel / 64);
  }

  int64_t finish(const Step& step) {
    switch (step.kind) {
      case Step::Kind::Array: {
        // With no point to visit, not even the loads that are the same for all of them may run.
        auto is_empty = [&](uint32_t extent) { return value<int64_t>(extent) <= 0; };
        if (std::ranges::any_of(step.values, is_empty)) return PYAD_OK;
        machine_.block_length = std::min(kBlockLength, value<int64_t>(step.values.back()));
        execute(step.code.before_rows, machine_, 1);
        return sweep(step, 0);
      }
      case Step::Kind::Loop:
        return loop(step);
      case Step::Kind::If:
        return block(step.blocks[value<bool>(step.values[0]) ? 0 : 1]);
      case Step::Kind::Check:
        return value<bool>(step.values[0]) ? int64_t{PYAD_OK} : step.constant;
      case Step::Kind::Call:
        return call(step);
      case Step::Kind::Move:
        std::swap(machine_.pointers[step.buffers[0]], machine_.pointers[step.buffers[1]]);
        return PYAD_OK;
      default: {
        const int64_t rows = value<int64_t>(step.values[0]);
        return rows <= frame_.rows[step.buffers[0]]
                   ? int64_t{PYAD_OK}
                   : frame_.grow(step.buffers[0], rows, step.constant);
      }
    }
  }

  Frame& frame_;
  Machine machine_;
  int64_t fuel_ = kFuel;
};

Interpreter::Interpreter(std::span<const Statement> block, const Assembler::Numbering& number)
    : steps_(compile(block, number)) {}

Interpreter::Interpreter(Interpreter&&) noexcept = default;
Interpreter::~Interpreter() = default;

int64_t Interpreter::run(Frame& frame, std::byte* scratch) const {
  return Run(frame, scratch).block(steps_);
}

std::vector<Interpreter::Step> Interpreter::compile(std::span<const Statement> block,
                                                    const Assembler::Numbering& number) {
  using Kind = Step::Kind;
  std::vector<Step> steps;
  steps.reserve(block.size());
  auto step_for = [&](Kind kind, const Exprs& scalars) {
    Step step{kind};
    Assembler assembler(0, number);
    for (const Expr& e : scalars) step.values.push_back(assembler.scalar(e));
    step.code = assembler.finish();
    scratch_bytes_ = std::max<int64_t>(scratch_bytes_, step.code.scratch_bytes);
    return step;
  };

  for (const Statement& statement : block) {
    Step step;
    if (const auto* assign = statement.as<Assign>()) {
      const Assign nest = as_loop_nest(*assign);
      Assembler assembler(nest.domain.size(), number);
      step.kind = nest.domain.empty() ? Kind::Scalar : Kind::Array;
      for (const Extent& extent : nest.domain)
        step.values.push_back(assembler.scalar(length_of(extent)));
      assembler.stores(nest.stores);
      step.code = assembler.finish();
    } else if (const auto* loop = statement.as<Loop>()) {
      step = step_for(Kind::Loop, {loop->count ? loop->count : integer(kMaxLength)});
      step.buffers = {number(loop->index)};
      step.constant = loop->reversed;
      step.blocks.push_back(compile(loop->body, number));
      step.blocks.emplace_back().push_back(
          step_for(Kind::Scalar, {loop->running ? loop->running : boolean(true)}));
    } else if (const auto* branch = statement.as<If>()) {
      step = step_for(Kind::If, {branch->condition});
      step.blocks.push_back(compile(branch->then, number));
      step.blocks.push_back(compile(branch->otherwise, number));
    } else if (const auto* check = statement.as<Check>()) {
      step = step_for(Kind::Check, {check->condition});
      step.constant = check->code;
    } else if (const auto* call = statement.as<Call>()) {
      Exprs starts;
      std::vector<size_t> buffers;
      for (const View& view : call->inputs) {
        const Expr first = substitute_axes(view.element, Exprs(view.shape.size(), integer(0)));
        starts.push_back(address(first).expr());
        buffers.push_back(number(first->buffer));
      }
      for (const Buffer& output : call->outputs) buffers.push_back(number(output));
      starts.resize(buffers.size(), integer(0));
      step = step_for(Kind::Call, starts);
      step.values.push_back(step.code.scratch_bytes);
      step.code.scratch_bytes += static_cast<uint32_t>(sizeof(void*) * (buffers.size() + 1));
      step.buffers = std::move(buffers);
      step.call = std::make_unique<CallSite>(*call, statement.source);
    } else if (const auto* move = statement.as<Move>()) {
      step.kind = Kind::Move;
      step.buffers = {number(move->to), number(move->from)};
    } else {
      const auto& [tape, rows] = *statement.as<Reserve>();
      step = step_for(Kind::Reserve, {rows});
      step.buffers = {number(tape)};
      step.constant = tape->strides[0] * size_of(tape->dtype);
    }
    scratch_bytes_ = std::max<int64_t>(scratch_bytes_, step.code.scratch_bytes);
    steps.push_back(std::move(step));
  }
  return steps;
}

}  // namespace pyad::runtime
