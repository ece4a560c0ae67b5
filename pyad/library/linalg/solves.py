"""Linear systems and inverses, with their derivatives. All take stacks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from pyad.library.base.custom_calls import Fails, with_rules
from pyad.library.base.elementwise import stop_gradient
from pyad.library.base.native import in_double
from pyad.library.linalg import lapack, lu
from pyad.library.linalg.lapack import Lapack, Overwritten
from pyad.library.linalg.lu import Factors
from pyad.library.numpy.creation import zeros_like
from pyad.tracing.subfunctions import transposed

SINGULAR = (LinAlgError, "Singular matrix")


def adjoint(a: Any) -> Any:
    return a.conj().mT


class System(NamedTuple):
    """A kind of matrix `A`, which is affine in the array `data` that holds it.

    `solve(data, b, transpose, *factors)` solves with `A` or its plain transpose, and tells whether
    that worked, which matters only if it `fails` with an error. `times(data, x)` is `A @ x`, less
    any constant part of `A`. `b` and `x` are matrices. `factor(data)` gives arrays with no
    derivative, which the solve shares with all its derivatives.
    """

    name: str
    solve: Callable[..., Any]
    times: Callable[[Any, Any], Any]
    fails: Fails | None = SINGULAR
    factor: Callable[[Any], Factors] = lambda data: ()


def implicit_solve(
    system: System, data: Any, b: Any, *, transpose: bool = False, found: Any = None
) -> Any:
    """Solve `A x = b`, or `A.T x = b`. Each derivative is one more solve.

    If the matrix `x` has been `found` already, by a system that never `fails`, it only gets those.
    """
    if b.ndim == 1:
        return implicit_solve(system, data, b[:, None], transpose=transpose)[:, 0]
    return _solve(system, data, b, system.factor(data), transpose, found)


def _solve(
    system: System, data: Any, b: Any, factors: Factors, transpose: bool, found: Any = None
) -> Any:
    count, is_found = len(factors), found is not None
    constants = [*factors, stop_gradient(found)] if is_found else factors
    x_at = len(constants)

    def times(x: Any, data: Any) -> Any:
        if not transpose:
            return system.times(data, x)
        return transposed(system.times, [data], [x], [x.conj()])[0].conj()

    def solve(data: Any, b: Any, *constants: Any) -> Any:
        if is_found:
            return constants[-1]
        solved = system.solve(data, b, transpose, *constants)
        return solved if system.fails else solved[0]

    def pushforward(data: Any, b: Any, *rest: Any) -> Any:
        x, ddata, db = rest[x_at : x_at + 3]
        return _solve(system, data, db - times(x, ddata), rest[:count], transpose)

    def pullback(data: Any, b: Any, *rest: Any) -> Any:
        *constants, x, dx = rest
        db = _solve(system, data, dx.conj(), constants[:count], not transpose).conj()
        shares = [transposed(times, [x], [data], [-db])[0], db]
        if is_found:  # A caller that sees that the solve has failed may go on without its result.
            shares = [np.where(dx.any(), share, 0) for share in shares]
        return *shares, *(zeros_like(c) for c in constants if c.dtype.kind in "fc")

    inputs = [data, b, *constants]
    return with_rules(system.name, solve, inputs, pushforward, pullback, system.fails)[0]


DENSE = System("solve", lu.solve, np.matmul, factor=lu.factor)


def triangular(library: Lapack, *, lower: bool, unit_diagonal: bool = False) -> System:
    """One triangle of a square array. The other is not read. If singular, it gives NaNs."""

    def solve(a: Any, b: Any, transpose: bool) -> Any:
        if not b.size:
            return b, True
        (*stack, n, count), flags = b.shape, ("LU"[lower], "TN"[transpose], "NU"[unit_diagonal])
        arrays = a, n, Overwritten(b.mT), n
        x, info = library.call("trtrs", b.dtype, *flags, n, count, *arrays, stack=stack)
        return np.where((info == 0)[..., None, None], x.mT, np.nan), (info == 0).all()

    def times(a: Any, x: Any) -> Any:
        return (np.tril(a, -unit_diagonal) if lower else np.triu(a, +unit_diagonal)) @ x

    return System("solve_triangular", solve, times, fails=None)


def solve_lower(lower: Any, b: Any) -> Any:
    """Solve with a lower triangular matrix, in double precision as `numpy.linalg` would."""
    library, double = lapack.of_numpy(), in_double(b.dtype)
    system = DENSE._replace(fails=None) if library is None else triangular(library, lower=True)
    x = implicit_solve(system, lower.astype(double, copy=False), b.astype(double, copy=False))
    return x.astype(b.dtype, copy=False)


def inverse(a: Any, factors: Factors = (), *, raises: bool = True) -> Any:
    """If it doesn't raise, as it never does inside a rule, a singular matrix gives NaNs."""
    y_at = len(factors)

    def invert(a: Any, *factors: Any) -> Any:
        found = lu.invert(a, *factors)
        return found if raises else found[0]

    def pushforward(a: Any, *rest: Any) -> Any:
        y, da = rest[y_at : y_at + 2]
        return -(y @ da @ y)

    fails = SINGULAR if raises else None
    return with_rules("inv", invert, [a, *factors], pushforward, fails=fails)[0]
