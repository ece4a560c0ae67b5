"""The Cholesky and QR factorisations, and how they change. Both take stacks.

Each derivative is written once, as a pushforward in terms of the factors. That of `cholesky` holds
for Hermitian changes.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from pyad.errors import UnsupportedError
from pyad.library.base.control import when
from pyad.library.base.custom_calls import routine, with_rules
from pyad.library.base.derivative_warnings import with_warning
from pyad.library.base.native import householder_qr, lapack
from pyad.library.linalg import exported
from pyad.library.linalg.solves import adjoint, inverse, solve_lower
from pyad.library.linalg.ties import rounding
from pyad.library.numpy.creation import full, zeros
from pyad.library.numpy.diagonals import eye
from pyad.tracing.subfunctions import transposed

NOT_DEFINITE = (LinAlgError, "Matrix is not positive definite")


def _on_diagonal(a: Any) -> Any:
    return eye(a.shape[-1], dtype=bool)


def cholesky(a: Any) -> Any:
    def factor(a: Any) -> Any:
        return lapack(
            "cholesky_lo", np.linalg.cholesky, [a], [(a.shape, a.dtype)], exported.cholesky
        )

    def pushforward(a: Any, lower: Any, da: Any) -> Any:
        change = adjoint(solve_lower(lower, adjoint(solve_lower(lower, da))))
        return lower @ np.where(_on_diagonal(a), change.real / 2, np.tril(change))

    return with_rules("cholesky", factor, [a], pushforward, fails=NOT_DEFINITE)[0]


# A full SVD or QR completes a basis with vectors that are arbitrary, and so have no derivative.


def completed(change: Any, columns: int) -> Any:
    """The tangent of a basis, which is NaN in its arbitrary vectors."""
    *batch, k = change.shape
    return np.concatenate([change, full((*batch, columns - k), np.nan, change.dtype)], -1)


def without_extras(cotangent: Any, k: int, way_out: str) -> Any:
    """The cotangent of the first `k` vectors. A run in which the others have one raises."""

    def refuse(_: Any) -> None:
        raise UnsupportedError(
            "The result depends on the vectors that complete a basis, which are arbitrary and "
            f"have no derivative.\n{way_out}"
        )

    if cotangent is None or cotangent.shape[-1] == k:
        return cotangent
    extras, nothing = cotangent[..., k:], zeros((), cotangent.dtype)
    with when((extras != 0).any()):
        nothing[...] = routine("refusal", refuse, [extras], [((), nothing.dtype)])[0]
    return cotangent[..., :k] + nothing


def _is_dependent(r: Any) -> Any:
    """Which columns are combinations of those before them, up to rounding."""
    return abs(r.diagonal(0, -2, -1)) <= rounding(r.dtype) * abs(r).max(-2, initial=0)


def _thin_qr_change(a: Any, q: Any, r: Any, da: Any) -> Any:
    # The columns before a dependent one don't depend on what takes the place of its pivot.
    size = abs(r).max((-2, -1), keepdims=True, initial=0)
    is_replaced = _on_diagonal(r) & _is_dependent(r)[..., None, :]
    scaled = da @ inverse(np.where(is_replaced, np.where(size > 0, size, 1), r))
    inside = adjoint(q) @ scaled
    upper = np.where(_on_diagonal(r), inside.real, np.triu(inside) + adjoint(np.tril(inside)))
    dq = scaled - q @ upper
    return dq, np.triu(adjoint(q) @ da + adjoint(dq) @ a)


def qr(a: Any, *, complete: bool) -> Any:
    """Q and the square R, of matrices that are not wide."""
    m, n = a.shape[-2:]
    columns = m if complete else n

    def pushforward(a: Any, q: Any, r: Any, da: Any) -> Any:
        dq, dr = _thin_qr_change(a, q[..., :n], r, da)
        return completed(dq, columns), dr

    def pullback(a: Any, q: Any, r: Any, dq: Any, dr: Any) -> Any:
        dq = without_extras(dq, n, "Ask for the reduced or economic factors.")
        return transposed(_thin_qr_change, [a, q[..., :n], r], [a], [dq, dr])

    loops = exported.reflectors, partial(exported.orthogonal_factor, columns=columns)
    factor = partial(householder_qr, columns=columns, exported_as=loops)
    q, r = with_rules("qr", factor, [a], pushforward, pullback)
    is_arbitrary = _is_dependent(r)
    if m == n and a.dtype.kind != "c":  # the other columns of Q leave the last one no choice
        is_arbitrary[..., -1:] = False
    is_arbitrary = is_arbitrary.cumsum(-1) > 0
    cause = "From a column that depends on those before it, the QR factors have no derivative."
    way_out = "Leave that column out, or use `np.linalg.lstsq` or `np.linalg.pinv`."
    q[..., :n] = with_warning(q[..., :n], is_arbitrary[..., None, :], cause, way_out)
    return q, with_warning(r, is_arbitrary[..., None], cause, way_out)
