"""The program that an operator makes of a variant, and how a call's values map onto it."""

import dataclasses
import functools
import linecache
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pyad import _core
from pyad.call.programs import Programs
from pyad.call.selection import RETURN
from pyad.call.sparsity import Sparsity
from pyad.call.trees import Tree
from pyad.call.variant import Sides, Variant
from pyad.errors import UnsupportedError
from pyad.record.templates import Contents, Known, Number

PRIMAL, DERIVATIVE = 0, 1
"""The two modes of a call: `f` alone with all of its effects, or the prep's operator."""


class Derivation(NamedTuple):
    """A transformed function.

    Its inputs are the recording's, then a seed or tangent for each leaf of `directions`, then
    `unit_seed` if there is one. Its last results are the leaves of `derivatives`.
    """

    function: _core.Function
    directions: Tree | None = None
    direction_name: str = ""
    derivatives: Tree | None = None
    checkpointed: Callable[..., _core.Function] | None = None
    """For an adjoint, makes it again with `levels` of checkpoints and a `budget`."""
    unit_seed: np.ndarray | None = None
    uses_buffers: bool = False
    """Whether derivatives that have no `out` go through the prep's cotangent buffers."""
    sparsity: Sparsity | None = None

    @classmethod
    def adjoint(
        cls, function: _core.Function, wrt: list[int], seeded: list[int], **fields: Any
    ) -> "Derivation":
        make = functools.partial(function.adjoint, wrt, seeded)
        return cls(make(), checkpointed=make, **fields)

    @property
    def has_reverse(self) -> bool:
        return self.checkpointed is not None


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

        self.writes = [
            (array.row, self._kept[array.result])
            for array in recording.arrays
            if array.written and array.result is not None and (self._everything or array.is_output)
        ]
        simple = self._simple_return()
        self.simple_return = simple or (-1, None, None)
        self.rebuilds = simple is None or any(
            self._everything or store.is_output for store in recording.stores
        )

        buffer_bytes = sum(leaf.nbytes for leaf in variant.wrt.leaves) * self.uses_buffers
        self.programs = Programs(variant, derivation, buffer_bytes)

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
