"""Medians and quantiles, and their twins that skip NaNs."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pyad.library.base.elementwise import choose_where
from pyad.library.base.operands import (
    as_array,
    as_static,
    inexact,
    operand,
    promoted,
    require_all,
    some_axes,
)
from pyad.library.numpy.creation import full
from pyad.library.numpy.reductions import finish
from pyad.library.numpy.scatter import take_along_axis
from pyad.library.numpy.shaping import moveaxis
from pyad.library.numpy.sorting import sort
from pyad.tracing.elements import INT
from pyad.tracing.registry import implements
from pyad.tracing.trace import unsupported


def _sorted_rows(a: Any, axis: Any) -> tuple[Any, tuple[int, ...]]:
    """The data sorted along a first axis that merges those of `axis`, and those axes.

    NaNs sort to the end. One row of them stands for no data.
    """
    x = as_static(a)
    merged = some_axes(axis, x.ndim)
    rest = [n for k, n in enumerate(x.shape) if k not in merged]
    length = math.prod(x.shape[k] for k in merged)
    if not length:
        return full((1, *rest), np.nan, inexact(x.dtype)), merged
    return sort(moveaxis(x, merged, range(len(merged))).reshape(length, *rest), 0), merged


def _last_number(rows: Any) -> Any:
    """The index of the last row that is not NaN, or 0."""
    return np.maximum((rows == rows).sum(axis=0, keepdims=True) - 1, 0)


@implements(np.median)
def median(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Any:
    rows, merged = _sorted_rows(a, axis)
    middle = rows[(len(rows) - 1) // 2 : len(rows) // 2 + 1].mean(axis=0)
    return finish(choose_where(rows[-1] != rows[-1], np.nan, middle), merged, keepdims, out)


@implements(np.nanmedian)
def nanmedian(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Any:
    rows, merged = _sorted_rows(as_array(a, inexact(operand(a).dtype)), axis)
    last = _last_number(rows)
    low, high = (take_along_axis(rows, k // 2, 0) for k in (last, last + 1))
    return finish(choose_where(last % 2, (low + high) / 2, low)[0], merged, keepdims, out)


# The methods that pick one row, by how they round its index.
_ROUNDINGS: dict[str, Callable[[Any], Any]] = {
    "lower": np.floor,
    "higher": np.ceil,
    "nearest": np.rint,
}


def _interpolated(rows: Any, place: Any, last: Any, dtype: Any) -> Any:
    """The values at the fractional indices `place`, which are at most `last`."""
    # The last row counts as the end of an interval, which gives it a slope in `place`.
    below = np.minimum(place.astype(INT), np.maximum(last - 1, 0))
    low, high = (take_along_axis(rows, k, 0) for k in (below, np.minimum(below + 1, last)))
    share = (place - below).astype(dtype)
    rise = choose_where((share == 1) & np.isinf(low), high - high, high - low)
    # Measuring from the nearer end makes both ends exact.
    return choose_where(share < 0.5, low + rise * share, high - rise * (1 - share))


def _quantile(
    skips_nans: bool,
    whole: int,
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Any:
    (rows, merged), shares = (
        _sorted_rows(a, axis),
        as_static(q) if whole == 1 else as_static(q) / whole,
    )
    if rows.dtype.kind == "c":
        raise TypeError("a must be an array of real numbers")
    if method not in ("linear", "midpoint", *_ROUNDINGS):
        raise unsupported(f"the quantile method {method!r}")
    if shares.ndim > 2 or not (skips_nans or as_static(a).size or not rows.size):
        raise unsupported("quantiles of no elements, or with more than two axes of their own")
    require_all((shares >= 0) & (shares <= 1), ValueError, "Quantiles must be in the range [0, 1]")
    last = _last_number(rows) if skips_nans else len(rows) - 1
    scale = as_array(last, shares.dtype if shares.dtype.kind == "f" else INT)
    place = shares.reshape(-1, *[1] * (rows.ndim - 1)) * scale
    if method in _ROUNDINGS or (method == "linear" and place.dtype.kind != "f"):
        value = take_along_axis(rows, _ROUNDINGS.get(method, np.floor)(place).astype(INT), 0)
    else:
        place = place if method == "linear" else (np.floor(place) + np.ceil(place)) / 2
        value = _interpolated(rows, place, last, inexact(promoted(rows, operand(q))))
    if not skips_nans and rows.dtype.kind == "f":
        value = choose_where(rows[-1] != rows[-1], np.nan, value)
    value = value.reshape(shares.shape + rows.shape[1:])
    return finish(value, [k + shares.ndim for k in merged], keepdims, out)


implements(np.quantile)(functools.partial(_quantile, False, 1))
implements(np.percentile)(functools.partial(_quantile, False, 100))
implements(np.nanquantile)(functools.partial(_quantile, True, 1))
implements(np.nanpercentile)(functools.partial(_quantile, True, 100))
