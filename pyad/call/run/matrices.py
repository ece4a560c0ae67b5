"""Jacobians and Hessians: a direction for each row or column, or each colour of a sparse one."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from pyad import _core
from pyad.call._fast import Runner
from pyad.call.arguments import argument_errors
from pyad.call.arguments.signature import describe
from pyad.call.plan.plans import Plan
from pyad.call.plan.sparsity import Group, Pattern, Sparsity
from pyad.call.plan.trees import Leaf, Tree
from pyad.errors import PreparationMismatchError

_Failure: TypeAlias = int | Exception | None
_Ones: TypeAlias = Sequence[np.ndarray | int]
"""For each direction of a sweep, where it is 1."""
_Steps: TypeAlias = list[Callable[[], object]]


class _Vectors:
    """Flat vectors, as the rows of an array for each dtype, and each as the leaves of a tree."""

    def __init__(self, tree: Tree, count: int) -> None:
        self._parts = list(zip((leaf.layout for leaf in tree.leaves), tree.spans, strict=True))
        dtypes = {layout.dtype for layout, _ in self._parts} or {np.dtype(np.float32)}
        self._arrays = {dtype: np.zeros((count, tree.size), dtype) for dtype in dtypes}
        self._widest = self._arrays[np.result_type(*dtypes)]
        self._ones: _Ones = ()
        self.trees = tuple(
            tuple(self._arrays[x.dtype][k, span].reshape(x.shape) for x, span in self._parts)
            for k in range(count)
        )

    @property
    def bytes(self) -> int:
        return sum(array.nbytes for array in self._arrays.values())

    def mark(self, ones: _Ones) -> None:
        """Make these positions 1, and all others 0. Ctrl-C leaves none that the next would miss."""
        self._put(0)
        self._ones = ones
        self._put(1)

    def _put(self, value: float) -> None:
        for array in self._arrays.values():
            for vector, positions in zip(array, self._ones, strict=False):
                vector[positions] = value

    def joined(self) -> np.ndarray:
        """All the leaves, in the widest of their dtypes."""
        if len(self._arrays) > 1:
            for layout, span in self._parts:
                self._widest[:, span] = self._arrays[layout.dtype][:, span]
        return self._widest


class JacobianBuilder:
    """A builder of the matrices of one plan, whose trees are flat tuples of real arrays.

    It writes nothing of the caller's, and leaves that to the runner's commit.

    Attributes
    ----------
    has_stopped
        Whether the latest attempt left the matrix to a plan that suits its pattern better.
    """

    def __init__(self, plan: Plan) -> None:
        assert plan.directions is not None and plan.derivatives is not None
        self.plan, self._derivatives = plan, plan.derivatives
        self._by_rows = plan.direction_name == "seed"
        leaves = plan.directions.leaves + plan.derivatives.leaves
        self._dtype = np.result_type(np.float32, *(leaf.layout.dtype for leaf in leaves))
        sizes = plan.directions.size, plan.derivatives.size
        self._shape = sizes if self._by_rows else sizes[::-1]
        if plan.sparsity is not None:
            self._shape, self._dtype = plan.sparsity.shape, plan.sparsity.dtype
        self._results = [k for k, _ in plan.derivative_results]
        self._units = _Vectors(plan.directions, plan.width)
        self._found = _Vectors(plan.derivatives, plan.width)
        self._dense = self._data = np.empty(0, self._dtype)
        self._pattern: Pattern | None = None
        self.has_stopped = False

    @property
    def bytes(self) -> int:
        return self._units.bytes + self._found.bytes + self._dense.nbytes + self._data.nbytes

    def attempt(self, runner: Runner, *, may_stop: bool) -> _Failure:
        if self.plan.sparsity is not None:
            return self._attempt_sparse(runner, self.plan.sparsity, may_stop)
        if self._dense.ndim != 2:
            self._dense = np.empty(self._shape, self._dtype)
        vectors, width = self._dense if self._by_rows else self._dense.T, self.plan.width
        for first in range(0, len(vectors) or 1, width):
            part = vectors[first : first + width]
            ones = range(first, first + len(part))
            if (failure := self._sweep(runner, ones, 0, not first)) is not None:
                return failure
            part[...] = self._found.joined()[: len(part)]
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

    def _sweep(self, runner: Runner, ones: _Ones, row: int, is_first: bool) -> _Failure:
        """One sweep, whose derivatives are found from `row` on. With no `ones`, it takes zeros."""
        count = len(ones) or 1
        units, found = self._units.trees[:count], self._found.trees[row : row + count]
        self._units.mark(ones)
        try:
            if self.plan.width == 1 and not self.plan.has_reverse:
                for result, leaf in zip(self._results, found[0], strict=True):
                    runner.arena.redirect(result, leaf)
            failure = runner.attempt(units, found, None, is_first or not self._by_rows)
            if failure is None:
                runner.deliver()
            return failure
        finally:
            runner.arena.restore()

    def _attempt_sparse(self, runner: Runner, sparsity: Sparsity, may_stop: bool) -> _Failure:
        # The first sweep also tells whether the pattern still holds.
        pattern, width, self.has_stopped = sparsity.pattern, self.plan.width, False
        first = self._use(pattern)[0].colours[:width] if pattern else []
        if (failure := self._sweep(runner, first, 0, True)) is not None:
            return failure
        done = len(first)
        fingerprint = int(runner.result(sparsity.fingerprint_result))
        if pattern is None or pattern.fingerprint != fingerprint:
            found = sparsity.find(runner, fingerprint)
            if isinstance(found, int):
                return found
            pattern, done = found, 0
            if may_stop and sparsity.best != self.plan.direction_name:
                self.has_stopped = True
                return None
        for colours, entries, sources, _ in self._use(pattern):
            for row in range(done, len(colours), width):
                ones = colours[row : row + width]
                if (failure := self._sweep(runner, ones, row, False)) is not None:
                    return failure
            if entries is not None:
                self._data[entries] = self._found.joined().take(sources)
            done = 0
        return None

    def _use(self, pattern: Pattern) -> list[Group]:
        """The groups of `pattern`, with room for them."""
        groups = pattern.groups(self.plan.direction_name)
        if pattern is not self._pattern:
            self._found = _Vectors(self._derivatives, len(groups[0].colours))
            is_summed = len(groups) > 1 or groups[0].more is not None
            self._data = np.empty(len(pattern.columns) * is_summed, self._dtype)
            self._pattern = pattern
        return groups

    def _filling(self, pattern: Pattern, data: np.ndarray) -> Callable[[], object]:
        """The step that gives `data` the entries. One group's go there from its derivatives."""
        first, *others = pattern.groups(self.plan.direction_name)
        if others:
            return partial(operator.setitem, data, ..., self._data)
        found = self._found.joined().astype(self._dtype, copy=False)
        if first.more is None:
            return partial(_core.take, found, first.sources, data)
        _core.take(found, first.sources, self._data)
        with np.errstate(all="ignore"):
            np.add.at(self._data, first.more[0], found.take(first.more[1]))
        return partial(operator.setitem, data, ..., self._data)

    def _sparse_outcome(self, runner: Runner, pattern: Pattern, out: Any) -> tuple[Any, _Steps]:
        from scipy.sparse import csr_array

        if out is not None:
            wanted = self._shape, self._dtype
            if not isinstance(out, csr_array) or (out.shape, out.dtype) != wanted:
                raise PreparationMismatchError(
                    f"`out` must be a {self._dtype} csr_array of shape {self._shape}, such as an "
                    f"earlier result, but it is {describe(out)}."
                )
            _check_writable(runner, out.data)
            if _has_pattern(out, pattern):
                return out, [self._filling(pattern, out.data)]
        data = np.empty(len(pattern.columns), self._dtype)
        self._filling(pattern, data)()
        arrays = data, pattern.columns.copy(), pattern.row_starts.copy()
        if out is None:
            return csr_array(arrays, self._shape), []
        parts = zip(("data", "indices", "indptr"), arrays, strict=True)
        return out, [partial(setattr, out, name, array) for name, array in parts]


def _has_pattern(matrix: Any, pattern: Pattern) -> bool:
    pairs = (matrix.indptr, pattern.row_starts), (matrix.indices, pattern.columns)
    return matrix.data.shape == pattern.columns.shape and all(
        (a.dtype == b.dtype and _core.have_same_bytes(a, b)) or np.array_equal(a, b)
        for a, b in pairs
    )


def _check_writable(runner: Runner, out: np.ndarray) -> None:
    if not out.flags.writeable:
        raise argument_errors.unwritable("out", out)
    if (row := runner.binding.row_overlapping(out)) >= 0:
        raise argument_errors.overlap("out", runner.plan.variant.label(row))
