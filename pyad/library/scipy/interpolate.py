"""The interpolators of `scipy.interpolate`: calling them, and making them of traced values."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import perm
from typing import Any

import numpy as np
from scipy import interpolate

from pyad.library.base.elementwise import choose_where
from pyad.library.base.fallback import as_constants, call_on_real_values, concrete_tree
from pyad.library.base.operands import (
    as_array,
    as_static,
    inexact,
    known_int,
    operand,
    require_all,
    unwrapped,
)
from pyad.library.numpy.interpolation import interp, multilinear
from pyad.library.numpy.shaping import moveaxis
from pyad.library.numpy.sorting import pick, searchsorted
from pyad.support.pytree import leaves
from pyad.tracing.concretisation import is_active, specialise
from pyad.tracing.elements import FLOAT, INT
from pyad.tracing.registry import implements
from pyad.tracing.trace import unsupported

Reader = Callable[[Any, str], Any]
"""Gives an attribute of an object, as a tracer if it may change from call to call."""

_PIECEWISE = (
    interpolate.PPoly,
    interpolate.CubicSpline,
    interpolate.CubicHermiteSpline,
    interpolate.PchipInterpolator,
    interpolate.Akima1DInterpolator,
)
_DOUBLE = (FLOAT, np.dtype(complex))
# From SciPy 1.18. Before, a line is its slope times the offset, which differs at an infinity.
with np.errstate(invalid="ignore"):
    _LINES_WEIGH_THEIR_ENDS = np.isinf(interpolate.interp1d([0, 1], [[np.inf, 0]])(0.5)).all()
# A spline through traced values multiplies them by a dense matrix.
_MOST_KNOTS = 1000


def _points(x: Any) -> Any:
    if np.iscomplexobj(x):
        raise unsupported("an interpolator at complex points")
    return unwrapped(as_array(x, FLOAT))


def _order_of_derivative(nu: Any) -> int:
    if known_int(nu) < 0:
        raise ValueError("Order of derivative cannot be negative")
    return known_int(nu)


def _rows(table: Any, index: Any) -> Any:
    """`table[index]`. A row of more than one number is the value of a curve in space."""
    return pick(table, index) if table.ndim == 1 else table[index]


def _across(per_point: Any, value_axes: int) -> Any:
    """`per_point`, so that it broadcasts against the values at the points."""
    return as_array(per_point)[(..., *[None] * value_axes)] if value_axes else per_point


def _along(axis: Any, curve: Callable[..., Any], /, x: Any, *args: Any, **options: Any) -> Any:
    """`curve`, with the axes of the points where the samples had theirs."""
    value, count, axis = curve(x, *args, **options), as_array(x).ndim, known_int(axis)
    value = value.copy() if count > 1 else value  # in C order, whatever that of the points
    return np.moveaxis(value, range(count), range(axis, axis + count)) if axis else value


def _beyond(points: Any, ends: Any, extrapolate: Any, value: Callable[[Any], Any]) -> Any:
    """`value(points)`, continued past the two `ends` as SciPy's option `extrapolate` says."""
    first, last = ends
    if extrapolate == "periodic":
        points = first + (points - first) % (last - first)
    low, high = (-np.inf, np.inf) if extrapolate else (np.minimum(*ends), np.maximum(*ends))
    values, inside = as_array(value(points)), (points >= low) & (points <= high)
    return choose_where(_across(inside, values.ndim - points.ndim), values, np.nan)


def _polynomial_pieces(
    c: Any, knots: Any, default: Any, /, x: Any, nu: Any = 0, extrapolate: Any = None
) -> Any:
    c, knots, nu = as_static(c), as_static(knots), _order_of_derivative(nu)
    sign = np.sign(knots[-1] - knots[0])  # the knots may descend

    def value(points: Any) -> Any:
        piece = searchsorted(sign * knots[1:-1], sign * points, "right")
        offset = _across(points - pick(knots, piece), c.ndim - 2)
        total, power = np.zeros_like(_rows(c[0], piece)), 1
        for degree in range(nu, len(c)):
            total = total + perm(degree, nu) * _rows(c[-1 - degree], piece) * power
            power = power * offset
        return total

    ends = knots[0], knots[-1]
    return _beyond(_points(x), ends, default if extrapolate is None else extrapolate, value)


