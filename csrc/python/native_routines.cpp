// Library code (BLAS, LAPACK, FFTs) as routines that run by pointer, without the GIL.

#include <cfenv>

#include "ir/error.h"
#include "ir/external_call.h"
#include "python/bindings.h"
#include "runtime/pointer_arguments.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NO_IMPORT_ARRAY
#define NO_IMPORT_UFUNC
#include <numpy/ndarraytypes.h>
#include <numpy/ufuncobject.h>

namespace pyad::python {

using namespace ir;
using runtime::kMaxPointers;

namespace {

constexpr size_t kMaxOperands = 8, kMaxCoreAxes = 24;

using Positions = std::vector<size_t>;
using Copies = std::vector<std::pair<size_t, size_t>>;

struct UfuncLoop {
  PyUFuncGenericFunction function = nullptr;
  void* data = nullptr;
};

const PyUFuncObject* as_ufunc(const py::object& object) {
  const bool is_ufunc = py::type::of(object).is(py::module_::import("numpy").attr("ufunc"));
  return is_ufunc ? reinterpret_cast<const PyUFuncObject*>(object.ptr()) : nullptr;
}

/// The loop for one type character for each operand, from the ufunc's public table.
UfuncLoop find_loop(const PyUFuncObject* ufunc, const std::string& types) {
  if (!ufunc || std::ssize(types) != ufunc->nargs) return {};
  std::string numbers;
  for (char type : types) numbers += static_cast<char>(py::dtype(std::string(1, type)).num());
  for (int k = 0; k < ufunc->ntypes; ++k) {
    if (std::string_view(ufunc->types + k * ufunc->nargs, types.size()) != numbers) continue;
    return {ufunc->functions[k], ufunc->data ? ufunc->data[k] : nullptr};
  }
  return {};
}

/// A generalised ufunc's loop, and where its operands have their core dimensions.
class Gufunc {
 public:
  Gufunc(const py::object& object, const std::string& types, std::vector<Positions> core_axes,
         Positions operands)
      : types_(types), core_axes_(std::move(core_axes)), operands_(std::move(operands)) {
    for (size_t k = operands_.size(); k < types.size(); ++k) operands_.push_back(k);
    const PyUFuncObject* ufunc = as_ufunc(object);
    loop_ = find_loop(ufunc, types);
    bool fits = loop_.function && core_axes_.size() == types.size() && types.size() <= kMaxOperands;
    for (size_t k = 0; fits && k < types.size(); ++k) {
      fits = std::ssize(core_axes_[k]) == (ufunc->core_enabled ? ufunc->core_num_dims[k] : 0);
      for (size_t d = 0; fits && d < core_axes_[k].size(); ++d)
        dimension_of_.push_back(
            static_cast<size_t>(ufunc->core_dim_ixs[ufunc->core_offsets[k] + static_cast<int>(d)]));
    }
    if (!fits || dimension_of_.size() > kMaxCoreAxes)
      throw py::key_error("the ufunc has no loop for these types and core axes");
  }

  void run(std::span<const Operand> layouts, void* const* data) const {
    Arguments arguments;
    arguments.levels = 0;
    size_t slot = 0;
    for (size_t k = 0; k < types_.size(); ++k) {
      expect(operands_[k] < layouts.size(), "a NumPy loop lacks an operand");
      const auto& [dtype, shape, strides] = layouts[operands_[k]];
      const bool is_complex = types_[k] == 'F' || types_[k] == 'D';
      expect(!is_complex || strides.back() == size_of(dtype), "a complex operand is split");
      for (size_t d : core_axes_[k]) {
        arguments.dimensions[1 + dimension_of_[slot]] = shape.at(d);
        arguments.steps[types_.size() + slot++] = strides[d];
      }
      for (size_t d = 0, level = 0; d + is_complex < shape.size(); ++d) {
        if (std::ranges::count(core_axes_[k], d)) continue;
        if (shape[d] == 0) return;
        if (level == arguments.levels) arguments.batch[arguments.levels++] = {1, {}};
        Level& batch = arguments.batch[level++];
        if (shape[d] > 1) batch.length = shape[d], batch.strides[k] = strides[d];
      }
    }
    merge_levels(arguments);
    Pointers first{};
    for (size_t k = 0; k < types_.size(); ++k) first[k] = static_cast<char*>(data[operands_[k]]);
    sweep(arguments, 0, first);
  }

