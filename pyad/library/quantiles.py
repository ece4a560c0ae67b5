"""Medians and quantiles, and their twins that skip NaNs."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pyad.library.elementwise import choose_where
from pyad.library.operands import (
    fixed,
    inexact,
    operand,
    promoted,
    require_all,
    some_axes,
)
from pyad.library.reductions import finish
from pyad.library.scatter import take_along_axis
from pyad.library.shaping import moveaxis
from pyad.library.sorting import sort
from pyad.tracing.elements import FLOAT, INT
from pyad.tracing.registry import implements
from pyad.tracing.trace import unsupported


def _sorted_rows(a: Any, axis: Any) -> tuple[Any, tuple[int, ...]]:
    """The data sorted along a first axis that merges those of `axis`, and those axes."""
    x = fixed(a)
    merged = some_axes(axis, x.ndim)
    rest = [n for k, n in enumerate(x.shape) if k not in merged]
    length = math.prod(x.shape[k] for k in merged)
    if not length:
        raise unsupported("an order statistic of no elements")
    return sort(moveaxis(x, merged, range(len(merged))).reshape(length, *rest), 0), merged


@implements(np.median)
def median(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Any:
    rows, merged = _sorted_rows(a, axis)
    middle = rows[(len(rows) - 1) // 2 : len(rows) // 2 + 1].mean(axis=0)
    return finish(choose_where(rows[-1] != rows[-1], np.nan, middle), merged, keepdims, out)


# How far to go from one sorted value to the next, given the index and the share of the way.
_BLENDS: dict[str, Callable[[Any, Any], Any]] = {
    "linear": lambda below, share: share,
    "lower": lambda below, share: np.floor(share),
    "higher": lambda below, share: np.ceil(share),
    "midpoint": lambda below, share: (np.floor(share) + np.ceil(share)) / 2,
    "nearest": lambda below, share: np.rint(below + share) - below,
}


def _interpolated(rows: Any, q: Any, last: Any, method: str) -> Any:
    """The values at the shares `q` of the way from the first of the sorted rows to row `last`."""
    if method not in _BLENDS or (method != "linear" and rows.dtype.kind != "f"):
        raise unsupported(f"the quantile method {method!r} on {rows.dtype} data")
    share = fixed(q, FLOAT)
    require_all((share >= 0) & (share <= 1), ValueError, "Quantiles must be in the range [0, 1]")
    place = share.reshape(-1, *[1] * (rows.ndim - 1)) * last
    below = np.minimum(place.astype(INT), np.maximum(last - 1, 0))
    low, high = (take_along_axis(rows, k, 0) for k in (below, np.minimum(below + 1, last)))
    weight = _BLENDS[method](below, place - below)
    value = low + (high - low) * weight
    if method in ("linear", "midpoint"):
        value = value.astype(inexact(promoted(rows, operand(q))))
    else:
        value = choose_where(weight == 0, low, high)
    return value.reshape(share.shape + rows.shape[1:])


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
    (rows, merged), share = _sorted_rows(a, axis), q if whole == 1 else operand(q) / whole
    if skips_nans:  # they sort to the end
        value = _interpolated(rows, share, np.maximum((rows == rows).sum(axis=0) - 1, 0), method)
    else:
        value = _interpolated(rows, share, len(rows) - 1, method)
        value = choose_where(rows[-1] != rows[-1], np.nan, value)
    return finish(value, [k + np.ndim(q) for k in merged], keepdims, out)


implements(np.quantile)(functools.partial(_quantile, False, 1))
implements(np.percentile)(functools.partial(_quantile, False, 100))
implements(np.nanquantile)(functools.partial(_quantile, True, 1))
implements(np.nanpercentile)(functools.partial(_quantile, True, 100))


@implements(np.nanmedian)
def nanmedian(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Any:
    return _quantile(True, 1, a, 0.5, axis, out, keepdims=keepdims)
