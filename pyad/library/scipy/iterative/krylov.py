"""The iterative solvers of `scipy.sparse.linalg`, whose derivatives are solves by the same method.

With a matrix `A` and a preconditioner `M`, a method moves from its start only within the range of
`M A`. So it finds `start + G (b - A start)`, where `G` is the inverse of `A` if there is one. If
`A` is singular, `G` is a generalised inverse, and the transposed system has the transposed `G`.

`a` and `m` are the data of the two operators. With no preconditioner, `m` is empty.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse.linalg

from pyad.library.base.control import when
from pyad.library.base.custom_calls import FLAG
from pyad.library.base.derivative_warnings import derivative_with_warning, with_warning
from pyad.library.base.elementwise import stop_gradient
from pyad.library.base.fallback import concrete_tree
from pyad.library.base.operands import as_static
from pyad.library.base.subprograms import call_with_subprograms
from pyad.library.linalg.functions import common_dtype
from pyad.library.numpy.creation import counting, zeros_like
from pyad.library.scipy.iterative.callbacks import call_back
from pyad.library.scipy.iterative.conversion import as_operator, dtype_of
from pyad.library.scipy.iterative.iteration import ROUNDING, Krylov
from pyad.library.scipy.iterative.operators import Data, MatrixFree, Operator
from pyad.library.scipy.iterative.structured_calls import structured, with_structured_rules
from pyad.support.pytree import leaves
from pyad.tracing.elements import INT
from pyad.tracing.registry import implements
from pyad.tracing.subfunctions import Spec
from pyad.tracing.trace import unsupported

_DEFAULT_RTOL = 1e-5
_WAY_OUT = "Raise `maxiter`, or use a better preconditioner or a direct solver."
_PICKED_BY_PRECONDITIONER = (
    "The system is singular, so its solution depends on the preconditioner, which is made from "
    "differentiated data and has no derivative.",
    "Make the system regular, remove the solution's null part, or give `M` as a matrix.",
)


def _preconditioned(solver: Krylov, m: Data, x: Any) -> Any:
    return x if solver.preconditioner is None else solver.preconditioner.times(m, x)


def _tight(solver: Krylov, like: Any) -> Krylov:
    """Only a solve down to rounding tells null vectors from those of small eigenvalues."""
    return solver.tightened(8 * float(np.finfo(like.dtype).eps))


def _unpreconditioned(solver: Krylov, m: Data, x: Any) -> tuple[Any, Any]:
    """`inv(M) @ x`, and whether that was found."""
    if solver.preconditioner is None:
        return x, True
    inverter = _tight(solver, x)._replace(
        matrix=solver.preconditioner, preconditioner=None, is_held=False
    )
    return _solve(inverter, m, (), x, zeros_like(x), x)


def _null_part(solver: Krylov, a: Data, m: Data, x: Any) -> tuple[Any, Any]:
    """`x - G A x`, and whether that was found."""
    return _solve(_tight(solver, x), a, m, zeros_like(x), x, solver.matrix.magnitudes(a, x))


def _solve(solver: Krylov, a: Data, m: Data, b: Any, start: Any, reference: Any) -> Any:
    return _differentiable(solver, solver.solve, [a, m, b, start, reference], [FLAG])


def _solve_any(solver: Krylov, a: Data, m: Data, b: Any) -> tuple[Any, Any]:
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


def _path(solver: Krylov, a: Data, m: Data, distance: Any) -> tuple[Any, Any]:
    """`A w` and `w`, where the method has moved by the `distance` `M A w`."""
    image = _if_converged(solver, *_unpreconditioned(solver, m, distance))
    return image, _solve_any(solver, a, m, image)[0]


def _drift(solver: Krylov, a: Data, m: Data, distance: Any, da: Data, dm: Data) -> Any:
    """The change of `M A w` at fixed `w`. With the start's, it has the solution's null part."""
    (image, w), inverse = _path(solver, a, m, distance), solver.preconditioner
    drift = _preconditioned(solver, m, solver.matrix.tangent(a, da, w))
    return drift if inverse is None else drift + inverse.tangent(m, dm, image)


def _drift_shares(solver: Krylov, a: Data, m: Data, distance: Any, seed: Any) -> tuple[Data, Data]:
    """The transpose of `_drift`."""
    (image, w), inverse = _path(solver, a, m, distance), solver.preconditioner
    if inverse is None:
        return solver.matrix.cotangent(a, w, seed), ()
    da = solver.matrix.cotangent(a, w, inverse.adjoint_times(m, seed))
    return da, inverse.cotangent(m, image, seed)


def _unless_held(solver: Krylov, derivative: Any, is_singular: Any) -> Any:
    if not solver.is_held:
        return derivative
    return derivative_with_warning(derivative, is_singular, *_PICKED_BY_PRECONDITIONER)


def _iterating(name: str, run: Callable[..., Any], extras: list[Spec]) -> Callable[..., Any]:
    def iterate(*inputs: Any) -> Any:
        outputs = [(inputs[2].shape, inputs[2].dtype), *extras]
        return call_with_subprograms(name, structured(run, inputs), leaves(inputs), outputs)

    return iterate


def _differentiable(
    solver: Krylov, run: Callable[..., Any], inputs: list[Any], extras: list[Spec]
) -> Any:
    """`run(a, m, b, start, reference)`: the solution of a consistent system, and then `extras`."""
    name, matrix, inverse = solver.method.__name__, solver.matrix, solver.preconditioner

    def pushforward(inputs: Any, outputs: Any, tangents: Any) -> Any:
        (a, m, b, start, _), x, (da, dm, db, dstart, _) = inputs, outputs[0], tangents
        dx, _ = _solve_any(solver, a, m, db - matrix.tangent(a, da, x))
        moves = solver.is_held or (inverse is not None and inverse.varies(dm))
        with when(matrix.varies(da) | dstart.any() | moves):
            probe = (1 + np.sin(counting(len(b)) ** 2)).astype(b.dtype)
            _, is_regular = _solve(solver, a, m, probe, zeros_like(b), probe)
            with when(~is_regular):
                drift = _unless_held(solver, dstart + _drift(solver, a, m, x - start, da, dm), True)
                dx += _if_converged(solver, *_null_part(solver, a, m, drift))
        return dx

    def pullback(inputs: Any, outputs: Any, dx: Any) -> Any:
        (a, m, _, start, _), x = inputs, outputs[0]
        db, unsolved = (y.conj() for y in _solve_any(solver.transposed(), a, m, dx.conj()))
        db = _unless_held(solver, db, unsolved.any())
        da = matrix.cotangent(a, x, -db)
        dm = tuple(zeros_like(y) if inverse and k in inverse.wrt else None for k, y in enumerate(m))
        with when(unsolved.any()):
            shares = _drift_shares(solver, a, m, x - start, unsolved)
            for total, share in zip(leaves((da, dm)), leaves(shares), strict=True):
                if total is not None:
                    total += share
        return da, dm, db, unsolved, None

    given = [*inputs[:-1], stop_gradient(inputs[-1])]
    return with_structured_rules(name, _iterating(name, run, extras), given, pushforward, pullback)


def solve_regular(solver: Krylov, a: Data, m: Data, b: Any, warning: tuple[str, str]) -> Any:
    """A solve within a derivative rule, which draws `warning` if the matrix proves singular."""
    name, matrix = solver.method.__name__, solver.matrix

    def pushforward(inputs: Any, outputs: Any, tangents: Any) -> Any:
        (a, m, *_), (da, _, db, *_) = inputs, tangents
        return solve_regular(solver, a, m, db - matrix.tangent(a, da, outputs[0]), warning)

    def pullback(inputs: Any, outputs: Any, dx: Any) -> Any:
        a, m, *_ = inputs
        db = solve_regular(solver.transposed(), a, m, dx.conj(), warning).conj()
        return matrix.cotangent(a, outputs[0], -db), (None,) * len(m), db, None, None

    iterate, inputs = _iterating(name, solver.solve, [FLAG]), [a, m, b, zeros_like(b), b]
    x, converged = with_structured_rules(name, iterate, inputs, pushforward, pullback)
    return derivative_with_warning(x, ~converged, *warning)


def _derivative_rtol(options: dict[str, Any], dtype: Any) -> float:
    """The user's `rtol`. An `atol` is in the units of `b`, so it counts only if that is zero."""
    rtol, atol = options.get("tol", options.get("rtol", _DEFAULT_RTOL)), options.get("atol")
    chosen = rtol or min(atol or 0, _DEFAULT_RTOL)
    return float(max(chosen, 2 * ROUNDING * np.finfo(dtype).eps))


