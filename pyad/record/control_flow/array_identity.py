"""Object identity for carried arrays: an int, the *origin*, that the program computes.

Staging copies arrays where Python would share them. Inside the program `aliases` keeps that from
showing. This does the same for what `f` leaves behind: two attributes that Python would leave as
one array get one, and so does an attribute that would be one of the caller's arrays. A slice of one
of those has an origin for its shape and strides, and a *start* for its place.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyad import _core
from pyad._core import Expr
from pyad.record.control_flow.aliases import Move, is_fixed
from pyad.record.state.context import RecordingContext
from pyad.record.state.inputs import is_written
from pyad.recording.reconstruct import Reconstructor, Template
from pyad.tracing import Array, Choice, Storage
from pyad.tracing.elements import as_expr, op, real

UNKNOWN = 0


class ArrayIdentities:
    """The origin of each array: negative if it is made once, counted up if made in a region."""

    def __init__(self, context: RecordingContext) -> None:
        self._context = context
        self._registers: dict[Storage, tuple[Expr, Expr]] = {}
        self._carried: set[Hashable] = set()
        self._known: dict[Hashable, Expr] = {}
        self._counter: Expr | None = None
        self._external: dict[int, Array] = {}
        self.slices: dict[int, Array] = {}
        """By origin, a slice of an external array that stands for all those of its form."""

    def add(self, carry: Array) -> None:
        """Note what a carry holds. Its storage has registers for the origin and the start."""
        self._carried.add(carry.identity)
        if carry.storage not in self._registers:
            origin, start = (_core.load(_core.local(name, "int64")) for name in ("origin", "start"))
            for register in origin, start:
                self._context.trace.builder.assign((), register, _number(UNKNOWN))
            self._registers[carry.storage] = origin, start

    def move(self, moves: Sequence[Move]) -> None:
        """Emit what goes with copying arrays to their carries, all at once."""
        builder = self._context.trace.builder
        values = [[builder.value(part) for part in self.of(source)] for _, source in moves]
        for (target, _), pair in zip(moves, values, strict=True):
            for register, value in zip(self._registers[target.storage], pair, strict=True):
                builder.assign((), register, value)

    def of(self, array: Array) -> tuple[Expr, Expr]:
        """The origin and the start of `array` at this point of the program."""
        storage, inputs = array.storage, self._context.inputs
        origin = start = _number(UNKNOWN)
        if isinstance(array, Choice):
            selector = _core.cast(real(array.selector.expr), "int64")
            for k, (own_origin, own_start) in enumerate(map(self.of, array.options)):
                origin = op("select", op("equal", selector, k), own_origin, origin)
                start = op("select", op("equal", selector, k), own_start, start)
        elif array.identity in self._carried:
            origin, start = self._registers[storage]
        elif storage in inputs.members and not inputs.imported(array):
            (place,), axes = array.layout.flat(storage.buffer.shape)
            form = storage, axes, array.dtype
            if form not in self._known and 0 not in array.dims:
                self.slices[-1 - len(self._known)] = array
            origin = self._known.setdefault(form, _number(-1 - len(self._known)))
            start = as_expr(place)
        elif storage not in self._context.aliases.births and is_fixed(array):
            origin = self._of_fixed(array)
        return origin, start

    def _of_fixed(self, array: Array) -> Expr:
        if array.identity not in self._known:
            origin = _number(-1 - len(self._known))
            if array.storage.depth:
                with self._context.trace.hoisted(array.storage.depth):
                    origin = self._next()
            elif self._context.inputs.imported(array):
                self._external[-1 - len(self._known)] = array
            self._known[array.identity] = origin
        return self._known[array.identity]

    def is_in_question(self, array: Array) -> bool:
        """Whether `array` is a carry's, or has been copied to one."""
        return any(
            plain.storage in self._registers or plain.identity in self._known
            for plain in array.alternatives
        )

    def callers_arrays(self) -> dict[int, tuple[int, bool]]:
        """By origin, an external array's source, and whether all operators leave it up to date."""
        found = {k: self._context.inputs.imported(array) for k, array in self._external.items()}
        return {k: (x.source, x.is_output or not is_written(x)) for k, x in found.items() if x}

    def _next(self) -> Expr:
        trace = self._context.trace
        if self._counter is None:
            self._counter = _core.load(_core.local("births", "int64"))
            with trace.prologue():
                trace.builder.assign((), self._counter, _number(0))
        trace.builder.assign((), self._counter, op("add", self._counter, 1))
        return trace.builder.value(self._counter)


@dataclass(eq=False)
class Shared(Template):
    """The template of an array that is one object with all others of its origin."""

    origin: Template
    start: Template
    contents: Template
    callers_arrays: dict[int, tuple[int, bool]]
    slices: dict[int, Template]

    def make(self, reconstructor: Reconstructor) -> Any:
        origin = reconstructor.build(self.origin)
        source, is_up_to_date = self.callers_arrays.get(origin, (None, False))
        if source is not None and (is_up_to_date or reconstructor.everything):
            return reconstructor.fetch(source)
        own: np.ndarray = reconstructor.build(self.slices.get(origin, self.contents))
        key = origin, reconstructor.build(self.start)
        return own if origin == UNKNOWN else reconstructor.by_origin.setdefault(key, own)

    def results(self) -> Iterator[int]:
        for part in self.origin, self.start, self.contents, *self.slices.values():
            yield from part.results()


def _number(value: int) -> Expr:
    return _core.constant(value, "int64")
