"""The derivatives of matrix factorisations, on plain arrays that may be stacks of matrices.

A pullback takes the inputs and then the outputs' cotangents; a pushforward takes the inputs and
then their tangents. Those for Hermitian matrices hold for Hermitian changes.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pyad.errors import UnsupportedError


def adjoint(a: Any) -> Any:
    return a.conj().swapaxes(-1, -2)


def _over(top: Any, bottom: Any) -> Any:
    """A quotient in which zero over anything is zero."""
    return np.where(top == 0, 0, top / bottom)


def _diagonal(a: Any) -> Any:
    return a.diagonal(0, -2, -1)


def _eye(a: Any) -> Any:
    return np.eye(a.shape[-1], dtype=a.dtype)


def solve_pullback(a: Any, b: Any, dx: Any) -> tuple[Any, Any]:
    db = np.linalg.solve(adjoint(a), dx)
    return -db @ adjoint(np.linalg.solve(a, b)), db


def solve_pushforward(a: Any, b: Any, da: Any, db: Any) -> Any:
    return np.linalg.solve(a, db - da @ np.linalg.solve(a, b))


def inv_pushforward(a: Any, da: Any) -> Any:
    inverse = np.linalg.inv(a)
    return -inverse @ da @ inverse


def inv_pullback(a: Any, dinverse: Any) -> Any:
    return inv_pushforward(adjoint(a), dinverse)


def _adjugate(a: Any) -> Any:
    """`det(a) * inv(a)`, which exists for singular matrices too."""
    u, s, vh = np.linalg.svd(a)
    others = np.where(_eye(s) == 1, 1, s[..., None, :]).prod(-1)
    phase = np.asarray(np.linalg.det(u) * np.linalg.det(vh))[..., None, None]
    return phase * adjoint(vh) * others[..., None, :] @ adjoint(u)


def det_pullback(a: Any, ddet: Any) -> Any:
    return ddet[..., None, None] * adjoint(_adjugate(a))


def det_pushforward(a: Any, da: Any) -> Any:
    return _diagonal(_adjugate(a) @ da).sum(-1)


def slogdet_pullback(a: Any, dsign: Any, dlog: Any) -> Any:
    weight = dlog + 1j * (dsign * np.conj(np.linalg.slogdet(a)[0])).imag
    return weight[..., None, None] * adjoint(np.linalg.inv(a))


def slogdet_pushforward(a: Any, da: Any) -> tuple[Any, Any]:
    change = _diagonal(np.linalg.solve(a, da)).sum(-1)
    return 1j * change.imag * np.linalg.slogdet(a)[0], change.real


def _lower_half(a: Any) -> Any:
    return np.tril(a) - 0.5 * a * _eye(a)


def cholesky_pullback(a: Any, dlower: Any) -> Any:
    lower = np.linalg.cholesky(a)
    inverse = np.linalg.inv(lower)
    return adjoint(inverse) @ _lower_half(adjoint(lower) @ dlower) @ inverse


def cholesky_pushforward(a: Any, da: Any) -> Any:
    lower = np.linalg.cholesky(a)
    inverse = np.linalg.inv(lower)
    return lower @ _lower_half(inverse @ da @ adjoint(inverse))


def _over_gaps(top: Any, values: Any) -> Any:
    """`top[i, j] / (values[j] - values[i])`, and zero on the diagonal."""
    return _over(np.where(_eye(values) == 1, 0, top), values[..., None, :] - values[..., None])


def eigh_pullback(uplo: str, a: Any, dw: Any, dv: Any = None) -> Any:
    w, v = np.linalg.eigh(a, uplo)  # type: ignore[call-overload]
    middle = dw[..., None] * _eye(a) + (0 if dv is None else _over_gaps(adjoint(v) @ dv, w))
    return v @ middle @ adjoint(v)


def eigh_pushforward(uplo: str, a: Any, da: Any) -> tuple[Any, Any]:
    w, v = np.linalg.eigh(a, uplo)  # type: ignore[call-overload]
    change = adjoint(v) @ da @ v
    return _diagonal(change).real, v @ _over_gaps(change, w)


def singular_values_pullback(a: Any, ds: Any) -> Any:
    u, _, vh = np.linalg.svd(a, full_matrices=False)
    return u * ds[..., None, :] @ vh


def singular_values_pushforward(a: Any, da: Any) -> Any:
    u, _, vh = np.linalg.svd(a, full_matrices=False)
    return _diagonal(adjoint(u) @ da @ adjoint(vh)).real


def _thin_svd(a: Any, full: bool) -> tuple[Any, Any, Any]:
    u, s, vh = np.linalg.svd(a, full_matrices=full)
    return u[..., : s.shape[-1]], s[..., None, :], adjoint(vh)[..., : s.shape[-1]]


def svd_pullback(full: bool, a: Any, du: Any, ds: Any, dvh: Any) -> Any:
    u, s, v = _thin_svd(a, full)
    k, dv = s.shape[-1], adjoint(dvh)
    if du[..., k:].any() or dv[..., k:].any():
        raise UnsupportedError(
            "The result depends on the extra singular vectors of a full SVD, which are arbitrary "
            "and have no derivative.\nPass full_matrices=False."
        )
    du, dv = du[..., :k], dv[..., :k]
    left, right = adjoint(u) @ du, adjoint(v) @ dv
    squares = s[..., 0, :] ** 2
    middle = _over_gaps(left - adjoint(left), squares) * s + ds[..., None] * _eye(s)
    middle += adjoint(s) * _over_gaps(right - adjoint(right), squares)
    da = u @ middle @ adjoint(v)
    if u.shape[-2] > k:
        da += _over(du - u @ left, s) @ adjoint(v)
    if v.shape[-2] > k:
        da += u @ adjoint(_over(dv - v @ right, s))
    return da


def svd_pushforward(full: bool, a: Any, da: Any) -> tuple[Any, Any, Any]:
    u, s, v = _thin_svd(a, full)
    change = adjoint(u) @ da @ v

    def turned(basis: Any, inside: Any, image: Any) -> Any:
        moved = basis @ _over_gaps(inside * s + adjoint(inside * s), s[..., 0, :] ** 2)
        extra = basis.shape[-2] - basis.shape[-1]
        if extra:
            moved += _over(image - basis @ inside, s)
        undefined = np.full((*basis.shape[:-1], extra * full), np.nan)
        return np.concatenate([moved, undefined], axis=-1)

    dv = turned(v, adjoint(change), adjoint(da) @ u)
    return turned(u, change, da @ v), _diagonal(change), adjoint(dv)


def _folded_up(a: Any) -> Any:
    return np.triu(a) + adjoint(np.tril(a, -1))


def qr_pullback(a: Any, dq: Any, dr: Any) -> Any:
    q, r = np.linalg.qr(a)
    w = dr @ adjoint(r) - adjoint(q) @ dq
    return (dq + q @ (np.triu(w) + np.tril(adjoint(w), -1))) @ adjoint(np.linalg.inv(r))


def qr_pushforward(a: Any, da: Any) -> tuple[Any, Any]:
    q, r = np.linalg.qr(a)
    scaled = da @ np.linalg.inv(r)
    upper = _folded_up(adjoint(q) @ scaled)
    return scaled - q @ upper, upper @ r


def _pinv_change(a: Any, p: Any, da: Any) -> Any:
    left, right = p @ adjoint(p) @ adjoint(da), adjoint(da) @ adjoint(p) @ p
    return -p @ da @ p + left - left @ a @ p + right - p @ a @ right


def pinv_pullback(cutoff: float, a: Any, dp: Any) -> Any:
    return _pinv_change(adjoint(a), adjoint(np.linalg.pinv(a, cutoff)), dp)


def pinv_pushforward(cutoff: float, a: Any, da: Any) -> Any:
    return _pinv_change(a, np.linalg.pinv(a, cutoff), da)


def eig_pullback(a: Any, dvalues: Any, dvectors: Any) -> Any:
    """This and `eig_pushforward` leave the vectors' lengths and phases free."""
    values, vectors = np.linalg.eig(a)
    rows = adjoint(vectors)
    middle = dvalues[..., None] * _eye(a) + _over_gaps(rows @ dvectors, values.conj())
    return np.linalg.solve(rows, middle @ rows)


def eig_pushforward(a: Any, da: Any) -> tuple[Any, Any]:
    values, vectors = np.linalg.eig(a)
    change = np.linalg.solve(vectors, da @ vectors)
    return _diagonal(change), vectors @ _over_gaps(change, values)


def order_of_eigvals(a: Any, values: Any) -> Any:
    """The indices that put the values from `eig` in the order of `eigvals`, which may differ."""
    nearest = abs(np.linalg.eigvals(a)[..., None] - values[..., None, :]).argmin(-1)
    is_ambiguous = (np.diff(np.sort(nearest), axis=-1) == 0).any(-1, keepdims=True)
    return np.where(is_ambiguous, np.arange(a.shape[-1]), nearest)
