"""Making, converting and copying arrays."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pyad import _core
from pyad.library.base.elementwise import mask_operand, write
from pyad.library.base.fallback import as_constants, call_on_real_values
from pyad.library.base.object_arrays import (
    filled_with,
    is_object_array,
    is_untraced_array,
    object_array,
)
from pyad.library.base.operands import (
    SEQUENCES,
    Operand,
    as_array,
    as_static,
    assemble,
    axis_order,
    check_cast,
    copied,
    dtype_or,
    element_as,
    fit,
    known_int,
    known_ints,
    operand,
    promoted,
    require_all,
    unwrapped,
    with_sure_layout,
)
from pyad.library.base.slicing import extent
from pyad.library.numpy.shaping import expand_dims, reshape
from pyad.tracing.arrays import Array, allocate, compute
from pyad.tracing.concretisation import concrete, is_active, with_one_layout
from pyad.tracing.elements import (
    BOOL,
    FLOAT,
    INT,
    DType,
    convert,
    is_supported,
    real,
)
from pyad.tracing.registry import Traced, implements, method
from pyad.tracing.scalars import PARAMETER, Scalar
from pyad.tracing.trace import unsupported
from pyad.tracing.views import Dim, Extent

_LARGEST_PLANNED_LENGTH = 2**20


def dims_of(shape: Any) -> list[Dim]:
    """A shape argument. A length stays a run-time one if it is known or guessed to be moderate."""
    if isinstance(shape, Scalar):
        shape = [shape]
    dims: list[Dim] = []
    for n in shape if isinstance(shape, SEQUENCES) else known_ints(shape):
        if isinstance(n, Scalar) and n.dtype == INT and n.depth != PARAMETER:
            low, high = real(n.expr).bounds
            if low >= 0 and high <= _LARGEST_PLANNED_LENGTH:
                dims.append(extent(real(n.expr), high, n.depth))
                continue
            guesser, is_first = n.owner.guesser, Extent not in map(type, dims)
            if guesser and is_first and (bound := guesser.bound(real(n.expr), n.depth)):
                dims.append(extent(real(n.expr), bound, n.depth))
                continue
        dims.append(known_int(n))
    if any(isinstance(n, int) and n < 0 for n in dims):
        raise ValueError("negative dimensions are not allowed")
    return dims


def _filled(array: Array, value: Any) -> Array:
    x = as_array(value, array.dtype) if isinstance(value, SEQUENCES) else operand(value)
    if isinstance(x, Scalar) and x.pytype is float and array.dtype.kind in "iu":
        x = Scalar(
            x.owner, x.element(()), np.float64, x.depth
        )  # NumPy casts it, with no check of its range.
    array.initialize(element_as(fit(x, array.dims), array.dims, array.dtype))
    if isinstance(x, Scalar) and x.known is not None and array.dtype.kind != "c":
        number = real(element_as(x, (), array.dtype)).constant
        array.storage.known = np.broadcast_to(
            np.array(number, array.dtype), array.storage.buffer.shape
        )
    return array


@implements(np.full, creates=True)
def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "C",
    *,
    device: Any = None,
    like: Any = None,
) -> Array:
    dims = dims_of(shape)
    if order.upper() not in ("C", "F"):
        raise ValueError("only 'C' or 'F' order is permitted")
    dtype = operand(fill_value).dtype if dtype is None else np.dtype(dtype)
    return _filled(
        allocate(dims, dtype, range(len(dims))[:: -1 if order in "Ff" else 1]), fill_value
    )


@implements(np.full_like)
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Array:
    x = operand(a)
    dims = x.dims if shape is None else dims_of(shape)
    return _filled(
        allocate(dims, dtype_or(dtype, x.dtype), axis_order(order, x, len(dims))), fill_value
    )


def _maker(value: int) -> Callable[..., Array]:
    def make(
        shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None, like: Any = None
    ) -> Array:
        return full(shape, value, dtype_or(dtype, FLOAT), order)

    return make


zeros = implements(np.zeros, np.empty, creates=True)(_maker(0))
ones = implements(np.ones, creates=True)(_maker(1))
zeros_like = implements(np.zeros_like, np.empty_like)(
    lambda a, *args, **kw: full_like(a, 0, *args, **kw)
)
ones_like = implements(np.ones_like)(lambda a, *args, **kw: full_like(a, 1, *args, **kw))


@implements(np.ndarray, creates=True)
def ndarray(
    shape: Any,
    dtype: Any = None,
    buffer: Any = None,
    offset: Any = 0,
    strides: Any = None,
    order: str | None = None,
) -> Any:
    if buffer is None and strides is None:
        return zeros(shape, dtype, order or "C")
    if isinstance(buffer, Array) and strides is None and buffer.dtype == np.dtype(dtype):
        start, rest = divmod(known_int(offset), buffer.dtype.itemsize)
        stop = start + math.prod(lengths := known_ints(shape))
        in_memory = next((x for x in (buffer, buffer.T) if _has_order(x, "C")), None)
        if in_memory is not None and not rest and 0 <= start <= stop <= buffer.size:
            return reshape(reshape(in_memory, -1)[start:stop], lengths, order=order or "C")
    cause = "`np.ndarray` is given a buffer"
    arguments = shape, dtype, buffer, offset, strides, order
    return as_constants(call_on_real_values(np.ndarray, cause, *arguments))


@implements(np.array)
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: Any = 0,
    like: Any = None,
) -> Array:
    if isinstance(copy, enum.Enum):  # NumPy's own names for the three values
        copy = {"ALWAYS": True, "NEVER": False}.get(copy.name)
    if (dtype is not None and np.dtype(dtype).kind == "O") or (
        dtype is None and is_untraced_array(object)
    ):
        make: Any = np.array if dtype is None else object_array
        return make(object, copy=copy, order=order, ndmin=ndmin)
    if (isinstance(object, SEQUENCES) or is_object_array(object)) and copy is not False:
        x: Operand = assemble(object, dtype_or(dtype, None))
        copy, order = None, "F" if order in ("F", "f") else "C"
    else:
        x = operand(object)
    dtype = dtype_or(dtype, x.dtype)
    if isinstance(x, Array) and copy is None and order in ("C", "F") and dtype == x.dtype:
        x = with_sure_layout(x, order) if x.unknown_layout else x
    if copy or not isinstance(x, Array) or dtype != x.dtype or not _has_order(x, order):
        if copy is False:
            raise ValueError("Unable to avoid copy while creating an array as requested.")
        x = copied(x, dtype, order)
    missing = known_int(ndmin) - len(x.dims)
    return expand_dims(x, range(missing)) if missing > 0 else x


def _has_order(x: Array, order: str | None) -> bool:
    if order is None or order.upper() not in ("C", "F"):
        return order is None or order.upper() in ("K", "A")
    x = with_one_layout(x if len(x.dims) < 2 else as_static(x))
    return x.layout.is_contiguous(x.dtype.itemsize, fortran=order.upper() == "F")


@implements(np.asarray)
def asarray(
    a: Any,
    dtype: Any = None,
    order: Any = None,
    *,
    device: Any = None,
    copy: Any = None,
    like: Any = None,
) -> Array:
    return array(a, dtype, copy=copy, order=order)


@implements(np.asanyarray)
def asanyarray(a: Any, *args: Any, **options: Any) -> Array:
    return asarray(operand(a) if isinstance(a, Traced) else a, *args, **options)


@implements(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None, *, like: Any = None) -> Array:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@implements(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None, *, like: Any = None) -> Array:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@implements(np.asarray_chkfinite)
def asarray_chkfinite(a: Any, dtype: Any = None, order: Any = None) -> Array:
    x = asarray(a, dtype, order)
    require_all(np.isfinite(x), ValueError, "array must not contain infs or NaNs")
    return x


@implements(np.require)
def require(a: Any, dtype: Any = None, requirements: Any = None) -> Array:
    flags = {flag[0].upper() for flag in requirements or ()}
    if not flags <= {"C", "F", "A", "E"}:
        raise unsupported("`require` of a writable array, or of one that owns its data")
    if flags >= {"C", "F"}:
        raise ValueError('Cannot specify both "C" and "F" order')
    return asarray(a, dtype, next(iter(flags & {"C", "F"}), None))


@implements(np.fromiter, creates=True)
def fromiter(iter: Any, dtype: Any, count: Any = -1, *, like: Any = None) -> Any:
    count = known_int(count)
    items = list(iter) if count < 0 else [x for _, x in zip(range(count), iter, strict=False)]
    if len(items) < count:
        raise ValueError("iterator too short")
    if np.dtype(dtype) == object:
        return filled_with((len(items),), *items)
    return assemble(items, np.dtype(dtype))


@implements(np.copy)
def copy(a: Any, order: str = "K", subok: bool = False) -> Array:
    return array(a, order=order)


@method("copy")
def _copy_method(a: Operand, order: str = "C") -> Operand:
    return copied(a, order=order) if isinstance(a, Array) else a


@method("astype")
def astype(
    a: Any,
    dtype: Any,
    order: str = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Any:
    dtype = np.dtype(dtype)
    check_cast(a.dtype, dtype, casting)
    if dtype.kind == "O" and isinstance(a, Array):
        return object_array(a)
    if not is_supported(dtype) and not is_active(a):
        return concrete(a, f"it is converted to {dtype}").astype(dtype, order)
    if isinstance(a, Scalar):
        return Scalar.derived(a.owner, convert(a.expr, dtype), dtype.type, a.depth)
    return array(a, dtype, copy=copy or None, order=order)


implements(np.astype)(lambda x, dtype, /, *, copy=True: astype(operand(x), dtype, copy=copy))


def _scalar_type(dtype: DType) -> Callable[..., Any]:
    def make(value: Any) -> Any:
        if isinstance(value, Scalar):
            return Scalar.derived(
                value.owner, element_as(value, (), dtype), dtype.type, value.depth
            )
        return unwrapped(as_array(value, dtype))

    return make


for _code in "?bhilqBHILQfdFD":
    implements(np.dtype(_code).type)(_scalar_type(np.dtype(_code)))


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if not isinstance(dst, (Array, np.ndarray)):
        raise TypeError("copyto() argument 1 must be a numpy.ndarray")
    target, x = as_array(dst), operand(src)
    given = promoted(x, target) if isinstance(x, Scalar) and x.weak else x.dtype
    check_cast(given, target.dtype, casting)
    dims = target.dims
    mask = None if where is True else real(element_as(fit(mask_operand(where), dims), dims, BOOL))
    write(target, element_as(fit(x, dims), dims, target.dtype), mask)


@method("fill")
def fill(a: Array, value: Any) -> None:
    if operand(value).dims:
        raise ValueError("setting an array element with a sequence.")
    a[...] = operand(value)


def counting(length: Dim, dtype: DType = INT) -> Array:
    """0, 1, 2 and so on."""
    return compute([length], dtype, convert(_core.axis(0), dtype))
