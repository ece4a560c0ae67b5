"""The Jacobian of a rate, with a sparsity pattern that is a constant of the recording.

A constant pattern lets the whole integration run as compiled code. It is a speculation: it is found
on a few samples, each step checks it, and a step that meets an entry outside it records again.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse

from pyad import _core
from pyad.library.base.control import each_below
from pyad.library.base.fallback import concrete_tree
from pyad.library.base.outlined import Outlined
from pyad.library.numpy.creation import zeros
from pyad.library.scipy.sparse_entries import gathered, summed
from pyad.library.scipy.sparse_matrix import SparseMatrix
from pyad.tracing.arrays import Array, constant
from pyad.tracing.elements import real
from pyad.tracing.trace import Cause, current

Pattern: TypeAlias = scipy.sparse.csr_array

_MOST_DENSE_UNKNOWNS = 32
_MOST_TRIPS, _SAMPLED_ROWS = 1000, 16
# For each sample, the time and the range of the state. They take both arms of the usual branches.
_SAMPLES = ((0.0, 0.5, 1.5), (1e9, -1.5, -0.5), (1.0, -1.0, 1.0))


class Hint(NamedTuple):
    """What the user has told SciPy about the pattern: a matrix, or bandwidths. It may be wrong."""

    sparsity: Any = None
    below: int | None = None
    above: int | None = None

    def pattern(self, n: int) -> Pattern:
        """For `n` real unknowns, which may be the real and then the imaginary parts."""
        if isinstance(self.sparsity, SparseMatrix):
            places = self.sparsity.rows, self.sparsity.columns
            found = Pattern((np.ones(len(places[0])), places), self.sparsity.shape)
        elif self.sparsity is not None:
            found = abs(Pattern(concrete_tree(self.sparsity, "a Jacobian's pattern"), dtype=float))
        else:
            widths = concrete_tree((self.below or 0, self.above or 0), "a bandwidth")
            offsets = range(-min(widths[0], n - 1), min(widths[1], n - 1) + 1)
            found = scipy.sparse.diags_array([1.0] * len(offsets), offsets=offsets, shape=(n, n))
        parts = n // found.shape[0]
        return Pattern(scipy.sparse.kron(np.ones((parts, parts)), found, format="csr"))


def find_pattern(f: Outlined, point: Sequence[Array], hint: Hint) -> Pattern | None:
    """The pattern of `f(y, t, *data)` in `y`, with the diagonal. None stands for a full one.

    Once a pattern has missed an entry, it also takes in the values at `point`, the user's `hint`
    and its own transpose. If that misses one too, it is full.
    """
    n, misses = len(point[0]), current().callees.pattern_misses
    if n <= _MOST_DENSE_UNKNOWNS or misses > 1:
        return None
    samples = [_sample(point, *sample) for sample in _SAMPLES]
    samples += [list(map(_contents, point))] * misses
    # A few rows come first, since a full pattern may not fit in memory.
    rows = np.linspace(0, n - 1, _SAMPLED_ROWS).astype(int)
    few = f.composed(lambda *inputs: gathered(f(*inputs)[0], rows))
    try:
        if _union(few, samples).nnz > _SAMPLED_ROWS * n / 2:
            return None
        found = _union(f, samples) + scipy.sparse.eye_array(n, format="csr")
    except Exception:  # A rule may raise anything, and its outputs depend on all its inputs anyway.
        return None
    return Pattern(found + found.T + hint.pattern(n) if misses else found)


def _union(f: Outlined, samples: Sequence[Sequence[np.ndarray]]) -> Pattern:
    """The entries that the paths of these samples have."""
    function = f.function.tentative(_MOST_TRIPS, runs_python=True)
    found = Pattern((*f.outputs[0][0], *f.inputs[0][0]))
    for sample in samples:
        pattern = function.pattern([0], [0], sample)
        assert not isinstance(pattern, int)
        found = found + Pattern((np.ones(len(pattern[1])), *pattern[::-1]), found.shape)
    return found


def _contents(x: Array) -> np.ndarray:
    """What a buffer holds ahead of the loops and branches that are being recorded."""
    return current().evaluator().read(x.storage.buffer)


def _sample(point: Sequence[Array], t: float, low: float, high: float) -> list[np.ndarray]:
    """Made-up floats, so that recording need not run the program. Indices must be the real ones."""
    rng = np.random.default_rng(0)

    def like(x: Array) -> np.ndarray:
        if x.dtype.kind == "f":
            return np.asarray(rng.uniform(0.5, 1.5, x.shape), x.dtype)
        return _contents(x) if x.ndim else np.zeros((), x.dtype)

    return [rng.uniform(low, high, point[0].shape), np.array(t), *map(like, point[2:])]


class Jacobian:
    """The Jacobian of `f(y, t, *data)` in `y`, read from a product for each colour of its columns.

    Where `f` has only a reverse rule, the colours are of rows, and the products are pullbacks.
    """

    def __init__(self, f: Outlined, pattern: Pattern | None) -> None:
        (self._n,), _ = f.inputs[0]
        self._is_full, self._by_rows = pattern is None, not f.has_pushforward
        self._times = f.pullback([0]) if self._by_rows else f.pushforward([0])
        self._colours = np.arange(self._n)
        if pattern is not None:
            self._pattern: Pattern = Pattern(pattern.T) if self._by_rows else pattern
            self._colours = _core.colour_columns(
                self._pattern.indptr, self._pattern.indices, self._n
            )
        self._count = int(self._colours.max(initial=0)) + 1

    def products(self, *point: Any) -> Any:
        """The products one after another, and then a zero. What is not finite counts as zero."""
        found, colours = zeros(self._count * self._n + 1), constant(self._colours)
        rows = found[:-1].reshape(self._count, self._n)
        with each_below(self._count) as colour:
            (product,) = self._times(*point, 1.0 * (colours == colour))
            rows[colour] = np.where(np.isfinite(product), product, 0)
        return found

    def positions(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Where these entries are among the `products`."""
        if self._by_rows:
            rows, columns = columns, rows
        found = self._colours[columns] * self._n + rows
        if self._is_full:
            return found
        known = self._pattern.tocoo()
        is_known = np.isin(
            rows * np.int64(self._n) + columns, known.row * np.int64(self._n) + known.col
        )
        return np.where(is_known, found, self._count * self._n)

    def dense(self, products: Any) -> Any:
        """The whole matrix."""
        if not self._is_full:
            return gathered(products, self.positions(*np.indices((self._n, self._n))))
        rows = products[:-1].reshape(self._n, self._n)
        return rows if self._by_rows else rows.T

    def check_pattern(self, products: Any, h: Any, *point: Any) -> None:
        """Record again if one more product shows an entry that matters to a step of length `h`."""
        if self._is_full:
            return
        entries = self._pattern.tocoo()
        direction = np.random.default_rng(0).uniform(1, 2, self._n)
        terms = gathered(products, self._colours[entries.col] * self._n + entries.row)
        terms = terms * constant(direction[entries.col])
        (product,) = self._times(*point, constant(direction))
        missed = abs(product - summed(terms, entries.row, self._n))
        allowed = 1e-5 * summed(abs(terms), entries.row, self._n) + 1e-9 / abs(h)
        holds: Any = ~((missed > allowed) & np.isfinite(missed)).any()
        current().check(real(holds.element(())), Cause.MISSED_ENTRY)
