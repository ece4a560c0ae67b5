"""`scipy.linalg`.

An `overwrite_*` flag lets SciPy leave anything in an argument. Here the argument keeps its values.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
from numpy.linalg import LinAlgError

from pyad.library import elimination, linalg, norms
from pyad.library.creation import asarray_chkfinite, eye, fill_diagonal, zeros
from pyad.library.linalg import common_dtype, hermitian, matrices
from pyad.library.matrix_rules import adjoint
from pyad.library.operands import as_array, fixed, known_ints, promoted
from pyad.library.routines import routine
from pyad.tracing.arrays import Array, constant
from pyad.tracing.elements import INT
from pyad.tracing.registry import implements
from pyad.tracing.trace import unsupported


def _checked(check_finite: bool, *values: Any) -> list[Array]:
    """The arrays in one floating-point dtype."""
    dtype = common_dtype(*values)
    return [fixed(asarray_chkfinite(x) if check_finite else x, dtype) for x in values]


def _one_matrix(a: Array) -> Array:
    if a.ndim > 2:
        raise unsupported("this SciPy routine on a stack of matrices", "Loop over the stack.")
    return matrices(a)


def implicit_solve(
    name: str,
    data: Array,
    b: Array,
    solver: Callable[[Any, Any, bool], Any],
    times: Callable[[Any, Any], Any],
    outer: Callable[[Any, Any], Any],
) -> Any:
    """Solve `A x = b` for a matrix that is linear in `data`. The rules work on plain arrays.

    `solver(data, b, transposed)` solves with `A` or its conjugate transpose, `times(data, x)` is
    `A x`, and `outer(u, x)` is the cotangent of `data` for the cotangent `u x^H` of `A`.
    """
    if b.ndim == 1:
        return implicit_solve(name, data, b[:, None], solver, times, outer)[:, 0]

    def pullback(a: Any, right: Any, dx: Any) -> tuple[Any, Any]:
        db = solver(a, dx, True)
        return -outer(db, solver(a, right, False)), db

    return routine(
        name,
        lambda a, right: solver(a, right, False),
        [data, b],
        [(b.shape, b.dtype)],
        pullback=pullback,
        pushforward=lambda a, right, da, db: solver(
            a, db - times(da, solver(a, right, False)), False
        ),
        fails=(LinAlgError, "singular matrix"),
    )[0]


def _check_sizes(n: int, b: Array) -> None:
    if b.ndim not in (1, 2) or len(b) != n:
        raise ValueError(f"shapes of a matrix of order {n} and b {b.shape} are incompatible")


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
    left, right = _checked(check_finite, a, b)
    left, lower = _one_matrix(left), bool(lower)
    _check_sizes(len(left), right)
    if trans not in (0, "N"):
        left, lower = (left.conj() if trans in (2, "C") else left).T, not lower
    left = as_array(np.tril(left) if lower else np.triu(left))
    if unit_diagonal:
        fill_diagonal(left, 1)
    if elimination.is_small(left) and right.size:
        return elimination.substitute(left, right.reshape(len(left), -1), lower=lower).reshape(
            right.shape
        )

    def solver(matrix: Any, vectors: Any, transposed: bool) -> Any:
        return scipy.linalg.solve_triangular(
            matrix, vectors, 2 * transposed, lower, check_finite=False
        )

    return implicit_solve(
        "solve_triangular", left, right, solver, np.matmul, lambda u, x: u @ adjoint(x)
    )


@implements(scipy.linalg.solve_banded)
def solve_banded(
    l_and_u: Any,
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    bands, right = _checked(check_finite, ab, b)
    below, above = known_ints(l_and_u)
    if bands.ndim != 2 or len(bands) != below + above + 1:
        raise ValueError("invalid values for the number of lower and upper diagonals")
    n = bands.shape[1]
    _check_sizes(n, right)
    # For each band, the rows and the columns of the matrix that it reaches.
    spans = [
        (
            k,
            slice(max(k - above, 0), n + min(k - above, 0)),
            slice(max(above - k, 0), n + min(above - k, 0)),
        )
        for k in range(len(bands))
        if abs(k - above) < n
    ]
    shape = bands.shape

    def solver(data: Any, vectors: Any, transposed: bool) -> Any:
        if not transposed:
            return scipy.linalg.solve_banded((below, above), data, vectors, check_finite=False)
        mirrored = np.zeros_like(data)
        for k, rows, columns in spans:
            mirrored[-1 - k, rows] = data[k, columns].conj()
        return scipy.linalg.solve_banded((above, below), mirrored, vectors, check_finite=False)

    def times(data: Any, x: Any) -> Any:
        product = np.zeros_like(x)
        for k, rows, columns in spans:
            product[rows] += data[k, columns, None] * x[columns]
        return product

    def outer(u: Any, x: Any) -> Any:
        data = np.zeros(shape, x.dtype)
        for k, rows, columns in spans:
            data[k, columns] = (u[rows] * x[columns].conj()).sum(axis=1)
        return data

    return implicit_solve("solve_banded", bands, right, solver, times, outer)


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
    left, right = _checked(check_finite, a, b)
    left = matrices(left)
    if assume_a in ("pos", "positive definite"):
        return cho_solve((linalg.cholesky(left, upper=not lower), lower), right)
    if assume_a in ("sym", "symmetric"):
        left = (
            np.tril(left) + np.tril(left, -1).mT if lower else np.triu(left) + np.triu(left, 1).mT
        )
    elif assume_a in ("her", "hermitian"):
        left = hermitian(left, lower=lower)
    elif assume_a not in (None, "gen", "general"):
        raise unsupported(f"`solve` with assume_a={assume_a!r}")
    return linalg.solve(left.mT if transposed else left, right)


@implements(scipy.linalg.inv)
def inv(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return linalg.inv(*_checked(check_finite, a))


@implements(scipy.linalg.det)
def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    value = linalg.det(*_checked(check_finite, a))
    return value.astype(np.promote_types(value.dtype, np.float64))


@implements(scipy.linalg.norm)
def norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Any:
    value = norms.norm(_checked(check_finite, a)[0], ord, axis, keepdims)
    by_blas = np.ndim(a) == 1 and ord in (None, 2) and axis is None and not keepdims
    return value.item() if by_blas else value


@implements(scipy.linalg.cholesky)
def cholesky(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    return linalg.cholesky(_checked(check_finite, a)[0], upper=not lower)


@implements(scipy.linalg.cho_factor)
def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    return cholesky(a, lower, overwrite_a, check_finite), lower


@implements(scipy.linalg.cho_solve)
def cho_solve(
    c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    factor, lower = c_and_lower
    half = solve_triangular(factor, b, 0 if lower else 2, lower, check_finite=check_finite)
    return solve_triangular(factor, half, 2 if lower else 0, lower, check_finite=False)


def _row_order(pivots: Any) -> Any:
    order = np.arange(len(pivots))
    for k, pivot in enumerate(pivots):
        order[[k, pivot]] = order[[pivot, k]]
    return order


def _lu_parts(a: Any) -> tuple[Any, Any, Any]:
    packed, pivots = scipy.linalg.lu_factor(a, check_finite=False)
    return np.tril(packed, -1) + np.eye(len(a), dtype=a.dtype), np.triu(packed), _row_order(pivots)


def _lu_pullback(a: Any, dpacked: Any) -> Any:
    lower, upper, order = _lu_parts(a)
    middle = np.tril(adjoint(lower) @ dpacked, -1) + np.triu(dpacked @ adjoint(upper))
    permuted = np.linalg.solve(adjoint(lower), adjoint(np.linalg.solve(upper, adjoint(middle))))
    return permuted[np.argsort(order)]


def _lu_pushforward(a: Any, da: Any) -> Any:
    lower, upper, order = _lu_parts(a)
    middle = np.linalg.solve(lower, np.linalg.solve(upper.T, da[order].T).T)
    return lower @ np.tril(middle, -1) + np.triu(middle) @ upper


@implements(scipy.linalg.lu_factor)
def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    x = _one_matrix(*_checked(check_finite, a))
    packed, pivots = routine(
        "lu_factor",
        lambda matrix: scipy.linalg.lu_factor(matrix, check_finite=False),
        [x],
        [(x.shape, x.dtype), (x.shape[:1], np.dtype(np.int32))],
        pullback=_lu_pullback,
        pushforward=_lu_pushforward,
    )
    return packed, pivots


@implements(scipy.linalg.lu_solve)
def lu_solve(
    lu_and_piv: Any, b: Any, trans: Any = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    packed, pivots = lu_and_piv
    right = fixed(asarray_chkfinite(b) if check_finite else b)
    _check_sizes(len(packed), right)
    (order,) = routine("pivots", _row_order, [pivots], [((len(packed),), INT)])
    if not trans:
        half = solve_triangular(packed, right[order], 0, True, True, check_finite=False)
        return solve_triangular(packed, half, check_finite=False)
    half = solve_triangular(packed, right, trans, check_finite=False)
    half[order] = solve_triangular(packed, half, trans, True, True, check_finite=False)
    return half


@implements(scipy.linalg.expm)
def expm(A: Any) -> Any:
    x = _one_matrix(fixed(A))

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
    return linalg.eigh(_checked(check_finite, a)[0], "L" if lower else "U")[0]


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
        hermitian(_one_matrix(x), lower=lower)
        for x in _checked(check_finite, *([a] if b is None else [a, b]))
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

    def signs(ours: Any, *originals: Any) -> Any:
        """SciPy's driver picks other signs than NumPy's."""
        theirs = scipy.linalg.eigh(*originals, lower=lower, check_finite=False)[1]
        return np.where((theirs * ours).sum(axis=0) < 0, -1, 1)

    return values, vectors * routine(
        "eigh", signs, [vectors, *given], [(values.shape, np.dtype(np.int8))]
    )[0]


@implements(scipy.linalg.svd)
def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
) -> Any:
    return linalg.svd(_checked(check_finite, a)[0], full_matrices, compute_uv)


@implements(scipy.linalg.svdvals)
def svdvals(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return linalg.svdvals(*_checked(check_finite, a))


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
