#include "autodiff/adjoint.h"

#include "autodiff/backpropagate.h"
#include "autodiff/effect_log.h"
#include "autodiff/prepare.h"
#include "autodiff/residuals.h"
#include "autodiff/revolve.h"
#include "autodiff/strips.h"
#include "ir/access.h"
#include "ir/builder.h"
#include "ir/error.h"
#include "ir/inline.h"
#include "ir/liveness.h"
#include "ir/walk.h"

namespace pyad::autodiff {
namespace {

using namespace ir;

class Adjoint {
 public:
  Adjoint(Function& function, const Activity& active, BufferMap<Trips> trips,
          const EffectLog& effects, const UndoLog& undos)
      : function_(function),
        top_(function.entries.front()),
        active_(active),
        trips_(std::move(trips)),
        effects_(effects),
        undos_(undos),
        use_def_(function),
        residuals_(top_, use_def_) {
    for_each_statement(function, [&](const Statement& statement) {
      bool reads_active = false;
      for_each_read(statement, [&](const Buffer& buffer) { reads_active |= active(buffer); });
      for_each_write(statement,
                     [&](const Buffer& buffer) { active_writes_[buffer] += reads_active; });
    });
  }

  Traffic run(const std::vector<size_t>& wrt, const std::vector<size_t>& seeded) {
    Block reverse;
    for (size_t k : seeded) {
      const Buffer result = function_.results.at(k);
      const Buffer seed = function_.inputs.emplace_back(BufferInfo{.name = "seed",
                                                                   .dtype = result->dtype,
                                                                   .shape = result->shape,
                                                                   .role = Role::Input,
                                                                   .relaxed = true});
      if (active_(result)) accumulate(whole_domain(result), each(result), each(seed), {}, reverse);
    }
    Block sweep = reverse_block(top_, {});
    append(reverse, std::move(reverse_setup_));
    append(reverse, std::move(sweep));
    for (size_t k : wrt) {
      const Buffer input = function_.inputs.at(k);
      const Buffer result = local("d_" + input->name, input->dtype, input->shape, true);
      const Expr value = nonzero_.contains(input) ? each(cotangent(input)) : zero(input->dtype);
      reverse.push_back(define(result, value, {}));
      function_.results.push_back(result);
    }
    residuals_.finish(reverse);
    append(forward_setup_, std::move(top_));
    function_.entries = {std::move(forward_setup_), std::move(reverse)};
    return residuals_.traffic();
  }

 private:
  const Buffer& cotangent(const Buffer& primal) {
    Buffer& buffer = cotangents_[primal];
    if (!buffer)
      buffer = Buffer({.name = "d_" + primal->name,
                       .dtype = primal->dtype,
                       .shape = primal->shape,
                       .relaxed = true,
                       .is_ragged = primal->is_ragged});
    return buffer;
  }

  Expr cotangent(const Expr& element) {
    return load(cotangent(element->buffer), element->operands);
  }

  /// The block that knows at compile time whether the buffer's cotangent is still zero.
  [[nodiscard]] const Block* owner(const Buffer& buffer) const {
    return use_def_[buffer].is_scoped ? use_def_[buffer].home : &top_;
  }

  /// Makes a cotangent that is only known to be zero hold zeros.
  void materialise(const Buffer& primal, const SourceLine& source, Block& out) {
    if (!nonzero_.insert(primal).second) return;
    out.push_back(define(cotangent(primal), zero(primal->dtype), source));
    if (primal->is_ragged) out.back().as<Assign>()->domain = use_def_[primal].extents;
  }

  void accumulate(const Domain& domain, const Expr& element, const Expr& value,
                  const SourceLine& source, Block& out) {
    Statement statement = assign(domain, cotangent(element), Mode::Add, value, source);
    Assign& sum = *statement.as<Assign>();
    canonicalise(sum);
    if (covers(sum.store().target, sum.domain) && nonzero_.insert(element->buffer).second) {
      sum.store().mode = Mode::Set;
    }
    materialise(element->buffer, source, out);
    out.push_back(std::move(statement));
  }

  void clear_cotangent(const Buffer& primal, const Block& block, const SourceLine& source,
                       Block& out) {
    nonzero_.erase(primal);
    if (owner(primal) != &block) materialise(primal, source, out);
  }

  /// Where several points store to one element, whether the present point was the last.
  static Expr is_last_writer(const Assign& assign, const SourceLine& source, Block& out) {
    const Expr& target = assign.store().target;
    const Expr writer = load(local("writer", DType::I64, target->buffer->shape), target->operands);
    const Expr point = address(at_point(temporary_for(writer, assign.domain))).expr();
    out.push_back(ir::assign(assign.domain, writer, Mode::Set, point, source));
    return equal(writer, point);
  }

