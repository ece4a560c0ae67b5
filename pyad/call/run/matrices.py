"""Jacobians and Hessians: a sweep for each row or column, or for each colour of a sparse one."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from pyad.call._fast import Runner
from pyad.call.arguments import argument_errors
from pyad.call.arguments.signature import describe
from pyad.call.plan.plans import Plan
from pyad.call.plan.sparsity import Pattern, Sparsity
from pyad.call.plan.trees import Leaf
from pyad.errors import PreparationMismatchError

_Failure: TypeAlias = int | Exception | None
_Steps: TypeAlias = list[Callable[[], object]]


class JacobianBuilder:
    """A builder of the matrices of one plan, whose trees are flat tuples of real arrays.

    It writes nothing of the caller's, and leaves that to the runner's commit.
    """

    def __init__(self, plan: Plan) -> None:
        assert plan.directions is not None and plan.derivatives is not None
        self.plan = plan
        self._units = tuple(leaf.zeros() for leaf in plan.directions.leaves)
        self._parts = tuple(leaf.zeros() for leaf in plan.derivatives.leaves)
        self._unit_spans, self._part_spans = plan.directions.spans, plan.derivatives.spans
        self._dtype = np.result_type(np.float32, *(a.dtype for a in self._units + self._parts))
        self._shape = plan.derivatives.size, plan.directions.size
        self._dense = self._tangents = self._data = np.empty(0, self._dtype)
        self._pattern: Pattern | None = None

    @property
    def bytes(self) -> int:
        arrays = *self._units, *self._parts, self._dense, self._tangents, self._data
        return sum(array.nbytes for array in arrays)

    def attempt(self, runner: Runner) -> _Failure:
        if self.plan.sparsity is not None:
            return self._attempt_sparse(runner, self.plan.sparsity)
        by_rows = self.plan.direction_name == "seed"
        if self._dense.ndim != 2:
            self._dense = np.empty(self._shape[::-1] if by_rows else self._shape, self._dtype)
        vectors = self._dense if by_rows else self._dense.T
        if not len(vectors):
            return self._sweep(runner, (), np.empty(self._shape[0], self._dtype))
        for k, vector in enumerate(vectors):
            if (failure := self._sweep(runner, (k,), vector, not (by_rows and k))) is not None:
                return failure
        return None

    def outcome(self, runner: Runner, out: Any) -> tuple[Any, _Steps]:
        """The matrix, and the steps that fill it if it is `out`."""
        if self._pattern is not None:
            return self._sparse_outcome(runner, self._pattern, out)
        matrix = self._dense
        if out is None:
            self._dense = np.empty(0)
            return matrix, []
        Leaf(matrix, (), "").check_leaf(out, "out")
        _check_writable(runner, out)
        return out, [partial(operator.setitem, out, ..., matrix)]

    def _sweep(
        self,
        runner: Runner,
        ones: Sequence[int] | np.ndarray,
        vector: np.ndarray,
        forward: bool = True,
    ) -> _Failure:
        """Fill `vector` with the derivative in the direction that is 1 at the sorted `ones`."""
        places = np.asarray(ones, np.intp)
        marked = [
            (
                unit.reshape(-1),
                places[slice(*places.searchsorted((span.start, span.stop)))] - span.start,
            )
            for unit, span in zip(self._units, self._unit_spans, strict=True)
        ]
        parts = tuple(
            vector[span].reshape(part.shape) if part.dtype == vector.dtype else part
            for part, span in zip(self._parts, self._part_spans, strict=True)
        )
        try:
            for unit, inside in marked:
                unit[inside] = 1
            failure = runner.attempt((self._units,), (parts,), None, forward)
        finally:
            for unit, inside in marked:
                unit[inside] = 0
        if failure is None:
            runner.deliver()
            for part, span in zip(parts, self._part_spans, strict=True):
                if part.dtype != vector.dtype:
                    vector[span] = part.reshape(-1)
        return failure

    def _attempt_sparse(self, runner: Runner, sparsity: Sparsity) -> _Failure:
        # The first sweep also tells whether the pattern still holds.
        pattern = self._use(sparsity.pattern)
        first = pattern.batches[0].colours[0] if pattern else ()
        if (failure := self._sweep(runner, first, self._tangents[0])) is not None:
            return failure
        fingerprint = int(runner.result(sparsity.fingerprint_result))
        if pattern is None or pattern.fingerprint != fingerprint:
            found = sparsity.find(runner, fingerprint, self._shape[1])
            if isinstance(found, int):
                return found
            self._use(pattern := found)
        for colours, entries, sources in pattern.batches:
            for columns, tangent in zip(colours, self._tangents, strict=False):
                if (
                    columns is not first
                    and (failure := self._sweep(runner, columns, tangent)) is not None
                ):
                    return failure
            if isinstance(entries, slice):
                self._tangents.take(sources, out=self._data, mode="clip")  # so as not to buffer
            else:
                self._data[entries] = self._tangents.take(sources)
        return None

    def _use(self, pattern: Pattern | None) -> Pattern | None:
        """Make room for the tangents and the entries of `pattern`."""
        if pattern is None or pattern is not self._pattern:
            self._pattern = pattern
            colours = len(pattern.batches[0].colours) if pattern else 1
            self._tangents = np.empty((colours, self._shape[0]), self._dtype)
            self._data = np.empty(len(pattern.columns) if pattern else 0, self._dtype)
        return pattern

    def _sparse_outcome(self, runner: Runner, pattern: Pattern, out: Any) -> tuple[Any, _Steps]:
        from scipy.sparse import csr_array

        arrays = self._data, pattern.columns, pattern.row_starts
        if out is None:
            return csr_array(arrays, self._shape, copy=True), []
        if not isinstance(out, csr_array) or (out.shape, out.dtype) != (self._shape, self._dtype):
            raise PreparationMismatchError(
                f"`out` must be a {self._dtype} csr_array of shape {self._shape}, such as an "
                f"earlier result, but it is {describe(out)}."
            )
        _check_writable(runner, out.data)
        if np.array_equal(out.indptr, arrays[2]) and np.array_equal(out.indices, arrays[1]):
            return out, [partial(operator.setitem, out.data, ..., self._data)]
        parts = zip(("data", "indices", "indptr"), arrays, strict=True)
        return out, [partial(setattr, out, name, array.copy()) for name, array in parts]


def _check_writable(runner: Runner, out: np.ndarray) -> None:
    if not out.flags.writeable:
        raise argument_errors.unwritable("out", out)
    if (row := runner.binding.row_overlapping(out)) >= 0:
        raise argument_errors.overlap("out", runner.plan.variant.label(row))
