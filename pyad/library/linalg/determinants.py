"""Determinants, with derivatives that hold for singular matrices too. All take stacks."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyad.library.base.control import when
from pyad.library.base.custom_calls import with_rules
from pyad.library.base.native import lapack
from pyad.library.linalg.solves import adjoint, inverse
from pyad.library.linalg.spectra import svd
from pyad.library.numpy.diagonals import eye


def _trace_of_product(a: Any, b: Any) -> Any:
    return (a.mT * b).sum((-2, -1))


def _products_of_others(s: Any) -> Any:
    """For each element of the last axis, the product of all the rest."""
    ones = np.ones_like(s[..., :1])
    before = np.concatenate([ones, s[..., :-1]], -1).cumprod(-1)
    after = np.concatenate([ones, s[..., :0:-1]], -1).cumprod(-1)
    return before * after[..., ::-1]


def _in_range(x: Any) -> Any:
    limits = np.finfo(x.dtype)
    return (abs(x) >= limits.tiny) & (abs(x) <= limits.max)


def _adjugate(a: Any, det: Any) -> Any:
    """`det * inv(a)`, which exists for singular matrices too. Its rule accounts for `det`."""
    n = a.shape[-1]

    def compute(a: Any, det: Any) -> Any:
        # However small `det` is, its error cancels that of the inverse: they share their pivots.
        adjugate = det[..., None, None] * inverse(a)
        is_right = _in_range(det) & np.isfinite(adjugate).all((-2, -1))
        with when(~is_right.all()):
            u, s, vh = svd(a, full_matrices=False)
            diagonal = determinant(u @ vh)[..., None] * _products_of_others(s)
            by_svd = adjoint(vh) * diagonal[..., None, :] @ adjoint(u)
            adjugate[...] = np.where(is_right[..., None, None], adjugate, by_svd)
        return adjugate

    def change_by_svd(a: Any, da: Any) -> Any:
        u, s, vh = svd(a, full_matrices=False)
        on_diagonal, inside = eye(n, dtype=bool), adjoint(u) @ da @ adjoint(vh)
        minors = _products_of_others(np.where(on_diagonal, 1, s[..., None, :]))
        along = np.where(on_diagonal, 0, minors) @ inside.diagonal(0, -2, -1)[..., None]
        change = np.where(on_diagonal, along, -minors * inside)
        return determinant(u @ vh)[..., None, None] * (adjoint(vh) @ change @ adjoint(u))

    def pushforward(a: Any, det: Any, adjugate: Any, da: Any, ddet: Any) -> Any:
        # The two terms cancel, and lose as many digits as the determinant's condition number has.
        condition = _trace_of_product(abs(adjugate), abs(a)) / abs(det)
        is_regular = _in_range(det) & (condition < np.finfo(a.dtype).eps ** (-1 / 3))
        inverted = adjugate / np.where(is_regular, det, 1)[..., None, None]
        change = _trace_of_product(inverted, da)[..., None, None] * adjugate
        change -= inverted @ da @ adjugate
        with when(~is_regular.all()):
            change[...] = np.where(is_regular[..., None, None], change, change_by_svd(a, da))
        return change

    return with_rules("adjugate", compute, [a, det], pushforward)[0]


def determinant(a: Any) -> Any:
    def compute(a: Any) -> Any:
        return lapack("det", np.linalg.det, [a], [(a.shape[:-2], a.dtype)])[:1]

    def pushforward(a: Any, det: Any, da: Any) -> Any:
        return _trace_of_product(_adjugate(a, det), da)

    return with_rules("det", compute, [a], pushforward)[0]


def log_determinant(a: Any) -> Any:
    """The sign, and the logarithm of the size."""

    def compute(a: Any) -> Any:
        specs = [(a.shape[:-2], a.dtype), (a.shape[:-2], a.real.dtype)]
        return lapack("slogdet", np.linalg.slogdet, [a], specs)[:2]

    def pushforward(a: Any, sign: Any, size: Any, da: Any) -> Any:
        change = _trace_of_product(inverse(a), da)
        return 1j * change.imag * sign, change.real

    return with_rules("slogdet", compute, [a], pushforward)
