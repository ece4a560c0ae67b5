"""Elementwise functions that are not ufuncs with one result and one dtype."""

from __future__ import annotations

import importlib
import math
from typing import Any

import numpy as np

from pyad.library.base.custom_calls import routine
from pyad.library.base.elementwise import call_ufunc, choose_where, elementwise
from pyad.library.base.operands import (
    as_array,
    as_static,
    deliver,
    inexact,
    known_int,
    operand,
    shape_of,
    unwrapped,
)
from pyad.library.base.series import sine_ratio
from pyad.library.base.source import follow_source
from pyad.tracing.arrays import constant
from pyad.tracing.elements import FLOAT
from pyad.tracing.registry import implements, method


@method("clip")
@implements(np.clip, importlib.import_module("numpy._core.umath").clip)
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
    **options: Any,
) -> Any:
    x = unwrapped(as_array(a))
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if x.dtype.kind in "iu":  # a Python int beyond the dtype's range is no limit
        low = None if type(low) is int and low <= np.iinfo(x.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(x.dtype).max else high
    if high is None:
        ufunc, operands = (np.positive, (x,)) if low is None else (np.maximum, (x, low))
        return call_ufunc(ufunc, *operands, out=out, **options)
    raised = x if low is None else np.maximum(x, low)
    return call_ufunc(np.minimum, raised, high, out=out, **options)


@method("round")
@implements(np.round, np.around)
def round_(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    x, digits = unwrapped(as_array(a)), known_int(decimals)
    if x.dtype.kind in "iu" and digits >= 0:
        return deliver(+x, out)
    scale = 10.0 ** abs(digits)
    value = np.rint(x * scale) / scale if digits >= 0 else np.rint(x / scale) * scale
    return deliver(value.astype(x.dtype, copy=False), out)


@implements(np.divmod)
def divmod_(a: Any, b: Any, /, *, out: Any = (None, None)) -> tuple[Any, ...]:
    return tuple(map(deliver, [elementwise(f, a, b) for f in (np.floor_divide, np.remainder)], out))


@implements(np.modf)
def modf(x: Any, /) -> tuple[Any, Any]:
    x = as_array(x, np.modf.resolve_dtypes((operand(x).dtype, None, None))[0])
    return choose_where(np.isinf(x), 0 * np.sign(x), np.fmod(x, 1))[()], np.trunc(x)


@implements(np.ldexp)
def ldexp(x: Any, exponent: Any, /) -> Any:
    x, exponent = as_static(x), as_static(exponent)
    dtype = np.ldexp.resolve_dtypes((x.dtype, exponent.dtype, None))[-1]
    # In three steps, since 2**exponent alone may overflow where the product doesn't.
    reach = 3 * (np.finfo(dtype).maxexp - 2)
    whole = np.clip(exponent.astype(FLOAT), -reach, reach).astype(dtype)
    third = np.trunc(whole / 3)
    return x * np.exp2(whole - 2 * third) * np.exp2(third) * np.exp2(third)


@implements(np.frexp)
def frexp(x: Any, /) -> tuple[Any, Any]:
    x = as_static(x, np.frexp.resolve_dtypes((operand(x).dtype, None, None))[0])
    (exponent,) = routine("frexp", lambda x: np.frexp(x)[1], [x], [(x.shape, np.dtype(np.intc))])
    return ldexp(x, -exponent), unwrapped(exponent)


@implements(np.i0)
def i0(x: Any) -> Any:
    # The mean of cosh(x cos t). The midpoint rule is exact to rounding wherever that is finite.
    x = as_array(x, inexact(operand(x).dtype))
    if x.dtype.kind == "c":
        raise TypeError("i0 not supported for complex values")
    nodes = np.cos((np.arange(64) + 0.5) * (math.pi / 128))
    return as_array((np.cosh(x[..., None] * constant(nodes)) / 64).sum(-1), x.dtype)


implements(np.fix)(lambda x, out=None: call_ufunc(np.trunc, x, out=out))
implements(np.isposinf)(lambda x, out=None: deliver(operand(np.equal(x, math.inf)), out))
implements(np.isneginf)(lambda x, out=None: deliver(operand(np.equal(x, -math.inf)), out))
implements(np.isreal)(lambda x: np.equal(as_array(x).imag, 0))
implements(np.iscomplex)(lambda x: np.not_equal(as_array(x).imag, 0))


@implements(np.sinc)
def sinc(x: Any) -> Any:
    y = math.pi * as_array(x)
    return unwrapped(choose_where(abs(y) < 1, sine_ratio(y), np.sin(y) / y))


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Any:
    x, y = operand(a), operand(b)
    y = y * 1.0 if y.dtype.kind not in "fc" else y
    close = (np.less_equal(abs(x - y), atol + rtol * abs(y)) & np.isfinite(y)) | np.equal(x, y)
    return close | (np.isnan(x) & np.isnan(y)) if equal_nan else close


@implements(np.allclose)
def allclose(a: Any, b: Any, *args: Any, **options: Any) -> Any:
    return as_array(isclose(a, b, *args, **options)).all().item()


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    x, y = as_array(a1), as_array(a2)
    if x.shape != y.shape:
        return False
    return as_array((x == y) | ((x != x) & (y != y) & bool(equal_nan))).all().item()


@implements(np.array_equiv)
def array_equiv(a1: Any, a2: Any) -> Any:
    try:
        np.broadcast_shapes(shape_of(operand(a1)), shape_of(operand(a2)))
    except ValueError:
        return False
    return as_array(np.equal(a1, a2)).all().item()


follow_source(np.angle, np.nan_to_num, np.real_if_close)
follow_source(*(getattr(np.emath, name) for name in np.emath.__all__))
