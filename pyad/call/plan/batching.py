"""Several directions in one sweep: whether that pays, and the plans that do it."""

from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from pyad import _core
from pyad.call._fast import MOST_DIRECTIONS
from pyad.call.plan.compiler import Compiler
from pyad.record.lock import RECORDING
from pyad.recording.call_paths import unnumbered
from pyad.support.report import Place

if TYPE_CHECKING:
    from pyad.call.plan.plans import Plan

LEAST_GAIN = 1.5
"""A batch must promise this much, for its cost is a guess and its program has to be compiled."""

# In the additions of `passes/batch/batch_cost.h`.
_DIRECTION_COST = 200
_MATRIX_SWEEP_COST = 20_000  # the Python between two sweeps
_PACKING_COST = 2  # of an element, into its lane or out of it


class _Cost(NamedTuple):
    shared: float
    alone: float
    fixed: float
    per_member: float


class Batches:
    """The plans that serve several directions of a `single` one, each for a fixed width.

    There are few widths, so that a new count of directions seldom means a new program.

    Attributes
    ----------
    verdict
        A sentence on how several directions run, once a call has had them.
    """

    def __init__(self, single: "Plan") -> None:
        self._single = single
        self._by_width: dict[int, Plan] = {}
        self._by_count: dict[int, tuple[Plan, str]] = {}
        self._widest = MOST_DIRECTIONS
        self.verdict = ""

    def plan_for(self, count: int) -> "Plan":
        """The plan that is fastest for so many directions."""
        count = min(count, MOST_DIRECTIONS)
        if count < 2:
            return self._single
        if (chosen := self._by_count.get(count)) is None:
            with RECORDING:  # copies of a prep share their plans
                chosen = self._by_count[count] = self._choose(count)
        plan, self.verdict = chosen
        return plan

    def _choose(self, count: int) -> tuple["Plan", str]:
        width = min(self._widest, MOST_DIRECTIONS if count > self._lanes else self._lanes)
        if not (cause := self._obstacle()):
            if width < 2:
                cause = "a batch of them would not fit in memory"
            elif self._gain(count, width) < LEAST_GAIN:
                cause = "a batch of them would be no faster"
        if cause:
            return self._single, f"Directions run one at a time, because {cause}."
        if width not in self._by_width:
            self._by_width[width] = self._widened(width)
        return self._by_width[width], f"Directions run {width} at a time."

    def _obstacle(self) -> str:
        plan = self._single
        recording, options = plan.recording, plan.spec.options
        if recording.communicates:
            return "the function uses MPI"
        if recording.has_effects:
            return "the function has effects"
        if recording.uncacheable or options.backend == "dynamic":
            return "every call records again"
        if options.check_finite:
            return "`check_finite` follows each by itself"
        if not (self._inputs and self._results):
            return "they are empty"
        _, python_calls, varying = self._forecast
        if python_calls:
            name, file, line = python_calls[0]
            return f"`{name}` at {Place(*unnumbered(file, line))} runs in Python for each"
        values = [*range(len(plan.outcome.function.results))]
        values += [plan.sparsity.fingerprint_result] if plan.sparsity else []
        if set(varying).intersection(values).difference(self._results):
            return "a rule computes its value together with its derivative"
        return ""

    def _gain(self, count: int, width: int) -> float:
        plan, entries = self._single, self._forecast[0]
        if plan.direction_name == "seed":  # the forward sweep runs once either way
            entries = entries[1:]
        cost = _Cost(*map(sum, zip(*entries, strict=True)))
        assert plan.directions is not None and plan.derivatives is not None
        packing = _PACKING_COST * (plan.directions.size + plan.derivatives.size)
        each_sweep = cost.shared + _MATRIX_SWEEP_COST * bool(plan.matrix_directions)
        batch = each_sweep + cost.fixed + width * (cost.per_member + packing)
        overhead, sweeps = count * _DIRECTION_COST, -(-count // width)
        return (overhead + count * (each_sweep + cost.alone)) / (overhead + sweeps * batch)

    def _widened(self, width: int) -> "Plan":
        single = self._single

        def batched(function: _core.Function) -> _core.Function:
            return _lowered(function).batched(width, self._inputs, self._results)[0]

        def checkpointed(*, budget: int, **keywords: Any) -> _core.Function:
            assert single.checkpointed is not None
            if single.direction_name == "tangent":  # so each direction has a tape
                budget //= width
            return batched(single.checkpointed(budget=budget, **keywords))

        plan = replace(
            single,
            function=batched(single.function),
            checkpointed=single.checkpointed and checkpointed,
            width=width,
            give_up=partial(self._give_up, width),
            frugal=None,
        )
        plan.variant, plan.outcome, plan.batches = single.variant, single.outcome, self
        assert single.directions is not None and single.derivatives is not None
        held = list(single.directions.leaves)
        if single.matrix_directions:  # its builder holds both sides too
            held += single.directions.leaves + single.derivatives.leaves
        held_bytes = single.compiler.fitter.buffer_bytes + width * sum(x.nbytes for x in held)
        plan.compiler = Compiler(plan.variant, plan, held_bytes)
        return plan

    def _give_up(self, width: int) -> None:
        with RECORDING:
            self._widest = min(self._widest, width // 2)
            self._by_count = {}
            self._by_width.pop(width, None)

    @cached_property
    def _inputs(self) -> list[int]:
        first, directions = len(self._single.recording.function.inputs), self._single.directions
        return list(range(first, first + (directions.count if directions else 0)))

    @cached_property
    def _results(self) -> list[int]:
        return [result for result, _ in self._single.derivative_results]

    @cached_property
    def _lanes(self) -> int:
        """Those of the widest vector of any processor."""
        buffers = self._single.function.inputs
        return 16 if any(buffers[k].dtype == "float32" for k in self._inputs) else 8

    @cached_property
    def _forecast(self) -> tuple[list[Any], list[tuple[str, str, int]], list[int]]:
        return _lowered(self._single.function).batch_forecast(self._inputs)


def _lowered(function: _core.Function) -> _core.Function:
    """With the bodies of its routines inlined, so that those are batched too."""
    return function.after("lower_operations")
