"""Objects that pyad can't see into, such as a DataFrame, a tensor or a `bytearray`.

An effect changes one when the program runs, but the recorder reads it on coming to the line. An
array that shares its memory is a tracer, whose memory is its own. Neither difference may show.
"""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Hashable, Iterable, Sized
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.library.base.keeping import arrays_in
from pyad.record.state.signals import Postponed
from pyad.recording.sources import NO_PARENT, Accessor
from pyad.support import trace_rules
from pyad.support.ownership import is_users_class
from pyad.tracing import Array, Storage

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

_COPY_IT = "Work on a copy, as `np.array` gives, or on a plain array that you pass in."


@dataclass
class _Mirror:
    """Memory that `holder` reaches, and that a tracer started as a copy of."""

    holder: Any
    real: np.ndarray
    contents: bytes
    compared_after: object = None


class Opaque:
    """Objects of one library may be views of each other, so an effect on one counts for all."""

    def __init__(self, context: RecordingContext) -> None:
        self._context = context
        self._reached: dict[str, bool] = {}
        self._latest: dict[str, object] = {}
        """By library, a token as old as the last effect that was given one of its objects."""
        self._caught_up: dict[str, object] = {}
        self._twins: dict[int, list[Any]] = {}
        """By id, the objects of an earlier recording that may have had its effects in its place."""
        self._mirrors: dict[Storage, list[_Mirror]] = {}

    def given(self, things: Iterable[Any]) -> None:
        """An effect is given these, and may change them."""
        context, changes = self._context, self._context.undo_log
        for thing in things:
            is_queue = _library(thing) in ("queue", "_queue")  # A thread may be going to fill it.
            if (is_queue or is_foreign_array(thing)) and thing not in context.external:
                self._adopt(thing)
            if thing in context.external and not trace_rules.is_record(thing):
                changes.note(self._reached, _library(thing), True)
                self._latest[_library(thing)] = changes.born(object())

    def _adopt(self, thing: Any) -> None:
        """`f` has made it with no effect, as by `series * 2`, and so makes it in each recording."""
        context = self._context
        context.external.row_of(thing)
        earlier = context.journal.objects.setdefault(("made", context.place), [])
        if context.journal.is_ahead:
            self._twins[id(thing)] = earlier
        else:
            earlier.append(thing)

    def can_guard(self, thing: Any) -> bool:
        """Whether `thing` is sure to be as the call found it, on any trip of the open loops."""
        library = _library(thing)
        if library in self._reached:
            return False
        self._context.trace.assume_invariant(lambda: library not in self._reached)
        return True

    def before_reading(self, things: Iterable[Any], verb: str) -> None:
        """Code that runs while recording is about to look into these external objects."""
        for thing in things:
            self._context.mark_uncacheable(f"it {verb} a {type(thing).__name__}")
            self._catch_up(thing)
            self.require_unwritten(thing)
            self.require_as_first_seen(thing, None, thing)

    def _catch_up(self, thing: Any) -> None:
        """Run the effects so far that may change `thing`, and unroll the loops that have any."""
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

    def require_unwritten(self, thing: Any) -> None:
        """Its library is about to compute with `thing`, and would miss what `f` has written."""
        arrays = self._context.inputs.arrays.values()
        written = [array.real for array in arrays if array.tracer.storage.written]
        if written and is_array_like(thing) and _shares_memory(thing, written):
            cause = f"pyad can't follow a {type(thing).__name__} whose array has been written to."
            raise self._context.refusal(cause, _COPY_IT)

    def require_as_first_seen(self, thing: Any, name: Hashable, part: Any) -> None:
        """A second recording in one call finds `thing` as the effects of the first have left it."""
        context = self._context
        context.locate()
        journal, checksum = context.journal, _checksum(part)
        key = "read", id(thing), context.place, name
        _, first = journal.objects.setdefault(key, (thing, checksum))
        twins = self._twins.get(id(thing))
        has_missed_effects = twins and _checksum(thing) not in map(_checksum, twins)
        if has_missed_effects or (journal.is_ahead and checksum != first):
            raise context.refusal(
                f"pyad can't follow a {type(thing).__name__} that is both read and changed.",
                _COPY_IT,
            )

    def lend(self, things: Iterable[Any], real: np.ndarray, tracer: Array) -> None:
        """A call that was given `things` has returned `real`, which may be a view of one."""
        for thing in things:
            if _shares_memory(thing, [real]):
                tracer.storage.protection = f"shares its memory with a `{type(thing).__name__}`"
                self.mirror(thing, real, tracer)
                label = f"{type(thing).__name__}'s memory"
                row = self._context.external.row(Accessor.OBJECT, NO_PARENT, real, label)
                self._context.read_set.arrays.append(row)  # A callback is given nothing to go by.
                return

    def mirror(self, holder: Any, real: np.ndarray, tracer: Array) -> None:
        """Refuse to use `tracer` once `holder` has changed `real`, which has the same contents."""
        # A second recording in this call may find it changed already.
        first = self._context.journal.objects.setdefault(
            ("mirror", id(real)), (real, real.tobytes())
        )
        for plain in tracer.alternatives:
            self._mirrors.setdefault(plain.storage, []).append(_Mirror(holder, *first))

    def before_access(self, storage: Storage) -> None:
        """`storage` is about to be read or written."""
        for mirror in self._mirrors.get(storage, ()):
            self._catch_up(mirror.holder)
            latest = self._latest.get(_library(mirror.holder))
            # Only effects change an external object, but Python's own methods run at once.
            if mirror.holder in self._context.external and mirror.compared_after is latest:
                continue
            mirror.compared_after = latest
            if mirror.real.tobytes() != mirror.contents:
                kind = type(mirror.holder).__name__
                cause = f"pyad can't follow an array whose memory a {kind} has changed."
                raise self._context.refusal(cause, _COPY_IT)


def is_array_like(thing: Any) -> bool:
    """Whether NumPy takes `thing` for an array."""
    kind = type(thing)
    if hasattr(kind, "__array__") or hasattr(kind, "__array_interface__"):
        return True
    try:
        memoryview(thing).release()
    except (TypeError, ValueError, BufferError):
        return False
    return True


def is_foreign_array(thing: Any) -> bool:
    """Whether it is like an array, and from a library that pyad knows nothing of."""
    kind = type(thing)
    if kind in trace_rules.ATOMS or kind in (list, tuple) or not is_array_like(thing):
        return False
    return _library(thing) not in ("numpy", "pyad", "scipy") and not is_users_class(kind)


def _library(thing: Any) -> str:
    return trace_rules.package(type(thing))


def _memory_of(thing: Any) -> list[np.ndarray]:
    """Found without `__array__`, which may compute, or load a data set from disk."""
    views = list(arrays_in(thing))
    for view in np.from_dlpack, lambda x: np.frombuffer(x, np.uint8):
        with contextlib.suppress(Exception):
            views.append(view(thing))
    return views


def _shares_memory(thing: Any, arrays: list[np.ndarray]) -> bool:
    return any(np.may_share_memory(view, array) for view in _memory_of(thing) for array in arrays)


def _checksum(thing: Any) -> int | None:
    """Of as much as shows from outside."""
    with contextlib.suppress(Exception):
        if is_array_like(thing) and _memory_of(thing):
            if not (contents := np.asarray(thing)).dtype.hasobject:
                return zlib.crc32(contents.tobytes())
        return len(thing) if isinstance(thing, Sized) else None
    return None