def _b_spline(
    t: Any, c: Any, k: Any, default: Any, /, x: Any, nu: Any = 0, extrapolate: Any = None
) -> Any:
    """De Boor's algorithm."""
    t, c, k = as_static(t), as_static(c), known_int(k)
    c = c[: len(t) - k - 1]
    for _ in range(_order_of_derivative(nu)):
        if not k:
            c = 0 * c
            break
        widths = _across(t[k + 1 : -1] - t[1 : -k - 1], c.ndim - 1)
        t, c, k = t[1:-1], k * np.diff(c, axis=0) / widths, k - 1

    def value(points: Any) -> Any:
        first = searchsorted(t[k + 1 : len(c)], points, "right")
        terms = [_rows(c, first + j) for j in range(k + 1)]
        for level in range(1, k + 1):
            for j in range(k, level - 1, -1):
                left, right = pick(t, first + j), pick(t, first + (j + 1 + k - level))
                share = _across((points - left) / (right - left), c.ndim - 1)
                terms[j] = (1 - share) * terms[j - 1] + share * terms[j]
        is_empty = pick(t, first + k) == pick(t, first + (k + 1))  # as between repeated last knots
        return choose_where(_across(is_empty, c.ndim - 1), 0, terms[k])

    return _beyond(
        _points(x), (t[k], t[len(c)]), default if extrapolate is None else extrapolate, value
    )


def _line_pieces(knots: Any, values: Any, /, x: Any) -> Any:
    knots, values, points = as_static(knots), as_static(values), _points(x)
    k = searchsorted(knots[1:-1], points, "left")
    following = np.minimum(k + 1, len(knots) - 1)
    start, base = pick(knots, k), _rows(values, k)
    width = _across(pick(knots, following) - start, values.ndim - 1)
    at = as_array(x, inexact(operand(x).dtype))
    offset = _across(at - start, values.ndim - 1)
    if _LINES_WEIGH_THEIR_ENDS:
        rest = _across(pick(knots, following) - at, values.ndim - 1)
        return offset / width * _rows(values, following) + rest / width * base
    return (_rows(values, following) - base) / width * offset + base


def _lines(knots: Any, values: Any, uses_numpy: bool) -> Callable[[Any], Any]:
    """SciPy leaves the simplest tables to NumPy, which differs at a step and beside a NaN."""
    return (
        partial(interp, xp=knots, fp=values) if uses_numpy else partial(_line_pieces, knots, values)
    )


def _table(read: Reader, table: Any, curve: Callable[[Any], Any], /, x: Any) -> Any:
    """An `interp1d`: `curve` between the ends of its knots, and its policy beyond them."""
    value, points, knots = as_array(curve(x)), _points(x), as_static(read(table, "x"))
    if read(table, "_extrapolate"):
        return value
    below, above = points < knots[0], points > knots[-1]
    if read(table, "bounds_error"):
        require_all(~(below | above), ValueError, "A value in x_new is outside the range.")
        return value
    for side, is_beyond in ("below", below), ("above", above):
        fill = as_static(read(table, f"_fill_value_{side}"), value.dtype)
        fill = fill.flat[0] if fill.size == 1 else fill.reshape(value.shape[points.ndim :])
        value = as_array(choose_where(_across(is_beyond, value.ndim - points.ndim), fill, value))
    return value


def _on_grid(read: Reader, grid: Any, /, xi: Any) -> Any:
    """A linear `RegularGridInterpolator`."""
    axes = [as_static(knots, FLOAT) for knots in read(grid, "grid")]
    if isinstance(xi, tuple) and len(xi) > 1:
        points: Any = np.stack(np.broadcast_arrays(*(as_static(x, FLOAT) for x in xi)), axis=-1)
    else:
        points = as_static(xi[0] if isinstance(xi, tuple) else xi, FLOAT)
        points = points.reshape(-1, len(axes)) if points.ndim == 1 else points
    if points.shape[-1:] != (len(axes),):
        raise ValueError(f"The sample points must have dimension {len(axes)}")
    cells, outside = [], np.False_
    for knots, at in zip(axes, np.moveaxis(points, -1, 0), strict=True):
        low = searchsorted(knots[1:-1], at, "right")
        start = pick(knots, low)
        cells.append((low, low + 1, (at - start) / (pick(knots, low + 1) - start)))
        outside = outside | (at < knots[0]) | (at > knots[-1])
    values, is_point = as_static(read(grid, "values")), ~np.isnan(points).any(axis=-1)
    if values.ndim == len(axes):
        value = multilinear(values, cells)
    else:  # Each node has several values.
        columns = np.moveaxis(values.reshape(*values.shape[: len(axes)], -1), -1, 0)
        value = np.stack([multilinear(as_static(column), cells) for column in columns], axis=-1)
        value = value.reshape(*points.shape[:-1], *values.shape[len(axes) :])
    if read(grid, "bounds_error"):
        require_all(is_point & ~outside, ValueError, "One of the requested xi is out of bounds")
    elif (fill := read(grid, "fill_value")) is not None:
        value = choose_where(_across(is_point & outside, values.ndim - len(axes)), fill, value)
    return as_array(value)


