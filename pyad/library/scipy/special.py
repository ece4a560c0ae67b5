"""The functions of `scipy.special` that have a formula, and so fuse into kernels."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from pyad.library.base.operands import as_array, element_as, inexact, known_int, operand
from pyad.library.base.series import expm1_ratio, stirling_error
from pyad.library.base.terms import Term, apply, formula, in_double, where, with_derivative
from pyad.library.numpy.polynomials import basis
from pyad.library.scipy import softmax, special_loops  # noqa: F401 (they register)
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


def _log_ratio(x: Any, y: Any, difference: Any) -> Any:
    """`log(x / y)` with one logarithm, though the ratio be near 1 or out of range."""
    small, large = where(x < y, x, y) + 0, where(x < y, y, x)  # adding 0 makes -0 positive
    excess, tiny = abs(difference) / small, float(np.finfo(x.dtype).tiny)
    overflows = excess == math.inf
    size = np.log1p(where(overflows, large * tiny / small - 1, excess))
    size = where(overflows, size - math.log(tiny), size)
    return with_derivative(np.copysign(size, difference), np.log(x) - np.log(y))


def _is_pole(x: Any) -> Any:
    return (x <= 0) & (x == np.floor(x))


def _gamma_sign(x: Any) -> Any:
    return where((x < 0) & (np.floor(x) % 2 == 1), -1.0, 1.0)


def _beta_arguments(a: Any, b: Any) -> tuple[Any, Any, Any]:
    """Arguments for the same size of result, in order, and the sign that this takes away.

    Where a pole above the bar meets one below it, SciPy gives the limit.
    """
    small, large = where(a < b, a, b), where(a < b, b, a)
    cancels = _is_pole(small) & _is_pole(a + b) & (large > 0)
    sign = where(cancels & (large % 2 == 1), -1.0, 1.0)
    small = where(cancels, 1 - a - b, small)
    return where(small < large, small, large), where(small < large, large, small), sign


def _ordered_betaln(small: Any, large: Any) -> Any:
    # Large arguments take Stirling's series, in which the leading terms cancel on paper.
    total, first = small + large, apply("lgamma", small)
    tail = (large - 0.5) * np.log1p(-small / total) + stirling_error(large) - stirling_error(total)
    one_large = first + small * (1 - np.log(total))
    both_large = (small - 0.5) * np.log(small / total) + np.log(2 * math.pi / total) / 2
    series = where(small < 10, one_large, both_large + stirling_error(small)) + tail
    plain = first + (apply("lgamma", large) - apply("lgamma", total))
    value = where((large < 10) | (total < 10), plain, series)
    # The binomial coefficient of a certain outcome comes from this, and has to be exact.
    value = with_derivative(where(small == 1, -np.log(large), value), value)
    at_infinity = where(large == math.inf, -small * math.inf, value)
    return where(_is_pole(small) | _is_pole(large), math.inf, at_infinity)


def _beta(a: Any, b: Any) -> Any:
    a, b, sign = _beta_arguments(a, b)
    total, whole = a + b, np.rint(a + b)
    # By reflection, since 1 / gamma is smooth at the poles of gamma.
    is_reflected = total < 0.5
    below = apply("gamma", where(is_reflected, 1 - total, total))
    sine = np.sin(math.pi * (total - whole)) * (1 - 2 * (whole % 2)) / math.pi
    direct = apply("gamma", a) * where(is_reflected, below * sine, 1 / below) * apply("gamma", b)
    signs = _gamma_sign(a) * _gamma_sign(b) * _gamma_sign(total)
    value = where((a > -30) & (b < 30), direct, signs * np.exp(_ordered_betaln(a, b)))
    return where(_is_pole(a) | _is_pole(b), math.inf, sign * value)


def _rel_entr(x: Any, y: Any) -> Any:
    value = where((x > 0) & (y > 0), x * _log_ratio(x, y, x - y), math.inf)
    return where(np.isnan(x) | np.isnan(y), x + y, where((x == 0) & (y >= 0), 0, value))


def _kl_div(x: Any, y: Any) -> Any:
    is_external = ((x < 0) | (y < 0) | ((y == 0) & (x > 0))) & (x == x) & (y == y)
    return where(is_external, math.inf, _rel_entr(x, y) + (y - x))


def _exprel(x: Any) -> Any:
    return where(abs(x) < 0.25, expm1_ratio(x), where(x == math.inf, x, np.expm1(x) / x))


def _huber(delta: Any, r: Any) -> Any:
    return where(
        delta < 0, math.inf, where(abs(r) <= delta, r * r / 2, delta * (abs(r) - delta / 2))
    )


def _pseudo_huber(delta: Any, r: Any) -> Any:
    value = delta * (r * (r / (delta + np.hypot(delta, r))))
    value = where(np.isinf(r), delta * abs(r), value)
    return where(delta < 0, math.inf, where(((delta == 0) | (r == 0)) & np.isnan(value), 0, value))


formula("gammaln", "f", lambda x: where(x == -math.inf, x, apply("lgamma", x)))
formula("psi", "f", lambda x: apply("polygamma", 0, x))
formula("expit", "f", _expit)
formula("logit", "f", lambda p: _log_ratio(p, 1 - p, 2 * p - 1))
formula("log_expit", "f", lambda x: -np.logaddexp(0, -x))
formula("xlogy", "f", lambda x, y: _times_logarithm(x, y, np.log(y)))
formula("xlog1py", "f", lambda x, y: _times_logarithm(x, y, np.log1p(y)))
formula("entr", "f", lambda x: where(x < 0, -math.inf, -_times_logarithm(x, x, np.log(x))))
formula("rel_entr", "f", _rel_entr)
formula("ndtr", "f", lambda x: apply("erfc", -x * math.sqrt(0.5)) / 2)
formula("exp10", "f", lambda x: np.power(10, x))
formula("betaln", "f", in_double(lambda a, b: _ordered_betaln(*_beta_arguments(a, b)[:2])))
formula("beta", "f", in_double(_beta))
formula("loggamma", "f", lambda x: where(x < 0, math.nan, apply("lgamma", x)))
formula("exprel", "f", _exprel)
formula("huber", "f", _huber)
formula("pseudo_huber", "f", _pseudo_huber)
formula("kl_div", "f", in_double(_kl_div))
formula("cosm1", "f", lambda x: 0 - 2 * np.square(np.sin(x / 2)))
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
