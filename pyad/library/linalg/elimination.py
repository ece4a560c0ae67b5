"""Solves and factorisations of small matrices, as loops in the program itself.

For these, a call to LAPACK would cost more than the arithmetic. Each function takes
stacks of matrices too, and works across the stack.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from pyad.library.base.control import each_below
from pyad.library.base.elementwise import with_derivative
from pyad.library.base.operands import require_all
from pyad.library.numpy.creation import counting, zeros
from pyad.tracing.arrays import Array

_LARGEST_ORDER = 12
LARGEST_EXPANDED_DETERMINANT = 3


def is_small(matrix: Array) -> bool:
    return bool(matrix.size and matrix.shape[-1] <= _LARGEST_ORDER)


def _in_double(function: Callable[..., Any]) -> Callable[..., Any]:
    """`numpy.linalg` works in double precision, whatever it is given."""

    @functools.wraps(function)
    def widened(*arrays: Any) -> Any:
        dtype = arrays[0].dtype
        found = function(*(x.astype(np.promote_types(dtype, float), copy=False) for x in arrays))
        return found.astype(dtype, copy=False)

    return widened


def require_regular(triangle: Any) -> None:
    require_all(triangle.diagonal(0, -2, -1) != 0, LinAlgError, "Singular matrix")


def substitute(triangle: Any, b: Any, *, lower: bool) -> Any:
    """Solve with one triangle of a matrix. The other is not read."""
    if not lower:
        return substitute(triangle[..., ::-1, ::-1], b[..., ::-1, :], lower=True)[
            ..., ::-1, :
        ].copy()
    x = b.copy()
    with each_below(triangle.shape[-1]) as k:
        row = x[..., k, :] / triangle[..., k, k, None]
        x[..., k, :] = row
        x[..., k + 1 :, :] -= triangle[..., k + 1 :, k, None] * row[..., None, :]
    return x


@_in_double
def solve(a: Any, b: Any) -> Any:
    """Gaussian elimination with partial pivoting, for stacks of one shape."""
    n, count = a.shape[-1], math.prod(a.shape[:-2])
    system = np.concatenate([a, b], axis=-1).reshape(count, n, -1)
    every = counting(count)
    with each_below(n) as k:
        best = k + abs(system[:, k:, k]).argmax(axis=1)
        row = system[every, best]
        system[every, best] = system[:, k]
        system[:, k] = row
        factors = system[:, k + 1 :, k] / row[:, k, None]
        system[:, k + 1 :] -= factors[:, :, None] * row[:, None, :]
    require_regular(system[..., :n])
    return substitute(system[..., :n], system[..., n:], lower=False).reshape(b.shape)


@_in_double
def cholesky(a: Any) -> Any:
    """The lower factor of a Hermitian matrix."""
    rest, lower = a.copy(), zeros(a.shape, a.dtype)
    with each_below(a.shape[-1]) as k:
        column = rest[..., k:, k] / np.sqrt(rest[..., k, k, None].real)
        lower[..., k:, k] = column
        below = lower[..., k + 1 :, k]
        rest[..., k + 1 :, k + 1 :] -= below[..., :, None] * below[..., None, :].conj()
    pivots = rest.diagonal(0, -2, -1).real
    require_all(~(pivots <= 0), LinAlgError, "Matrix is not positive definite")
    return lower


def _expanded(rows: list[list[Any]]) -> Any:
    """The determinant, by expansion along the first row."""
    top, *rest = rows
    if not rest:
        return +top[0]
    terms = [x * _expanded([row[:k] + row[k + 1 :] for row in rest]) for k, x in enumerate(top)]
    return sum(terms[2::2], terms[0]) - sum(terms[3::2], terms[1])


def _pivoted(rows: list[list[Any]]) -> Any:
    """The determinant, after one step of elimination."""
    top, *rest = rows
    for k, row in enumerate(rest):
        is_larger = abs(row[0]) > abs(top[0])
        rest[k] = [np.where(is_larger, -x, y) for x, y in zip(top, row, strict=True)]
        top = [np.where(is_larger, y, x) for x, y in zip(top, row, strict=True)]
    pivot = np.where(top[0] == 0, 1, top[0])
    reduced = [[row[k] - row[0] / pivot * top[k] for k in range(1, len(top))] for row in rest]
    return top[0] * _expanded(reduced)


@_in_double
def determinant(a: Any) -> Any:
    n = a.shape[-1]
    rows = [[a[..., i, j] for j in range(n)] for i in range(n)]
    # For three nearly parallel rows, the expansion loses twice the digits that LAPACK does. But
    # only its derivatives, which are minors, hold where a pivot is zero.
    return with_derivative(_pivoted(rows), _expanded(rows)) if n > 2 else _expanded(rows)