def evaluator(interpolator: Any, read: Reader) -> Callable[..., Any] | None:
    """What to call in place of one of SciPy's objects, if its values are in double precision."""
    kind = type(interpolator)
    if kind in _PIECEWISE and interpolator.c.dtype in _DOUBLE:
        parts = [read(interpolator, name) for name in ("c", "x", "extrapolate")]
        return partial(_along, read(interpolator, "axis"), partial(_polynomial_pieces, *parts))
    if kind is interpolate.BSpline and interpolator.c.dtype in _DOUBLE:
        return partial(_along, read(interpolator, "axis"), _spline_of(interpolator, read))
    if kind is interpolate.RegularGridInterpolator and read(interpolator, "method") == "linear":
        values = interpolator.values
        is_plain = values.ndim == len(interpolator.grid) and values.dtype == FLOAT
        return partial(_on_grid, read, interpolator) if is_plain and 1 not in values.shape else None
    if kind is not interpolate.interp1d or not _is_plain(interpolator):
        return None
    axis = known_int(read(interpolator, "axis"))
    values = moveaxis(as_static(read(interpolator, "y")), axis, 0)
    if read(interpolator, "_kind") == "linear":
        uses_numpy = interpolator._call is not interpolate.interp1d._call_linear
        curve = _lines(read(interpolator, "x"), values, uses_numpy)
    else:  # Its spline has the values of each point in one flat row.
        t, c, *rest = _spline_of(read(interpolator, "_spline"), read).args
        curve = partial(_b_spline, t, as_static(c).reshape(-1, *values.shape[1:]), *rest)
    return partial(_along, axis, partial(_table, read, interpolator, curve))


def _spline_of(spline: Any, read: Reader) -> partial[Any]:
    return partial(_b_spline, *(read(spline, name) for name in ("t", "c", "k", "extrapolate")))


def _is_plain(table: Any) -> bool:
    is_curve = table._kind == "linear" or table._call is interpolate.interp1d._call_spline
    return bool(is_curve and table.y.dtype in _DOUBLE)


# Making them. Without differentiated data, SciPy's own object serves.


