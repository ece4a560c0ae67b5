"""Turning arguments into tracers, broadcasting them, and delivering results."""

from __future__ import annotations

import itertools
import operator
from collections import deque
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from pyad import _core
from pyad._core import Expr
from pyad.errors import PyadError
from pyad.tracing.arrays import Array, allocate, compute, constant
from pyad.tracing.concretisation import concrete, fixed_length, fixed_shape, with_one_layout
from pyad.tracing.elements import (
    BOOL,
    FLOAT,
    DType,
    Element,
    Index,
    as_expr,
    axes,
    convert,
    literal,
    op,
    real,
)
from pyad.tracing.mixed import SINGLES
from pyad.tracing.registry import ArrayHolder, Traced, has_arrays
from pyad.tracing.scalars import Scalar, as_scalar, integer, number_type
from pyad.tracing.subclass_arrays import as_element, as_plain
from pyad.tracing.trace import current, escaped, running, unsupported
from pyad.tracing.views import Dim, Extent, length_of

Operand: TypeAlias = Array | Scalar
SEQUENCES = (list, tuple, range, deque)
_Leaf: TypeAlias = tuple[tuple[int, ...], Operand]
_LONG_RUN = 16


def operand(value: Any) -> Operand:
    """Any array-like as a tracer. Lengths may still be run-time ones."""
    if isinstance(value, (Array, Scalar)):
        if value.owner is not running():
            raise escaped()
        return value
    if number_type(value) is not None:
        return as_scalar(value)
    if isinstance(value, np.ndarray) and value.dtype != object:
        if type(value) not in (np.ndarray, np.memmap):
            way_out = "Pass a plain array, such as np.asarray of it."
            raise unsupported(f"an array of type {type(value).__name__} here", way_out)
        array = constant(value)
        array.storage.protection = "is an array that pyad did not see being made or loaded"
        return array
    if isinstance(value, np.ndarray):
        if holds_arrays(value):  # Stacked, they would broadcast along other axes.
            way_out = "Work on its elements, or join them with np.stack."
            raise unsupported("an array of objects that holds arrays, here", way_out)
        array = assemble(value)
        array.storage.protection = "stands for an array of objects"
        return array
    if isinstance(value, Traced) and value.pytype is np.flatiter:
        return operand(value.copy())  # type: ignore[attr-defined]
    return operand(value.held_array()) if isinstance(value, ArrayHolder) else assemble(value)


def holds_arrays(value: Any) -> bool:
    """Whether `value` is an array of objects, some of which have axes of their own."""
    if not isinstance(value, np.ndarray) or value.dtype != object:
        return False
    return any(isinstance(x, SEQUENCES) or getattr(as_plain(x), "ndim", 0) for x in value.flat)


def as_array(value: Any, dtype: DType | None = None) -> Array:
    """As `np.asarray`. Lengths may still be run-time ones."""
    if isinstance(value, SEQUENCES):
        return assemble(value, dtype)
    x = operand(value)
    if isinstance(x, Array) and (dtype is None or dtype == x.dtype):
        return x
    return copied(x, dtype)


def as_static(value: Any, dtype: DType | None = None) -> Array:
    """As `np.asarray`, with constant lengths."""
    return fixed_shape(as_array(value, dtype))


def shape_of(array: Operand) -> tuple[int, ...]:
    """The shape as constants, under a guard for each length that is not one."""
    return tuple([fixed_length(dim) for dim in array.dims])


def size_along(dim: Dim) -> Any:
    """A length as a Python int, which is traced if it is a run-time one."""
    return integer(dim.length, dim.depth) if isinstance(dim, Extent) else dim


def copied(x: Operand, dtype: DType | None = None, order: str | None = "K") -> Array:
    dtype = x.dtype if dtype is None else dtype
    copy = compute(x.dims, dtype, element_as(x, x.dims, dtype), axis_order(order, x))
    if order in ("C", "F"):
        copy.owner.unknown_layouts.pop(copy.storage.buffer, None)
    return copy


def with_sure_layout(x: Array, order: str | None) -> Array:
    """`x` for code that gives a view or a copy in this order, by its strides."""
    if order not in ("C", "F") or not (unknown := x.unknown_layout):
        return with_one_layout(x)
    unknown.link(copy := copied(x, order=order), x)
    return copy


