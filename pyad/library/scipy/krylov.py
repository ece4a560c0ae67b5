"""The iterative solvers of `scipy.sparse.linalg`, whose derivatives are solves by the same method.

With a matrix `A` and a preconditioner `M`, a method moves from its start only within the range of
`M A`. So it finds `start + G (b - A start)`, where `G` is the inverse of `A` if there is one. If
`A` is singular, `G` is a generalised inverse, and the transposed system has the transposed `G`.

`a` and `m` are the values of the two matrices' entries. With no preconditioner, `m` is empty.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse.linalg

from pyad.library.base.control import when
from pyad.library.base.custom_calls import FLAG, routine, with_rules
from pyad.library.base.derivative_warnings import derivative_with_warning, with_warning
from pyad.library.base.elementwise import stop_gradient
from pyad.library.base.fallback import concrete_tree
from pyad.library.base.operands import as_static
from pyad.library.linalg.functions import common_dtype
from pyad.library.numpy.creation import counting, zeros_like
from pyad.library.scipy.krylov_iteration import ROUNDING, Krylov
from pyad.library.scipy.sparse_matrix import SparseMatrix, as_sparse
from pyad.library.scipy.sparse_solve import Pattern
from pyad.tracing.elements import INT
from pyad.tracing.registry import implements
from pyad.tracing.subfunctions import Spec, transposed
from pyad.tracing.trace import unsupported

_DEFAULT_RTOL = 1e-5
_WAY_OUT = "Raise `maxiter`, or use a better preconditioner or a direct solver."


def _preconditioned(solver: Krylov, m: Any, x: Any) -> Any:
    return x if solver.preconditioner is None else solver.preconditioner.times(m, x)


def _tight(solver: Krylov, like: Any) -> Krylov:
    """Only a solve down to rounding tells null vectors from those of small eigenvalues."""
    return solver.tightened(8 * float(np.finfo(like.dtype).eps))


def _unpreconditioned(solver: Krylov, m: Any, x: Any) -> tuple[Any, Any]:
    """`inv(M) @ x`, and whether that was found."""
    if solver.preconditioner is None:
        return x, True
    inverter = _tight(solver, x)._replace(matrix=solver.preconditioner, preconditioner=None)
    return _solve(inverter, m, m[:0], x, zeros_like(x), x)


def _null_part(solver: Krylov, a: Any, m: Any, x: Any) -> tuple[Any, Any]:
    """`x - G A x`, and whether that was found."""
    terms = solver.matrix.times(abs(a), abs(x))
    return _solve(_tight(solver, x), a, m, zeros_like(x), x, terms)


def _solve(solver: Krylov, a: Any, m: Any, b: Any, start: Any, reference: Any) -> Any:
    return _differentiable(solver, solver.solve, [a, m, b, start, reference], [FLAG])


def _solve_any(solver: Krylov, a: Any, m: Any, b: Any) -> tuple[Any, Any]:
    """`G b` even if the system is not consistent, and the part of `b` that it leaves unsolved."""
    x, converged = _solve(solver, a, m, b, zeros_like(b), b)
    unsolved = zeros_like(b)
    with when(~converged):
        null, is_split = _null_part(solver, a, m, _preconditioned(solver, m, b))
        part, is_restored = _unpreconditioned(solver, m, null)
        retried, is_solved = _solve(solver, a, m, b - part, zeros_like(b), b)
        succeeded = is_split & is_restored & is_solved
        x[...] = _if_converged(solver, np.where(succeeded | ~x.any(), retried, x), succeeded)
        unsolved[...] = np.where(succeeded, part, 0)
    return x, unsolved


def _if_converged(solver: Krylov, derivative: Any, converged: Any) -> Any:
    cause = f"`{solver.method.__name__}` did not converge on the system that gives its derivative."
    return derivative_with_warning(derivative, np.logical_not(converged), cause, _WAY_OUT)


def _path(solver: Krylov, a: Any, m: Any, distance: Any) -> tuple[Any, Any]:
    """`A w` and `w`, where the method has moved by the `distance` `M A w`."""
    image = _if_converged(solver, *_unpreconditioned(solver, m, distance))
    return image, _solve_any(solver, a, m, image)[0]


def _drift(solver: Krylov, m: Any, image: Any, w: Any, da: Any, dm: Any, dstart: Any) -> Any:
    """The change of `start + M A w` at fixed `w`. The solution's has the same null part."""
    drift = dstart + _preconditioned(solver, m, solver.matrix.times(da, w))
    return drift if solver.preconditioner is None else drift + _preconditioned(solver, dm, image)