 private:
  using Pointers = std::array<char*, kMaxOperands>;

  struct Level {
    npy_intp length;
    npy_intp strides[kMaxOperands];
  };

  struct Arguments {
    npy_intp dimensions[1 + kMaxCoreAxes], steps[kMaxOperands + kMaxCoreAxes];
    Level batch[NPY_MAXDIMS];
    size_t levels;
  };

  /// The loop vectorises across its own share of the batch, so that is made as long as can be.
  void merge_levels(Arguments& arguments) const {
    size_t kept = 0;
    for (const Level& level : std::span(arguments.batch, arguments.levels)) {
      if (level.length == 1) continue;
      bool continues = kept > 0;
      for (size_t k = 0; continues && k < types_.size(); ++k)
        continues = arguments.batch[kept - 1].strides[k] == level.strides[k] * level.length;
      const npy_intp length = level.length * (continues ? arguments.batch[--kept].length : 1);
      (arguments.batch[kept++] = level).length = length;
    }
    if (kept == 0) arguments.batch[kept++] = {1, {}};
    arguments.levels = kept;
    std::swap(arguments.batch[kept - 1],
              *std::ranges::max_element(std::span(arguments.batch, kept), {}, &Level::length));
  }

  void sweep(Arguments& arguments, size_t level, Pointers at) const {
    const auto& [length, strides] = arguments.batch[level];
    if (level + 1 == arguments.levels) {
      arguments.dimensions[0] = length;
      std::copy_n(strides, types_.size(), arguments.steps);
      return loop_.function(at.data(), arguments.dimensions, arguments.steps, loop_.data);
    }
    for (npy_intp i = 0; i < length; ++i) {
      sweep(arguments, level + 1, at);
      for (size_t k = 0; k < types_.size(); ++k) at[k] += strides[k];
    }
  }

