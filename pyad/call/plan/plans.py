"""Differentiating: the plan that an operator makes of a recorded function."""

import functools
import linecache
import numbers
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from pyad import _core
from pyad.call.plan.batching import Batches
from pyad.call.plan.compiler import Compiler
from pyad.call.plan.outcome import Outcome
from pyad.call.plan.prep_spec import PrepSpec
from pyad.call.plan.sparsity import Sparsity
from pyad.call.plan.trees import Tree
from pyad.call.plan.variant import Variant
from pyad.errors import MemoryLimitError, NotDifferentiableError, UnsupportedError
from pyad.record.lock import RECORDING
from pyad.recording.recording import Recording

_T = TypeVar("_T")

PRIMAL, DERIVATIVE = 0, 1

Derive: TypeAlias = Callable[["Plan"], "Plan"]
"""An operator's transform: from the plan of `f` alone to that of its derivative."""

Mode: TypeAlias = int | Derive
"""`PRIMAL` is `f` alone, with all of its stores. `DERIVATIVE` is the spec's operator, and any other
operator stands for itself."""


@dataclass(eq=False, repr=False)
class Plan:
    """An IR function, and what its inputs and results stand for in a call.

    The inputs are those of `f`, then a seed or tangent for each leaf of `directions`, then
    `unit_seed` if there is one. The results are those of `f`, then the leaves of `derivatives`.
    """

    spec: PrepSpec
    function: _core.Function
    wrt: Tree
    wrt_inputs: list[int]
    """The input for each leaf of `wrt`."""
    outputs: Tree
    output_results: list[int]
    """The result for each leaf of `outputs`."""
    returned: Any
    """An example of the returned value."""
    input_strides: dict[int, list[int]] = field(default_factory=dict)
    """In elements, for the inputs that may not be dense."""
    is_nested: bool = False
    """Whether it goes into another recording, which may differentiate it again."""

    # What an operator adds.
    directions: Tree | None = None
    direction_name: Literal["", "seed", "tangent"] = ""
    derivatives: Tree | None = None
    checkpointed: Callable[..., _core.Function] | None = None
    """For an adjoint, makes it again with checkpoints: it takes the keywords of `adjoint`."""
    unit_seed: np.ndarray | None = None
    uses_buffers: bool = False
    """Whether derivatives that have no `out` go through the prep's cotangent buffers."""
    sparsity: Sparsity | None = None
    matrix_directions: int = 0
    """For a matrix, about how many directions each call has."""

    # For a plan that is only a faster form of another.
    width: int = 1
    """The directions in a sweep. Several are a last axis of each seed, tangent and derivative."""
    give_up: Callable[[], None] | None = None
    """Has `plan_of` choose a plainer plan, since this one doesn't fit in memory."""
    frugal: Callable[[], "Plan"] | None = None
    """Makes this plan again, without the passes that trade memory for speed."""

    # What `plan_of` adds, so that it can be called. A nested operator's plan is only inlined.
    variant: Variant = field(init=False)
    outcome: Outcome = field(init=False)
    compiler: Compiler = field(init=False)
    batches: Batches = field(init=False)
    rederive: Callable[[_core.Function], "Plan"] = field(init=False)
    """Applies the same operator to a rewriting of `outcome.function`."""

    @property
    def recording(self) -> Recording:
        return self.outcome.recording

    @property
    def has_reverse(self) -> bool:
        return self.checkpointed is not None

    @property
    def derivative_results(self) -> list[tuple[int, int | None]]:
        """The result of each leaf of the derivatives, and its position in `args_to_zero`."""
        leaves = [] if self.derivatives is None else self.derivatives.leaves
        first = len(self.function.results) - len(leaves)
        return [(k, leaf.argument) for k, leaf in enumerate(leaves, first)]

    def adjoint(self, wrt: list[int], seeded: list[int]) -> "Plan":
        """With a reverse sweep, from seeds of the results `seeded` to cotangents of `wrt`."""
        make = functools.partial(self.function.adjoint, wrt, seeded, is_final=not self.is_nested)
        return replace(self, function=make(), checkpointed=make, derivatives=self.wrt)

    def with_tangents(self, function: _core.Function, derivatives: Tree) -> "Plan":
        """For a `function` that takes the tangents of `wrt` to these `derivatives`."""
        plan = replace(self, function=function, derivatives=derivatives)
        return replace(plan, directions=self.wrt, direction_name="tangent")

    def same_inputs(self, builder: _core.Builder) -> list[_core.Buffer]:
        """Give `builder` the inputs of the function, for one that wraps it."""
        return [
            builder.input(b.name, b.dtype, b.shape, self.input_strides.get(k))
            for k, b in enumerate(self.function.inputs)
        ]

    def require_float_outputs(self) -> None:
        # A branch that gives the int 0 is a function with a zero derivative, not a mistake.
        if not self.outputs.count and not isinstance(self.returned, numbers.Number):
            names = ", ".join(f"`{self.spec.parameters.spell(p)}`" for p in self.spec.outputs.paths)
            raise NotDifferentiableError(
                f"`outputs` names {names}, where there is no floating-point data.\n"
                'Choose an array of floats that is written, or "return", with `outputs`.'
            )


