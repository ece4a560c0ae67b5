#include "ir/builder.h"

#include "ir/error.h"
#include "ir/external_call.h"
#include "ir/walk.h"
#include "passes/pipeline.h"
#include "passes/slicing.h"
#include "python/bindings.h"
#include "runtime/evaluator.h"

namespace pyad::python {
namespace {

using namespace ir;
using namespace py::literals;

struct BlockHandle {
  std::shared_ptr<Block> statements = std::make_shared<Block>();

  Block take() { return std::exchange(*statements, {}); }
};

Domain to_domain(const py::iterable& extents) {
  Domain domain;
  for (py::handle extent : extents) {
    if (py::isinstance<py::tuple>(extent)) {
      const auto pair = extent.cast<py::tuple>();
      domain.push_back({pair[1].cast<int64_t>(), to_index(pair[0])});
    } else {
      domain.push_back({extent.cast<int64_t>()});
    }
  }
  return domain;
}

Mode mode_named(std::string_view name) {
  constexpr std::string_view kNames[] = {"set", "add", "max", "min"};
  const auto found = std::ranges::find(kNames, name);
  expect(found != std::end(kNames), "no such store mode");
  return static_cast<Mode>(found - kNames);
}

std::optional<SumOrder> sum_order(const Expr& term, int64_t run) {
  if (run == 0) return std::nullopt;
  return SumOrder{run, term->op == Op::Product ? numpy_matmul() : nullptr};
}

Rule to_rule(py::object build) {
  if (build.is_none()) return {};
  return [build = hold(std::move(build))](const std::vector<bool>& inputs,
                                          const std::vector<bool>& outputs) {
    const py::gil_scoped_acquire gil;
    const InterruptScope suspended(nullptr);  // Python answers signals itself
    return passes::normalise((*build)(inputs, outputs).cast<Function>());
  };
}

Routine to_routine(py::object what) {
  if (py::isinstance<Routine>(what)) return what.cast<Routine>();
  if (!py::isinstance<Function>(what)) return python_routine("", std::move(what));
  return {.body = std::make_shared<Function>(passes::normalise(what.cast<Function>()))};
}

void emit_call(Builder& builder, std::string name, py::object callable,
               const std::vector<Buffer>& inputs, std::vector<Buffer> outputs, bool effect,
               bool observer, bool exchange, py::object pullback, py::object pushforward,
               py::object replacement) {
  auto routine = std::make_shared<Routine>(to_routine(std::move(callable)));
  routine->name = std::move(name);
  routine->has_effect = effect || exchange;
  routine->is_observer = observer;
  routine->is_exchange = exchange;
  expect(!routine->body || !routine->has_effect, "an effect with a body");
  routine->pullback = to_rule(std::move(pullback));
  routine->pushforward = to_rule(std::move(pushforward));
  if (!replacement.is_none()) {
    auto build = [build = hold(std::move(replacement))] {
      const InterruptScope suspended(nullptr);
      return passes::normalise((*build)().cast<Function>());
    };
    routine->run = Exportable{.run = std::move(routine->run), .replacement = std::move(build)};
  }
  builder.call(std::move(routine), inputs, std::move(outputs));
}

Block top_level(const Builder& builder) {
  Block block = *builder.prologue();
  append(block, builder.body());
  return block;
}

py::object support(const Builder& builder, const Buffer& buffer,
                   const std::vector<BlockHandle>& regions) {
  const Block top = top_level(builder);
  const Block* block = &top;
  passes::Surroundings around;
  for (const BlockHandle& region : regions) {
    for (const Statement& s : *block) {
      for_each_nested_write(s, [&](const Buffer& b) {
        around.written.insert(b), around.steady.erase(b);
        if (block == &top) around.steady.insert(b);
      });
    }
    block = region.statements.get();
  }
  auto found = passes::support_of(buffer, *block, around);
  if (!found) return py::none();
  return py::make_tuple(std::move(found->function), std::move(found->captured));
}

/// Keeps the arrays that the evaluator reads alive.
struct BoundEvaluator : runtime::Evaluator {
  explicit BoundEvaluator(const Builder& builder) : Evaluator(builder, numpy_matmul()) {
    frame().check_interrupt = check_signals;
  }

