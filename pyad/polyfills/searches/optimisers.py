"""Optimisers that SciPy itself runs, on each call. The derivative is that of the exact minimum."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pyad.library.implicit.minima import Constraints, minimum
from pyad.library.implicit.results import derived, judged, tolerances, with_derivative_of
from pyad.library.implicit.scipy_calls import Call, callback, operand, run
from pyad.polyfills import Floats, Function
from pyad.polyfills.root_derivatives import with_arguments
from pyad.polyfills.searches.results import Found, optional_callback

__all__ = [
    "Bounds", "LinearConstraint", "brent", "fmin", "fmin_bfgs", "fmin_cg", "fmin_l_bfgs_b",
    "fmin_powell", "fminbound", "golden", "minimize", "minimize_scalar",
]  # fmt: skip

_Pair = tuple[Any, Any]
_AROUND_ZERO = (-1.0, 1.0)


def Bounds(lb: ArrayLike = -np.inf, ub: ArrayLike = np.inf, keep_feasible: Any = False) -> Any:
    return SimpleNamespace(lb=np.asarray(lb), ub=np.asarray(ub), keep_feasible=keep_feasible)


def LinearConstraint(
    A: ArrayLike, lb: ArrayLike = -np.inf, ub: ArrayLike = np.inf, keep_feasible: Any = False
) -> Any:
    return SimpleNamespace(A=A, lb=lb, ub=ub, keep_feasible=keep_feasible)


def minimize(
    fun: Function,
    x0: ArrayLike,
    args: object = (),
    method: str | None = None,
    jac: Any = None,
    hess: Any = None,
    hessp: Function | None = None,
    bounds: Any = None,
    constraints: Any = (),
    tol: float | None = None,
    callback: Function | None = None,
    options: dict[str, Any] | None = None,
) -> Found:
    start = np.atleast_1d(np.array(x0, float))
    objective, function = _objective(with_arguments(fun, args), start, jac is True)
    limits = None if bounds is None else _limits(bounds, len(start))
    listed = constraints if isinstance(constraints, list | tuple) else [constraints]
    pairs = [_constraint(one, start) for one in listed if one is not None]
    call = Call(
        "minimize",
        function,
        operand(start),
        method=method,
        jac=optional_callback(jac, args, start),
        hess=optional_callback(hess, args, start),
        hessp=optional_callback(hessp, args, start, start),
        bounds=_for_scipy(bounds, limits),
        constraints=[for_scipy for for_scipy, _ in pairs],
        tol=tol,
        callback=callback,
        options=options,
    )
    found = run(call)
    joined = _joined([own for _, own in pairs]) if pairs else None
    root = minimum(objective, found["x"], limits, joined, **tolerances(found["success"]))
    x = judged("minimize", root)[: len(start)]
    return Found(derived("minimize", found, (x, start), {"x": x, "fun": objective(x.copy())}))


def _objective(given: Function, start: Any, gives_gradient: bool) -> _Pair:
    """The objective alone, and the callback for SciPy."""
    if gives_gradient:
        return lambda x: given(x)[0], callback(lambda x: tuple(given(x)), start)
    return given, callback(lambda x: np.reshape(given(x), ()), start)


def _limits(bounds: Any, count: int) -> _Pair:
    if hasattr(bounds, "lb"):
        lower, upper = bounds.lb, bounds.ub
    else:
        lower = np.array([-np.inf if low is None else low for low, _ in bounds], float).ravel()
        upper = np.array([np.inf if high is None else high for _, high in bounds], float).ravel()
    return np.zeros(count) + lower, np.zeros(count) + upper


def _for_scipy(bounds: Any, limits: _Pair | None) -> Any:
    if limits is None:
        return None
    if hasattr(bounds, "lb"):
        return Call("Bounds", operand(limits[0], -1), operand(limits[1], 1), bounds.keep_feasible)
    return operand(np.stack(limits, 1), _AROUND_ZERO)


def _constraint(one: Any, start: Floats) -> tuple[Any, Constraints]:
    """A constraint for SciPy, and for the derivative."""
    if isinstance(one, dict):
        args = tuple(one.get("args", ()))
        given = with_arguments(one["fun"], args)
        lower, upper = 0.0, 0.0 if one["type"].lower() == "eq" else np.inf
    else:
        matrix = np.atleast_2d(_dense(one.A)) if hasattr(one, "A") else None
        given, lower, upper = one.fun if matrix is None else lambda x: matrix @ x, one.lb, one.ub

    def values(x: Floats) -> Floats:
        return np.ravel(np.array(given(x), float))

    function = callback(values, start)
    zero = np.zeros(function.function.outputs[0][0])
    own = Constraints(values, zero + lower, zero + upper)
    if isinstance(one, dict):
        slopes = {"jac": optional_callback(one["jac"], args, start)} if one.get("jac") else {}
        return {"type": one["type"], "fun": function, **slopes}, own
    limits = operand(own.lower, -1), operand(own.upper, 1)
    if matrix is not None:
        return Call("LinearConstraint", operand(matrix, 1), *limits, one.keep_feasible), own
    options = {"jac": optional_callback(one.jac, (), start), "keep_feasible": one.keep_feasible}
    if callable(one.hess):
        options["hess"] = optional_callback(one.hess, (), start, zero)
    return Call("NonlinearConstraint", function, *limits, **options), own


def _dense(matrix: Any) -> Floats:
    return matrix.toarray() if hasattr(matrix, "toarray") else np.array(matrix, float)


def _joined(parts: Sequence[Constraints]) -> Constraints:
    return Constraints(
        lambda x: np.concatenate([part.function(x.copy()) for part in parts]),
        np.concatenate([part.lower for part in parts]),
        np.concatenate([part.upper for part in parts]),
    )


def minimize_scalar(
    fun: Function,
    bracket: Sequence[float] | None = None,
    bounds: Sequence[float] | None = None,
    args: object = (),
    method: str | None = None,
    tol: float | None = None,
    options: dict[str, Any] | None = None,
) -> Found:
    objective = with_arguments(fun, args)
    limits = None if bounds is None else (bounds[0], bounds[1])
    ends = None if bounds is None else operand(np.array(limits, float), _AROUND_ZERO)
    call = Call(
        "minimize_scalar",
        callback(objective, 0.0),
        _bracket(bracket),
        ends,
        (),
        method,
        tol,
        options,
    )
    found = run(call, trivial=np.square)
    x = _scalar_minimum("minimize_scalar", objective, found["x"], limits, found["success"])
    return Found(derived("minimize_scalar", found, (x,), {"x": x, "fun": objective(x)}))


def _bracket(points: Sequence[float] | None) -> Any:
    if points is None:
        return None
    return operand(np.array(points, float), _AROUND_ZERO if len(points) == 2 else (-1.0, 0.0, 1.0))


def _scalar_minimum(name: str, objective: Function, x: float, limits: Any, succeeded: Any) -> Any:
    root = minimum(lambda v: objective(v[0]), np.ravel(x), limits, **tolerances(succeeded))
    return judged(name, root)[0]


def _with_minimum(name: str, found: Any, x: Any, objective: Function, *sources: Any) -> Any:
    """The older functions give the minimiser, or a tuple that starts with it and the minimum."""
    value = objective(np.copy(x)[()])
    if isinstance(found, tuple):
        return derived(name, found, (x, *sources), {0: x, 1: value})
    return with_derivative_of(found, x)


def fminbound(func: Function, x1: float, x2: float, args: object = (), **options: Any) -> Any:
    objective = with_arguments(func, args)
    found = run(Call("fminbound", callback(objective, 0.0), operand(x1), operand(x2, 1), **options))
    near = found[0] if isinstance(found, tuple) else found
    x = _scalar_minimum("fminbound", objective, near, (x1, x2), True)
    return _with_minimum("fminbound", found, x, objective)


def _bracketing_optimiser(name: str) -> Function:
    def optimise(func: Function, args: object = (), brack: Any = None, **options: Any) -> Any:
        objective = with_arguments(func, args)
        call = Call(name, callback(objective, 0.0), (), _bracket(brack), **options)
        found = run(call, trivial=np.square)
        near = found[0] if isinstance(found, tuple) else found
        return _with_minimum(
            name, found, _scalar_minimum(name, objective, near, None, True), objective
        )

    return optimise


brent = _bracketing_optimiser("brent")
golden = _bracketing_optimiser("golden")


def _optimise(
    name: str, given: Function, x0: ArrayLike, args: object, gives_gradient: bool, options: Any
) -> Any:
    start, bounds = np.ravel(np.array(x0, float)), options.get("bounds")
    objective, function = _objective(with_arguments(given, args), start, gives_gradient)
    limits = None if bounds is None else _limits(bounds, len(start))
    if "fprime" in options:
        options = options | {"fprime": optional_callback(options["fprime"], args, start)}
    if "bounds" in options:
        options = options | {"bounds": _for_scipy(bounds, limits)}
    found = run(Call(name, function, operand(start), **options))
    near = found[0] if isinstance(found, tuple) else found
    x = judged(name, minimum(objective, np.ravel(near), limits, **tolerances()))
    return _with_minimum(name, found, x, objective, start)


def fmin(func: Function, x0: ArrayLike, args: object = (), **options: Any) -> Any:
    return _optimise("fmin", func, x0, args, False, options)


def fmin_powell(func: Function, x0: ArrayLike, args: object = (), **options: Any) -> Any:
    return _optimise("fmin_powell", func, x0, args, False, options)


def fmin_bfgs(
    f: Function, x0: ArrayLike, fprime: Any = None, args: object = (), **options: Any
) -> Any:
    return _optimise("fmin_bfgs", f, x0, args, False, {"fprime": fprime, **options})


def fmin_cg(
    f: Function, x0: ArrayLike, fprime: Any = None, args: object = (), **options: Any
) -> Any:
    return _optimise("fmin_cg", f, x0, args, False, {"fprime": fprime, **options})


def fmin_l_bfgs_b(
    func: Function, x0: ArrayLike, fprime: Any = None, args: object = (), **options: Any
) -> Any:
    gives_gradient = fprime is None and not options.get("approx_grad")
    return _optimise("fmin_l_bfgs_b", func, x0, args, gives_gradient, {"fprime": fprime, **options})
