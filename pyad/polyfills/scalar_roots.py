"""Roots of a function of one number. Each search takes SciPy's steps, so it finds the same root."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import pyad
from pyad.polyfills import EPSILON, CannotPolyfill, Function, speculate
from pyad.polyfills.root_derivatives import as_root, with_arguments
from pyad.polyfills.searches import roots as by_scipy
from pyad.polyfills.searches.results import Found, PartlyFound

__all__ = ["bisect", "brentq", "newton", "root_scalar"]

_RTOL = 4 * EPSILON
_STALLED = "a search for a root that does not converge"


def brentq(
    f: Function,
    a: float,
    b: float,
    args: object = (),
    xtol: float = 2e-12,
    rtol: float = _RTOL,
    maxiter: int = 100,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    residual = with_arguments(f, args)
    if full_output:
        return by_scipy.in_bracket("brentq", residual, a, b, (), xtol, rtol, maxiter, True, disp)
    return _in_bracket(_brent, residual, a, b, xtol, rtol, maxiter)


def bisect(
    f: Function,
    a: float,
    b: float,
    args: object = (),
    xtol: float = 2e-12,
    rtol: float = _RTOL,
    maxiter: int = 100,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    residual = with_arguments(f, args)
    if full_output:
        return by_scipy.in_bracket("bisect", residual, a, b, (), xtol, rtol, maxiter, True, disp)
    return _in_bracket(_halve, residual, a, b, xtol, rtol, maxiter)


def newton(
    func: Function,
    x0: float,
    fprime: Function | None = None,
    args: Sequence[object] = (),
    tol: float = 1.48e-8,
    maxiter: int = 50,
    fprime2: Function | None = None,
    x1: float | None = None,
    rtol: float = 0.0,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    if np.ndim(x0) or np.iscomplexobj(x0) or full_output:
        options: dict[str, Any] = {"tol": tol, "maxiter": maxiter, "rtol": rtol, "disp": disp}
        options = options | {"fprime": fprime, "fprime2": fprime2, "full_output": full_output}
        return by_scipy.newton(func, x0, tuple(args), x1, **options)
    residual, start = with_arguments(func, tuple(args)), _held(x0)
    if fprime is None:
        if x1 is None:
            x1 = start * 1.0001 + (1e-4 if start >= 0 else -1e-4)
        x = _secant(_holding(residual), start, _held(x1), tol, rtol, maxiter)
    else:
        derivatives = [fprime] if fprime2 is None else [fprime, fprime2]
        slopes = [_holding(with_arguments(g, tuple(args))) for g in derivatives]
        x = _halley(_holding(residual), slopes, start, tol, rtol, maxiter)
    return as_root(residual, np.float64(x), tol + rtol * abs(x))


def root_scalar(
    f: Function,
    args: object = (),
    method: str | None = None,
    bracket: Any = None,
    fprime: Function | None = None,
    fprime2: Function | None = None,
    x0: Any = None,
    x1: float | None = None,
    **limits: Any,
) -> Found:
    if method is None and bracket is not None:
        method = "brentq"
    elif method is None:
        method = "halley" if fprime and fprime2 else "newton" if fprime or x1 is None else "secant"
    method, residual, token = method.lower(), with_arguments(f, args), speculate()
    limits = {name: limit for name, limit in limits.items() if limit is not None}
    needed = {"secant": [], "newton": [fprime], "halley": [fprime, fprime2]}
    is_plain = not (isinstance(fprime, bool) or isinstance(fprime2, bool) or np.iscomplexobj(x0))
    if not (token and is_plain and method in ("brentq", "bisect", *needed)) or "options" in limits:
        given = {"bracket": bracket, "fprime": fprime, "fprime2": fprime2, "x0": x0, "x1": x1}
        return by_scipy.root_scalar(f, args, method=method, **given, **limits)
    if method in needed:
        slopes = [
            with_arguments(g, args) if g else lambda x: pyad.gradient(residual, x)
            for g in needed[method]
        ]
        options: dict[str, Any] = dict(zip(("fprime", "fprime2"), slopes, strict=False))
        options = options | {name.replace("xtol", "tol"): limit for name, limit in limits.items()}
        root = newton(residual, x0, x1=x1, **options)
    else:
        root = (brentq if method == "brentq" else bisect)(residual, *bracket[:2], **limits)
    fields = {"root": root, "converged": True, "flag": "converged", "method": method}
    return PartlyFound(token, ("iterations", "function_calls"), **fields)


def _held(x: float) -> float:
    return pyad.stop_gradient(float(x))


def _holding(function: Function) -> Function:
    """`function` with no derivative, so that the reverse sweep skips the search."""
    return lambda x: _held(function(x))


def _in_bracket(
    search: Function, residual: Function, a: float, b: float, xtol: float, rtol: float, maxiter: int
) -> float:
    x = _search_bracket(search, residual, a, b, xtol, rtol, maxiter)
    return float(as_root(residual, np.float64(x), xtol + rtol * abs(x)))


def crossing(f: Function, a: float, b: float) -> float:
    """The root that `solve_ivp` finds for an event, with no derivative."""
    return _search_bracket(_brent, f, a, b, _RTOL, _RTOL, 100)


def _search_bracket(
    search: Function, residual: Function, a: float, b: float, xtol: float, rtol: float, maxiter: int
) -> float:
    f, ends, values = _holding(residual), np.array([_held(a), _held(b)]), np.zeros(2)
    for k in range(2):
        values[k] = f(float(ends[k]))
    if not np.sign(values).prod() <= 0:
        raise ValueError("f(a) and f(b) must have different signs")
    if values[0] == 0 or values[1] == 0:
        return ends[0] if values[0] == 0 else ends[1]
    return search(lambda x: np.float64(f(float(x))), *ends, *values, xtol, rtol, maxiter)


def _halve(
    f: Function, a: float, b: float, fa: float, fb: float, xtol: float, rtol: float, maxiter: int
) -> float:
    width = b - a
    for _ in range(maxiter):
        width = width / 2
        middle = a + width
        value = f(middle)
        if value == 0 or abs(width) < xtol + rtol * abs(middle):
            return middle
        if (value < 0) == (fa < 0):
            a = middle
    raise CannotPolyfill(_STALLED)


def _brent(
    f: Function,
    last: float,
    x: float,
    f_last: float,
    fx: float,
    xtol: float,
    rtol: float,
    maxiter: int,
) -> float:
    """The root lies between the best point `x` and `far`. `last` is the best point before `x`."""
    far, f_far, step, older_step = last, f_last, x - last, x - last
    for _ in range(maxiter):
        if (fx < 0) != (f_last < 0):
            far, f_far, step, older_step = last, f_last, x - last, x - last
        if abs(f_far) < abs(fx):
            last, x, far = x, far, x
            f_last, fx, f_far = fx, f_far, fx
        least, half = (xtol + rtol * abs(x)) / 2, (far - x) / 2
        if fx == 0 or abs(half) < least:
            return x
        to_last, to_far = (f_last - fx) / (last - x), (f_far - fx) / (far - x)
        if last == far:
            trial = -fx / to_last
        else:  # inverse quadratic interpolation
            trial = -fx * (f_far * to_far - f_last * to_last)
            trial = trial / (to_far * to_last * (f_far - f_last))
        is_gaining = abs(older_step) > least and abs(fx) < abs(f_last)
        if is_gaining and 2 * abs(trial) < min(abs(older_step), 3 * abs(half) - least):
            older_step, step = step, trial
        else:
            older_step, step = half, half
        last, f_last = x, fx
        x = x + (step if abs(step) > least else np.copysign(least, half))
        fx = f(x)
    raise CannotPolyfill(_STALLED)


def _secant(f: Function, last: float, x: float, tol: float, rtol: float, maxiter: int) -> float:
    f_last, fx = f(last), f(x)
    if abs(fx) < abs(f_last):
        last, x, f_last, fx = x, last, fx, f_last
    for _ in range(maxiter):
        if fx == f_last:
            break
        following = x - fx * (x - last) / (fx - f_last)
        if abs(following - x) <= tol + rtol * abs(x):
            return following
        last, f_last, x = x, fx, following
        fx = f(x)
    raise CannotPolyfill(_STALLED)


def _halley(
    f: Function, slopes: list[Function], x: float, tol: float, rtol: float, maxiter: int
) -> float:
    """Newton's method, with Halley's correction if `slopes` has the second derivative."""
    for _ in range(maxiter):
        value = f(x)
        if value == 0:
            return x
        slope = slopes[0](x)
        if slope == 0:
            break
        step = value / slope
        if len(slopes) > 1:
            correction = step * slopes[1](x) / slope / 2
            if abs(correction) < 1:
                step = step / (1 - correction)
        if abs(step) <= tol + rtol * abs(x):
            return x - step
        x = x - step
    raise CannotPolyfill(_STALLED)
