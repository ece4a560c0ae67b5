"""Arrays that staging has copied where Python would have shared them.

After `a = b if c else d`, or from one trip of a loop to the next, a name holds a copy of the array
that it really refers to. Such storages are *linked*. The copy is as good as the real thing until
one of them is written: then the other is *stale*, and any use of it is a setback for the site.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from pyad.record.syntax import Site
from pyad.tracing import Array, Storage

if TYPE_CHECKING:
    from pyad.record.session import Session

Move: TypeAlias = tuple[Array, Array]
"""A copy's target and its source."""

_CONFLICT = "an array that it rebinds is written under one name and used under another"


class Aliases:
    """The links among storages, and the accesses that may break them."""

    def __init__(self, session: Session) -> None:
        self.session = session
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
        self._late: list[tuple[int, Storage, Storage, Site]] = []

    def access(self, array: Array, is_write: bool) -> None:
        """Called before each read and write."""
        storage = array.storage
        self.clock += 1
        if self.session.regions:
            self._used[storage] = self.clock
            if is_write:
                self._written[storage] = self.clock
        elif self._used:
            self._used, self._written, self._late = {}, {}, []
        if not self._in_play:
            return
        if storage in self.stale:
            self.session.setback(self.stale[storage], _CONFLICT)
        for view, site in self.withheld.get(storage, ()):
            if is_write if view is None else overlap(view, array):
                self.session.setback(site, _CONFLICT)
        if is_write and storage in self._links:
            for other, site in self._links[storage].items():
                self.session.changes.note(self.stale, other, site)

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

    def link_late(self, storage: Storage, source: Array, site: Site) -> None:
        """Link `storage` to `source` from here on, and so in the next trips of the open loops."""
        for other in self.reach(source):
            self.link(storage, other, site)
            self._late.append((self.clock, storage, other, site))

    def linking_site(self, a: Array, b: Array) -> Site | None:
        """The site because of which two arrays may be the same, though their storages differ."""
        for x, y in itertools.product(a.alternatives, b.alternatives):
            if site := self._links.get(x.storage, {}).get(y.storage):
                return site
            for mine, theirs in (x, y), (y, x):
                for view, site in self.withheld.get(mine.storage, ()):
                    if view is not None and theirs.storage is not mine.storage:
                        return site
        return None

    def reach(self, array: Array) -> set[Storage]:
        """The storages that `array` may be part of."""
        own = {plain.storage for plain in array.alternatives}
        return own.union(*(self._links.get(storage, ()) for storage in own))

    def copied(self, site: Site, alternatives: Iterable[Sequence[Move]]) -> None:
        """Link the targets of moves, of which one of the `alternatives` will happen."""
        for a, b in [pair for moves in alternatives for pair in self._pairs(moves)]:
            self.link(a, b, site)

    def close_loop(self, site: Site, since: int, depth: int, moves: Sequence[Move]) -> None:
        """Make sure that what the end of a trip leaves is sound at the head of the next.

        The body is at `depth`, and began when the clock read `since`.
        """
        carried = {target.storage for target, _ in moves}
        pairs = [(a, b, site) for a, b in self._pairs(moves, but=carried)]
        pairs += [
            (a, b, cause) for time, a, b, cause in self._late if time >= since and b not in carried
        ]
        pairs = [pair for pair in pairs if pair[0].depth < depth > pair[1].depth]
        for a, b, cause in pairs:
            for written, other in (a, b), (b, a):
                if self._is_changed(written, since, depth):
                    if self._used.get(other, 0) > since:
                        self.session.setback(cause, _CONFLICT)
                    self.session.changes.note(self.stale, other, cause)
        for storage in carried:
            self.stale.pop(storage, None)  # The end of the trip fills it again.
        for storage, cause in list(self.stale.items()):
            if storage.depth < depth and self._used.get(storage, 0) > since:
                self.session.setback(cause, _CONFLICT)
        for a, b, cause in pairs:
            self.link(a, b, cause)

    def was_written(self, storage: Storage, since: int) -> bool:
        """Whether an open or just closed region has written `storage` since that time."""
        return self._written.get(storage, 0) > since

    def _is_changed(self, storage: Storage, since: int, depth: int) -> bool:
        """Whether the body writes `storage`, or a copy that the body made of it."""
        copies = [other for other in self._links.get(storage, ()) if other.depth >= depth]
        return any(self.was_written(candidate, since) for candidate in (storage, *copies))

    def _pairs(
        self, moves: Sequence[Move], but: Iterable[Storage] = ()
    ) -> list[tuple[Storage, Storage]]:
        pairs = [(t.storage, other) for t, s in moves for other in self.reach(s).difference(but)]
        for (a, first), (b, second) in itertools.combinations(moves, 2):
            plain = itertools.product(first.alternatives, second.alternatives)
            if any(overlap(x, y) or y.storage in self._links.get(x.storage, ()) for x, y in plain):
                pairs.append((a.storage, b.storage))
        return pairs


def is_fixed(array: Array) -> bool:
    """Whether `array` is a view whose place and shape are constants."""
    numbers = (*array.layout.origin, *array.dims)
    return len(array.alternatives) == 1 and all(type(number) is int for number in numbers)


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
