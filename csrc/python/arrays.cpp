// Where the core meets NumPy arrays: inputs, results, and the operands of routines.

#include "ir/error.h"
#include "python/bindings.h"

namespace pyad::python {

using namespace ir;

void expect_layout(const py::array& array, const Buffer& input) {
  bool matches =
      array.dtype().equal(numpy_dtype(input->dtype)) &&
      std::ranges::equal(std::span(array.shape(), static_cast<size_t>(array.ndim())), input->shape);
  for (size_t d = 0; matches && input->size() > 0 && d < input->rank(); ++d) {
    matches =
        input->shape[d] == 1 || array.strides()[d] == input->strides[d] * size_of(input->dtype);
  }
  if (!matches) throw InternalError("the array for input " + input->name + " has another layout");
}

py::array copy_of(const Buffer& buffer, const void* data) {
  Shape byte_strides = buffer->strides;
  for (int64_t& stride : byte_strides) stride *= size_of(buffer->dtype);
  return py::array(numpy_dtype(buffer->dtype), buffer->shape, byte_strides, data, py::none())
      .attr("copy")();
}

std::shared_ptr<py::object> hold(py::object object) {
  return {new py::object(std::move(object)), [](py::object* held) {
            const py::gil_scoped_acquire gil;
            delete held;
          }};
}

Routine python_routine(std::string name, py::object callable) {
  auto run = [callable = hold(std::move(callable))](std::span<const Operand> layouts,
                                                    void* const* data, size_t input_count) {
    const py::gil_scoped_acquire gil;
    py::list inputs, outputs;
    for (size_t k = 0; k < layouts.size(); ++k) {
      const auto& [dtype, shape, byte_strides] = layouts[k];
      // Any base object makes this a view and not a copy.
      py::array view(numpy_dtype(dtype), shape, byte_strides, data[k], py::none());
      if (k < input_count) view.attr("setflags")(false);
      (k < input_count ? inputs : outputs).append(view);
    }
    (*callable)(inputs, outputs);
  };
  return {.name = std::move(name), .run = std::move(run), .calls_python = true};
}

void check_signals() {
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

}  // namespace pyad::python
