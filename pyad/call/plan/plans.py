"""The program that an operator makes of a variant, and how a call's values map onto it."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from pyad.call.arguments.selection import RETURN
from pyad.call.plan.check_finite import Watch
from pyad.call.plan.compiler import Compiler
from pyad.call.plan.derivations import Derive, derive, primal
from pyad.call.plan.variant import Variant
from pyad.record.lock import RECORDING
from pyad.recording.reconstruct import Contents, Known, Number, Reconstructor, Store

PRIMAL, DERIVATIVE = 0, 1

Mode: TypeAlias = int | Derive
"""`PRIMAL` is `f` alone, with all of its stores. `DERIVATIVE` is the spec's operator, and any other
operator stands for itself."""


def plan_of(variant: Variant, mode: Mode) -> "Plan":
    if mode not in variant.plans:
        with RECORDING:  # deriving a library's routine records its rule
            if mode not in variant.plans:
                variant.plans[mode] = Plan(variant, mode)
    return variant.plans[mode]


class Plan:
    """One mode of one variant. `_fast.Runner` reads the attributes."""

    def __init__(self, variant: Variant, mode: Mode) -> None:
        spec, recording = variant.spec, variant.recording
        self.variant = variant
        self._everything = mode == PRIMAL
        roots = [RETURN] if mode == PRIMAL else spec.outputs.roots
        self.output_positions = [None if root == RETURN else root for root in roots]
        self.packs_outputs = mode != PRIMAL and spec.outputs.several
        if mode == PRIMAL:
            recording = dataclasses.replace(recording, outputs={})
        elif RETURN not in roots:
            recording = dataclasses.replace(recording, returned=Known(None))
        self.recording = recording

        kept = recording.results_needed(everything=self._everything)
        self._kept = {result: k for k, result in enumerate(kept)}
        function = recording.function.keeping(kept)
        self.outputs = [self._kept[k] for k in variant.output_results if mode != PRIMAL]
        """The result of each leaf of the variant's outputs."""
        how = primal if mode == PRIMAL else None if isinstance(mode, int) else mode
        derived = functools.partial(derive, variant, outputs=self.outputs, how=how)
        derivation = derived(function)
        self.sparsity = derivation.sparsity
        self.function = derivation.function
        self.directions, self.direction_name = derivation.directions, derivation.direction_name
        self.derivatives, self.uses_buffers = derivation.derivatives, derivation.uses_buffers
        self.has_reverse, self.unit_seed = derivation.has_reverse, derivation.unit_seed
        leaves = [] if self.derivatives is None else self.derivatives.leaves
        first = len(self.function.results) - len(leaves)
        self.derivative_results = [(k, leaf.argument) for k, leaf in enumerate(leaves, first)]
        """The result of each leaf of the derivatives, and its position in `args_to_zero`."""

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
        self.compiler = Compiler(variant, derivation, buffer_bytes)
        self.watch: Watch | None = None
        if spec.options.check_finite:
            self.watch = Watch(variant, function, self._names_of_values(), derived)

    def _names_of_values(self) -> dict[int, str]:
        """The results of `f` that a call gives, as a message would call them."""
        variant = self.variant
        if not self._everything:
            pairs = zip(self.outputs, variant.outputs.leaves, strict=True)
            return {k: f"`{variant.spec.parameters.spell(leaf.path)}`" for k, leaf in pairs}
        names = dict.fromkeys(self._kept.values(), "a value that it stores")
        names |= {self._kept[k]: "what it returns" for k in self.recording.returned.results()}
        return names | {result: f"`{variant.label(row)}`" for row, result in self.writes}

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

    def rebuild(
        self, args: Sequence[Any], result: Callable[[int], np.ndarray]
    ) -> tuple[Any, list[tuple[Store, Any, Any]]]:
        """The returned value, and each store to make with its owner and value."""
        recording, everything = self.recording, self._everything
        fetch = functools.partial(recording.sources.fetch, args=args)
        reconstructor = Reconstructor(fetch, self.results_by(result), everything)
        stores = [
            (store, fetch(store.row), reconstructor.build(store.value))
            for store in recording.stores
            if everything or store.is_output
        ]
        return reconstructor.build(recording.returned), stores
