"""Staging one loop: tracing its body with a symbolic index until the state is stable.

The first trace starts from the real state, and shows what a trip changes. Each such slot then gets
a carry, and the body is traced again from what the carries hold. That repeats until every
carry accepts what the trip leaves in its slot.
"""

import enum
from collections.abc import Callable, Hashable
from functools import partial
from types import CellType
from typing import Any

from pyad import _core
from pyad._core import Block, Buffer
from pyad.record.control_flow import appends
from pyad.record.control_flow.aliases import Move
from pyad.record.control_flow.carry import (
    NOTHING,
    Carry,
    Maybe,
    NumberCarry,
    emit_moves,
    same,
)
from pyad.record.control_flow.carry_types import CarryTypes
from pyad.record.control_flow.promotion import kind_of
from pyad.record.control_flow.rotation import Rotation, find_rotation
from pyad.record.control_flow.variables import (
    Jump,
    Values,
    Variables,
    code_of,
    jump_among,
    options_of,
)
from pyad.record.state.budget import SizeLimitError
from pyad.record.state.context import RecordingContext
from pyad.record.state.signals import raise_if_bug
from pyad.record.state.staging import SELECT_ARRAYS
from pyad.record.syntax import FINISH, NO_JUMP, Site
from pyad.tracing import Cause, NeedsConcrete, Scalar
from pyad.tracing.elements import op, real
from pyad.tracing.mixed import as_kind, is_mixed, kinds_of
from pyad.tracing.scalars import DTYPES

_MOST_TRACES = 8
_HELPED_BY_PEELING = (
    Cause.NEW_KEY,
    Cause.READS_ITS_APPENDS,
    Cause.MIXED_ITEMS,
    Cause.KEEPS_ITS_TYPE,
    Cause.MAY_BE_STEADY,
)


class Outcome(enum.Enum):
    """How an attempt to stage a loop ended."""

    STAGED = enum.auto()
    PEEL = enum.auto()  # The state may be stable after one real trip.
    BOOKKEEPING = enum.auto()  # It only works out some ints, which are better known than traced.
    UNROLL = enum.auto()


class _Abandoned(Exception):
    """A signal that ends the attempts to stage a loop."""

    def __init__(self, outcome: Outcome, reason: str) -> None:
        self.outcome = outcome
        self.reason = reason


