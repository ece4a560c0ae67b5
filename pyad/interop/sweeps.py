"""Derivatives of every order, as a family that is closed under both modes.

Write `G[0]` for `f`, from the leaves of `wrt` to those of the outputs, and `G[k + 1](z, dz)` for
the tangent of `G[k](z)`. A sweep is some `G[k]`, or its pullback. The derivative of a pullback is
taken as the pullback of a tangent, so no reverse sweep is ever differentiated.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from pyad.call.plan.plans import Plan
from pyad.call.plan.trees import tuple_of

Apply: TypeAlias = Callable[["Sweep", Sequence[Any]], Sequence[Any]]
"""Runs a sweep on its operands, in a way that the framework can differentiate again."""


@dataclass(frozen=True)
class Sweep:
    """`G[order]`, whose operands are `z`; or its pullback, whose operands are `z` and the seeds."""

    order: int = 0
    is_reverse: bool = False

    def __call__(self, plan: Plan) -> Plan:
        """Derive it. The operands past the leaves of `wrt` are its one, flat direction."""
        plan.require_float_outputs()
        function, wrt, outputs = plan.function, list(plan.wrt_inputs), plan.output_results
        for _ in range(self.order):
            inputs, results = len(function.inputs), len(function.results)
            function = function.tangent(wrt, outputs)
            wrt += range(inputs, len(function.inputs))
            outputs = list(range(results, len(function.results)))
        z, values = plan.wrt.leaves * 2**self.order, plan.outputs.leaves
        tangents, plan = z[plan.wrt.count :], replace(plan, function=function)
        if self.is_reverse:
            return replace(
                plan.adjoint(wrt, outputs),
                directions=tuple_of(tangents + values),
                direction_name="tangent" if self.order else "seed",
                derivatives=tuple_of(z),
            )
        if not self.order:
            return plan
        plan = plan.with_tangents(function, tuple_of(values))
        return replace(plan, directions=tuple_of(tangents))

    def point_count(self, leaves: int) -> int:
        """How many operands come before those that it is linear in. `wrt` has so many `leaves`."""
        return leaves << (self.order if self.is_reverse else self.order - 1)

    def transposed(self, apply: Apply, point: Sequence[Any], seeds: Sequence[Any]) -> list[Any]:
        """The cotangents of the operands that it is linear in, given those of the results."""
        other = Sweep(self.order + 1) if self.is_reverse else Sweep(self.order - 1, True)
        return [*apply(other, [*point, *seeds])]

    def curvature(
        self, apply: Apply, z: Sequence[Any], dz: Sequence[Any], seeds: Sequence[Any]
    ) -> list[Any]:
        """The tangent of a pullback's results, for seeds that stay as they are."""
        return [*apply(Sweep(self.order + 1, True), [*z, *dz, *seeds])[: len(z)]]

    def cotangents(self, apply: Apply, operands: Sequence[Any], seeds: Sequence[Any]) -> list[Any]:
        """The cotangent of each operand, given that of each result."""
        if not self.is_reverse:
            return [*apply(Sweep(self.order, True), [*operands, *seeds])]
        z, own_seeds = operands[: len(seeds)], operands[len(seeds) :]
        return self.curvature(apply, z, seeds, own_seeds) + self.transposed(apply, z, seeds)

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
        count = self.point_count(leaves)
        z, own_seeds = operands[:count], operands[count:]
        curvature = self.curvature(apply, z, tangents[:count], own_seeds)
        slopes = apply(self, [*z, *tangents[count:]])
        return [add(a, b) for a, b in zip(curvature, slopes, strict=True)]


PULLBACK, PUSHFORWARD = Sweep(0, True), Sweep(1)
