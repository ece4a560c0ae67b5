"""Fitting and compiling: a plan's program, checkpointed to fit and compiled once that pays."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from pyad import _core, jit
from pyad.call.plan.progress import ProgressBar
from pyad.call.plan.variant import Variant
from pyad.errors import MemoryLimitError
from pyad.options import default_memory_limit, format_bytes
from pyad.record.lock import RECORDING

if TYPE_CHECKING:
    from pyad.call.plan.plans import Plan

_MOST_LEVELS = 4


class Compiler:
    """The tiered compiler of one plan. Its successive programs have the same inputs and results.

    Attributes
    ----------
    room
        The bytes that an arena may take, tapes included.
    is_warming
        Whether the program is being interpreted until compiling would pay.
    """

    def __init__(
        self,
        variant: Variant,
        plan: "Plan",
        buffer_bytes: int,
        instrument: Callable[[_core.Function], _core.Function] | None = None,
    ) -> None:
        """`instrument` changes each function before it is planned, in place of a progress bar."""
        self._variant, self._instrument = variant, instrument
        self._function, self._checkpointed = plan.function, plan.checkpointed
        self._options = options = variant.spec.options
        self.buffer_bytes = buffer_bytes
        self.limit = (
            default_memory_limit() if options.memory_limit is None else options.memory_limit
        )
        self.room = self.limit - buffer_bytes
        self._is_compiled = self.is_warming = options.backend == "compiled"
        self.seconds_interpreted = 0.0
        self.progress = ProgressBar(variant.spec.parameters.function) if options.progress else None
        self._least_levels = self._levels = 0
        self._program: _core.Program | None = None

    def current(self) -> _core.Program:
        """The program to run now."""
        program, is_hot = self._program, self._variant.is_hot
        if program is not None and not (self.is_warming and (is_hot or self._pays(program))):
            return program
        with RECORDING:  # copies of a prep share their programs
            return self._next()

    def _pays(self, interpreted: _core.Program) -> bool:
        """Whether it is time to compile."""
        cost = jit.compile_seconds(interpreted)
        # Fused code needs less memory.
        return self.seconds_interpreted > cost or interpreted.arena_bytes > self.room

    def _next(self) -> _core.Program:
        if self.is_warming and not self._variant.is_hot:
            self._program = self._program or self._plan(
                self._least_levels, self.room, compiled=False
            )
            self._variant.is_hot = self._pays(self._program)
        if self.is_warming and self._variant.is_hot:
            self._program, self.is_warming = None, False
        return self._program or self.compile(self.fit())

    def fit(self) -> _core.Program:
        """The optimised program with the fewest levels of checkpoints that fits in `room`."""
        most = _MOST_LEVELS if self._checkpointed else 0
        sizes: list[int] = []
        # With no budget every loop is checkpointed, so that the least size holds for any limit.
        for budget in (self.room, 0):
            sizes.clear()
            for levels in range(self._least_levels, most + 1):
                program = self._plan(levels, budget, compiled=self._is_compiled)
                if program.arena_bytes <= self.room:
                    return program
                sizes.append(program.arena_bytes)
        raise self._too_little("at least", min(sizes) + self.buffer_bytes)

    def compile(self, program: _core.Program) -> _core.Program:
        """Make `program` the current one, with machine code unless the backend interprets."""
        self._program = jit.linked(program) if self._is_compiled else program
        self.is_warming = False
        return self._program

    def outgrew(self, program: _core.Program) -> None:
        """A loop of run-time length overflowed the room for its tape: use more checkpoints."""
        with RECORDING:
            if program is self._program:
                if self._levels == _MOST_LEVELS or not self._checkpointed:
                    raise self._too_little("more than", self.limit)
                self._least_levels, self._program = self._levels + 1, None

    def new_arena(self, program: _core.Program, *, interruptible: bool = True) -> _core.Arena:
        try:
            return _core.Arena(program, self.room, interruptible=interruptible)
        except MemoryError:
            raise self.refused(f"an arena of {format_bytes(program.arena_bytes)}") from None

    def refused(self, what: str) -> MemoryLimitError:
        """For an allocation that was within the limit, and failed all the same."""
        return MemoryLimitError(
            f"The system has refused `{self._variant.spec.parameters.function}` {what}.\n"
            "Free some memory, or prepare with a lower `memory_limit`, which checkpoints loops."
        )

    def _plan(self, levels: int, budget: int, *, compiled: bool) -> _core.Program:
        function, self._levels = self._function, levels
        if levels and self._checkpointed:
            function = self._checkpointed(levels=levels, budget=max(budget, 0))
        if self._instrument is not None:
            function = self._instrument(function)
        elif self.progress is not None:
            function = function.reporting(self.progress.report)
        return jit.plan_for(function, compiled, threads=self._variant.spec.threads)

    def _too_little(self, relation: str, needed: int) -> MemoryLimitError:
        source = (
            "the machine can spare" if self._options.memory_limit is None else "`memory_limit` is"
        )
        return MemoryLimitError(
            f"`{self._variant.spec.parameters.function}` needs {relation} {needed} bytes "
            f"({format_bytes(needed)}), but {source} {format_bytes(self.limit)}.\n"
            "Raise `memory_limit`, or differentiate a smaller problem."
        )
