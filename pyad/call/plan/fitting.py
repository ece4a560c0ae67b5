"""Fitting: the checkpoints with which a plan's program fits in memory, or runs faster."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from pyad import _core
from pyad.call.plan.variant import Variant
from pyad.errors import MemoryLimitError
from pyad.options import default_memory_limit, format_bytes

if TYPE_CHECKING:
    from pyad.call.plan.plans import Plan

Optimise: TypeAlias = Callable[[_core.Function], _core.Program]

_AFTER_OUTGROWING = [("none", 1 / 2), ("outermost", 1 / 2), ("all", 1 / 4), ("all", 0)]
"""By how often tapes have outgrown their room: the loops of run-time length to checkpoint, and the
share of the room to plan for if some tape still grows."""

_ATTEMPTS = 4
"""At a budget. The core's sizes are from before optimising, so the first may be too large."""

LONG_TAPE_BYTES = 2**28
_STREAMING_COST, _FAULTING_COST = 5, 10
"""Of a byte of a long tape, in additions: to write it and read it back, and to touch it for the
first time. `benchmarks/memory.py` measures both. The second varies widely by system."""
_CALLS_OF_A_PREP = 10


class Fitter:
    """The memory budget of one plan, and the choice of its checkpoints.

    Attributes
    ----------
    room
        The bytes that an arena may take, tapes included.
    abandoned
        A program for long runs whose arena the system has refused. It must be fitted again.
    """

    def __init__(self, variant: Variant, plan: "Plan", buffer_bytes: int) -> None:
        spec, self._routine_memory = variant.spec, variant.routine_memory
        self._name, self._is_default = spec.parameters.function, spec.options.memory_limit is None
        self._function, self._checkpointed = plan.function, plan.checkpointed
        self._frugal = plan.frugal
        self.buffer_bytes = buffer_bytes
        limit = spec.options.memory_limit
        self.limit = default_memory_limit() if limit is None else limit
        self.room = self.limit - buffer_bytes
        # A one-shot operator doesn't keep an arena that holds a long tape.
        calls = 1 if spec.is_one_shot else _CALLS_OF_A_PREP
        self._cost_of_a_byte = _STREAMING_COST + _FAULTING_COST / calls
        self.abandoned: _core.Program | None = None
        self._outgrown = 0
        # Loops of run-time length are checkpointed for speed only once a tape has proved long.
        self._awaits_long_tape = self._has_long_tape = False

    def draft(self, optimise: Optimise) -> _core.Program:
        """A program to interpret until compiling pays, which may not fit."""
        if not self._outgrown:
            return optimise(self._function)
        open_loops, share = _AFTER_OUTGROWING[self._outgrown]
        return self._with(optimise, budget=int(share * self.room), open_loops=open_loops)

    def rejects(self, draft: _core.Program) -> bool:
        """Whether a draft takes too much memory to be run even once."""
        if draft.arena_bytes > self.room:
            return True
        is_large = self._is_default and draft.arena_bytes > LONG_TAPE_BYTES
        return is_large and _tape_bytes(draft) > LONG_TAPE_BYTES

    def fit(self, optimise: Optimise) -> _core.Program:
        """The optimised program that fits in `room` and recomputes least, or else runs fastest."""
        program = self._best(optimise)
        if program.arena_bytes > self.room and self._frugal:
            fast, frugal = (self._function, self._checkpointed), self._frugal()
            self._function, self._checkpointed = frugal.function, frugal.checkpointed
            try:
                program = min(program, self._best(optimise), key=lambda one: one.arena_bytes)
            finally:
                self._function, self._checkpointed = fast
        if program.arena_bytes > self.room:
            self._outgrown = 0  # shorter runs still fit
            raise self._too_little("at least", program.arena_bytes + self.buffer_bytes)
        return program

    def _best(self, optimise: Optimise) -> _core.Program:
        """As `fit`, but it gives the smallest program if none fits."""
        found: list[_core.Program] = []
        self._awaits_long_tape = False
        if not self._outgrown:
            plain = optimise(self._function)
            for program in (self._for_speed(plain, optimise), plain):
                if program and program.arena_bytes + self._routine_memory.bytes <= self.room:
                    return program
            found.append(plain)
            self._awaits_long_tape = False
        if self._checkpointed:
            open_loops, share = _AFTER_OUTGROWING[self._outgrown]
            within = partial(self._with, optimise, open_loops=open_loops)
            found.append(within(budget=0))
        least = min(found, key=lambda program: program.arena_bytes)
        if least.arena_bytes > self.room or not least.checkpoints:
            return least
        return self._roomiest(least, within, share)

    def outgrew(self) -> None:
        """A loop of run-time length overflowed the room for its tape: use more checkpoints."""
        if self._awaits_long_tape:
            self._has_long_tape = True
        elif self._checkpointed and self._outgrown + 1 < len(_AFTER_OUTGROWING):
            self._outgrown += 1
        else:
            raise self._too_little("more than", self.limit)

    def new_arena(self, program: _core.Program, *, is_embedded: bool = False) -> _core.Arena:
        """An embedded call can't be interrupted, nor start again with another program."""
        room = self.room
        if self._awaits_long_tape and not is_embedded:
            room = min(room, program.arena_bytes + LONG_TAPE_BYTES)
        try:
            return _core.Arena(program, room, interruptible=not is_embedded)
        except MemoryError:
            if self._outgrown or self._has_long_tape:  # shorter runs need less
                self._outgrown, self._has_long_tape, self.abandoned = 0, False, program
            raise self.refused(f"an arena of {format_bytes(program.arena_bytes)}") from None

    def refused(self, what: str) -> MemoryLimitError:
        """For an allocation that was within the limit, and failed all the same."""
        return MemoryLimitError(
            f"The system has refused `{self._name}` {what}.\n"
            "Free some memory, or prepare with a lower `memory_limit`, which checkpoints loops."
        )

    def _with(self, optimise: Optimise, **checkpointing: Any) -> _core.Program:
        assert self._checkpointed is not None
        return optimise(self._checkpointed(**checkpointing))

    def _for_speed(self, plain: _core.Program, optimise: Optimise) -> _core.Program | None:
        """The program that recomputes what is cheaper to compute than to keep, if anything is."""
        if not (self._is_default and self._checkpointed and plain.is_fused):
            return None
        counters, widest = [], 0.0
        for counter, trips, saved, work in plain.taped_loops:
            if work > self._cost_of_a_byte * saved:
                continue
            if trips is None and not self._has_long_tape:
                self._awaits_long_tape = True
            elif trips is None or trips * saved > LONG_TAPE_BYTES:
                counters.append(counter)
                widest = max(widest, saved)
        if not counters:
            return None
        # This sizes only the loops of run-time length, for 128 segments of 128 trips or more.
        budget = min(self.room // 2, len(counters) * max(LONG_TAPE_BYTES, int(256 * widest)))
        return self._with(optimise, budget=budget, only=counters)

    def _roomiest(
        self, least: _core.Program, within: Callable[..., _core.Program], share: float
    ) -> _core.Program:
        """A program that spends on tapes and checkpoints the room that `least` leaves."""
        # What routines take is an estimate, so it may cost time but never refuses a program.
        room = self.room - min(self._routine_memory.bytes, (self.room - least.arena_bytes) // 2)
        others = least.arena_bytes - _tape_bytes(least)
        budget = spare = float(room - others)
        if any(grows for *_, grows in least.saves):
            budget *= share
        for attempt in range(_ATTEMPTS):
            if others + budget <= least.arena_bytes:
                break
            program = within(budget=int(budget))
            if program.arena_bytes <= room:
                return program
            budget *= (0.99 * spare / (program.arena_bytes - others)) ** 2**attempt
        return least

    def _too_little(self, relation: str, needed: int) -> MemoryLimitError:
        source = "the machine can spare" if self._is_default else "`memory_limit` is"
        return MemoryLimitError(
            f"`{self._name}` needs {relation} {needed} bytes "
            f"({format_bytes(needed)}), but {source} {format_bytes(self.limit)}.\n"
            "Raise `memory_limit`, or differentiate a smaller problem."
        )


def _tape_bytes(program: _core.Program) -> int:
    """Of the tapes and checkpoints in its arena."""
    return sum(size for *_, size, grows in program.saves if not grows)