def axis_order(order: str | None, like: Operand, rank: int | None = None) -> Sequence[int]:
    """The axes of a new array from outermost to innermost, by NumPy's `order` argument."""
    rank = len(like.dims) if rank is None else rank
    order = "K" if order is None else order.upper()
    if order not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got '{order}')")
    if order in "AK" and isinstance(like, Array) and rank > 1:
        if like.layout.is_contiguous(like.dtype.itemsize):
            order = "C"
        elif like.layout.is_contiguous(like.dtype.itemsize, fortran=True):
            order = "F"
        elif order == "K" and rank == len(like.dims):
            return like.layout.memory_order()
    return range(rank)[::-1] if order == "F" else range(rank)


def assemble(nested: Any, dtype: DType | None = None) -> Array:
    """A new array from nested sequences of numbers and arrays."""
    if isinstance(nested, np.ndarray):
        nested = nested.tolist()
    if not isinstance(nested, SEQUENCES):
        kind = nested.pytype if isinstance(nested, Traced) else type(nested)
        raise unsupported(f"an object of type {kind.__name__} used as an array")
    if not has_arrays(nested):
        return constant(np.array(nested, dtype))
    leaves: list[_Leaf] = []

    def visit(member: Any, path: tuple[int, ...]) -> tuple[int, ...]:
        if not isinstance(member, SEQUENCES):
            leaves.append((path, operand(as_element(member))))
            return shape_of(leaves[-1][1])
        shapes = {visit(inner, (*path, k)) for k, inner in enumerate(member)}
        if len(shapes) > 1:
            raise ValueError(
                "setting an array element with a sequence. The requested array has an "
                f"inhomogeneous shape after {len(path) + 1} dimensions."
            )
        return (len(member), *next(iter(shapes), ()))

    shape = visit(nested, ())
    dtype = np.result_type(*{leaf.dtype for _, leaf in leaves}) if dtype is None else dtype
    result = allocate(shape, dtype)
    for path, leaf in _store_runs(result, leaves) if len(nested) >= _LONG_RUN else leaves:
        dims = shape[len(path) :]
        result.store(dims, [*path, *axes(len(dims))], element_as(as_item(leaf, dtype), dims, dtype))
    return result


def _store_runs(result: Array, leaves: list[_Leaf]) -> list[_Leaf]:
    """Store at once what goes down the first axis as one number, or as a part of one vector.

    A long list would otherwise cost a statement for each item. Gives the other leaves.
    """
    elements, rest = result.owner.elements, []

    def run_of(numbered: tuple[int, _Leaf]) -> object:
        k, (path, leaf) = numbered
        if type(leaf) is not Scalar or leaf.dtype != result.dtype:
            return k
        vector, place = elements.get(leaf.expr, (None, 0))
        return path[1:], path[0] - k, leaf.expr if vector is None else (id(vector), place - k)

    by_column = sorted(leaves, key=lambda leaf: leaf[0][1:])
    for _, numbered in itertools.groupby(enumerate(by_column), run_of):
        run = [leaf for _, leaf in numbered]
        if len(run) < _LONG_RUN:
            rest += run
            continue
        ((start, *others), first), (k,) = run[0], axes(1)
        value = first.element(())
        if value in elements:
            vector, place = elements[value]
            value = vector.element([op("add", k, place)])
        result.store([len(run)], [op("add", k, start), *others], value)
    return rest


# Arguments that must be known


def known_int(value: Any) -> int:
    return operator.index(value)


def known_ints(value: Any) -> tuple[int, ...]:
    """An int or a sequence of them, as a tuple."""
    value = concrete(value, "a shape or an axis")
    if isinstance(value, SEQUENCES) or (isinstance(value, np.ndarray) and value.ndim):
        return tuple([operator.index(member) for member in value])
    return (operator.index(value),)


def one_axis(axis: Any, rank: int) -> int:
    return normalize_axis_index(operator.index(axis), rank)


def some_axes(axis: Any, rank: int) -> tuple[int, ...]:
    """An axis, several, or `None` for all."""
    return tuple(range(rank)) if axis is None else normalize_axis_tuple(known_ints(axis), rank)


def dtype_or(dtype: Any, default: Any) -> Any:
    return default if dtype is None else np.dtype(dtype)


def inexact(dtype: DType) -> DType:
    """The dtype in which NumPy averages or factorises data of `dtype`."""
    return dtype if dtype.kind in "fc" else np.dtype(np.float64)


def check_cast(source: DType, target: DType, casting: Any) -> None:
    if not np.can_cast(source, target, casting):
        raise TypeError(
            f"Cannot cast array data from {source!r} to {target!r} according to the rule "
            f"{casting!r}"
        )


