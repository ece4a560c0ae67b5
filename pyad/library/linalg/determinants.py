"""Determinants, with derivatives that hold for singular matrices too. All take stacks."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyad.library.base.control import when
from pyad.library.base.custom_calls import with_rules
from pyad.library.linalg import lu
from pyad.library.linalg.lu import Factors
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


def _svd_or_nan(a: Any) -> Any:
    """LAPACK's SVD may never return from a matrix with an infinity."""
    is_finite = np.isfinite(a).all((-2, -1))[..., None]
    u, s, vh = svd(np.where(is_finite[..., None], a, 0), full_matrices=False)
    return u, np.where(is_finite, s, np.nan), vh


def _adjugate(a: Any, det: Any, factors: Factors) -> Any:
    """`det * inv(a)`, which exists for singular matrices too. Its rule accounts for `det`."""
    n, count = a.shape[-1], len(factors)

    def compute(a: Any, det: Any, *factors: Any) -> Any:
        # However small `det` is, its error cancels that of the inverse: they share their pivots.
        adjugate = det[..., None, None] * inverse(a, factors)
        is_right = _in_range(det) & np.isfinite(adjugate).all((-2, -1))
        with when(~is_right.all()):
            u, s, vh = _svd_or_nan(a)
            diagonal = determinant(u @ vh)[..., None] * _products_of_others(s)
            by_svd = adjoint(vh) * diagonal[..., None, :] @ adjoint(u)
            adjugate[...] = np.where(is_right[..., None, None], adjugate, by_svd)
        return adjugate

    def change_by_svd(a: Any, da: Any) -> Any:
        u, s, vh = _svd_or_nan(a)
        on_diagonal, inside = eye(n, dtype=bool), adjoint(u) @ da @ adjoint(vh)
        minors = _products_of_others(np.where(on_diagonal, 1, s[..., None, :]))
        along = np.where(on_diagonal, 0, minors) @ inside.diagonal(0, -2, -1)[..., None]
        change = np.where(on_diagonal, along, -minors * inside)
        return determinant(u @ vh)[..., None, None] * (adjoint(vh) @ change @ adjoint(u))

    def pushforward(a: Any, det: Any, *rest: Any) -> Any:
        adjugate, da = rest[count : count + 2]
        # The two terms cancel, and lose as many digits as the determinant's condition number has.
        condition = _trace_of_product(abs(adjugate), abs(a)) / abs(det)
        is_regular = _in_range(det) & (condition < np.finfo(a.dtype).eps ** (-1 / 3))
        inverted = adjugate / np.where(is_regular, det, 1)[..., None, None]
        change = _trace_of_product(inverted, da)[..., None, None] * adjugate
        change -= inverted @ da @ adjugate
        with when(~is_regular.all()):
            change[...] = np.where(is_regular[..., None, None], change, change_by_svd(a, da))
        return change

    return with_rules("adjugate", compute, [a, det, *factors], pushforward)[0]


def determinant(a: Any) -> Any:
    factors = lu.factor(a)
    count = len(factors)

    def pushforward(a: Any, *rest: Any) -> Any:
        det, da = rest[count : count + 2]
        return _trace_of_product(_adjugate(a, det, rest[:count]), da)

    return with_rules("det", lu.determinant, [a, *factors], pushforward)[0]


def log_determinant(a: Any) -> Any:
    """The sign, and the logarithm of the size."""
    factors = lu.factor(a)
    count = len(factors)

    def pushforward(a: Any, *rest: Any) -> Any:
        sign, _, da = rest[count : count + 3]
        change = _trace_of_product(inverse(a, rest[:count]), da)
        return 1j * change.imag * sign, change.real

    return with_rules("slogdet", lu.log_determinant, [a, *factors], pushforward)
