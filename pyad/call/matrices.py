"""Jacobians and Hessians: a sweep for each row or column, or for each colour of a sparse one."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from pyad import _core
from pyad.call import complaints
from pyad.call._fast import Runner
from pyad.call.signature import describe
from pyad.call.trees import Leaf
from pyad.errors import PreparationMismatchError
from pyad.tracing.arrays import real_form


class _Pattern(NamedTuple):
    """A CSR structure, with its columns coloured so that no row has a colour twice."""

    fingerprint: int
    row_starts: np.ndarray
    columns: np.ndarray
    colours: np.ndarray
    entries: list[tuple[np.ndarray, np.ndarray]]
    """For each colour, the positions of its entries and their rows."""


class Sparsity:
    """The pattern of the Jacobian of the results `of`, for the latest path through `function`."""

    def __init__(self, function: _core.Function, wrt: list[int], of: list[int]) -> None:
        self._function, self._wrt, self._of = function, wrt, of
        self.fingerprint_result = len(function.results)
        self.tangent = function.fingerprinted(wrt, of).tangent(wrt, of)
        self.pattern: _Pattern | None = None

    def find(self, runner: Runner, fingerprint: int, width: int) -> _Pattern | int:
        """Find the pattern at the inputs that `runner` is bound to, or give a failed check."""
        inputs = [real_form(array) for array in runner.binding.input_arrays()]
        with runner.journal or contextlib.nullcontext():
            found = self._function.pattern(self._wrt, self._of, inputs)
        if isinstance(found, int):
            return found
        row_starts, columns = found
        colours = _core.colour_columns(row_starts, columns, width)
        rows = np.repeat(np.arange(len(row_starts) - 1), np.diff(row_starts))
        order = np.argsort(colours[columns], kind="stable")
        groups = np.split(order, np.cumsum(np.bincount(colours[columns]))[:-1])
        entries = [(group, rows[group]) for group in groups]
        self.pattern = _Pattern(fingerprint, row_starts, columns, colours, entries)
        return self.pattern


class Assembly:
    """The matrix of one call. The derivation's trees are flat tuples of real arrays."""

    matrix: Any

    def attempt(self, runner: Runner) -> int | Exception | None:
        plan = runner.plan
        assert plan.directions is not None and plan.derivatives is not None
        self._runner, self._directions = runner, plan.directions
        self._units = tuple(leaf.zeros() for leaf in plan.directions.leaves)
        self._parts = tuple(leaf.zeros() for leaf in plan.derivatives.leaves)
        self._flat_parts = [np.empty(0, np.float32), *(part.reshape(-1) for part in self._parts)]
        dtype = np.result_type(np.float32, *(array.dtype for array in self._units + self._parts))
        shape = plan.derivatives.size, plan.directions.size
        if plan.sparsity is not None:
            return self._sparse(plan.sparsity, shape, dtype)
        by_rows = plan.direction_name == "seed"
        self.matrix = np.empty(shape[::-1] if by_rows else shape, dtype)
        return self._dense(self.matrix if by_rows else self.matrix.T, shares_forward=by_rows)

    def deliver(self, out: Any) -> Any:
        if out is None:
            return self.matrix
        if self._runner.plan.sparsity is not None:
            return self._deliver_sparse(out)
        Leaf(self.matrix, (), "").check_leaf(out, "out")
        self._check_writable(out)
        out[...] = self.matrix
        return out

    def _sweep(self, vector: np.ndarray, *, forward: bool = True) -> int | Exception | None:
        """Fill `vector` with the derivative in the direction that `_units` holds."""
        failure = self._runner.attempt((self._units,), (self._parts,), None, forward)
        if failure is None:
            self._runner.deliver(0, self._parts)
            np.concatenate(self._flat_parts, out=vector)
        return failure

    def _dense(self, rows: np.ndarray, *, shares_forward: bool) -> int | Exception | None:
        if not len(rows):
            return self._sweep(np.empty(rows.shape[1]))
        places = ((unit.reshape(-1), k) for unit in self._units for k in range(unit.size))
        forward = True
        for row, (unit, k) in zip(rows, places, strict=True):
            unit[k] = 1
            if (failure := self._sweep(row, forward=forward)) is not None:
                return failure
            unit[k], forward = 0, not shares_forward
        return None

    def _sparse(
        self, sparsity: Sparsity, shape: tuple[int, int], dtype: np.dtype[Any]
    ) -> int | Exception | None:
        from scipy.sparse import csr_array

        pattern, vector = sparsity.pattern, np.empty(shape[0], dtype)
        # The first sweep also tells whether the pattern still holds.
        if (failure := self._sweep_colour(pattern, 0, vector)) is not None:
            return failure
        fingerprint = int(self._runner.result(sparsity.fingerprint_result))
        holds = pattern is not None and pattern.fingerprint == fingerprint
        if pattern is None or not holds:
            found = sparsity.find(self._runner, fingerprint, shape[1])
            if isinstance(found, int):
                return found
            pattern = found
        data = np.empty(len(pattern.columns), dtype)
        for colour, (entries, rows) in enumerate(pattern.entries):
            if colour or not holds:
                if (failure := self._sweep_colour(pattern, colour, vector)) is not None:
                    return failure
            data[entries] = vector[rows]
        self.matrix = csr_array((data, pattern.columns.copy(), pattern.row_starts.copy()), shape)
        return None

    def _sweep_colour(
        self, pattern: _Pattern | None, colour: int, vector: np.ndarray
    ) -> int | Exception | None:
        if pattern is not None:
            for unit, span in zip(self._units, self._directions.spans, strict=True):
                np.equal(pattern.colours[span], colour, out=unit.reshape(-1))
        return self._sweep(vector)

    def _deliver_sparse(self, out: Any) -> Any:
        matrix = self.matrix
        if not isinstance(out, type(matrix)) or (out.shape, out.dtype) != (
            matrix.shape,
            matrix.dtype,
        ):
            raise PreparationMismatchError(
                f"`out` must be a {matrix.dtype} csr_array of shape {matrix.shape}, such as an "
                f"earlier result, but it is {describe(out)}."
            )
        self._check_writable(out.data)
        if np.array_equal(out.indptr, matrix.indptr) and np.array_equal(
            out.indices, matrix.indices
        ):
            out.data[...] = matrix.data
        else:
            out.data, out.indices, out.indptr = matrix.data, matrix.indices, matrix.indptr
        return out

    def _check_writable(self, out: np.ndarray) -> None:
        if not out.flags.writeable:
            raise complaints.unwritable("out", out)
        if (row := self._runner.binding.row_overlapping(out)) >= 0:
            raise complaints.overlap("out", self._runner.plan.variant.label(row))
