"""Evenly spaced values."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyad.library.base.operands import (
    as_array,
    dtype_or,
    inexact,
    known_int,
    operand,
    promoted,
    require_all,
    unwrapped,
)
from pyad.library.base.source import follow_source
from pyad.library.numpy.creation import counting, dims_of
from pyad.tracing.arrays import constant
from pyad.tracing.concretisation import concrete
from pyad.tracing.elements import (
    INT,
)
from pyad.tracing.registry import implements


@implements(np.arange)
def arange(
    start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None, *, like: Any = None
) -> Any:
    if stop is None:
        start, stop = 0, start
    first, last, step = (
        unwrapped(operand(x))
        for x in (0 if start is None else start, stop, 1 if step is None else step)
    )
    common = np.result_type(first.dtype, last.dtype, step.dtype, INT)
    if common.kind == "c" or np.dtype(dtype or common).kind not in (common.kind, "f"):
        return constant(np.arange(*map(concrete, (first, last, step)), dtype=dtype))
    require_all(step != 0, ZeroDivisionError, "division by zero")
    if common.kind == "i":
        count = -(-(last - first).astype(INT) // step.astype(INT))
    else:
        steps = (last - first) / step
        require_all(np.isfinite(steps), ValueError, "arange: cannot compute length")
        count = np.ceil(steps).astype(INT)
    (length,) = dims_of([np.maximum(count, 0)])
    dtype = dtype_or(dtype, common)
    # As in NumPy, the step that is really taken is the difference of the first two elements.
    begin = first.astype(dtype)
    return begin + counting(length, dtype) * ((first + step).astype(dtype) - begin)


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: Any = 0,
    *,
    device: Any = None,
) -> Any:
    num = known_int(num)
    if num < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    common = inexact(promoted(operand(start), operand(stop)))
    first, last = as_array(start, common), as_array(stop, common)
    intervals, span = num - bool(endpoint), last - first
    step = span / intervals if intervals > 0 else np.nan
    points = counting(num, common).reshape([-1] + [1] * span.ndim)
    points = points * (step if intervals > 0 else span) + first
    if endpoint and num > 1:
        points[-1] = last
    points = np.moveaxis(points, 0, axis)
    if dtype is not None:
        points = (np.floor(points) if np.dtype(dtype).kind in "iu" else points).astype(dtype)
    return (points, step) if retstep else points


follow_source(np.geomspace, np.logspace)
