"""The averages and spreads of `statistics`, in floating point."""

import math
from collections.abc import Iterable
from statistics import StatisticsError

import numpy as np

from pyad.polyfills import Floats

__all__ = [
    "correlation",
    "covariance",
    "fmean",
    "geometric_mean",
    "harmonic_mean",
    "mean",
    "pstdev",
    "pvariance",
    "stdev",
    "variance",
]


def _sample(data: Iterable[float], least: int = 1) -> Floats:
    values = np.array(data if isinstance(data, list | np.ndarray) else list(data), float)
    if len(values) < least:
        raise StatisticsError(f"at least {least} data points are needed")
    return values


def mean(data: Iterable[float]) -> float:
    return fmean(data)


def fmean(data: Iterable[float], weights: Iterable[float] | None = None) -> float:
    return float(np.average(_sample(data), weights=None if weights is None else _sample(weights)))


def geometric_mean(data: Iterable[float]) -> float:
    values = _sample(data)
    if (values <= 0).any():
        raise StatisticsError("the data must be positive")
    return math.exp(np.log(values).mean())


def harmonic_mean(data: Iterable[float], weights: Iterable[float] | None = None) -> float:
    values = _sample(data)
    if (values < 0).any():
        raise StatisticsError("harmonic mean does not support negative values")
    # Relative to the smallest value, so that it may be zero.
    least = np.argmin(values)
    is_least = (np.arange(len(values)) == least) | (values == 0)
    return float(values[least]) / fmean(np.where(is_least, 1, values[least] / values), weights)


def variance(data: Iterable[float], xbar: float | None = None) -> float:
    return _spread(_sample(data, 2), xbar, 1)


def pvariance(data: Iterable[float], mu: float | None = None) -> float:
    return _spread(_sample(data), mu, 0)


def stdev(data: Iterable[float], xbar: float | None = None) -> float:
    return math.sqrt(variance(data, xbar))


def pstdev(data: Iterable[float], mu: float | None = None) -> float:
    return math.sqrt(pvariance(data, mu))


def _centred(values: Floats) -> Floats:
    """The deviations from the mean. As in exact arithmetic, those of equal values are zero."""
    rough = values - values.mean()
    return rough - rough.mean()


def _spread(values: Floats, centre: float | None, fitted: int) -> float:
    deviations = _centred(values) if centre is None else values - centre
    return float(deviations @ deviations) / (len(values) - fitted)


def covariance(x: Iterable[float], y: Iterable[float], /) -> float:
    return float(np.cov(_sample(x, 2), _sample(y, 2))[0, 1])


def correlation(x: Iterable[float], y: Iterable[float], /) -> float:
    spread = stdev(x) * stdev(y)
    if spread == 0:
        raise StatisticsError("at least one of the inputs is constant")
    return covariance(x, y) / spread
