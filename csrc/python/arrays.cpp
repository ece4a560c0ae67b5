// Where the core meets NumPy arrays: inputs, results, and the operands of routines.

#include "ir/error.h"
#include "python/bindings.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NO_IMPORT_ARRAY
#define NO_IMPORT_UFUNC
#include <numpy/ndarraytypes.h>
#include <numpy/ufuncobject.h>

namespace pyad::python {

using namespace ir;

namespace {

struct UfuncLoop {
  PyUFuncGenericFunction function = nullptr;
  void* data = nullptr;
};

/// The loop whose operands all have the given type, from the ufunc's public table.
UfuncLoop find_loop(const PyUFuncObject& ufunc, char type) {
  for (int k = 0; k < ufunc.ntypes; ++k) {
    const std::span types(ufunc.types + k * ufunc.nargs, static_cast<size_t>(ufunc.nargs));
    if (std::ranges::count(types, type) != ufunc.nargs) continue;
    return {ufunc.functions[k], ufunc.data ? ufunc.data[k] : nullptr};
  }
  return {};
}

}  // namespace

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
  return {std::move(name), std::move(run)};
}

std::shared_ptr<const Routine> numpy_matmul() {
  const py::module_ numpy = py::module_::import("numpy");
  const py::object matmul = numpy.attr("matmul");
  if (!py::type::of(matmul).is(numpy.attr("ufunc"))) return nullptr;
  const auto& ufunc = *reinterpret_cast<const PyUFuncObject*>(matmul.ptr());
  const UfuncLoop single = find_loop(ufunc, NPY_FLOAT), twice = find_loop(ufunc, NPY_DOUBLE);
  if (!single.function || !twice.function) return nullptr;

  auto run = [single, twice](std::span<const Operand> layouts, void* const* data, size_t) {
    const Operand &a = layouts[0], &b = layouts[1];
    const npy_intp dimensions[] = {1, a.shape[0], a.shape[1], b.shape[1]};
    npy_intp steps[9] = {};
    char* operands[3];
    for (size_t k = 0; k < 3; ++k) {
      const auto& [dtype, shape, strides] = layouts[k];
      // NumPy asks of a single row or column, too, that it look like part of a C-order matrix.
      steps[3 + 2 * k] =
          shape[0] > 1 ? strides[0] : shape[1] * std::max(strides[1], size_of(dtype));
      steps[4 + 2 * k] = shape[1] > 1 ? strides[1] : size_of(dtype);
      operands[k] = static_cast<char*>(data[k]);
    }
    const UfuncLoop& loop = a.dtype == DType::F32 ? single : twice;
    loop.function(operands, dimensions, steps, loop.data);
  };
  return std::make_shared<Routine>("matmul", run);
}

void check_signals() {
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

}  // namespace pyad::python
