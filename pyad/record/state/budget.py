"""The limits on a recording's size, so that an endless loop or recursion is soon refused.

All the limits are multiples of `size_limit`, and none depends on the machine or on a clock.
"""

from __future__ import annotations

import math
import sys
import traceback
import weakref
from collections import Counter
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from pyad._core import Buffer
from pyad.errors import UnsupportedError
from pyad.record.syntax import Site, is_rewritten
from pyad.tracing import Array
from pyad.tracing.views import bound_of

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

# For each statement of the limit. A call or a trip that emits nothing still takes time.
_CALLS, _TRIPS = 2, 10
_BYTES_HELD, _BYTES_EVALUATED = 20_000, 60_000
_FEW_TRIPS = 500  # They may evaluate any amount: the work is then the function's own.
_LARGE = 4096  # bytes
_CALLS_BETWEEN_LOOKS = 64


class SizeLimitError(UnsupportedError):
    """The recording is too large. Unlike other errors in a staged arm, it ends the recording."""


class Budget:
    """The size and cost counters of one run. A replay has no limit but that on recursion."""

    def __init__(self, context: RecordingContext) -> None:
        self._context = context
        self._limit = context.request.size_limit if context.is_traced else math.inf
        self.recursion_limit = sys.getrecursionlimit()
        self.unrolling: list[Site] = []
        """The unrolled loops that are running, outermost first."""
        self._steps = self._calls = self._idle_trips = 0
        self._evaluations = self._touched = self._evaluated = 0
        self._alive: dict[int, tuple[weakref.ref[Any], int]] = {}
        self._dead: list[tuple[int, Buffer]] = []
        self._alive_bytes = self._constant_bytes = 0

    @property
    def size(self) -> int:
        """The statements so far, with one for each unrolled trip."""
        return self._context.trace.builder.size + self._steps

    def step(self, still_to_come: int = 0) -> None:
        """Count one trip of an unrolled loop."""
        self._steps += 1
        if self.size + still_to_come > self._limit:
            self._refuse(f"{self._limit:,} statements")

    def trips(self, count: int = 1) -> None:
        """Count trips of a loop that Python runs by itself, as in a comprehension."""
        self._idle_trips += count
        if self._idle_trips > _TRIPS * self._limit:
            self._refuse(f"{_TRIPS * self._limit:,} trips")
        if self.size > self._limit:
            self._refuse(f"{self._limit:,} statements")

    def call(self) -> None:
        """Count a call of one of the user's functions."""
        self._calls += 1
        if self._calls % _CALLS_BETWEEN_LOOKS:
            return
        # Python's own limit is raised to make room for the hooks, and so can't protect the C stack.
        if _has_frames(self.recursion_limit) and _recursion_depth() > self.recursion_limit:
            raise RecursionError("maximum recursion depth exceeded")
        if self._calls > _CALLS * self._limit:
            self._refuse(f"{_CALLS * self._limit:,} calls", is_call=True)
        if self.size > self._limit:
            self._refuse(f"{self._limit:,} statements", is_call=True)

    def access(self, array: Array) -> None:
        """Count a read or a write in an unrolled loop."""
        storage, itemsize = array.storage, array.dtype.itemsize
        repeats = math.prod(region.trips or 1 for region in self._context.regions)
        self._touched += repeats * itemsize * math.prod(map(bound_of, array.dims))
        if id(storage) not in self._alive or self._alive[id(storage)][0]() is None:
            size = itemsize * math.prod(storage.buffer.shape)
            if size >= _LARGE and not storage.is_external:
                self._note_new(storage, size)

    def end_trip(self) -> None:
        """Between the trips of an unrolled loop, no expression holds on to a dead array."""
        trace = self._context.trace
        if not trace.depth:
            while self._dead:
                size, buffer = self._dead.pop()
                self._alive_bytes -= size
                trace.released.append(buffer)
        is_evaluating, self._evaluations = trace.evaluations > self._evaluations, trace.evaluations
        self._evaluated += self._touched * is_evaluating
        self._touched = 0
        if self._constant_bytes + self._alive_bytes * is_evaluating > _BYTES_HELD * self._limit:
            self._refuse(f"{_BYTES_HELD * self._limit:,} bytes of arrays")
        if self._steps > _FEW_TRIPS and self._evaluated > _BYTES_EVALUATED * self._limit:
            self._refuse(f"{_BYTES_EVALUATED * self._limit:,} bytes of evaluation")

    def _note_new(self, storage: Any, size: int) -> None:
        on_death = partial(_bury, self._dead, size, storage.buffer)
        self._alive[id(storage)] = weakref.ref(storage, on_death), size
        self._alive_bytes += size
        if storage.known is not None and storage.known.min() != storage.known.max():
            self._constant_bytes += 2 * size  # as a table, and again in the compiled code

    def _refuse(self, what: str, *, is_call: bool = False) -> NoReturn:
        context = self._context
        context.locate()
        cause = f"The recording passes its limit of {what}. "
        if is_call and not self.unrolling:
            cause += "Every call is recorded, and a recursion is unrolled."
        else:
            place = self.unrolling[0].place if self.unrolling else context.place
            reason = context.staging.unrolled.get(
                place, "it is a comprehension, or inside a generator"
            )
            context.trace.at(*place)
            cause += f"The loop at {place} is unrolled because {reason}."
            for site in self.unrolling[1:]:
                if reason := context.staging.unrolled.get(site.place, ""):
                    cause += f"\nSo is the one at {site.place}, because {reason}."
        way_out = "Remove that cause, or prepare with a larger `size_limit`."
        context.interrupt(SizeLimitError(context.trace.explain(cause, way_out)))


def _bury(dead: list[tuple[int, Buffer]], size: int, buffer: Buffer, _: object) -> None:
    dead.append((size, buffer))


def _has_frames(count: int) -> bool:
    """Whether the stack is deeper than `count`, which is quicker to ask than to walk it."""
    try:
        sys._getframe(count)
    except ValueError:
        return False
    return True


def _recursion_depth() -> int:
    """The most frames that any one of the user's functions has on the stack."""
    codes = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
    return max(Counter(map(id, filter(is_rewritten, codes))).values(), default=0)