def _maker(kind: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(traced: Callable[..., Any]) -> Callable[..., Any]:
        @implements(kind)
        def make(*args: Any, **options: Any) -> Any:
            if any(map(is_active, leaves((args, options)))):
                return traced(*args, **options)
            cause = f"`{kind.__name__}` needs real values"
            return call_on_real_values(kind, cause, *args, **options)

        return traced

    return register


def _samples(x: Any, y: Any, axis: Any) -> tuple[Any, Any, int]:
    """The knots, the values with a row for each, and the axis along which they came."""
    knots, values = as_static(x), as_static(y)
    if values.dtype not in _DOUBLE:
        raise unsupported("an interpolator of differentiated data that is not in double precision")
    axis = range(values.ndim)[known_int(axis)]
    if knots.shape != (values.shape[axis],):
        raise ValueError("x and y arrays must be equal in length along interpolation axis.")
    return knots, moveaxis(values, axis, 0), axis


def _real_knots(knots: Any) -> Any:
    if len(knots) > _MOST_KNOTS:
        raise unsupported(f"a spline through more than {_MOST_KNOTS} differentiated values")
    return concrete_tree(knots, "the knots of a spline")


@_maker(interpolate.CubicSpline)
def _cubic_spline(
    x: Any, y: Any, axis: Any = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Any:
    knots, values, axis = _samples(x, y, axis)
    if not isinstance(bc_type, str) or bc_type == "periodic":
        raise unsupported(f"`CubicSpline` of differentiated data with bc_type={bc_type!r}")
    # The spline is linear in the rises from knot to knot, in which a large offset has cancelled.
    knots = _real_knots(knots)
    steps = interpolate.CubicSpline(knots, np.tri(len(knots))[:, 1:], 0, bc_type, extrapolate)
    require_all(np.isfinite(values), ValueError, "`y` must contain only finite values.")
    slopes = np.tensordot(as_array(steps.c[:3]), np.diff(values, axis=0), 1)
    c = np.concatenate([slopes, values[None, :-1]])
    return Curve(axis, _polynomial_pieces, c, steps.x, steps.extrapolate)


@_maker(interpolate.interp1d)
def _interp1d(
    x: Any,
    y: Any,
    kind: Any = "linear",
    axis: Any = -1,
    copy: bool = True,
    bounds_error: Any = None,
    fill_value: Any = np.nan,
    assume_sorted: bool = False,
) -> Any:
    knots, values, axis = _samples(x, y, axis)
    degree = {"linear": 1, "slinear": 1, "quadratic": 2, "cubic": 3}.get(kind)
    if degree is None or (assume_sorted and not copy):
        raise unsupported(f"`interp1d` of differentiated data with kind={kind!r}, or with no copy")
    order = slice(None) if assume_sorted else np.argsort(knots, kind="stable")
    knots, values = knots[order].copy(), values[order].copy()
    extrapolates = isinstance(fill_value, str)
    if extrapolates and (bounds_error or fill_value != "extrapolate"):
        raise ValueError("A fill_value of text must be 'extrapolate', with no bounds_error.")
    if kind == "linear":
        is_simple = knots.dtype in (FLOAT, INT) and (values.ndim, values.dtype) == (1, FLOAT)
        curve = _lines(knots, values, is_simple and not extrapolates)
    elif degree == 1:
        require_all(knots[1:] > knots[:-1], ValueError, "Expect x to be strictly increasing.")
        curve = partial(_b_spline, np.pad(as_array(knots, FLOAT), 1, "edge"), values, 1, True)
    else:
        units = interpolate.make_interp_spline(_real_knots(knots), np.eye(len(knots)), degree)
        c: Any = np.tensordot(as_array(units.c), values, 1)
        c = choose_where(np.isnan(values).any(), np.nan, c)  # in SciPy, one spoils every curve
        curve = partial(_b_spline, units.t, c, degree, True)
    raises = bounds_error is None or bool(bounds_error)
    table = {"x": knots, "_extrapolate": extrapolates, "bounds_error": raises}
    if not extrapolates:
        is_pair = isinstance(fill_value, tuple) and len(fill_value) == 2
        for side, fill in zip(
            ("below", "above"), fill_value if is_pair else [fill_value] * 2, strict=True
        ):
            table[f"_fill_value_{side}"] = np.broadcast_to(as_static(fill), values.shape[1:] or 1)
    return Curve(axis, _table, dict.__getitem__, table, curve)


@_maker(interpolate.RegularGridInterpolator)
def _regular_grid(
    points: Any,
    values: Any,
    method: Any = "linear",
    bounds_error: Any = True,
    fill_value: Any = np.nan,
) -> Any:
    grid, values = [as_static(knots, FLOAT).copy() for knots in points], as_static(values)
    if method != "linear" or values.dtype != FLOAT or 1 in values.shape[: len(grid)]:
        raise unsupported(
            "a grid of differentiated data, unless it is linear, of float64, and two points wide"
        )
    if [knots.shape for knots in grid] != [(n,) for n in values.shape[: len(grid)]]:
        raise ValueError("The points and the values must have the same length in each dimension.")
    for k, knots in enumerate(grid):
        if specialise(knots[0] > knots[-1], "the direction of a grid"):
            grid[k], values = knots[::-1], np.flip(values, k)
        message = f"The points in dimension {k} must be strictly ascending or descending"
        require_all(grid[k][1:] > grid[k][:-1], ValueError, message)
    table = {"grid": grid, "values": values, "bounds_error": bounds_error, "fill_value": fill_value}
    return Curve(None, _on_grid, dict.__getitem__, table)


@implements(interpolate.interpn)
def _interpn(points: Any, values: Any, xi: Any, *args: Any, **options: Any) -> Any:
    if not any(map(is_active, leaves((points, values, xi, args, options)))):
        cause = "`scipy.interpolate.interpn` needs real values"
        given = points, values, xi, *args
        return as_constants(call_on_real_values(interpolate.interpn, cause, *given, **options))
    return _regular_grid(points, values, *args, **options)(xi)


class Curve:
    """An interpolator through differentiated values, which can only be called."""

    __slots__ = ("_evaluate",)

    def __init__(self, axis: int | None, evaluate: Callable[..., Any], *parts: Any) -> None:
        curve = partial(evaluate, *parts)
        self._evaluate = curve if axis is None else partial(_along, axis, curve)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._evaluate(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise unsupported(f"`{name}` of an interpolator through differentiated data")
