"""The pattern of a sparse Jacobian, and how to read its entries from a few sweeps."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pyad import _core
from pyad.call._fast import MOST_DIRECTIONS, Runner
from pyad.support.array_copies import aligned
from pyad.tracing.arrays import real_form

if TYPE_CHECKING:
    from pyad.call.plan.plans import Derive, Plan
    from pyad.call.plan.trees import Tree

_COST_OF_A_ROW = 2
"""In columns: a reverse sweep is dearer than a forward one."""
_RECOLOURINGS = 4
_PLACES_AT_ONCE = 2**22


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
    more: np.ndarray | None = None
    """For each further term of an entry, in two rows: that entry, and the term's position."""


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
        self._groups: dict[str, list[Group]] = {}

    def groups(self, direction_name: str) -> list[Group]:
        """For a plan that takes tangents, or seeds, or neither. There is at least one group."""
        if direction_name not in self._groups:
            height, rows = len(self.row_starts) - 1, self._rows()
            if direction_name == "seed":
                starts = np.append(0, np.cumsum(np.bincount(self.columns, minlength=self._width)))
                colours = _colours(starts, rows[np.argsort(self.columns, kind="stable")], height)
                found = _groups(colours, rows, self.columns, self._width)
            else:
                colours = _colours(self.row_starts, self.columns, self._width)
                found = _groups(colours, self.columns, rows, height)
            self._groups[direction_name] = found
        return self._groups[direction_name]

    def locate(self, terms: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
        """Make the group of a plan that gives partials, from their places and positions."""
        own = np.append(self._rows() * self._width + self.columns, np.iinfo(np.int64).max)
        sources, more = np.zeros(len(self.columns), np.int64), []  # the first partial is zero
        for places, positions in terms:
            entries = own.searchsorted(places)
            is_entry = own[entries] == places
            entries, positions = entries[is_entry], positions[is_entry]
            is_first = sources[entries] == 0
            sources[entries[is_first]] = positions[is_first]
            if not is_first.all():
                more.append((entries[~is_first], positions[~is_first]))
        sources = sources.astype(_index_type(sources.max(initial=0)))
        further = np.hstack(more) if more else None
        self._groups[""] = [Group([np.empty(0, np.intp)], None, sources, further)]

    def _rows(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.row_starts) - 1), np.diff(self.row_starts))


class Sparsity:
    """The sparsity analysis of the Jacobian of the results `of`, with its latest pattern.

    Attributes
    ----------
    shape, dtype
        Those of the matrix.
    operators
        Those that may be faster than coloured tangents, by the name of their directions: seeds, or
        none for one that gives partials. Each is dropped if it proves impossible.
    places
        The function that locates those partials.
    """

    def __init__(self, plan: "Plan", rows: "Tree", of: list[int]) -> None:
        self._function, self._wrt, self._of = plan.function, plan.wrt_inputs, of
        self.shape = rows.size, plan.wrt.size
        leaves = rows.leaves + plan.wrt.leaves
        self.dtype = np.result_type(np.float32, *(leaf.layout.dtype for leaf in leaves))
        self.fingerprint_result = len(plan.function.results)
        self.pattern: Pattern | None = None
        self.operators: dict[str, Derive] = {}
        self.places: _core.Function | None = None

    @property
    def best(self) -> str:
        """The name of the directions that take the fewest sweeps, for the latest pattern."""
        if "" in self.operators:
            return ""
        suits_rows = self.pattern is not None and self.pattern.suits_rows
        return "seed" if suits_rows and "seed" in self.operators else "tangent"

    def give_up(self, direction_name: str) -> None:
        self.operators.pop(direction_name, None)

    def find(self, runner: Runner, fingerprint: int) -> Pattern | int:
        """Find the pattern at the inputs that `runner` is bound to, or give a failed check."""
        inputs = [real_form(aligned(array)) for array in runner.binding.input_arrays()]
        with runner.journal or contextlib.nullcontext():
            found = self._function.pattern(self._wrt, self._of, inputs)
        if isinstance(found, int):
            return found
        pattern = Pattern(fingerprint, *found, self.shape[1])
        if self.places is not None:
            pattern.locate(self._terms(self.places, inputs))
        self.pattern = pattern
        return pattern

    def _terms(
        self, places: _core.Function, inputs: list[np.ndarray]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        results, step = range(len(places.results)), 2 + _PLACES_AT_ONCE // (self.shape[0] + 1) * 2
        for first in results[::step]:
            kept = results[first : first + step]
            arena = _core.Arena(_core.Program(places.keeping(kept)))
            if arena.run(_core.FORWARD, inputs):
                raise _core.InternalError("a check failed when it ran again: a bug in pyad")
            for k in range(0, len(kept), 2):
                yield arena.result(k).ravel(), arena.result(k + 1).ravel()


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
