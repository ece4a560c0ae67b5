"""Polynomials. Coefficients have the highest power first, but for those of `numpy.polynomial`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from pyad.library.base.elementwise import stop_gradient, times_partial
from pyad.library.base.operands import (
    SEQUENCES,
    as_array,
    as_static,
    inexact,
    known_int,
    known_ints,
    operand,
    promoted,
    unwrapped,
    usually_all,
)
from pyad.library.base.source import follow_source
from pyad.library.numpy.convolution import convolve
from pyad.library.numpy.creation import counting, ones, ones_like, zeros, zeros_like
from pyad.library.numpy.diagonals import eye
from pyad.library.numpy.trimming import shortened, trimmed, untrimmed, vector, with_all_derivatives
from pyad.tracing.registry import FUNCTIONS, implements
from pyad.tracing.trace import unsupported


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    at = unwrapped(as_array(x))
    value = zeros_like(at)
    for coefficient in untrimmed(as_static(p)):
        value = value * at + coefficient
    return value


def _rising(x: Any, c: Any, tensor: bool) -> tuple[Any, Any]:
    """The points and the coefficients of a series, so that they broadcast together."""
    coefficients = untrimmed(vector(c)[::-1])[::-1]
    coefficients = as_array(coefficients, inexact(coefficients.dtype))
    at = as_array(x) if isinstance(x, SEQUENCES) else operand(x)
    return at, coefficients[(..., *[None] * len(at.dims))] if tensor else coefficients


@implements(polynomial.polyval)
def polyval_ascending(x: Any, c: Any, tensor: bool = True) -> Any:
    at, coefficients = _rising(x, c, tensor)
    value = coefficients[-1] + at * 0
    for coefficient in coefficients[-2::-1]:
        value = coefficient + value * at
    return value


def _termwise(ufunc: np.ufunc, a1: Any, a2: Any) -> Any:
    def combine(*pair: Any) -> Any:
        return ufunc(*(np.pad(a, (max(map(len, pair)) - len(a), 0)) for a in pair))

    return with_all_derivatives(combine, a1, a2)


implements(np.polyadd)(lambda a1, a2: _termwise(np.add, a1, a2))
implements(np.polysub)(lambda a1, a2: _termwise(np.subtract, a1, a2))


def _order(m: Any) -> int:
    if (order := known_int(int(m))) < 0:
        raise ValueError("An order or a degree must not be negative.")
    return order


@implements(np.polyder)
def polyder(p: Any, m: Any = 1) -> Any:
    def differentiate(coefficients: Any) -> Any:
        for _ in range(_order(m)):
            coefficients = coefficients[:-1] * counting(len(coefficients))[:0:-1]
        return coefficients

    return with_all_derivatives(differentiate, p)


@implements(np.polyint)
def polyint(p: Any, m: Any = 1, k: Any = None) -> Any:
    starts = zeros(1) if k is None else as_static(k).ravel()
    if len(starts) != 1 and len(starts) < m:
        raise ValueError("k must be a scalar or a rank-1 array of length 1 or >m.")

    def integrate(coefficients: Any) -> Any:
        for j in range(_order(m)):
            integral = coefficients / (counting(len(coefficients))[::-1] + 1)
            coefficients = np.append(integral, starts[j % len(starts)])
        return coefficients

    return with_all_derivatives(integrate, p)


def _factor(p: Any) -> Any:
    """`p` trimmed. A zero that is written out in a list has no derivative to keep."""
    while isinstance(p, (list, tuple)) and len(p) > 1 and type(p[0]) in (int, float) and not p[0]:
        p = p[1:]
    return trimmed(p)


@implements(np.polymul)
def polymul(a1: Any, a2: Any) -> Any:
    return with_all_derivatives(convolve, _factor(a1), _factor(a2))


def _long_division(top: Any, bottom: Any) -> tuple[Any, Any]:
    """The quotient, and what is left in the place of each coefficient of `top`."""
    rest, count = top.astype(promoted(top, bottom)), max(len(top) - len(bottom) + 1, 0)
    quotient, scale = zeros(max(count, 1), rest.dtype), 1.0 / bottom[0]
    for k in range(count):
        quotient[k] = scale * rest[k]
        rest[k : k + len(bottom)] -= quotient[k] * bottom
    return quotient, rest


@implements(np.polydiv)
def polydiv(u: Any, v: Any) -> Any:
    bottom = vector(v) + 0.0
    quotient = with_all_derivatives(lambda top: _long_division(top + 0.0, bottom)[0], u)
    rest = _long_division(untrimmed(vector(u)) + 0.0, bottom)[1]
    length = min(len(rest), len(vector(u)))
    while length > 1 and np.allclose(rest[-length], 0, rtol=1e-14):
        length -= 1
    # The terms that the division has cancelled are zero for any input. Smaller ones are just here.
    rest = rest[-max(length, len(bottom) - 1) :]
    rest[:-length] -= stop_gradient(rest[:-length])
    return quotient, shortened(rest, length)


def _fit(x: Any, y: Any, degrees: Any, rcond: Any, w: Any) -> tuple[Any, ...]:
    """The coefficients of those powers, and the rest of a `full` result."""
    points, values = as_static(x) + 0.0, as_static(y) + 0.0
    weights = ones_like(points.real) if w is None else as_static(w) + 0.0
    is_paired = points.shape == weights.shape == values.shape[:1] and values.ndim <= 2
    if points.ndim != 1 or not points.size or not is_paired:
        raise TypeError("expected 1-D x and w, and 1-D or 2-D y, of one length that is not zero")
    column = (..., *[None] * (values.ndim - 1))
    terms = np.vander(points, max(degrees) + 1, increasing=True)[:, degrees] * weights[:, None]
    scale = np.linalg.norm(terms, axis=0)
    scale = np.where(scale == 0, 1, scale)
    rcond = len(points) * np.finfo(points.dtype).eps if rcond is None else rcond
    scaled, *report = np.linalg.lstsq(terms / scale, values * weights[column], rcond)
    return scaled / scale[column], *report, rcond


@implements(polynomial.polyfit)
def polyfit_ascending(
    x: Any, y: Any, deg: Any, rcond: Any = None, full: Any = False, w: Any = None
) -> Any:
    degrees = sorted(map(_order, known_ints(deg)))
    degrees = degrees if np.ndim(deg) else list(range(degrees[0] + 1))
    found, *report = _fit(x, y, degrees, rcond, w)
    given = [as_static(data) for data in (x, y, w) if data is not None]
    coefficients = zeros((degrees[-1] + 1, *found.shape[1:]), inexact(promoted(*given)))
    coefficients[degrees] = found
    return (coefficients, report) if full else coefficients


@implements(np.poly)
def poly(seq_of_zeros: Any) -> Any:
    roots = vector(seq_of_zeros)
    if roots.ndim != 1 or roots.dtype.kind == "c":
        raise unsupported("`poly` of a matrix or of complex roots")
    coefficients = ones(1, inexact(roots.dtype))
    for root in roots:
        coefficients = convolve(coefficients, as_array([1, -root], coefficients.dtype))
    return coefficients if len(roots) else 1.0


def _companion_roots(coefficients: Any) -> Any:
    if len(coefficients) < 2:
        return zeros(0)
    companion = eye(len(coefficients) - 1, k=-1, dtype=coefficients.dtype)
    companion[0] = -coefficients[1:] / coefficients[0]
    values: Any = np.linalg.eigvals(companion)
    is_real = values.dtype.kind == "c" and companion.dtype.kind != "c" and not values.imag.any()
    return values.real if is_real else values


def _moving_with(coefficients: Any, roots: Any) -> Any:
    """`roots`, with derivatives up to the seventh from Newton steps whose values are zero."""
    slopes, moved = polyder(coefficients), roots
    for _ in range(3):
        residual = polyval(coefficients, moved)
        step = times_partial(residual - stop_gradient(residual), 1 / polyval(slopes, moved))
        moved = moved - step.astype(roots.dtype)
    return moved


@implements(np.roots)
def roots(p: Any) -> Any:
    full = untrimmed(vector(p))
    if full.ndim != 1:
        raise ValueError("Input must be a rank-1 array.")
    full = as_array(full, inexact(full.dtype))
    if len(full) < 2 or usually_all((full[0] != 0) & (full[-1] != 0), "no end coefficient is zero"):
        return _companion_roots(full)
    # NumPy drops the zeros at both ends, and adds a root at zero for each of the last ones.
    shorter = np.trim_zeros(stop_gradient(full), "f")
    shortest = np.trim_zeros(shorter, "b")
    return _moving_with(full, np.pad(_companion_roots(shortest), (0, len(shorter) - len(shortest))))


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


def _series(family: str, x: Any, c: Any, tensor: bool = True) -> Any:
    """Clenshaw's sum, which folds each highest term into the two below it."""
    (at, coefficients), step = _rising(x, c, tensor), RECURRENCES[family]
    at = as_array(at, promoted(at, coefficients))[()]
    low, high = coefficients[-2:] if len(coefficients) > 1 else (coefficients[0], 0)
    for n in range(len(coefficients) - 2, 0, -1):
        low, high = coefficients[n - 1] + step(n, 0, 0, high), low + step(n, at, high, 0)
    return low + step(0, at, high, 0)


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


follow_source(np.polyfit, polynomial.polygrid2d, polynomial.polyval2d)
if hasattr(polynomial, "polyvalnd"):  # from NumPy 2.5
    follow_source(polynomial.polyvalnd)
