"""Alias checks for arrays that a carry has copied, where Python would have shared them.

After `a = b if c else d`, or from one trip of a loop to the next, a name holds a copy of the array
that it really refers to. Such storages are *linked*. The copy is as good as the real thing until
one of them is written: then the other is *stale*, and any use of it is a restart for the site.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, NoReturn, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from pyad.record.state.context import RecordingContext
from pyad.record.syntax import Site
from pyad.tracing import Array, Storage

Move: TypeAlias = tuple[Array, Array]
"""A copy's target and its source."""

_CONFLICT = "an array that it rebinds is written under one name and used under another"
_Link: TypeAlias = tuple[Storage, Storage, Site]


class _Copying(NamedTuple):
    """Moves that happen together. Only storages of less than `depth` last until their next use."""

    time: int
    site: Site
    moves: Sequence[Move]
    depth: float
    is_append: bool = False


class MixedLayouts(NamedTuple):
    """An `UnknownLayout`: `site` has copied arrays of several layouts to one place."""

    context: RecordingContext
    site: Site

    def settle(self) -> NoReturn:
        self.context.restart_with(self.site, "it rebinds an array whose order in memory matters")

    def link(self, copy: Array, original: Array) -> None:
        self.context.aliases.copied(self.site, [[(copy, original)]])


class Aliases:
    """The alias tracker: which storages are copies of which, and which accesses would show it."""

    def __init__(self, context: RecordingContext) -> None:
        self.context = context
        self.clock = 0
        """The number of accesses so far."""
        self.stale: WeakKeyDictionary[Storage, Site] = WeakKeyDictionary()
        self.withheld: dict[Storage, list[tuple[Array | None, Site]]] = {}
        """Memory that must not be touched (a view) or not be written (None), for now."""
        self._links: WeakKeyDictionary[Storage, WeakKeyDictionary[Storage, Site]]
        self._links = WeakKeyDictionary()
        self._in_play = False
        self._used: dict[Storage, int] = {}
        self._written: dict[Storage, int] = {}
        self._log: list[_Copying] = []
        self.births: WeakKeyDictionary[Storage, int] = WeakKeyDictionary()
        """When each copy was made. Those of one site have one time."""

    def access(self, array: Array, is_write: bool) -> None:
        """Called before each read and write."""
        storage = array.storage
        self.clock += 1
        if self.context.trace.depth:
            self._used[storage] = self.clock
            if is_write:
                self._written[storage] = self.clock
        if not self._in_play:
            return
        if storage in self.stale:
            self.context.restart_with(self.stale[storage], _CONFLICT)
        for view, site in self.withheld.get(storage, ()):
            if is_write if view is None else overlap(view, array):
                self.context.restart_with(site, _CONFLICT)
        if is_write and storage in self._links:
            for other, site in self._links[storage].items():
                self.context.undo_log.note(self.stale, other, site)

    def forget_accesses(self) -> None:
        """No region is open, so no loop will ask what its body did."""
        self._used, self._written, self._log = {}, {}, []

    def withhold(self, storage: Storage, view: Array | None, site: Site) -> None:
        """See `withheld`."""
        self._in_play = True
        self.withheld.setdefault(storage, []).append((view, site))

    def link(self, a: Storage, b: Storage, site: Site) -> None:
        """Note that `a` and `b` may be one array in Python's eyes."""
        self._in_play = True
        if a is not b:
            self._links.setdefault(a, WeakKeyDictionary())[b] = site
            self._links.setdefault(b, WeakKeyDictionary())[a] = site

    def will_hold(self, target: Array, source: Array, site: Site) -> None:
        """Mark the layout of `target` as unknown, unless it is sure to be that of `source`."""
        if not keeps_layout(target, source):
            unknown = source.unknown_layout or MixedLayouts(self.context, site)
            self.context.trace.unknown_layouts[target.storage.buffer] = unknown

    def appended(self, site: Site, rows: Array, item: Array) -> None:
        """Link a list's append buffer to an array that has been copied into it."""
        record = _Copying(self.clock, site, [(rows, item)], math.inf, is_append=True)
        self._apply(record)
        if self.context.regions:
            self._log.append(record)

    def linking_site(self, a: Array, b: Array) -> Site | None:
        """The site because of which two arrays may be the same, though their tracers differ."""
        for x, y in itertools.product(a.alternatives, b.alternatives):
            if y.storage in self._links.get(x.storage, ()):
                return self._links[x.storage][y.storage]
            for mine, theirs in (x, y), (y, x):
                for view, site in self.withheld.get(mine.storage, ()):
                    # An append buffer's rows, which have no `view`, give a new object each time.
                    if (view is None) == (theirs.storage is mine.storage):
                        return site
        return None

    def reach(self, array: Array) -> set[Storage]:
        """The storages that `array` may be part of."""
        own = {plain.storage for plain in array.alternatives}
        return own.union(*(self._links.get(storage, ()) for storage in own))

    def copied(self, site: Site, alternatives: Iterable[Sequence[Move]]) -> None:
        """Link the targets of moves, of which one of the `alternatives` will happen."""
        records = [_Copying(self.clock, site, moves, math.inf) for moves in alternatives if moves]
        for record in records:
            self._apply(record)
        if self.context.regions:
            self._log += records

    def close_loop(self, site: Site, since: int, depth: int, moves: Sequence[Move]) -> None:
        """Make sure that what the end of a trip leaves is sound in all later trips.

        The body is at `depth`, and began when the clock read `since`.
        """
        self.clock += 1
        self._log.append(_Copying(self.clock, site, moves, depth))
        body = [record for record in self._log if record.time > since]
        # The body was traced with the links of the first trip. These are the ones it didn't see.
        unseen: list[_Link] = []
        while found := [link for record in body for link in self._apply(record)]:
            unseen += found
        # An append links its list from there on, which takes in the start of the next trip.
        following = {target.storage: self.reach(source) for target, source in moves}
        for record in (record for record in body if record.is_append):
            rows, item = record.moves[0]
            older = {other for other in self.reach(item) - following.keys() if other.depth < depth}
            carried = {copy for copy, reach in following.items() if rows.storage in reach}
            unseen += [(rows.storage, other, record.site) for other in older | carried]
        for a, b, cause in unseen:
            for written, other in (a, b), (b, a):
                if self.was_written(written, since):
                    if self._used.get(other, 0) > since:
                        self.context.restart_with(cause, _CONFLICT)
                    self.context.undo_log.note(self.stale, other, cause)
        for target, source in moves:
            if source.identity != target.identity:
                self.stale.pop(target.storage, None)  # The end of the trip fills it again.
        for storage, cause in list(self.stale.items()):
            if storage.depth < depth and self._used.get(storage, 0) > since:
                self.context.restart_with(cause, _CONFLICT)

    def was_written(self, storage: Storage, since: int) -> bool:
        """Whether an open or just closed region has written `storage` since that time."""
        return self._written.get(storage, 0) > since

    def _apply(self, record: _Copying) -> list[_Link]:
        """Make the links that some moves call for, and give those that are new."""
        pairs = [
            (target.storage, other)
            for target, source in record.moves
            for other in self.reach(source)
            # A copy that was made later has its own say in whether it may be this one.
            if self.births.get(other, 0) < self.births.get(target.storage, math.inf)
            if other.depth < record.depth
        ]
        for (a, first), (b, second) in itertools.combinations(record.moves, 2):
            plain = itertools.product(first.alternatives, second.alternatives)
            if any(overlap(x, y) or y.storage in self._links.get(x.storage, ()) for x, y in plain):
                pairs.append((a.storage, b.storage))
        new = [
            (a, b, record.site) for a, b in pairs if a is not b and b not in self._links.get(a, ())
        ]
        for link in new:
            self.link(*link)
        return new


