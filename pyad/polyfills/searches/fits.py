"""Least-squares fits that SciPy itself runs, on each call.

The derivative is that of the exact minimum. So it uses the cost's whole Hessian, and not the
Gauss-Newton part alone, which is right only where the residuals vanish.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pyad.library.implicit.minima import covariance, jacobian_at, minimum
from pyad.library.implicit.results import derived, judged, tolerances
from pyad.library.implicit.scipy_calls import Call, callback, covariance_operand, operand, run
from pyad.polyfills import CannotPolyfill, Floats, Function
from pyad.polyfills.root_derivatives import with_arguments
from pyad.polyfills.searches.results import Found, optional_callback
from pyad.support.convention import signature_of

__all__ = ["curve_fit", "least_squares", "leastsq"]

_UNBOUNDED = (-np.inf, np.inf)


def _cost(values: Floats, loss: Any = "linear", scale: float = 1.0) -> Any:
    z = np.square(np.ravel(values) / scale)
    if callable(loss):
        raise CannotPolyfill("a fit whose `loss` is a function")
    if loss == "soft_l1":
        z = 2 * (np.sqrt(1 + z) - 1)
    elif loss == "huber":
        z = np.where(z <= 1, z, 2 * np.sqrt(np.maximum(z, 1)) - 1)
    elif loss == "cauchy":
        z = np.log1p(z)
    elif loss == "arctan":
        z = np.arctan(z)
    return scale**2 * z.sum() / 2


def best_fit(
    name: str, residuals: Function, near: Floats, succeeded: Any, limits: Any = None, *loss: Any
) -> tuple[Floats, Floats]:
    """The exact parameters, and the residuals there."""
    root = minimum(lambda x: _cost(residuals(x), *loss), near, limits, **tolerances(succeeded))
    x = judged(name, root)
    return x, residuals(x.copy())


def _limits(bounds: Any, count: int) -> tuple[Floats, Floats] | None:
    if bounds is _UNBOUNDED:
        return None
    lower, upper = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    return np.zeros(count) + lower, np.zeros(count) + upper


def _with_operands(options: dict[str, Any], limits: Any) -> dict[str, Any]:
    """The options, with those that may be differentiated as operands."""
    if limits is not None:  # The trivial problem is unbounded, since "lm" takes no other.
        options = options | {"bounds": (operand(limits[0], -np.inf), operand(limits[1], np.inf))}
    return {name: operand(x, 1.0) if name == "f_scale" else x for name, x in options.items()}


def least_squares(
    fun: Function,
    x0: ArrayLike,
    jac: Any = "2-point",
    bounds: Any = _UNBOUNDED,
    method: str = "trf",
    *,
    args: tuple[object, ...] = (),
    kwargs: dict[str, Any] | None = None,
    **options: Any,
) -> Found:
    start, keywords = np.atleast_1d(np.array(x0, float)), kwargs or {}

    def residuals(x: Floats) -> Floats:
        return np.atleast_1d(np.array(fun(x, *args, **keywords), float))

    slopes = (lambda x: jac(x, *args, **keywords)) if callable(jac) else jac
    limits = _limits(bounds, len(start))
    loss, scale = options.get("loss", "linear"), options.get("f_scale", 1.0)
    options = _with_operands(options, limits) | {
        "jac": optional_callback(slopes, (), start),
        "method": method,
    }
    found = run(Call("least_squares", callback(residuals, start), operand(start), **options))
    x, values = best_fit(
        "least_squares", residuals, found["x"], found["success"], limits, loss, scale
    )
    exact = {"x": x, "fun": values, "cost": _cost(values, loss, scale)}
    if loss == "linear":  # any other rescales the Jacobian
        matrix = jacobian_at(residuals, x)
        exact |= {"jac": matrix, "grad": values @ matrix}
    return Found(derived("least_squares", found, (x, start), exact))


def leastsq(
    func: Function,
    x0: ArrayLike,
    args: object = (),
    Dfun: Function | None = None,
    full_output: bool = False,
    **options: Any,
) -> tuple[Any, ...]:
    start, given = np.ravel(np.array(x0, float)), with_arguments(func, args)

    def residuals(x: Floats) -> Floats:
        return np.ravel(np.array(given(x), float))

    options = options | {"Dfun": optional_callback(Dfun, args, start), "full_output": full_output}
    found = run(Call("leastsq", callback(residuals, start), operand(start), **options))
    x, values = best_fit("leastsq", residuals, found[0], _is_success(found[-1]))
    exact: dict[Any, Any] = {0: x, "fvec": values}
    if full_output:
        exact[1] = covariance(jacobian_at(residuals, x))
    return derived("leastsq", found, (x, start), exact)


def _is_success(status: Any) -> Any:
    return (status >= 1) & (status <= 4)


def curve_fit(
    f: Function,
    xdata: Any,
    ydata: ArrayLike,
    p0: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = _UNBOUNDED,
    method: str | None = None,
    jac: Any = None,
    **options: Any,
) -> tuple[Any, ...]:
    if options.get("nan_policy") == "omit":
        raise CannotPolyfill("`curve_fit` that omits NaNs")
    start = np.ones(_parameter_count(f)) if p0 is None else np.atleast_1d(np.array(p0, float))
    xs = np.array(xdata, float) if isinstance(xdata, list | tuple | np.ndarray) else xdata
    ys, errors = np.array(ydata, float), np.array(1.0 if sigma is None else sigma, float)

    def model(p: Floats) -> Floats:
        return f(xs, *p) + np.zeros(ys.shape)

    def residuals(p: Floats) -> Floats:
        if errors.ndim == 2 and errors.size > 1:
            return np.linalg.solve(np.linalg.cholesky(errors), model(p) - ys)
        return np.ravel((model(p) - ys) / errors)

    limits = _limits(bounds, len(start))
    loss, scale = options.get("loss", "linear"), options.get("f_scale", 1.0)
    slopes = (lambda p: jac(xs, *p)) if callable(jac) else jac
    options = _with_operands(options, limits) | {
        "p0": None if p0 is None else operand(start),
        "sigma": None if sigma is None else covariance_operand(errors),
        "absolute_sigma": absolute_sigma,
        "check_finite": check_finite,
        "method": method,
        "jac": optional_callback(slopes, (), start),
    }
    found = run(Call("curve_fit", callback(model, start), len(start), operand(ys), **options))
    x, values = best_fit("curve_fit", residuals, found[0], True, limits, loss, scale)
    exact: dict[Any, Any] = {0: x, "fvec": values}
    if loss == "linear" and (absolute_sigma or len(values) > len(x)):
        variance = 1.0 if absolute_sigma else values @ values / (len(values) - len(x))
        exact[1] = variance * covariance(jacobian_at(residuals, x))
    return derived("curve_fit", found, (x, start), exact)


def _parameter_count(f: Function) -> int:
    parameters = signature_of(f).parameters.values()
    count = sum(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters) - 1
    if count < 1:
        raise ValueError("Unable to determine number of fit parameters.")
    return count