  /// Whether the store overwrites nothing that has a derivative, as `traces[t] = ...` doesn't. Its
  /// target's cotangent needs no zeroing then, and a seed can be read where the caller has it.
  bool overwrites_nothing_active(const Assign& assign, const Scope& scope) {
    const auto& [target, mode, value] = assign.store();
    auto is_active = [&](const Node* read) { return active_(read->buffer); };
    auto has_own_dimension = [&](const Buffer& counter) {
      return std::ranges::any_of(assign.store().target->operands, [&](const Expr& index) {
        const Linear linear(index);
        return linear.terms.size() == 1 && linear.terms[0].atom == load(counter);
      });
    };
    return active_writes_[target->buffer] == 1 && std::ranges::any_of(value->loads, is_active) &&
           std::ranges::all_of(scope.counters, has_own_dimension);
  }

  Block reverse_assign(const Assign& assign, const Block& block, const Scope& scope,
                       const SourceLine& source) {
    const auto& [target, mode, value] = assign.store();
    const Buffer& buffer = target->buffer;
    if (!nonzero_.contains(buffer)) return {};
    expect(mode == Mode::Set || mode == Mode::Add, "ties were not shared before the adjoint");
    if (buffer->role == Role::GrowingTape) {
      throw NoDerivative("the pullback of a loop whose length is known only at run time", source);
    }

    Block out;
    Expr incoming = cotangent(target);
    const bool is_definition = defines(assign.store(), assign.domain);
    const bool reads_itself =
        std::ranges::any_of(value->loads, [&](const Node* read) { return read->buffer == buffer; });
    if (reads_itself || (mode == Mode::Set && !(is_definition && owner(buffer) == &block))) {
      // The target's cotangent is about to change, so move it aside first.
      if (mode == Mode::Set && !is_injective(target, assign.domain)) {
        incoming = select(is_last_writer(assign, source, out), incoming, zero(value->dtype));
      }
      const Expr moved = at_point(temporary_for(incoming, assign.domain));
      out.push_back(ir::assign(assign.domain, moved, Mode::Set, incoming, source));
      incoming = moved;
    }
    if (is_definition) {
      clear_cotangent(buffer, block, source, out);
    } else if (mode == Mode::Set && !overwrites_nothing_active(assign, scope)) {
      out.push_back(ir::assign(assign.domain, cotangent(target), mode, zero(value->dtype), source));
    }

    const Expr& stored = use_def_[buffer].is_temporary() ? target : value;
    for (const auto& [element, share] : backpropagate(value, stored, incoming, active_)) {
      accumulate(assign.domain, element, share, source, out);
    }
    return out;
  }

  Block reverse_call(const Call& call, const Block& block, const SourceLine& source) {
    const bool is_exchange = call.routine->is_exchange;
    auto has_cotangent = [&](const Buffer& output) { return nonzero_.contains(output); };
    if (!is_exchange && std::ranges::none_of(call.outputs, has_cotangent)) return {};
    Block out;
    std::vector<Buffer> given = call.outputs;
    std::vector<bool> is_seeded;
    for (const Buffer& output : call.outputs) {
      if (!is_float(output->dtype)) continue;
      is_seeded.push_back(has_cotangent(output));
      const Expr value = has_cotangent(output) ? each(cotangent(output)) : zero(output->dtype);
      out.push_back(define(given.emplace_back(local_like(cotangent(output))), value, source));
      if (active_(output)) clear_cotangent(output, block, source, out);
    }
    auto is_active = [&](const View& input) { return active_(input.element->buffer); };
    if (!call.routine->pullback || (!is_exchange && std::ranges::none_of(call.inputs, is_active)))
      return out;

    const std::vector<Buffer> shares = inline_at_call(
        call.routine->pullback(active_.of_inputs(call), is_seeded), call, given, source, out);
    size_t k = 0;
    for (const View& input : call.inputs) {
      if (!is_float(input.element->dtype)) continue;
      const Buffer& share = shares.at(k++);
      expect(share->shape == input.shape, "a pullback gave a cotangent of another shape");
      if (is_active(input))
        accumulate(domain_of(input.shape), input.element, at_point(share), source, out);
    }
    return out;
  }

