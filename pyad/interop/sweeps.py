"""Derivatives of every order, as a family that is closed under both modes.

Write `G[0]` for `f`, from the leaves of `wrt` to those of the outputs, and `G[k + 1](z, dz)` for
the tangent of `G[k](z)`. A sweep is some `G[k]`, or its pullback. The derivative of a pullback is
taken as the pullback of a tangent, so no reverse sweep is ever differentiated.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from pyad import _core
from pyad.call.plan.derivations import Derivation
from pyad.call.plan.trees import tuple_of
from pyad.call.plan.variant import DerivativeSpec

Apply: TypeAlias = Callable[["Sweep", Sequence[Any]], Sequence[Any]]
"""Runs a sweep on its operands, in a way that the framework can differentiate again."""


@dataclass(frozen=True)
class Sweep:
    """`G[order]`, whose operands are `z`; or its pullback, whose operands are `z` and the seeds."""

    order: int = 0
    is_reverse: bool = False

    def __call__(
        self, sides: DerivativeSpec, function: _core.Function, outputs: list[int]
    ) -> Derivation:
        """Derive it. The operands past the leaves of `wrt` are its one, flat direction."""
        sides.require_float_outputs()
        wrt = list(sides.wrt_inputs)
        for _ in range(self.order):
            inputs, results = len(function.inputs), len(function.results)
            function = function.tangent(wrt, outputs)
            wrt += range(inputs, len(function.inputs))
            outputs = list(range(results, len(function.results)))
        z, values = sides.wrt.leaves * 2**self.order, sides.outputs.leaves
        tangents = z[sides.wrt.count :]
        if self.is_reverse:
            return Derivation.adjoint(
                function,
                wrt,
                outputs,
                directions=tuple_of(tangents + values),
                direction_name="tangent" if self.order else "seed",
                derivatives=tuple_of(z),
            )
        if not self.order:
            return Derivation(function)
        return Derivation(function, tuple_of(tangents), "tangent", tuple_of(values))

    def cotangents(self, apply: Apply, operands: Sequence[Any], seeds: Sequence[Any]) -> list[Any]:
        """The cotangent of each operand, given that of each result."""
        if not self.is_reverse:
            return [*apply(Sweep(self.order, True), [*operands, *seeds])]
        z, own_seeds = operands[: len(seeds)], operands[len(seeds) :]
        curvature = apply(Sweep(self.order + 1, True), [*z, *seeds, *own_seeds])
        return [*curvature[: len(z)], *apply(Sweep(self.order + 1), [*z, *seeds])]

    def tangents(
        self,
        apply: Apply,
        operands: Sequence[Any],
        tangents: Sequence[Any],
        leaves: int,
        add: Callable[[Any, Any], Any],
    ) -> list[Any]:
        """The tangent of each result, given that of each operand. `wrt` has so many `leaves`."""
        if not self.is_reverse:
            return [*apply(Sweep(self.order + 1), [*operands, *tangents])]
        count = leaves * 2**self.order
        z, own_seeds = operands[:count], operands[count:]
        curvature = apply(Sweep(self.order + 1, True), [*z, *tangents[:count], *own_seeds])
        slopes = apply(self, [*z, *tangents[count:]])
        return [add(a, b) for a, b in zip(curvature[:count], slopes, strict=True)]


PULLBACK, PUSHFORWARD = Sweep(0, True), Sweep(1)
