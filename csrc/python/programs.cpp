#include "autodiff/adjoint.h"
#include "autodiff/sparsity.h"
#include "autodiff/tangent.h"
#include "codegen/module.h"
#include "codegen/numpy_source.h"
#include "ir/error.h"
#include "ir/liveness.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "ir/walk.h"
#include "passes/lower.h"
#include "passes/progress.h"
#include "passes/watch.h"
#include "python/bindings.h"
#include "runtime/cache.h"

namespace pyad::python {
namespace {

using namespace ir;
using namespace py::literals;
using runtime::Cache;
using Positions = std::vector<size_t>;
using Indices = py::array_t<int64_t, py::array::c_style | py::array::forcecast>;

struct TargetedProgram : runtime::Program {
  TargetedProgram(Function function, int vector_bytes, bool fma, int threads,
                  std::string_view fences = "")
      : Program(std::move(function),
                {.fuse = vector_bytes > 0, .threads = threads, .matmul = numpy_matmul()},
                fences == "before"  ? passes::Fences::Before
                : fences == "after" ? passes::Fences::After
                                    : passes::Fences::None),
        target{vector_bytes, fma} {}

  codegen::Target target;
};

py::tuple file_and_line(const SourceLine& source) {
  return py::make_tuple(source.file ? *source.file : "", source.line);
}

Function keeping(Function function, const Positions& results) {
  const std::vector<Buffer> all = std::exchange(function.results, {});
  for (size_t k : results) function.results.push_back(all.at(k));
  return function;
}

Function verified(Function function) {
  verify(function, "differentiating");
  return function;
}

Function adjoint(const Function& function, const Positions& wrt, const Positions& seeded,
                 int levels, int64_t budget) {
  return verified(autodiff::adjoint(passes::normalise(function), wrt, seeded, {levels, budget}));
}

template <Function (*transform)(Function, const Positions&, const Positions&)>
Function transformed(const Function& function, const Positions& wrt, const Positions& of) {
  return verified(transform(passes::normalise(function), wrt, of));
}

Function reporting(Function function, py::object callable) {
  auto report = std::make_shared<Routine>(python_routine("progress", std::move(callable)));
  report->has_effect = report->is_observer = true;
  remove_dead_code(function);  // a report would keep a dead loop alive
  passes::report_progress(function, report);
  return function;
}

Function literal(Function function) {
  function.is_literal = true;
  return function;
}

py::tuple watched(Function function, const Positions& results) {
  remove_dead_code(function);
  passes::lower_operations(function);
  py::list sites;
  for (const auto& [source, entry, target, loops] : passes::watch_finiteness(function, results)) {
    const py::tuple shape = py::cast(target->shape);
    py::list places;
    for (const SourceLine& loop : loops) places.append(file_and_line(loop));
    sites.append(file_and_line(source) + py::make_tuple(entry, target->relaxed, shape, places));
  }
  return py::make_tuple(verified(std::move(function)), sites);
}

py::list checkpoints(const TargetedProgram& program) {
  py::list rows;
  for (const Statement& statement : program.function().entries[0]) {
    for_each_nested(statement, [&](const Statement& s) {
      const auto* loop = s.as<Loop>();
      if (loop && loop->is_rerun)
        rows.append(file_and_line(s.source) + py::make_tuple(loop->index->bounds.length()));
    });
  }
  return rows;
}

void list_kernels(const Block& block, size_t entry, py::list& rows) {
  py::object scalar_run;  // the lines of the run of scalar code that is open, if one is
  for (const Statement& s : block) {
    const auto* assign = s.as<Assign>();
    const auto* call = s.as<Call>();
    const bool is_scalar = assign && assign->domain.empty();
    if (!is_scalar && !s.as<Check>()) scalar_run = {};
    for_each_block(s, [&](const Block& inner) { list_kernels(inner, entry, rows); });
    if (!assign && !call) continue;

    py::list lines = scalar_run ? scalar_run.cast<py::list>() : py::list();
    if (!scalar_run) {
      const Shape shape = assign                  ? bounds_of(assign->domain)
                          : call->outputs.empty() ? Shape()
                                                  : call->outputs[0]->shape;
      rows.append(py::make_tuple(entry, py::tuple(py::cast(shape)), lines));
    }
    if (is_scalar) scalar_run = lines;
    for (const SourceLine& source :
         assign && !assign->fused_lines.empty() ? assign->fused_lines : std::vector{s.source}) {
      if (source.file && !lines.contains(file_and_line(source)))
        lines.append(file_and_line(source));
    }
  }
}

py::list kernels(const TargetedProgram& program) {
  py::list rows;
  const std::vector<Block>& entries = program.function().entries;
  for (size_t entry = 0; entry < entries.size(); ++entry) list_kernels(entries[entry], entry, rows);
  return rows;
}

py::list python_calls(const TargetedProgram& program) {
  py::list rows;
  for_each_statement(program.function(), [&](const Statement& s) {
    if (const auto* call = s.as<Call>(); call && call->routine->calls_python)
      rows.append(py::make_tuple(call->routine->name) + file_and_line(s.source));
  });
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

py::array_t<int64_t> to_array(const std::vector<int64_t>& values) {
  return py::array_t<int64_t>(std::ssize(values), values.data());
}

py::object pattern(const Function& function, const Positions& wrt, const Positions& of,
                   const std::vector<std::optional<py::array>>& inputs) {
  const autodiff::PatternProbe probe =
      autodiff::probe_pattern(passes::normalise(function), wrt, of);
  Cache cache(std::make_shared<TargetedProgram>(probe.function, 0, false, 1));
  cache.frame().check_interrupt = check_signals;
  if (const int64_t status = run(cache, PYAD_FORWARD, inputs)) return py::int_(status);
  const autodiff::Pattern found = probe.pattern();
  return py::make_tuple(to_array(found.row_starts), to_array(found.columns));
}

py::array_t<int64_t> colour_columns(const Indices& row_starts, const Indices& columns,
                                    int64_t count) {
  auto to_vector = [](const Indices& a) { return std::vector(a.data(), a.data() + a.size()); };
  return to_array(autodiff::colour_columns({to_vector(row_starts), to_vector(columns)}, count));
}

std::string pullback_source(const Function& function, const Positions& wrt,
                            const Positions& seeded) {
  Function both_sweeps = adjoint(function, wrt, seeded, 0, 0);
  passes::lower_operations(both_sweeps);
  return codegen::numpy_source(passes::tidy(std::move(both_sweeps)), seeded.size(), wrt.size());
}

}  // namespace

void bind_programs(py::module_& module) {
  py::class_<Function>(module, "Function")
      .def_readonly("inputs", &Function::inputs, py::return_value_policy::copy)
      .def_readonly("results", &Function::results, py::return_value_policy::copy)
      .def("keeping", keeping, "results"_a)
      .def("adjoint", adjoint, "wrt"_a, "seeded"_a, py::kw_only(), "levels"_a = 0, "budget"_a = 0)
      .def("reporting", reporting, "routine"_a)
      .def("literal", literal)
      .def("watched", watched, "results"_a)
      .def("tangent", transformed<autodiff::tangent>, "wrt"_a, "of"_a)
      .def("fingerprinted", transformed<autodiff::add_fingerprint>, "wrt"_a, "of"_a)
      .def("pattern", pattern, "wrt"_a, "of"_a, "inputs"_a)
      .def("pullback_source", pullback_source, "wrt"_a, "seeded"_a)
      .def("__str__", [](const Function& function) { return print(function); });

  py::class_<TargetedProgram, std::shared_ptr<TargetedProgram>>(module, "Program")
      .def(py::init<Function, int, bool, int, std::string_view>(), "function"_a, py::kw_only(),
           "vector_bytes"_a = 0, "fma"_a = false, "threads"_a = 1, "fences"_a = "")
      .def_property_readonly("function", [](const TargetedProgram& p) { return p.function(); })
      .def_property_readonly("arena_bytes",
                             [](const TargetedProgram& p) { return p.plan().arena_bytes; })
      .def_property_readonly("is_fused",
                             [](const TargetedProgram& p) { return p.target.vector_bytes > 0; })
      .def_property_readonly("size", size)
      .def_property_readonly("kernels", kernels)
      .def_property_readonly("python_calls", python_calls)
      .def_property_readonly("saves", saves)
      .def_property_readonly("checkpoints", checkpoints)
      .def("llvm_ir",
           [](const TargetedProgram& p) {
             return codegen::emit_module(p.function(), p.plan(), p.target);
           })
      .def(
          "link",
          [](TargetedProgram& p, const std::vector<uintptr_t>& addresses, py::object owner) {
            std::vector<runtime::Program::Entry> entries;
            for (uintptr_t address : addresses)
              entries.push_back(reinterpret_cast<runtime::Program::Entry>(address));
            p.link(std::move(entries), hold(std::move(owner)));
          },
          "entries"_a, "owner"_a);

  module.def("colour_columns", colour_columns, "row_starts"_a, "columns"_a, "count"_a);
  module.def("runtime_symbols", [] {
    py::dict symbols;
    for (const auto& [name, address] : runtime::runtime_symbols())
      symbols[py::str(name)] = reinterpret_cast<uintptr_t>(address);
    return symbols;
  });

  py::class_<Cache>(module, "Cache")
      .def(py::init([](std::shared_ptr<TargetedProgram> program, std::optional<int64_t> limit,
                       bool interruptible) {
             auto cache = std::make_unique<Cache>(std::move(program));
             if (interruptible) cache->frame().check_interrupt = check_signals;
             if (limit) cache->frame().tape_limit = *limit - cache->program().plan().arena_bytes;
             return cache;
           }),
           "program"_a, "memory_limit"_a = py::none(), py::kw_only(), "interruptible"_a = true)
      .def_property_readonly(
          "handle",
          [](Cache& c) { return reinterpret_cast<uintptr_t>(static_cast<pyad_cache*>(&c)); })
      .def_property_readonly("bytes", &Cache::bytes)
      .def("run", run, "entry"_a, "inputs"_a)
      .def(
          "result",
          [](const Cache& c, size_t k) {
            const Buffer& buffer = c.program().function().results.at(k);
            return copy_of(buffer, c.result(k));
          },
          "k"_a)
      .def("raise_pending", [](Cache& c) { c.frame().raise_pending(); });
}

}  // namespace pyad::python