def plan_of(variant: Variant, mode: Mode, count: int = 1) -> Plan:
    """The variant's best plan for `mode` and so many directions, which is made the first time."""
    plan = _cached_plan(variant, mode)
    if (sparsity := plan.sparsity) and (better := sparsity.operators.get(name := sparsity.best)):
        try:
            plan = _cached_plan(variant, better)
        except UnsupportedError:  # a rule may serve one mode alone
            sparsity.give_up(name)
    return plan.batches.plan_for(plan.matrix_directions or count)


def with_plan_that_fits(variant: Variant, mode: Mode, count: int, job: Callable[[Plan], _T]) -> _T:
    """Give `job(plan)`, for the best plan with which it doesn't run out of memory."""
    while True:
        plan = plan_of(variant, mode, count)
        try:
            return job(plan)
        except MemoryLimitError:
            if plan.give_up is None:
                raise
            plan.give_up()


def _cached_plan(variant: Variant, mode: Mode) -> Plan:
    if mode not in variant.plans:
        with RECORDING:  # deriving a library's routine records its rule
            if mode not in variant.plans:
                variant.plans[mode] = _new_plan(variant, mode)
    return variant.plans[mode]


def _new_plan(variant: Variant, mode: Mode) -> Plan:
    spec, recording, wrt = variant.spec, variant.recording, variant.wrt
    outcome = Outcome(recording, None if mode == PRIMAL else spec.outputs)
    results = [outcome.kept[k] for k in variant.output_results if mode != PRIMAL]
    outputs, returned, strides = variant.outputs, variant.returned, variant.input_strides()
    operator = primal if mode == PRIMAL else spec.derive if isinstance(mode, int) else mode

    def derive(function: _core.Function) -> Plan:
        start = Plan(spec, function, wrt, recording.wrt, outputs, results, returned, strides)
        return differentiate(start, operator)

    with variant.routine_memory.counting():  # rules emit routines too
        plan = derive(outcome.function)
    plan.variant, plan.outcome, plan.rederive = variant, outcome, derive
    if plan.sparsity is None:  # or else its pattern belongs to this very function
        plan.frugal = lambda: derive(outcome.function.frugal())
    buffer_bytes = sum(leaf.nbytes for leaf in wrt.leaves) * plan.uses_buffers
    plan.compiler, plan.batches = Compiler(variant, plan, buffer_bytes), Batches(plan)
    return plan


def finished(builder: _core.Builder, results: list[_core.Buffer]) -> _core.Function:
    """The builder's function, which gives copies of these buffers."""
    for source in results:
        at = [_core.axis(k) for k in range(len(source.shape))]
        result = builder.result(source.name, source.dtype, source.shape)
        builder.assign(source.shape, _core.load(result, at), _core.load(source, at))
    return builder.finish()


def primal(plan: Plan) -> Plan:
    return plan


def differentiate(plan: Plan, operator: Derive) -> Plan:
    """`operator(plan)`, with the user's line in the error for a missing derivative."""
    try:
        return operator(plan)
    except _core.NoDerivativeError as error:
        raise missing_derivative(error) from None


def missing_derivative(error: _core.NoDerivativeError) -> UnsupportedError:
    name, file, line = error.args
    text = linecache.getline(file, line).strip()
    return UnsupportedError(
        f"Differentiated data reaches `{name}`, and pyad has no derivative of it that this "
        f'operator can use.\n  File "{file}", line {line}\n    {text}\n'
        "Pullbacks and gradients need a @pyad.rule, and pushforwards a @pyad.forward_rule.\n"
        "If no derivative should flow there, pass the data through pyad.stop_gradient."
    )