class StagedLoop:
    """The search for a fixpoint of one loop's carries.

    `trip(k)` runs one trip. `count` is None for a loop that only a jump ends.
    """

    def __init__(
        self,
        context: RecordingContext,
        site: Site,
        cells: dict[str, CellType],
        count: Scalar | int | None,
        trip: Callable[[Any], None],
        *,
        peeled: int,
        may_peel: bool,
        is_short: bool,
    ) -> None:
        self.context = context
        self.trace = context.trace
        self.site = site
        self.count = count
        self.trip = trip
        self.peeled = peeled
        self.may_peel = may_peel
        self.is_short = is_short
        self.variables = Variables(context, site, cells)
        self.carry_types = CarryTypes(context, site, partial(appends.open_list, context))
        self.always_runs = type(count) is not Scalar and self.variables.entry_jump == NO_JUMP
        self.samples: dict[Hashable, list[Any]] = {}
        self.carries: dict[Hashable, Carry] = {}
        self.lost: set[Hashable] = set()
        self.rotation: Rotation | None = None

    def stage(self) -> Outcome:
        """Emit the loop and set the state that follows it, or change nothing."""
        blind_guesses = len(self.context.guesses.blind)
        try:
            for attempt in range(_MOST_TRACES):
                if self._attempt(is_first=attempt == 0):
                    return Outcome.STAGED
                self.variables.abandon()
            outcome, reason = Outcome.PEEL, "its variables keep changing in kind"
        except _Abandoned as abandoned:
            outcome, reason = abandoned.outcome, abandoned.reason
        except NeedsConcrete as need:
            if need.depth <= self.trace.depth:
                self.variables.abandon()
                raise
            self.trace.interruption = None
            self.may_peel |= need.kind is Cause.MAY_BE_STEADY
            outcome = Outcome.PEEL if need.kind in _HELPED_BY_PEELING else Outcome.UNROLL
            reason = f"{need.cause} (at {need.place})"
        except (SizeLimitError, _core.InternalError):
            self.variables.abandon()
            raise
        except Exception as error:
            self.context.resume_interruption()
            raise_if_bug(error)
            message = str(error).partition("\n")[0].rstrip(".")
            outcome = Outcome.PEEL if self.context.guesses.doubt(blind_guesses) else Outcome.UNROLL
            reason = f"staging it raised {type(error).__name__}: {message}"
        self.variables.abandon(forget_verdicts=True)
        if outcome is Outcome.UNROLL or (outcome is Outcome.PEEL and not self.may_peel):
            self.context.staging.verdicts[self.site] = reason
            return Outcome.UNROLL
        return outcome

    def _attempt(self, *, is_first: bool) -> bool:
        context, variables = self.context, self.variables
        self.trace.at(*self.site.place)
        self.carry_types.frozen.clear()
        self._enter()
        since, loops = context.aliases.clock, context.staging.loops_seen
        assumed = len(self.trace.invariants)
        index = _core.loop_index(self._count())
        try:
            body = self._trace_trip(index)
            exits, jump = variables.leave()
            self.trace.at(*self.site.place)
            if NO_JUMP not in options_of(jump):
                raise _Abandoned(Outcome.PEEL, "it never goes round")
            misfits = self._misfits(exits)
            if is_first and since == context.aliases.clock and loops == context.staging.loops_seen:
                self._refuse_bookkeeping(exits, jump, misfits)
            if self.rotation and not self.rotation.holds(exits):
                misfits += self.rotation.successor
            elif not misfits:
                running, final_jump = self._end_trip(body, exits, jump, since)
                if not all(holds() for holds in self.trace.invariants[assumed:]):
                    raise _Abandoned(Outcome.PEEL, "a trip changes what an earlier call in it sees")
        finally:
            if self.rotation:
                self.rotation.release()
        if misfits:
            self._learn(exits, misfits, since, is_first)
            return False
        self.trace.builder.loop(index, self._count(), body, running)
        self._leave(exits, jump, final_jump)
        return True

    def _count(self) -> Any:
        return real(self.count.expr) if isinstance(self.count, Scalar) else self.count

    def _entry(self, key: Hashable) -> Any:
        """What a slot holds before the loop, if that can be read."""
        name, entry = self.variables.names.get(key), self.variables.entry[key]
        if name is None or name in self.site.live_at_head:
            return entry
        exits = options_of(self.variables.entry_jump) - {NO_JUMP} | {FINISH}
        return entry if not self.always_runs and self.variables.is_live(key, exits) else NOTHING

    def _plan(self, key: Hashable) -> Carry:
        entry, name = self._entry(key), self.variables.describe(key)
        samples = self.samples.setdefault(key, [entry])
        kind = kind_of(entry) if key in self.variables.names else None
        if len(samples) == 1 and kind and DTYPES[kind].kind == "f":
            # A float that the body binds will change: save a trace.
            return NumberCarry(*kinds_of(entry))
        carry = self.carry_types.plan(samples, entry, name)
        is_variable = key in self.variables.names
        if carry and carry.is_for_variables:
            # A variable that is None only before the first trip is best dealt with by peeling.
            starts_none = entry is None and Maybe not in map(type, samples) and self.may_peel
            carry = carry if is_variable and not (starts_none and self.always_runs) else None
        if carry:
            return carry
        if self.may_peel or not is_variable:
            raise _Abandoned(Outcome.PEEL, f"{name} changes in type or shape from trip to trip")
        self.lost.add(key)
        return Carry()

    def _enter(self) -> None:
        """Plan the carries, and emit what comes before the loop."""
        rotating = self.rotation.successor if self.rotation else {}
        self.carries = {k: self._plan(k) for k in self.variables.slots if k not in rotating}
        moves: list[Move] = []
        for key, carry in self.carries.items():
            carry.store(self._entry(key), moves)
        emit_moves(self.context, moves)
        self.context.aliases.copied(self.site, [moves])
        if self.rotation:
            self.rotation.enter()

    def _trace_trip(self, index: Buffer) -> Block:
        variables = self.variables
        trips = self.count if type(self.count) is int else None
        with self.context.region(self.site, variables.mark, is_loop=True, trips=trips) as body:
            self.context.regions[-1].peeled = self.peeled
            self.context.guesses.start_trip()
            for storage in self.carry_types.storages:
                storage.written_in = storage.enclosing_region()
            for key, carry in self.carries.items():
                is_read = variables.names.get(key) in self.site.live_at_head
                variables.set(
                    key, carry.load() if is_read or key not in variables.names else NOTHING
                )
            for key, copy in self.rotation.copies.items() if self.rotation else ():
                variables.set(key, copy)
            variables.jump.cell_contents = NO_JUMP
            self.trip(Scalar(self.trace, _core.load(index), int, self.trace.depth))
        return body

    def _misfits(self, exits: Values) -> list[Hashable]:
        """The slots whose carries can't take what the trip has left there."""
        misfits = []
        for key, value in exits.items():
            if (
                value is NOTHING
                or key in self.lost
                or (self.rotation and key in self.rotation.copies)
            ):
                continue
            if key in self.carries and self.carries[key].accepts(value):
                continue
            if self._entry(key) is NOTHING:
                # The trip never read it, so a new carry needs no new trace.
                carry = self.carry_types.plan([value], NOTHING, self.variables.describe(key))
                self.carries[key] = carry or Carry()
                self.carries[key].store(NOTHING, [])
            elif key in self.carries or not same(self.variables.entry[key], value):
                misfits.append(key)
        return misfits

    def _refuse_bookkeeping(self, exits: Values, jump: Jump | int, misfits: list[Hashable]) -> None:
        entries = [self.variables.entry[key] for key in misfits]
        is_known = bool(entries) and all(type(entry) in (int, bool) for entry in entries)
        has_floats = any(
            (kind := kind_of(value)) and DTYPES[kind].kind in "fc" for value in exits.values()
        )
        if self.is_short and is_known and not has_floats and not isinstance(jump, Jump):
            raise _Abandoned(Outcome.BOOKKEEPING, "")

    def _learn(self, exits: Values, misfits: list[Hashable], since: int, is_first: bool) -> None:
        if self.rotation and not self.rotation.holds(exits):
            self.rotation = None
        elif is_first and self.context.staging.level(self.site) < SELECT_ARRAYS:
            self.rotation = find_rotation(self.carry_types, self.variables.entry, exits, since)
        for key in misfits:
            self.samples.setdefault(key, [self._entry(key)]).append(exits[key])

    def _end_trip(
        self, body: Block, exits: Values, jump: Jump | int, since: int
    ) -> tuple[Buffer | None, Buffer | None]:
        """Emit the end of a trip. Gives the registers for whether to go on, and for the jump."""
        trace, entry_jump = self.trace, self.variables.entry_jump
        running = final_jump = None
        if self.count is None and not isinstance(jump, Jump):
            self.context.guesses.are_verified = False  # Only a check that fails can end it.
        if isinstance(jump, Jump) or isinstance(entry_jump, Jump) or self.count is None:
            running, final_jump = _core.local("running", "bool"), _core.local("jump", "int64")
            self._set_jump(running, final_jump, entry_jump)
        with trace.region(body):
            moves: list[Move] = []
            for key, carry in self.carries.items():
                if exits[key] is not NOTHING:
                    carry.store(exits[key], moves)
            if self.rotation:
                moves += [(copy, exits[key]) for key, copy in self.rotation.copies.items()]
                if running or type(self.count) is not int:
                    self.rotation.count_trip()
            emit_moves(self.context, moves)
            if running and final_jump:
                self._set_jump(running, final_jump, jump)
            self.context.aliases.close_loop(self.site, since, trace.depth, moves)
        if self.carry_types.copies_changed(slot.owner for slot in self.variables.slots.values()):
            self.context.restart_with(
                self.site, "an object that it rebinds is also changed in place"
            )
        return running, final_jump

    def _set_jump(self, running: Buffer, final_jump: Buffer, jump: Jump | int) -> None:
        self.trace.assign((), _core.load(final_jump), code_of(jump))
        self.trace.assign((), _core.load(running), op("equal", code_of(jump), NO_JUMP))

    def _leave(self, exits: Values, jump: Jump | int, final_jump: Buffer | None) -> None:
        """Set the state that follows the loop."""
        variables = self.variables
        for key, carry in self.carries.items():
            value = carry.load()
            if type(value) is Maybe and self.always_runs and exits[key] is not NOTHING:
                value = value.value if carry.inner.accepts(exits[key]) else value  # type: ignore[attr-defined]
            if is_mixed(value) and self.always_runs and kinds_of(exits[key]) == (value.pytype,):
                value = as_kind(value, value.pytype)
            variables.set(key, value)
        if self.rotation:
            trips = self.count if type(self.count) is int and final_jump is None else None
            for key, value in self.rotation.finish(trips).items():
                variables.set(key, value)
        if final_jump is not None:
            options = options_of(jump) | options_of(variables.entry_jump)
            options -= {NO_JUMP} if self.count is None else set()
            variables.jump.cell_contents = jump_among(
                options, self.trace.value(_core.load(final_jump))
            )
