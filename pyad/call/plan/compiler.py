"""Compiling: a plan's program, which gets machine code once that pays."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from pyad import _core, jit
from pyad.call.plan.fitting import Fitter
from pyad.call.plan.progress import ProgressBar
from pyad.call.plan.variant import Variant
from pyad.record.lock import RECORDING

if TYPE_CHECKING:
    from pyad.call.plan.plans import Plan


class Compiler:
    """The tiered compiler of one plan. Its successive programs have the same inputs and results.

    Attributes
    ----------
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
        options = variant.spec.options
        self.fitter = Fitter(variant, plan, buffer_bytes)
        self._is_compiled = self.is_warming = options.backend == "compiled"
        self.seconds_interpreted = 0.0
        self.progress = ProgressBar(variant.spec.parameters.function) if options.progress else None
        self._program: _core.Program | None = None

    def current(self) -> _core.Program:
        """The program to run now."""
        if self._program is self.fitter.abandoned:
            self._program = None
        program, is_hot = self._program, self._variant.is_hot
        if program is not None and not (self.is_warming and (is_hot or self._pays(program))):
            return program
        with RECORDING:  # copies of a prep share their programs
            return self._next()

    def _pays(self, interpreted: _core.Program) -> bool:
        """Whether it is time to compile."""
        cost = jit.compile_seconds(interpreted)
        # Fused code needs less memory.
        return self.seconds_interpreted > cost or self.fitter.rejects(interpreted)

    def _next(self) -> _core.Program:
        if self.is_warming and not self._variant.is_hot:
            self._program = self._program or self.fitter.draft(partial(self._plan, compiled=False))
            self._variant.is_hot = self._pays(self._program)
        if self.is_warming and self._variant.is_hot:
            self._program, self.is_warming = None, False
        return self._program or self.compile(self.fit())

    def fit(self) -> _core.Program:
        """The optimised program that fits in memory."""
        return self.fitter.fit(partial(self._plan, compiled=self._is_compiled))

    def compile(self, program: _core.Program) -> _core.Program:
        """Make `program` the current one, with machine code unless the backend interprets."""
        self._program = jit.linked(program) if self._is_compiled else program
        self.is_warming = False
        return self._program

    def outgrew(self, program: _core.Program) -> None:
        """A loop of run-time length overflowed the room for its tape: use more checkpoints."""
        with RECORDING:
            if program is self._program:
                self.fitter.outgrew()
                self._program = None

    def _plan(self, function: _core.Function, *, compiled: bool) -> _core.Program:
        if self._instrument is not None:
            function = self._instrument(function)
        elif self.progress is not None:
            function = function.reporting(self.progress.report)
        return jit.plan_for(function, compiled, threads=self._variant.spec.threads)
