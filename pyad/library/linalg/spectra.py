"""Eigenvalues, singular values and their vectors, and how they change. All take stacks.

Each derivative is written once, as a pushforward in terms of the factors. That of `eigh` holds for
Hermitian changes. `ties` says what happens where values are equal.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from pyad.library.base.control import when
from pyad.library.base.custom_calls import with_rules
from pyad.library.base.derivative_warnings import derivative_with_warning, with_warning
from pyad.library.base.elementwise import stop_gradient
from pyad.library.base.native import lapack
from pyad.library.linalg import exported, ties
from pyad.library.linalg.factorisations import completed, without_extras
from pyad.library.linalg.solves import adjoint, inverse
from pyad.library.numpy.creation import counting, zeros_like
from pyad.library.numpy.diagonals import eye
from pyad.tracing.subfunctions import transposed

_NO_EIGENVALUES = (LinAlgError, "Eigenvalues did not converge")
_NO_SVD = (LinAlgError, "SVD did not converge")
_EIGENVALUES, _SINGULAR_VALUES = "eigenvalues", "singular values"
_DEFECTIVE = (
    "The matrix is defective up to rounding, so its eigenvalues have no finite derivative.",
    "Work with the matrix itself, as by `np.trace`, `np.linalg.det` or `scipy.linalg.expm`.",
)


def _turn(element: Any, change: Any) -> Any:
    """The rate at which to turn a unit vector's phase, so that an `element` of it stays real.

    Dividing by a tiny element would swamp even results that don't depend on the phase.
    """
    is_tiny = abs(element.real) < np.finfo(element.dtype).eps ** 0.5
    return -1j * change.imag * np.where(is_tiny, 0, 1 / element.real)


# Hermitian matrices


def eigh(a: Any, *, lower: bool) -> Any:
    def factor(a: Any) -> Any:
        public = partial(np.linalg.eigh, UPLO="L" if lower else "U")
        specs = [(a.shape[:-1], a.real.dtype), (a.shape, a.dtype)]
        return lapack(
            "eigh_lo" if lower else "eigh_up",
            public,
            [a],
            specs,
            partial(exported.eigh, lower=lower),
        )

    def pushforward(a: Any, values: Any, v: Any, da: Any) -> Any:
        tied, image = ties.is_tied(values), da @ v
        values = ties.held(values, tied)
        dv = v @ ties.over_gaps(adjoint(v) @ image, values)
        with when(tied.any()):
            rest = ties.remainder(a - v * values[..., None, :] @ adjoint(v), tied)
            dv += v @ ties.over_gaps(adjoint(v) @ (rest @ dv), values)
        if a.dtype.kind == "c":  # LAPACK leaves one end of each vector real
            end = np.s_[..., :1, :] if lower else np.s_[..., -1:, :]
            dv = dv + v * _turn(v[end], dv[end])
        return (ties.to_first_order(v, tied, _EIGENVALUES).conj() * image).real.sum(-2), dv

    values, v = with_rules("eigh", factor, [a], pushforward, fails=_NO_EIGENVALUES)
    return values, ties.arbitrary(v, ties.is_tied(values), _EIGENVALUES)


# General matrices


def _is_defective(a: Any, values: Any, v: Any, w: Any) -> tuple[Any, Any]:
    """For which eigenvalues a defect spoils the derivative of the value, and that of the vector.

    Rounding parts a defective eigenvalue into several, whose vectors `v` are nearly parallel. `w`
    is their inverse.
    """
    eps, condition = np.finfo(a.dtype).eps, abs(w).max(-1, initial=0)
    # Unlike a bound by norms, this one is blind to the units of each row, as LAPACK is.
    error = ties.rounding(a.dtype) * (abs(w) @ abs(a) * abs(v).mT).sum(-1)
    error = np.maximum(error, ties.resolution(values))
    is_apart = abs(ties.gaps_between(values)) > np.fmin(error[..., None], error[..., None, :])
    is_simple = (is_apart | eye(a.shape[-1], dtype=bool)).all(-1)
    is_defective = ~is_simple & ~(condition < eps ** (-1 / 4))
    # The inverse of vectors that are parallel to the last digits may be wrong in any row.
    is_spoilt = (is_defective & ~(condition < eps ** (-2 / 3))).any(-1, keepdims=True)
    misfit = abs(w @ a - values[..., None] * w).max(-1, initial=0)
    is_left_vector = misfit <= eps**0.5 * (abs(w) @ abs(a)).max(-1, initial=0)
    return is_defective | (is_spoilt & ~is_left_vector), is_defective | is_spoilt


def _bases(a: Any, values: Any, v: Any) -> tuple[Any, Any, Any, Any]:
    """The right and left vectors for the rule to use, and what `_is_defective` says of them.

    A warning is drawn only if perturbing what it marks changes a result. At a defect, that must be
    hidden neither by NaNs, nor by huge terms that cancel just as exactly when scaled alike.
    """
    n, v, w = v.shape[-1], v.copy(), inverse(v)
    in_value, in_vector = _is_defective(a, values, v, w)
    is_singular = ~np.isfinite(w).all((-2, -1), keepdims=True)
    with when(is_singular.any()):
        v += is_singular * eye(n) * np.finfo(v.dtype).eps ** 0.5
        w[...] = inverse(v)
    zeros = with_warning(zeros_like(values.real), in_value, *_DEFECTIVE)
    w += (zeros * (1 + counting(n)))[..., None] * (1 + abs(stop_gradient(w)))
    return v, w, in_value, in_vector


def _with_defects_marked(a: Any, values: Any) -> Any:
    """For equal values. The rule can't tell that their cotangents matter if all are zero."""
    is_doubtful = ties.is_tied(values)
    with when(is_doubtful.any()):
        others, v = _eig(stop_gradient(a))
        in_value, _ = _is_defective(a, others, v, inverse(v, raises=False))
        is_doubtful &= in_value.any(-1, keepdims=True)
    return with_warning(values, is_doubtful, *_DEFECTIVE)


