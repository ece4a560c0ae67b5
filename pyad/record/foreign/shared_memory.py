"""Refuse when a tracer and a library's object, which share an array under NumPy, would disagree.

    spline = CubicSpline(t, y)  # holds `t` itself; while recording, a real copy of the tracer
    t += 1                      # writes the tracer, and not the copy
    spline(0.5)                 # refused

A tracer's memory is its own, so a write to one side never shows on the other. Each such pair is
a `SharedArray`. `before_holder_use` finds writes to the tracer, by its version, and
`before_tracer_use` finds writes to the real array, by its fingerprint.

Two tracers that NumPy may have as one have no holder: see `Storage.may_alias`.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.errors import UnsupportedError
from pyad.record.foreign.foreign_objects import COPY_IT, is_array_like, memory_of
from pyad.record.foreign.reachability import arrays_in
from pyad.recording.sources import NO_PARENT, Accessor
from pyad.tracing import Array, Storage
from pyad.tracing.arrays import version_of
from pyad.tracing.elements import axes

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


@dataclass
class SharedArray:
    """An alias: `holder` reaches the array `real`, for which `f` has `tracer`."""

    holder: object
    real: np.ndarray
    tracer: Array
    version: int
    """That of `tracer`, when the two had the same contents."""
    fingerprint: bytes | None = None
    """Those contents, if `real` is ever compared with them."""
    compared_after: object = None
    """The last effect that could have changed `real`, as of the last comparison."""

    def is_tracer_unwritten(self) -> bool:
        return version_of(self.tracer) == self.version


class SharedMemory:
    """The aliases of one recording, by the way in which each came about."""

    def __init__(self, context: RecordingContext) -> None:
        self._context = context
        self._arguments: defaultdict[int, list[SharedArray]] = defaultdict(list)
        """By the holder's id, the arrays that it was made from."""
        self._attributes: defaultdict[int, dict[Hashable, SharedArray]] = defaultdict(dict)
        """By the holder's id and by address, the arrays that `f` has taken from it."""
        self._writable: defaultdict[Storage, list[SharedArray]] = defaultdict(list)
        """By the tracer's storage, the arrays that their holders may write."""
        context.trace.on_real_call = self._add_arguments

    # The two checks

    def before_holder_use(self, holder: object) -> None:
        """Its library is about to compute with `holder`, and would miss a write to a tracer."""
        for shared in self._arguments.get(id(holder), ()):
            self._require_unwritten(shared)
        if not all(x.is_tracer_unwritten() for x in self._attributes.get(id(holder), {}).values()):
            raise self._stale(holder)

    def before_tracer_use(self, storage: Storage) -> None:
        """`storage` is about to be read or written, and would miss a write by a holder."""
        context = self._context
        for shared in self._writable.get(storage, ()):
            latest = context.foreign_objects.catch_up(shared.holder)
            # Only effects change an external object, but Python's own methods run at once.
            if shared.holder in context.external and shared.compared_after is latest:
                continue
            shared.compared_after = latest
            if shared.real.tobytes() != shared.fingerprint:
                kind = type(shared.holder).__name__
                cause = f"pyad can't follow an array whose memory a {kind} has changed."
                raise context.refusal(cause, COPY_IT)

    def require_inputs_unwritten(self, holder: object) -> None:
        """The first check for an external object. No call has shown which inputs it holds."""
        arrays = self._context.inputs.arrays.values()
        written = [array.real for array in arrays if array.tracer.storage.written]
        if written and is_array_like(holder) and _overlap(memory_of(holder), written):
            raise self._stale(holder, COPY_IT)

    def _require_unwritten(self, shared: SharedArray) -> None:
        tracer = shared.tracer
        tracer.element(axes(len(tracer.dims)))  # a write under another name shows at a read
        if not shared.is_tracer_unwritten():
            raise self._stale(shared.holder)
        self._context.trace.assume_invariant(shared.is_tracer_unwritten)

    def _stale(
        self, holder: object, way_out: str = "Make a new one from the changed array."
    ) -> UnsupportedError:
        cause = f"pyad can't follow a {type(holder).__name__} whose array has been written to."
        return self._context.refusal(cause, way_out)

    # How memory comes to be shared

    def attribute(self, holder: object, value: object) -> Any:
        """What `f` gets for `value`, a part of `holder`: for one array, always the same tracer."""
        context, trace = self._context, self._context.trace
        if type(value) is not np.ndarray or not context.is_traced:
            return context.hooks.result(value)
        address = _address(value)
        for shared in self._arguments.get(id(holder), ()):
            if _address(shared.real) == address:
                return shared.tracer
            if np.may_share_memory(shared.real, value):
                self._require_unwritten(shared)
        taken, fingerprint = self._attributes[id(holder)], value.tobytes()
        regions = context.undo_log.regions_since(holder)
        if address not in taken or taken[address].fingerprint != fingerprint:
            with trace.hoisted(regions[0].depth - 1 if regions else trace.depth):
                if not isinstance(made := context.hooks.result(value), Array):
                    return made
            taken[address] = SharedArray(holder, value, made, 0, fingerprint)
        tracer = taken[address].tracer
        version = version_of(tracer)
        # A holder that seems older than a loop may be a part of what each trip makes afresh.
        trace.assume_invariant(lambda: not regions or version_of(tracer) == version)
        return tracer

    def add_result(
        self,
        result: object,
        wrapped: object,
        given: Mapping[int, np.ndarray],
        tracers: Sequence[object],
    ) -> None:
        """An effect has made `result`, which `f` gets as `wrapped`.

        It had `given[k]` for `tracers[k]`. Only the result can hold those that are still alive.
        """
        # A later recording only replays the call.
        alive = self._context.journal.first_seen.held.setdefault(id(result), dict(given))
        for k, real in alive.items():
            if isinstance(tracer := tracers[k], Array) and wrapped is not tracer:
                if isinstance(wrapped, Array) and _overlap([result], [real]):
                    wrapped.storage.may_alias(tracer.storage)
                self._arguments[id(result)].append(self._add_writable(result, real, tracer))

    @contextlib.contextmanager
    def watching_for_views(self, holders: Sequence[object]) -> Iterator[None]:
        """A context for a library call that is given `holders`, and may return a view of one."""
        trace, outer = self._context.trace, self._context.trace.on_result
        trace.on_result = partial(self._add_view, holders) if holders else None
        try:
            yield
        finally:
            trace.on_result = outer

    def _add_view(self, holders: Sequence[object], real: np.ndarray, tracer: Array) -> None:
        for holder in holders:
            if _overlap(memory_of(holder), [real]):
                kind = type(holder).__name__
                tracer.storage.protection = f"shares its memory with a `{kind}`"
                self._add_writable(holder, real, tracer)
                label = f"{kind}'s memory"
                source = self._context.external.source(Accessor.OBJECT, NO_PARENT, real, label)
                self._context.read_set.arrays.append(
                    source
                )  # A callback is given nothing to go by.
                return

    def _add_arguments(
        self, results: Iterable[object], given: Iterable[tuple[object, np.ndarray]]
    ) -> None:
        """Look in the results of a call for the real arrays that it was `given` for tracers."""
        pairs = [(tracer, real) for tracer, real in given if isinstance(tracer, Array)]
        for holder in results if pairs else ():
            held = [] if type(holder) is np.ndarray else arrays_in(holder)
            for tracer, real in pairs:
                if _overlap([real], held):
                    shared = SharedArray(holder, real, tracer, version_of(tracer))
                    self._arguments[id(holder)].append(shared)

    def _add_writable(self, holder: object, real: np.ndarray, tracer: Array) -> SharedArray:
        # A second recording in this call may find `real` changed already.
        contents = self._context.journal.first_seen.contents
        _, fingerprint = contents.setdefault(id(real), (real, real.tobytes()))
        shared = SharedArray(holder, real, tracer, version_of(tracer), fingerprint)
        for plain in tracer.alternatives:
            self._writable[plain.storage].append(shared)
        return shared


def _overlap(these: Sequence[Any], those: Sequence[np.ndarray]) -> bool:
    return any(np.may_share_memory(a, b) for a in these for b in those)


def _address(array: np.ndarray) -> Hashable:
    return array.__array_interface__["data"][0], array.shape, array.strides, array.dtype
