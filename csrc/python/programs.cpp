#include "autodiff/adjoint.h"
#include "autodiff/tangent.h"
#include "codegen/module.h"
#include "ir/error.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "ir/walk.h"
#include "python/bindings.h"
#include "runtime/cache.h"

namespace pyad::python {
namespace {

using namespace ir;
using namespace py::literals;
using runtime::Cache;
using Positions = std::vector<size_t>;

struct TargetedProgram : runtime::Program {
  TargetedProgram(Function function, int vector_bytes, bool fma)
      : Program(std::move(function), {.fuse = vector_bytes > 0, .matmul = numpy_matmul()}),
        target{vector_bytes, fma} {}

  codegen::Target target;
};

Function keeping(Function function, const Positions& results) {
  const std::vector<Buffer> all = std::exchange(function.results, {});
  for (size_t k : results) function.results.push_back(all.at(k));
  return function;
}

template <Function (*transform)(Function, const Positions&, const Positions&)>
Function differentiated(const Function& function, const Positions& inputs, const Positions& results) {
  Function derivative = transform(passes::normalise(function), inputs, results);
  verify(derivative, "differentiating");
  return derivative;
}

py::tuple file_and_line(const SourceLine& source) {
  return py::make_tuple(source.file ? *source.file : "", source.line);
}

py::list kernels(const TargetedProgram& program) {
  py::list rows;
  const std::vector<Block>& entries = program.function().entries;
  for (size_t entry = 0; entry < entries.size(); ++entry) {
    auto add = [&](const Statement& s) {
      const auto* assign = s.as<Assign>();
      const auto* call = s.as<Call>();
      if (assign ? assign->domain.empty() : !call) return;
      py::list lines;
      for (const SourceLine& source : assign && !assign->fused_lines.empty() ? assign->fused_lines : std::vector{s.source}) {
        if (source.file) lines.append(file_and_line(source));
      }
      const Shape shape = assign ? bounds_of(assign->domain) : call->outputs.empty() ? Shape() : call->outputs[0]->shape;
      rows.append(py::make_tuple(entry, py::tuple(py::cast(shape)), lines));
    };
    for (const Statement& statement : entries[entry]) for_each_nested(statement, add);
  }
  return rows;
}

py::list saves(const TargetedProgram& program) {
  py::list rows;
  BufferSet listed;
  for_each_statement(program.function(), [&](const Statement& s) {
    if (!s.as<Assign>()) return;
    for_each_write(s, [&](const Buffer& tape) {
      const bool grows = tape->role == Role::GrowingTape;
      if ((!grows && tape->role != Role::Tape) || !listed.insert(tape).second) return;
      const int64_t bytes = grows ? tape->strides[0] * size_of(tape->dtype) : tape->bytes();
      rows.append(file_and_line(s.source) + py::make_tuple(bytes, grows));
    });
  });
  return rows;
}

int64_t size(const TargetedProgram& program) {
  int64_t total = 0;
  for_each_statement(program.function(), [&](const Statement& s) {
    Exprs roots;
    for_each_operand(s, [&](const Expr& e) { roots.push_back(e); });
    // A kernel has loops, and perhaps two versions of its body, around its operations.
    constexpr int64_t kKernelOverhead = 40;
    const bool is_kernel = s.as<Assign>() && !s.as<Assign>()->domain.empty();
    total += static_cast<int64_t>(post_order(roots, false).size()) + is_kernel * kKernelOverhead;
  });
  return total;
}

int64_t run(Cache& cache, size_t entry, const std::vector<std::optional<py::array>>& inputs) {
  const Function& function = cache.program().function();
  expect(entry < function.entries.size(), "no such entry");
  expect(inputs.size() == function.inputs.size(), "a run was given the wrong number of inputs");
  std::vector<const void*> addresses;
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (inputs[k]) expect_layout(*inputs[k], function.inputs[k]);
    addresses.push_back(inputs[k] ? inputs[k]->data() : nullptr);
  }
  int64_t status = 0;
  {
    const py::gil_scoped_release released;
    status = cache.run(entry, addresses.data());
  }
  cache.frame().raise_pending();
  return status;
}

}  // namespace

void bind_programs(py::module_& module) {
  py::class_<Function>(module, "Function")
      .def_readonly("inputs", &Function::inputs, py::return_value_policy::copy)
      .def_readonly("results", &Function::results, py::return_value_policy::copy)
      .def("keeping", keeping, "results"_a)
      .def("adjoint", differentiated<autodiff::adjoint>, "wrt"_a, "seeded"_a)
      .def("tangent", differentiated<autodiff::tangent>, "wrt"_a, "of"_a)
      .def("__str__", [](const Function& function) { return print(function); });

  py::class_<TargetedProgram, std::shared_ptr<TargetedProgram>>(module, "Program")
      .def(py::init<Function, int, bool>(), "function"_a, py::kw_only(), "vector_bytes"_a = 0, "fma"_a = false)
      .def_property_readonly("function", [](const TargetedProgram& p) { return p.function(); })
      .def_property_readonly("arena_bytes", [](const TargetedProgram& p) { return p.plan().arena_bytes; })
      .def_property_readonly("size", size)
      .def_property_readonly("kernels", kernels)
      .def_property_readonly("saves", saves)
      .def("llvm_ir", [](const TargetedProgram& p) { return codegen::emit_module(p.function(), p.plan(), p.target); })
      .def("link", [](TargetedProgram& p, const std::vector<uintptr_t>& addresses, py::object owner) {
            std::vector<runtime::Program::Entry> entries;
            for (uintptr_t address : addresses) entries.push_back(reinterpret_cast<runtime::Program::Entry>(address));
            p.link(std::move(entries), hold(std::move(owner)));
          }, "entries"_a, "owner"_a);

  module.def("runtime_symbols", [] {
    py::dict symbols;
    for (const auto& [name, address] : runtime::runtime_symbols()) symbols[py::str(name)] = reinterpret_cast<uintptr_t>(address);
    return symbols;
  });

  py::class_<Cache>(module, "Cache")
      .def(py::init([](std::shared_ptr<TargetedProgram> program) {
             auto cache = std::make_unique<Cache>(std::move(program));
             cache->frame().check_interrupt = check_signals;
             return cache;
           }), "program"_a)
      .def_property_readonly("handle", [](Cache& c) { return reinterpret_cast<uintptr_t>(static_cast<pyad_cache*>(&c)); })
      .def_property_readonly("bytes", &Cache::bytes)
      .def("run", run, "entry"_a, "inputs"_a)
      .def("result", [](const Cache& c, size_t k) {
            const Buffer& buffer = c.program().function().results.at(k);
            return copy_of(buffer, c.result(k));
          }, "k"_a)
      .def("raise_pending", [](Cache& c) { c.frame().raise_pending(); });
}

}  // namespace pyad::python
