"""The derivatives of a rule's own pullback and pushforward, which pyad finds by following them.

Each is recorded when a sweep first calls it, on that sweep's values and with guards of its own.
So a rule is followed only if a higher derivative really passes through it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pyad._core import NoDerivativeError
from pyad.call.plan.plans import missing_derivative, primal
from pyad.call.plan.prep_spec import PrepSpec
from pyad.call.run.engine import Engine
from pyad.errors import UnsupportedError
from pyad.library.base.custom_calls import DifferentiableRule
from pyad.library.base.operands import as_static
from pyad.library.base.outlined import outline
from pyad.library.numpy.creation import zeros
from pyad.operators.nested.rule_runs import RuleCall, Setting, Values
from pyad.operators.nested.traced_values import exposed
from pyad.operators.replay import Preallocated
from pyad.record import OVERRIDES
from pyad.record.state.context import RecordingContext
from pyad.tracing.subfunctions import Spec

Formula = Callable[[Setting, Values], Sequence[Any]]
"""A function of a rule's inputs and then of directions, which can run on tracers."""


class RuleSweep(DifferentiableRule):
    """A `Formula` as a function of plain arrays, whose results have the specs `gives`.

    One that `is_plain` runs as it is. Any other runs only in a recording.
    """

    def __init__(
        self, call: RuleCall, formula: Formula, gives: Sequence[Spec], *, is_plain: bool
    ) -> None:
        self._call, self._formula, self._gives, self._is_plain = call, formula, gives, is_plain
        self._recorded: Preallocated | None = None

    def __call__(self, *values: np.ndarray) -> tuple[Any, ...]:
        setting = self._call.setting(values)
        if self._is_plain:
            return tuple(self._formula(setting, values))
        args = self, setting.args, setting.keywords, values
        if self._recorded is None:
            spec = PrepSpec.of(primal, _evaluate, args, None, None, {"backend": "interpreted"})
            self._recorded = Preallocated(Engine(spec.one_shot()))
        try:
            return self._recorded(*args, _evaluate)
        except UnsupportedError as error:
            raise UnsupportedError(
                f"A second derivative passes through the rule for `{self._call.name}`, so pyad has "
                f"to follow that rule.{self._call.place}\n{error}"
            ) from None

    def pullback(self, takes: Sequence[Spec], wrt: Sequence[int]) -> RuleSweep:
        gives = [spec for spec in takes if spec[1].kind in "fc"]
        formula = partial(_pulled_back, self.traced, len(takes), wrt)
        return RuleSweep(self._call, formula, gives, is_plain=False)

    def pushforward(self, takes: Sequence[Spec], wrt: Sequence[int]) -> RuleSweep:
        formula = partial(_pushed_forward, self.traced, len(takes), wrt)
        return RuleSweep(self._call, formula, self._gives, is_plain=False)

    def transposed(self, directions: Sequence[Spec]) -> RuleSweep:
        """The pushforward for a pullback, or the reverse. This one takes such `directions`."""
        count = len(self._call.inputs)

        def formula(setting: Setting, values: Values) -> Sequence[Any]:
            point = [*values[:count], *(zeros(*spec) for spec in directions)]
            wrt = range(count, len(point))
            shares = _pulled_back(self.traced, len(point), wrt, setting, [*point, *values[count:]])
            return shares[len(shares) - len(directions) :]

        return RuleSweep(self._call, formula, directions, is_plain=False)

    def traced(self, setting: Setting, values: Values) -> tuple[Any, ...]:
        """The formula on tracers, with an array for each result."""
        results = tuple(zeros(*spec) for spec in self._gives)
        for result, found in zip(results, self._formula(setting, values), strict=True):
            result[...] = found
        return results


def _outlined(formula: Formula, wrt: Sequence[int], setting: Setting, point: Values) -> Any:
    """`formula` as a function of the inputs at `wrt`, and all that function's operands."""

    def varied(*entries: Any) -> tuple[Any, ...]:
        replaced = dict(zip(wrt, entries, strict=True))
        return tuple(formula(setting, [replaced.get(k, x) for k, x in enumerate(point)]))

    function, data = outline(varied, *(point[k] for k in wrt))
    return function, [*(point[k] for k in wrt), *data]


def _floats(point: Values) -> list[int]:
    return [k for k, x in enumerate(point) if x.dtype.kind in "fc"]


def _pulled_back(
    formula: Formula, count: int, wrt: Sequence[int], setting: Setting, values: Values
) -> list[Any]:
    point, seeds = values[:count], values[count:]
    function, operands = _outlined(formula, wrt, setting, point)
    found = dict(zip(wrt, function.pullback(range(len(wrt)))(*operands, *seeds), strict=True))
    return [found.get(k, 0.0) for k in _floats(point)]


def _pushed_forward(
    formula: Formula, count: int, wrt: Sequence[int], setting: Setting, values: Values
) -> list[Any]:
    point = values[:count]
    tangents = dict(zip(_floats(point), values[count:], strict=True))
    function, operands = _outlined(formula, wrt, setting, point)
    return function.pushforward(range(len(wrt)))(*operands, *(tangents[k] for k in wrt))


def _evaluate(sweep: object, args: object, keywords: object, values: object) -> None:
    raise AssertionError("this runs only in a recording, which overrides it")


def _trace_evaluate(
    context: RecordingContext,
    sweep: RuleSweep,
    args: tuple[Any, ...],
    keywords: dict[str, Any],
    values: Values,
) -> Sequence[Any]:
    context.order = 2  # so that the rules within it serve both modes too
    given = tuple(x if callable(x) else exposed(context, x) for x in args)
    setting = Setting(given, exposed(context, keywords), context)
    try:
        return sweep.traced(setting, [as_static(x) for x in values])
    except NoDerivativeError as error:
        raise missing_derivative(error) from None


OVERRIDES[_evaluate] = _trace_evaluate
