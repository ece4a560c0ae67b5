"""The pattern of a sparse Jacobian, and how to read its entries from a few tangents."""

import contextlib
import itertools
from typing import Any, NamedTuple

import numpy as np

from pyad import _core
from pyad.call._fast import Runner
from pyad.support.array_copies import aligned
from pyad.tracing.arrays import real_form

BATCH = 16
"""The colours whose tangents are held at once. A dense row makes as many colours as columns."""


class Batch(NamedTuple):
    """A batch of colours, and the entries that their tangents hold."""

    colours: list[np.ndarray]
    """The columns of each. No row has two columns of one colour."""
    entries: np.ndarray | slice
    """Positions in the CSR data."""
    sources: np.ndarray
    """For each entry, its flat position in the tangents, which are the rows of one array."""


class Pattern(NamedTuple):
    """A CSR sparsity pattern with its column colouring, for one path through the function."""

    fingerprint: int
    row_starts: np.ndarray
    columns: np.ndarray
    batches: list[Batch]


class Sparsity:
    """The sparsity analysis of the Jacobian of the results `of`, with its latest pattern."""

    def __init__(self, function: _core.Function, wrt: list[int], of: list[int]) -> None:
        self._function, self._wrt, self._of = function, wrt, of
        self.fingerprint_result = len(function.results)
        self.tangent = function.fingerprinted(wrt, of).tangent(wrt, of)
        self.pattern: Pattern | None = None

    def find(self, runner: Runner, fingerprint: int, width: int) -> Pattern | int:
        """Find the pattern at the inputs that `runner` is bound to, or give a failed check."""
        inputs = [real_form(aligned(array)) for array in runner.binding.input_arrays()]
        with runner.journal or contextlib.nullcontext():
            found = self._function.pattern(self._wrt, self._of, inputs)
        if isinstance(found, int):
            return found
        row_starts, columns = found
        batches = _batches(row_starts, columns, _core.colour_columns(row_starts, columns, width))
        index = np.int32 if max(len(columns), len(row_starts), width) < 2**31 else np.int64
        pattern = Pattern(fingerprint, row_starts.astype(index), columns.astype(index), batches)
        self.pattern = pattern
        return pattern


def _batches(row_starts: np.ndarray, columns: np.ndarray, colours: np.ndarray) -> list[Batch]:
    height = len(row_starts) - 1
    batch, place = np.divmod(colours[columns], BATCH)
    sources = place * height + np.repeat(np.arange(height), np.diff(row_starts))
    by_colour = _positions_of_each(colours)
    groups: list[Any] = _positions_of_each(batch)
    if len(groups) == 1:
        groups = [slice(None)]
    return [
        Batch(by_colour[k * BATCH : (k + 1) * BATCH], entries, sources[entries])
        for k, entries in enumerate(groups)
    ]


def _positions_of_each(labels: np.ndarray) -> list[np.ndarray]:
    """The positions of each label, 0 and up, in order."""
    order, ends = np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels, minlength=1))
    return [order[start:stop] for start, stop in itertools.pairwise([0, *ends])]
