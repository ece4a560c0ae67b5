"""Differences, integrals, interpolation and convolution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyad.library.creation import zeros_like
from pyad.library.elementwise import choose_where
from pyad.library.joining import concatenate
from pyad.library.operands import (
    as_array,
    copied,
    fixed,
    inexact,
    known_int,
    one_axis,
    operand,
    require_all,
    some_axes,
    unwrapped,
)
from pyad.library.padding import pad
from pyad.library.products import Factor, contract
from pyad.library.shaping import moveaxis, stretched, windows
from pyad.library.slicing import along
from pyad.library.sorting import pick, searchsorted
from pyad.tracing.arrays import Array
from pyad.tracing.elements import BOOL, FLOAT
from pyad.tracing.registry import implements


@implements(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    x: Any = as_array(a)
    n = known_int(n)
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if n and not x.dims:
        raise ValueError("diff requires input that is at least one dimensional")
    axis = one_axis(axis, len(x.dims)) if n else 0
    if n and (prepend is not None or append is not None):
        edge = [1 if k == axis else dim for k, dim in enumerate(x.dims)]
        pieces = [as_array(piece) for piece in (prepend, x, append) if piece is not None]
        x = np.concatenate([p if p.dims else stretched(p, edge) for p in pieces], axis)
    for _ in range(n):
        x = (np.not_equal if x.dtype == BOOL else np.subtract)(
            along(x, axis, 1), along(x, axis, None, -1)
        )
    return x


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    steps = diff(as_array(ary).ravel())
    pieces = [piece for piece in (to_begin, steps, to_end) if piece is not None]
    return np.concatenate(pieces, axis=None, dtype=steps.dtype)


def _derivative(f: Any, spacing: Any, edge_order: int) -> Any:
    """The derivative along the first axis of `f`."""
    if len(f) <= edge_order:
        raise ValueError(
            "Shape of array too small to calculate a numerical gradient, at least "
            "(edge_order + 1) elements are required."
        )
    slope = zeros_like(f)
    if not operand(spacing).dims:
        slope[1:-1] = (f[2:] - f[:-2]) / (2.0 * spacing)
        h = [spacing] * 2
    else:
        points = fixed(spacing)
        if points.shape != f.shape[:1]:
            raise ValueError("distances must be scalars, or match the length of their dimension")
        h = diff(as_array(points, inexact(points.dtype)))[(..., *[None] * (f.ndim - 1))]
        a, b = h[:-1], h[1:]
        slope[1:-1] = (
            -b / (a * (a + b)) * f[:-2] + (b - a) / (a * b) * f[1:-1] + a / (b * (a + b)) * f[2:]
        )
    for end, inward in ((0, 1), (-1, -1)):
        near = inward * h[end]
        first = (f[end + inward] - f[end]) / near
        if edge_order == 2:
            far = inward * h[end + inward]
            second = (f[end + 2 * inward] - f[end + inward]) / far
            first = first - (second - first) * near / (near + far)
        slope[end, ...] = first
    return slope


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    x = fixed(f, inexact(operand(f).dtype))
    chosen, order = some_axes(axis, x.ndim), known_int(edge_order)
    spacings = list(varargs or [1.0])
    if len(spacings) == 1 and not operand(spacings[0]).dims:
        spacings *= len(chosen)
    if len(spacings) != len(chosen):
        raise TypeError("invalid number of arguments")
    if order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    slopes = [
        moveaxis(_derivative(moveaxis(x, k, 0), spacing, 1 if order == 1 else 2), 0, k)
        for k, spacing in zip(chosen, spacings, strict=True)
    ]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    values = as_array(y)
    k = one_axis(axis, values.ndim)
    if x is not None:
        points = as_array(x)
        dx = (
            diff(points)[(..., *[None] * (values.ndim - 1 - k))]
            if points.ndim == 1
            else diff(points, axis=axis)
        )
    return (dx * (along(values, k, 1) + along(values, k, None, -1)) / 2.0).sum(axis)


@implements(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    at, knots = unwrapped(as_array(x, FLOAT)), fixed(xp, FLOAT)
    values = fixed(fp, np.result_type(operand(fp).dtype, FLOAT))
    if knots.ndim != 1 or knots.shape != values.shape or not len(knots):
        raise ValueError("xp and fp must be 1-D, of the same length, and not empty")
    if period is not None:
        require_all(period != 0, ValueError, "period must be a non-zero value")
        period, left, right = abs(period), None, None
        at, knots = at % period, knots % period
        order = np.argsort(knots)
        knots, values = knots[order], values[order]
        knots = concatenate([knots[-1:] - period, knots, knots[:1] + period])
        values = concatenate([values[-1:], values, values[:1]])
    inside: Any = values[0]
    if len(knots) > 1:
        k = searchsorted(knots[1:-1], at, "right")
        start, base = pick(knots, k), pick(values, k)
        slope = (pick(values, k + 1) - base) / (pick(knots, k + 1) - start)
        # On a knot the value is exact, even beside an infinite one.
        on_knot = (at == start) & ~np.isfinite(slope)
        inside = choose_where(on_knot, base, slope * (at - start) + base)
        inside = choose_where((at == knots[-1]) & ~np.isfinite(inside), values[-1], inside)
    inside = choose_where(at > knots[-1], values[-1] if right is None else right, inside)
    return unwrapped(choose_where(at < knots[0], values[0] if left is None else left, inside))


def multilinear(table: Any, cells: Sequence[tuple[Any, Any, Any]]) -> Any:
    """A blend of a cell's corners. Each axis has two valid indices, and the second's share."""

    def blend(corner: tuple[Any, ...]) -> Any:
        if len(corner) == len(cells):
            return pick(table, *corner)
        low, high, share = cells[len(corner)]
        return blend((*corner, low)) * (1 - share) + blend((*corner, high)) * share

    return blend(())


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * np.pi) -> Any:
    x = as_array(p)
    x = copied(x, inexact(x.dtype))
    steps, half = diff(x, axis=axis), period / 2
    wrapped = (steps + half) % period - half
    wrapped = choose_where((wrapped == -half) & (steps > 0), wrapped + period, wrapped)
    jumps = choose_where(abs(steps) < (half if discont is None else discont), 0, wrapped - steps)
    later = along(x, one_axis(axis, x.ndim), 1)
    later += jumps.cumsum(axis)
    return x


def correlated(x: Array, kernel: Array) -> Array:
    """The sums of `kernel` times each window of `x` that has its shape."""
    places, offsets = list(range(x.ndim)), list(range(x.ndim, 2 * x.ndim))
    factors = [Factor(windows(x, kernel.shape), places + offsets), Factor(kernel, offsets)]
    return contract(factors, places, np.promote_types(x.dtype, kernel.dtype))


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Array:
    short, long = sorted((fixed(np.atleast_1d(as_array(x))) for x in (v, a)), key=len)
    if short.ndim != 1 or long.ndim != 1 or not len(short):
        raise ValueError("convolve needs two 1-D arrays that are not empty")
    n, mode = len(short), {0: "valid", 1: "same", 2: "full"}.get(mode, mode)
    margins = {"full": (n - 1, n - 1), "same": (n // 2, (n - 1) // 2), "valid": None}
    if mode not in margins:
        raise ValueError("mode must be one of 'valid', 'same', or 'full'")
    return correlated(long if mode == "valid" else pad(long, margins[mode]), short[::-1])


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    x, kernel = fixed(a), fixed(v).conj()
    if len(kernel) > len(x):
        return convolve(kernel, x[::-1], mode)[::-1].copy()
    return convolve(x, kernel[::-1], mode)
