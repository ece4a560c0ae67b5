"""Sorting, searching and order statistics. The order is found anew on each run."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from pyad.library.creation import zeros_like
from pyad.library.elementwise import choose_where
from pyad.library.operands import (
    SEQUENCES,
    as_array,
    broadcast,
    element_as,
    fixed,
    inexact,
    known_int,
    known_ints,
    one_axis,
    operand,
    promoted,
    require_all,
    result,
    some_axes,
    unwrapped,
)
from pyad.library.passive import call_passively
from pyad.library.reductions import finish
from pyad.library.routines import routine
from pyad.library.scatter import take_along_axis
from pyad.library.shaping import moveaxis
from pyad.tracing.arrays import Array
from pyad.tracing.elements import FLOAT, INT, real
from pyad.tracing.registry import implements, method
from pyad.tracing.trace import unsupported


def _ordering(function: Any, a: Any, axis: Any, **options: Any) -> Array:
    x = fixed(a)
    x, axis = (x.ravel(), 0) if axis is None or not x.dims else (x, one_axis(axis, x.ndim))
    call = functools.partial(function, axis=axis, **options)
    return routine(function.__name__, call, [x], [(x.shape, INT)])[0]


@method("argsort")
@implements(np.argsort)
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Array:
    return _ordering(np.argsort, a, axis, kind=kind, stable=stable)


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return take_along_axis(fixed(a), argsort(a, axis, stable=True), axis)


@method("argpartition")
@implements(np.argpartition)
def argpartition(a: Any, kth: Any, axis: Any = -1, kind: str = "introselect") -> Array:
    return _ordering(np.argpartition, a, axis, kth=known_ints(kth), kind=kind)


@implements(np.partition)
def partition(a: Any, kth: Any, axis: Any = -1, kind: str = "introselect") -> Any:
    return take_along_axis(fixed(a), argpartition(a, kth, axis, kind), axis)


method("sort")(lambda a, *args, **options: a.__setitem__(..., sort(a, *args, **options)))
method("partition")(lambda a, *args, **options: a.__setitem__(..., partition(a, *args, **options)))


@method("searchsorted")
@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    table, keys = fixed(a), unwrapped(as_array(v))
    if table.ndim != 1 or side not in ("left", "right"):
        raise ValueError("searchsorted needs a 1-D array, and a side of 'left' or 'right'")
    table = table if sorter is None else table[sorter]
    # Bisection with the same number of steps for every key, so that it has no branch.
    count: Any = unwrapped(zeros_like(keys, INT))
    left = len(table)
    while left:
        half = (left + 1) // 2
        probe = pick(table, count + (half - 1))
        passed = _sorts_before(probe, keys) if side == "left" else ~_sorts_before(keys, probe)
        count = count + passed * (left - half if left > 1 else 1)
        left = half if left > 1 else 0
    return count


def _sorts_before(a: Any, b: Any) -> Any:
    return np.less(a, b) | (np.not_equal(b, b) & np.equal(a, a))


def pick(table: Array, *indices: Any) -> Any:
    """`table[indices]`, with an index for each axis, all of which are known to be in range."""
    dims, fitted = broadcast(*map(operand, indices))
    at = [real(element_as(x, dims, INT)) for x in fitted]
    return result(dims, table.dtype, table.element(at), fitted)


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    edges, side = fixed(bins), "left" if right else "right"
    rises, falls = np.all(edges[1:] >= edges[:-1]), np.all(edges[1:] <= edges[:-1])
    require_all(rises | falls, ValueError, "bins must be monotonically increasing or decreasing")
    count = searchsorted(choose_where(rises, edges, edges[::-1]), x, side)
    return unwrapped(choose_where(rises, count, len(edges) - count))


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


@implements(np.quantile)
def quantile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Any:
    if method != "linear":
        raise unsupported(f"the quantile method {method!r}")
    rows, merged = _sorted_rows(a, axis)
    value = choose_where(rows[-1] != rows[-1], np.nan, _interpolated(rows, q, len(rows) - 1))
    return finish(value, [k + np.ndim(q) for k in merged], keepdims, out)


def _interpolated(rows: Any, q: Any, last: Any) -> Any:
    """The values at the shares `q` of the way from the first of the sorted rows to row `last`."""
    share = fixed(q, FLOAT)
    require_all((share >= 0) & (share <= 1), ValueError, "Quantiles must be in the range [0, 1]")
    place = share.reshape(-1, *[1] * (rows.ndim - 1)) * last
    below = np.minimum(place.astype(INT), np.maximum(last - 1, 0))
    low, high = (take_along_axis(rows, k, 0) for k in (below, np.minimum(below + 1, last)))
    value = (low + (high - low) * (place - below)).reshape(share.shape + rows.shape[1:])
    return value.astype(inexact(promoted(rows, operand(q))))


implements(np.percentile)(
    lambda a, q, *args, **options: quantile(a, operand(q) / 100, *args, **options)
)


def _nan_quantile(a: Any, q: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    rows, merged = _sorted_rows(a, axis)
    last = np.maximum((rows == rows).sum(axis=0) - 1, 0)  # NaNs sort to the end
    return finish(_interpolated(rows, q, last), [k + np.ndim(q) for k in merged], keepdims, None)


implements(np.nanquantile)(_nan_quantile)
implements(np.nanpercentile)(
    lambda a, q, *args, **options: _nan_quantile(a, operand(q) / 100, *args, **options)
)
implements(np.nanmedian)(
    lambda a, axis=None, *, keepdims=False: _nan_quantile(a, 0.5, axis, keepdims=keepdims)
)


@implements(np.sort_complex)
def sort_complex(a: Any) -> Any:
    x = sort(a)
    return x if x.dtype.kind == "c" else x.astype(complex)


@implements(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
) -> Any:
    x = fixed(ar)
    first, *others = call_passively(_unique_indices, (x, axis), {})
    wanted = return_index, return_inverse, return_counts
    extras = [found for found, is_wanted in zip([first, *others], wanted, strict=True) if is_wanted]
    return (x.take(first, axis), *extras) if extras else x.take(first, axis)


def _unique_indices(x: Any, axis: Any) -> Any:
    return np.unique(x, True, True, True, axis)[1:]


@implements(np.trim_zeros)
def trim_zeros(filt: Any, trim: str = "fb") -> Any:
    x = fixed(filt)
    if x.ndim != 1 or isinstance(filt, SEQUENCES):
        raise unsupported("`trim_zeros` of anything but a 1-D array")
    kept = x != 0
    if not kept.any():
        return x[:0]
    start = known_int(kept.argmax()) if "f" in trim.lower() else 0
    return x[start : len(x) - (known_int(kept[::-1].argmax()) if "b" in trim.lower() else 0)]
