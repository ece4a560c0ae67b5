"""The matrix functions and matrix equations of `scipy.linalg`. SciPy itself finds their values."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
from numpy.linalg import LinAlgError

from pyad.library.base.custom_calls import Rule, routine, with_rules
from pyad.library.base.derivative_warnings import derivative_with_warning
from pyad.library.base.elementwise import choose_where, stop_gradient
from pyad.library.base.native import in_python
from pyad.library.linalg import functions
from pyad.library.linalg.functions import is_real, matrices
from pyad.library.linalg.solves import SINGULAR, adjoint
from pyad.library.numpy.creation import zeros_like
from pyad.library.scipy.solve import checked, one_matrix
from pyad.tracing.registry import implements


def _matrix_function(function: Callable[[Any], Any], change: Rule, a: Any, dtype: Any) -> Any:
    """`function(a)`, as `dtype`. `change(a, function(a), da)` is its pushforward."""

    def evaluate(a: Any) -> Any:
        # A routine's inputs are read-only, which SciPy 1.13 refuses if they are triangular.
        return routine(function.__name__, lambda a: function(a.copy()), [a], [(a.shape, dtype)])

    def pullback(a: Any, y: Any, dy: Any) -> Any:
        return change(a.mT, y.mT, dy.conj()).conj()

    return with_rules(function.__name__, evaluate, [a], change, pullback)[0]


def _change_by_blocks(function: Callable[[Any], Any], a: Any, da: Any) -> Any:
    """The function of `[[a, da], [0, a]]` has the derivative in its corner."""
    # Scaling `da` keeps its size from steering the algorithm.
    n, sizes = a.shape[-1], [abs(x).sum((-2, -1), keepdims=True) for x in (a, da)]
    is_moderate = (sizes[0] > np.finfo(a.dtype).tiny ** 0.5) & (sizes[1] > 0)
    scale = stop_gradient(choose_where(is_moderate, sizes[1] / sizes[0], 1))
    rows = np.concatenate([a, da / scale], -1), np.concatenate([zeros_like(a), a], -1)
    return function(np.concatenate(rows, -2))[..., :n, n:] * scale


@implements(scipy.linalg.expm)
def expm(A: Any) -> Any:
    def change(a: Any, y: Any, da: Any) -> Any:
        return _change_by_blocks(expm, a, da)

    x = matrices(A)
    return _matrix_function(scipy.linalg.expm, change, x, x.dtype)


def _root_change(a: Any, root: Any, da: Any) -> Any:
    change = _sylvester(root, root, da.astype(root.dtype))
    largest = [abs(x).max(initial=0) for x in (root, da)]
    is_huge = abs(change) * largest[0] > np.finfo(root.dtype).eps ** (-2 / 3) * largest[1]
    cause = "The matrix is singular, so its root or logarithm has no finite derivative."
    return derivative_with_warning(change, is_huge, cause, "Add a small multiple of the identity.")


@implements(scipy.linalg.sqrtm)
def sqrtm(A: Any) -> Any:
    x = one_matrix(matrices(A))
    root = _matrix_function(scipy.linalg.sqrtm, _root_change, x, np.result_type(x.dtype, 1j))
    return root.real.copy() if is_real(x, root) else root


def _logarithm(a: Any) -> Any:
    def change(a: Any, y: Any, da: Any) -> Any:
        # The root's eigenvalues are far from the branch cut, which might part the block's twins.
        root = expm(y / 2)
        return 2 * _change_by_blocks(_logarithm, root, _root_change(a, root, da))

    return _matrix_function(scipy.linalg.logm, change, a, np.result_type(a.dtype, complex))


@implements(scipy.linalg.logm)
def logm(A: Any) -> Any:
    x = one_matrix(matrices(A))
    logarithm = _logarithm(x)
    return logarithm.real.copy() if is_real(x, logarithm) else logarithm


def _sylvester(a: Any, b: Any, q: Any) -> Any:
    def solve(a: Any, b: Any, q: Any) -> Any:
        return routine(
            "solve_sylvester", scipy.linalg.solve_sylvester, [a, b, q], [(q.shape, q.dtype)]
        )

    def pushforward(a: Any, b: Any, q: Any, x: Any, da: Any, db: Any, dq: Any) -> Any:
        return _sylvester(a, b, dq - da @ x - x @ db)

    def pullback(a: Any, b: Any, q: Any, x: Any, dx: Any) -> Any:
        dq = _sylvester(adjoint(a), adjoint(b), dx)
        return -dq @ adjoint(x), -adjoint(x) @ dq, dq

    return with_rules("solve_sylvester", solve, [a, b, q], pushforward, pullback)[0]


@implements(scipy.linalg.solve_sylvester)
def solve_sylvester(a: Any, b: Any, q: Any) -> Any:
    left, right, target = checked(True, a, b, q)
    if target.shape != (len(one_matrix(left)), len(one_matrix(right))):
        raise ValueError("the shapes of a, b and q don't match")
    return _sylvester(left, right, target)


@implements(scipy.linalg.solve_continuous_lyapunov)
def solve_continuous_lyapunov(a: Any, q: Any) -> Any:
    return solve_sylvester(a, adjoint(matrices(a)), q)


def _discrete_lyapunov(a: Any, q: Any, method: str | None = None) -> Any:
    def solve(a: Any, q: Any) -> Any:
        solver = partial(scipy.linalg.solve_discrete_lyapunov, method=method)
        return in_python("solve_discrete_lyapunov", solver, [a, q], [(q.shape, q.dtype)])

    def pushforward(a: Any, q: Any, x: Any, da: Any, dq: Any) -> Any:
        return _discrete_lyapunov(a, dq + da @ x @ adjoint(a) + a @ x @ adjoint(da), method)

    def pullback(a: Any, q: Any, x: Any, dx: Any) -> Any:
        dq = _discrete_lyapunov(adjoint(a), dx, method)
        return dq @ a @ adjoint(x) + adjoint(dq) @ a @ x, dq

    return with_rules("solve_discrete_lyapunov", solve, [a, q], pushforward, pullback, SINGULAR)[0]


@implements(scipy.linalg.solve_discrete_lyapunov)
def solve_discrete_lyapunov(a: Any, q: Any, method: Any = None) -> Any:
    if method is not None and method.lower() not in ("direct", "bilinear"):
        raise ValueError(f"Unknown solver {method}")
    left, target = (x.astype(np.promote_types(x.dtype, float)) for x in checked(True, a, q))
    if target.shape != one_matrix(left).shape:
        raise ValueError("the shapes of a and q don't match")
    return _discrete_lyapunov(left, target, method)


def _riccati(solver: Callable[..., Any], *, is_discrete: bool) -> Callable[..., Any]:
    """The solution changes as that of a Lyapunov equation in the closed loop."""

    def solve(a: Any, b: Any, q: Any, r: Any) -> Any:
        return in_python(solver.__name__, solver, [a, b, q, r], [(a.shape, a.dtype)])

    def pushforward(a: Any, b: Any, q: Any, r: Any, x: Any, *changes: Any) -> Any:
        (da, db, dq, dr), pull = changes, adjoint(b) @ x
        gain = functions.solve(r + pull @ b, pull @ a) if is_discrete else functions.solve(r, pull)
        back = adjoint(a - b @ gain)
        half = (back @ x if is_discrete else x) @ (da - db @ gain)
        source = half + adjoint(half) + dq + adjoint(gain) @ dr @ gain
        if is_discrete:
            return _discrete_lyapunov(back, source)
        return solve_continuous_lyapunov(back, -source)

    def implementation(a: Any, b: Any, q: Any, r: Any) -> Any:
        given = [np.atleast_2d(x) for x in checked(True, a, b, q, r)]
        n, m = one_matrix(given[1], square=False).shape
        if [x.shape for x in given] != [(n, n), (n, m), (n, n), (m, m)]:
            raise ValueError("the shapes of a, b, q and r don't match")
        doubles = [x.astype(np.promote_types(x.dtype, float)) for x in given]
        fails = (LinAlgError, "Failed to find a finite solution.")
        return with_rules(solver.__name__, solve, doubles, pushforward, fails=fails)[0]

    return implementation


for _solver in (scipy.linalg.solve_continuous_are, scipy.linalg.solve_discrete_are):
    implements(_solver)(_riccati(_solver, is_discrete=_solver is scipy.linalg.solve_discrete_are))
