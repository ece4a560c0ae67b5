#include "ir/builder.h"

#include "ir/access.h"
#include "ir/error.h"
#include "ir/hoist.h"
#include "ir/inline.h"
#include "ir/verifier.h"
#include "ir/walk.h"

namespace pyad::ir {
namespace {

void change_axes(Assign& assign, Domain domain, const Exprs& axes) {
  assign.domain = std::move(domain);
  for (Store& store : assign.stores) {
    store.target = substitute_axes(store.target, axes);
    store.value = substitute_axes(store.value, axes);
  }
}

void note_writes(const Block& statements, BufferSet& into) {
  for (const Statement& s : statements)
    for_each_nested_write(s, [&](const Buffer& b) { into.insert(b); });
}

}  // namespace

void canonicalise(Assign& assign) {
  if (assign.domain.empty()) return;
  Domain kept;
  Exprs axes;
  for (const Extent& extent : assign.domain) {
    axes.push_back(extent == Extent{1} ? integer(0) : axis(kept.size()));
    if (extent != Extent{1}) kept.push_back(extent);
  }
  if (kept.size() != axes.size()) change_axes(assign, std::move(kept), axes);

  const Expr target = assign.store().target;
  if (is_whole(target, assign.domain) || point_count(assign.domain) != target->buffer->size())
    return;
  if (auto inverse = invert(target, assign.domain);
      inverse && is_constant(inverse->is_reached, 1)) {
    assign.domain = whole_domain(target->buffer);
    assign.store().target = each(target->buffer);
    assign.store().value = substitute_axes(assign.store().value, inverse->axes);
    specialise_to_domain(assign);
  }
}

Builder::Builder(std::string name) { signature_.name = std::move(name); }

Buffer Builder::input(std::string name, DType dtype, Shape shape, Shape strides) {
  expect(strides.empty() || strides.size() == shape.size(), "an input needs one stride an axis");
  return signature_.inputs.emplace_back(
      BufferInfo{std::move(name), dtype, std::move(shape), Role::Input, std::move(strides)});
}

Buffer Builder::result(std::string name, DType dtype, Shape shape) {
  return signature_.results.emplace_back(local(std::move(name), dtype, std::move(shape)));
}

void Builder::at(const std::string& file, int line) {
  source_.line = line;
  if (source_.file && *source_.file == file) return;
  auto& shared = files_[file];
  if (!shared) shared = std::make_shared<const std::string>(file);
  source_.file = shared;
}

void Builder::emit(Statement statement) {
  verify(statement);
  open_.back()->push_back(std::move(statement));
  ++emitted_;
}

void Builder::assign(Domain domain, Expr target, Mode mode, Expr value,
                     std::optional<SumOrder> order) {
  for (Extent& extent : domain) {
    if (!extent.length) continue;
    // A length beyond its bound would write outside the memory that is planned for it.
    extent.length = apply(Op::Minimum, {this->value(extent.length), integer(extent.bound)});
    if (auto length = constant_value<int64_t>(extent.length)) extent = {*length};
  }
  if (std::ranges::any_of(domain, [](const Extent& extent) { return extent.bound <= 0; })) return;
  Statement statement = ir::assign(std::move(domain), std::move(target), mode, value, source_);
  verify(statement);
  canonicalise(*statement.as<Assign>());
  statement.as<Assign>()->order = std::move(order);
  emit(std::move(statement));
}

bool Builder::is_settled(const Expr& e) const {
  return std::ranges::all_of(e->loads, [&](const Node* load) {
    const Buffer& buffer = load->buffer;
    return buffer->rank() == 0 &&
           (buffer->role != Role::Local || settled_registers_.contains(buffer->id));
  });
}

Expr Builder::value(const Expr& e) {
  // Short index arithmetic stays in place, where the dependence tests can see it.
  constexpr int kMaxIndexDepth = 5;
  auto is_short_index = [&] {
    auto is_register = [](const Linear::Term& term) { return term.atom->op == Op::Load; };
    return e->dtype == DType::I64 && e->depth <= kMaxIndexDepth &&
           std::ranges::all_of(Linear(e).terms, is_register);
  };
  if (e->axes == 0 && is_settled(e) && (e->depth == 0 || is_short_index())) return e;
  const Buffer holder({.name = "s", .dtype = e->dtype, .bounds = e->bounds});
  settled_registers_.insert(holder->id);
  emit(define(holder, e, source_));
  return load(holder);
}

void Builder::check(const Expr& condition, int64_t code) {
  if (!is_constant(condition, 1)) emit({Check{condition, code}, source_});
}

void Builder::call(std::shared_ptr<const Routine> routine, const std::vector<Buffer>& inputs,
                   std::vector<Buffer> outputs) {
  Call call{std::move(routine), {}, std::move(outputs)};
  for (const Buffer& input : inputs) call.inputs.push_back(whole_view(input));
  emit({std::move(call), source_});
}

void Builder::loop(const Buffer& index, const Expr& count, const Buffer& running, Block body) {
  if (count && count->bounds.high <= 0) return;
  emit({Loop{index, count ? value(count) : Expr(), running ? load(running) : Expr(),
             std::move(body)},
        source_});
}

void Builder::branch(const Expr& condition, Block then, Block otherwise) {
  if (auto known = constant_value<bool>(condition))
    return splice(std::move(*known ? then : otherwise));
  emit({If{value(condition), std::move(then), std::move(otherwise)}, source_});
}

void Builder::splice(Block block) { append(*open_.back(), std::move(block)); }

std::vector<Buffer> Builder::inline_call(const Function& function,
                                         const std::vector<Buffer>& inputs) {
  Block block;
  std::vector<Buffer> results = inline_function(function, inputs, source_, block);
  for (Statement& statement : block) emit(std::move(statement));
  return results;
}

BufferSet Builder::from_outside(const Block& block, const Buffer& since) const {
  BufferSet written_outside, found;
  note_writes(*prologue_, written_outside);
  for (const auto& enclosing : open_) note_writes(*enclosing, written_outside);
  for (const Statement& statement : block) {
    for_each_nested_buffer(statement, [&](const Buffer& b) {
      const bool is_outside = !(since < b) || b->role == Role::Input || written_outside.contains(b);
      if (is_outside && b->role != Role::Table) found.insert(b);
    });
  }
  return found;
}

std::vector<std::pair<Buffer, Buffer>> Builder::hoist(Block& block,
                                                      const std::vector<Buffer>& inputs,
                                                      const Buffer& since) {
  BufferSet written, variant(inputs.begin(), inputs.end());
  note_writes(block, written);
  for (const Buffer& buffer : from_outside(block, since)) {
    if (written.contains(buffer)) variant.insert(buffer);
  }
  auto [statements, parts] = hoist_invariants(block, std::move(variant));
  splice(std::move(statements));
  return parts;
}

std::pair<Function, std::vector<Buffer>> Builder::outline(Block block, std::vector<Buffer> inputs,
                                                          const std::vector<Buffer>& results,
                                                          const Buffer& since) const {
  Function function{signature_.name};
  for (const Buffer& result : results) {
    block.push_back(
        define(function.results.emplace_back(local_like(result)), each(result), source_));
  }
  BufferSet written;
  note_writes(block, written);
  for (const Buffer& buffer : from_outside(block, since)) {
    if (!std::ranges::count(inputs, buffer)) inputs.push_back(buffer);
  }

  Block& entry = function.entries.emplace_back();
  BufferMap<Buffer> names;
  for (const Buffer& outer : inputs) {
    const Buffer& input = function.inputs.emplace_back(BufferInfo{.name = outer->name,
                                                                  .dtype = outer->dtype,
                                                                  .shape = outer->shape,
                                                                  .role = Role::Input,
                                                                  .bounds = outer->bounds});
    names[outer] = written.contains(outer) ? local_like(outer) : input;
    if (written.contains(outer)) entry.push_back(define(names[outer], each(input), source_));
  }
  for (Statement& statement : block) rename(statement, names);
  append(entry, std::move(block));
  verify(function, "outlining");
  return {std::move(function), std::move(inputs)};
}

void Builder::pop() {
  expect(open_.size() > 1, "no block is open");
  open_.pop_back();
}

Function Builder::finish() const {
  expect(open_.size() == 1, "a block is still open");
  Function function = signature_;
  append(function.entries.emplace_back(*prologue_), body());
  verify(function, "the builder");
  return function;
}

}  // namespace pyad::ir
