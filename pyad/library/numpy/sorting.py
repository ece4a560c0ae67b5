"""Sorting and searching. The order is found anew on each run."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from pyad._core import NativeRoutine
from pyad.library.base.custom_calls import emit_call, routine
from pyad.library.base.elementwise import choose_where
from pyad.library.base.operands import (
    as_array,
    as_static,
    broadcast,
    element_as,
    known_ints,
    one_axis,
    operand,
    require_all,
    result,
    unwrapped,
)
from pyad.library.base.source import follow_source
from pyad.library.numpy.creation import zeros_like
from pyad.library.numpy.scatter import take_along_axis
from pyad.tracing.arrays import Array, constant
from pyad.tracing.elements import FLOAT, INT, real
from pyad.tracing.registry import implements, method


def _ordering(function: Any, a: Any, axis: Any, **options: Any) -> Array:
    x = as_static(a)
    x, axis = (x.ravel(), 0) if axis is None or not x.dims else (x, one_axis(axis, x.ndim))
    call = functools.partial(function, axis=axis, **options)
    is_exportable = function is np.argsort and (x.dtype.kind == "f" or np.can_cast(x.dtype, INT))
    exported_as = functools.partial(_stable_order, axis=axis) if is_exportable else None
    return routine(function.__name__, call, [x], [(x.shape, INT)], exported_as=exported_as)[0]


def _stable_order(x: Any, axis: int) -> Any:
    """`argsort`, by the routine of an exported library."""
    is_float = x.dtype.kind == "f"
    keys = as_static(np.moveaxis(x, axis, -1), FLOAT if is_float else INT)
    plan = constant(np.array([math.prod(keys.shape[:-1]), keys.shape[-1], is_float], np.int64))
    call = NativeRoutine.c_function(0, range(3), symbol="pyad_argsort")
    order: Any = emit_call("argsort", call, [plan, keys], [(keys.shape, INT)])[0]
    return np.moveaxis(order, -1, axis)


@method("argsort")
@implements(np.argsort)
def argsort(
    a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> Array:
    np.argsort([0], order=order)  # for its error: only structured arrays have fields
    return _ordering(np.argsort, a, axis, kind=kind, stable=stable)


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> Any:
    np.sort([0], -1, kind, order, stable=stable)  # for its errors: all kinds give the same values
    return take_along_axis(as_static(a), argsort(a, axis, stable=True), axis)


@method("argpartition")
@implements(np.argpartition)
def argpartition(a: Any, kth: Any, axis: Any = -1, kind: str = "introselect") -> Array:
    return _ordering(np.argpartition, a, axis, kth=known_ints(kth), kind=kind)


def partition_order(x: Any, axis: int, kth: Any, kind: Any) -> Any:
    """Where each element of `np.partition`'s result is from. `argpartition` has another order."""
    places = np.argsort(np.partition(x, kth, axis, kind), axis)
    order = np.empty_like(places)
    np.put_along_axis(order, places, np.argsort(x, axis), axis)
    return order


@implements(np.partition)
def partition(
    a: Any, kth: Any, axis: Any = -1, kind: str = "introselect", order: Any = None
) -> Any:
    np.partition([0], 0, order=order)  # for its error: only structured arrays have fields
    places = _ordering(partition_order, a, axis, kth=known_ints(kth), kind=kind)
    return take_along_axis(as_static(a), places, axis)


method("sort")(lambda a, *args, **options: a.__setitem__(..., sort(a, *args, **options)))
method("partition")(lambda a, *args, **options: a.__setitem__(..., partition(a, *args, **options)))


@method("searchsorted")
@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    table, keys = as_static(a), unwrapped(as_array(v))
    if table.ndim != 1 or side not in ("left", "right"):
        raise ValueError("searchsorted needs a 1-D array, and a side of 'left' or 'right'")
    if sorter is not None and as_static(sorter).shape != table.shape:
        raise ValueError("sorter.size must equal a.size")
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
    edges, side = as_static(bins), "left" if right else "right"
    if np.iscomplexobj(x):
        raise TypeError("x may not be complex")
    rises, falls = ~np.any(edges[1:] < edges[:-1]), ~np.any(edges[1:] > edges[:-1])
    require_all(rises | falls, ValueError, "bins must be monotonically increasing or decreasing")
    count = searchsorted(choose_where(rises, edges, edges[::-1]), x, side)
    return unwrapped(choose_where(rises, count, len(edges) - count))


follow_source(np.sort_complex)
