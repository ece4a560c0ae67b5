"""The densities and distribution functions of `scipy.stats`, and its sample moments."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special, stats
from scipy.special import betaln, xlog1py, xlogy

import pyad
from pyad.library.scipy.densities import (
    beta_density,
    gamma_density,
    log_beta_density,
    log_gamma_density,
)
from pyad.polyfills import EPSILON, CannotPolyfill, Floats, Function, Reals

__all__ = ["kurtosis", "skew", "zscore"]

_SINGULAR = 1e6 * EPSILON
"""The share of the largest eigenvalue under which SciPy takes one for zero."""
_LOG_2_PI = math.log(2 * math.pi)


class Family(NamedTuple):
    """Formulas in the standardised variable and the shape parameters, good inside the support."""

    support: tuple[float, float]
    log_density: Function
    cdf: Function | None = None
    sf: Function | None = None
    accepts: Function | None = None
    """Whether the shape parameters are valid. By default, they must be positive."""
    density: Function | None = None
    """Where the exponential of `log_density` would lose the derivative at a zero."""


def _exponential(
    log_density: Function, hazard: Function, density: Function | None = None
) -> Family:
    """A family on the positive numbers, from its cumulative hazard."""
    cdf, sf = lambda *z: -np.expm1(-hazard(*z)), lambda *z: np.exp(-hazard(*z))
    return Family(_POSITIVE, log_density, cdf, sf, density=density)


def _symmetric(log_density: Function, cdf: Function | None) -> Family:
    return Family(_REAL, log_density, cdf, cdf and (lambda z, *shapes: cdf(-z, *shapes)))


def _normal(z: Floats) -> Floats:
    return -(z * z + _LOG_2_PI) / 2


def _student(z: Floats, n: Floats) -> Floats:
    finite = -betaln(0.5, n / 2) - np.log(n) / 2 - (n + 1) / 2 * np.log1p(z * z / n)
    return np.where(n == np.inf, _normal(z), finite)


def _weibull(z: Floats, c: Floats) -> Floats:
    decay = np.exp(-(z**c))
    return np.where(decay == 0, 0, c * z ** (c - 1) * decay)


def _is_probability(*shapes: Floats) -> NDArray[np.bool_]:
    return (shapes[0] >= 0) & (shapes[-1] >= 0) & (shapes[-1] <= 1)


_REAL, _POSITIVE, _UNIT = (-np.inf, np.inf), (0.0, np.inf), (0.0, 1.0)
_FAMILIES = {
    "norm": _symmetric(_normal, special.ndtr),
    "t": _symmetric(_student, None),
    "cauchy": _symmetric(
        lambda z: -math.log(math.pi) - 2 * np.log(np.hypot(1.0, z)),
        lambda z: np.arctan2(1.0, -z) / np.pi,
    ),
    "logistic": _symmetric(lambda z: special.log_expit(z) + special.log_expit(-z), special.expit),
    "laplace": _symmetric(
        lambda z: -np.abs(z) - math.log(2),
        lambda z: np.where(z < 0, np.exp(z) / 2, 1 - np.exp(-z) / 2),
    ),
    "gumbel_r": Family(
        _REAL,
        lambda z: -z - np.exp(-z),
        lambda z: np.exp(-np.exp(-z)),
        lambda z: -np.expm1(-np.exp(-z)),
    ),
    "expon": _exponential(lambda z: -z, lambda z: z),
    "rayleigh": _exponential(
        lambda z: np.log(z) - z * z / 2, lambda z: z * z / 2, lambda z: z * np.exp(-z * z / 2)
    ),
    "weibull_min": _exponential(
        lambda z, c: np.log(c) + xlogy(c - 1, z) - z**c, lambda z, c: z**c, _weibull
    ),
    "gompertz": _exponential(
        lambda z, c: np.log(c) + z - c * np.expm1(z), lambda z, c: c * np.expm1(z)
    ),
    "halfnorm": Family(
        _POSITIVE,
        lambda z: math.log(2) + _normal(z),
        lambda z: special.erf(z / math.sqrt(2)),
        lambda z: 2 * special.ndtr(-z),
    ),
    "lognorm": Family(
        (math.ulp(0), np.inf),
        lambda z, s: _normal(np.log(z) / s) - np.log(z) - np.log(s),
        lambda z, s: special.ndtr(np.log(z) / s),
        lambda z, s: special.ndtr(-np.log(z) / s),
    ),
    "gamma": Family(
        _POSITIVE,
        lambda z, a: log_gamma_density(a, z),
        lambda z, a: special.gammainc(a, z),
        lambda z, a: special.gammaincc(a, z),
        density=lambda z, a: gamma_density(a, z),
    ),
    "chi2": Family(
        _POSITIVE,
        lambda z, n: log_gamma_density(n / 2, z / 2) - math.log(2),
        lambda z, n: special.gammainc(n / 2, z / 2),
        lambda z, n: special.gammaincc(n / 2, z / 2),
        density=lambda z, n: gamma_density(n / 2, z / 2) / 2,
    ),
    "invgamma": Family(
        (math.ulp(0), np.inf), lambda z, a: log_gamma_density(a, 1 / z) - 2 * np.log(z)
    ),
    "uniform": Family(_UNIT, lambda z: 0 * z, lambda z: z, lambda z: 1 - z),
    "beta": Family(
        _UNIT,
        lambda z, a, b: log_beta_density(a, b, z),
        lambda z, a, b: special.betainc(a, b, z),
        lambda z, a, b: special.betaincc(a, b, z),
        density=lambda z, a, b: beta_density(a, b, z),
    ),
    "poisson": Family(
        _POSITIVE,
        lambda k, mu: log_gamma_density(k + 1, mu),
        accepts=lambda mu: mu >= 0,
        density=lambda k, mu: gamma_density(k + 1, mu),
    ),
    "bernoulli": Family(
        _UNIT,
        lambda k, p: xlogy(k, p) + xlog1py(1 - k, -p),
        accepts=_is_probability,
        density=lambda k, p: k * p + (1 - k) * (1 - p),
    ),
    "binom": Family(
        _POSITIVE,
        lambda k, n, p: np.where(k > n, -np.inf, log_beta_density(k + 1, n - k + 1, p, n + 1)),
        accepts=lambda n, p: _is_probability(n, p) & (n == np.floor(n)),
        density=lambda k, n, p: np.where(k > n, 0, beta_density(k + 1, n - k + 1, p, n + 1)),
    ),
    "nbinom": Family(
        _POSITIVE,
        lambda k, n, p: log_beta_density(n, k + 1, p, n + k) + np.log(p),
        accepts=lambda n, p: (n > 0) & (p > 0) & (p <= 1),
        density=lambda k, n, p: beta_density(n, k + 1, p, n + k) * p,
    ),
}
_SHAPES = {n: tuple((getattr(stats, n).shapes or "").replace(",", " ").split()) for n in _FAMILIES}
_DISCRETE = tuple(n for n in _FAMILIES if isinstance(getattr(stats, n), stats.rv_discrete))
_METHODS = ("pdf", "logpdf", "pmf", "logpmf", "cdf", "sf")
# SciPy's own functions for these take the parameters last, as a frozen distribution passes them.
_PASSED_ON = ("logcdf", "logsf", "ppf", "isf", "mean", "median", "std", "var")


def polyfill_for_method(owner: object, method: str) -> Function | None:
    """For a method of a distribution, frozen or not. Calling a distribution freezes it."""
    if owner is stats.multivariate_normal:
        if method in ("pdf", "logpdf"):
            return partial(_joint_normal, method)
        return partial(Frozen, "multivariate_normal") if method == "__call__" else None
    distribution = getattr(owner, "dist", owner)
    name = getattr(distribution, "name", None)
    if name not in _FAMILIES or type(distribution) is not type(getattr(stats, name)):
        return None
    if distribution is not owner:
        return partial(_of_frozen, method, owner) if method in _METHODS else None
    if method == "__call__":
        return partial(Frozen, name)
    return partial(_evaluate, name, method) if method in _METHODS else None


class Frozen:
    """A distribution with its parameters."""

    def __init__(self, name: str, /, *args: Any, **kwds: Any) -> None:
        self.name, self.args, self.kwds = name, args, kwds

    def __getattr__(self, method: str) -> Function:
        if method not in _METHODS + _PASSED_ON:
            raise AttributeError(method)
        if self.name == "multivariate_normal":
            if method not in ("pdf", "logpdf"):
                raise AttributeError(method)
            return lambda x: _joint_normal(method, x, *self.args, **self.kwds)
        return lambda *args, **kwds: getattr(getattr(stats, self.name), method)(
            *args, *self.args, **kwds, **self.kwds
        )


def _of_frozen(method: str, frozen: Any, x: Reals) -> Reals:
    return _evaluate(frozen.dist.name, method, x, *frozen.args, **frozen.kwds)


def _evaluate(name: str, method: str, /, *args: Reals, **kwds: Reals) -> Reals:
    family, is_discrete = _FAMILIES[name], name in _DISCRETE
    names = ("k", *_SHAPES[name], "loc") if is_discrete else ("x", *_SHAPES[name], "loc", "scale")
    given = {"loc": 0.0, "scale": 1.0, **dict(zip(names, args, strict=False)), **kwds}
    if len(args) > len(names) or set(given) != {*names, "scale"}:
        raise TypeError(f"`{name}.{method}` takes {', '.join(names)}")
    x, *shapes, loc, scale = (np.asarray(given[n], float) for n in dict.fromkeys([*names, "scale"]))
    z, (low, high) = (x - loc) / scale, family.support
    is_beyond = (z < low) | (z > high) | np.isinf(z) | (is_discrete & (z > np.floor(z)))
    if method in ("cdf", "sf"):
        formula = getattr(family, method)
        if formula is None:
            raise CannotPolyfill(f"`{name}.{method}` of differentiated data")
        # A number stays one, as a nested derivative needs of a special function's parameter.
        parameters = [np.float64(given[n]) for n in _SHAPES[name]]
        before = 0.0 if method == "cdf" else 1.0
        value = np.where(z > 0, 1 - before, before)
        value = np.where(is_beyond, value, formula(z, *parameters))
    elif family.density and not method.startswith("log"):
        value = np.where(is_beyond, 0, family.density(z, *shapes) / scale)
    else:
        value = np.where(is_beyond, -np.inf, family.log_density(z, *shapes) - np.log(scale))
        value = value if method.startswith("log") else np.exp(value)
    is_valid = scale > 0
    for condition in [family.accepts(*shapes)] if family.accepts else [s > 0 for s in shapes]:
        is_valid = is_valid & condition
    return np.where(is_valid, value, np.nan)[()]


def _joint_normal(
    method: str,
    x: ArrayLike,
    mean: Floats | None = None,
    cov: ArrayLike = 1,
    allow_singular: bool = False,
    seed: object = None,
) -> Reals:
    cov, x = np.asarray(cov, float), np.asarray(x, float)
    n = np.size(mean) if mean is not None else len(cov) if cov.ndim == 2 else 1
    cov = cov if cov.ndim == 2 else cov * np.eye(n)
    if allow_singular:
        spectrum = np.linalg.eigvalsh(pyad.stop_gradient(cov))
        if spectrum[0] <= _SINGULAR * spectrum[-1]:  # The density jumps with the rank.
            raise CannotPolyfill("`scipy.stats.multivariate_normal` with a singular covariance")
    factor = np.linalg.cholesky(cov)
    offsets = (x[..., None] if n == 1 and x.ndim < 2 else x) - (0.0 if mean is None else mean)
    whitened = offsets @ np.linalg.inv(factor).T
    log_density = -((whitened**2).sum(axis=-1) + n * _LOG_2_PI) / 2 - np.log(np.diag(factor)).sum()
    return np.squeeze(log_density if method == "logpdf" else np.exp(log_density))[()]


def zscore(a: ArrayLike, axis: int | None = 0, ddof: int = 0) -> Floats:
    a = np.asarray(a)
    mean, spread = a.mean(axis, keepdims=True), a.std(axis, ddof=ddof, keepdims=True)
    is_constant = spread <= np.finfo(spread.dtype).eps * abs(mean)
    return (a - mean) / np.where(is_constant, np.nan, spread)


def skew(a: ArrayLike, axis: int | None = 0) -> Reals:
    return (zscore(a, axis) ** 3).mean(axis)


def kurtosis(a: ArrayLike, axis: int | None = 0, fisher: bool = True) -> Reals:
    return (zscore(a, axis) ** 4).mean(axis) - (3 if fisher else 0)
