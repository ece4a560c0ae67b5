"""The pattern of a sparse Jacobian, and how to read its entries from a few directions."""

import contextlib
import itertools
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pyad import _core
from pyad.call._fast import MOST_DIRECTIONS, Runner
from pyad.support.array_copies import aligned
from pyad.tracing.arrays import real_form

if TYPE_CHECKING:
    from pyad.call.plan.plans import Derive

_COST_OF_A_ROW = 2
"""In columns: a reverse sweep is dearer than a forward one."""
_RECOLOURINGS = 4


class Group(NamedTuple):
    """Colours whose derivatives are held at once, and the entries that those have.

    A colour is a direction: a sum of unit vectors, of which no two reach the same element. The
    derivatives are the rows of one array.
    """

    colours: list[np.ndarray]
    """The positions at which each is 1."""
    entries: np.ndarray | None
    """Positions in the CSR data, or None for all."""
    sources: np.ndarray
    """For each entry, its flat position in the derivatives."""


class Pattern:
    """A CSR sparsity pattern, for one path through the function."""

    def __init__(
        self, fingerprint: int, row_starts: np.ndarray, columns: np.ndarray, width: int
    ) -> None:
        self.fingerprint, self._width = fingerprint, width
        index = _index_type(max(len(columns), len(row_starts), width))
        self.row_starts, self.columns = row_starts.astype(index), columns.astype(index)
        # A row's entries all need colours of their own, and by rows a column's do.
        longest_row, longest_column = np.diff(row_starts), np.bincount(columns)
        self.suits_rows = bool(
            _COST_OF_A_ROW * longest_column.max(initial=0) < longest_row.max(initial=0)
        )
        self._groups: dict[bool, list[Group]] = {}

    def groups(self, by_rows: bool) -> list[Group]:
        """The colours of the columns, or else of the rows. There is at least one group."""
        if by_rows not in self._groups:
            height = len(self.row_starts) - 1
            rows = np.repeat(np.arange(height), np.diff(self.row_starts))
            if by_rows:
                starts = np.append(0, np.cumsum(np.bincount(self.columns, minlength=self._width)))
                colours = _colours(starts, rows[np.argsort(self.columns, kind="stable")], height)
                self._groups[True] = _groups(colours, rows, self.columns, self._width)
            else:
                colours = _colours(self.row_starts, self.columns, self._width)
                self._groups[False] = _groups(colours, self.columns, rows, height)
        return self._groups[by_rows]


class Sparsity:
    """The sparsity analysis of the Jacobian of the results `of`, with its latest pattern.

    Attributes
    ----------
    by_rows
        The operator that sweeps in reverse instead, unless that has proved impossible.
    """

    def __init__(self, function: _core.Function, wrt: list[int], of: list[int]) -> None:
        self._function, self._wrt, self._of = function, wrt, of
        self.fingerprint_result = len(function.results)
        self.pattern: Pattern | None = None
        self.by_rows: Derive | None = None

    @property
    def better_operator(self) -> "Derive | None":
        """`by_rows`, if the latest pattern takes fewer sweeps with it."""
        return self.by_rows if self.pattern and self.pattern.suits_rows else None

    def give_up_rows(self) -> None:
        self.by_rows = None

    def find(self, runner: Runner, fingerprint: int, width: int) -> Pattern | int:
        """Find the pattern at the inputs that `runner` is bound to, or give a failed check."""
        inputs = [real_form(aligned(array)) for array in runner.binding.input_arrays()]
        with runner.journal or contextlib.nullcontext():
            found = self._function.pattern(self._wrt, self._of, inputs)
        if isinstance(found, int):
            return found
        pattern = self.pattern = Pattern(fingerprint, *found, width)
        return pattern


def _colours(row_starts: np.ndarray, columns: np.ndarray, count: int) -> np.ndarray:
    """Culberson's iterated greedy: to colour again, class by class, never takes more colours."""
    colours = _core.colour_columns(row_starts, columns, count)
    fewest = max(1, np.diff(row_starts).max(initial=0))
    for again in range(_RECOLOURINGS):
        sizes = np.bincount(colours)
        if len(sizes) <= fewest:
            break
        order = np.lexsort((-colours, -sizes[colours] * (again % 2)))  # latest or largest first
        rank = np.empty_like(order)
        rank[order] = np.arange(count)
        colours = _core.colour_columns(row_starts, rank[columns], count)[rank]
    return colours


def _groups(colours: np.ndarray, seeded: np.ndarray, read: np.ndarray, length: int) -> list[Group]:
    """Each entry is at `read` in the derivative, of that `length`, for the unit vector `seeded`."""
    members = _positions_of_each(colours, 1)
    parts = [members[k : k + MOST_DIRECTIONS] for k in range(0, len(members), MOST_DIRECTIONS)]
    group, place = np.divmod(colours[seeded], MOST_DIRECTIONS)
    sources = (place * length + read).astype(_index_type(MOST_DIRECTIONS * length))
    if len(parts) == 1:
        return [Group(members, None, sources)]
    pairs = zip(parts, _positions_of_each(group, len(parts)), strict=True)
    return [Group(part, entries, sources[entries]) for part, entries in pairs]


def _positions_of_each(labels: np.ndarray, count: int) -> list[np.ndarray]:
    """The positions of each label, in order. There are at least `count` labels."""
    order, ends = np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels, minlength=count))
    return [order[start:stop] for start, stop in itertools.pairwise([0, *ends])]


def _index_type(bound: int) -> type[np.integer]:
    return np.int32 if bound < 2**31 else np.int64
