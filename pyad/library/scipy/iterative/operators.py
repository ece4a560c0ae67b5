"""The linear operators that iterative solvers take: matrices, and functions that apply one.

An `Operator` holds no tracer, so rules may keep it. What it is made of is its *data*, a tuple of
arrays that travels beside it: traced ones in a rule, and plain ones in a call to Python.
"""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator

from pyad import _core
from pyad._core import Buffer
from pyad.library.base.elementwise import stop_gradient
from pyad.library.base.intrinsics import irregular
from pyad.library.base.operands import as_static
from pyad.library.base.outlined import Outlined
from pyad.library.base.subprograms import Subprogram
from pyad.library.numpy.creation import zeros, zeros_like
from pyad.library.scipy.sparse_matrix import SparseMatrix
from pyad.tracing.arrays import Array, allocate
from pyad.tracing.subfunctions import Spec, spec_of, traced_function
from pyad.tracing.trace import current

Data: TypeAlias = tuple[Any, ...]
"""Also its tangent or cotangent, which has None wherever there can be none."""


class Operator(abc.ABC):
    """A linear function of a vector, which depends on the data at the positions `wrt`."""

    shape: tuple[int, ...]
    wrt: Sequence[int] = (0,)

    @abc.abstractmethod
    def times(self, data: Data, x: Any) -> Any:
        """The product with a vector, on tracers."""

    @abc.abstractmethod
    def bound(self, data: Data) -> Any:
        """What SciPy is given, for plain data."""

    @abc.abstractmethod
    def transposed(self) -> Operator:
        """The plain transpose, for the same data."""

    @abc.abstractmethod
    def tangent(self, data: Data, change: Data, x: Any) -> Any:
        """The change of `times`, for a fixed `x`."""

    @abc.abstractmethod
    def cotangent(self, data: Data, x: Any, seed: Any) -> Data:
        """The transpose of `tangent`."""

    @abc.abstractmethod
    def magnitudes(self, data: Data, x: Any) -> Any:
        """About how large the terms are that `times` sums."""

    def adjoint_times(self, data: Data, y: Any) -> Any:
        return self.transposed().times(data, y.conj()).conj()

    def varies(self, change: Data) -> Any:
        """Whether any of this tangent is not zero."""
        return as_static(sum(change[k].any() for k in self.wrt)) != 0


class Matrix(Operator):
    """An operator that is linear in its one array of data."""

    def tangent(self, data: Data, change: Data, x: Any) -> Any:
        return self.times(change, x)

    def magnitudes(self, data: Data, x: Any) -> Any:
        return self.times((abs(data[0]),), abs(x))


class Dense(Matrix):
    """A 2-D array, or its transpose."""

    def __init__(self, shape: tuple[int, ...], *, is_transposed: bool = False) -> None:
        self.shape, self._is_transposed = shape, is_transposed

    def times(self, data: Data, x: Any) -> Any:
        return self.bound(data) @ x

    def cotangent(self, data: Data, x: Any, seed: Any) -> Data:
        share = np.outer(seed, x.conj())
        return (share.T if self._is_transposed else share,)

    def bound(self, data: Data) -> Any:
        return data[0].T if self._is_transposed else data[0]

    def transposed(self) -> Dense:
        return Dense(self.shape[::-1], is_transposed=not self._is_transposed)


