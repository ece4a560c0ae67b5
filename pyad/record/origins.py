"""Which of Python's array objects a carrier stands for, as an int that the program works out.

Staging copies arrays where Python would share them. Inside the program `aliases` keeps that from
showing. Origins do the same for what `f` leaves behind: two attributes that Python would leave as
one array get one, and so does an attribute that would be one of the caller's arrays.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad import _core
from pyad._core import Expr
from pyad.record.aliases import Move, is_fixed
from pyad.record.inputs import is_written
from pyad.record.templates import Rebuilder, Template
from pyad.tracing import Array, Choice, Storage
from pyad.tracing.elements import op, real

if TYPE_CHECKING:
    from pyad.record.follower import Follower

UNKNOWN = 0


class Origins:
    """Arrays that are made once have negative origins, and those made in a region count upwards."""

    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._registers: dict[Storage, tuple[Hashable, Expr]] = {}
        self._known: dict[Hashable, Expr] = {}
        self._counter: Expr | None = None
        self._outside: dict[int, Array] = {}

    def add(self, carrier: Array) -> None:
        """Give a new carrier a register for its origin."""
        register = _core.load(_core.local("origin", "int64"))
        self._follower.trace.builder.assign((), register, _number(UNKNOWN))
        self._registers[carrier.storage] = carrier.identity, register

    def move(self, moves: Sequence[Move]) -> None:
        """Emit what goes with copying arrays to their carriers, all at once."""
        builder = self._follower.trace.builder
        origins = [builder.value(self.of(source)) for _, source in moves]
        for (target, _), origin in zip(moves, origins, strict=True):
            builder.assign((), self._registers[target.storage][1], origin)

    def of(self, array: Array) -> Expr:
        """The origin of `array` at this point of the program."""
        trace, storage = self._follower.trace, array.storage
        if isinstance(array, Choice):
            selector, origin = _core.cast(real(array.selector.expr), "int64"), _number(UNKNOWN)
            for k, option in enumerate(array.options):
                origin = op("select", op("equal", selector, k), self.of(option), origin)
            return origin
        if (found := self._registers.get(storage)) and found[0] == array.identity:
            return found[1]
        if storage in self._follower.aliases.births or not is_fixed(array):
            return _number(UNKNOWN)  # What it is a part of changes from trip to trip.
        if array.identity not in self._known:
            origin = _number(-1 - len(self._known))
            if storage.depth:
                with trace.outside(storage.depth):
                    origin = self._next()
            elif self._follower.inputs.imported(array):
                self._outside[-1 - len(self._known)] = array
            self._known[array.identity] = origin
        return self._known[array.identity]

    def is_in_question(self, array: Array) -> bool:
        """Whether `array` is a carrier's, or has been copied to one."""
        return any(
            plain.storage in self._registers or plain.identity in self._known
            for plain in array.alternatives
        )

    def callers_arrays(self) -> dict[int, tuple[int, bool]]:
        """By origin, an outside array's row, and whether every operator leaves it up to date."""
        found = {k: self._follower.inputs.imported(array) for k, array in self._outside.items()}
        return {k: (x.row, x.is_output or not is_written(x)) for k, x in found.items() if x}

    def _next(self) -> Expr:
        trace = self._follower.trace
        if self._counter is None:
            self._counter = _core.load(_core.local("births", "int64"))
            with trace.prologue():
                trace.builder.assign((), self._counter, _number(0))
        trace.builder.assign((), self._counter, op("add", self._counter, 1))
        return trace.builder.value(self._counter)


@dataclass(eq=False)
class Shared(Template):
    """An array, which is one object with all others of its origin."""

    origin: Template
    contents: Template
    callers_arrays: dict[int, tuple[int, bool]]

    def make(self, rebuilder: Rebuilder) -> Any:
        origin = rebuilder.build(self.origin)
        row, is_up_to_date = self.callers_arrays.get(origin, (None, False))
        if row is not None and (is_up_to_date or rebuilder.everything):
            return rebuilder.fetch(row)
        own: np.ndarray = rebuilder.build(self.contents)
        return own if origin == UNKNOWN else rebuilder.by_origin.setdefault(origin, own)

    def results(self) -> Iterator[int]:
        yield from self.origin.results()
        yield from self.contents.results()


def _number(value: int) -> Expr:
    return _core.constant(value, "int64")
