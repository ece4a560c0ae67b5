"""Pseudo-inverses and least squares, whose small singular values count as zero.

A matrix is the sum of the part that is kept and the part that is dropped. The rules hold while the
number of kept values stays the same. They never differentiate singular vectors, which would fail
where values are equal: the SVD is passed along as a constant, only to solve with.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from pyad.library.base.control import when
from pyad.library.base.custom_calls import with_rules
from pyad.library.base.elementwise import stop_gradient
from pyad.library.base.native import lapack
from pyad.library.base.operands import as_static, require_all
from pyad.library.linalg import exported
from pyad.library.linalg.solves import adjoint
from pyad.library.linalg.spectra import singular_factors
from pyad.library.numpy.creation import counting, zeros_like
from pyad.tracing.elements import FLOAT
from pyad.tracing.subfunctions import transposed

Truncation = Sequence[Any]
"""The thin `u`, `s` and `vh`, with no derivative, and which of `s` are kept."""


def _coupling(p: Any, dropped: Any, e: Any) -> Any:
    return adjoint(p) @ (adjoint(e) @ dropped) + dropped @ adjoint(p @ e)


def _coupling_change(p: Any, dropped: Any, e: Any, dp: Any, ddropped: Any) -> Any:
    return _coupling(dp, dropped, e) + _coupling(p, ddropped, e)


def _solve_coupled(p: Any, dropped: Any, b: Any, truncation: Truncation) -> Any:
    """The `e` for which `e = b + _coupling(p, dropped, e)`. The equation is its own adjoint."""

    def solve(p: Any, dropped: Any, b: Any, u: Any, s: Any, vh: Any, is_kept: Any) -> Any:
        is_across = is_kept[..., None] & ~is_kept[..., None, :]
        ratio = np.where(is_across, s[..., None, :] / s[..., None], 0)
        ratio, inside = ratio + ratio.mT, adjoint(u) @ b @ adjoint(vh)
        return b + u @ (ratio * (adjoint(inside) + ratio * inside) / (1 - ratio * ratio)) @ vh

    def pushforward(p: Any, dropped: Any, b: Any, *rest: Any) -> Any:
        truncation, (e, dp, ddropped, db) = rest[:4], rest[4:8]
        source = db + _coupling_change(p, dropped, e, dp, ddropped)
        return _solve_coupled(p, dropped, source, truncation)

    def pullback(p: Any, dropped: Any, b: Any, *rest: Any) -> Any:
        *truncation, e, de = rest
        db = _solve_coupled(p, dropped, de, truncation)
        shares = transposed(_coupling_change, [p, dropped, e], [p, dropped], [db])
        return *shares, db, *map(zeros_like, truncation[:3])

    return with_rules("truncation", solve, [p, dropped, b, *truncation], pushforward, pullback)[0]


def _kept_change(a: Any, p: Any, da: Any, truncation: Truncation) -> Any:
    """How the kept part of `a` changes, as far as its pseudo-inverse `p` can tell.

    That is not just `da`, since the two parts turn so as to stay orthogonal.
    """
    change = da.copy()
    with when(~truncation[-1].all()):
        change[...] = _solve_coupled(p, a - a @ (p @ a), da, truncation)
    return change


def _if_rank_is_below(limit: int, term: Any, truncation: Truncation) -> Any:
    """A term that vanishes at full rank, where its rounding would swamp the others."""
    return np.where((truncation[-1].sum(-1) < limit)[..., None, None], term, 0)


def _truncated_inverse(a: Any, truncation: Truncation) -> Any:
    m, n = a.shape[-2:]

    def invert(a: Any, u: Any, s: Any, vh: Any, is_kept: Any) -> Any:
        return adjoint(vh) * np.where(is_kept, 1 / s, 0)[..., None, :] @ adjoint(u)

    def pushforward(a: Any, *rest: Any) -> Any:
        truncation, (p, da) = rest[:4], rest[4:6]
        e = _kept_change(a, p, da, truncation)
        left, right = p @ adjoint(p) @ adjoint(e), adjoint(p @ e) @ p
        return (
            _if_rank_is_below(m, left - left @ a @ p, truncation)
            + _if_rank_is_below(n, right - p @ a @ right, truncation)
            - p @ e @ p
        )

    return with_rules("pinv", invert, [a, *truncation], pushforward)[0]


def pseudo_inverse(a: Any, relative: Any, absolute: Any = 0.0) -> tuple[Any, Any]:
    """It, and its rank. Singular values up to the sum of the two cutoffs count as zero."""
    u, s, vh = singular_factors(stop_gradient(a))
    is_kept = s > absolute + as_static(relative)[..., None] * s.max(-1, keepdims=True, initial=0)
    return _truncated_inverse(a, (u, s, vh, is_kept)), is_kept.sum(-1)


def least_squares(a: Any, b: Any, cutoff: Any) -> tuple[Any, Any, Any]:
    """The solution for each column of `b`, the rank of the one matrix, and its singular values."""
    (m, n), count, real = a.shape, b.shape[1], a.real.dtype

    def public(a: Any, b: Any, cutoff: Any) -> Any:
        x, _, rank, sizes = np.linalg.lstsq(a, b, cutoff)
        return x, 0, rank, sizes

    def pushforward(a: Any, b: Any, found: Any, *rest: Any) -> Any:
        truncation, (x, da, db) = rest[:4], rest[4:7]
        p = _truncated_inverse(a, truncation)
        e = _kept_change(a, p, da, truncation)
        left, right = adjoint(p) @ (adjoint(e) @ (b - a @ x)), adjoint(e) @ (adjoint(p) @ x)
        inside = db - e @ x + _if_rank_is_below(m, left, truncation)
        return p @ inside + _if_rank_is_below(n, right - p @ (a @ right), truncation)

    specs = [((n, count), a.dtype), ((count,), real), ((), np.dtype(np.intc)), ((min(m, n),), real)]
    found, _, rank, _, succeeded = lapack(
        "lstsq", public, [a, b, as_static(cutoff, FLOAT)], specs, exported.lstsq
    )
    require_all(succeeded, LinAlgError, "SVD did not converge in Linear Least Squares")
    factors = singular_factors(a)
    inputs = [a, b, found, *map(stop_gradient, factors), counting(min(m, n)) < rank]
    x = with_rules("lstsq", lambda a, b, found, *_: found, inputs, pushforward)[0]
    return x, rank, factors[1]