class Sparse(Matrix):
    """Its entries are in the order of their rows, or if it `is_transposed`, of their columns.

    `compressed` is SciPy's `indices` and `indptr`. `tables` has the row and the column of each
    entry, once for all the rules that use them.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        compressed: tuple[Any, Any],
        tables: Sequence[Buffer],
        *,
        is_transposed: bool = False,
    ) -> None:
        self.shape, self._is_transposed = shape, is_transposed
        self._compressed, self._tables = compressed, tables

    @classmethod
    def of(cls, matrix: SparseMatrix) -> tuple[Sparse, Array]:
        """The operator and its values, in an order that SciPy takes with no copy."""
        if not (np.diff(matrix.rows) >= 0).all():
            if (np.diff(matrix.columns) >= 0).all():
                flipped, values = cls.of(matrix.T)
                return flipped.transposed(), values
            matrix = matrix.merged(scipy.sparse.csr_array)
        starts = np.searchsorted(matrix.rows, np.arange(matrix.shape[0] + 1))
        index = np.int32 if max(*matrix.shape, starts[-1]) < 2**31 else np.int64
        rows, columns = matrix.rows.astype(index), matrix.columns.astype(index)
        tables = _core.table("rows", rows), _core.table("columns", columns)
        return cls(matrix.shape, (columns, starts.astype(index)), tables), matrix.values

    def times(self, data: Data, x: Any) -> Any:
        rows, columns = self._places()
        product: Any = zeros(self.shape[0], x.dtype)
        np.add.at(product, rows, data[0] * x[columns])
        return product

    def cotangent(self, data: Data, x: Any, seed: Any) -> Data:
        rows, columns = self._places()
        return (seed[rows] * x[columns].conj(),)

    def bound(self, data: Data) -> Any:
        kind = scipy.sparse.csc_array if self._is_transposed else scipy.sparse.csr_array
        matrix = kind((data[0], *self._compressed), self.shape)
        # SciPy would put the entries in order in place.
        return matrix if matrix.has_canonical_format else matrix.copy()

    def transposed(self) -> Sparse:
        parts = self.shape[::-1], self._compressed, self._tables[::-1]
        return Sparse(*parts, is_transposed=not self._is_transposed)

    def _places(self) -> list[Array]:
        places = [allocate(table.shape, np.dtype(table.dtype)) for table in self._tables]
        for array, table in zip(places, self._tables, strict=True):
            array.storage.copy_from(table)
        return places


class MatrixFree(Operator):
    """A function of a vector and of the data, which SciPy runs as a program of its own."""

    def __init__(self, function: Outlined, wrt: Sequence[int]) -> None:
        self.shape, self.wrt = (function.outputs[0][0][0], function.inputs[0][0][0]), wrt
        self._function, self._program = function, Subprogram(function)

    @classmethod
    def of(
        cls, times: Callable[[Data, Any], Any], data: Data, wrt: Sequence[int], vector: Spec
    ) -> MatrixFree:
        """The operator that the library's own tracer code applies."""
        inputs = [vector, *map(spec_of, data)]
        function, outputs = traced_function("operator", inputs, lambda x, *a: times(a, x))
        return cls(Outlined(function, inputs, outputs, current().callees.compiles), wrt)

    def times(self, data: Data, x: Any) -> Any:
        return self._function(x, *data)[0]

    def bound(self, data: Data) -> Any:
        def rmatvec(y: Any) -> Any:
            return self._transpose._program(y.conj(), *data).conj()

        dtype = self._function.inputs[0][1]
        return LinearOperator(self.shape, self._program.bound(*data), rmatvec, dtype=dtype)

    def transposed(self) -> MatrixFree:
        return self._transpose

    def held(self, data: Data) -> tuple[MatrixFree, Data]:
        """The same operator and data, with no derivative."""
        return MatrixFree(self._function, ()), tuple(map(stop_gradient, data))

    def tangent(self, data: Data, change: Data, x: Any) -> Any:
        if not self.wrt:
            return zeros_like(x, shape=self.shape[0])
        return self._pushforward(x, *data, *(change[k] for k in self.wrt))[0]

    def cotangent(self, data: Data, x: Any, seed: Any) -> Data:
        shares = (
            dict(zip(self.wrt, self._pullback(x, *data, seed), strict=True)) if self.wrt else {}
        )
        return tuple(map(shares.get, range(len(data))))

    def magnitudes(self, data: Data, x: Any) -> Any:
        return abs(self.times(data, irregular(x.shape).astype(x.dtype) * x))

    @cached_property
    def _transpose(self) -> MatrixFree:
        (shape, dtype), *specs = self._function.inputs
        pullback = self._function.pullback([0])

        def body(y: Any, *data: Any) -> Any:
            # Any point will do but zero, which a function may treat apart.
            return pullback(irregular(tuple(shape)).astype(dtype), *data, y.conj())[0].conj()

        flipped = MatrixFree(pullback.composed(body, [self._function.outputs[0], *specs]), self.wrt)
        vars(flipped)["_transpose"] = self
        return flipped

    @cached_property
    def _pushforward(self) -> Outlined:
        return self._function.pushforward([k + 1 for k in self.wrt])

    @cached_property
    def _pullback(self) -> Outlined:
        return self._function.pullback([k + 1 for k in self.wrt])
