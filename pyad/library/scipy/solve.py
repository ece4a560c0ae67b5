"""The solvers of `scipy.linalg`, and the factorisations that feed them."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from pyad.library.base.control import each_below
from pyad.library.base.operands import as_static, known_ints, require_all
from pyad.library.linalg import elimination, functions
from pyad.library.linalg.factorisations import NOT_DEFINITE
from pyad.library.linalg.functions import common_dtype, from_triangle, matrices, stacked_alike
from pyad.library.linalg.solves import System, implicit_solve
from pyad.library.numpy.creation import asarray_chkfinite, zeros, zeros_like
from pyad.library.numpy.diagonals import eye
from pyad.library.scipy import lapack
from pyad.tracing.arrays import Array
from pyad.tracing.registry import implements
from pyad.tracing.trace import unsupported

_TRANSPOSITIONS = {0: "N", 1: "T", 2: "C"}


def checked(check_finite: bool, *values: Any) -> list[Any]:
    """The arrays in one floating-point dtype."""
    dtype = common_dtype(*values)
    return [as_static(asarray_chkfinite(x) if check_finite else x, dtype) for x in values]


def one_matrix(a: Any, *, square: bool = True) -> Array:
    if a.ndim > 2:
        raise unsupported("this SciPy routine on a stack of matrices", "Loop over the stack.")
    return matrices(a, square=square)


def _solved(system: System, data: Array, b: Array, *, transpose: bool = False) -> Any:
    """The solution, for data with a column for each unknown, and one right side or several."""
    if b.ndim == 1:
        return _solved(system, data, b[:, None], transpose=transpose)[..., 0]
    if data.ndim < 2 or b.ndim < 2 or b.shape[-2] != data.shape[-1]:
        raise ValueError(f"shapes of the matrix {data.shape} and b {b.shape} are incompatible")
    return implicit_solve(system, *stacked_alike(data, b), transpose=transpose)


def _square(a: Any) -> Any:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError("expected square matrix")
    return a


def _substituted(a: Any, b: Any, trans: Any, lower: bool, unit_diagonal: bool = False) -> Any:
    """`solve_triangular`, with no error for a singular matrix, as in the solves with factors."""
    left, right = checked(False, a, b)
    how, lower = _TRANSPOSITIONS.get(trans, trans), bool(lower)
    if how not in _TRANSPOSITIONS.values():
        raise ValueError(f"invalid value for `trans`: {trans!r}")
    left, transpose = _square(left.conj() if how == "C" else left), how != "N"
    is_small = elimination.is_small(left) and left.ndim == 2 and right.ndim in (1, 2)
    is_fortran = left.layout.is_contiguous(left.itemsize, fortran=True)
    if transpose if is_small else is_fortran:  # the second saves a transposing copy
        left, lower, transpose = left.mT, not lower, not transpose
    if is_small and right.size and len(right) == len(left):
        left = np.where(eye(len(left), dtype=bool), 1, left) if unit_diagonal else left
        columns = right.reshape(len(left), -1)
        return elimination.substitute(left, columns, lower=lower).reshape(right.shape)
    system = lapack.triangular(lower=lower, unit_diagonal=bool(unit_diagonal))
    return _solved(system, left, right, transpose=transpose)


@implements(scipy.linalg.solve_triangular)
def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    left, right = checked(check_finite, a, b)
    x = _substituted(left, right, trans, lower, unit_diagonal)
    if not unit_diagonal and right.size:
        elimination.require_regular(left)
    return x


def _diagonal_bands(a: Any) -> Any:
    """The three middle diagonals, as `solve_banded` takes them."""
    bands = zeros((*a.shape[:-2], 3, a.shape[-1]), a.dtype)
    bands[..., 0, 1:], bands[..., 1, :], bands[..., 2, :-1] = (
        a.diagonal(k, -2, -1) for k in (1, 0, -1)
    )
    return bands


@implements(scipy.linalg.solve)
def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Any:
    left, right = checked(check_finite, a, b)
    left, lower = _square(np.atleast_2d(left)), bool(lower)
    if transposed:
        if left.dtype.kind == "c":
            raise NotImplementedError(
                "scipy.linalg.solve can't solve a^T x = b for complex matrices."
            )
        left, lower = left.mT, not lower
    match assume_a:
        case "pos" | "positive definite":
            factor = functions.cholesky(left, upper=not lower)
            return cho_solve((factor, lower), right, check_finite=False)
        case "lower triangular" | "upper triangular":
            lower = assume_a.startswith("lower") != bool(transposed)
            return solve_triangular(left, right, lower=lower, check_finite=False)
        case "diagonal":
            return _solved(lapack.banded(0, 0), left.diagonal(0, -2, -1)[..., None, :], right)
        case "tridiagonal":
            return _solved(lapack.banded(1, 1), _diagonal_bands(left), right)
        case "sym" | "symmetric":
            half = np.tril(left) if lower else np.triu(left).mT
            left = half + np.tril(half, -1).mT
        case "her" | "hermitian":
            left = from_triangle(left, lower=lower)
        case None | "gen" | "general" | "banded":
            pass
        case _:
            raise ValueError(f"{assume_a} is not a recognized matrix structure")
    return functions.solve(left, right)


@implements(scipy.linalg.cho_solve)
def cho_solve(
    c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    factor, right = checked(check_finite, c_and_lower[0], b)
    lower = bool(np.all(c_and_lower[1]))  # for a stack, SciPy repeats the flag
    columns = right[:, None] if right.ndim == 1 else right
    for trans in "NC" if lower else "CN":
        columns = _substituted(factor, columns, trans, lower)
    return columns[..., 0] if right.ndim == 1 else columns


@implements(scipy.linalg.lu_factor)
def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    (x,) = checked(check_finite, a)
    if x.ndim == 2 and x.shape[0] != x.shape[1]:
        raise unsupported("the LU factors of a matrix that is not square")
    return tuple(lapack.lu_factor(one_matrix(x)))


@implements(scipy.linalg.lu)
def lu(
    a: Any,
    permute_l: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
) -> Any:
    packed, pivots = lu_factor(a, check_finite=check_finite)
    n = len(packed)
    lower, upper = np.tril(packed, -1) + eye(n, dtype=packed.dtype), np.triu(packed)
    places = zeros_like(pivots)
    places[lapack.row_order(pivots)] = np.arange(n)
    if permute_l:
        return lower[places], upper
    return places if p_indices else eye(n, dtype=packed.real.dtype)[places], lower, upper


@implements(scipy.linalg.lu_solve)
def lu_solve(
    lu_and_piv: Any, b: Any, trans: Any = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    packed, order = one_matrix(as_static(lu_and_piv[0])), lapack.row_order(as_static(lu_and_piv[1]))
    (right,) = checked(check_finite, b)
    if right.ndim not in (1, 2) or len(right) != len(packed):
        raise ValueError(f"Shapes of lu {packed.shape} and b {right.shape} are incompatible")
    if not trans:
        half = _substituted(packed, right[order], 0, lower=True, unit_diagonal=True)
        return _substituted(packed, half, 0, lower=False)
    half = _substituted(packed, right, trans, lower=False)
    half[order] = _substituted(packed, half, trans, lower=True, unit_diagonal=True)
    return half


# Banded matrices


@implements(scipy.linalg.solve_banded)
def solve_banded(
    l_and_u: Any,
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    bands, right = checked(check_finite, ab, b)
    below, above = known_ints(l_and_u)
    if bands.ndim < 2 or bands.shape[-2] != below + above + 1:
        raise ValueError("invalid values for the number of lower and upper diagonals")
    return _solved(lapack.banded(below, above), bands, right)


def _band_pairs(width: int, n: int) -> list[tuple[Any, Any]]:
    """Where each band of a Hermitian matrix is in the lower form, and in the upper one."""
    return [(np.s_[..., k, : n - k], np.s_[..., width - k, k:]) for k in range(min(width + 1, n))]


def lower_bands(half: Any, lower: bool) -> Any:
    """The lower form, with zeros in the corner that lies outside the matrix."""
    if half.ndim < 2:
        raise ValueError("expected the bands as the rows of a matrix")
    bands = zeros_like(half)
    for below, above in _band_pairs(half.shape[-2] - 1, half.shape[-1]):
        bands[below] = half[below] if lower else half[above].conj()
    return bands


@implements(scipy.linalg.solveh_banded)
def solveh_banded(
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> Any:
    half, right = checked(check_finite, ab, b)
    bands = lower_bands(half, lower)
    return _solved(lapack.positive_banded(bands.shape[-2] - 1), bands, right)


@implements(scipy.linalg.cholesky_banded)
def cholesky_banded(
    ab: Any, overwrite_ab: bool = False, lower: bool = False, check_finite: bool = True
) -> Any:
    half = one_matrix(*checked(check_finite, ab), square=False)
    width, n = len(half) - 1, half.shape[1]
    rest, columns = zeros((n + width, width + 1), half.dtype), zeros((n, width + 1), half.dtype)
    rest[:n] = lower_bands(half, lower).T
    with each_below(n) as j:
        columns[j] = column = rest[j] / np.sqrt(rest[j, 0].real)
        for k in range(1, width + 1):
            rest[j + k, :-k] -= column[k:] * column[k].conj()
    require_all(~(rest[:n, 0].real <= 0), *NOT_DEFINITE)
    columns[:, 0] = columns[:, 0].real
    factor = half.copy()
    for below, above in _band_pairs(width, n):
        factor[below if lower else above] = columns.T[below] if lower else columns.T[below].conj()
    return factor


@implements(scipy.linalg.cho_solve_banded)
def cho_solve_banded(
    cb_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    half, right = checked(check_finite, cb_and_lower[0], b)
    bands = lower_bands(one_matrix(half, square=False), cb_and_lower[1])
    system = lapack.banded(len(bands) - 1, 0)
    return _solved(system, bands.conj(), _solved(system, bands, right), transpose=True)