  /// Emits the reverse loop to `out`, and to `before` whatever must precede the forward one.
  void reverse_loop(Loop& loop, Scope scope, const SourceLine& source, Block& before, Block& out) {
    const Expr trips = loop.running ? load(trips_.at(loop.index).total) : loop.count;
    const Expr index = load(loop.index);
    Loop back{
        .index = loop.index, .count = trips, .reversed = !loop.reversed, .is_rerun = loop.is_rerun};
    scope.loop = &loop;
    scope.counters.push_back(loop.index);
    for (const auto& [original, at_exit, rolled] : undos_.rollbacks(loop))
      scope.rolled[original] = rolled;
    if (trips->op == Op::Constant || loop.is_rerun) {
      scope.rows.push_back(constant_value<int64_t>(trips).value_or(loop.index->bounds.length()));
      scope.forward_row.push_back(index);
      scope.reverse_row.push_back(index);
      back.body = reverse_block(loop.body, scope);
      return out.push_back({std::move(back), source});
    }

    // The tapes are stacks. Rows are claimed all at once if the count is known, else one by one.
    std::vector<Buffer> tapes;
    const Buffer height({.name = "height", .dtype = DType::I64, .bounds = {0, kMaxLength}});
    const Buffer remaining = local_like(height), first = local_like(height),
                 last = local_like(height);
    const Expr offset = loop.running ? integer(0) : index;
    scope.rows = {kMaxLength};
    scope.forward_row = {load(first) + offset};
    scope.reverse_row = {load(last) + offset};
    scope.growing_tapes = &tapes;
    Block body = reverse_block(loop.body, scope);

    const Expr claimed = loop.running ? integer(1) : apply(Op::Maximum, {trips, integer(0)});
    Block claim{define(first, load(height), source),
                define(height, load(height) + claimed, source)};
    for (const Buffer& tape : tapes) claim.push_back({Reserve{tape, load(height)}, source});
    append(loop.running ? back.body : out, {define(remaining, load(remaining) - claimed, source),
                                            define(last, load(remaining), source)});
    append(back.body, std::move(body));
    if (loop.running) std::swap(claim, loop.body);
    append(loop.running ? loop.body : before, std::move(claim));
    forward_setup_.push_back(define(height, integer(0), source));
    reverse_setup_.push_back(define(remaining, load(height), source));
    out.push_back({std::move(back), source});
  }

  /// Leaves the forward loop with no saves but its checkpoints. In reverse, each segment runs again
  /// with saves, on copies of the loop's state.
  void reverse_by_segments(Statement& statement, const Scope& scope, Block& out) {
    const SourceLine source = statement.source;
    Statement plain = statement;
    Block forward_setup = std::exchange(forward_setup_, {}),
          reverse_setup = std::exchange(reverse_setup_, {});
    Loop& segment = segment_of(*statement.as<Loop>());
    const std::span<const UndoLog::Rollback> rollbacks = undos_.rollbacks(segment);
    const Buffer trips_made = segment.running ? trips_.at(segment.index).total : Buffer();
    Scope own{.counters = scope.counters, .is_top = false, .top_position = scope.top_position};
    own.counters.push_back(statement.as<Loop>()->index);
    Block unused, reverse;
    reverse_loop(segment, own, source, unused, reverse);
    Statement taped = std::exchange(statement, plain);

    BufferMap<Buffer> state_copies;
    BufferSet state = use_def_.state_of(statement);
    std::erase_if(state, [](const Buffer& buffer) { return buffer->role != Role::Local; });
    for (const Buffer& buffer : state) state_copies[buffer] = local_like(buffer);
    auto make_rerun = [&](Statement& rerun) {
      effects_.replay(rerun, [&](const Buffer& log) { return residuals_.final_contents(log); });
      BufferMap<Buffer> copies = state_copies;
      for_each_nested_write(statement, [&](const Buffer& buffer) {
        if (buffer->role == Role::Local && !copies.contains(buffer))
          copies[buffer] = local_like(buffer);
      });
      rename(rerun, copies);
      return copies;
    };
    make_rerun(plain);
    const BufferMap<Buffer> copies = make_rerun(taped);
    // Fused differently, the copy may round a sum differently: reverse the trips that it made.
    if (trips_made) reverse.back().as<Loop>()->count = load(copies.at(trips_made));

    Loop& loop = *statement.as<Loop>();
    const Expr count = loop.running ? load(trips_.at(loop.index).total) : loop.count;
    const CheckpointStack stack(loop, state, scope.counters.empty(), source);
    stack.fill(loop, claims_[loop.index]);
    append(out, stack.open(count));
    Block body = stack.restore(state_copies, *plain.as<Loop>());
    append(body, std::exchange(forward_setup_, std::move(forward_setup)));
    append(body, std::move(taped.as<Loop>()->body));
    for (const auto& [original, at_exit, rolled] : rollbacks)
      body.push_back(define(rolled, each(copies.at(original)), source));
    append(body, std::exchange(reverse_setup_, std::move(reverse_setup)));
    append(body, std::move(reverse));
    out.push_back(
        {Loop{.index = loop.index, .count = count, .body = std::move(body), .reversed = true},
         source});
  }

