"""`numpy.linalg`: its signatures and errors, over the modules that hold the rules."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from pyad.library.base.elementwise import choose_where
from pyad.library.base.operands import (
    as_static,
    inexact,
    known_ints,
    operand,
    require_all,
    unwrapped,
)
from pyad.library.base.source import follow_source
from pyad.library.linalg import determinants, elimination, factorisations, solves, spectra
from pyad.library.linalg.least_squares import least_squares, pseudo_inverse
from pyad.library.linalg.solves import adjoint
from pyad.library.numpy.creation import zeros
from pyad.library.numpy.diagonals import eye
from pyad.library.numpy.shaping import broadcast_to, moveaxis
from pyad.tracing.arrays import Array
from pyad.tracing.elements import DType, real
from pyad.tracing.registry import implements
from pyad.tracing.trace import current, unsupported


def _result_type(function: Any) -> Any:
    """The named tuple in which a NumPy function gives its results."""
    return type(function(np.ones((1, 1))))


def matrices(a: Any, dtype: DType | None = None, *, square: bool = True) -> Array:
    x = as_static(a, dtype or inexact(operand(a).dtype))
    if x.ndim < 2:
        raise LinAlgError(
            f"{x.ndim}-dimensional array given. Array must be at least two-dimensional"
        )
    if square and x.shape[-1] != x.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    return x


def common_dtype(*values: Any) -> DType:
    return np.result_type(*(inexact(operand(x).dtype) for x in values))


def from_triangle(x: Any, *, lower: bool) -> Any:
    """The Hermitian matrix that one triangle of `x` stands for."""
    strict = np.tril(x, -1) if lower else np.triu(x, 1)
    return choose_where(eye(x.shape[-1], dtype=bool), x.real, strict + adjoint(strict))


def stacked_alike(*arrays: Array) -> list[Array]:
    """Matrices, broadcast to one stack."""
    batch = np.broadcast_shapes(*(x.shape[:-2] for x in arrays))
    return [broadcast_to(x, batch + x.shape[-2:]) for x in arrays]


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    dtype = common_dtype(a, b)
    left, right = matrices(a, dtype), as_static(b, dtype)
    if right.ndim == 1:
        return solve(left, right[:, None])[..., 0]
    if right.ndim < 2 or right.shape[-2] != left.shape[-1]:
        raise ValueError(f"solve: shapes {left.shape} and {right.shape} are not aligned")
    left, right = stacked_alike(left, right)
    if elimination.is_small(left) and right.size:
        return elimination.solve(left, right)
    return solves.implicit_solve(solves.DENSE, left, right)


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    x = matrices(a)
    return (
        solve(x, eye(x.shape[-1], dtype=x.dtype)) if elimination.is_small(x) else solves.inverse(x)
    )


@implements(np.linalg.det)
def det(a: Any) -> Any:
    x = matrices(a)
    if 0 < x.shape[-1] <= elimination.LARGEST_EXPANDED_DETERMINANT:
        return elimination.determinant(x)
    return unwrapped(determinants.determinant(x))


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    found = determinants.log_determinant(matrices(a))
    return _result_type(np.linalg.slogdet)(*map(unwrapped, found))


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    x = from_triangle(matrices(a), lower=not upper)
    lower = elimination.cholesky(x) if elimination.is_small(x) else factorisations.cholesky(x)
    return adjoint(lower).copy() if upper else lower


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    if UPLO.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    lower = UPLO.upper() == "L"
    found = spectra.eigh(from_triangle(matrices(a), lower=lower), lower=lower)
    return _result_type(np.linalg.eigh)(*found)


implements(np.linalg.eigvalsh)(lambda a, UPLO="L": eigh(a, UPLO)[0])


@implements(np.linalg.svdvals)
def svdvals(x: Any, /) -> Any:
    return spectra.svd(matrices(x, square=False), full_matrices=False)[1]


@implements(np.linalg.svd)
def svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    if hermitian:
        values, vectors = eigh(a)
        order = np.argsort(abs(values))[..., ::-1]
        values, u = (
            np.take_along_axis(values, order, -1),
            np.take_along_axis(vectors, order[..., None, :], -1),
        )
        found = u, abs(values), adjoint(u * np.copysign(1, values)[..., None, :])
    else:
        full = bool(full_matrices and compute_uv)
        found = spectra.svd(matrices(a, square=False), full_matrices=full)
    return _result_type(np.linalg.svd)(*found) if compute_uv else found[1]


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise unsupported(f"`qr` in the mode {mode!r}")
    x = matrices(a, square=False)
    m, n = x.shape[-2:]
    q, r = factorisations.qr(x[..., : min(m, n)], complete=mode == "complete")
    if n > m:
        r = np.concatenate([r, adjoint(q) @ x[..., m:]], -1)
    elif mode == "complete":
        r = np.concatenate([r, zeros((*x.shape[:-2], m - n, n), x.dtype)], -2)
    return r if mode == "r" else _result_type(np.linalg.qr)(q, r)


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = ...) -> Any:
    x = from_triangle(matrices(a), lower=True) if hermitian else matrices(a, square=False)
    if rcond is not None and rtol is not ...:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    if rcond is None and rtol is None:
        rcond = max(x.shape[-2:]) * np.finfo(x.dtype).eps
    elif rcond is None:
        rcond = 1e-15 if rtol is ... else rtol
    return pseudo_inverse(x, rcond)[0]


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    dtype = common_dtype(a, b)
    double, real_dtype = np.promote_types(dtype, float), np.finfo(dtype).dtype
    left, right = matrices(a, double, square=False), as_static(b, double)
    if left.ndim != 2 or right.ndim not in (1, 2) or len(left) != len(right):
        raise LinAlgError("Incompatible dimensions")
    (m, n), columns = left.shape, right[:, None] if right.ndim == 1 else right
    cutoff = float(np.finfo(double).eps) * max(m, n) if rcond is None else rcond
    x, rank, sizes = least_squares(left, columns, cutoff)
    residuals = zeros(0, real_dtype)
    if m > n and current().assume(real((rank == n).expr), "a least-squares matrix has full rank"):
        misfit = columns - left @ x
        residuals = (misfit * misfit.conj()).real.sum(axis=0).astype(real_dtype)
    solution = x[:, 0] if right.ndim == 1 else x
    return solution.astype(dtype), residuals, unwrapped(rank), sizes.astype(real_dtype)


@implements(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Any:
    a = matrices(x, square=p not in (None, 2, -2))
    if 0 in a.shape[-2:]:
        raise LinAlgError("cond is not defined on empty arrays")
    if p in (None, 2, -2):
        sizes = svdvals(a)
        ratio = sizes[..., -1] / sizes[..., 0] if p == -2 else sizes[..., 0] / sizes[..., -1]
    else:
        inverted = solves.inverse(a, raises=False)
        ratio = np.linalg.matrix_norm(a, ord=p) * np.linalg.matrix_norm(inverted, ord=p)
    is_singular = np.isnan(ratio) & ~np.isnan(a).any((-2, -1))
    return unwrapped(choose_where(is_singular, np.inf, ratio))


@implements(np.linalg.tensorsolve)
def tensorsolve(a: Any, b: Any, axes: Any = None) -> Any:
    left, right = as_static(a), as_static(b)
    if axes is not None:
        left = moveaxis(left, known_ints(axes), range(-len(axes), 0))
    return solve(left.reshape(right.size, -1), right.ravel()).reshape(left.shape[right.ndim :])


def _finite_matrices(a: Any) -> Array:
    x = matrices(a)
    require_all(np.isfinite(x), LinAlgError, "Array must not contain infs or NaNs")
    return x


def is_real(x: Array, values: Array) -> bool:
    """Whether a function of `x` gives its complex `values` as real ones, as it does if it can."""
    return x.dtype.kind != "c" and not values.imag.any()


# From NumPy 2.5, `eig` and `eigvals` give complex results whatever the values are.
_EIG_MAY_BE_REAL = np.lib.NumpyVersion(np.__version__) < "2.5.0.dev0"


@implements(np.linalg.eig)
def eig(a: Any) -> Any:
    x = _finite_matrices(a)
    values, vectors = spectra.eig(x)
    as_real = _EIG_MAY_BE_REAL and is_real(x, values)
    found = (values.real, vectors.real) if as_real else (values, vectors)
    return _result_type(np.linalg.eig)(*found)


@implements(np.linalg.eigvals)
def eigvals(a: Any) -> Any:
    x = _finite_matrices(a)
    values = spectra.eigvals(x)
    return values.real if _EIG_MAY_BE_REAL and is_real(x, values) else values


follow_source(np.linalg.matrix_power, np.linalg.tensorinv)