  std::vector<py::array> inputs;
};

}  // namespace

void bind_builder(py::module_& module) {
  py::class_<BlockHandle>(module, "Block")
      .def(py::init())
      .def("__len__", [](const BlockHandle& block) { return block.statements->size(); });

  py::class_<Builder>(module, "Builder")
      .def(py::init<std::string>(), "name"_a)
      .def_property_readonly("prologue", [](const Builder& b) { return BlockHandle{b.prologue()}; })
      .def_property_readonly("size", &Builder::emitted)
      .def(
          "input",
          [](Builder& b, std::string name, std::string_view dtype, Shape shape,
             std::optional<Shape> strides) {
            return b.input(std::move(name), dtype_named(dtype), std::move(shape),
                           strides.value_or(Shape()));
          },
          "name"_a, "dtype"_a, "shape"_a = Shape(), "strides"_a = py::none())
      .def(
          "result",
          [](Builder& b, std::string name, std::string_view dtype, Shape shape) {
            return b.result(std::move(name), dtype_named(dtype), std::move(shape));
          },
          "name"_a, "dtype"_a, "shape"_a = Shape())
      .def("at", &Builder::at, "file"_a, "line"_a)
      .def(
          "assign",
          [](Builder& b, const py::iterable& domain, Expr target, Expr value, std::string_view mode,
             int64_t run) {
            const std::optional<SumOrder> order = sum_order(value, run);
            b.assign(to_domain(domain), std::move(target), mode_named(mode), std::move(value),
                     order);
          },
          "domain"_a, "target"_a, "value"_a, "mode"_a = "set", "run"_a = 0)
      .def("value", &Builder::value, "value"_a)
      .def("check", &Builder::check, "condition"_a, "code"_a)
      .def("call", emit_call, "name"_a, "routine"_a, "inputs"_a, "outputs"_a, py::kw_only(),
           "effect"_a = false, "observer"_a = false, "exchange"_a = false,
           "pullback"_a = py::none(), "pushforward"_a = py::none(), "replacement"_a = py::none())
      .def(
          "push", [](Builder& b, const BlockHandle& block) { b.push(block.statements); }, "block"_a)
      .def("pop", &Builder::pop)
      .def(
          "splice", [](Builder& b, BlockHandle& block) { b.splice(block.take()); }, "block"_a)
      .def(
          "loop",
          [](Builder& b, const Buffer& index, py::handle count, BlockHandle& body,
             std::optional<Buffer> running) {
            b.loop(index, count.is_none() ? Expr() : to_index(count), running.value_or(Buffer()),
                   body.take());
          },
          "index"_a, "count"_a, "body"_a, "running"_a = py::none())
      .def(
          "branch",
          [](Builder& b, const Expr& condition, BlockHandle& then, BlockHandle& otherwise) {
            b.branch(condition, then.take(), otherwise.take());
          },
          "condition"_a, "then"_a, "otherwise"_a)
      .def("inline", &Builder::inline_call, "function"_a, "inputs"_a)
      .def(
          "hoist",
          [](Builder& b, BlockHandle& block, const std::vector<Buffer>& inputs,
             const Buffer& since) { return b.hoist(*block.statements, inputs, since); },
          "block"_a, "inputs"_a, "since"_a)
      .def(
          "outline",
          [](const Builder& b, BlockHandle& block, std::vector<Buffer> inputs,
             const std::vector<Buffer>& results, const Buffer& since) {
            return b.outline(block.take(), std::move(inputs), results, since);
          },
          "block"_a, "inputs"_a, "results"_a, "since"_a)
      .def(
          "slice",
          [](const Builder& b, const Expr& value, std::vector<Buffer> inputs) {
            return passes::slice_for(value, top_level(b), std::move(inputs));
          },
          "value"_a, "inputs"_a)
      .def("support", support, "buffer"_a, "regions"_a)
      .def("finish", &Builder::finish);

  py::class_<BoundEvaluator>(module, "Evaluator")
      .def(py::init<const Builder&>(), "builder"_a, py::keep_alive<1, 2>())
      .def(
          "bind",
          [](BoundEvaluator& e, const Buffer& input, const py::array& contents) {
            expect_layout(contents, input);
            e.bind(input, e.inputs.emplace_back(contents).data());
          },
          "input"_a, "contents"_a)
      .def("advance",
           [](BoundEvaluator& e) {
             const int64_t status = e.advance();
             e.frame().raise_pending();
             return status;
           })
      .def(
          "read",
          [](BoundEvaluator& e, const Buffer& buffer) {
            return copy_of(buffer, e.contents(buffer));
          },
          "buffer"_a)
      .def(
          "scalar",
          [](BoundEvaluator& e, const Expr& value) {
            uint64_t bits = 0;
            e.evaluate(value, &bits);
            return to_number(value->dtype, &bits);
          },
          "value"_a)
      .def_property_readonly(
          "pending_work",
          [](const BoundEvaluator& e) { return passes::estimate_work(e.pending()); })
      .def("release", &BoundEvaluator::release, "buffer"_a);
}

}  // namespace pyad::python
