"""A recording that is watched: its lines in order, its loops and branches, and its cuts."""

import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from types import CellType, FunctionType
from typing import Any

from pyad._core import Buffer
from pyad.call.plan.prep_spec import PrepSpec
from pyad.call.plan.trees import Tree
from pyad.call.run.explain import MANY_TRIPS
from pyad.diagnosis.bypass import Bypasses
from pyad.operators.stopping import stop_gradient
from pyad.record.python import calls
from pyad.record.state.context import RecordingContext
from pyad.record.state.lines import callers_of, is_users_frame
from pyad.record.syntax import Site, is_block, is_rewritten
from pyad.recording.recording import Request, Unrolled
from pyad.recording.sources import SourceLine
from pyad.support.pytree import walk
from pyad.tracing import Array, Scalar
from pyad.tracing.concretisation import float_buffers
from pyad.tracing.elements import real
from pyad.tracing.subclass_arrays import as_plain
from pyad.tracing.trace import current

_MANY_TRIPS_IN_ALL = 500
_SOLVERS = (
    "scipy.integrate._ivp",
    "scipy.integrate._ode",
    "scipy.integrate._quadpack",
    "scipy.optimize",
    "scipy.sparse.linalg._isolve",
)


class Survey:
    """The `Observer` of the recordings of one diagnosis.

    Attributes
    ----------
    callers
        For each line, in the order of their first running, the calls that then led to it.
    functions
        For those lines and calls, the name of the function that has them.
    repeated
        The lines that are inside a loop.
    loops
        For each loop, in the order of their first ending, whether a test or a jump may end it.
    solvers
        The names of SciPy's that it calls. Their values are only as good as their tolerances.
    context
        That of the latest recording.
    """

    def __init__(self, bypasses: Bypasses) -> None:
        self.bypasses = bypasses
        self.callers: dict[SourceLine, tuple[SourceLine, ...]] = {}
        self.functions: dict[SourceLine, str] = {}
        self.repeated: set[SourceLine] = set()
        self.loops: dict[SourceLine, bool] = {}
        self.solvers: dict[str, None] = {}
        self.context: RecordingContext | None = None

    def start(self, context: RecordingContext) -> None:
        self.context = context

    def visit(self, context: RecordingContext, place: SourceLine) -> None:
        if place not in self.callers:
            self.callers[place] = callers_of(sys._getframe())
            names = _functions_running()
            self.functions |= zip((place, *self.callers[place][::-1]), names, strict=False)
        if place not in self.repeated and _loops_around(context):
            self.repeated.add(place)

    def resolve(
        self, context: RecordingContext, function: object, *, is_dropped: bool
    ) -> Callable[..., Any]:
        resolve = partial(calls.resolve, context, function, is_dropped=is_dropped)
        if type(function) is FunctionType and str(function.__module__).startswith(_SOLVERS):
            self.solvers[function.__name__] = None
        if function is stop_gradient and _is_user_calling():
            return partial(_stopped, context, resolve())
        return self.bypasses.resolve(context, function, resolve, partial(_cut, context))

    def branch(self, context: RecordingContext, site: Site, condition: Scalar) -> None:
        if _is_user_calling():
            tests, key = context.state_of(_Notes).tests, (site.place, _loops_around(context))
            tests.setdefault(key, []).extend(real(condition.expr).buffers)

    def start_loop(self, context: RecordingContext, site: Site) -> None:
        if _is_user_calling():
            self.visit(context, site.place)
            trips = context.staging.unrolled_trips[site.place]
            context.state_of(_Notes).starts[site] = len(context.trace.activity.tests()), trips

    def end_loop(
        self, context: RecordingContext, site: Site, cells: Mapping[str, CellType], *, is_open: bool
    ) -> None:
        if _is_user_calling():
            self.loops.setdefault(site.place, is_open)
            notes = context.state_of(_Notes)
            tests, trips = notes.starts[site]
            trips = context.staging.unrolled_trips[site.place] - trips
            notes.longest[site.place] = max(trips, notes.longest.get(site.place, 0))
            span = slice(tests, len(context.trace.activity.tests()))
            notes.spans.setdefault(site.place, []).append(span)

    def returned(self, context: RecordingContext, value: object) -> object:
        return value

    def long_unrolled_loops(self) -> Iterator[Unrolled]:
        """Those with many trips at a time or in all, or that have no hooks to count them."""
        if self.context is None:
            return
        staging, longest = self.context.staging, self.context.state_of(_Notes).longest
        for place, reason in staging.unrolled.items():
            trips = staging.unrolled_trips.get(place)
            in_one_go = longest.get(place, trips or MANY_TRIPS)
            is_long = in_one_go >= MANY_TRIPS or (trips or 0) >= _MANY_TRIPS_IN_ALL
            if is_long and not self.bypasses.explains(reason):
                yield Unrolled(place, reason, trips)

    def branches(self) -> list[tuple[SourceLine, tuple[SourceLine, ...]]]:
        """Those that test differentiated data, each with the loops around it."""
        assert self.context is not None
        activity, tests = self.context.trace.activity, self.context.state_of(_Notes).tests
        return [key for key, buffers in tests.items() if activity.decides(buffers)]

    def tests_data(self, loop: SourceLine) -> bool:
        """Whether a loop makes any bool or int from differentiated data."""
        assert self.context is not None
        activity, spans = self.context.trace.activity, self.context.state_of(_Notes).spans
        return activity.decides(b for span in spans.get(loop, ()) for b in activity.tests()[span])

    def cuts(self, wrt: Iterable[int]) -> list[SourceLine | None]:
        """For each of these inputs, a line at which its derivative is cut off, if there is one."""
        assert self.context is not None
        trace, cuts = self.context.trace, self.context.state_of(_Notes).cuts
        reached = {
            place: None if buffers is None else trace.activity.sources(buffers, ())
            for place, buffers in cuts.items()
        }
        return [
            next((at for at, b in reached.items() if b is None or trace.inputs[k][0] in b), None)
            for k in wrt
        ]


