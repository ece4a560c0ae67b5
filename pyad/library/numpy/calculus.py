"""Differences and integrals of sampled data."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyad.library.base.control import when
from pyad.library.base.elementwise import times_partial
from pyad.library.base.operands import (
    as_array,
    as_static,
    inexact,
    known_int,
    one_axis,
    operand,
    some_axes,
)
from pyad.library.base.slicing import along
from pyad.library.base.source import follow_source
from pyad.library.numpy.creation import zeros_like
from pyad.library.numpy.shaping import moveaxis, stretched
from pyad.tracing.elements import BOOL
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


def _store_central_differences(inner: Any, f: Any, h: Any) -> None:
    """The slopes at the inner points, from the widths `h` of the intervals."""
    a, b, is_even = h[:-1], h[1:], (h == h[0]).all()
    with when(~is_even):
        weights = -b / (a * (a + b)), (b - a) / (a * b), a / (b * (a + b))
        inner[...] = weights[0] * f[:-2] + weights[1] * f[1:-1] + weights[2] * f[2:]
    with when(is_even):
        # NumPy leaves the middle point out. The same parabola gives it a term that is zero here,
        # and that carries the derivative in the coordinates.
        bend = (f[1:-1] - f[:-2]) / a - (f[2:] - f[1:-1]) / b
        inner[...] = (f[2:] - f[:-2] + times_partial(b - a, bend)) / (a + b)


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
        points = as_static(spacing)
        if points.shape != f.shape[:1]:
            raise ValueError("distances must be scalars, or match the length of their dimension")
        h = diff(as_array(points, inexact(points.dtype)))[(..., *[None] * (f.ndim - 1))]
        _store_central_differences(slope[1:-1], f, h)
    for end, inward in ((0, 1), (-1, -1)):
        near = h[end]
        if edge_order == 1:
            slope[end, ...] = (f[end + inward] - f[end]) / near * inward
            continue
        far = h[end + inward]
        share = near / (1.0 * near + far)
        weights = -(1 + share) / near, 1 / (share * far), -share / far
        slope[end, ...] = inward * sum(w * f[end + k * inward] for k, w in enumerate(weights))
    return slope


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    x = as_static(f, inexact(operand(f).dtype))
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


follow_source(np.ediff1d, np.unwrap)
