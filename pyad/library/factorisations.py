"""Matrix factorisations, and how they change. All take stacks.

Each derivative is written once, as a pushforward in terms of the factors. Those for Hermitian
matrices hold for Hermitian changes.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from pyad.errors import UnsupportedError
from pyad.library.control import when
from pyad.library.creation import counting, full, zeros
from pyad.library.diagonals import eye
from pyad.library.elementwise import times_partial
from pyad.library.native import householder_qr, lapack
from pyad.library.routines import routine, with_rules
from pyad.library.systems import DENSE, adjoint, implicit_solve, inverse
from pyad.tracing.subfunctions import transposed

NOT_DEFINITE = (LinAlgError, "Matrix is not positive definite")
_NO_EIGENVALUES = (LinAlgError, "Eigenvalues did not converge")
_NO_SVD = (LinAlgError, "SVD did not converge")


def _diagonal(a: Any) -> Any:
    return a.diagonal(0, -2, -1)


def _on_diagonal(a: Any) -> Any:
    return eye(a.shape[-1], dtype=bool)


def _over_gaps(top: Any, values: Any) -> Any:
    """`top[i, j] / (values[j] - values[i])`, but zero on the diagonal and wherever `top` is."""
    gaps = values[..., None, :] - values[..., None]
    return times_partial(top, np.where(_on_diagonal(top), 0, 1 / gaps))


def _turn(element: Any, change: Any) -> Any:
    """The rate at which to turn a unit vector's phase, so that an `element` of it stays real.

    Dividing by a tiny element would swamp even results that don't depend on the phase.
    """
    is_tiny = abs(element.real) < np.finfo(element.dtype).eps ** 0.5
    return -1j * change.imag * np.where(is_tiny, 0, 1 / element.real)


def cholesky(a: Any) -> Any:
    def factor(a: Any) -> Any:
        return lapack("cholesky_lo", np.linalg.cholesky, [a], [(a.shape, a.dtype)])

    def pushforward(a: Any, lower: Any, da: Any) -> Any:
        whitener = inverse(lower)
        change = whitener @ da @ adjoint(whitener)
        return lower @ np.where(_on_diagonal(a), change.real / 2, np.tril(change))

    return with_rules("cholesky", factor, [a], pushforward, fails=NOT_DEFINITE)[0]


def eigh(a: Any, *, lower: bool) -> Any:
    def factor(a: Any) -> Any:
        public = partial(np.linalg.eigh, UPLO="L" if lower else "U")
        specs = [(a.shape[:-1], a.real.dtype), (a.shape, a.dtype)]
        return lapack("eigh_lo" if lower else "eigh_up", public, [a], specs)

    def pushforward(a: Any, values: Any, v: Any, da: Any) -> Any:
        image = da @ v
        dv = v @ _over_gaps(adjoint(v) @ image, values)
        if a.dtype.kind == "c":  # LAPACK leaves one end of each vector real
            end = np.s_[..., :1, :] if lower else np.s_[..., -1:, :]
            dv = dv + v * _turn(v[end], dv[end])
        return (v.conj() * image).real.sum(-2), dv

    return with_rules("eigh", factor, [a], pushforward, fails=_NO_EIGENVALUES)


def eig(a: Any) -> Any:
    """The values and vectors, both complex."""
    dtype = np.result_type(a.dtype, 1j)

    def factor(a: Any) -> Any:
        return lapack("eig", np.linalg.eig, [a], [(a.shape[:-1], dtype), (a.shape, dtype)])

    def pushforward(a: Any, values: Any, v: Any, da: Any) -> Any:
        change = implicit_solve(DENSE, v, da @ v)
        dv = v @ _over_gaps(change, values)
        if a.size:  # LAPACK gives each vector unit length, and makes its largest element real
            largest = partial(np.take_along_axis, indices=abs(v).argmax(-2, keepdims=True), axis=-2)
            stretch = (v.conj() * dv).real.sum(-2, keepdims=True)
            dv = dv + v * (_turn(largest(v), largest(dv)) - stretch)
        return _diagonal(change), dv

    return with_rules("eig", factor, [a], pushforward, fails=_NO_EIGENVALUES)


def eigvals(a: Any) -> Any:
    def find(a: Any) -> Any:
        spec = (a.shape[:-1], np.result_type(a.dtype, 1j))
        return lapack("eigvals", np.linalg.eigvals, [a], [spec])

    def pushforward(a: Any, values: Any, da: Any) -> Any:
        others, v = eig(a)
        change = _diagonal(implicit_solve(DENSE, v, da @ v))
        if not a.size:
            return change
        # With the vectors, the values may come in another order.
        places = counting(a.shape[-1])
        nearest = abs(values[..., None] - others[..., None, :]).argmin(-1)
        is_clear = (nearest[..., None] == places).any(-2).all(-1, keepdims=True)
        return np.take_along_axis(change, np.where(is_clear, nearest, places), -1)

    return with_rules("eigvals", find, [a], pushforward, fails=_NO_EIGENVALUES)[0]


# A full SVD or QR completes a basis with vectors that are arbitrary, and so have no derivative.


def _completed(change: Any, columns: int) -> Any:
    """The tangent of a basis, which is NaN in its arbitrary vectors."""
    *batch, k = change.shape
    return np.concatenate([change, full((*batch, columns - k), np.nan, change.dtype)], -1)


def _without_extras(cotangent: Any, k: int, way_out: str) -> Any:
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


def _thin_svd_change(u: Any, s: Any, vh: Any, da: Any) -> Any:
    v, sizes, k = adjoint(vh), s[..., None, :], s.shape[-1]
    image = da @ v
    change = adjoint(u) @ image

    def turned(basis: Any, inside: Any, image: Any) -> Any:
        moved = basis @ _over_gaps(inside * sizes + adjoint(inside * sizes), s * s)
        if basis.shape[-2] == k:
            return moved
        return moved + times_partial(image - basis @ inside, 1 / sizes)

    du, dv = turned(u, change, image), turned(v, adjoint(change), adjoint(da) @ u)
    if da.dtype.kind == "c":  # LAPACK leaves the first row of the smaller factor real
        du = du + u * (1j * times_partial(_diagonal(change).imag[..., None, :], 1 / sizes))
        basis, moved = (v, dv) if v.shape[-2] == k else (u, du)
        turn = _turn(basis[..., :1, :], moved[..., :1, :])
        du, dv = du + u * turn, dv + v * turn
    return du, (u.conj() * image).real.sum(-2), adjoint(dv)


def _singular_factors(a: Any, full_matrices: bool) -> Any:
    *batch, m, n = a.shape
    k = min(m, n)
    u, vh = ((m, m), (n, n)) if full_matrices else ((m, k), (k, n))
    specs = [((*batch, *u), a.dtype), ((*batch, k), a.real.dtype), ((*batch, *vh), a.dtype)]
    public = partial(np.linalg.svd, full_matrices=full_matrices)
    return lapack("svd_f" if full_matrices else "svd_s", public, [a], specs)


def svd(a: Any, *, full_matrices: bool) -> Any:
    k = min(a.shape[-2:])

    def pushforward(a: Any, u: Any, s: Any, vh: Any, da: Any) -> Any:
        du, ds, dvh = _thin_svd_change(u[..., :k], s, vh[..., :k, :], da)
        return _completed(du, u.shape[-1]), ds, _completed(dvh.mT, vh.shape[-2]).mT

    def pullback(a: Any, u: Any, s: Any, vh: Any, du: Any, ds: Any, dvh: Any) -> Any:
        way_out = "Pass full_matrices=False."
        du = _without_extras(du, k, way_out)
        dvh = None if dvh is None else _without_extras(dvh.mT, k, way_out).mT
        return transposed(_thin_svd_change, [u[..., :k], s, vh[..., :k, :]], [a], [du, ds, dvh])

    factor = partial(_singular_factors, full_matrices=full_matrices)
    return with_rules("svd", factor, [a], pushforward, pullback, _NO_SVD)


def _thin_qr_change(q: Any, r: Any, da: Any) -> Any:
    scaled = da @ inverse(r)
    inside = adjoint(q) @ scaled
    upper = np.where(_on_diagonal(r), inside.real, np.triu(inside) + adjoint(np.tril(inside)))
    return scaled - q @ upper, upper @ r


def qr(a: Any, *, complete: bool) -> Any:
    """Q and the square R, of matrices that are not wide."""
    m, n = a.shape[-2:]
    columns = m if complete else n

    def pushforward(a: Any, q: Any, r: Any, da: Any) -> Any:
        dq, dr = _thin_qr_change(q[..., :n], r, da)
        return _completed(dq, columns), dr

    def pullback(a: Any, q: Any, r: Any, dq: Any, dr: Any) -> Any:
        dq = _without_extras(dq, n, "Ask for the reduced or economic factors.")
        return transposed(_thin_qr_change, [q[..., :n], r], [a], [dq, dr])

    return with_rules("qr", partial(householder_qr, columns=columns), [a], pushforward, pullback)


def pseudo_inverse(a: Any, relative: float, absolute: float = 0.0) -> Any:
    """Singular values up to the sum of the two cutoffs count as zero, and are taken to stay so."""

    def invert(a: Any) -> Any:
        u, s, vh, succeeded = _singular_factors(a, full_matrices=False)
        is_kept = s > absolute + relative * s.max(-1, keepdims=True, initial=0)
        return adjoint(vh) * np.where(is_kept, 1 / s, 0)[..., None, :] @ adjoint(u), succeeded

    def pushforward(a: Any, p: Any, da: Any) -> Any:
        change = -(p @ da @ p)
        left, right = p @ adjoint(p) @ adjoint(da), adjoint(da) @ adjoint(p) @ p
        return change + left - left @ a @ p + right - p @ a @ right

    return with_rules("pinv", invert, [a], pushforward, fails=_NO_SVD)[0]
