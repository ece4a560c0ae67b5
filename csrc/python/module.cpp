#include "autodiff/activity.h"
#include "ir/error.h"
#include "python/bindings.h"
#include "runtime/arena.h"
#include "runtime/fourier.h"
#include "runtime/shifted_lu.h"

namespace py = pybind11;
using namespace pyad;

PYBIND11_MODULE(_core, module) {
  module.doc() = "The C++ core of pyad. Its stub, _core.pyi, documents it.";
  py::register_local_exception<ir::InternalError>(module, "InternalError", PyExc_RuntimeError);
  py::register_local_exception<runtime::TapeLimitReached>(module, "TapeLimitError",
                                                          PyExc_MemoryError);
  static const py::handle no_derivative =
      py::exception<autodiff::NoDerivative>(module, "NoDerivativeError").release();
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(thrown);
    } catch (const autodiff::NoDerivative& error) {
      const py::object arguments =
          py::make_tuple(error.what()) + python::file_and_line(error.source);
      PyErr_SetObject(no_derivative.ptr(), arguments.ptr());
    }
  });

  module.attr("api") = py::capsule(&runtime::c_api(), "pyad._core.api");
  module.attr("FORWARD") = static_cast<int>(PYAD_FORWARD);
  module.attr("REVERSE") = static_cast<int>(PYAD_REVERSE);
  module.attr("FOURIER") = reinterpret_cast<uintptr_t>(&runtime::fourier);
  module.attr("FOURIER_VECTOR_BYTES") = runtime::kFourierVectorBytes;
  module.attr("FACTOR_SHIFTED") = reinterpret_cast<uintptr_t>(&runtime::factor_shifted);
  module.attr("SOLVE_SHIFTED") = reinterpret_cast<uintptr_t>(&runtime::solve_shifted);
  python::bind_expressions(module);
  python::bind_builder(module);
  python::bind_native_routines(module);
  python::bind_functions(module);
  python::bind_programs(module);
  python::bind_calls(module);
}
