"""`implicit` and `fixed_point`: the derivative of an equation's solution, however it was found."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

import numpy as np

from pyad.call.arguments.signature import describe
from pyad.errors import ConvergenceError, NotDifferentiableError
from pyad.library.base.elementwise import stop_gradient
from pyad.library.base.fallback import concrete_tree
from pyad.library.base.operands import as_static, copied, refuse_unless
from pyad.library.base.outlined import applied
from pyad.library.implicit import fixed_points
from pyad.library.implicit.packing import Packing
from pyad.library.implicit.roots import Root, UsersSolve, as_floats
from pyad.operators.nested.closures import Closures
from pyad.operators.nested.traced_values import exposed
from pyad.record import OVERRIDES
from pyad.record.state.context import RecordingContext
from pyad.recording.reconstruct import Reconstructor
from pyad.support.pytree import is_float, map_with_paths, walk
from pyad.tracing import Array, Scalar

_T = TypeVar("_T")
_Solve = Literal["auto", "dense", "sparse", "cg", "gmres"] | Callable[[Any, np.ndarray], Any]
_SOLVES = ("auto", "dense", "sparse", "cg", "gmres")
_PRECISION = 1e-7


def implicit(
    residual: Callable[..., Any],
    solution: _T,
    *args: object,
    solve: _Solve = "auto",
    tol: float = 1e-6,
) -> _T:
    """Return `solution`, with the derivative that `residual(solution, *args) = 0` implies.

    Whatever computed `solution` gets no derivative and no tape. Outside pyad this returns
    `solution` itself, and inside it returns a copy.

    Parameters
    ----------
    residual
        Gives as many numbers as `solution` has. It may close over differentiated data.
    solution
        A number, an array, or a pytree of them.
    solve
        How to solve with the residual's Jacobian: "dense", "sparse" (coloured, then SuperLU), "cg"
        or "gmres" (matrix-free), or `solve(operator, b)`, which gets a SciPy `LinearOperator` and
        a flat vector. "auto" is dense up to 200 unknowns, and then sparse, or GMRES for long rows.
    tol
        How far a Newton step may move `solution`, relative to its largest element.

    Raises
    ------
    ConvergenceError
        If `solution` is not one to within `tol`, or the Jacobian is singular there.

    Examples
    --------
    >>> def cube_root(a):
    ...     low, high = 0.0, 10.0
    ...     while high - low > 1e-12:
    ...         middle = (low + high) / 2
    ...         low, high = (low, middle) if middle**3 > a else (middle, high)
    ...     return pyad.implicit(lambda z: z**3 - a, low)
    >>> round(12 * pyad.gradient(cube_root, 8.0), 9)
    1.0
    """
    _check_solve(solve)
    _check_tol(tol)
    return solution


def fixed_point(
    step: Callable[..., _T],
    start: _T,
    *args: object,
    tol: float = 1e-10,
    max_steps: int = fixed_points.MOST_STEPS,
) -> _T:
    """Iterate `u = step(u, *args)` until the relative change is under `tol`, and return `u`.

    The derivative is that of the fixed point, however near to it `start` is. It iterates to the
    same tolerance, in constant memory. `u` is a number, an array, or a pytree of them, and the
    change is relative to its largest element. `step` may update `u` in place, which is a copy.

    Raises
    ------
    ConvergenceError
        Past `max_steps`, or once `u` is not finite.

    Examples
    --------
    >>> def balance(rate):
    ...     return pyad.fixed_point(lambda u: 1 + rate * u, 0.0)
    >>> round(balance(0.5), 6), round(pyad.gradient(balance, 0.5), 6)
    (2.0, 4.0)
    """
    _check_tol(tol)
    state, before = _copy(start), _numbers(start)
    first_size = _largest(before)
    for _ in range(max_steps):
        state = step(state, *args)
        after = _numbers(state)
        if len(after) == len(before):
            change = _largest([new - old for new, old in zip(after, before, strict=True)])
            if not np.isfinite(change):
                break
            eps = float(np.finfo(np.result_type(np.float32, *after)).eps)
            if fixed_points.has_converged(change, _largest(after), first_size, tol, eps):
                return state
        before = after
    raise ConvergenceError("\n".join(fixed_points.DIVERGED))


def _copy(tree: Any) -> Any:
    return map_with_paths(tree, lambda _, x: x.copy("K") if hasattr(x, "shape") and x.shape else x)


def _numbers(tree: Any) -> list[np.ndarray]:
    """Copies of the floats in `tree`. With none, as in a start of 0, those are its ints."""
    leaves = [leaf for _, leaf in walk(tree)]
    floats = list(filter(is_float, leaves)) or list(filter(is_float, map(as_floats, leaves)))
    return [np.array(leaf) for leaf in floats]


def _largest(arrays: list[np.ndarray]) -> float:
    return float(np.max([np.abs(x).max(initial=0) for x in arrays], initial=0))


def _check_solve(solve: object) -> None:
    if not callable(solve) and solve not in _SOLVES:
        names = ", ".join(map(repr, _SOLVES))
        raise ValueError(f"`solve` must be one of {names}, or a function, but it is {solve!r}.")


def _check_tol(tol: object) -> None:
    if not isinstance(tol, numbers.Real) or not float(tol) >= 0:
        raise ValueError(f"`tol` must be a number that is not negative, but it is {tol!r}.")


def _trace_implicit(
    context: RecordingContext,
    residual: Callable[..., Any],
    solution: Any,
    *args: object,
    solve: _Solve = "auto",
    tol: float = 1e-6,
) -> Any:
    tol = concrete_tree(tol, "a solver's setting")
    implicit(residual, solution, solve=solve, tol=tol)
    solution = as_floats(exposed(context, solution))
    packing = Packing(solution)
    if not packing.layout:
        cause = f"The solution is {describe(solution)}, and holds no floating-point data."
        raise NotDifferentiableError(context.trace.explain(cause, "Pass it as floats."))
    if not packing.size:
        return solution
    root = Root(
        applied(residual, args),
        solution,
        rtol=max(tol, 100 * float(np.finfo(packing.dtype).eps)),
        atol=tol**2,  # for a solution of zero, which no search finds to a relative tolerance
        solve=_untraced(context, solve) if callable(solve) else solve,
        precision=_PRECISION,
    )
    cause, way_out = root.solver.failure
    refuse_unless(root.is_regular, ConvergenceError, cause, way_out)
    refuse_unless(
        root.is_near,
        ConvergenceError,
        "The residual is too large: a Newton step would move the solution that `implicit` is given "
        f"by more than tol={tol:g} of its size.",
        "Solve more accurately, check that `residual` is the equation solved, or raise `tol`.",
    )
    root.warn_unless_simple()
    return root.as_found()


def _untraced(context: RecordingContext, solve: Callable[..., Any]) -> UsersSolve:
    """The user's `solve` as plain Python. What it closes over needs no derivative, since its
    answers are checked against the Jacobian itself.
    """
    operands: list[Array] = []

    def export(tracer: Array | Scalar) -> int:
        operands.append(as_static(stop_gradient(copied(as_static(tracer)))))
        return len(operands) - 1

    template = Closures(context, export, "implicit").template(solve)

    def make(values: Sequence[np.ndarray]) -> Any:
        return Reconstructor([].__getitem__, lambda k: np.array(values[k])).build(template)

    return UsersSolve(make, operands)


def _trace_fixed_point(
    context: RecordingContext,
    step: Callable[..., Any],
    start: Any,
    *args: object,
    tol: float = 1e-10,
    max_steps: int = fixed_points.MOST_STEPS,
) -> Any:
    tol, max_steps = concrete_tree((tol, max_steps), "a solver's setting")
    _check_tol(tol)
    start = _copy(exposed(context, start))
    return fixed_points.iterate(applied(step, args), start, tol, max_steps)


OVERRIDES[implicit] = _trace_implicit
OVERRIDES[fixed_point] = _trace_fixed_point
