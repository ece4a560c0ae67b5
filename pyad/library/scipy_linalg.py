"""`scipy.linalg`, beside the solvers: factorisations, matrix functions and special matrices."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

from pyad.library import linalg, norms
from pyad.library.creation import eye, zeros
from pyad.library.linalg import hermitian
from pyad.library.matrix_rules import adjoint
from pyad.library.operands import as_array, fixed, promoted
from pyad.library.routines import routine
from pyad.library.scipy_solve import checked, one_matrix, solve_triangular
from pyad.tracing.arrays import constant
from pyad.tracing.registry import implements
from pyad.tracing.trace import unsupported


@implements(scipy.linalg.inv)
def inv(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return linalg.inv(*checked(check_finite, a))


@implements(scipy.linalg.det)
def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    value = linalg.det(*checked(check_finite, a))
    return value.astype(np.promote_types(value.dtype, np.float64))


@implements(scipy.linalg.norm)
def norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Any:
    value = norms.norm(checked(check_finite, a)[0], ord, axis, keepdims)
    by_blas = np.ndim(a) == 1 and ord in (None, 2) and axis is None and not keepdims
    return value.item() if by_blas else value


@implements(scipy.linalg.cholesky)
def cholesky(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    return linalg.cholesky(checked(check_finite, a)[0], upper=not lower)


@implements(scipy.linalg.cho_factor)
def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    (x,) = checked(check_finite, a)
    untouched = np.triu(x, 1) if lower else np.tril(x, -1)
    return linalg.cholesky(x, upper=not lower) + untouched, lower


@implements(scipy.linalg.expm)
def expm(A: Any) -> Any:
    x = one_matrix(fixed(A))

    def change(a: Any, da: Any) -> Any:
        return scipy.linalg.expm_frechet(a, da, compute_expm=False, check_finite=False)

    return routine(
        "expm",
        scipy.linalg.expm,
        [x],
        [(x.shape, x.dtype)],
        pullback=lambda a, cotangent: change(adjoint(a), cotangent),
        pushforward=change,
    )[0]


@implements(scipy.linalg.eigvalsh)
def eigvalsh(
    a: Any, *, lower: bool = True, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    return linalg.eigh(checked(check_finite, a)[0], "L" if lower else "U")[0]


@implements(scipy.linalg.eigh)
def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    given = [
        hermitian(one_matrix(x), lower=lower)
        for x in checked(check_finite, *([a] if b is None else [a, b]))
    ]
    if b is None:
        values, vectors = linalg.eigh(given[0])
    else:
        whitener = solve_triangular(
            linalg.cholesky(given[1]), eye(len(given[1]), dtype=given[1].dtype), lower=True
        )
        values, vectors = linalg.eigh(whitener @ given[0] @ whitener.conj().T)
        vectors = whitener.conj().T @ vectors
    if eigvals_only:
        return values
    if vectors.dtype.kind == "c":
        raise unsupported("SciPy's eigenvectors of a complex matrix", "Use np.linalg.eigh.")

    return values, _signed_like(partial(scipy.linalg.eigh, lower=lower), vectors, *given)


def _signed_like(driver: Callable[..., Any], vectors: Any, *arguments: Any) -> Any:
    """NumPy's eigenvectors, with the signs that one of SciPy's drivers picks."""

    def signs(ours: Any, *given: Any) -> Any:
        theirs = driver(*given, check_finite=False)[1]
        return np.where((theirs * ours).sum(axis=0) < 0, -1, 1)

    spec = (vectors.shape[1:], np.dtype(np.int8))
    return vectors * routine("eigh", signs, [vectors, *arguments], [spec])[0]


@implements(scipy.linalg.svd)
def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
) -> Any:
    return linalg.svd(checked(check_finite, a)[0], full_matrices, compute_uv)


@implements(scipy.linalg.svdvals)
def svdvals(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return linalg.svdvals(*checked(check_finite, a))


@implements(scipy.linalg.block_diag)
def block_diag(*arrs: Any) -> Any:
    blocks = [fixed(np.atleast_2d(as_array(x))) for x in arrs]
    matrix = zeros([sum(x.shape[k] for x in blocks) for k in (0, 1)], promoted(*blocks))
    corner = matrix
    for x in blocks:
        rows, columns = x.shape
        corner[:rows, :columns] = x
        corner = corner[rows:, columns:]
    return matrix


@implements(scipy.linalg.toeplitz)
def toeplitz(c: Any, r: Any = None) -> Any:
    column = fixed(c)
    row = column.conj() if r is None else fixed(r)
    if column.ndim != 1 or row.ndim != 1:
        raise unsupported("`toeplitz` of arrays that are not 1-D")
    places = len(row) - 1 + np.subtract.outer(np.arange(len(column)), np.arange(len(row)))
    return np.concatenate([row[:0:-1], column])[constant(places)]


@implements(scipy.linalg.circulant)
def circulant(c: Any) -> Any:
    return toeplitz(c, np.roll(fixed(c)[::-1], 1))


@implements(scipy.linalg.pinv)
def pinv(a: Any, *, check_finite: bool = True) -> Any:
    (x,) = checked(check_finite, a)
    return linalg.pinv(x, max(x.shape[-2:]) * np.finfo(x.dtype).eps)


@implements(scipy.linalg.qr)
def qr(a: Any, overwrite_a: bool = False, *, mode: str = "full", check_finite: bool = True) -> Any:
    modes = {"full": "complete", "economic": "reduced"}
    return tuple(linalg.qr(checked(check_finite, a)[0], modes.get(mode, f"scipy's {mode}")))


@implements(scipy.linalg.lstsq)
def lstsq(
    a: Any,
    b: Any,
    cond: Any = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    left, right = checked(check_finite, a, b)
    solution, residuals, rank, sizes = linalg.lstsq(left, right, -1 if cond is None else cond)
    return (
        solution,
        residuals[0] if right.ndim == 1 and residuals.size else residuals,
        rank.item(),
        sizes,
    )


@implements(scipy.linalg.eigh_tridiagonal)
def eigh_tridiagonal(
    d: Any, e: Any, eigvals_only: bool = False, *, check_finite: bool = True
) -> Any:
    middle, side = checked(check_finite, d, e)
    values, vectors = linalg.eigh(np.diag(middle) + np.diag(side, -1))
    if eigvals_only:
        return values
    return values, _signed_like(scipy.linalg.eigh_tridiagonal, vectors, middle, side)