  UfuncLoop loop_;
  std::string types_;
  std::vector<Positions> core_axes_;
  Positions operands_;
  Positions dimension_of_;  ///< each core axis's place in the signature's list of names
};

int64_t dense_bytes(const Operand& layout) {
  int64_t bytes = size_of(layout.dtype);
  for (size_t d = layout.shape.size(); d-- > 0; bytes *= layout.shape[d])
    expect(bytes == 0 || layout.shape[d] <= 1 || layout.byte_strides[d] == bytes,
           "a native routine was given a strided operand");
  return bytes;
}

void copy_operands(const Copies& copies, std::span<const Operand> layouts, void* const* data) {
  for (const auto& [from, to] : copies) {
    expect(std::max(from, to) < layouts.size() &&
               dense_bytes(layouts[from]) == dense_bytes(layouts[to]),
           "a native routine copies between unlike operands");
    std::memcpy(data[to], data[from], static_cast<size_t>(dense_bytes(layouts[to])));
  }
}

/// Whether a loop has left an error on this thread, as it does if it gets no work space, or under
/// `scipy.special.errstate`. Unlike `PyErr_Occurred`, this needs no GIL.
bool has_python_error() {
  const PyThreadState* thread = PyGILState_GetThisThreadState();
#if PY_VERSION_HEX >= 0x030C0000
  return thread && thread->current_exception;
#else
  return thread && thread->curexc_type;
#endif
}

Routine numpy_loop(const py::object& ufunc, const std::string& types,
                   std::vector<Positions> core_axes, Positions operands, Copies copies,
                   bool reports) {
  auto run = [gufunc = Gufunc(ufunc, types, std::move(core_axes), std::move(operands)), copies,
              reports](std::span<const Operand> layouts, void* const* data, size_t) {
    copy_operands(copies, layouts, data);
    std::feclearexcept(FE_INVALID);
    gufunc.run(layouts, data);
    if (reports) *static_cast<bool*>(data[layouts.size() - 1]) = !std::fetestexcept(FE_INVALID);
    if (!has_python_error()) return;
    const py::gil_scoped_acquire gil;
    throw py::error_already_set();
  };
  return {.run = std::move(run)};
}

Routine c_function(uintptr_t address, Positions operands, Copies copies, int64_t count,
                   std::string symbol, size_t letter_count) {
  expect(operands.size() <= kMaxPointers, "a C function takes too many pointers");
  auto run = [=](std::span<const Operand> layouts, void* const* data, size_t) {
    expect(address != 0, "a routine that only a library has was run");
    copy_operands(copies, layouts, data);
    void* pointers[kMaxPointers];
    int64_t steps[kMaxPointers];
    for (size_t k = 0; k < operands.size(); ++k) {
      expect(operands[k] < layouts.size(), "a C function lacks an operand");
      const Operand& layout = layouts[operands[k]];
      steps[k] = layout.shape.empty() ? 0 : dense_bytes(layout) / std::max<int64_t>(count, 1);
      pointers[k] = data[operands[k]];
    }
    for (int64_t done = 0; done < count; ++done) {
      runtime::call_with_pointers(reinterpret_cast<void (*)()>(address), pointers, operands.size());
      for (size_t k = 0; k < operands.size(); ++k)
        pointers[k] = static_cast<char*>(pointers[k]) + steps[k];
    }
  };
  if (symbol.empty()) return {.run = std::move(run), .can_fail = false};
  auto describe = [=](std::span<const Operand> layouts) {
    for (const Operand& layout : layouts) dense_bytes(layout);
    return ExternalCall{symbol, {}, operands, letter_count, copies, count};
  };
  return {.run = Exportable{std::move(run), std::move(describe)}, .can_fail = false};
}

}  // namespace

void bind_native_routines(py::module_& module) {
  using namespace py::literals;
  py::class_<Routine>(module, "NativeRoutine")
      .def_static("numpy_loop", numpy_loop, "ufunc"_a, "types"_a, "axes"_a, py::kw_only(),
                  "operands"_a = Positions(), "copies"_a = Copies(), "reports"_a = false)
      .def_static("c_function", c_function, "address"_a, "operands"_a, py::kw_only(),
                  "copies"_a = Copies(), "count"_a = 1, "symbol"_a = "", "letters"_a = 0)
      .def_static(
          "warning", [](std::string text) { return Routine{.warning = std::move(text)}; },
          "text"_a);
}

std::shared_ptr<const Routine> numpy_matmul() {
  const PyUFuncObject* ufunc = as_ufunc(py::module_::import("numpy").attr("matmul"));
  const UfuncLoop single = find_loop(ufunc, "fff"), twice = find_loop(ufunc, "ddd");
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
  auto describe = [](std::span<const Operand> layouts) -> ExternalCall {
    Shape plan{layouts[0].shape[0], layouts[0].shape[1], layouts[1].shape[1]};
    for (const Operand& matrix : layouts)
      plan.insert(plan.end(), {matrix.byte_strides[0], matrix.byte_strides[1]});
    return {layouts[0].dtype == DType::F32 ? "pyad_matmul_single" : "pyad_matmul_double",
            {bytes_in<int64_t>(plan)},
            {0, 1, 2}};
  };
  return std::make_shared<Routine>(Routine{
      .name = "matmul", .run = Exportable{run, describe}, .is_observer = true, .can_fail = false});
}

}  // namespace pyad::python
