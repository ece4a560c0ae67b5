"""The program that an operator makes of a variant, and how a call's values map onto it."""

import dataclasses
import linecache
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pyad import _core
from pyad.call.matrices import Sparsity
from pyad.call.selection import RETURN
from pyad.call.trees import Tree
from pyad.call.variant import Sides, Variant
from pyad.errors import MemoryLimitError, UnsupportedError
from pyad.options import default_memory_limit, format_bytes
from pyad.record.templates import Contents, Known, Number

PRIMAL, DERIVATIVE = 0, 1
"""The two modes of a call: `f` alone with all of its effects, or the prep's operator."""

# Rough costs of compiling, which decide only when to stop interpreting.
_COMPILE_SECONDS, _COMPILE_SECONDS_PER_OPERATION = 0.03, 1e-4


class Derivation(NamedTuple):
    """A transformed function.

    Its inputs are the recording's, then a seed or tangent for each leaf of `directions`, then
    `unit_seed` if there is one. Its last results are the leaves of `derivatives`.
    """

    function: _core.Function
    directions: Tree | None = None
    direction_name: str = ""
    derivatives: Tree | None = None
    has_reverse: bool = False
    unit_seed: np.ndarray | None = None
    uses_buffers: bool = False
    """Whether derivatives that have no `out` go through the prep's cotangent buffers."""
    sparsity: Sparsity | None = None


Derive: TypeAlias = Callable[[Sides, _core.Function, list[int]], Derivation]
"""Takes a function with its two sides, and the result of each leaf of `sides.outputs`."""


def primal(sides: Sides, function: _core.Function, outputs: list[int]) -> Derivation:
    return Derivation(function)


def derive(sides: Sides, function: _core.Function, outputs: list[int]) -> Derivation:
    """Apply the task's operator."""
    try:
        return sides.task.derive(sides, function, outputs)
    except _core.NoDerivativeError as error:
        name, file, line = error.args
        text = linecache.getline(file, line).strip()
        raise UnsupportedError(
            f"Differentiated data reaches `{name}`, and pyad has no derivative of it that this "
            f'operator can use.\n  File "{file}", line {line}\n    {text}\n'
            "Pullbacks and gradients need a @pyad.rule, and pushforwards a @pyad.forward_rule; "
            "second derivatives can't pass through a rule.\n"
            "If no derivative should flow there, pass the data through pyad.stop_gradient."
        ) from None


class Plan:
    """One mode of one variant. `_fast.Runner` reads the attributes."""

    def __init__(self, variant: Variant, mode: int) -> None:
        task, recording = variant.task, variant.recording
        self.variant = variant
        self._everything = mode == PRIMAL
        roots = [RETURN] if mode == PRIMAL else task.outputs.roots
        self.output_positions = [None if root == RETURN else root for root in roots]
        self.packs_outputs = mode == DERIVATIVE and task.outputs.several
        if mode == PRIMAL:
            recording = dataclasses.replace(recording, outputs={})
        elif RETURN not in roots:
            recording = dataclasses.replace(recording, returned=Known(None))
        self.recording = recording

        kept = recording.results_needed(everything=self._everything)
        self._kept = {result: k for k, result in enumerate(kept)}
        derivation = Derivation(recording.function.keeping(kept))
        if mode == DERIVATIVE:
            outputs = [self._kept[result] for result in variant.output_results]
            derivation = derive(variant, derivation.function, outputs)
        self.sparsity = derivation.sparsity
        self.function = derivation.function
        self.directions, self.direction_name = derivation.directions, derivation.direction_name
        self.derivatives, self.uses_buffers = derivation.derivatives, derivation.uses_buffers
        self.has_reverse, self.unit_seed = derivation.has_reverse, derivation.unit_seed
        last = len(self.function.results)
        self.derivative_results = range(
            last - (self.derivatives.count if self.derivatives else 0), last
        )

        self.writes = [
            (k, self._kept[array.result])
            for k, array in enumerate(recording.arrays)
            if array.written and array.result is not None and (self._everything or array.is_output)
        ]
        simple = self._simple_return()
        self.simple_return = simple or (-1, None, None)
        self.rebuilds = simple is None or any(
            self._everything or store.is_output for store in recording.stores
        )

        self.buffer_bytes = sum(leaf.nbytes for leaf in variant.wrt.leaves) * self.uses_buffers
        self.limit = task.options.memory_limit
        self.is_warming = task.options.backend == "compiled"
        """Whether it is being interpreted until compiling would pay."""
        self.seconds_interpreted = 0.0
        self._program: _core.Program | None = None

    def _simple_return(self) -> tuple[int, type | None, Any] | None:
        """The result, scalar type and constant of a returned value that needs no Python."""
        returned = self.recording.returned
        if isinstance(returned, Known):
            return -1, None, returned.value
        if isinstance(returned, Contents):
            return self._kept[returned.result], None, None
        if (
            isinstance(returned, Number)
            and not self.function.results[self._kept[returned.result]].shape
        ):
            return self._kept[returned.result], returned.kind, None
        return None

    def results_by(self, result: Callable[[int], np.ndarray]) -> Callable[[int], np.ndarray]:
        """A reader of the recording's results, from one of the program's."""
        return lambda k: result(self._kept[k])

    def rebuild(self, args: Sequence[Any], result: Callable[[int], np.ndarray]) -> Any:
        return self.recording.commit(args, self.results_by(result), everything=self._everything)

    # Programs

    def program(self) -> _core.Program:
        """The program to run now: the interpreted one, until compiling has come to pay."""
        from pyad.jit import program_for

        if self.is_warming and not self.variant.is_hot:
            self._program = self._program or program_for(self.function, False)
            cost = _COMPILE_SECONDS + _COMPILE_SECONDS_PER_OPERATION * self._program.size
            # Fused code needs less memory.
            too_large = self._program.arena_bytes + self.buffer_bytes > self.room
            self.variant.is_hot = too_large or self.seconds_interpreted > cost
        if self.is_warming and self.variant.is_hot:
            self._program, self.is_warming = program_for(self.function, True), False
        self._program = self._program or program_for(self.function, False)
        self.require_room(self._program.arena_bytes)
        return self._program

    # Memory

    @property
    def room(self) -> int:
        return default_memory_limit() if self.limit is None else self.limit

    def may_outgrow_limit(self, program: _core.Program) -> bool:
        return self.limit is not None and any(grows for *_, grows in program.saves)

    def require_room(self, arena_bytes: int) -> None:
        needed = arena_bytes + self.buffer_bytes
        if needed > self.room:
            limit = "`memory_limit` is" if self.limit is not None else "the machine can spare"
            raise MemoryLimitError(
                f"`{self.variant.task.parameters.function}` needs at least {needed} bytes "
                f"({format_bytes(needed)}), but {limit} {format_bytes(self.room)}.\n"
                "Raise `memory_limit` to that, or differentiate fewer steps at a time."
            )
