"""`scipy.special`. Functions with a formula fuse into kernels; the rest run in SciPy."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from pyad.library.elementwise import choose_where, stop_gradient
from pyad.library.operands import (
    as_array,
    deliver,
    element_as,
    fixed,
    inexact,
    known_int,
    operand,
    some_axes,
    unwrapped,
)
from pyad.library.polynomials import basis
from pyad.library.real_rules import gamma_sign
from pyad.library.reductions import finish
from pyad.library.routines import routine
from pyad.library.shaping import broadcast_arrays
from pyad.library.terms import Term, apply, formula, primitive, where
from pyad.tracing.arrays import compute
from pyad.tracing.demand import concrete
from pyad.tracing.elements import FLOAT
from pyad.tracing.registry import implements
from pyad.tracing.trace import unsupported


def _expit(x: Any) -> Any:
    # The exponential of a negative number can't overflow, so the derivative stays finite.
    small = np.exp(where(x > 0, -x, x))
    return where(x > 0, 1, small) / (1 + small)


def _times_logarithm(x: Any, y: Any, logarithm: Any) -> Any:
    return where((x == 0) & (y == y) & ~np.isfinite(logarithm), 0, x * logarithm)


def _betaln(a: Any, b: Any) -> Any:
    return apply("lgamma", a) + apply("lgamma", b) - apply("lgamma", a + b)


def _rel_entr(x: Any, y: Any) -> Any:
    return where((x < 0) | (y < 0), math.inf, where((x == 0) & (y == y), 0, x * np.log(x / y)))


def _exprel(x: Any) -> Any:
    # Near zero the quotient's derivative cancels badly, and a few terms of the series are exact.
    series = 1 + x / 2 * (1 + x / 3 * (1 + x / 4 * (1 + x / 5 * (1 + x / 6 * (1 + x / 7)))))
    return where(abs(x) < 0.01, series, where(x == math.inf, x, np.expm1(x) / x))


def _huber(delta: Any, r: Any) -> Any:
    return where(
        delta < 0, math.inf, where(abs(r) <= delta, r * r / 2, delta * (abs(r) - delta / 2))
    )


primitive("gammaln", "f", "lgamma")
formula("psi", "f", lambda x: apply("polygamma", 0, x))
formula("expit", "f", _expit)
formula("logit", "f", lambda p: np.log(p / (1 - p)))
formula("log_expit", "f", lambda x: -np.logaddexp(0, -x))
formula("xlogy", "f", lambda x, y: _times_logarithm(x, y, np.log(y)))
formula("xlog1py", "f", lambda x, y: _times_logarithm(x, y, np.log1p(y)))
formula("entr", "f", lambda x: where(x < 0, -math.inf, -_times_logarithm(x, x, np.log(x))))
formula("rel_entr", "f", _rel_entr)
formula("ndtr", "f", lambda x: apply("erfc", -x * math.sqrt(0.5)) / 2)
formula("exp10", "f", lambda x: np.power(10, x))
formula("betaln", "f", _betaln)
formula(
    "beta",
    "f",
    lambda a, b: gamma_sign(a) * gamma_sign(b) * gamma_sign(a + b) * np.exp(_betaln(a, b)),
)
formula("loggamma", "f", lambda x: where(x < 0, math.nan, apply("lgamma", x)))
formula("exprel", "f", _exprel)
formula("huber", "f", _huber)
if hasattr(special, "softplus"):
    implements(special.softplus)(lambda x: np.logaddexp(0, as_array(x)))


@implements(special.polygamma)
def polygamma(n: Any, x: Any) -> Any:
    at = as_array(x, FLOAT)
    value = apply("polygamma", known_int(n), Term(element_as(at, at.dims, FLOAT))).value
    return compute(at.dims, FLOAT, value)


def _orthogonal(family: str, n: Any, x: Any) -> Any:
    degree, at = known_int(n), as_array(x, inexact(operand(x).dtype))
    if degree < 0:
        raise unsupported("an orthogonal polynomial of negative degree")
    return basis(family, at, degree)[-1].astype(np.promote_types(at.dtype, FLOAT))


implements(special.eval_chebyt)(partial(_orthogonal, "chebyshev.chebval"))
implements(special.eval_legendre)(partial(_orthogonal, "legendre.legval"))
implements(special.eval_hermite)(partial(_orthogonal, "hermite.hermval"))
implements(special.eval_laguerre)(partial(_orthogonal, "laguerre.lagval"))


def _by_scipy(function: Any, slope: Callable[..., Any], parameters: int = 0) -> None:
    """Register `function(*parameters, x)`, given `slope(*parameters, x)` on plain arrays."""

    def implementation(*args: Any, out: Any = None) -> Any:
        if len(args) != parameters + 1:
            raise TypeError(f"{function.__name__}() takes {parameters + 1} positional arguments")
        fixed_ones = [
            concrete(value, f"a parameter of `{function.__name__}`") for value in args[:-1]
        ]
        x = fixed(args[-1])
        sample = np.asarray(function(*fixed_ones, np.ones((1,) * x.ndim, x.dtype)))
        if sample.dtype.kind == "c":
            raise unsupported(f"`{function.__name__}` of complex data")
        shape = np.broadcast_shapes(sample.shape, x.shape)

        def scaled(at: Any, change: Any) -> Any:
            return np.where(change == 0, 0, change * slope(*fixed_ones, at))

        (value,) = routine(
            function.__name__,
            lambda at: function(*fixed_ones, at),
            [np.broadcast_to(as_array(x, sample.dtype), shape)],
            [(shape, sample.dtype)],
            pullback=scaled,
            pushforward=scaled,
        )
        return deliver(unwrapped(value), out)

    implements(function)(implementation)


_ROOT_PI = math.sqrt(math.pi)
for _function, _slope in {
    special.j0: lambda x: -special.j1(x),
    special.j1: lambda x: special.jvp(1, x),
    special.y0: lambda x: -special.y1(x),
    special.y1: lambda x: special.yvp(1, x),
    special.i0: special.i1,
    special.i1: lambda x: special.ivp(1, x),
    special.k0: lambda x: -special.k1(x),
    special.k1: lambda x: special.kvp(1, x),
    special.i0e: lambda x: special.i1e(x) - np.sign(x) * special.i0e(x),
    special.erfcx: lambda x: 2 * x * special.erfcx(x) - 2 / _ROOT_PI,
    special.erfinv: lambda y: _ROOT_PI / 2 * np.exp(special.erfinv(y) ** 2),
    special.erfcinv: lambda y: -_ROOT_PI / 2 * np.exp(special.erfcinv(y) ** 2),
    special.dawsn: lambda x: 1 - 2 * x * special.dawsn(x),
    special.ndtri: lambda p: math.sqrt(2 * math.pi) * np.exp(special.ndtri(p) ** 2 / 2),
    special.log_ndtr: lambda x: math.sqrt(2 / math.pi) / special.erfcx(-x * math.sqrt(0.5)),
    special.exp1: lambda x: -np.exp(-x) / x,
    special.expi: lambda x: np.exp(x) / x,
}.items():
    _by_scipy(_function, _slope)


def _gamma_density(a: Any, x: Any) -> Any:
    return np.exp(special.xlogy(a - 1, x) - x - special.gammaln(a))


for _function, _slope in {
    special.jv: special.jvp,
    special.yv: special.yvp,
    special.iv: special.ivp,
    special.kv: special.kvp,
    special.gammainc: _gamma_density,
    special.gammaincc: lambda a, x: -_gamma_density(a, x),
}.items():
    _by_scipy(_function, _slope, parameters=1)


def _peak(x: Any, axis: Any) -> Any:
    """What to subtract from `x` so that its exponential can't overflow."""
    peak = stop_gradient(operand(x.max(axis, keepdims=True, initial=-math.inf)))
    return choose_where(np.isfinite(peak), peak, 0)


@implements(special.logsumexp)
def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    x = as_array(a, inexact(operand(a).dtype))
    if b is not None:
        x, b = broadcast_arrays(x, b)
    peak = _peak(x if b is None else choose_where(b == 0, -math.inf, x), axis)
    terms = (
        np.exp(x - peak)
        if b is None
        else choose_where((b == 0) & (x - peak > 80), 0, b * np.exp(x - peak))
    )
    axes = some_axes(axis, x.ndim)
    return finish(np.log(terms.sum(axis)) + peak.squeeze(axes), axes, keepdims, None)


@implements(special.log_softmax)
def log_softmax(x: Any, axis: Any = None) -> Any:
    x = as_array(x, inexact(operand(x).dtype))
    shifted = x - _peak(x, axis)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


@implements(special.softmax)
def softmax(x: Any, axis: Any = None) -> Any:
    x = as_array(x, inexact(operand(x).dtype))
    weights = np.exp(x - _peak(x, axis))
    return weights / weights.sum(axis, keepdims=True)
