"""The solvers of `scipy.linalg`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
from numpy.linalg import LinAlgError

from pyad.library import elimination, linalg
from pyad.library.creation import asarray_chkfinite, fill_diagonal, zeros
from pyad.library.linalg import common_dtype, hermitian, matrices
from pyad.library.matrix_rules import adjoint
from pyad.library.operands import as_array, fixed, known_ints
from pyad.library.routines import routine
from pyad.tracing.arrays import Array
from pyad.tracing.elements import INT
from pyad.tracing.registry import implements
from pyad.tracing.trace import unsupported


def checked(check_finite: bool, *values: Any) -> list[Array]:
    """The arrays in one floating-point dtype."""
    dtype = common_dtype(*values)
    return [fixed(asarray_chkfinite(x) if check_finite else x, dtype) for x in values]


def one_matrix(a: Array) -> Array:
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
    left, right = checked(check_finite, a, b)
    left, lower = one_matrix(left), bool(lower)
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
    bands, right = checked(check_finite, ab, b)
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
    left, right = checked(check_finite, a, b)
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
    x = one_matrix(*checked(check_finite, a))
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
    width, n = len(half) - 1, half.shape[1]

    def is_definite(bands: Any) -> Any:
        return scipy.linalg.cholesky_banded(bands, lower=lower, check_finite=False).size

    routine(
        "solveh_banded",
        is_definite,
        [half],
        [((), INT)],
        fails=(LinAlgError, "not positive definite"),
    )
    bands = zeros((2 * width + 1, n), half.dtype)
    bands[width] = half[0 if lower else width].real
    for k in range(1, min(width, n - 1) + 1):
        above = half[k, :-k].conj() if lower else half[width - k, k:]
        bands[width - k, k:], bands[width + k, :-k] = above, above.conj()
    return solve_banded((width, width), bands, right, check_finite=False)
