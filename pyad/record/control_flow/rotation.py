"""Buffers that a loop passes round among its names, as in `old, now, new = now, new, old`.

Each name gets a buffer of its own for the length of the loop, and a trip ends by permuting their
contents, which the core turns into swapping pointers. The contents then go back where they belong.
"""

import itertools
from collections.abc import Hashable

from pyad._core import Block
from pyad.record.control_flow.aliases import overlap
from pyad.record.control_flow.carry import NumberCarry, emit_moves, same
from pyad.record.control_flow.carry_types import CarryTypes
from pyad.record.control_flow.variables import Values
from pyad.tracing import Array, choose
from pyad.tracing.elements import op, real

_LONGEST_PERIOD = 12


class Rotation:
    """A permutation of buffers: after a trip, `name` holds the array of `successor[name]`."""

    def __init__(
        self, carry_types: CarryTypes, entry: Values, successor: dict[Hashable, Hashable]
    ) -> None:
        self.carry_types = carry_types
        self.successor = successor
        self.originals: dict[Hashable, Array] = {key: entry[key] for key in successor}
        self.turns = [{key: key for key in successor}]
        """After each number of trips, whose original each name holds."""
        while len(self.turns) == 1 or self.turns[-1] != self.turns[0]:
            self.turns.append({key: self.turns[-1][successor[key]] for key in successor})
        self.turns.pop()
        self.copies: dict[Hashable, Array] = {}
        self.turn = NumberCarry(int)

    def enter(self) -> None:
        """Emit what comes before the loop."""
        aliases = self.carry_types.context.aliases
        for key in self.originals:
            held = [self.originals[turn[key]] for turn in reversed(self.turns)]
            self.copies[key] = self.carry_types.copy_of(held, "rotating").value
        emit_moves(
            self.carry_types.context,
            [(self.copies[key], array) for key, array in self.originals.items()],
        )
        self.turn.store(0, [])
        for array in self.originals.values():
            aliases.access(array, True)
        for array in self.originals.values():
            aliases.withhold(array.storage, array, self.carry_types.site)

    def release(self) -> None:
        """Let the originals be used again."""
        for array in self.originals.values():
            self.carry_types.context.aliases.withheld[array.storage].pop()

    def holds(self, exits: Values) -> bool:
        """Whether a trip that started from the copies has permuted them in the same way."""
        return all(same(exits[key], self.copies[other]) for key, other in self.successor.items())

    def count_trip(self) -> None:
        """Emit the counting of one trip."""
        self.turn.store((self.turn.load() + 1) % len(self.turns), [])

    def finish(self, trips: int | None) -> Values:
        """Emit what comes after the loop, and give each name's value."""
        context = self.carry_types.context
        partners = set().union(*map(context.aliases.reach, self.copies.values()))
        if trips is not None:
            values = self._copy_back(self.turns[trips % len(self.turns)])
        else:
            turn, outcomes = self.turn.load(), []
            for k, holders in enumerate(self.turns):
                with context.trace.region() as block:
                    outcomes.append(self._copy_back(holders))
                context.trace.builder.branch(op("equal", real(turn.expr), k), block, Block())
            values = {key: choose(turn, [each[key] for each in outcomes]) for key in self.successor}
        for partner in partners - {copy.storage for copy in self.copies.values()}:
            for array in self.originals.values():
                context.aliases.link(partner, array.storage, self.carry_types.site)
        return values

    def _copy_back(self, holders: dict[Hashable, Hashable]) -> Values:
        for key, holder in holders.items():
            self.originals[holder].assign_from(self.copies[key])
        return {key: self.originals[holder] for key, holder in holders.items()}


def find_rotation(
    carry_types: CarryTypes, entry: Values, exits: Values, since: int
) -> Rotation | None:
    """The rotation that a trip from `entry` to `exits` made, of arrays that it also wrote."""
    moved = {
        key: array
        for key, array in entry.items()
        if isinstance(array, Array) and isinstance(exits[key], Array)
        if carry_types.is_older(array) and not same(array, exits[key]) and _is_plain_memory(array)
    }
    holder = {array.identity: key for key, array in moved.items()}
    successor = {key: holder.get(exits[key].identity) for key in moved}
    successor = {key: other for key, other in successor.items() if _comes_back(successor, key)}
    arrays = [moved[key] for key in successor]
    if (
        not any(carry_types.context.aliases.was_written(array.storage, since) for array in arrays)
        or any(overlap(a, b) for a, b in itertools.combinations(arrays, 2))
        or any(_form(moved[key]) != _form(moved[other]) for key, other in successor.items())
    ):
        return None
    rotation = Rotation(carry_types, entry, successor)
    return rotation if len(rotation.turns) <= _LONGEST_PERIOD else None


def _form(array: Array) -> Hashable:
    return array.dims, array.dtype, tuple(array.layout.memory_order())


def _comes_back(successor: dict[Hashable, Hashable], start: Hashable) -> bool:
    key = successor[start]
    for _ in successor:
        if key == start:
            return True
        key = successor.get(key)
    return False


def _is_plain_memory(array: Array) -> bool:
    """Whether it can be written, and each of its elements is a different one."""
    is_apart = 0 not in array.dims and not array.layout.may_repeat_elements()
    return array.writable and array.storage.protection is None and is_apart