def promoted(*operands: Operand) -> DType:
    """As `np.result_type`: Python numbers adapt to the others."""
    return np.result_type(
        *(x.pytype() if isinstance(x, Scalar) and x.weak else x.dtype for x in operands)
    )


# Broadcasting


def same_length(a: Dim, b: Dim) -> Dim | None:
    """The length of both, where they are taken to be equal; `None` if they differ."""
    if a == b:
        return a
    if not isinstance(a, Extent) and not isinstance(b, Extent):
        return None
    equal = op("equal", as_expr(length_of(a)), as_expr(length_of(b)))
    if not current().assume(equal, "two arrays have the same length"):
        return None
    if isinstance(a, Extent) and isinstance(b, Extent):
        return a if a.bound <= b.bound else b
    return b if isinstance(a, Extent) else a


def broadcast(*operands: Operand) -> tuple[tuple[Dim, ...], Sequence[Operand]]:
    """The common dims, and the operands, with constant lengths if broadcasting needs that."""
    dims: tuple[Dim, ...] = ()
    for x in operands:
        merged = _broadcast_dims(dims, x.dims)
        if merged is None:
            if any(Extent in map(type, x.dims) for x in operands):
                return broadcast(*(as_static(x) if x.dims else x for x in operands))
            shapes = " ".join(shape_text(x) for x in operands)
            raise ValueError(f"operands could not be broadcast together with shapes {shapes} ")
        dims = merged
    return dims, operands


