"""Polynomials. Coefficients have the highest power first, but for those of `numpy.polynomial`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from pyad.library.calculus import convolve
from pyad.library.creation import counting, ones, ones_like, zeros, zeros_like
from pyad.library.diagonals import eye
from pyad.library.elementwise import stop_gradient
from pyad.library.linalg import is_real
from pyad.library.operands import (
    SEQUENCES,
    as_array,
    fixed,
    inexact,
    known_int,
    operand,
    promoted,
    unwrapped,
)
from pyad.tracing.registry import FUNCTIONS, implements
from pyad.tracing.trace import unsupported


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    at = unwrapped(as_array(x))
    value = zeros_like(at)
    for coefficient in fixed(p):
        value = value * at + coefficient
    return value


@implements(polynomial.polyval)
def polyval_ascending(x: Any, c: Any, tensor: bool = True) -> Any:
    coefficients = fixed(np.atleast_1d(as_array(c)), inexact(operand(c).dtype))
    at = as_array(x) if isinstance(x, SEQUENCES) else operand(x)
    if tensor:
        coefficients = coefficients[(..., *[None] * len(at.dims))]
    value = coefficients[-1] + at * 0
    for coefficient in coefficients[-2::-1]:
        value = coefficient + value * at
    return value


def _aligned(a1: Any, a2: Any) -> list[Any]:
    pair = [fixed(np.atleast_1d(as_array(a))) for a in (a1, a2)]
    return [np.pad(a, (max(map(len, pair)) - len(a), 0)) for a in pair]


implements(np.polyadd)(lambda a1, a2: np.add(*_aligned(a1, a2)))
implements(np.polysub)(lambda a1, a2: np.subtract(*_aligned(a1, a2)))


@implements(np.polyder)
def polyder(p: Any, m: Any = 1) -> Any:
    coefficients = fixed(p)
    for _ in range(known_int(m)):
        coefficients = coefficients[:-1] * counting(len(coefficients))[:0:-1]
    return coefficients


@implements(np.polyint)
def polyint(p: Any, m: Any = 1, k: Any = None) -> Any:
    coefficients: Any = fixed(p)
    starts = zeros(1) if k is None else fixed(k).ravel()
    if len(starts) != 1 and len(starts) < m:
        raise ValueError("k must be a scalar or a rank-1 array of length 1 or >m.")
    for j in range(known_int(m)):
        integral = coefficients / (counting(len(coefficients))[::-1] + 1)
        coefficients = np.append(integral, starts[j % len(starts)])
    return coefficients


@implements(np.polydiv)
def polydiv(u: Any, v: Any) -> Any:
    top, bottom = (fixed(np.atleast_1d(as_array(a))) + 0.0 for a in (u, v))
    rest, count = top.astype(promoted(top, bottom)), max(len(top) - len(bottom) + 1, 0)
    quotient = zeros(max(count, 1), rest.dtype)
    for k in range(count):
        quotient[k] = rest[k] / bottom[0]
        rest[k : k + len(bottom)] -= quotient[k] * bottom
    while len(rest) > 1 and np.allclose(rest[0], 0, rtol=1e-14):
        rest = rest[1:]
    return quotient, rest


@implements(np.polyfit)
def polyfit(x: Any, y: Any, deg: Any, rcond: Any = None, *, w: Any = None, cov: Any = False) -> Any:
    powers, values = np.vander(fixed(x) + 0.0, known_int(deg) + 1), fixed(y) + 0.0
    column = (..., *[None] * (values.ndim - 1))
    if w is not None:
        powers, values = powers * fixed(w)[:, None], values * fixed(w)[column]
    scale = stop_gradient(np.linalg.norm(powers, axis=0))
    cutoff = float(len(powers) * np.finfo(powers.dtype).eps) if rcond is None else rcond
    inverse = np.linalg.pinv(powers / scale, cutoff) / scale[:, None]
    coefficients = inverse @ values
    if not cov:
        return coefficients
    freedom = len(powers) - len(coefficients)
    if powers.dtype.kind == "c" or (cov != "unscaled" and freedom <= 0):
        raise unsupported("the covariance of a fit at complex points, or at too few")
    misfit = (abs(values - powers @ coefficients) ** 2).sum(0)
    return coefficients, (inverse @ inverse.T)[column] * (
        1 if cov == "unscaled" else misfit / freedom
    )


@implements(polynomial.polyfit)
def polyfit_ascending(x: Any, y: Any, deg: Any, rcond: Any = None, *, w: Any = None) -> Any:
    if np.ndim(deg):
        raise unsupported("a fit of chosen degrees")
    found = polyfit(x, y, deg, rcond, w=w)[::-1]
    return found.astype(inexact(promoted(fixed(x), fixed(y))))


@implements(np.polymul)
def polymul(a1: Any, a2: Any) -> Any:
    return convolve(_without_leading_zeros(a1), _without_leading_zeros(a2))


def _without_leading_zeros(p: Any) -> Any:
    coefficients = fixed(np.atleast_1d(as_array(p)))
    return coefficients[known_int((coefficients != 0).argmax()) :]


@implements(np.poly)
def poly(seq_of_zeros: Any) -> Any:
    roots = fixed(seq_of_zeros)
    if roots.ndim != 1 or roots.dtype.kind == "c":
        raise unsupported("`poly` of a matrix or of complex roots")
    coefficients = ones(1, inexact(roots.dtype))
    for root in roots:
        coefficients = convolve(coefficients, as_array([1, -root], coefficients.dtype))
    return coefficients


@implements(np.roots)
def roots(p: Any) -> Any:
    coefficients = _without_leading_zeros(fixed(p, inexact(operand(p).dtype)))
    if len(coefficients) < 2 or coefficients[-1] == 0:
        raise unsupported("`roots` of a constant, or of a polynomial with a root at zero")
    companion = eye(len(coefficients) - 1, k=-1, dtype=coefficients.dtype)
    companion[0] = -coefficients[1:] / coefficients[0]
    values: Any = np.linalg.eigvals(companion)
    return values.real if values.dtype.kind == "c" and is_real(companion, values) else values


def polyvalnd(pts: Any, c: Any) -> Any:
    for k, x in enumerate(pts):
        c = polyval_ascending(x, c, tensor=k == 0)
    return c


if hasattr(polynomial, "polyvalnd"):  # from NumPy 2.5
    implements(polynomial.polyvalnd)(polyvalnd)
implements(polynomial.polyval2d)(lambda x, y, c: polyvalnd((x, y), c))
implements(polynomial.polygrid2d)(lambda x, y, c: polyval_ascending(y, polyval_ascending(x, c)))


# Each family's recurrence: the polynomial of degree n + 1, from those of degrees n and n - 1.
RECURRENCES: dict[str, Callable[[int, Any, Any, Any], Any]] = {
    "chebyshev.chebval": lambda n, x, p, q: (2 if n else 1) * x * p - q,
    "legendre.legval": lambda n, x, p, q: ((2 * n + 1) * x * p - n * q) / (n + 1),
    "hermite.hermval": lambda n, x, p, q: 2 * (x * p - n * q),
    "hermite_e.hermeval": lambda n, x, p, q: x * p - n * q,
    "laguerre.lagval": lambda n, x, p, q: ((2 * n + 1 - x) * p - n * q) / (n + 1),
}


def basis(family: str, x: Any, degree: int) -> list[Any]:
    """The polynomials of a family at `x`, up to `degree`."""
    values = [0, ones_like(x)[()]]
    for n in range(degree):
        values.append(RECURRENCES[family](n, x, values[-1], values[-2]))
    return values[1:]


def _series(family: str, x: Any, c: Any) -> Any:
    coefficients = fixed(np.atleast_1d(as_array(c)), inexact(operand(c).dtype))
    at = as_array(x, inexact(promoted(operand(x), coefficients)))
    terms = zip(
        coefficients[(..., *[None] * at.ndim)],
        basis(family, at, len(coefficients) - 1),
        strict=True,
    )
    return unwrapped(operand(sum(coefficient * value for coefficient, value in terms)))


for _family in RECURRENCES:
    implements(attrgetter(_family)(np.polynomial))(partial(_series, _family))


def evaluator(polynomial: Any, read: Callable[[Any, str], Any]) -> Callable[..., Any] | None:
    """What to call in place of a `poly1d`, or of a series such as `Polynomial` or `Chebyshev`."""
    kind = type(polynomial)
    if kind is not np.poly1d and getattr(np.polynomial, kind.__name__, None) is not kind:
        return None

    def evaluate(x: Any, /) -> Any:
        if callable(x):  # another polynomial
            raise unsupported("composing polynomials", "Compose them outside the function.")
        if kind is np.poly1d:
            return FUNCTIONS[np.polyval](read(polynomial, "coeffs"), x)
        (a, b), (low, high) = read(polynomial, "domain"), read(polynomial, "window")
        mapped = (b * low - a * high) / (b - a) + (high - low) / (b - a) * operand(x)
        return FUNCTIONS[kind._val](mapped, read(polynomial, "coef"))

    return evaluate
