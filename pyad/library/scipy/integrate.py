"""The rules of `scipy.integrate` for sampled data."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import integrate

from pyad.library.base.elementwise import choose_where
from pyad.library.base.operands import as_array, as_static, inexact, unwrapped
from pyad.library.base.source import follow_source
from pyad.library.numpy.shaping import moveaxis
from pyad.tracing.elements import FLOAT, DType
from pyad.tracing.registry import implements

# From 1.18, SciPy gives all the operands one type. Before, it takes the widths in double precision.
_SIMPSON_PROMOTES = integrate.simpson(np.ones(3, "f"), x=np.arange(3, dtype="f")).dtype != float


def _check_points(values: Any, x: Any, axis: Any) -> None:
    shape = as_static(x).shape
    if len(shape) not in (1, values.ndim):
        raise ValueError("If given, shape of x must be 1-D or the same as y.")
    if shape[axis if len(shape) > 1 else 0] != values.shape[axis]:
        raise ValueError("If given, length of x along axis must be the same as y.")


def _ratio(top: Any, bottom: Any, is_point: Any, even: Any) -> Any:
    """The quotient, but zero where a repeated point leaves nothing to divide by.

    Where three points are one, any weights give no area. Those of an `even` grid give the right
    derivative, as of an integral from 0 to T at T = 0.
    """
    quotient = as_array(top / bottom)
    otherwise = as_array(choose_where(is_point, even, 0), quotient.dtype)
    return unwrapped(choose_where(bottom != 0, quotient, otherwise))


def _under_parabolas(f: Any, widths: Any, dx: Any, dtype: DType) -> Any:
    """The area over each whole pair of intervals along the last axis, added up."""
    n = f.shape[-1]
    left, middle, right = (f[..., k : max(n - 2 + k, 0) : 2] for k in range(3))
    if widths is None:
        total = (left + 4.0 * middle + right).sum(axis=-1)
        total *= dx / 3.0
        return total
    widths = as_array(widths, dtype)
    a, b = widths[..., : n - 2 : 2], widths[..., 1::2]
    span, is_point = a + b, (a == 0) & (b == 0)
    skew = _ratio(a, b, is_point, 1)
    sides = left * (2 - _ratio(1, skew, False, 0)) + right * (2 - skew)
    return (span / 6 * (sides + middle * _ratio(span * span, a * b, is_point, 4))).sum(axis=-1)


@implements(integrate.simpson)
def simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: Any = -1) -> Any:
    dtype = FLOAT
    if _SIMPSON_PROMOTES:
        points = [] if x is None else [as_static(x)]
        common = np.result_type(as_static(y), *points, as_static(dx) if np.ndim(dx) else dx)
        y, x, dx = (None if v is None else as_static(v, common) for v in (y, x, dx))
        dtype = inexact(common)
    f, widths = moveaxis(as_static(y), axis, -1), None
    if x is not None:
        _check_points(as_static(y), x, axis)
        widths = np.diff(
            as_static(x) if as_static(x).ndim == 1 else moveaxis(as_static(x), axis, -1)
        )
    first, *others = (f[..., k][()] for k in range(-min(max(f.shape[-1], 1), 3), 0))
    if len(others) == 1:
        return 0.5 * (dx if widths is None else widths[..., 0]) * (first + others[0])
    total = _under_parabolas(f, widths, dx, dtype)
    if f.shape[-1] % 2 == 0:
        # The odd interval at the end lies under the parabola through the last three points.
        a, b = (as_array(dx if widths is None else widths[..., k], dtype) for k in (-2, -1))
        is_point = (a == 0) & (b == 0)
        total += (
            _ratio(2 * b * b + 3 * a * b, 6 * (a + b), is_point, 5 * b / 12) * others[1]
            + _ratio(b * b + 3 * a * b, 6 * a, is_point, 2 * b / 3) * others[0]
            - _ratio(b**3, 6 * a * (a + b), is_point, b / 12) * first
        )
    return total


follow_source(integrate.cumulative_trapezoid, integrate.trapezoid)
