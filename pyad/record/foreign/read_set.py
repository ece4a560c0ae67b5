"""Fail a call in which an effect has changed something that `f` reads.

A program takes its inputs, and tests its guards, once at the start of a call. After a callback that
changes one of them, `f` would see the new value and the program would not, so the call must fail.
"""

from __future__ import annotations

import copy
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pyad.errors import UnsupportedError
from pyad.recording.journal import Journal
from pyad.recording.sources import NO_PARENT, Accessor, GuardKind, SourceTable, take
from pyad.support import trace_rules

# What may be compared for each effect, on average. All is compared at the end of the sweep.
_ROWS_FOR_EACH, _BYTES_FOR_EACH = 100, 20_000


@dataclass(eq=False)
class ReadSet:
    """The read set of one recording: the external values that it reads. It grows until `close`."""

    sources: SourceTable
    arrays: list[int] = field(default_factory=list)
    """The sources of the arrays whose contents it uses."""
    passed_on: set[int] = field(default_factory=set)
    """The sources of the cells that `f` has only for the sake of its inner functions."""
    is_watched: bool = False
    """Whether any effect runs unknown code."""

    def close(self) -> None:
        """Ignore the sources that the call layer is going to add."""
        self.sources = copy.copy(self.sources)
        self.sources.entries, self.sources.guards = self.sources.entries[:], self.sources.guards[:]


def watched(journal: Journal, reads: ReadSet, suspect: str, call: Callable[[], Any]) -> Any:
    """`call()`, for an effect that is really happening. `suspect` is its name and place."""
    if reads not in journal.baselines:
        journal.baselines[reads] = _Baseline(reads, journal.args)
    baseline = journal.baselines[reads]
    baseline.extend()
    baseline.suspects[suspect] = None
    result = call()
    baseline.compare(everything=False)
    return result


def conclude(journal: Journal) -> None:
    """At the end of a forward sweep, raise if the call's effects have changed what it read."""
    for require_unchanged in journal.watches:
        require_unchanged()
    if journal.baselines:
        with journal.untraced():
            for baseline in journal.baselines.values():
                baseline.compare(everything=True)
        journal.baselines.clear()


class _Baseline:
    """A snapshot of a read set, from before the first effect that could change each value."""

    def __init__(self, reads: ReadSet, args: Sequence[Any]) -> None:
        self.suspects: dict[str, None] = {}
        self._reads = reads
        self._args = args
        self._values: list[Any] = []
        self._watched: list[int] = []
        self._skipped: set[int] = set()
        self._lengths: dict[int, int] = {}
        self._checksums: list[int] = []
        self._guards = self._bytes = 0
        self._source_credit = self._byte_credit = 0

    def extend(self) -> None:
        """Take in what has been read since the last effect."""
        reads, values = self._reads, self._values
        for source in range(len(values), len(reads.sources.entries)):
            access, parent = reads.sources.entries[source][:2]
            values.append(self._fetch(source))
            if source in reads.passed_on or parent in self._skipped:
                self._skipped.add(source)
            elif parent != NO_PARENT:
                self._watched.append(source)
        for source, test, _ in reads.sources.guards[self._guards :]:
            if test is GuardKind.LENGTH and source not in self._skipped:
                self._lengths[source] = len(values[source])
        self._guards = len(reads.sources.guards)
        for source in reads.arrays[len(self._checksums) :]:
            self._checksums.append(_checksum(values[source]))
            self._bytes += values[source].nbytes

    def compare(self, *, everything: bool) -> None:
        self._source_credit += _ROWS_FOR_EACH
        self._byte_credit += _BYTES_FOR_EACH
        if everything or self._source_credit >= len(self._watched):
            self._source_credit = 0
            self._compare_sources()
        if everything or self._byte_credit >= self._bytes:
            self._byte_credit = 0
            for source, checksum in zip(self._reads.arrays, self._checksums, strict=False):
                if _checksum(self._values[source]) != checksum:
                    raise self._error(source)

    def _compare_sources(self) -> None:
        sources, values = self._reads.sources.entries, self._values
        renewed = set()
        for source in self._watched:
            now = self._fetch(source)
            if now is not values[source]:
                is_fresh = (
                    sources[source].access is Accessor.CALL or sources[source].parent in renewed
                )
                if not _is_equivalent(now, values[source], is_fresh=is_fresh):
                    raise self._error(source)
                renewed.add(source)
                values[source] = now
        for source, length in self._lengths.items():
            if len(values[source]) != length:
                raise self._error(source)

    def _fetch(self, source: int) -> Any:
        access, parent, key, _, _ = self._reads.sources.entries[source]
        if parent == NO_PARENT:
            return self._reads.sources.fetch(source, self._args)
        return take(access, self._values[parent], key)

    def _error(self, source: int) -> UnsupportedError:
        *_, label, place = self._reads.sources.entries[source]
        return UnsupportedError(
            f"`{label}` was changed by {' or '.join(self.suspects)}, and the function reads it (at "
            f"{place}). pyad can't follow a change that is made out of its sight.\n"
            "Make the change in the function itself, or between calls."
        )


def _is_equivalent(a: Any, b: Any, *, is_fresh: bool) -> bool:
    """`is_fresh` tells that each read may make a new object, whose parts have their own sources."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) in trace_rules.ATOMS:
        return repr(a) == repr(b)
    if isinstance(a, tuple):
        pairs = zip(a, b, strict=False)
        return len(a) == len(b) and all(_is_equivalent(*p, is_fresh=is_fresh) for p in pairs)
    return is_fresh


def _checksum(array: np.ndarray) -> int:
    checksum = zlib.crc32(repr(array.shape).encode())
    if array.flags.c_contiguous:
        return zlib.crc32(array.data, checksum)
    for chunk in np.nditer(array, ["external_loop", "buffered", "zerosize_ok"], buffersize=2**15):
        checksum = zlib.crc32(np.ascontiguousarray(chunk).data, checksum)
    return checksum
