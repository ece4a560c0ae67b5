"""The steps of `diagnose`."""

import contextlib
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any, Unpack

import numpy as np

from pyad.call.arguments.containers import replacing
from pyad.call.arguments.selection import RETURN, Default, Selector, place_of
from pyad.call.plan.plans import DERIVATIVE, plan_of
from pyad.call.plan.prep_spec import PrepSpec, unwrapped
from pyad.call.run.engine import Engine
from pyad.diagnosis import bypass
from pyad.diagnosis.accuracy import Accuracy, Comparison
from pyad.diagnosis.arguments import ints_in_wrt, only_returns
from pyad.diagnosis.blame import Blame, Suspects
from pyad.diagnosis.differences import Verdict
from pyad.diagnosis.plain_runs import PlainRuns, Steps, rewrapped
from pyad.diagnosis.problems import Diagnosis, Kind, Problem, last_quoted_line, refusal
from pyad.diagnosis.snapshot import FileBackups, Snapshot, silenced
from pyad.diagnosis.survey import Survey, SurveyedSpec
from pyad.errors import DerivativeWarning, MemoryLimitError, PyadError, UnsupportedError
from pyad.operators.pullbacks import PullbackPrep, derive_pullback
from pyad.options import OptionKeywords, documents_options
from pyad.params import Params
from pyad.recording.call_paths import unnumbered
from pyad.recording.sources import SourceLine
from pyad.support.report import Place, with_short_paths

_MOST_REFUSALS = 50
_GAP_OF_A_SOLVER = 0.25
"""Below this, not even a search is blamed if one of SciPy's solvers could be."""
_COMPILED_FROM_SECONDS = 0.2
"""Of a plain run. A shorter function is interpreted until compiling pays."""

_WAYS_OUT: dict[Kind, str] = {
    "unrolled": "That slows preparing, and more so the more trips there are. Remove the cause, "
    "with `pyad.substitute` if it is in code that you can't edit.",
    "recorded again": "Each such call is as slow as preparing. Keep the value in NumPy's or "
    "`math`'s operations. In a package, `pyad.substitute` a twin for one of the functions that "
    "lead here: one that only checks or formats its input can do nothing.",
    "runs in Python": "If `prep.profile` shows that this matters, remove it, or `pyad.substitute` "
    "a twin that pyad can follow.",
    "value": "Numba, a rule or a substitute may compute something else than the code that pyad "
    "follows, or `f` may use state that pyad can't see. If none does, this is a bug in pyad.",
}
_NOT_FINITE = (
    "It stops being finite here. Keep the operands inside the operation's domain, or mask them "
    "with `np.where`."
)


@documents_options
def diagnose(
    f: Callable[..., Any],
    /,
    *args: object,
    outputs: Selector | Default = Default.OUTPUTS,
    wrt: Selector | Params | None = None,
    **options: Unpack[OptionKeywords],
) -> Diagnosis:
    """Report all that stands between `f` and a right, fast derivative at `args`.

    It goes past a refusal by running that call on real values, and compares the result with plain
    runs and finite differences. `f` runs many times, and what it changes is put back after each.
    The keywords are those of `prepare_pullback`, but by default the output is the returned value
    whenever `f` returns floats and leaves its first argument alone.

    Returns
    -------
    str
        It displays as a table. Its `problems` are in order of execution, and each has a `kind`, a
        `file`, a `line`, a `message` and its `callers`.

    Examples
    --------
    >>> def cube_root(a):
    ...     low, high = 0.0, 10.0
    ...     while high - low > 1e-9:
    ...         middle = (low + high) / 2
    ...         low, high = (low, middle) if middle**3 > a else (middle, high)
    ...     return low
    >>> [problem.kind for problem in pyad.diagnose(cube_root, 8.0).problems]
    ['derivative']
    """
    spec = PrepSpec.of(derive_pullback, f, args, outputs, wrt, options)
    with contextlib.ExitStack() as stack:
        stack.enter_context(silenced())
        caught = stack.enter_context(warnings.catch_warnings(record=True))
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", DerivativeWarning)
        files = stack.enter_context(contextlib.closing(FileBackups()))
        spec, given = spec.explicit(args)
        params = tuple(spec.wrt) if isinstance(spec.wrt, Params) else ()
        snapshot = Snapshot.of_reach(f, (unwrapped(given), params))

        @contextlib.contextmanager
        def undone() -> Iterator[None]:
            with contextlib.ExitStack() as undo:
                undo.callback(files.restore)
                undo.callback(snapshot.restore)
                with files.watching():
                    yield

        if outputs is Default.OUTPUTS:
            if only_returns(spec, given, undone):
                outputs = RETURN
            elif len(args) == 1:
                outputs, wrt = 0, 0 if wrt is None else wrt
            spec, given = PrepSpec.of(derive_pullback, f, args, outputs, wrt, options).explicit(
                args
            )
        spec = replace(spec, guesses_outputs=False, is_one_shot=True)
        floats = ints_in_wrt(spec, given, undone)
        given = rewrapped(given, stack.enter_context(replacing(unwrapped(given), floats)))
        if floats:
            snapshot = Snapshot.of_reach(f, (unwrapped(given), params))
        with np.errstate(all="ignore"):
            examination = _Examination(
                PlainRuns(spec, given, snapshot, files), "backend" in options
            )
            examination.note_ints([spec.parameters.spell(path) for path in floats])
            examination.run()
        for warning in caught:
            place = Place(warning.filename, warning.lineno)
            examination.notes.append(f"DerivativeWarning at {place}: {warning.message}")
    return examination.report()