def is_fixed(array: Array) -> bool:
    """Whether `array` is a view whose place and shape are constants."""
    numbers = (*array.layout.origin, *array.dims)
    return len(array.alternatives) == 1 and all(type(number) is int for number in numbers)


def keeps_layout(target: Array, source: Array) -> bool:
    """Whether `source` is sure to have the strides of `target`, which is contiguous."""
    return source.unknown_layout is None and all(
        plain.layout.is_dense_like(target.layout, plain.itemsize) for plain in source.alternatives
    )


def have_one_order(arrays: Iterable[Array]) -> bool:
    """Whether what NumPy computes from any of these has its axes in the same order."""
    return len({tuple(x.layout.long_axes()) for array in arrays for x in array.alternatives}) == 1


def overlap(a: Array, b: Array) -> bool:
    """Whether two plain arrays may share an element."""
    if a.storage is not b.storage:
        return False
    if not is_fixed(a) or not is_fixed(b):
        return True
    memory = np.empty(math.prod(a.storage.buffer.shape), np.uint8)
    return bool(np.shares_memory(_footprint(a, memory), _footprint(b, memory)))


def _footprint(array: Array, memory: np.ndarray) -> np.ndarray:
    """The view of `memory`, which has a byte for each element of the buffer, that `array` is."""
    if 0 in array.dims:
        return memory[:0]
    (start,), axes = array.layout.flat(array.storage.buffer.shape)
    dtype = np.uint16 if array.dtype.kind == "c" else np.uint8
    return np.ndarray(array.dims, dtype, memory, start, [axis.steps[0] for axis in axes])  # type: ignore[arg-type]