class _Notes:
    """What a survey keeps of one recording."""

    def __init__(self, context: RecordingContext) -> None:
        self.tests: dict[tuple[SourceLine, tuple[SourceLine, ...]], list[Buffer]] = {}
        self.starts: dict[Site, tuple[int, int]] = {}
        """The counts of tests and of its unrolled trips, when each loop last started."""
        self.longest: dict[SourceLine, int] = {}
        """The most trips of a loop that were unrolled in one go."""
        self.spans: dict[SourceLine, list[slice]] = {}
        """For each loop, its parts of `Activity.tests`."""
        self.cuts: dict[SourceLine, list[Buffer] | None] = {}
        """By line, the data whose derivative ends there. None if that can't be told."""


@dataclass(frozen=True)
class SurveyedSpec(PrepSpec):
    """A spec whose recordings a survey watches."""

    survey: Survey | None = field(default=None, compare=False)

    @classmethod
    def like(cls, spec: PrepSpec, survey: Survey) -> "SurveyedSpec":
        given = {f.name: getattr(spec, f.name) for f in fields(PrepSpec) if f.init}
        return cls(**given, survey=survey)

    def request(self, wrt: Tree) -> Request:
        return replace(super().request(wrt), observer=self.survey)


def _loops_around(context: RecordingContext) -> tuple[SourceLine, ...]:
    staged = (region.site for region in context.regions if region.is_loop)
    return tuple(site.place for site in (*context.budget.unrolling, *staged))


def _functions_running() -> Iterator[str]:
    """The names of the user's functions that are running, innermost first."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if is_users_frame(frame.f_code) and not is_block(frame):
            name = frame.f_code.co_qualname.rpartition("<locals>.")[2]
            is_packages = frame.f_globals.get("__package__") and name == frame.f_code.co_qualname
            yield f"{frame.f_globals['__name__']}.{name}" if is_packages else name


def _is_user_calling() -> bool:
    """A polyfill searches and stops derivatives too, but then supplies the right ones."""
    frame = sys._getframe()
    while frame.f_back is not None and not is_rewritten(frame.f_code):
        frame = frame.f_back
    return is_users_frame(frame.f_code)


def _stopped(context: RecordingContext, stop: Callable[..., Any], a: object) -> Any:
    result = stop(a)
    _cut(context, [leaf for _, leaf in walk(a)])
    return result


def _cut(context: RecordingContext, values: Iterable[object]) -> None:
    cuts = context.state_of(_Notes).cuts
    tracers = map(as_plain, values)
    if current() is not context.trace:  # A solver's function is traced apart.
        cuts[context.place] = None
    elif (known := cuts.setdefault(context.place, [])) is not None:
        known += [b for x in tracers if isinstance(x, Array | Scalar) for b in float_buffers(x)]
