"""Histograms. Weighted ones have a derivative in their weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyad.library.base.operands import (
    SEQUENCES,
    as_array,
    as_static,
    check_cast,
    inexact,
    known_int,
    operand,
    promoted,
    require_all,
)
from pyad.library.base.source import follow_source
from pyad.library.numpy.creation import zeros
from pyad.library.numpy.ranges import linspace
from pyad.library.numpy.scatter import ufunc_at
from pyad.library.numpy.sorting import searchsorted
from pyad.tracing.arrays import Array
from pyad.tracing.elements import FLOAT
from pyad.tracing.registry import implements
from pyad.tracing.trace import unsupported


def _edges(x: Array, bins: Any, limits: Any) -> Any:
    if isinstance(bins, str):
        raise unsupported(f"the rule {bins!r} for a histogram's bins")
    if operand(bins).dims:
        edges = as_static(bins)
        if edges.ndim != 1:
            raise ValueError("`bins` must be 1d, when an array")
        require_all(~(edges[1:] < edges[:-1]), ValueError, "`bins` must increase monotonically")
        return edges
    if known_int(bins) < 1:
        raise ValueError("`bins` must be positive, when an integer")
    if limits is None:
        limits = (x.min(), x.max()) if x.dims != (0,) else (0, 1)
    low, high = map(operand, limits)
    is_range = (low <= high) & np.isfinite(low) & np.isfinite(high)
    require_all(is_range, ValueError, "range is not finite and ordered")
    spaced_in = inexact(promoted(low, high))
    margin = as_array(0.5 * (low == high), spaced_in)
    dtype = inexact(promoted(x, low, high))
    return linspace(low - margin, high + margin, known_int(bins) + 1, dtype=dtype)


def _binned(columns: Sequence[Any], edges: Sequence[Any], weights: Any) -> Any:
    # Two more bins catch what lies outside, and the last real one includes its right edge.
    places = tuple(
        searchsorted(fences, x, "right") - (as_array(x) == fences[-1])
        for x, fences in zip(columns, edges, strict=True)
    )
    totals = zeros([len(fences) + 1 for fences in edges], operand(weights).dtype)
    ufunc_at(np.add, totals, places, weights)
    return totals[(slice(1, -1),) * len(edges)]


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    x = as_array(a)
    if weights is not None and as_array(weights).shape != x.shape:
        raise ValueError("weights should have the same shape as a.")
    edges = _edges(x.ravel(), bins, range)
    if not operand(bins).dims:
        require_all(edges[1:] > edges[:-1], ValueError, "Too many bins for data range.")
    return edges


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    x, edges = as_array(a).ravel(), histogram_bin_edges(a, bins, range, weights)
    totals = _binned([x], [edges], 1 if weights is None else as_array(weights).ravel())
    return (totals / np.diff(edges).astype(FLOAT) / totals.sum() if density else totals), edges


@implements(np.histogramdd)
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    columns = list(
        np.atleast_2d(as_static(sample) if isinstance(sample, SEQUENCES) else as_static(sample).T)
    )
    counts = list(bins) if isinstance(bins, (*SEQUENCES, Array)) else [bins] * len(columns)
    limits = [None] * len(columns) if range is None else range
    edges = [
        _edges(as_static(x, None if ends is None else FLOAT), n, ends)
        for x, n, ends in zip(columns, counts, limits, strict=True)
    ]
    if weights is not None:
        check_cast(operand(weights).dtype, FLOAT, "safe")
        if as_static(weights).shape != columns[0].shape:
            raise ValueError("The weights and list don't have the same length.")
    totals = _binned(columns, edges, 1.0 if weights is None else as_static(weights, FLOAT))
    if density:
        totals = totals / totals.sum()
        for widths in np.meshgrid(*map(np.diff, edges), indexing="ij", sparse=True):
            totals /= widths
    return totals, edges


follow_source(np.histogram2d)
