"""A sparse matrix times a dense one, as the one statement that the core runs by rows."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from pyad import _core
from pyad._core import Expr
from pyad.library.base.operands import as_array, promoted
from pyad.library.numpy.creation import zeros
from pyad.tracing.arrays import Array
from pyad.tracing.elements import axes, op, real


class Places:
    """The row and the column of each entry of a matrix. All its products share their tables."""

    def __init__(self, rows: Any, columns: Any) -> None:
        self.rows, self.columns = rows, columns

    @cached_property
    def lookups(self) -> list[Expr]:
        """The row and the column of the entry at axis 0."""
        tables = (np.ascontiguousarray(x) for x in (self.rows, self.columns))
        return [_core.load(_core.table("places", x), axes(1)) for x in tables]


def times_dense(places: Places, values: Array, height: int, dense: Array) -> Array:
    """The product of a matrix of so many rows with a vector or a matrix, all of real floats."""
    dtype = promoted(values, dense)
    values, dense = as_array(values, dtype), as_array(dense, dtype)
    product = zeros((height, *dense.shape[1:]), dtype)
    if len(places.rows):
        (row, column), (entry, *rest) = places.lookups, axes(dense.ndim)
        term = op("multiply", real(values.element([entry])), real(dense.element([column, *rest])))
        product.store((len(places.rows), *dense.shape[1:]), [row, *rest], term, "add")
    return product
