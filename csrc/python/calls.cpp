// What a call needs beyond its arena: the cotangent buffers, its plan, and the prep for C.

#include "ir/error.h"
#include "python/bindings.h"
#include "python/routes.h"
#include "runtime/embedded.h"

namespace pyad::python {
namespace {

using namespace py::literals;
using runtime::CotangentBuffers;
using runtime::EmbeddedPrep;
using runtime::PreparedCall;
using runtime::SignatureTables;

using MaybeIndex = std::optional<size_t>;
using MaybeArray = std::optional<py::array>;

const void* data_or_null(const MaybeArray& array) { return array ? array->data() : nullptr; }

py::array view_of_cotangent(const py::object& buffers, size_t k, const ir::Shape& shape,
                            const py::dtype& dtype) {
  const runtime::Allocation& leaf = buffers.cast<const CotangentBuffers&>().leaves().at(k);
  ir::expect(ir::element_count(shape) * dtype.itemsize() == leaf.bytes(),
             "a view of a cotangent has another size");
  return py::array(dtype, shape, leaf.data(), buffers);
}

std::shared_ptr<PreparedCall> make_call(std::shared_ptr<runtime::Arena> arena,
                                        const LeafRows& leaves, const OutputRows& outputs,
                                        std::shared_ptr<CotangentBuffers> buffers, size_t width) {
  auto tables = route_tables(arena->program(), arena->program().is_linked(), leaves, outputs);
  return std::make_shared<PreparedCall>(std::move(arena), std::move(tables), std::move(buffers),
                                        width);
}

std::shared_ptr<SignatureTables> make_signature(
    const ir::Function& function,
    const std::vector<std::tuple<MaybeIndex, py::array, MaybeIndex, bool>>& inputs,
    const std::vector<std::tuple<size_t, MaybeArray, size_t>>& fixed, const MaybeArray& unit_seed,
    size_t slot_count, size_t returned_count) {
  std::vector<SignatureTables::Input> core_inputs;
  std::vector<runtime::Signature::Fixed> core_fixed;
  for (const auto& [slot, given, leader, is_exclusive] : inputs)
    core_inputs.push_back({slot, given.data(), leader, is_exclusive});
  for (const auto& [slot, given, bytes] : fixed)
    core_fixed.push_back({slot, data_or_null(given), bytes});
  return std::make_shared<SignatureTables>(function.inputs, core_inputs, std::move(core_fixed),
                                           data_or_null(unit_seed), slot_count, returned_count,
                                           hold(py::make_tuple(inputs, fixed, unit_seed)));
}

std::unique_ptr<EmbeddedPrep> make_embedded(std::shared_ptr<PreparedCall> call,
                                            std::shared_ptr<SignatureTables> signature,
                                            std::string_view derivative,
                                            std::vector<std::string> messages) {
  using enum EmbeddedPrep::Derivative;
  const auto kind = derivative == "pullback"      ? Pullback
                    : derivative == "pushforward" ? Pushforward
                                                  : None;
  return std::make_unique<EmbeddedPrep>(std::move(call), std::move(signature), kind,
                                        std::move(messages));
}

}  // namespace

runtime::RouteTables route_tables(const runtime::Program& program, bool is_compiled,
                                  const LeafRows& leaves, const OutputRows& outputs) {
  std::vector<runtime::Routes::Leaf> core_leaves;
  std::vector<runtime::Routes::Output> core_outputs;
  for (const auto& [result, flag] : leaves)
    core_leaves.push_back({result, flag.value_or(runtime::kNowhere)});
  for (const auto& [result, argument, input] : outputs)
    core_outputs.push_back({result, argument, input});
  return {program, is_compiled, std::move(core_leaves), std::move(core_outputs)};
}

void bind_calls(py::module_& module) {
  module.attr("call_api") = py::capsule(&runtime::call_api(), "pyad._core.call_api");

  py::class_<CotangentBuffers, std::shared_ptr<CotangentBuffers>>(module, "CotangentBuffers")
      .def(py::init<const std::vector<int64_t>&>(), "sizes"_a)
      .def("view", view_of_cotangent, "k"_a, "shape"_a, "dtype"_a);

  py::class_<PreparedCall, std::shared_ptr<PreparedCall>>(module, "PreparedCall")
      .def(py::init(&make_call), "arena"_a, "leaves"_a, "outputs"_a, "buffers"_a = py::none(),
           "width"_a = 1)
      .def_property_readonly(
          "handle",
          [](PreparedCall& c) { return reinterpret_cast<uintptr_t>(static_cast<pyad_call*>(&c)); })
      .def_property_readonly("staged_bytes", &PreparedCall::staged_bytes);

  py::class_<SignatureTables, std::shared_ptr<SignatureTables>>(module, "Signature")
      .def(py::init(&make_signature), "function"_a, "inputs"_a, "fixed"_a, "unit_seed"_a,
           py::kw_only(), "slot_count"_a, "returned_count"_a);

  py::class_<EmbeddedPrep>(module, "EmbeddedPrep")
      .def(py::init(&make_embedded), "call"_a, "signature"_a, "derivative"_a, "messages"_a)
      .def_property_readonly(
          "address",
          [](EmbeddedPrep& p) { return reinterpret_cast<uintptr_t>(static_cast<pyad_prep*>(&p)); })
      .def_property_readonly("capsule",
                             [](EmbeddedPrep& p) {
                               return py::capsule(static_cast<pyad_prep*>(&p), PYAD_PREP_CAPSULE);
                             })
      .def("close", &EmbeddedPrep::close, py::call_guard<py::gil_scoped_release>());
}

}  // namespace pyad::python
