#include "autodiff/tangent.h"

#include "autodiff/activity.h"
#include "autodiff/rules.h"
#include "ir/builder.h"
#include "ir/error.h"
#include "ir/inline.h"
#include "ir/use_def.h"
#include "ir/walk.h"

namespace pyad::autodiff {
namespace {

using namespace ir;

class Tangent {
 public:
  Tangent(const Function& function, const Activity& active) : active_(active), use_def_(function) {}

  Buffer add_input(const Buffer& primal) {
    return tangents_[primal] = Buffer({.name = "v_" + primal->name,
                                       .dtype = primal->dtype,
                                       .shape = primal->shape,
                                       .role = Role::Input,
                                       .relaxed = true});
  }

  Expr tangent_or_zero(const Expr& element) {
    if (!active_(element->buffer)) return zero(element->dtype);
    return load(tangent(element->buffer), element->operands);
  }

  void transform(Block& block) {
    for (Statement& statement : std::exchange(block, {})) {
      if (statement.as<Assign>()) {
        transform_assign(std::move(statement), block);
        continue;
      }
      if (statement.as<Call>()) {
        transform_call(statement, block);
        continue;
      }
      if (const auto* reserve = statement.as<Reserve>(); reserve && active_(reserve->tape)) {
        block.push_back({Reserve{tangent(reserve->tape), reserve->rows}, statement.source});
      }
      block.push_back(std::move(statement));
    }
  }

 private:
  const Buffer& tangent(const Buffer& primal) {
    Buffer& buffer = tangents_[primal];
    if (!buffer) {
      buffer = Buffer({.name = "v_" + primal->name,
                       .dtype = primal->dtype,
                       .shape = primal->shape,
                       .role = primal->role,
                       .relaxed = true});
    }
    return buffer;
  }

  /// The tangent of `value`, given an expression `stored` that equals it.
  Expr push_forward(const Expr& value, const Expr& stored) {
    ExprMap<Expr> tangents;
    for (const Expr& node : differentiable_nodes(value)) {
      Expr sum = node->op == Op::Load ? tangent_or_zero(node) : zero(node->dtype);
      for (size_t k = 0; k < node->operands.size(); ++k) {
        const Expr& operand = tangents[node[k]];
        if (!operand || is_constant(operand, 0) || !passes_derivative(node, k)) continue;
        sum =
            sum + times_partial(cast(operand, node->dtype), node, k, node == value ? stored : node);
      }
      tangents[node] = sum;
    }
    return tangents[value] ? tangents[value] : zero(value->dtype);
  }

  void transform_assign(Statement statement, Block& out) {
    const Assign original = *statement.as<Assign>();
    const SourceLine source = statement.source;
    const auto& [target, mode, value] = original.store();
    if (!active_(target->buffer)) return out.push_back(std::move(statement));
    auto emit = [&](const Expr& term) {
      out.push_back(assign(original.domain, tangent_or_zero(target), mode, term, source));
    };
    // A temporary overwrites nothing, so it can go first and lend its value to the partials.
    if (use_def_[target->buffer].is_temporary()) {
      out.push_back(std::move(statement));
      return emit(push_forward(value, target));
    }
    const Expr derivative = push_forward(value, value);
    const bool is_two_products = mode == Mode::Add && value->op == Op::Product &&
                                 derivative->op == Op::Add &&
                                 std::ranges::none_of(value->loads, [&](const Node* read) {
                                   return read->buffer == original.store().buffer();
                                 });
    // Apart, each is a matrix product again.
    for (const Expr& term : is_two_products ? derivative->operands : Exprs{derivative}) emit(term);
    out.push_back(std::move(statement));
  }

  void transform_call(const Statement& statement, Block& out) {
    const Call& call = *statement.as<Call>();
    const SourceLine& source = statement.source;
    out.push_back(statement);
    auto is_active = [&](const View& input) { return active_(input.element->buffer); };
    const bool is_needed = std::ranges::any_of(call.outputs, std::ref(active_)) &&
                           std::ranges::any_of(call.inputs, is_active) &&
                           !call.routine->is_observer;
    if (!is_needed && !call.routine->is_exchange) {
      for (const Buffer& output : call.outputs) {
        if (active_(output)) out.push_back(define(tangent(output), zero(output->dtype), source));
      }
      return;
    }
    std::vector<Buffer> given = call.outputs, targets;
    std::vector<bool> is_wanted;
    for (const auto& [element, shape] : call.inputs) {
      if (!is_float(element->dtype)) continue;
      const Expr copy = at_point(given.emplace_back(local("v", element->dtype, shape, true)));
      out.push_back(assign(domain_of(shape), copy, Mode::Set, tangent_or_zero(element), source));
      canonicalise(*out.back().as<Assign>());
    }
    for (const Buffer& output : call.outputs) {
      if (!is_float(output->dtype)) continue;
      targets.push_back(tangent(output));
      is_wanted.push_back(active_(output));
    }
    const std::vector<Buffer> results = inline_at_call(
        call.routine->pushforward(active_.of_inputs(call), is_wanted), call, given, source, out);
    if (results.size() > targets.size())
      targets.insert(targets.begin(), call.outputs.begin(), call.outputs.end());
    expect(
        std::ranges::equal(results, targets,
                           [](const Buffer& a, const Buffer& b) { return a->shape == b->shape; }),
        "a pushforward gave results of other shapes");
    for (size_t k = 0; k < targets.size(); ++k)
      out.push_back(define(targets[k], each(results[k]), source));
  }

  const Activity& active_;
  const UseDef use_def_;
  BufferMap<Buffer> tangents_;
};

}  // namespace

Function tangent(Function function, const std::vector<size_t>& wrt, const std::vector<size_t>& of) {
  expect(function.entries.size() == 1, "the tangent of a function with two entries");
  expect(function.phase == Phase::Normalised, "the tangent of a function that is not normalised");
  function.phase = Phase::Recorded;
  const Activity active(function, wrt, of, Direction::Forward);

  Tangent transform(function, active);
  for (size_t k : wrt) function.inputs.push_back(transform.add_input(function.inputs.at(k)));
  for_each_block_upward(function, [&](Block& block) { transform.transform(block); });
  for (size_t k : of) {
    const Buffer primal = function.results.at(k);
    const Buffer result = local("v_" + primal->name, primal->dtype, primal->shape, true);
    function.entries[0].push_back(define(result, transform.tangent_or_zero(each(primal)), {}));
    function.results.push_back(result);
  }
  return function;
}

}  // namespace pyad::autodiff
