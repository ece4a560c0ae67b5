// Functions, and the transforms from one to another.

#include "autodiff/entries.h"
#include "codegen/numpy_source.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "passes/batch/batch_cost.h"
#include "passes/instrument/timers.h"
#include "passes/pipeline.h"
#include "passes/slicing.h"
#include "passes/tentative.h"
#include "python/bindings.h"
#include "runtime/arena.h"
#include "runtime/elements.h"

namespace pyad::python {
namespace {

using namespace ir;
using namespace py::literals;
using passes::PassLog;
using passes::Positions;
using Indices = py::array_t<int64_t, py::array::c_style | py::array::forcecast>;

constexpr const char* kPhaseNames[] = {"recorded", "normalised", "lowered", "scheduled"};

Function keeping(Function function, const Positions& results) {
  const std::vector<Buffer> all = std::exchange(function.results, {});
  for (size_t k : results) function.results.push_back(all.at(k));
  return function;
}

Function adjoint(Function function, const Positions& wrt, const Positions& seeded,
                 std::optional<int64_t> budget, std::string_view open_loops,
                 const std::vector<Buffer>& only, std::pair<int64_t, int64_t> forced,
                 bool is_final) {
  using enum autodiff::Checkpointing::Open;
  const auto open = open_loops == "all" ? All : open_loops == "outermost" ? Outermost : None;
  return passes::adjoint(
      std::move(function), wrt, seeded,
      {budget, open, {only.begin(), only.end()}, {forced.first, forced.second}, is_final});
}

Function after(Function function, std::string_view name, int threads) {
  passes::run_alone(function, passes::find_pass(name, function.phase),
                    {.threads = threads, .matmul = numpy_matmul()});
  return function;
}

Function reporting(Function function, py::object callable) {
  auto report = std::make_shared<Routine>(python_routine("progress", std::move(callable)));
  report->has_effect = report->is_observer = true;
  return passes::with_progress(std::move(function), report);
}

auto timed(Function function, const Function& unoptimised) {
  auto timers = passes::add_timers(function, unoptimised);
  return std::pair(std::move(function), std::move(timers));
}

py::list take_seconds(passes::Timers& timers) {
  py::list rows;
  for (auto& [shares, seconds] : timers.spans) {
    for (const auto& [source, sweep, amount] : shares)
      rows.append(file_and_line(source) +
                  py::make_tuple(static_cast<int>(sweep), amount * seconds));
    seconds = 0;
  }
  return rows;
}

Function literal(Function function) {
  function.is_literal = true;
  return function;
}

Function frugal(Function function) {
  function.is_frugal = true;
  return function;
}

Function silent(Function function) {
  passes::drop_output_effects(function);
  return function;
}

Function tentative(Function function, int64_t trips, bool runs_python) {
  passes::make_tentative(function, {trips, runs_python});
  return function;
}

py::tuple watched(Function function, const Positions& results) {
  auto [checked, found] = passes::with_finite_checks(std::move(function), results);
  py::list sites;
  for (const auto& [source, entry, target, loops] : found) {
    const py::tuple shape = py::cast(target->shape);
    py::list places;
    for (const SourceLine& loop : loops) places.append(file_and_line(loop));
    sites.append(file_and_line(source) + py::make_tuple(entry, target->relaxed, shape, places));
  }
  return py::make_tuple(std::move(checked), sites);
}

py::list steps_of(const std::vector<passes::SerialStep>& serial) {
  py::list steps;
  for (const auto& [what, source] : serial)
    steps.append(py::make_tuple(what) + file_and_line(source));
  return steps;
}

py::tuple batched(Function function, int64_t count, const Positions& inputs,
                  const Positions& results) {
  auto [wide, serial] = passes::batched(std::move(function), count, inputs, results);
  return py::make_tuple(std::move(wide), steps_of(serial));
}

py::tuple batch_forecast(Function function, const Positions& inputs) {
  const passes::BatchForecast found = passes::forecast_batch(std::move(function), inputs);
  py::list entries;
  for (const auto& [shared, alone, fixed, per_member] : found.entries)
    entries.append(py::make_tuple(shared, alone, fixed, per_member));
  return py::make_tuple(entries, steps_of(found.python_calls), found.varying_results);
}

py::array_t<int64_t> to_array(const std::vector<int64_t>& values) {
  return py::array_t<int64_t>(std::ssize(values), values.data());
}

py::object pattern(const Function& function, const Positions& wrt, const Positions& of,
                   const std::vector<std::optional<py::array>>& inputs) {
  std::optional<Interruptible> planning(std::in_place);
  const autodiff::PatternProbe probe = passes::probe_pattern(function, wrt, of);
  const passes::Options options{.matmul = numpy_matmul()};
  runtime::Arena arena(std::make_shared<runtime::Program>(
      probe.function, options, passes::Fences::None, passes::kLeastDirectBytes));
  planning.reset();
  arena.frame().check_interrupt = check_signals;
  if (const int64_t status = run_on_arrays(arena, PYAD_FORWARD, inputs)) return py::int_(status);
  const autodiff::Pattern found = probe.pattern();
  return py::make_tuple(to_array(found.row_starts), to_array(found.columns));
}

std::optional<std::pair<Function, Function>> entries(Function function, const Positions& wrt,
                                                     const Positions& of) {
  function = passes::add_fingerprint(std::move(function), wrt, of);
  if (autodiff::differentiates_a_call(function, wrt, of)) return std::nullopt;
  auto found = autodiff::entry_functions(passes::tangent(std::move(function), wrt, of), wrt.size(),
                                         of.size());
  if (!found) return std::nullopt;
  verify(found->partials, "entry_functions");
  verify(found->places, "entry_functions");
  return std::pair(std::move(found->partials), std::move(found->places));
}

py::array_t<int64_t> colour_columns(const Indices& row_starts, const Indices& columns,
                                    int64_t count) {
  auto to_vector = [](const Indices& a) { return std::vector(a.data(), a.data() + a.size()); };
  return to_array(autodiff::colour_columns({to_vector(row_starts), to_vector(columns)}, count));
}

void take(const py::array& values, const py::array& positions, py::array out) {
  expect(out.ndim() == 1 && out.size() == positions.size() && out.itemsize() == values.itemsize(),
         "`take` was given arrays that don't match");
  const int64_t count = positions.size();
  const DType index = positions.itemsize() == sizeof(int64_t) ? DType::I64 : DType::I32;
  runtime::gather(values.data(), values.itemsize() == sizeof(double) ? DType::F64 : DType::F32,
                  {positions.data(), index, {&count, 1}}, out.mutable_data(), out.strides(0));
}

bool have_same_bytes(const py::array& a, const py::array& b) {
  return (a.flags() & b.flags() & py::array::c_style) && a.nbytes() == b.nbytes() &&
         std::memcmp(a.data(), b.data(), static_cast<size_t>(a.nbytes())) == 0;
}

std::string pullback_source(Function function, const Positions& wrt, const Positions& seeded) {
  return codegen::numpy_source(passes::readable_adjoint(std::move(function), wrt, seeded),
                               seeded.size(), wrt.size());
}

}  // namespace

void bind_functions(py::module_& module) {
  py::class_<Function>(module, "Function")
      .def_readonly("inputs", &Function::inputs, py::return_value_policy::copy)
      .def_readonly("results", &Function::results, py::return_value_policy::copy)
      .def_property_readonly(
          "phase", [](const Function& f) { return kPhaseNames[static_cast<size_t>(f.phase)]; })
      .def_property_readonly("work",
                             [](const Function& f) { return passes::estimate_work(f.entries[0]); })
      .def("after", after, "name"_a, py::kw_only(), "threads"_a = 1, kInterruptible)
      .def("keeping", keeping, "results"_a)
      .def("adjoint", adjoint, "wrt"_a, "seeded"_a, py::kw_only(), "budget"_a = py::none(),
           "open_loops"_a = "none", "only"_a = std::vector<Buffer>(), "forced"_a = std::pair(0, 0),
           "is_final"_a = false, kInterruptible)
      .def("reporting", reporting, "routine"_a, kInterruptible)
      .def("timed", timed, "unoptimised"_a, kInterruptible)
      .def("literal", literal)
      .def("frugal", frugal)
      .def("silent", silent)
      .def("tentative", tentative, "trips"_a, py::kw_only(), "runs_python"_a)
      .def("watched", watched, "results"_a, kInterruptible)
      .def("tangent", passes::tangent, "wrt"_a, "of"_a, kInterruptible)
      .def("batched", batched, "count"_a, "inputs"_a, "results"_a, kInterruptible)
      .def("batch_forecast", batch_forecast, "inputs"_a, kInterruptible)
      .def("fingerprinted", passes::add_fingerprint, "wrt"_a, "of"_a, kInterruptible)
      .def("entries", entries, "wrt"_a, "of"_a, kInterruptible)
      .def("pattern", pattern, "wrt"_a, "of"_a, "inputs"_a)
      .def("pullback_source", pullback_source, "wrt"_a, "seeded"_a, kInterruptible)
      .def("__str__", [](const Function& function) { return print(function); });

  py::class_<passes::Timers, std::shared_ptr<passes::Timers>>(module, "Timers")
      .def("take_seconds", take_seconds);

  py::class_<PassLog, std::shared_ptr<PassLog>>(module, "PassLog")
      .def(py::init([](bool verifies, bool prints) { return PassLog{verifies, prints}; }),
           py::kw_only(), "verifies"_a, "prints"_a)
      .def_property_readonly("entries", [](const PassLog& log) {
        py::list rows;
        for (const auto& [name, seconds, ir] : log.entries)
          rows.append(py::make_tuple(name, seconds, ir));
        return rows;
      });

  module.def("exchange_pass_log", passes::exchange_log, "log"_a);
  module.def("take", take, "values"_a, "positions"_a, "out"_a);
  module.def("have_same_bytes", have_same_bytes, "a"_a, "b"_a);
  module.def("colour_columns", colour_columns, "row_starts"_a, "columns"_a, "count"_a);
}

}  // namespace pyad::python
