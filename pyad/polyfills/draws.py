"""Random draws whose location, scale or population is differentiated.

Each takes the generator's own method as `draw`, and calls it with standard parameters. NumPy and
Python transform such a draw in the same way, so the numbers and the generator's state are theirs.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import pyad
from pyad.polyfills import Floats, Function, Reals

Size = int | tuple[int, ...] | None


def _size(size: Size, *parameters: Reals) -> Size:
    return np.broadcast_shapes(*map(np.shape, parameters)) or None if size is None else size


def _like(standard: Reals, parameter: Reals) -> Reals:
    values = np.broadcast_to(np.asarray(parameter, float), np.shape(standard))
    return values if values.ndim else float(values)


def _unit(scale: Reals) -> float:
    """1, or -1 for a negative scale, so that the generator itself raises its error."""
    return -1.0 if (np.asarray(scale) < 0).any() else 1.0


def _located(draw: Function, loc: Reals = 0.0, scale: Reals = 1.0, size: Size = None) -> Reals:
    standard = draw(0.0, _unit(scale), _size(size, loc, scale))
    return _like(standard, loc) + _like(standard, scale) * standard


def _scaled(draw: Function, scale: Reals = 1.0, size: Size = None) -> Reals:
    standard = draw(_unit(scale), _size(size, scale))
    return _like(standard, scale) * standard


def _uniform(draw: Function, low: Reals = 0.0, high: Reals = 1.0, size: Size = None) -> Reals:
    standard = abs(draw(0.0, _unit(np.subtract(high, low)), _size(size, low, high)))
    return _like(standard, low) + (_like(standard, high) - _like(standard, low)) * standard


def _lognormal(draw: Function, mean: Reals = 0.0, sigma: Reals = 1.0, size: Size = None) -> Reals:
    standard = draw(0.0, _unit(sigma), _size(size, mean, sigma))
    return np.exp(_like(standard, mean)) * standard ** _like(standard, sigma)


def _gamma(draw: Function, shape: Reals, scale: Reals = 1.0, size: Size = None) -> Reals:
    standard = draw(shape, _unit(scale), _size(size, shape, scale))
    return _like(standard, scale) * standard


def _correlated(
    draw: Function, mean: Floats, cov: Floats, size: Size = None, *, method: str = "svd"
) -> Floats:
    standard, cov = draw(np.zeros(len(mean)), np.eye(len(mean)), size), np.asarray(cov, float)
    factor = np.linalg.cholesky(cov) if method == "cholesky" else _principal_factor(cov, method)
    return np.asarray(mean, float) + standard @ factor.T


def _principal_axes(cov: Floats, method: str) -> tuple[Floats, Floats]:
    variances, axes = np.linalg.eigh(cov) if method == "eigh" else np.linalg.svd(cov)[1::-1]
    return np.sqrt(np.abs(variances)), axes


def _principal_factor(cov: Floats, method: str) -> Floats:
    """The principal axes, each scaled by its deviation."""
    deviations, axes = _principal_axes(pyad.stop_gradient(cov), method)
    rows, columns = deviations[:, None], deviations
    is_tied = abs(rows - columns) <= 1e-8 * (rows + columns)
    if is_tied.sum() == len(cov):
        deviations, axes = _principal_axes(cov, method)
        return axes * deviations
    # Axes of equal variance have no derivative, so the factor stays symmetric among them. Each
    # chord step towards `factor @ factor.T == target`, with the other columns orthogonal, changes
    # no value and makes one more order of derivative right.
    cov = np.tril(cov) + np.tril(cov, -1).T if method == "eigh" else (cov + cov.T) / 2
    factor = np.diag(deviations)
    target = factor * factor + axes.T @ (cov - pyad.stop_gradient(cov)) @ axes
    for _ in range(4):
        misfit = target - factor @ factor.T
        apart = (columns * misfit + rows * (factor.T @ factor)) / (columns - rows)
        step = np.where(is_tied, misfit, apart) / (rows + columns)
        factor = factor + np.where(rows + columns > 0, step, 0)
    return axes @ factor


def _choice(draw: Function, a: Any, *args: Any, **options: Any) -> Any:
    axis = args[3] if len(args) > 3 else options.get("axis", 0)
    if not np.ndim(a):
        return draw(a, *args, **options)
    return np.take(a, draw(np.shape(a)[axis], *args, **options), axis)


def _permutation(draw: Function, x: ArrayLike, axis: int = 0) -> Any:
    return np.take(x, draw(np.shape(x)[axis]), axis)


OF_NUMPY: dict[str, Function] = {
    **dict.fromkeys(["normal", "laplace", "logistic", "gumbel"], _located),
    **dict.fromkeys(["exponential", "rayleigh"], _scaled),
    "uniform": _uniform,
    "lognormal": _lognormal,
    "gamma": _gamma,
    "multivariate_normal": _correlated,
    "choice": _choice,
    "permutation": _permutation,
}


def _gauss(draw: Function, mu: float = 0.0, sigma: float = 1.0) -> float:
    return mu + draw(0.0, 1.0) * sigma


OF_PYTHON: dict[str, Function] = {
    "gauss": _gauss,
    "normalvariate": _gauss,
    "uniform": lambda draw, a, b: a + (b - a) * draw(0.0, 1.0),
    "expovariate": lambda draw, lambd: draw(1.0) / lambd,
}