def _eig_change(a: Any, values: Any, v: Any, da: Any) -> Any:
    tied = ties.is_tied(values)
    v, w, in_value, in_vector = _bases(a, values, v)
    image, values = da @ v, ties.held(values, tied)
    dv = v @ ties.over_gaps(w @ image, values)
    with when(tied.any()):
        rest = ties.remainder(a - v * values[..., None, :] @ w, tied)
        dv += v @ ties.over_gaps(w @ (rest @ dv), values)
    if a.size:  # LAPACK gives each vector unit length, and makes its largest element real
        largest = partial(np.take_along_axis, indices=abs(v).argmax(-2, keepdims=True), axis=-2)
        stretch = (v.conj() * dv).real.sum(-2, keepdims=True)
        dv = dv + v * (_turn(largest(v), largest(dv)) - stretch)
    dvalues = (ties.to_first_order(w.mT, tied, _EIGENVALUES) * image).sum(-2)
    return (
        derivative_with_warning(dvalues, in_value, *_DEFECTIVE),
        derivative_with_warning(dv, in_vector[..., None, :], *_DEFECTIVE),
    )


def _eig(a: Any) -> Any:
    dtype = np.result_type(a.dtype, 1j)

    def factor(a: Any) -> Any:
        return lapack(
            "eig", np.linalg.eig, [a], [(a.shape[:-1], dtype), (a.shape, dtype)], exported.eig
        )

    return with_rules("eig", factor, [a], _eig_change, fails=_NO_EIGENVALUES)


def eig(a: Any) -> Any:
    """The values and vectors, both complex."""
    values, v = _eig(a)
    return _with_defects_marked(a, values), ties.arbitrary(v, ties.is_tied(values), _EIGENVALUES)


def eigvals(a: Any) -> Any:
    def find(a: Any) -> Any:
        spec = (a.shape[:-1], np.result_type(a.dtype, 1j))
        return lapack(
            "eigvals", np.linalg.eigvals, [a], [spec], partial(exported.eig, has_vectors=False)
        )

    def pushforward(a: Any, values: Any, da: Any) -> Any:
        others, v = _eig(a)
        dvalues, _ = _eig_change(a, others, v, da)
        if not a.size:
            return dvalues
        # With the vectors, the values may come in another order.
        places = counting(a.shape[-1])
        nearest = abs(values[..., None] - others[..., None, :]).argmin(-1)
        is_clear = (nearest[..., None] == places).any(-2).all(-1, keepdims=True)
        return np.take_along_axis(dvalues, np.where(is_clear, nearest, places), -1)

    (values,) = with_rules("eigvals", find, [a], pushforward, fails=_NO_EIGENVALUES)
    return _with_defects_marked(a, values)


# Singular values


