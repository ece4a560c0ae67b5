#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "ir/interrupt.h"
#include "ir/statement.h"

namespace pyad::runtime {
class Arena;
}

namespace pyad::python {

namespace py = pybind11;

void bind_expressions(py::module_& module);
void bind_builder(py::module_& module);
void bind_native_routines(py::module_& module);
void bind_functions(py::module_& module);
void bind_programs(py::module_& module);
void bind_calls(py::module_& module);

[[nodiscard]] ir::DType dtype_named(std::string_view name);
[[nodiscard]] py::dtype numpy_dtype(ir::DType dtype);

/// An Expr as it is, or a Python int as an int64 constant.
[[nodiscard]] ir::Expr to_index(py::handle index);

/// The Python number for a value of `dtype` at `data`.
[[nodiscard]] py::object to_number(ir::DType dtype, const void* data);

/// Throws unless the array has the dtype, shape and strides of the input.
void expect_layout(const py::array& array, const ir::Buffer& input);

/// A new array with the contents of a buffer that starts at `data`.
[[nodiscard]] py::array copy_of(const ir::Buffer& buffer, const void* data);

/// Holds a Python object on behalf of C++, which may let go of it without the GIL.
[[nodiscard]] std::shared_ptr<py::object> hold(py::object object);

/// A routine that takes the GIL and calls `callable(inputs, outputs)`.
[[nodiscard]] ir::Routine python_routine(std::string name, py::object callable);

/// Runs NumPy's own matmul loop, and so the BLAS and the thread pool that NumPy uses.
[[nodiscard]] std::shared_ptr<const ir::Routine> numpy_matmul();

[[nodiscard]] inline py::tuple file_and_line(const ir::SourceLine& source) {
  return py::make_tuple(source.file ? *source.file : "", source.line);
}

/// Runs an entry without the GIL, and throws what it left pending.
int64_t run_on_arrays(runtime::Arena& arena, size_t entry,
                      const std::vector<std::optional<py::array>>& inputs);

/// Throws whatever Python's signal handlers raise.
void check_signals();

/// While it lives, Ctrl-C stops the passes that this thread runs.
struct Interruptible : ir::InterruptScope {
  Interruptible() : InterruptScope(check_signals) {}
};

inline constexpr py::call_guard<Interruptible> kInterruptible;

}  // namespace pyad::python