  Block reverse_compound(Statement& statement, const Block& block, const Scope& scope) {
    bool matters = undos_.has_work_in(statement);
    for_each_nested_write(statement, [&](const Buffer& b) { matters |= nonzero_.contains(b); });
    for_each_nested(statement, [&](const Statement& s) {
      matters |= s.as<Call>() && s.as<Call>()->routine->is_exchange;
    });
    if (!matters) return {};
    Block out;
    for_each_nested_buffer(statement, [&](const Buffer& buffer) {
      if (active_(buffer) && owner(buffer) == &block) materialise(buffer, statement.source, out);
    });
    if (auto* branch = statement.as<If>()) {
      Block then = reverse_block(branch->then, scope);
      Block otherwise = reverse_block(branch->otherwise, scope);
      out.push_back(
          {If{branch->condition, std::move(then), std::move(otherwise)}, statement.source});
    } else if (Loop& loop = *statement.as<Loop>(); loop.checkpoints > 0) {
      reverse_by_segments(statement, scope, out);
    } else {
      for (const auto& [original, at_exit, rolled] : undos_.rollbacks(loop))
        out.push_back(define(rolled, each(at_exit), statement.source));
      reverse_loop(loop, scope, statement.source, claims_[loop.index], out);
    }
    return out;
  }

  Block reverse_block(Block& block, const Scope& scope) {
    std::vector<Block> steps(block.size());
    for (size_t p = block.size(); p-- > 0;) {
      Statement& statement = block[p];
      if (const auto* assign = statement.as<Assign>()) {
        steps[p] = reverse_assign(*assign, block, scope, statement.source);
      } else if (const auto* call = statement.as<Call>()) {
        steps[p] = reverse_call(*call, block, statement.source);
      } else if (is_compound(statement)) {
        Scope inner = scope;
        if (std::exchange(inner.is_top, false)) inner.top_position = p;
        inner.loop = nullptr;
        steps[p] = reverse_compound(statement, block, inner);
        continue;
      }
      UndoLog::adapt(steps[p], block, p, scope.rolled);
    }
    Block reverse = residuals_.resolve(block, std::move(steps), scope);
    for (Statement& statement : std::exchange(block, {})) {
      if (const auto* loop = statement.as<Loop>())
        append(block, std::exchange(claims_[loop->index], {}));
      block.push_back(std::move(statement));
    }
    return reverse;
  }

  Function& function_;
  Block& top_;
  const Activity& active_;
  const BufferMap<Trips> trips_;
  const EffectLog& effects_;
  const UndoLog& undos_;
  const UseDef use_def_;
  Residuals residuals_;
  BufferMap<int> active_writes_;
  BufferMap<Buffer> cotangents_;
  /// The buffers whose cotangents exist in memory, at this point of the reverse sweep.
  std::unordered_set<Buffer, BufferHash> nonzero_;
  BufferMap<Block> claims_;  ///< what goes before each forward loop, by its counter
  Block forward_setup_, reverse_setup_;
};

/// Adds the reverse entry, and returns what it has the forward one save.
Traffic add_reverse(Function& function, const std::vector<size_t>& wrt,
                    const std::vector<size_t>& seeded, const UndoChoice& undone) {
  BufferMap<Trips> trips = prepare_for_reverse(function);
  const EffectLog effects(function);
  const UndoLog undos(function, undone);
  const Activity active(function, wrt, seeded, Direction::Reverse);
  return Adjoint(function, active, std::move(trips), effects, undos).run(wrt, seeded);
}

/// As `add_reverse`, on a copy, and with undoing where that pays.
std::pair<Function, Traffic> with_reverse(const Function& function, const std::vector<size_t>& wrt,
                                          const std::vector<size_t>& seeded) {
  Function result = function;
  Traffic taped = add_reverse(result, wrt, seeded, {});
  if (const UndoChoice undone = choose_undos(function, taped); !undone.empty())
    taped = add_reverse(result = function, wrt, seeded, undone);
  return {std::move(result), std::move(taped)};
}

}  // namespace

Function adjoint(Function function, const std::vector<size_t>& wrt,
                 const std::vector<size_t>& seeded, const Checkpointing& checkpointing) {
  expect(function.entries.size() == 1, "the adjoint of a function with two entries");
  expect(function.phase == Phase::Normalised, "the adjoint of a function that is not normalised");
  if (checkpointing.budget) {
    Function plain = adjoint(function, wrt, seeded);
    remove_dead_code(plain);
    split_into_segments(function, plain, checkpointing);
  }
  function.phase = Phase::Recorded;
  auto [result, taped] = with_reverse(function, wrt, seeded);
  if (checkpointing.is_final && mine_strips(function, taped))
    return with_reverse(function, wrt, seeded).first;
  return std::move(result);
}

}  // namespace pyad::autodiff
