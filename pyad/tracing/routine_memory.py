"""Estimates of the memory that routines take outside the arena, for `stats` and `explain`.

A library function that emits a routine notes it here, in the tally of the variant being made.
"""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

from pyad.tracing.trace import running

LARGE_BYTES = 2**20
"""Smaller work space is not worth counting, nor a smaller array worth listing."""

_OPEN: ContextVar["RoutineMemory | None"] = ContextVar("pyad_routine_memory", default=None)

Site = tuple[str, str, int]
"""What the memory is for, and the user's file and line."""


class Holder(Protocol):
    """Something that keeps memory between calls, as a solver does its factors."""

    @property
    def held_bytes(self) -> int: ...


class RoutineMemory:
    """The tally of one variant."""

    def __init__(self) -> None:
        self._work: dict[Site, int] = {}
        # Weak, for a recording that starts again drops those of the attempt before.
        self._holders: list[tuple[Site, weakref.ref[Holder]]] = []

    @contextmanager
    def counting(self) -> Iterator[None]:
        token = _OPEN.set(self)
        try:
            yield
        finally:
            _OPEN.reset(token)

    @property
    def rows(self) -> list[tuple[Site, int]]:
        return self._held() + list(self._work.items())

    @property
    def bytes(self) -> int:
        """All that is held, and the largest work space, since routines run one at a time."""
        return sum(size for _, size in self._held()) + max(list(self._work.values()), default=0)

    def _held(self) -> list[tuple[Site, int]]:
        holders = ((site, reference()) for site, reference in list(self._holders))
        return [(site, holder.held_bytes) for site, holder in holders if holder is not None]


def note_work(name: str, size: int) -> None:
    """The routine `name` takes about `size` bytes while it runs."""
    if (tally := _OPEN.get()) is not None and size >= LARGE_BYTES:
        site = _site(f"the work of `{name}`")
        tally._work[site] = max(size, tally._work.get(site, 0))


def note_holder(what: str, holder: Holder) -> None:
    if (tally := _OPEN.get()) is not None:
        tally._holders.append((_site(what), weakref.ref(holder)))


def _site(what: str) -> Site:
    trace = running()
    return (what, "", 0) if trace is None else (what, trace.file, trace.line)
