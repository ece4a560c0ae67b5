"""Diagonal, triangular and Vandermonde matrices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pyad.library.base.indexing import assign
from pyad.library.base.operands import (
    as_array,
    as_static,
    element_as,
    known_int,
    operand,
)
from pyad.library.base.source import follow_source
from pyad.library.numpy.creation import zeros
from pyad.library.numpy.shaping import diagonal_view
from pyad.tracing.arrays import Array, compute
from pyad.tracing.elements import (
    INT,
    axes,
    convert,
    literal,
    op,
    real,
    select,
)
from pyad.tracing.registry import implements


@implements(np.eye, creates=True)
def eye(
    N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: str = "C", *, like: Any = None
) -> Array:
    matrix = zeros((known_int(N), known_int(N if M is None else M)), dtype, order)
    row, column = axes(2)
    matrix.overwrite(convert(op("equal", op("add", row, known_int(k)), column), matrix.dtype))
    return matrix


implements(np.identity, creates=True)(lambda n, dtype=None, *, like=None: eye(n, dtype=dtype))


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> Any:
    x = as_static(v)
    if len(x.dims) not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    return np.diagonal(x, k) if len(x.dims) == 2 else diagflat(x, k)


@implements(np.diagflat)
def diagflat(v: Any, k: Any = 0) -> Array:
    x = as_static(v).ravel()
    matrix = zeros([len(x) + abs(known_int(k))] * 2, x.dtype)
    assign(diagonal_view(matrix, k), x)
    return matrix


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    target = as_static(a)
    if len(target.dims) > 2 and len(set(target.dims)) > 1:
        raise ValueError("All dimensions of input must be of equal length")
    if wrap and len(target.dims) == 2:
        target.flat[:: target.shape[1] + 1] = val
        return
    target = diagonal_view(target)
    while len(target.dims) > 1:
        target = diagonal_view(target)
    values = operand(val)
    assign(target, as_array(np.resize(values, target.shape)) if values.dims else values)


def _triangle(keeps: str) -> Callable[..., Array]:
    def triangle(m: Any, k: Any = 0) -> Array:
        x = as_static(m)
        dims = x.dims * 2 if len(x.dims) == 1 else x.dims
        row, column = axes(2, len(dims) - 2)
        inside = op(keeps, column, op("add", row, real(element_as(operand(k), (), INT))))
        return compute(
            dims, x.dtype, select(inside, element_as(x, dims, x.dtype), literal(0, x.dtype))
        )

    return triangle


implements(np.tril)(_triangle("less_equal"))
implements(np.triu)(_triangle("greater_equal"))


follow_source(np.vander)
