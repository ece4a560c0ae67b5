"""Single indices and slices, with bounds that may be known only at run time."""

from __future__ import annotations

from typing import Any, NamedTuple

from pyad._core import Expr
from pyad.library.base.operands import between, both, known_int, operand, unwrapped
from pyad.tracing.arrays import Array
from pyad.tracing.elements import INT, Index, as_expr, convert, linear, op, real, simplest
from pyad.tracing.scalars import PARAMETER, Scalar
from pyad.tracing.trace import current
from pyad.tracing.views import Dim, Extent, View, bound_of, length_of

_PLAIN = {int, type(None)}
_UNBOUNDED = 2**40


class Span(NamedTuple):
    """A slice, resolved against the length of an axis."""

    start: Index
    step: int
    dim: Dim


def limits(index: Index) -> tuple[int, int]:
    return index.bounds if isinstance(index, Expr) else (index, index)


def minus(a: Index, b: Index) -> Index:
    return linear(a, (-1, b))


def least(a: Index, b: Index) -> Index:
    low, high = limits(minus(a, b))
    return a if high <= 0 else b if low >= 0 else op("minimum", as_expr(a), as_expr(b))


def greatest(a: Index, b: Index) -> Index:
    low, high = limits(minus(a, b))
    return b if high <= 0 else a if low >= 0 else op("maximum", as_expr(a), as_expr(b))


def extent(length: Index, bound: int, depth: int) -> Dim:
    """A length of at most `bound`, as a constant if it is one."""
    length = simplest(length)
    if not isinstance(length, Expr):
        return length
    bound = min(bound, length.bounds[1])
    return Extent(length, bound, depth) if bound > 0 else 0


def depth_of(dim: Dim) -> int:
    return dim.depth if isinstance(dim, Extent) else PARAMETER


def from_end(index: Expr, length: Index) -> Expr:
    """An index in range, where a negative one counts from the end."""
    return op("select", op("less", index, 0), op("add", index, as_expr(length)), index)


def in_range(index: Expr, length: Index) -> Expr:
    return between(index, as_expr(minus(0, length)), as_expr(minus(length, 1)))


def out_of_bounds(axis: int, dim: Dim) -> str:
    size = "" if isinstance(dim, Extent) else f" with size {dim}"
    return f"index is out of bounds for axis {axis}{size}"


def position(index: Index, dim: Dim, axis: int) -> Index:
    """One index along an axis, checked and made non-negative."""
    if not isinstance(index, Expr) and not isinstance(dim, Extent):
        if not -dim <= index < dim:
            raise IndexError(f"index {index} is out of bounds for axis {axis} with size {dim}")
        return index + dim if index < 0 else index
    index, length = as_expr(index), length_of(dim)
    current().require(in_range(index, length), IndexError, out_of_bounds(axis, dim))
    return index if index.bounds[0] >= 0 else from_end(index, length)


def index_of(value: Scalar) -> Index:
    return simplest(real(convert(value.expr, INT)))


def resolve(key: slice, dim: Dim) -> Span:
    if isinstance(dim, int) and _PLAIN.issuperset(map(type, (key.start, key.stop, key.step))):
        chosen = range(dim)[key]
        return Span(chosen.start if chosen else 0, chosen.step, len(chosen))
    step = 1 if key.step is None else known_int(key.step)
    ends = [_end(key.start), _end(key.stop)]
    depth = max(
        depth_of(dim), *(end.depth if isinstance(end, Scalar) else PARAMETER for end in ends)
    )
    if step == 0:
        raise ValueError("slice step cannot be zero")
    start, stop = (index_of(end) if isinstance(end, Scalar) else end for end in ends)
    if (window := _window(start, stop, step, dim)) is not None:
        return window
    # Lengths that follow from the numbers passed in rarely change, and constant ones run faster.
    start, stop = (
        known_int(end) if isinstance(end, Scalar) and end.depth == PARAMETER else index
        for end, index in zip(ends, (start, stop), strict=True)
    )
    if isinstance(dim, int) and not isinstance(start, Expr) and not isinstance(stop, Expr):
        return resolve(slice(start, stop, step), dim)

    length = length_of(dim)
    low, high = (0, length) if step > 0 else (-1, minus(length, 1))
    first = (low if step > 0 else high) if start is None else _clamp(start, length, low, high)
    last = (high if step > 0 else low) if stop is None else _clamp(stop, length, low, high)
    count = greatest(minus(last, first) if step > 0 else minus(first, last), 0)
    if abs(step) > 1:
        count = op("floor_divide", as_expr(linear(abs(step) - 1, (1, count))), abs(step))
    bound = bound_of(dim)
    if start is not None and stop is not None and min(limits(start)[0], limits(stop)[0]) >= 0:
        bound = min(bound, limits(minus(stop, start) if step > 0 else minus(start, stop))[1])
    return Span(first, step, extent(count, -(-bound // abs(step)), depth))


def _end(value: Any) -> Scalar | int | None:
    if isinstance(value, Array) and not value.dims:
        value = unwrapped(value)
    if isinstance(value, Scalar) and (value.dtype.kind in "iu" or value.pytype is bool):
        operand(value)
        return value
    if value is not None and (
        isinstance(value, (Scalar, Array)) or not hasattr(value, "__index__")
    ):
        raise TypeError("slice indices must be integers or None or have an __index__ method")
    return None if value is None else max(-(2**62), min(known_int(value), 2**62))


def _window(start: Index | None, stop: Index | None, step: int, dim: Dim) -> Span | None:
    """The span of `x[t : t + 3]`, if it is taken to lie inside the axis, and so has one length."""
    if not isinstance(start, Expr) or not isinstance(stop, Expr):
        return None
    width = minus(stop, start)
    if isinstance(width, Expr) or width * step <= 0 or abs(width) > bound_of(dim):
        return None
    first, last = (start, stop) if step > 0 else (stop, op("add", start, 1))
    inside = both(op("greater_equal", first, 0), op("less_equal", last, as_expr(length_of(dim))))
    # Finite bounds that don't prove it suggest that the window does overhang now and then.
    if inside.constant is None and max(map(abs, start.bounds)) < _UNBOUNDED:
        return None
    if not current().assume(inside, "a slice lies inside the array"):
        return None
    return Span(start, step, len(range(0, width, step)))


def _clamp(index: Index, length: Index, low: Index, high: Index) -> Index:
    lowest, highest = limits(index)
    if lowest >= 0:
        return least(index, high)
    behind = greatest(linear(index, (1, length)), low)
    if highest < 0:
        return behind
    return op("select", op("less", as_expr(index), 0), as_expr(behind), as_expr(least(index, high)))


def sliced(array: Array, axis: int, span: Span) -> Array:
    """The view of `span` along one axis."""

    def change(view: View) -> View:
        along = list(view.axes)
        along[axis] = along[axis].scaled(span.step, span.dim)
        return view.moved([span.start if k == axis else 0 for k in range(len(along))], along)

    return array.viewed(change)


def along(array: Array, axis: int, start: Any = None, stop: Any = None, step: Any = None) -> Array:
    """`array[..., start:stop:step]`, on the given axis."""
    return sliced(array, axis, resolve(slice(start, stop, step), array.dims[axis]))


def at_position(array: Array, axis: int, index: Index) -> Array:
    """The view without `axis`, at an index that is in range."""

    def change(view: View) -> View:
        starts = [index if k == axis else 0 for k in range(len(view.axes))]
        return view.moved(starts, view.axes[:axis] + view.axes[axis + 1 :])

    return array.viewed(change)