def _ties_by_side(a: Any, s: Any) -> tuple[Any, Any]:
    """Which columns of `u` and of `v` are arbitrary.

    For a value of zero, one side may also turn out of the thin basis, or change its phase.
    """
    (m, n), tied = a.shape[-2:], ties.is_tied(s)
    or_zero = tied | (s <= ties.resolution(s))
    if m == n:
        return or_zero if a.dtype.kind == "c" else tied, tied
    return (or_zero, tied) if m > n else (tied, or_zero)


def _thin_svd_change(a: Any, u: Any, s: Any, vh: Any, da: Any) -> Any:
    v, k, tied = adjoint(vh), s.shape[-1], np.logical_or(*_ties_by_side(a, s))
    image, s = da @ v, ties.held(s, tied)

    def moved(basis: Any, turning: Any, image: Any, inside: Any) -> Any:
        if basis.shape[-2] == k:
            return basis @ turning
        return basis @ turning + ties.over(image - basis @ inside, s[..., None, :], s)

    def solve(left: Any, right: Any) -> Any:
        """How `u` and `v` change, given `da @ v` and `adjoint(da) @ u`."""
        in_u, in_v = adjoint(u) @ left, adjoint(v) @ right
        together = ties.over_gaps((in_u + in_v) / 2, s)
        apart = ties.over((in_u - in_v) / 2, s[..., None] + s[..., None, :], s)
        return moved(u, together + apart, left, in_u), moved(v, together - apart, right, in_v)

    def correction(rest: Any, u: Any, v: Any, image: Any, dv: Any) -> Any:
        """What to add to `da @ v`. For a value of zero, `a @ v` does not stay along `u`."""
        at_zero = np.where((s <= ties.resolution(s))[..., None, :], rest @ v, 0)
        return rest @ dv + u @ ties.over(adjoint(image) @ at_zero, s[..., None], s)

    coimage = adjoint(da) @ u
    du, dv = solve(image, coimage)
    with when(tied.any()):
        rest = ties.remainder(a - u * s[..., None, :] @ vh, tied)
        more = solve(
            correction(rest, u, v, image, dv), correction(adjoint(rest), v, u, coimage, du)
        )
        du += more[0]
        dv += more[1]
    ds = (ties.to_first_order(u, tied, _SINGULAR_VALUES).conj() * image).real.sum(-2)
    if da.dtype.kind == "c":  # LAPACK leaves the first row of the smaller factor real
        basis, change = (v, dv) if v.shape[-2] == k else (u, du)
        turn = _turn(basis[..., :1, :], change[..., :1, :])
        du, dv = du + u * turn, dv + v * turn
    return du, ds, adjoint(dv)


def singular_factors(a: Any, *, full_matrices: bool = False) -> Any:
    """`svd`, with no warning on the vectors."""
    *batch, m, n = a.shape
    k = min(m, n)

    def factor(a: Any) -> Any:
        u, vh = ((m, m), (n, n)) if full_matrices else ((m, k), (k, n))
        specs = [((*batch, *u), a.dtype), ((*batch, k), a.real.dtype), ((*batch, *vh), a.dtype)]
        public = partial(np.linalg.svd, full_matrices=full_matrices)
        return lapack(
            "svd_f" if full_matrices else "svd_s",
            public,
            [a],
            specs,
            partial(exported.svd, full_matrices=full_matrices),
        )

    def pushforward(a: Any, u: Any, s: Any, vh: Any, da: Any) -> Any:
        du, ds, dvh = _thin_svd_change(a, u[..., :k], s, vh[..., :k, :], da)
        return completed(du, u.shape[-1]), ds, completed(dvh.mT, vh.shape[-2]).mT

    def pullback(a: Any, u: Any, s: Any, vh: Any, du: Any, ds: Any, dvh: Any) -> Any:
        way_out = "Pass full_matrices=False."
        du = without_extras(du, k, way_out)
        dvh = None if dvh is None else without_extras(dvh.mT, k, way_out).mT
        point = [a, u[..., :k], s, vh[..., :k, :]]
        return transposed(_thin_svd_change, point, [a], [du, ds, dvh])

    return with_rules("svd", factor, [a], pushforward, pullback, _NO_SVD)


def svd(a: Any, *, full_matrices: bool) -> Any:
    u, s, vh = singular_factors(a, full_matrices=full_matrices)
    for basis, tied in zip((u, vh.mT), _ties_by_side(a, s), strict=True):
        thin = basis[..., : s.shape[-1]]
        thin[...] = ties.arbitrary(thin, tied, _SINGULAR_VALUES)
    return u, s, vh