def _shifted(matrix: Operator, a: Data, shift: Any, dtype: Any) -> tuple[Operator, Data]:
    def times(data: Data, x: Any) -> Any:
        return matrix.times(data[:-1], x) - data[-1] * x

    data = (*a, as_static(shift, dtype))
    return MatrixFree.of(times, data, [*matrix.wrt, len(a)], (matrix.shape[1:], dtype)), data


def _iterative(method: Callable[..., Any]) -> Callable[..., Any]:
    name = method.__name__

    def solve(A: Any, b: Any, x0: Any = None, *, M: Any = None, **options: Any) -> Any:
        if options.get("M1") is not None or options.get("M2") is not None:
            raise unsupported(f"`{name}` with a preconditioner", "Use `bicg` or `gmres`.")
        dtype = np.result_type(common_dtype(b), dtype_of(A))
        matrix, a = as_operator(A, dtype, is_hermitian=name in ("cg", "minres"))
        inverse, m = (None, ()) if M is None else as_operator(M, dtype, is_hermitian=True)
        is_held = isinstance(inverse, MatrixFree) and bool(inverse.wrt)
        if isinstance(inverse, MatrixFree):
            inverse, m = inverse.held(m)
        shift = options.pop("shift", 0) if name == "minres" else 0
        if not isinstance(shift, int | float) or shift:
            if x0 is not None:
                way_out = "SciPy leaves the shift out of the first residual. Subtract it from `A`."
                raise unsupported("`minres` with both `shift` and `x0`", way_out)
            matrix, a = _shifted(matrix, a, shift, dtype)
        callback = options.pop("callback", None)
        settings = concrete_tree(options, "a solver's setting")
        settings |= {} if callback is None else {"callback": True}
        rtol = _derivative_rtol(settings, dtype)
        solver = Krylov(method, settings, matrix, inverse, rtol, is_held)
        right = as_static(b, dtype).ravel()
        if isinstance(x0, str) and x0 == "Mb":
            x0 = _preconditioned(solver, m, right)
        start = zeros_like(right) if x0 is None else as_static(x0, dtype).ravel()
        if {len(right), len(start), *matrix.shape, *(inverse or matrix).shape} != {len(right)}:
            raise ValueError(f"shapes of A {matrix.shape}, M, b and x0 are incompatible")
        inputs, extras = [a, m, right, start, right], [FLAG, ((), INT), ((), INT)]
        x, converged, info, calls = _differentiable(solver, solver.call, inputs, extras)
        if callback is not None:
            call_back(callback, solver, inputs, x, calls.item())
        cause = f"`{name}` did not converge, and the derivative is that of a converged solution."
        return with_warning(x, ~converged, cause, _WAY_OUT), info.item()

    return solve


for _name in "bicg bicgstab cg cgs gcrotmk gmres lgmres minres qmr tfqmr".split():
    _method = getattr(scipy.sparse.linalg, _name)
    implements(_method)(_iterative(_method))
