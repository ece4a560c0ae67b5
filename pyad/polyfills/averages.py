"""The averages and spreads of `statistics`, in floating point."""

import math
from collections.abc import Iterable
from statistics import StatisticsError
from typing import Any

import numpy as np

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


def _sample(data: Iterable[Any], least: int = 1) -> Any:
    values = np.array(data if isinstance(data, list | np.ndarray) else list(data), float)
    if len(values) < least:
        raise StatisticsError(f"at least {least} data points are needed")
    return values


def mean(data: Iterable[Any]) -> Any:
    return fmean(data)


def fmean(data: Iterable[Any], weights: Iterable[Any] | None = None) -> Any:
    return float(np.average(_sample(data), weights=None if weights is None else _sample(weights)))


def geometric_mean(data: Iterable[Any]) -> Any:
    values = _sample(data)
    if (values <= 0).any():
        raise StatisticsError("the data must be positive")
    return math.exp(np.log(values).mean())


def harmonic_mean(data: Iterable[Any], weights: Iterable[Any] | None = None) -> Any:
    values = _sample(data)
    if (values < 0).any():
        raise StatisticsError("harmonic mean does not support negative values")
    # Relative to the smallest value, so that it may be zero.
    least = np.argmin(values)
    is_least = (np.arange(len(values)) == least) | (values == 0)
    return float(values[least]) / fmean(np.where(is_least, 1, values[least] / values), weights)


def variance(data: Iterable[Any], xbar: Any = None) -> Any:
    return _spread(_sample(data, 2), xbar, 1)


def pvariance(data: Iterable[Any], mu: Any = None) -> Any:
    return _spread(_sample(data), mu, 0)


def stdev(data: Iterable[Any], xbar: Any = None) -> Any:
    return math.sqrt(variance(data, xbar))


def pstdev(data: Iterable[Any], mu: Any = None) -> Any:
    return math.sqrt(pvariance(data, mu))


def _centred(values: Any) -> Any:
    """The deviations from the mean. As in exact arithmetic, those of equal values are zero."""
    rough = values - values.mean()
    return rough - rough.mean()


def _spread(values: Any, centre: Any, fitted: int) -> Any:
    deviations = _centred(values) if centre is None else values - centre
    return float(deviations @ deviations) / (len(values) - fitted)


def covariance(x: Iterable[Any], y: Iterable[Any], /) -> Any:
    return float(np.cov(_sample(x, 2), _sample(y, 2))[0, 1])


def correlation(x: Iterable[Any], y: Iterable[Any], /) -> Any:
    spread = stdev(x) * stdev(y)
    if spread == 0:
        raise StatisticsError("at least one of the inputs is constant")
    return covariance(x, y) / spread
