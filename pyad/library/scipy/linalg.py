"""`scipy.linalg`: factorisations and special matrices. It also loads the rest of the package."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

from pyad.errors import UnsupportedError
from pyad.library.base.custom_calls import routine
from pyad.library.base.operands import as_array, as_static, known_ints, promoted, require_all
from pyad.library.linalg import functions, norms, spectra, ties
from pyad.library.linalg.functions import from_triangle, matrices
from pyad.library.linalg.least_squares import pseudo_inverse
from pyad.library.linalg.solves import adjoint
from pyad.library.numpy.creation import asarray_chkfinite, full, zeros
from pyad.library.numpy.diagonals import eye
from pyad.library.scipy import lapack_wrappers, matrix_functions  # noqa: F401
from pyad.library.scipy.solve import checked, one_matrix, solve, solve_triangular
from pyad.tracing.arrays import constant
from pyad.tracing.registry import implements
from pyad.tracing.trace import unsupported

# From SciPy 1.18, its residuals are an array of the solution's dtype, with NaNs if the rank is low.
_LSTSQ_IS_BATCHED = np.lib.NumpyVersion(scipy.__version__) >= "1.18.0.dev0"


@implements(scipy.linalg.inv)
def inv(
    a: Any,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> Any:
    x = matrices(*checked(check_finite, a))
    if assume_a is None:
        return functions.inv(x)
    return solve(x, eye(x.shape[-1], dtype=x.dtype), lower, check_finite=False, assume_a=assume_a)


@implements(scipy.linalg.det)
def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    value = functions.det(*checked(check_finite, a))
    return value.astype(np.promote_types(value.dtype, np.float64))


@implements(scipy.linalg.norm)
def norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Any:
    x = as_array(asarray_chkfinite(a) if check_finite else a)
    is_vector = x.ndim == 1 and x.dims != (0,) and x.dtype.kind in "fc"
    if not is_vector or ord not in (None, 2) or axis is not None or keepdims:
        return norms.norm(x, ord, axis, keepdims)
    # SciPy calls BLAS, where the squares neither overflow nor underflow.
    wide = x.astype(np.promote_types(x.dtype, float), copy=False)
    rough = np.vdot(wide, wide).real
    is_tiny = (rough < 2.0**-800) & wide.any()
    scale = np.where(rough > 2.0**800, 2.0**-600, np.where(is_tiny, 2.0**600, 1.0))
    return (norms.norm(wide * scale) / scale).astype(x.real.dtype, copy=False).item()


@implements(scipy.linalg.cholesky)
def cholesky(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    return functions.cholesky(checked(check_finite, a)[0], upper=not lower)


@implements(scipy.linalg.cho_factor)
def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    (x,) = checked(check_finite, a)
    untouched = np.triu(x, 1) if lower else np.tril(x, -1)
    flag = lower if x.ndim == 2 else np.full_like(x, lower, bool, shape=x.shape[:-2])
    return functions.cholesky(x, upper=not lower) + untouched, flag


def _picked_by(
    driver: Callable[..., Any], values: Any, vectors: Any, chosen: slice, *arguments: Any
) -> Any:
    """The `chosen` eigenvectors as a driver of SciPy's gives them, from all those of NumPy.

    They differ in sign, and by a rotation where values are equal.
    """

    def mixing(ours: Any, are_equal: Any, *given: Any) -> Any:
        theirs = driver(*given, check_finite=False)[1]
        is_generalised = len(given) == 2 and given[1].ndim > 1
        overlap = adjoint(ours) @ (given[1] @ theirs if is_generalised else theirs)
        is_simple = are_equal.sum(-2, keepdims=True) == 1
        return are_equal * np.where(is_simple, np.where(overlap.real < 0, -1, 1), overlap)

    are_equal = ties.are_equal(values)[..., chosen]
    if not are_equal.size:
        return vectors[..., chosen]
    spec = (are_equal.shape, vectors.dtype)
    return vectors @ routine("eigh", mixing, [vectors, are_equal, *arguments], [spec])[0]


def _subset(values: Any, by_index: Any, by_value: Any) -> slice:
    """The eigenvalues that were asked for, among all of them."""
    if by_index is not None and by_value is not None:
        raise ValueError("Either index or value subset can be requested.")
    if by_value is not None:
        if values.ndim > 1:
            raise unsupported("a range of the eigenvalues of a stack", "Loop over the stack.")
        return slice(*known_ints([(values <= limit).sum() for limit in by_value]))
    low, high = (0, values.shape[-1] - 1) if by_index is None else known_ints(by_index)
    if by_index is not None and not 0 <= low <= high < values.shape[-1]:
        raise ValueError("Requested eigenvalue indices are not valid.")
    return slice(low, high + 1)


@implements(scipy.linalg.eigh)
def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: Any = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
) -> Any:
    if type != 1:
        raise unsupported(f"a generalised eigenproblem of type {type}")
    arrays = checked(check_finite, *([a] if b is None else [a, b]))
    scipy.linalg.eigh(*[np.eye(1)] * len(arrays), driver=driver)  # it may not suit the problem
    given, side = [from_triangle(matrices(x), lower=lower) for x in arrays], "L" if lower else "U"
    if b is None:
        values, vectors = functions.eigh(given[0], side)
    else:
        identity = eye(given[1].shape[-1], dtype=given[1].dtype)
        whitener = solve_triangular(functions.cholesky(given[1]), identity, lower=True)
        values, vectors = functions.eigh(whitener @ given[0] @ adjoint(whitener), side)
        vectors = adjoint(whitener) @ vectors
    chosen = _subset(values, subset_by_index, subset_by_value)
    if eigvals_only:
        return values[..., chosen]
    options: dict[str, Any] = {"lower": lower, "driver": driver}
    if subset_by_index is not None or subset_by_value is not None:
        options["subset_by_index"] = chosen.start, chosen.stop - 1
    scipys = partial(scipy.linalg.eigh, **options)
    return values[..., chosen], _picked_by(scipys, values, vectors, chosen, *given)


@implements(scipy.linalg.eigvalsh)
def eigvalsh(a: Any, b: Any = None, **options: Any) -> Any:
    return eigh(a, b, eigvals_only=True, **options)


@implements(scipy.linalg.eigh_tridiagonal)
def eigh_tridiagonal(
    d: Any,
    e: Any,
    eigvals_only: bool = False,
    select: str = "a",
    select_range: Any = None,
    check_finite: bool = True,
    tol: Any = 0.0,
    lapack_driver: str = "auto",
) -> Any:
    middle, side = checked(check_finite, d, e)
    if middle.dtype.kind == "c":
        raise TypeError("Only real arrays currently supported")
    if tol != 0 or select not in ("a", "i", "v"):
        raise unsupported("`eigh_tridiagonal` with a tolerance, or this way to select")
    values, vectors = functions.eigh(np.diag(middle) + np.diag(side, -1))
    chosen = _subset(values, *(select_range if select == how else None for how in "iv"))
    if eigvals_only:
        return values[chosen]
    options = (
        {"select": "i", "select_range": (chosen.start, chosen.stop - 1)} if select != "a" else {}
    )
    driver = partial(scipy.linalg.eigh_tridiagonal, lapack_driver=lapack_driver, **options)
    return values[chosen], _picked_by(driver, values, vectors, chosen, middle, side)


@implements(scipy.linalg.eigvalsh_tridiagonal)
def eigvalsh_tridiagonal(d: Any, e: Any, *args: Any, **options: Any) -> Any:
    return eigh_tridiagonal(d, e, True, *args, **options)


@implements(scipy.linalg.eig)
def eig(a: Any, *, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    x = one_matrix(*checked(True, a))
    values, vectors = spectra.eig(x)
    return values, vectors.real.copy() if functions.is_real(x, values) else vectors


@implements(scipy.linalg.eigvals)
def eigvals(a: Any, *, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return spectra.eigvals(matrices(*checked(True, a)))


@implements(scipy.linalg.svd)
def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    if compute_uv and lapack_driver != "gesdd":  # it may pick other signs
        raise unsupported(f"singular vectors from the driver {lapack_driver!r}")
    found = functions.svd(checked(check_finite, a)[0], full_matrices, compute_uv)
    return tuple(found) if compute_uv else found


@implements(scipy.linalg.svdvals)
def svdvals(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return functions.svdvals(*checked(check_finite, a))


@implements(scipy.linalg.block_diag)
def block_diag(*arrs: Any) -> Any:
    blocks = [as_static(np.atleast_2d(as_array(x))) for x in arrs]
    matrix = zeros([sum(x.shape[k] for x in blocks) for k in (0, 1)], promoted(*blocks))
    corner = matrix
    for x in blocks:
        rows, columns = x.shape
        corner[:rows, :columns] = x
        corner = corner[rows:, columns:]
    return matrix


@implements(scipy.linalg.toeplitz)
def toeplitz(c: Any, r: Any = None) -> Any:
    column = as_static(c)
    row = column.conj() if r is None else as_static(r)
    if column.ndim != 1 or row.ndim != 1:
        raise unsupported("`toeplitz` of arrays that are not 1-D")
    places = len(row) - 1 + np.subtract.outer(np.arange(len(column)), np.arange(len(row)))
    return np.concatenate([row[:0:-1], column])[constant(places)]


@implements(scipy.linalg.circulant)
def circulant(c: Any) -> Any:
    return toeplitz(c, np.roll(as_static(c)[::-1], 1))


@implements(scipy.linalg.hankel)
def hankel(c: Any, r: Any = None) -> Any:
    column = as_static(c).ravel()
    row = np.zeros_like(column) if r is None else as_static(r).ravel()
    places = np.add.outer(np.arange(len(column)), np.arange(len(row)))
    return np.concatenate([column, row[1:]])[constant(places)]


@implements(scipy.linalg.solve_toeplitz)
def solve_toeplitz(c_or_cr: Any, b: Any, check_finite: bool = True) -> Any:
    matrix = toeplitz(*c_or_cr) if isinstance(c_or_cr, tuple) else toeplitz(c_or_cr)
    left, right = checked(check_finite, matrix, b)
    return functions.solve(left.astype(np.promote_types(left.dtype, float)), right)


@implements(scipy.linalg.pinv)
def pinv(
    a: Any,
    *,
    atol: Any = None,
    rtol: Any = None,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    x = matrices(*checked(check_finite, a), square=False)
    atol = 0.0 if atol is None else atol
    rtol = max(x.shape[-2:]) * np.finfo(x.dtype).eps if rtol is None else rtol
    require_all((atol >= 0) & (rtol >= 0), ValueError, "atol and rtol values must be positive.")
    inverse, rank = pseudo_inverse(x, rtol, atol)
    return (inverse, rank) if return_rank else inverse


@implements(scipy.linalg.pinvh)
def pinvh(
    a: Any,
    atol: Any = None,
    rtol: Any = None,
    lower: bool = True,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    x = from_triangle(matrices(*checked(check_finite, a)), lower=lower)
    inverse, rank = pinv(x, atol=atol, rtol=rtol, return_rank=True, check_finite=False)
    return (inverse, rank if x.ndim > 2 else rank.item()) if return_rank else inverse


@implements(scipy.linalg.qr)
def qr(
    a: Any,
    overwrite_a: bool = False,
    lwork: Any = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> Any:
    if pivoting or mode not in ("full", "economic", "r"):
        raise unsupported(f"`qr` with pivoting, or in the mode {mode!r}")
    q, r = functions.qr(
        checked(check_finite, a)[0], "reduced" if mode == "economic" else "complete"
    )
    return (r,) if mode == "r" else (q, r)


@implements(scipy.linalg.lstsq)
def lstsq(
    a: Any,
    b: Any,
    cond: Any = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> Any:
    left, right = checked(check_finite, a, b)
    if lapack_driver not in (None, "gelsd", "gelsy", "gelss"):
        raise ValueError(f'LAPACK driver "{lapack_driver}" is not found')
    cutoff = float(np.finfo(left.dtype).eps) if cond is None else cond
    solution, residuals, rank, sizes = functions.lstsq(left, right, cutoff)
    if lapack_driver == "gelsy":  # it truncates a QR factorisation, not the SVD
        require_all(
            (sizes > cutoff * sizes[:1]) | (sizes <= ties.rounding(left.dtype) * sizes[:1]),
            UnsupportedError,
            "pyad can't follow `lstsq` with the driver 'gelsy', where `cond` drops singular values "
            "that are not zero.\nUse the default driver.",
        )
    if _LSTSQ_IS_BATCHED:
        misfit = zeros(0, solution.dtype)
        if len(left) > len(solution) and lapack_driver != "gelsy":
            misfit = full(right.shape[1:], np.nan, solution.dtype)
            if residuals.size:
                misfit[...] = residuals.reshape(misfit.shape)
        return solution, misfit, rank.astype(np.int64), None if lapack_driver == "gelsy" else sizes
    if lapack_driver == "gelsy":
        return solution, zeros(0, solution.dtype), rank.item(), None
    misfit = residuals[0] if right.ndim == 1 and residuals.size else residuals
    return solution, misfit, rank.item(), sizes
