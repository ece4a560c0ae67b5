"""The sparse Jacobian of an outlined function at run time, from a tangent for each colour."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from pyad import _core
from pyad.library.base.outlined import Outlined
from pyad.library.base.subprograms import FailedCheck, Subprogram
from pyad.tracing.routine_memory import note_holder

_SAMPLED_ROWS = 16


class _Colouring(NamedTuple):
    """A pattern in CSC form, for one path through the function."""

    fingerprint: int
    column_starts: Any
    rows: Any
    colours: list[tuple[Any, Any, Any]]
    """The columns of each colour, the positions of their entries, and the rows of those."""


def factor_bytes(factors: scipy.sparse.linalg.SuperLU, dtype: np.dtype[Any]) -> int:
    """About what SuperLU holds: a value and an index for each entry, and a few for each column."""
    return int(factors.nnz * (dtype.itemsize + 4) + 32 * factors.shape[0])


class Factors:
    """SuperLU's factors of a matrix, and an estimate of its condition under the best scaling."""

    def __init__(self, matrix: scipy.sparse.csc_array) -> None:
        # A discretised PDE has a symmetric pattern, for which this order about halves the fill-in.
        # Pivots off the diagonal would ruin it, so it is kept for matrices that need none.
        self._sizes = sizes = abs(matrix)
        is_dominant = (2.001 * sizes.diagonal() >= sizes.sum(0)).all()
        options = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0.1} if is_dominant else {}
        factors = scipy.sparse.linalg.splu(matrix, **options)
        self.solve: Callable[[Any, str], Any] = factors.solve
        self.bytes: int = factor_bytes(factors, matrix.dtype) + sizes.data.nbytes

    @cached_property
    def condition(self) -> float:
        signs = np.random.default_rng(0).standard_normal((2, self._sizes.shape[0]))
        signs = signs.astype(self._sizes.dtype)
        first = abs(self.solve(signs[0] * self._sizes.sum(1), "N"))
        return float(abs(self.solve(signs[1] * (self._sizes @ first), "N")).max() / first.max())


class SparseJacobian:
    """The Jacobian of a real vector function in its first input. Its methods take plain arrays.

    The pattern is found by one run, and again whenever branches or indices change.
    """

    def __init__(self, f: Outlined) -> None:
        self._f = f
        ((height,), self._dtype), ((width,), _) = f.outputs[0], f.inputs[0]
        self.shape = height, width
        tangent = f.function.fingerprinted([0], [0]).tangent([0], [0])
        count = len(tangent.results)
        inputs, outputs = [*f.inputs, f.inputs[0]], [((), np.dtype(np.uint64)), f.outputs[0]]
        kept = tangent.keeping([count - 2, count - 1])
        self._tangent = Subprogram(Outlined(kept, inputs, outputs, f.compiles))
        rows = np.linspace(0, height - 1, min(height, _SAMPLED_ROWS)).astype(int).tolist()
        self._sample = f.composed(lambda *x: np.stack([f(*x)[0][k] for k in rows])) if rows else f
        self._colouring: _Colouring | None = None
        self._latest: tuple[list[Any], Any] | None = None
        note_holder("a sparse Jacobian and its factors", self)

    @property
    def held_bytes(self) -> int:
        colouring, (point, factors) = self._colouring, self._latest or ([], None)
        arrays = list(point)
        if colouring is not None:
            arrays += [colouring.rows, *itertools.chain(*colouring.colours)]
        return sum(array.nbytes for array in arrays) + (factors.bytes if factors else 0)

    def matrix(self, *point: Any) -> scipy.sparse.csc_array:
        """The Jacobian at the function's inputs `point`."""
        colouring = self._colouring
        data = None if colouring is None else self._entries(colouring, point)
        if data is None:
            colouring = self._colouring = self._colour(point)
            data = self._entries(colouring, point)
        assert colouring is not None
        return scipy.sparse.csc_array((data, colouring.rows, colouring.column_starts), self.shape)

    def factors(self, *point: Any) -> Factors | None:
        """The Jacobian's factors, or None if it is exactly singular. The latest are kept."""
        latest = self._latest
        if latest is None or not all(map(np.array_equal, latest[0], point)):
            self._latest = latest = None  # to free the old factors first
            self._latest = latest = [np.array(x) for x in point], _factors(self.matrix(*point))
        return latest[1]

    def row_length(self, *point: Any) -> int:
        """The most entries in a few sampled rows. It takes no room for a pattern that is dense."""
        row_starts, _ = self._pattern(self._sample, point)
        return int(np.diff(row_starts).max(initial=0))

    def _pattern(self, f: Outlined, point: Sequence[Any]) -> tuple[Any, Any]:
        found = f.function.pattern([0], [0], self._tangent.operands(point))
        if isinstance(found, int):
            raise FailedCheck(found)
        return found

    def _colour(self, point: Sequence[Any]) -> _Colouring:
        row_starts, columns = self._pattern(self._f, point)
        of_column = _core.colour_columns(row_starts, columns, self.shape[1])
        ones = np.ones(len(columns), bool)
        pattern = scipy.sparse.csr_array((ones, columns, row_starts), self.shape).tocsc()
        count = int(of_column.max(initial=0)) + 1
        entries = _positions_of_each(np.repeat(of_column, np.diff(pattern.indptr)), count)
        pairs = zip(_positions_of_each(of_column, count), entries, strict=True)
        colours = [(own, at, pattern.indices[at]) for own, at in pairs]
        fingerprint, _ = self._tangent(*point, np.zeros(self.shape[1]))
        indices = pattern.indptr.astype(np.intc), pattern.indices.astype(np.intc)
        return _Colouring(int(fingerprint), *indices, colours)

    def _entries(self, colouring: _Colouring, point: Sequence[Any]) -> Any:
        """The data for this pattern, or None if it no longer holds."""
        data, direction = np.empty(len(colouring.rows), self._dtype), np.zeros(self.shape[1])
        for columns, entries, rows in colouring.colours:
            direction[columns] = 1
            fingerprint, tangent = self._tangent(*point, direction)
            if fingerprint != colouring.fingerprint:
                return None
            direction[columns] = 0
            data[entries] = tangent[rows]
        return data


def _positions_of_each(labels: Any, count: int) -> list[Any]:
    order = np.argsort(labels, kind="stable")
    ends = np.cumsum(np.bincount(labels, minlength=count))
    return [order[start:stop] for start, stop in itertools.pairwise([0, *ends])]


def _factors(matrix: scipy.sparse.csc_array) -> Factors | None:
    try:
        return Factors(matrix) if np.isfinite(matrix.data).all() else None
    except RuntimeError:
        return None
