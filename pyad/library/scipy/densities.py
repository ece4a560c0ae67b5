"""The gamma and beta densities, which also give the Poisson and binomial probabilities.

The exponential of a logarithm has no derivative at the edge of the support, and near it only a
cancelling one. So there a low power of `x` stays outside the exponential.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.special import betaln, gammaln, xlog1py, xlogy

from pyad.library.base.series import stirling_error

_LOW_POWER = 8
_LARGE_SHAPE = 100


def _log_ratio(x: Any, peak: Any, offset: Any) -> Any:
    """`log(x / peak)`, given `offset = x - peak`."""
    is_above = offset > 0
    size = np.log1p(np.where(is_above, offset, -offset) / np.where(is_above, peak, x))
    return np.where(is_above, size, -size)


def log_gamma_density(a: Any, x: Any) -> Any:
    # For a large shape, the plain terms are far larger than their sum.
    deviance = a * _log_ratio(x, a, x - a) - (x - a)
    central = deviance + (np.log(a / (2 * math.pi)) / 2 - stirling_error(a)) - np.log(x)
    return np.where((a > _LARGE_SHAPE) & (x > 0), central, xlogy(a - 1, x) - x - gammaln(a))


def gamma_density(a: Any, x: Any) -> Any:
    is_edge = (x < 1) & (a < _LOW_POWER)
    logarithm = np.where(is_edge, -x - gammaln(a), log_gamma_density(a, x))
    return np.power(x, np.where(is_edge, a - 1, 0)) * np.exp(logarithm)


def log_beta_density(a: Any, b: Any, x: Any, divisor: Any = 1.0) -> Any:
    """The logarithm of the density over `divisor`, which is exact where that ratio is 1."""
    return _log_beta_density(a, b, x, divisor, -betaln(a, b) - np.log(divisor))


def _log_beta_density(a: Any, b: Any, x: Any, divisor: Any, constant: Any) -> Any:
    n, y = a + b, 1 - x
    offset = b * x - a * y
    deviance = a * _log_ratio(n * x, a, offset) + b * _log_ratio(n * y, b, -offset)
    errors = stirling_error(n) - stirling_error(a) - stirling_error(b)
    central = deviance + errors + np.log(np.sqrt(a / n * b / (2 * math.pi)) / (x * y * divisor))
    is_central = (a > _LARGE_SHAPE) & (b > _LARGE_SHAPE) & (x > 0) & (x < 1)
    return np.where(is_central, central, constant + xlogy(a - 1, x) + xlog1py(b - 1, -x))


def beta_density(a: Any, b: Any, x: Any, divisor: Any = 1.0) -> Any:
    """The density over `divisor`."""
    constant, is_left = -betaln(a, b) - np.log(divisor), x < 0.5
    near, power = np.where(is_left, x, 1 - x), np.where(is_left, a, b) - 1
    outer = constant + (np.where(is_left, b, a) - 1) * np.log1p(-near)
    is_edge = power < _LOW_POWER
    logarithm = np.where(is_edge, outer, _log_beta_density(a, b, x, divisor, constant))
    return np.power(near, np.where(is_edge, power, 0)) * np.exp(logarithm)