def _broadcast_dims(a: tuple[Dim, ...], b: tuple[Dim, ...]) -> tuple[Dim, ...] | None:
    if a == b or not b or not a:
        return a or b
    a, b = (1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b
    merged = []
    for m, n in zip(a, b, strict=True):
        dim = n if m == 1 else m if n == 1 else same_length(m, n)
        if dim is None:
            return None
        merged.append(dim)
    return tuple(merged)


def fit(x: Operand, dims: Sequence[Dim]) -> Operand:
    """`x`, checked to broadcast to `dims` as the right side of an assignment."""
    if not x.dims or x.dims == dims:
        return x
    wanted = (1,) * (len(x.dims) - len(dims)) + tuple(dims)
    pairs = zip(x.dims, wanted[-len(x.dims) :], strict=True)
    if all(m == 1 or same_length(m, n) is not None for m, n in pairs):
        return x
    if Extent in map(type, x.dims):
        return fit(as_static(x), dims)
    shape = str(tuple(map(fixed_length, dims))).replace(" ", "")
    raise ValueError(
        f"could not broadcast input array from shape {shape_text(x)} into shape {shape}"
    )


def shape_text(x: Operand) -> str:
    return str(shape_of(x)).replace(" ", "")


def element_at(x: Operand, at: Sequence[Index]) -> Element:
    """The element of `x` for the point `at` of a domain that it broadcasts to."""
    if isinstance(x, Scalar):
        return x.expr
    shift = len(at) - len(x.dims)
    if shift >= 0 and 1 not in x.dims:
        return x.element(at[shift:])
    return x.element(
        [0 if dim == 1 or k < -shift else at[k + shift] for k, dim in enumerate(x.dims)]
    )


def element_as(x: Operand, dims: Sequence[Dim], dtype: DType) -> Element:
    """The element of `x`, broadcast to the domain `dims` and cast to `dtype`."""
    if isinstance(x, Scalar):
        return scalar_as(x, dtype)
    value = element_at(x, axes(len(dims)))
    return value if x.dtype is dtype else convert(value, dtype)


def scalar_as(x: Scalar, dtype: DType) -> Element:
    """A scalar cast to `dtype`, with the errors that NumPy has for Python numbers."""
    if x.dtype is dtype:
        return x.expr
    if x.mix and x.mix.exact is not None and dtype.type not in SINGLES:
        return convert(x.mix.exact.expr, dtype)
    if x.pytype is complex and dtype.kind not in "cb":
        raise TypeError("float() argument must be a string or a real number, not 'complex'")
    if x.weak and dtype.kind in "iu":
        if x.known is not None:
            return literal(x.known, dtype)
        _require_in_range(x, dtype)
    return convert(x.expr, dtype)


def as_item(x: Operand, dtype: DType) -> Operand:
    """`x`, about to be stored as an item. Only signed ints check the range of a NumPy scalar."""
    if isinstance(x, Scalar) and not x.weak and dtype.kind == "i" and x.dtype.kind != "c":
        _require_in_range(x, dtype)
    return x


def _require_in_range(x: Scalar, dtype: DType) -> None:
    if np.can_cast(x.dtype, dtype):
        return
    limits, value = np.iinfo(dtype), real(x.expr)
    if x.dtype.kind == "f":
        value = real(convert(value, FLOAT))
        x.owner.require(
            op("equal", value, value), ValueError, "cannot convert float NaN to integer"
        )
        above = op("greater_equal", op("trunc", value), float(limits.min))
        fits = both(above, op("less", value, float(limits.max + 1)))
    else:
        own = np.iinfo(x.dtype)
        fits = between(value, max(limits.min, own.min), min(limits.max, own.max))
    x.owner.require(fits, OverflowError, f"Python integer out of bounds for {dtype}")


def between(value: Expr, low: Expr | float, high: Expr | float) -> Expr:
    return both(op("greater_equal", value, low), op("less_equal", value, high))


def both(a: Expr, b: Expr) -> Expr:
    if a.constant is not None:
        return b if a.constant else a
    return op("bitwise_and", a, b) if b.constant is None else both(b, a)


def everywhere(dims: Sequence[Dim], condition: Expr) -> Expr:
    """Whether `condition` holds at every point of a domain."""
    if not dims or condition.constant is True:
        return condition
    holds = compute((), BOOL, _core.constant(True, "bool"))
    holds.store(dims, (), condition, "min")
    return real(holds.element(()))


def _all(condition: Any) -> Expr:
    x = operand(condition)
    return everywhere(x.dims, real(element_as(x, x.dims, BOOL)))


def require_all(condition: Any, error: type[Exception], message: str) -> None:
    """Raise `error` in any run where an element of `condition` is false."""
    current().require(_all(condition), error, message)


def refuse_unless(condition: Any, error: type[PyadError], cause: str, way_out: str) -> None:
    """Stop any run where an element of `condition` is false, with an error of pyad's own."""
    current().refuse_unless(_all(condition), error, cause, way_out)


def usually_all(condition: Any, cause: str) -> bool:
    """Whether every element of `condition` is true, under a guard. Loops are staged for `True`."""
    return current().assume(_all(condition), cause)


# Results


def result_order(operands: Sequence[Operand], rank: int) -> Sequence[int] | None:
    """The order of axes that NumPy's iterator picks for a new result, outermost first."""
    if rank < 2:
        return None
    strides = [
        [0] * (rank - len(x.dims)) + [0 if a.dim == 1 else abs(a.stride) for a in x.layout.axes]
        for x in operands
        if isinstance(x, Array) and len(x.dims) > 1
    ]
    if all(s == sorted(s, reverse=True) for s in strides):
        return None
    inner_first: list[int] = []
    for axis in reversed(range(rank)):
        place = len(inner_first)
        for k in reversed(range(len(inner_first))):
            other = inner_first[k]
            votes = [s[other] > s[axis] for s in strides if s[other] and s[axis]]
            if votes and not all(votes):
                break
            if votes:
                place = k
        inner_first.insert(place, axis)
    return inner_first[::-1]


def result(
    dims: Sequence[Dim], dtype: DType, value: Element, like: Sequence[Operand] = ()
) -> Operand:
    """A new array laid out like the operands `like`, or a NumPy scalar if it has no axes."""
    if not dims:
        return Scalar.fixed(current(), value, dtype.type)
    return compute(dims, dtype, value, result_order(like, len(dims)))


def unwrapped(x: Operand) -> Operand:
    """An array with no axes as a NumPy scalar, and anything else as it is."""
    return x if x.dims else Scalar.fixed(current(), x.element(()), x.dtype.type)


def destination(out: Any) -> Array:
    """The array of an `out=` argument."""
    if isinstance(out, tuple) and len(out) == 1:
        (out,) = out
    if not isinstance(out, (Array, np.ndarray)):
        raise TypeError("return arrays must be of ArrayType")
    return as_array(out)


def deliver(x: Operand, out: Any, casting: Any = "same_kind") -> Operand:
    """`x` itself, or `out` once it holds `x`."""
    if out is None:
        return x
    target = destination(out)
    check_cast(x.dtype, target.dtype, casting)
    pairs = zip(x.dims, target.dims, strict=False)
    if len(x.dims) != len(target.dims) or any(same_length(m, n) is None for m, n in pairs):
        raise ValueError(f"output array has shape {shape_text(target)}, not {shape_text(x)}")
    target.overwrite(element_as(x, target.dims, target.dtype))
    return target