class _Examination:
    """The state of one diagnosis, once its arguments are settled."""

    def __init__(self, runs: PlainRuns, compiles: bool) -> None:
        self.runs, start = runs, perf_counter()
        self.accuracy = Accuracy(runs)
        compiles = compiles or perf_counter() - start > _COMPILED_FROM_SECONDS
        self.survey = Survey(bypass.Bypasses())
        self.spec = SurveyedSpec.like(replace(runs.spec, compiles_at_once=compiles), self.survey)
        self.engine = Engine(self.spec)
        self.top = place_of(runs.spec.f)
        self.problems: list[Problem] = []
        self.notes: list[str] = []

    def note_ints(self, names: Sequence[str]) -> None:
        for name in names:
            self._add(
                "int in wrt",
                self.top,
                f"`{name}` holds ints, which have no derivative. "
                "Pass floats, as the rest of this report does, or narrow `wrt`.",
            )

    def run(self) -> None:
        result = self._call_past_refusals()
        self._find_unrolled_loops()
        if result is not None:
            self._find_python_calls()
            self._check(*result)
            self._find_recordings()

    def report(self) -> Diagnosis:
        order = {place: k for k, place in enumerate(self.survey.callers)}

        def position(problem: Problem) -> float:
            if problem.place == self.top and problem.kind in ("int in wrt", "value", "derivative"):
                return -1 if problem.kind == "int in wrt" else np.inf
            return order.get(problem.place, len(order))

        problems = sorted(dict.fromkeys(self.problems), key=position)
        name, notes = self.spec.parameters.function, [*dict.fromkeys(self.notes)]
        return Diagnosis.of(name, problems, notes, self.survey.functions)

    def _add(self, kind: Kind, place: SourceLine, cause: str) -> None:
        message = with_short_paths(f"{cause}\n{_WAYS_OUT[kind]}" if kind in _WAYS_OUT else cause)
        self.problems.append(Problem(kind, *place, message, self.survey.callers.get(place, ())))

    def _call(self, steps: Steps) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The leaves of the value and of the pullback."""
        runs = self.runs
        seed = runs.outputs.holding(self.accuracy.weights)
        with runs.moved(steps) as args:
            value, cotangent = PullbackPrep(self.engine).value_and_pullback(*args, seed=seed)
            cotangents = runs.wrt.leaves_of(cotangent, "cotangent")
            return runs.leaves_of_value(value), [np.array(leaf) for leaf in cotangents]

    def _call_past_refusals(self) -> tuple[list[np.ndarray], list[np.ndarray]] | None:
        for _ in range(_MOST_REFUSALS):
            try:
                return self._call({})
            except PyadError as error:
                problem = refusal(error)
                if not (problem or isinstance(error, UnsupportedError | MemoryLimitError)):
                    raise
                problem = problem or Problem("refused", *self.top, str(error))
                callers = problem.callers or self.survey.callers.get(problem.place, ())
                if not any(known[:4] == problem[:4] for known in self.problems):
                    self.problems.append(problem._replace(callers=callers))
                if not self.survey.bypasses.allow(error, (*callers, problem.place)):
                    break
            self.engine = Engine(self.spec)  # This one has learnt to unroll up to the refusal.
        last = Place(*self.problems[-1].place)
        self.notes.append(f"Nothing after the refusal at {last} could be examined.")
        return None

    def _find_unrolled_loops(self) -> None:
        for place, reason, trips in self.survey.long_unrolled_loops():
            count = f" for {trips:,} trips" if trips else ""
            self._add("unrolled", place, f"This loop is unrolled{count}, because {reason}.")

    def _find_python_calls(self) -> None:
        assert self.engine.latest is not None
        program = plan_of(self.engine.latest, DERIVATIVE).compiler.current()
        names: dict[SourceLine, dict[str, None]] = {}
        for name, file, line in program.python_calls:
            if name != bypass.NAME:
                names.setdefault(unnumbered(file, line), {})[f"`{name}`"] = None
        for place, calls in names.items():
            when = "on each trip of a loop" if place in self.survey.repeated else "in each call"
            self._add("runs in Python", place, f"Python runs {', '.join(calls)} {when}.")

    def _find_recordings(self) -> None:
        """A recording for one other point may be a branch. One for each of two is a pattern."""
        cache, everything = self.engine.variant_cache, range(len(self.runs.inputs))
        assert self.engine.latest is not None
        if self.spec.options.backend == "dynamic":
            return
        if once := self.engine.latest.recording.uncacheable:
            if not self.survey.bypasses.explains(once.cause):
                self._add("recorded again", once.place, f"Every call records again: {once.cause}.")
            return
        for _ in range(2):
            before, direction = cache.recordings, self.accuracy.direction(everything)
            with contextlib.suppress(Exception):  # `f` may reject the point.
                self._call({k: 1e-4 * step for k, step in direction.items()})
            if cache.recordings == before:
                return
        if (miss := cache.last_miss) and not self.survey.bypasses.explains(miss.cause):
            cause = f"A call with other values records again: {miss.cause}."
            self._add("recorded again", SourceLine(miss.file, miss.line), cause)

    def _check(self, values: list[np.ndarray], cotangents: list[np.ndarray]) -> None:
        accuracy, context = self.accuracy, self.survey.context
        assert context is not None
        for dtype in context.trace.activity.dtypes():  # `f` may round more than its outputs show.
            self.runs.epsilon = max(self.runs.epsilon, float(np.finfo(dtype).eps))
        if not all(accuracy.is_repeatable):
            self.notes.append("Not checked: outputs that differ from one plain run to the next.")
            if not any(accuracy.is_repeatable):
                return
        if difference := accuracy.wrong_value(values):
            if self.survey.bypasses:  # A call on real values can't change the objects of `f`.
                self.notes.append("The value and the derivative can't be checked past a refusal.")
            else:
                self._add("value", self.top, difference)
            return
        assert self.engine.latest is not None
        cuts = self.survey.cuts(self.engine.latest.recording.wrt)
        for place in filter(None, dict.fromkeys(cuts)):
            names = self._names([k for k, cut in enumerate(cuts) if cut == place])
            self.notes.append(f"Not checked: the derivative for {names}, cut at {Place(*place)}.")
        found = list(accuracy.comparisons(cotangents, [k for k, x in enumerate(cuts) if not x]))

        def having(verdict: Verdict) -> str:
            return self._names([k for c in found if c.finding.verdict is verdict for k in c.inputs])

        right = having(Verdict.AGREES)
        also = f", and the derivative for {right} agrees with finite differences" if right else ""
        self.notes.insert(0, f"The value is that of a plain run{also}.")
        if names := having(Verdict.UNSETTLED):
            self.notes.append(
                f"Not checked: the derivative for {names}. Finite differences don't settle there, "
                "as at a kink, with noise or in chaos."
            )
        self._blame([comparison for comparison in found if comparison.finding.is_wrong])

    def _blame(self, wrong: list[Comparison]) -> None:
        """One problem for each line that is blamed."""
        suspects, by_blame = Suspects(self.runs, self.survey), defaultdict(list)
        for one in wrong:
            if not np.isfinite(one.slope):
                by_blame[self._origin_of_nan()].append(one)
                continue
            # pyad differentiates a solver's exact solution, and differences see that of its steps.
            solver = next(iter(self.survey.solvers), None)
            is_near = solver and one.relative_gap < _GAP_OF_A_SOLVER
            blame = None if is_near else suspects.blame(one.direction, one.finding.steps)
            if blame and (blame.is_search or not solver):
                by_blame[blame].append(one)
            else:
                self.notes.append(
                    f"Not checked: the derivative for {self._names(one.inputs)}. It is "
                    f"{one.relative_gap:.1%} from finite differences, which have the error of "
                    f"`{solver}`. Tighten that solver's tolerance, and ask again."
                )
        for (place, advice, _), (first, *others) in by_blame.items():
            names = self._names([k for one in (first, *others) for k in one.inputs])
            cause = (
                f"The derivative for {names} is wrong: in a random direction it is "
                f"{first.slope:.4g}, but finite differences give {first.finding.estimate:.4g}."
            )
            if first.finding.verdict is Verdict.JUMPS:
                cause += " The outputs move by small jumps, and it is the slope between them."
            self._add("derivative", place, f"{cause}\n{advice}")

    def _origin_of_nan(self) -> Blame:
        engine, options = self.engine, replace(self.spec.options, check_finite=True)
        self.engine = Engine(replace(self.spec, options=options))
        try:
            self._call({})
        except FloatingPointError as error:
            if place := last_quoted_line(str(error)):
                return Blame(place, _NOT_FINITE)
        finally:
            self.engine = engine
        return Blame(self.top, "`check_finite=True` looks for the origin of a NaN.")

    def _names(self, inputs: Sequence[int]) -> str:
        names = [f"`{self.runs.name_of_input(k)}`" for k in sorted(inputs)]
        return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if names[6:] else "")
