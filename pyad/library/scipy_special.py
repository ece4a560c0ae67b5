"""The functions of `scipy.special` that have a formula, and so fuse into kernels."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from pyad.library import scipy_special_loops  # noqa: F401
from pyad.library.elementwise import choose_where, stop_gradient
from pyad.library.operands import (
    as_array,
    element_as,
    inexact,
    known_int,
    operand,
    some_axes,
)
from pyad.library.polynomials import basis
from pyad.library.real_rules import gamma_sign
from pyad.library.reductions import finish
from pyad.library.shaping import broadcast_arrays
from pyad.library.terms import Term, apply, formula, primitive, where
from pyad.tracing.arrays import compute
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


def _pseudo_huber(delta: Any, r: Any) -> Any:
    value = r * r / (1 + np.hypot(1, r / delta))
    return where(delta < 0, math.inf, where(delta == 0, 0, value))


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
formula("pseudo_huber", "f", _pseudo_huber)
formula("kl_div", "f", lambda x, y: _rel_entr(x, y) - x + y)
formula("cosm1", "f", lambda x: -2 * np.square(np.sin(x / 2)))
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
implements(special.eval_hermitenorm)(partial(_orthogonal, "hermite_e.hermeval"))
implements(special.eval_laguerre)(partial(_orthogonal, "laguerre.lagval"))


def _peak(x: Any, axis: Any) -> Any:
    """What to subtract from `x` so that its exponential can't overflow."""
    peak = stop_gradient(operand(x.max(axis, keepdims=True, initial=-math.inf)))
    return choose_where(np.isfinite(peak), peak, 0)


@implements(special.logsumexp)
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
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
    total = terms.sum(axis)
    value = finish(
        np.log(abs(total) if return_sign else total) + peak.squeeze(axes), axes, keepdims, None
    )
    return (value, finish(np.sign(total), axes, keepdims, None)) if return_sign else value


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
