"""What an array or a NumPy scalar tells about itself, and its parts."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from pyad.library.base import arithmetic
from pyad.library.base.elementwise import elementwise, scalar_result
from pyad.library.base.fallback import as_constants, concrete_tree
from pyad.library.base.indexing import assign
from pyad.library.base.operands import (
    Operand,
    as_array,
    as_static,
    copied,
    operand,
    shape_of,
    size_along,
    some_axes,
)
from pyad.tracing.arrays import Array, compute
from pyad.tracing.concretisation import concrete, is_active
from pyad.tracing.elements import Pair, literal
from pyad.tracing.registry import Traced, attribute, implements, method, setter
from pyad.tracing.scalars import Scalar
from pyad.tracing.trace import unsupported
from pyad.tracing.views import View

_PYTHON_TYPES = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
# A copy of the array would not do for these: they show its memory, share it, or have an effect.
_ABOUT_MEMORY = {"base", "ctypes", "data", "dump", "getfield", "setfield", "to_device", "tofile"}


@attribute("shape")
@implements(np.shape)
def shape(a: Any) -> tuple[Any, ...]:
    return tuple([size_along(dim) for dim in operand(a).dims])


@attribute("ndim")
@implements(np.ndim)
def ndim(a: Any) -> int:
    return len(operand(a).dims)


@attribute("size")
@implements(np.size)
def size(a: Any, axis: Any = None) -> Any:
    lengths = shape(a)
    return math.prod([lengths[k] for k in some_axes(axis, len(lengths))])


attribute("itemsize")(lambda a: a.dtype.itemsize)
attribute("nbytes")(lambda a: size(a) * a.dtype.itemsize)
attribute("device")(lambda a: "cpu")


def _part(x: Operand, k: int) -> Any:
    """The real (0) or imaginary (1) part of complex data."""
    dtype = np.finfo(x.dtype).dtype
    if isinstance(x, Array):
        return x.viewed(View.imaginary if k else lambda view: view, dtype)
    assert isinstance(x.expr, Pair)
    return scalar_result(x.expr[k], float if x.weak else dtype.type, x.depth)


@attribute("real")
@implements(np.real)
def real(val: Any) -> Any:
    x = operand(val)
    return _part(x, 0) if x.dtype.kind == "c" else +x if x.pytype is bool else x


@attribute("imag")
@implements(np.imag)
def imag(val: Any) -> Any:
    x = operand(val)
    if x.dtype.kind == "c":
        return _part(x, 1)
    if isinstance(x, Scalar):
        return 0 if x.pytype is bool else x.pytype(0)
    return compute(x.dims, x.dtype, literal(0, x.dtype)).viewed(lambda view: view, writable=False)


@setter("real")
def _set_real(a: Array, value: Any) -> None:
    assign(real(a), operand(value))


@setter("imag")
def _set_imag(a: Array, value: Any) -> None:
    if a.dtype.kind != "c":
        raise TypeError("array does not have imaginary part to set")
    assign(imag(a), operand(value))


@method("conj", "conjugate")
def conjugate(a: Operand) -> Any:
    if a.dtype.kind != "c":
        return a
    return (
        arithmetic.unary("conjugate", a)
        if isinstance(a, Scalar) and a.weak
        else elementwise(np.conjugate, a)
    )


@method("item")
def item(a: Operand, *index: Any) -> Any:
    if isinstance(a, Array):
        if not index and as_static(a).size != 1:
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        key = index[0] if len(index) == 1 else index or 0
        a = a[key] if isinstance(key, tuple) else a.flat[key]
    assert isinstance(a, Scalar)
    return arithmetic.converted(a, _PYTHON_TYPES[a.dtype.kind])


@method("tolist")
def tolist(a: Operand) -> Any:
    return [tolist(row) for row in as_array(a)] if a.dims else item(a)


method("is_integer")(lambda x: x.dtype.kind != "f" or item(np.isfinite(x) & (np.floor(x) == x)))


@method("__getattr__")
def _by_the_real_value(a: Operand, name: str) -> Any:
    """Any other member, which the real value supplies if that has no derivative."""
    what = f"`{a.pytype.__name__}.{name}`"
    if name == "tobytes" and is_active(a):
        raise unsupported(
            f"{what} of differentiated data, since what those bytes look up has no derivative",
            "If they are the key of a cache, use pyad.substitute to call the function behind it.",
        )
    if name in _ABOUT_MEMORY or is_active(a):
        raise unsupported(what)
    member = getattr(concrete(a, f"{what} needs the value"), name)
    if not callable(member):
        return as_constants(member)

    def call(*args: Any, **kwargs: Any) -> Any:
        # The array may have been written since its method was looked up.
        real, args, kwargs = concrete_tree((a, args, kwargs), f"{what} needs the value")
        return as_constants(getattr(real, name)(*args, **kwargs))

    return call


class FlatIterator(Traced):
    """`array.flat`."""

    pytype = np.flatiter

    def __init__(self, array: Array) -> None:
        self.base = as_static(array)

    def __len__(self) -> int:
        return int(self.base.size)

    def __iter__(self) -> Iterator[Any]:
        return (self.base[index] for index in np.ndindex(self.base.shape))

    def __getitem__(self, key: Any) -> Any:
        chosen = self.base.reshape(-1)[key]
        return copied(chosen) if isinstance(chosen, Array) else chosen

    def __setitem__(self, key: Any, values: Any) -> None:
        elements = self.base.flatten()
        chosen, x = elements[key], operand(values)
        elements[key] = np.resize(x, chosen.shape) if x.dims and chosen.dims else x
        assign(self.base, elements.reshape(self.base.shape))

    def copy(self) -> Any:
        return self.base.flatten()


attribute("flat")(FlatIterator)
setter("flat")(lambda a, values: FlatIterator(a).__setitem__(..., values))


# Questions about types, which any value of the same type answers.


def example_value(value: Any) -> Any:
    """A real value with the type, dtype and number of axes that a tracer has."""
    if isinstance(value, Array):
        return np.zeros((1,) * len(value.dims), value.dtype)
    if isinstance(value, (list, tuple)):
        return [example_value(member) for member in value]
    return value.pytype(0) if isinstance(value, Scalar) else value


def _ask_of_specimens(function: Any, *args: Any, **kwargs: Any) -> Any:
    return function(*map(example_value, args), **kwargs)


for _function in (
    np.isscalar,
    np.iscomplexobj,
    np.isrealobj,
    np.iterable,
    np.result_type,
    np.common_type,
    np.can_cast,
    np.finfo,
    np.iinfo,
):
    implements(_function)(functools.partial(_ask_of_specimens, _function))


def _indices_from(function: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    return as_constants(function(np.broadcast_to(0, shape_of(operand(arr))), *args, **kwargs))


for _maker in (np.diag_indices_from, np.tril_indices_from, np.triu_indices_from):
    implements(_maker)(functools.partial(_indices_from, _maker))
