#include "runtime/evaluator.h"

#include "ir/error.h"
#include "ir/walk.h"
#include "passes/pipeline.h"

namespace pyad::runtime {

using namespace ir;

size_t Evaluator::number(const Buffer& buffer) {
  const auto [entry, is_new] = numbers_.try_emplace(buffer, storage_.size());
  if (is_new) {
    expect(buffer->role != Role::Input, "an input was evaluated before it was bound");
    const bool is_planned = buffer->role != Role::Table && buffer->role != Role::GrowingTape;
    storage_.push_back(is_planned ? Allocation(buffer->bytes()) : Allocation());
    frame_.resize(storage_.size());
    frame_.pointers.back() =
        is_planned ? storage_.back().data() : const_cast<std::byte*>(buffer->contents.data());
  }
  return entry->second;
}

void Evaluator::bind(const Buffer& input, const void* data) {
  const auto [entry, is_new] = numbers_.try_emplace(input, storage_.size());
  if (is_new) storage_.emplace_back(), fragment_.inputs.push_back(input);
  frame_.resize(storage_.size());
  frame_.pointers[entry->second] = const_cast<void*>(data);
}

void Evaluator::free(const Buffer& buffer) {
  if (const auto found = numbers_.find(buffer);
      found != numbers_.end() && !buffer->is_read_only()) {
    storage_[found->second] = {};
    numbers_.erase(found);
  }
}

int64_t Evaluator::run(const Statement& statement) {
  const Interpreter interpreter({&statement, 1},
                                [this](const Buffer& buffer) { return number(buffer); });
  if (scratch_.bytes() < interpreter.scratch_bytes())
    scratch_ = Allocation(interpreter.scratch_bytes());
  return interpreter.run(frame_, scratch_.data());
}

int64_t Evaluator::advance() {
  const uint64_t first_of_ours = local("", DType::Bool)->id;
  Block block;
  for (auto [from, done] :
       {std::pair<const Block*, size_t*>{builder_.prologue().get(), &prologue_done_},
        {&builder_.body(), &body_done_}}) {
    block.insert(block.end(), from->begin() + static_cast<ptrdiff_t>(*done), from->end());
    *done = from->size();
  }
  fragment_.entries.resize(1);
  fragment_.entries[0] = std::move(block);
  passes::lower_fragment(fragment_, options_);
  block = std::move(fragment_.entries[0]);

  // Arrays are freed as soon as they can be, for an unrolled program has a great many.
  BufferMap<size_t> last_use;
  for (const Buffer& buffer : std::exchange(released_, {})) last_use[buffer] = block.size();
  for (size_t p = 0; p < block.size(); ++p) {
    for_each_nested_buffer(block[p], [&](const Buffer& buffer) {
      if (buffer->id > first_of_ours || last_use.contains(buffer)) last_use[buffer] = p;
    });
  }
  for (size_t p = 0; p < block.size() && status_ == PYAD_OK; ++p) {
    status_ = run(block[p]);
    for_each_nested_buffer(block[p], [&](const Buffer& buffer) {
      if (const auto last = last_use.find(buffer); last != last_use.end() && last->second == p)
        free(buffer);
    });
  }
  for (const auto& [buffer, position] : last_use) free(buffer);
  return status_;
}

const void* Evaluator::contents(const Buffer& buffer) {
  const size_t n = number(buffer);
  return frame_.pointers[n];
}

void Evaluator::evaluate(const Expr& e, void* out) {
  expect(e->axes == 0, "the value of an expression over axes was asked for");
  const bool is_register = e->op == Op::Load && e->operands.empty();
  const Buffer holder = is_register ? e->buffer : local("value", e->dtype);
  if (!is_register) run(define(holder, e, {}));
  std::memcpy(out, contents(holder), static_cast<size_t>(size_of(e->dtype)));
  if (!is_register) free(holder);
}

}  // namespace pyad::runtime