def _differentiable(
    solver: Krylov, run: Callable[..., Any], inputs: list[Any], extras: list[Spec]
) -> Any:
    """`run(a, m, b, start, reference)`: the solution of a consistent system, and then `extras`."""
    name = solver.method.__name__

    def iterate(a: Any, m: Any, b: Any, *rest: Any) -> Any:
        return routine(name, run, [a, m, b, *rest], [(b.shape, b.dtype), *extras])

    def pushforward(a: Any, m: Any, b: Any, start: Any, _: Any, x: Any, *rest: Any) -> Any:
        da, dm, db, dstart, _ = rest[len(extras) :]
        dx, _ = _solve_any(solver, a, m, db - solver.matrix.times(da, x))
        with when(da.any() | dm.any() | dstart.any()):
            probe = (1 + np.sin(counting(len(b)) ** 2)).astype(b.dtype)
            _, is_regular = _solve(solver, a, m, probe, zeros_like(b), probe)
            with when(~is_regular):
                drift = _drift(solver, m, *_path(solver, a, m, x - start), da, dm, dstart)
                dx += _if_converged(solver, *_null_part(solver, a, m, drift))
        return dx

    def pullback(a: Any, m: Any, b: Any, start: Any, reference: Any, x: Any, *rest: Any) -> Any:
        db, unsolved = (y.conj() for y in _solve_any(solver.transposed(), a, m, rest[-1].conj()))
        (da,) = transposed(lambda x, da: solver.matrix.times(da, x), [x], [a], [-db])
        dm, dstart = zeros_like(m), zeros_like(start)
        with when(unsolved.any()):
            point = [m, *_path(solver, a, m, x - start)]
            shares = transposed(partial(_drift, solver), point, [a, m, start], [unsolved])
            for total, share in zip((da, dm, dstart), shares, strict=True):
                total += share
        return da, dm, db, dstart, zeros_like(reference)

    *data, reference = inputs
    return with_rules(name, iterate, [*data, stop_gradient(reference)], pushforward, pullback)


def _derivative_rtol(options: dict[str, Any], dtype: Any) -> float:
    """The user's `rtol`. An `atol` is in the units of `b`, so it counts only if that is zero."""
    rtol, atol = options.get("tol", options.get("rtol", _DEFAULT_RTOL)), options.get("atol")
    chosen = rtol or min(atol or 0, _DEFAULT_RTOL)
    return float(max(chosen, 2 * ROUNDING * np.finfo(dtype).eps))


def _iterative(method: Callable[..., Any]) -> Callable[..., Any]:
    name = method.__name__

    def solve(A: Any, b: Any, x0: Any = None, *, M: Any = None, **options: Any) -> Any:
        given = [A] if M is None else [A, M]
        if not all(isinstance(x, SparseMatrix) or hasattr(x, "dims") for x in given):
            raise unsupported(f"`{name}` with an operator that is not a matrix")
        if options.get("callback") is not None or options.get("shift"):
            raise unsupported(f"`{name}` with a callback or a shift")
        matrix, inverse = as_sparse(A), None if M is None else as_sparse(M)
        dtype = common_dtype(matrix.values, b)
        settings = concrete_tree(options, "a solver's setting")
        patterns = Pattern.of(matrix), None if inverse is None else Pattern.of(inverse)
        solver = Krylov(method, settings, *patterns, _derivative_rtol(settings, dtype))
        a, right = as_static(matrix.values, dtype), as_static(b, dtype).ravel()
        m = zeros_like(a[:0]) if inverse is None else as_static(inverse.values, dtype)
        if isinstance(x0, str) and x0 == "Mb":
            x0 = _preconditioned(solver, m, right)
        start = zeros_like(right) if x0 is None else as_static(x0, dtype).ravel()
        if not len(right) == len(start) == matrix.shape[0]:
            raise ValueError(f"shapes of A {matrix.shape}, b and x0 are incompatible")
        inputs = [a, m, right, start, right]
        x, converged, info = _differentiable(solver, solver.call, inputs, [FLAG, ((), INT)])
        cause = f"`{name}` did not converge, and the derivative is that of a converged solution."
        return with_warning(x, ~converged, cause, _WAY_OUT), info.item()

    return solve


for _name in "bicg bicgstab cg cgs gcrotmk gmres lgmres minres tfqmr".split():
    _method = getattr(scipy.sparse.linalg, _name)
    implements(_method)(_iterative(_method))
