"""Fitting: the checkpoints with which a plan's program stays within the memory limit."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from pyad import _core
from pyad.call.plan.prep_spec import PrepSpec
from pyad.errors import MemoryLimitError
from pyad.options import default_memory_limit, format_bytes

if TYPE_CHECKING:
    from pyad.call.plan.plans import Plan

Optimise: TypeAlias = Callable[[_core.Function], _core.Program]

_MOST_LEVELS = 4


class Fitter:
    """The memory budget of one plan, and the choice of its checkpoints.

    Attributes
    ----------
    room
        The bytes that an arena may take, tapes included.
    """

    def __init__(self, spec: PrepSpec, plan: "Plan", buffer_bytes: int) -> None:
        self._name, self._is_default = spec.parameters.function, spec.options.memory_limit is None
        self._function, self._checkpointed = plan.function, plan.checkpointed
        self.buffer_bytes = buffer_bytes
        limit = spec.options.memory_limit
        self.limit = default_memory_limit() if limit is None else limit
        self.room = self.limit - buffer_bytes
        self._least_levels = self._levels = 0

    def draft(self, optimise: Optimise) -> _core.Program:
        """A program to interpret until compiling pays, which may not fit."""
        return self._plan(optimise, self._least_levels, self.room)

    def fit(self, optimise: Optimise) -> _core.Program:
        """The optimised program with the fewest levels of checkpoints that fits in `room`."""
        most = _MOST_LEVELS if self._checkpointed else 0
        sizes: list[int] = []
        # With no budget every loop is checkpointed, so that the least size holds for any limit.
        for budget in (self.room, 0):
            sizes.clear()
            for levels in range(self._least_levels, most + 1):
                program = self._plan(optimise, levels, budget)
                if program.arena_bytes <= self.room:
                    return program
                sizes.append(program.arena_bytes)
        raise self._too_little("at least", min(sizes) + self.buffer_bytes)

    def outgrew(self) -> None:
        """A loop of run-time length overflowed the room for its tape: use more checkpoints."""
        if self._levels == _MOST_LEVELS or not self._checkpointed:
            raise self._too_little("more than", self.limit)
        self._least_levels = self._levels + 1

    def new_arena(self, program: _core.Program, *, interruptible: bool = True) -> _core.Arena:
        try:
            return _core.Arena(program, self.room, interruptible=interruptible)
        except MemoryError:
            raise self.refused(f"an arena of {format_bytes(program.arena_bytes)}") from None

    def refused(self, what: str) -> MemoryLimitError:
        """For an allocation that was within the limit, and failed all the same."""
        return MemoryLimitError(
            f"The system has refused `{self._name}` {what}.\n"
            "Free some memory, or prepare with a lower `memory_limit`, which checkpoints loops."
        )

    def _plan(self, optimise: Optimise, levels: int, budget: int) -> _core.Program:
        function, self._levels = self._function, levels
        if levels and self._checkpointed:
            function = self._checkpointed(levels=levels, budget=max(budget, 0))
        return optimise(function)

    def _too_little(self, relation: str, needed: int) -> MemoryLimitError:
        source = "the machine can spare" if self._is_default else "`memory_limit` is"
        return MemoryLimitError(
            f"`{self._name}` needs {relation} {needed} bytes "
            f"({format_bytes(needed)}), but {source} {format_bytes(self.limit)}.\n"
            "Raise `memory_limit`, or differentiate a smaller problem."
        )
