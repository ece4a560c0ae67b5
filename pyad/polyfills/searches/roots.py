"""Root finders that SciPy itself runs, on each call. pyad supplies the derivative."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pyad.library.implicit.results import derived, judged, tolerances, with_derivative_of
from pyad.library.implicit.roots import Root
from pyad.library.implicit.scipy_calls import Call, callback, operand, run
from pyad.polyfills import Floats, Function
from pyad.polyfills.root_derivatives import with_arguments
from pyad.polyfills.searches.fits import best_fit
from pyad.polyfills.searches.results import Found, optional_callback

__all__ = [
    "anderson", "brenth", "broyden1", "broyden2", "diagbroyden", "excitingmixing", "fixed_point",
    "linearmixing", "newton_krylov", "ridder", "toms748",
]  # fmt: skip


def _floats(x: ArrayLike) -> Floats:
    return np.asarray(x) * 1.0


def _solution(name: str, residual: Function, x: Any, succeeded: Any = True) -> tuple[Any, Any]:
    """The exact root near `x`, and the residual there, whose stores then have a derivative too."""
    exact = judged(name, Root(residual, x, **tolerances(succeeded)))
    return exact, residual(np.copy(exact)[()])


def _nonlinear_solver(name: str) -> Function:
    def solve(F: Function, xin: ArrayLike, **options: Any) -> Floats:
        start = np.asarray(_floats(xin))
        x = run(
            Call(name, callback(lambda x: np.asarray(F(x)), start), operand(start), **options),
            start,
        )
        return with_derivative_of(x, _solution(name, F, x)[0])

    return solve


anderson = _nonlinear_solver("anderson")
broyden1 = _nonlinear_solver("broyden1")
broyden2 = _nonlinear_solver("broyden2")
diagbroyden = _nonlinear_solver("diagbroyden")
excitingmixing = _nonlinear_solver("excitingmixing")
linearmixing = _nonlinear_solver("linearmixing")
newton_krylov = _nonlinear_solver("newton_krylov")


def fixed_point(
    func: Function,
    x0: ArrayLike,
    args: tuple[object, ...] = (),
    xtol: float = 1e-8,
    maxiter: int = 500,
    method: str = "del2",
) -> Floats:
    given, start = with_arguments(func, tuple(args)), _floats(x0)
    start = start + np.zeros_like(given(np.copy(start)[()]))  # a number may start an array
    step = callback(lambda x: np.asarray(given(x)), start)
    x = run(Call("fixed_point", step, operand(start), (), xtol, maxiter, method), start)
    return with_derivative_of(
        x, _solution("fixed_point", lambda x: x - given(np.copy(x)[()]), x)[0]
    )


def root(
    fun: Function, x0: ArrayLike, args: object, method: str, jac: Any, **options: Any
) -> Found:
    given, start = with_arguments(fun, args), _floats(x0)
    start = np.ravel(start) if method in ("hybr", "lm") else np.asarray(start)
    gives_both = bool(jac) and not callable(jac)

    def residual(x: Floats) -> Floats:
        return np.asarray(given(x)[0] if gives_both else given(x))

    function = callback(lambda x: tuple(given(x)) if gives_both else residual(x), start)
    slopes = optional_callback(jac, args, start)
    found = run(Call("root", function, operand(start), method=method, jac=slopes, **options))
    x = np.reshape(found["x"], start.shape)
    if np.size(found["fun"]) > start.size:  # "lm" fits what it can't solve
        exact, values = best_fit("root", residual, x, found["success"])
    else:
        exact, values = _solution("root", residual, x, found["success"])
    return Found(derived("root", found, (exact, start), {"x": exact, "fun": values}))


def fsolve(
    residual: Function, start: Floats, args: object, fprime: Function | None, **options: Any
) -> Any:
    slopes = optional_callback(fprime, args, start)
    found = run(Call("fsolve", callback(residual, start), operand(start), (), slopes, **options))
    x = found[0] if isinstance(found, tuple) else found
    exact, values = _solution("fsolve", residual, x, x is found or found[2] == 1)
    if x is found:
        return with_derivative_of(x, exact)
    return derived("fsolve", found, (exact, start), {0: exact, "fvec": values})


def in_bracket(
    name: str, residual: Function, a: float, b: float, *rest: Any, **options: Any
) -> Any:
    call = Call(name, callback(residual, 0.0), operand(a), operand(b, 1.0), *rest, **options)
    return _with_root(name, residual, run(call), 0.0)


def _bracketing_solver(name: str) -> Function:
    def solve(f: Function, a: float, b: float, args: object = (), **options: Any) -> Any:
        return in_bracket(name, with_arguments(f, args), a, b, **options)

    return solve


brenth = _bracketing_solver("brenth")
ridder = _bracketing_solver("ridder")
toms748 = _bracketing_solver("toms748")


def newton(func: Function, x0: ArrayLike, args: tuple[object, ...], x1: Any, **options: Any) -> Any:
    residual, start = with_arguments(func, args), _floats(x0)
    options = options | _derivatives(options, args, start)
    second = None if x1 is None else operand(x1, 1.0)
    call = Call("newton", callback(residual, start), operand(start), x1=second, **options)
    return _with_root(
        "newton", residual, run(call, None if options["full_output"] else start), start
    )


def _derivatives(options: dict[str, Any], args: object, start: Any) -> dict[str, Any]:
    return {name: optional_callback(options[name], args, start) for name in ("fprime", "fprime2")}


def _with_root(name: str, residual: Function, found: Any, start: Any) -> Any:
    """A root alone, or with SciPy's `full_output`."""
    if not isinstance(found, tuple):
        return with_derivative_of(found, _solution(name, residual, found)[0])
    has_object = isinstance(found[1], dict)
    succeeded = found[1]["converged"] if has_object else np.all(found[1])
    exact = _solution(name, residual, found[0], succeeded)[0]
    if not has_object:
        return derived(name, found, (exact, start), {0: exact})
    result = Found(derived(name, found[1], (exact, start), {"root": exact}))
    return result.root, result


def root_scalar(f: Function, args: object, **options: Any) -> Found:
    given, start = with_arguments(f, args), 0.0 if options["x0"] is None else _floats(options["x0"])
    gives_more = options["fprime"] is True or options["fprime2"] is True
    options = options | _derivatives(options, args, start)
    examples = {"bracket": (0.0, 1.0), "x0": 0.0, "x1": 1.0}
    options = options | {
        k: operand(options[k], x) for k, x in examples.items() if options[k] is not None
    }
    function = callback(lambda x: tuple(given(x)) if gives_more else given(x), start)
    found = run(Call("root_scalar", function, **options))
    residual = (lambda x: given(x)[0]) if gives_more else given
    return _with_root("root_scalar", residual, (found["root"], found), start)[1]
