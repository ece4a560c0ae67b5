"""Means, spreads and counts, and their twins that skip NaNs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pyad.library.base.elementwise import choose_where, mask_operand, stop_gradient
from pyad.library.base.operands import (
    as_array,
    as_static,
    deliver,
    dtype_or,
    element_as,
    fit,
    inexact,
    operand,
    require_all,
    result,
    same_length,
    size_along,
    some_axes,
    unwrapped,
)
from pyad.library.base.source import follow_source
from pyad.library.numpy.shaping import expand_dims, stretched
from pyad.tracing.arrays import Array
from pyad.tracing.elements import BOOL, literal, op, real, select
from pyad.tracing.registry import implements, method


def _count(x: Array, axis: Any, keepdims: Any, where: Any) -> Any:
    """How many elements go into each result of a reduction."""
    if where is True:
        return math.prod([size_along(x.dims[k]) for k in some_axes(axis, len(x.dims))])
    return stretched(as_array(fit(mask_operand(where), x.dims)), x.dims).sum(
        axis, keepdims=keepdims
    )


def _quotient(total: Any, count: Any) -> Any:
    return operand(total / count).astype(total.dtype, copy=False)


def squared_size(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


def root(x: Any) -> Any:
    """The square root of a sum of squares, with a zero derivative where that is zero."""
    # As one formula, in which the core sees a root, and no decision of the user's.
    x = operand(x)
    square = real(element_as(x, x.dims, inexact(x.dtype)))
    value = select(op("equal", square, 0), literal(0, inexact(x.dtype)), op("sqrt", square))
    return result(x.dims, inexact(x.dtype), value, [x])


@method("mean")
@implements(np.mean)
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Any:
    x = as_array(a)
    total = x.sum(axis, dtype_or(dtype, inexact(x.dtype)), keepdims=keepdims, where=where)
    return deliver(_quotient(total, _count(x, axis, keepdims, where)), out, "unsafe")


@method("var")
@implements(np.var)
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    x = as_array(a)
    centre = x.mean(axis, dtype, keepdims=True, where=where) if mean is None else mean
    total = squared_size(x - centre).sum(axis, dtype, keepdims=keepdims, where=where)
    freedom = _count(x, axis, keepdims, where) - (ddof if correction is None else correction)
    return deliver(_quotient(total, np.maximum(freedom, 0)), out, "unsafe")


@method("std")
@implements(np.std)
def std(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, *args: Any, **options: Any
) -> Any:
    return deliver(root(var(a, axis, dtype, None, *args, **options)), out, "unsafe")


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: Any = False
) -> Any:
    x = as_array(a)
    if weights is None:
        value = mean(x, axis, keepdims=keepdims)
        total = np.zeros_like(value)[()] + _count(x, axis, keepdims, True)
        return (value, total) if returned else value
    w = as_array(weights)
    w = as_array(w, np.result_type(inexact(x.dtype), w.dtype))
    if w.ndim != x.ndim or any(
        same_length(m, n) is None for m, n in zip(w.dims, x.dims, strict=True)
    ):
        if axis is None:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        chosen = some_axes(axis, x.ndim)
        pairs = zip(w.dims, chosen, strict=False)
        if w.ndim != len(chosen) or any(same_length(n, x.dims[k]) is None for n, k in pairs):
            raise ValueError("Shape of weights must be consistent with a along specified axis.")
        w = expand_dims(
            w.transpose(np.argsort(chosen).tolist()), [k for k in range(x.ndim) if k not in chosen]
        )
    total = stretched(as_array(fit(w, x.dims)), x.dims).sum(axis, keepdims=keepdims)
    require_all(total != 0, ZeroDivisionError, "Weights sum to zero, can't be normalized")
    value = (x * w).sum(axis, keepdims=keepdims) / total
    return (value, total) if returned else value


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return as_array(a, BOOL).sum(axis, keepdims=keepdims)


@method("trace")
@implements(np.trace)
def trace(
    a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None
) -> Any:
    return as_array(a).diagonal(offset, axis1, axis2).sum(-1, dtype, out)


implements(np.linalg.trace)(lambda x, /, *, offset=0, dtype=None: trace(x, offset, -2, -1, dtype))


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    c: Any = np.cov(as_static(x), y, rowvar, dtype=dtype)
    if not c.dims:
        return c / c
    spread = np.sqrt(np.diagonal(c).real)
    c = c / spread[:, None] / spread
    # Only rounding takes a coefficient past 1, so clipping it leaves the derivative alone.
    for part in (c.real, c.imag) if c.dtype.kind == "c" else (c,):
        part -= stop_gradient(part - np.clip(part, -1, 1))
    return c


def _replacing_nans(function: Callable[..., Any], filler: float) -> Callable[..., Any]:
    def skipping(a: Any, *args: Any, **options: Any) -> Any:
        x = as_array(a)
        return function(
            choose_where(x != x, filler, x) if x.dtype.kind in "fc" else x, *args, **options
        )

    return skipping


def _masking_nans(function: Callable[..., Any]) -> Callable[..., Any]:
    def skipping(a: Any, *args: Any, where: Any = True, **options: Any) -> Any:
        x = as_array(a)
        present = x == x
        return function(choose_where(present, x, False), *args, where=present & where, **options)

    return skipping


@implements(np.nanvar)
def nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    x, lost = as_array(a), ddof if correction is None else correction
    value = _masking_nans(var)(x, axis, dtype, None, lost, keepdims, where=where, mean=mean)
    if x.dtype.kind in "fc":  # With no degree of freedom it is NaN, where `var` is infinite.
        count = _count(x, axis, keepdims, (x == x) & where)
        value = unwrapped(choose_where(count > lost, value, np.nan))
    return deliver(value, out, "unsafe")


@implements(np.nanstd)
def nanstd(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, *args: Any, **options: Any
) -> Any:
    return deliver(root(nanvar(a, axis, dtype, None, *args, **options)), out, "unsafe")


def _nan_extremum(function: Callable[..., Any], worst: float) -> Callable[..., Any]:
    def skipping(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        x = as_array(a)
        best = _replacing_nans(function, worst)(
            x, axis, keepdims=keepdims, initial=initial, where=where
        )
        if x.dtype.kind == "f" and initial is None:
            best = unwrapped(choose_where(np.isnan(x).all(axis, keepdims=keepdims), np.nan, best))
        return deliver(best, out)

    return skipping


implements(np.nansum)(_replacing_nans(np.sum, 0))
implements(np.nanprod)(_replacing_nans(np.prod, 1))
implements(np.nancumsum)(_replacing_nans(np.cumsum, 0))
implements(np.nancumprod)(_replacing_nans(np.cumprod, 1))
implements(np.nanmean)(_masking_nans(mean))
implements(np.nanmax)(_nan_extremum(np.max, -math.inf))
implements(np.nanmin)(_nan_extremum(np.min, math.inf))


follow_source(np.cov, np.nanargmax, np.nanargmin, np.ptp)
