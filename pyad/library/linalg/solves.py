"""Linear systems and inverses, with their derivatives. All take stacks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from pyad.library.base.custom_calls import Fails, with_rules
from pyad.library.base.elementwise import stop_gradient
from pyad.library.base.native import lapack
from pyad.library.numpy.creation import zeros_like
from pyad.tracing.subfunctions import transposed

SINGULAR = (LinAlgError, "Singular matrix")


def adjoint(a: Any) -> Any:
    return a.conj().mT


class System(NamedTuple):
    """A kind of matrix `A`, which is affine in the array `data` that holds it.

    `solve(data, b, transpose)` solves with `A` or its plain transpose, and tells whether that
    worked, which matters only if it `fails` with an error. `times(data, x)` is `A @ x`, less any
    constant part of `A`. `b` and `x` are matrices.
    """

    name: str
    solve: Callable[[Any, Any, bool], Any]
    times: Callable[[Any, Any], Any]
    fails: Fails | None = SINGULAR


def implicit_solve(
    system: System, data: Any, b: Any, *, transpose: bool = False, found: Any = None
) -> Any:
    """Solve `A x = b`, or `A.T x = b`. Each derivative is one more solve.

    If the matrix `x` has been `found` already, by a system that never `fails`, it only gets those.
    """
    if b.ndim == 1:
        return implicit_solve(system, data, b[:, None], transpose=transpose)[:, 0]

    def times(x: Any, data: Any) -> Any:
        if not transpose:
            return system.times(data, x)
        return transposed(system.times, [data], [x], [x.conj()])[0].conj()

    def pushforward(data: Any, b: Any, x: Any, ddata: Any, db: Any) -> Any:
        return implicit_solve(system, data, db - times(x, ddata), transpose=transpose)

    def pullback(data: Any, b: Any, x: Any, dx: Any) -> Any:
        db = implicit_solve(system, data, dx.conj(), transpose=not transpose).conj()
        return transposed(times, [x], [data], [-db])[0], db

    def solve(data: Any, b: Any) -> Any:
        found = system.solve(data, b, transpose)
        return found if system.fails else found[0]

    if found is None:
        return with_rules(system.name, solve, [data, b], pushforward, pullback, system.fails)[0]

    def known_pushforward(data: Any, b: Any, _: Any, x: Any, *tangents: Any) -> Any:
        return pushforward(data, b, x, *tangents[:2])

    def known_pullback(data: Any, b: Any, _: Any, x: Any, dx: Any) -> Any:
        # A caller that sees that the solve has failed may go on without its result.
        return *(np.where(dx.any(), share, 0) for share in pullback(data, b, x, dx)), zeros_like(x)

    inputs = [data, b, stop_gradient(found)]
    return with_rules(system.name, lambda *x: x[-1], inputs, known_pushforward, known_pullback)[0]


def _dense_solve(a: Any, b: Any, transpose: bool) -> Any:
    return lapack("solve", np.linalg.solve, [a.mT if transpose else a, b], [(b.shape, b.dtype)])


DENSE = System("solve", _dense_solve, np.matmul)


def inverse(a: Any, *, raises: bool = True) -> Any:
    """If it doesn't raise, as it never does inside a rule, a singular matrix gives NaNs."""

    def invert(a: Any) -> Any:
        found = lapack("inv", np.linalg.inv, [a], [(a.shape, a.dtype)])
        return found if raises else found[0]

    fails = SINGULAR if raises else None
    return with_rules("inv", invert, [a], lambda a, y, da: -(y @ da @ y), fails=fails)[0]
