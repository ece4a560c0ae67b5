#include "ir/error.h"
#include "ir/linear.h"
#include "ir/printer.h"
#include "ir/rewrite.h"
#include "python/bindings.h"

namespace pyad::python {

using namespace ir;
using namespace py::literals;

DType dtype_named(std::string_view name) {
  const auto found = std::ranges::find(kDTypeNames, name);
  if (found == kDTypeNames.end()) throw InternalError("the core has no dtype " + std::string(name));
  return static_cast<DType>(found - kDTypeNames.begin());
}

py::dtype numpy_dtype(DType dtype) {
  return with_type(dtype, []<class T>(T) { return py::dtype::of<T>(); });
}

Expr to_index(py::handle index) {
  return py::isinstance<Expr>(index) ? index.cast<Expr>() : integer(index.cast<int64_t>());
}

py::object to_number(DType dtype, const void* data) {
  return with_type(dtype, [&](auto value) -> py::object {
    std::memcpy(&value, data, sizeof value);
    return py::cast(value);
  });
}

namespace {

Exprs to_indices(const py::iterable& indices) {
  Exprs converted;
  for (py::handle index : indices) converted.push_back(to_index(index));
  return converted;
}

Expr make_constant(py::handle value, std::string_view dtype_name) {
  const DType dtype = dtype_named(dtype_name);
  if (is_float(dtype) || !PyIndex_Check(value.ptr())) {
    return cast(constant(py::float_(value.cast<py::object>()).cast<double>(), DType::F64), dtype);
  }
  const py::int_ whole(value.cast<py::object>());
  return constant(PyLong_AsUnsignedLongLongMask(whole.ptr()), dtype);
}

Buffer make_table(std::string name, const py::array& contents) {
  const py::array dense = py::module_::import("numpy").attr("asarray")(contents, "order"_a = "C");
  const auto* bytes = static_cast<const std::byte*>(dense.data());
  return Buffer({.name = std::move(name),
                 .dtype = dtype_named(py::str(dense.dtype()).cast<std::string>()),
                 .shape = Shape(dense.shape(), dense.shape() + dense.ndim()),
                 .role = Role::Table,
                 .contents = {bytes, bytes + dense.nbytes()}});
}

}  // namespace

void bind_expressions(py::module_& module) {
  py::class_<Buffer>(module, "Buffer")
      .def_property_readonly("name", [](const Buffer& b) { return b->name; })
      .def_property_readonly("dtype", [](const Buffer& b) { return name(b->dtype); })
      .def_property_readonly("shape", [](const Buffer& b) { return py::tuple(py::cast(b->shape)); })
      .def(
          "__eq__", [](const Buffer& a, const Buffer& b) { return a == b; }, py::is_operator())
      .def("__hash__", [](const Buffer& b) { return b->id; })
      .def("__repr__", [](const Buffer& b) { return "<Buffer " + b->name + ">"; });

  py::class_<Expr>(module, "Expr")
      .def_property_readonly("dtype", [](const Expr& e) { return name(e->dtype); })
      .def_property_readonly("constant",
                             [](const Expr& e) {
                               return e->op == Op::Constant ? to_number(e->dtype, &e->bits)
                                                            : py::none();
                             })
      .def_property_readonly("bounds",
                             [](const Expr& e) { return std::pair(e->bounds.low, e->bounds.high); })
      .def_property_readonly("buffers",
                             [](const Expr& e) {
                               std::vector<Buffer> buffers;
                               for (const Node* load : e->loads) {
                                 if (!std::ranges::count(buffers, load->buffer))
                                   buffers.push_back(load->buffer);
                               }
                               return buffers;
                             })
      .def(
          "__eq__", [](const Expr& a, const Expr& b) { return a == b; }, py::is_operator())
      .def("__hash__", [](const Expr& e) { return e->serial; })
      .def("__repr__", [](const Expr& e) { return print(e); });

  std::unordered_map<std::string_view, Op> ops;
  py::list names;
  for (const OpInfo& op : all_ops()) {
    ops[op.name] = op.op;
    names.append(op.name);
  }
  module.attr("OPS") = py::tuple(names);
  module.def("apply", [ops](std::string_view op, const py::args& operands) {
    if (!ops.contains(op)) throw InternalError("the core has no operation " + std::string(op));
    return apply(ops.at(op), to_indices(operands));
  });

  module.def("constant", make_constant, "value"_a, "dtype"_a);
  module.def("axis", axis, "k"_a);
  module.def(
      "cast",
      [](const Expr& value, std::string_view dtype) { return cast(value, dtype_named(dtype)); },
      "value"_a, "dtype"_a);
  module.def(
      "affine",
      [](py::handle offset, const std::vector<std::pair<int64_t, Expr>>& terms) {
        Linear sum(to_index(offset));
        for (const auto& [factor, term] : terms) {
          expect(term->dtype == DType::I64, "an affine term is not an int64");
          sum = std::move(sum) + Linear(term) * factor;
        }
        return sum.expr();
      },
      "offset"_a, "terms"_a = py::tuple());
  module.def(
      "load",
      [](const Buffer& buffer, const py::iterable& indices) {
        return load(buffer, to_indices(indices));
      },
      "buffer"_a, "indices"_a = py::tuple());
  module.def(
      "substitute_axes",
      [](const Expr& value, const py::iterable& axes) {
        return substitute_axes(value, to_indices(axes));
      },
      "value"_a, "axes"_a);
  module.def(
      "local",
      [](std::string name, std::string_view dtype, Shape shape) {
        return local(std::move(name), dtype_named(dtype), std::move(shape));
      },
      "name"_a, "dtype"_a, "shape"_a = Shape());
  module.def("table", make_table, "name"_a, "contents"_a);
  module.def(
      "loop_index",
      [](py::handle count) {
        return loop_index(count.is_none() ? kMaxLength : to_index(count)->bounds.high);
      },
      "count"_a);
}

}  // namespace pyad::python
