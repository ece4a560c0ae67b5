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

from pyad.library.control import each_below
from pyad.library.creation import counting, zeros
from pyad.library.operands import require_all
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


def substitute(triangle: Any, b: Any, *, lower: bool) -> Any:
    """Solve with one triangle of a matrix. The other is not read."""
    require_all(triangle.diagonal(0, -2, -1) != 0, LinAlgError, "Singular matrix")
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


@_in_double
def determinant(a: Any) -> Any:
    """By expansion along the first row."""

    def minor(columns: list[int]) -> Any:
        row = a[..., a.shape[-1] - len(columns), :]
        if len(columns) == 1:
            return +row[..., columns[0]]
        terms = [row[..., k] * minor([j for j in columns if j != k]) for k in columns]
        return sum(terms[2::2], terms[0]) - sum(terms[3::2], terms[1])

    return minor(list(range(a.shape[-1])))
