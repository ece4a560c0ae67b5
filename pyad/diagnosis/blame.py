"""The loop or branch that is the likely cause of a wrong derivative.

`f` is recorded once more, to return *probes*: for each variable that a loop changes, the sum of its
values whenever that loop ends. A loop is suspect if a probe's tangent contradicts its differences.
"""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import CellType
from typing import NamedTuple

import numpy as np

from pyad import _core
from pyad.call.arguments.selection import RETURN, place_of
from pyad.call.run.engine import Engine
from pyad.diagnosis.bypass import Bypasses
from pyad.diagnosis.differences import plateau
from pyad.diagnosis.plain_runs import PlainRuns, Steps
from pyad.diagnosis.survey import Survey, SurveyedSpec
from pyad.errors import PyadError
from pyad.operators.pushforwards import PushforwardPrep, derive_pushforward
from pyad.record.state.context import RecordingContext
from pyad.record.state.undo_log import Slot
from pyad.record.syntax import Site
from pyad.recording.reconstruct import Target
from pyad.recording.sources import SourceLine
from pyad.support.report import Place
from pyad.tracing import Array, Scalar
from pyad.tracing.elements import real
from pyad.tracing.trace import current

_SEARCH = (
    "If it searches for a root or a fixed point, pyad differentiates its steps and not its answer. "
    "Give the answer the derivative of its equation: `return pyad.implicit(residual, answer)`, "
    "where `residual(answer)` is zero. In code that you can't edit, do that in a wrapper of the "
    "function, and `pyad.substitute(function, wrapper)`."
)
_EVENT = (
    "A test has no derivative, so pyad misses how the place or the time of a switch moves. "
    "Interpolate to the crossing, or smooth the switch."
)
_SHORTCUT = (
    "The arm for a special value may have the right value and another slope. Remove the shortcut, "
    "or `pyad.substitute` a function without it."
)
_UNKNOWN = (
    "No loop or branch accounts for that. Look for rounding (`int`, `round`, `//`), a comparison "
    "that is used as a number, or a rule: `pyad.testing.check_pullback` tests one alone."
)


class Blame(NamedTuple):
    place: SourceLine
    advice: str
    is_search: bool = False


class _Probes(Survey):
    """A survey whose recordings return their probes, by number."""

    def __init__(self, bypasses: Bypasses) -> None:
        super().__init__(bypasses)
        self.numbers: dict[tuple[SourceLine, str, str], int] = {}
        """By the loop, the variable and its type."""

    def end_loop(
        self, context: RecordingContext, site: Site, cells: Mapping[str, CellType], *, is_open: bool
    ) -> None:
        trace, sums = context.trace, context.state_of(_no_sums)
        for name, cell in cells.items() if current() is trace else ():
            value = Slot(Target.CELL, cell).get()
            if type(value) not in (Array, Scalar) or value.dtype.kind != "f":
                continue
            total = real((value.sum() if type(value) is Array else value).expr)
            number = self.numbers.setdefault((site.place, name, total.dtype), len(self.numbers))
            if number not in sums:
                sums[number] = _core.load(_core.local("probe", total.dtype))
                with trace.prologue():
                    trace.assign((), sums[number], _core.constant(0.0, total.dtype))
            trace.assign((), sums[number], total, "add")

    def returned(self, context: RecordingContext, value: object) -> object:
        sums = context.state_of(_no_sums).items()
        return {k: Scalar.fixed(context.trace, x, np.dtype(x.dtype).type) for k, x in sums}


def _no_sums(context: RecordingContext) -> dict[int, _core.Expr]:
    return {}


class Suspects:
    """The loops and branches that a survey has seen."""

    def __init__(self, runs: PlainRuns, survey: Survey) -> None:
        self._runs, self._survey, self._probes = runs, survey, _Probes(survey.bypasses)
        spec = replace(
            runs.spec, derive=derive_pushforward, outputs=runs.spec.parameters.outputs(RETURN)
        )
        self._prep = PushforwardPrep(Engine(SurveyedSpec.like(spec, self._probes)))

    def blame(self, direction: Steps, steps: Sequence[float]) -> Blame:
        """For a derivative in this `direction` that the differences at these `steps` contradict."""
        survey = self._survey
        branches = [(at, loops) for at, loops in survey.branches() if at not in survey.loops]
        shortcuts = [at for at, _ in branches if not re.search("[<>]", Place(*at).source)]
        loops = [loop for loop in survey.loops if survey.tests_data(loop)]
        suspects = self._loops(direction, steps) if loops else {}
        if suspects is None:
            suspects = dict.fromkeys(loops, False)

        def rank(loop: SourceLine) -> tuple[bool, bool]:
            """A search leaves no derivative, or ends on a test. Ties go to the inner loop."""
            return not suspects[loop], not survey.loops[loop]

        if loop := min((loop for loop in loops if loop in suspects), key=rank, default=None):
            inside = list(dict.fromkeys(at for at, around in branches if loop in around))
            # A loop in time with an event would still leave some derivative.
            return _blame_loop(
                loop, [] if suspects[loop] else inside, is_search=not all(rank(loop))
            )
        if shortcuts:
            return Blame(shortcuts[0], f"The likely cause is this branch. {_SHORTCUT}")
        if searches := [loop for loop in loops if survey.loops[loop]]:
            return _blame_loop(searches[0], [], is_search=True)
        if branches:
            return Blame(branches[0][0], f"The likely cause is this branch. {_EVENT}")
        return Blame(place_of(self._runs.spec.f), _UNKNOWN)

    def _loops(self, direction: Steps, steps: Sequence[float]) -> dict[SourceLine, bool] | None:
        """Each suspect loop, and whether it leaves no derivative at all. None if probing fails."""
        runs, probes, prep = self._runs, self._probes, self._prep
        parts = [direction.get(k, leaf.zeros()) for k, leaf in enumerate(runs.wrt.leaves)]
        tangent = runs.wrt.holding(parts)

        @functools.cache
        def at(t: float) -> tuple[dict[int, float], dict[int, float]]:
            with runs.moved({k: t * step for k, step in direction.items()}) as args:
                return prep.value_and_pushforward(*args, tangent=tangent)

        def change(k: int, t: float) -> float:
            return at(t)[0].get(k, np.nan) - at(0.0)[0][k]

        suspects: dict[SourceLine, bool] = {}
        try:
            values, slopes = at(0.0)
            for (loop, _, dtype), k in list(probes.numbers.items()):
                if k in values:
                    noise = 10 * float(np.finfo(dtype).eps) * abs(values[k]) / steps[-1]
                    if plateau(functools.partial(change, k), steps, slopes[k], noise):
                        suspects[loop] = suspects.get(loop, True) and slopes[k] == 0
        except PyadError:  # A rule may have no forward mode.
            return None
        return suspects


def _blame_loop(loop: SourceLine, branches: list[SourceLine], *, is_search: bool) -> Blame:
    if branches and not is_search:
        others = f" (or {_listed(branches[1:])})" if branches[1:] else ""
        cause = f"The likely cause is this branch{others}, in the loop at {Place(*loop)}."
        return Blame(branches[0], f"{cause} {_EVENT}\nThe loop may also be at fault. {_SEARCH}")
    advice = f"The likely cause is this loop. {_SEARCH}"
    if branches:
        advice += f"\nIf it steps through time, suspect the test at {_listed(branches)}. {_EVENT}"
    return Blame(loop, advice, is_search)


def _listed(places: list[SourceLine]) -> str:
    return ", ".join(str(Place(*place)) for place in places[:3]) + " and others" * (len(places) > 3)
