"""Linear systems, inverses and determinants, with their derivatives. All take stacks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from pyad.library.control import when
from pyad.library.creation import zeros_like
from pyad.library.diagonals import eye
from pyad.library.native import lapack
from pyad.library.routines import with_rules
from pyad.tracing.subfunctions import transposed

SINGULAR = (LinAlgError, "Singular matrix")


def adjoint(a: Any) -> Any:
    return a.conj().mT


class System(NamedTuple):
    """A kind of matrix `A`, which is affine in the array `data` that holds it.

    `solve(data, b, transpose)` solves with `A` or its plain transpose, and tells whether that
    worked. `times(data, x)` is `A @ x`, less any constant part of `A`. `b` and `x` are matrices.
    """

    name: str
    solve: Callable[[Any, Any, bool], Any]
    times: Callable[[Any, Any], Any]
    fails: tuple[type[Exception], str] = SINGULAR


def implicit_solve(system: System, data: Any, b: Any, *, transpose: bool = False) -> Any:
    """Solve `A x = b`, or `A.T x = b`. Each derivative is one more solve."""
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
        return system.solve(data, b, transpose)

    return with_rules(system.name, solve, [data, b], pushforward, pullback, system.fails)[0]


def _dense_solve(a: Any, b: Any, transpose: bool) -> Any:
    return lapack("solve", np.linalg.solve, [a.mT if transpose else a, b], [(b.shape, b.dtype)])


DENSE = System("solve", _dense_solve, np.matmul)


def inverse(a: Any) -> Any:
    def invert(a: Any) -> Any:
        return lapack("inv", np.linalg.inv, [a], [(a.shape, a.dtype)])

    return with_rules("inv", invert, [a], lambda a, y, da: -(y @ da @ y), fails=SINGULAR)[0]


def _trace_of_product(a: Any, b: Any) -> Any:
    return (a.mT * b).sum((-2, -1))


def _adjugate(a: Any, det: Any) -> Any:
    """`det * inv(a)`, which exists for singular matrices too."""
    adjugate, is_regular = zeros_like(a), (det != 0).all()
    with when(is_regular):
        adjugate[...] = det[..., None, None] * inverse(a)
    with when(~is_regular):
        u, s, vh = np.linalg.svd(a)
        others = np.where(eye(s.shape[-1], dtype=bool), 1, s[..., None, :]).prod(-1)
        phase = _determinant(u @ vh)[0][..., None, None]
        adjugate[...] = phase * adjoint(vh) * others[..., None, :] @ adjoint(u)
    return adjugate


def _determinant(a: Any) -> Any:
    return lapack("det", np.linalg.det, [a], [(a.shape[:-2], a.dtype)])[:1]


def determinant(a: Any) -> Any:
    def pushforward(a: Any, det: Any, da: Any) -> Any:
        return _trace_of_product(_adjugate(a, det), da)

    return with_rules("det", _determinant, [a], pushforward)[0]


def log_determinant(a: Any) -> Any:
    """The sign, and the logarithm of the size."""

    def compute(a: Any) -> Any:
        specs = [(a.shape[:-2], a.dtype), (a.shape[:-2], a.real.dtype)]
        return lapack("slogdet", np.linalg.slogdet, [a], specs)[:2]

    def pushforward(a: Any, sign: Any, size: Any, da: Any) -> Any:
        change = _trace_of_product(inverse(a), da)
        return 1j * change.imag * sign, change.real

    return with_rules("slogdet", compute, [a], pushforward)
