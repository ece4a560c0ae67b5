// Functions, and the transforms from one to another.

#include "autodiff/adjoint.h"
#include "autodiff/sparsity.h"
#include "autodiff/tangent.h"
#include "codegen/numpy_source.h"
#include "ir/liveness.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "passes/lower.h"
#include "passes/order_sums.h"
#include "passes/progress.h"
#include "passes/watch.h"
#include "python/bindings.h"
#include "runtime/cache.h"

namespace pyad::python {
namespace {

using namespace ir;
using namespace py::literals;
using Positions = std::vector<size_t>;
using Indices = py::array_t<int64_t, py::array::c_style | py::array::forcecast>;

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

py::array_t<int64_t> to_array(const std::vector<int64_t>& values) {
  return py::array_t<int64_t>(std::ssize(values), values.data());
}

py::object pattern(const Function& function, const Positions& wrt, const Positions& of,
                   const std::vector<std::optional<py::array>>& inputs) {
  const autodiff::PatternProbe probe =
      autodiff::probe_pattern(passes::normalise(function), wrt, of);
  const passes::Options options{.matmul = numpy_matmul()};
  runtime::Cache cache(
      std::make_shared<runtime::Program>(probe.function, options, passes::Fences::None));
  cache.frame().check_interrupt = check_signals;
  if (const int64_t status = run_on_arrays(cache, PYAD_FORWARD, inputs)) return py::int_(status);
  const autodiff::Pattern found = probe.pattern();
  return py::make_tuple(to_array(found.row_starts), to_array(found.columns));
}

py::array_t<int64_t> colour_columns(const Indices& row_starts, const Indices& columns,
                                    int64_t count) {
  auto to_vector = [](const Indices& a) { return std::vector(a.data(), a.data() + a.size()); };
  return to_array(autodiff::colour_columns({to_vector(row_starts), to_vector(columns)}, count));
}

std::string pullback_source(Function function, const Positions& wrt, const Positions& seeded) {
  passes::order_sums(function, [](const Buffer&) { return false; });  // NumPy itself will add them
  Function both_sweeps = adjoint(function, wrt, seeded, 0, 0);
  passes::lower_operations(both_sweeps);
  return codegen::numpy_source(passes::tidy(std::move(both_sweeps)), seeded.size(), wrt.size());
}

}  // namespace

void bind_functions(py::module_& module) {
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

  module.def("colour_columns", colour_columns, "row_starts"_a, "columns"_a, "count"_a);
}

}  // namespace pyad::python
