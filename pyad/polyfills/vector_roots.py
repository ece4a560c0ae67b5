"""Roots of a system, by Powell's hybrid method with the rules that MINPACK gives it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import pyad
from pyad.polyfills import (
    EPSILON,
    CannotPolyfill,
    Floats,
    Function,
    speculate,
    speculate_that,
    speculation_failed,
)
from pyad.polyfills.root_derivatives import SUCCEEDS, as_root, with_arguments
from pyad.polyfills.searches import roots as by_scipy
from pyad.polyfills.searches.results import Found, PartlyFound

__all__ = ["fsolve", "root"]

_XTOL = 1.49012e-8
_CONVERGED = "The solution converged."
_OWN_OPTIONS = ("xtol", "maxfev", "factor")
_MINPACKS_FIELDS = ("nfev", "njev", "fjac", "r", "qtf")


class _Information(dict[str, Any]):
    """`fsolve`'s `infodict`. To use an entry that only MINPACK has makes SciPy search."""

    token: object

    def __missing__(self, key: str) -> Any:
        if key in _MINPACKS_FIELDS:
            speculation_failed(self.token)
        raise KeyError(key)


def fsolve(
    func: Function,
    x0: ArrayLike,
    args: object = (),
    fprime: Function | None = None,
    full_output: bool = False,
    **options: Any,
) -> Any:
    given, token, start = with_arguments(func, args), speculate(), np.array(x0, float).ravel()

    def residual(x: Floats) -> Floats:
        return np.array(given(x), float).ravel()

    if not token or any(name not in _OWN_OPTIONS for name in options):
        return by_scipy.fsolve(residual, start, args, fprime, full_output=full_output, **options)
    x = _solve(residual, fprime and with_arguments(fprime, args), start, token, **options)
    if not full_output:
        return x
    information = _Information(fvec=residual(x.copy()))
    information.token = token
    return x, information, 1, _CONVERGED


def root(
    fun: Function,
    x0: ArrayLike,
    args: object = (),
    method: str = "hybr",
    jac: Any = None,
    tol: float | None = None,
    callback: Function | None = None,
    options: dict[str, Any] | None = None,
) -> Found:
    method, token = method.lower(), speculate()
    if not token or method != "hybr" or any(name not in _OWN_OPTIONS for name in options or {}):
        return by_scipy.root(
            fun, x0, args, method, jac, tol=tol, callback=callback, options=options
        )
    func, fprime = fun, jac or None
    if jac and not callable(jac):  # `fun` gives both
        func, fprime = lambda *args: fun(*args)[0], lambda *args: fun(*args)[1]
    limits = {"xtol": _XTOL if tol is None else tol, **(options or {})}
    x, information, status, message = fsolve(func, x0, args, fprime, True, **limits)
    fields = {"success": True, "status": status, "message": message, "method": method}
    return PartlyFound(token, _MINPACKS_FIELDS, x=x, fun=information["fvec"], **fields)


def _solve(
    residual: Function,
    fprime: Function | None,
    start: Floats,
    token: object,
    xtol: float = _XTOL,
    maxfev: int = 0,
    factor: float = 100,
) -> Floats:
    def held(x: Floats) -> Floats:
        return pyad.stop_gradient(residual(x))

    def slopes(x: Floats, value: Floats) -> Floats:
        if fprime is None:
            return _differences(held, x, value)
        matrix = np.array(fprime(x), float)
        return pyad.stop_gradient(matrix).reshape(len(x), len(x))

    start = pyad.stop_gradient(start)
    x, has_ended = _search(held, slopes, start, xtol, maxfev or 200 * (len(start) + 1), factor)
    speculate_that(token, has_ended, SUCCEEDS)
    return as_root(residual, x, xtol * np.abs(x).max() + EPSILON * np.abs(start).max(), token)


def _differences(f: Function, x: Floats, value: Floats) -> Floats:
    slopes = np.zeros((len(x), len(x)))
    for k in range(len(x)):
        step = EPSILON**0.5 * (abs(x[k]) if x[k] != 0 else 1.0)
        moved = x.copy()
        moved[k] += step
        slopes[:, k] = (f(moved) - value) / step
    return slopes


def _search(
    f: Function, slopes_at: Function, x: Floats, xtol: float, steps: int, factor: float
) -> tuple[Floats, bool]:
    """Dogleg steps in a trust region, on a Jacobian that Broyden's update keeps up to date."""
    norm = np.linalg.norm
    value, slopes, scale = f(x.copy()), np.zeros((len(x), len(x))), np.zeros(len(x))
    if value.shape != x.shape:
        raise CannotPolyfill("a system with more or fewer equations than unknowns")
    radius: Any = np.float64(0)
    has_moved, failures, successes, slow_steps = False, 0, 0, 0
    for attempt in range(steps):
        if attempt == 0 or failures == 2:
            slopes[:] = slopes_at(x.copy(), value)
            columns = norm(slopes, axis=0)
            if has_moved:
                scale[:] = np.maximum(scale, columns)
            else:
                scale[:] = np.where(columns == 0, 1.0, columns)
                radius = factor * (norm(scale * x) if norm(x) != 0 else 1.0)
        step = _dogleg(slopes / scale, value, radius) / scale
        length, trial = norm(scale * step), f(x + step)
        if not has_moved:
            radius = min(radius, length)
        expected = value + slopes @ step
        gain = 1 - (norm(trial) / norm(value)) ** 2 if norm(trial) < norm(value) else -1.0
        promise = 1 - (norm(expected) / norm(value)) ** 2
        ratio = gain / promise if promise > 0 else 0.0
        if ratio < 0.1:
            failures, successes, radius = failures + 1, 0, radius / 2
        else:
            failures, successes = 0, successes + 1
            if abs(ratio - 1) <= 0.1:
                radius = 2 * length
            elif ratio >= 0.5 or successes > 1:
                radius = max(radius, 2 * length)
        if ratio >= 1e-4:
            x += step
            value[:], has_moved = trial, True
        if radius <= xtol * norm(scale * x) or norm(value) == 0:
            return x, True
        slow_steps = 0 if gain >= 1e-3 else slow_steps + 1
        if slow_steps == 10:
            return x, True  # Rounding may be all that is left, as `as_root` will tell.
        slopes += np.outer((trial - expected) / length, scale**2 * step / length)
    return x, False


def _dogleg(slopes: Floats, value: Floats, radius: float) -> Floats:
    """The step within `radius`, on the path through the steepest descent's best point."""
    step = -np.linalg.solve(slopes + EPSILON * np.eye(len(value)), value)
    if np.linalg.norm(step) > radius:
        gradient = value @ slopes
        direction = -gradient / max(np.linalg.norm(gradient), np.finfo(float).tiny)
        curvature = max(np.sum((slopes @ direction) ** 2), np.finfo(float).tiny)
        descent = np.linalg.norm(gradient) / curvature
        if descent >= radius:
            step[:] = radius * direction
        else:
            corner = descent * direction
            onward = (step - corner) / np.linalg.norm(step - corner)
            along = corner @ onward
            step[:] = corner + (np.sqrt(along**2 + radius**2 - descent**2) - along) * onward
    return step
