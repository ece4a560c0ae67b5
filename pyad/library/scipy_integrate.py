"""The rules of `scipy.integrate` for sampled data."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import integrate

from pyad.library.calculus import trapezoid
from pyad.library.creation import full
from pyad.library.operands import fixed, inexact, operand
from pyad.library.shaping import moveaxis
from pyad.tracing.registry import implements

_SIMPSON_WIDENS = integrate.simpson(np.ones(3, "f"), x=np.arange(3, dtype="f")).dtype == float

implements(integrate.trapezoid)(trapezoid)


def _samples(y: Any, x: Any, dx: Any, axis: Any) -> tuple[Any, Any]:
    """The values and the widths of the intervals, both along their last axis."""
    values = moveaxis(fixed(y, inexact(operand(y).dtype)), axis, -1)
    if not values.shape[-1]:
        raise ValueError("At least one point is required along `axis`.")
    if x is None:
        return values, full(values.shape[-1] - 1, dx, np.result_type(values.real.dtype))
    points = fixed(x)
    points = points if points.ndim == 1 else moveaxis(points, axis, -1)
    if points.shape[-1] != values.shape[-1]:
        raise ValueError("If given, length of x along axis must be the same as y.")
    return values, np.diff(points)


@implements(integrate.cumulative_trapezoid)
def cumulative_trapezoid(
    y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1, initial: Any = None
) -> Any:
    values, widths = _samples(y, x, dx, axis)
    totals = np.cumsum(widths * (values[..., 1:] + values[..., :-1]) / 2.0, axis=-1)
    if initial is not None:
        if initial != 0:
            raise ValueError("`initial` must be `None` or `0`.")
        totals = np.pad(totals, [(0, 0)] * (totals.ndim - 1) + [(1, 0)])
    return moveaxis(totals, -1, axis)


@implements(integrate.simpson)
def simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: Any = -1) -> Any:
    f, widths = _samples(y, x, dx, axis)
    n = f.shape[-1]
    if n < 3:
        return (widths * (f[..., 1:] + f[..., :-1]) / 2.0).sum(axis=-1)
    widths = widths.astype(float) if x is not None and _SIMPSON_WIDENS else widths
    left, middle, right = (f[..., k : n - 2 + k : 2] for k in range(3))
    a, b = widths[..., : n - 2 : 2], widths[..., 1::2]
    weighted = left * (2 - b / a) + middle * ((a + b) ** 2 / (a * b)) + right * (2 - a / b)
    total = ((a + b) / 6 * weighted).sum(axis=-1)
    if n % 2:
        return total
    # The odd interval at the end lies under the parabola through the last three points.
    a, b = widths[..., -2], widths[..., -1]
    total = total + (2 * b * b + 3 * a * b) / (6 * (a + b)) * f[..., -1]
    return (
        total + (b * b + 3 * a * b) / (6 * a) * f[..., -2] - b**3 / (6 * a * (a + b)) * f[..., -3]
    )
