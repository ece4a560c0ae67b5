"""Keep the recorder's reads of a foreign object in order with the effects that change it.

A foreign object is one that pyad can't see into, such as a tensor or a `bytearray`.
An effect changes it when the program runs, but the recorder reads it on coming to the line.
"""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Callable, Hashable, Iterable, Sized
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.record.foreign.reachability import arrays_in
from pyad.record.state.signals import Postponed
from pyad.record.state.stand_ins import StandIn
from pyad.support import trace_rules
from pyad.support.ownership import is_users_class

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

COPY_IT = "Work on a copy, as `np.array` gives, or on a plain array that you pass in."
_CPU = 1  # as DLPack numbers devices
_VIEWERS: tuple[Callable[..., np.ndarray], ...] = (
    np.from_dlpack,
    partial(np.frombuffer, dtype=np.uint8),
)


class ForeignObjects:
    """The side effects on foreign objects so far, by library: its objects may share memory."""

    def __init__(self, context: RecordingContext) -> None:
        self._context = context
        self._reached: dict[str, bool] = {}
        self._latest: dict[str, object] = {}
        """By library, a token as old as the last effect that was given one of its objects."""
        self._caught_up: dict[str, object] = {}
        self._predecessors: dict[int, list[object]] = {}
        """By id, the objects of an earlier recording that may have had its effects in its place."""

    def given(self, things: Iterable[object]) -> None:
        """An effect is given these, and may change them."""
        context, changes = self._context, self._context.undo_log
        for thing in things:
            if isinstance(thing, StandIn):
                thing.given_to_effect()
            is_queue = _library(thing) in ("queue", "_queue")  # A thread may be going to fill it.
            if (is_queue or is_foreign_array(thing)) and thing not in context.external:
                self._adopt(thing)
            if thing in context.external and not trace_rules.is_record(thing):
                changes.note(self._reached, _library(thing), True)
                self._latest[_library(thing)] = changes.born(object())

    def _adopt(self, thing: object) -> None:
        """`f` has made it with no effect, as by `series * 2`, and so makes it in each recording."""
        context = self._context
        context.external.source_of(thing)
        earlier = context.journal.first_seen.made.setdefault(context.place, [])
        if context.journal.is_ahead:
            self._predecessors[id(thing)] = earlier
        else:
            earlier.append(thing)

    def can_guard(self, thing: object) -> bool:
        """Whether `thing` is sure to be as the call found it, on any trip of the open loops."""
        library = _library(thing)
        if library in self._reached:
            return False
        self._context.trace.assume_invariant(lambda: library not in self._reached)
        return True

    def before_reading(self, things: Iterable[object], verb: str) -> None:
        """Code that runs while recording is about to look into these external objects."""
        for thing in things:
            self._context.mark_uncacheable(f"it {verb} a {type(thing).__name__}")
            self.catch_up(thing)
            self._context.shared_memory.require_inputs_unwritten(thing)
            self.require_as_first_seen(thing, None, thing)

    def catch_up(self, thing: object) -> object:
        """Run the effects so far that may change `thing`, and unroll the loops that have any.

        Gives a token that stands for the last of them.
        """
        context, library = self._context, _library(thing)
        latest = self._latest.get(library)
        context.trace.assume_invariant(lambda: self._latest.get(library) is latest)
        if context.is_traced and self._caught_up.get(library) is not latest:
            if len(context.undo_log.regions_since(latest)) < len(context.regions):
                context.abort_staging(f"it reads a {type(thing).__name__} that it may have changed")
            if context.journal.dry_run:
                context.interrupt(Postponed())
            context.trace.evaluator()
            self._caught_up[library] = latest
        return self._latest.get(library)

    def require_as_first_seen(self, thing: object, name: Hashable, part: object) -> None:
        """A second recording in one call finds `thing` as the effects of the first have left it."""
        context = self._context
        context.locate()
        journal, checksum = context.journal, _checksum(part)
        key = id(thing), context.place, name
        _, first = journal.first_seen.checksums.setdefault(key, (thing, checksum))
        earlier = self._predecessors.get(id(thing))
        has_missed_effects = earlier and _checksum(thing) not in map(_checksum, earlier)
        if has_missed_effects or (journal.is_ahead and checksum != first):
            raise context.refusal(
                f"pyad can't follow a {type(thing).__name__} that is both read and changed.",
                COPY_IT,
            )


def is_array_like(thing: object) -> bool:
    """Whether NumPy takes `thing` for an array."""
    kind = type(thing)
    if hasattr(kind, "__array__") or hasattr(kind, "__array_interface__"):
        return True
    try:
        memoryview(thing).release()  # type: ignore[arg-type]
    except (TypeError, ValueError, BufferError):
        return False
    return True


def is_foreign_array(thing: object) -> bool:
    """Whether it is like an array, and from a library that pyad knows nothing of."""
    kind = type(thing)
    if kind in trace_rules.ATOMS or kind in (list, tuple) or not is_array_like(thing):
        return False
    return _library(thing) not in ("numpy", "pyad", "scipy") and not is_users_class(kind)


def is_bare_array(thing: Any) -> bool:
    """Whether it is another library's bare numbers, which NumPy can view, with no derivative.

    Those are the arrays of JAX and PyTorch on the CPU, and the numeric indexes of pandas.
    """
    library = str(type(thing).__module__).partition(".")[0]
    if library == "pandas":
        return type(thing).__name__ in ("Index", "RangeIndex") and thing.dtype.kind in "biufc"
    if library not in ("jaxlib", "torch") or not hasattr(thing, "__dlpack_device__"):
        return False
    return thing.__dlpack_device__()[0] == _CPU and not getattr(thing, "requires_grad", False)


def _library(thing: object) -> str:
    return trace_rules.package(type(thing))


def memory_of(thing: object) -> list[np.ndarray]:
    """Views of its memory, found without `__array__`, which may compute or load a data set."""
    views = arrays_in(thing)
    for view in _VIEWERS:
        with contextlib.suppress(Exception):
            views.append(view(thing))
    return views


def _checksum(thing: object) -> int | None:
    """Of as much as shows from outside."""
    with contextlib.suppress(Exception):
        if is_array_like(thing) and memory_of(thing):
            if not (contents := np.asarray(thing)).dtype.hasobject:
                return zlib.crc32(contents.tobytes())
        return len(thing) if isinstance(thing, Sized) else None
    return None
