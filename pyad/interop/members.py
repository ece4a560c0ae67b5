"""A sweep at many points, for the members of a framework's `vmap`.

A member's values of `wrt` count as part of its direction. The call layer can then run several in
one sweep, by the transform that `pyad.vmap` uses, from the recording that serves single calls.
"""

from dataclasses import dataclass, replace

import numpy as np

from pyad import _core
from pyad.call.plan.plans import Plan, finished
from pyad.call.plan.trees import Leaf, tuple_of
from pyad.interop.sweeps import Sweep


@dataclass(frozen=True)
class AtPoints:
    """The operator whose one, flat direction is all the operands of `sweep`.

    Its derivatives are all the results of the function: those of `f`, and last those of `sweep`.
    """

    sweep: Sweep

    def __call__(self, plan: Plan) -> Plan:
        first = len(plan.function.inputs)
        function, moved = _with_wrt_last(plan), list(range(first, first + plan.wrt.count))
        plan = self.sweep(replace(plan, function=function, wrt_inputs=moved))
        directions = plan.wrt.leaves + (plan.directions.leaves if plan.directions else [])
        own = plan.derivatives.leaves if plan.derivatives else []
        others = plan.function.results[: len(plan.function.results) - len(own)]
        results = [Leaf(np.empty(b.shape, b.dtype), (), "") for b in others]
        return replace(
            plan,
            directions=tuple_of(directions),
            direction_name="tangent",
            derivatives=tuple_of(results + own),
        )


def _with_wrt_last(plan: Plan) -> _core.Function:
    """The function with a further, dense input for each of `wrt`, which it reads instead."""
    builder, function = _core.Builder("member"), plan.function
    inputs = plan.same_inputs(builder)
    for k in plan.wrt_inputs:
        inputs[k] = builder.input(inputs[k].name, inputs[k].dtype, inputs[k].shape)
    return finished(builder, builder.inline(function, inputs))
