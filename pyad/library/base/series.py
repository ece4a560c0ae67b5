"""Series, for where a closed formula or its derivative cancels. They take terms or tracers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

_SINC = [(-1) ** k / math.factorial(2 * k + 1) for k in range(10)]
_EXPREL = [1 / math.factorial(k + 1) for k in range(14)]
_STIRLING = [
    1 / 12,
    -1 / 360,
    1 / 1260,
    -1 / 1680,
    1 / 1188,
    -691 / 360360,
    1 / 156,
    -3617 / 122400,
]
_ODD_FACTORIALS = [float(math.prod(range(1, 2 * k + 2, 2))) for k in range(20)]


def horner(coefficients: Sequence[Any], x: Any) -> Any:
    """The polynomial with these coefficients, lowest order first."""
    value = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        value = value * x + coefficient
    return value


def sine_ratio(x: Any) -> Any:
    """`sin(x) / x`, for `abs(x) < 1`."""
    return horner(_SINC, x * x)


def expm1_ratio(x: Any) -> Any:
    """`expm1(x) / x`, for `abs(x) < 0.25`."""
    return horner(_EXPREL, x)


def stirling_error(x: Any) -> Any:
    """`lgamma(x) - ((x - 1/2) log(x) - x + log(2 pi) / 2)`, for `x >= 10`."""
    inverse = 1 / x
    return inverse * horner(_STIRLING, inverse * inverse)


def faddeeva_tail(u: Any) -> Any:
    """`u + 3 u**2 + 15 u**3 + ...`, where `u = 1 / (2 z**2)` and `abs(z) > 8`.

    Above the real axis, `wofz(z)` is `1j * (1 + tail) / (sqrt(pi) * z)`.
    """
    return u * horner(_ODD_FACTORIALS, u)


def hankel_log_slope(order: Any, u: Any) -> Any:
    """`-x f'(x) / f(x)` of `kve` at `u = 1 / x`, or of `ive` at `u = -1 / x`.

    It is from Hankel's expansion, for `x > 50 + order**2`.
    """
    term, total, weighted = 1, 1, 0
    for k in range(1, 15):
        term = term * ((4 * order * order - (2 * k - 1) ** 2) / (8 * k) * u)
        total, weighted = total + term, weighted + k * term
    return 0.5 + weighted / total
