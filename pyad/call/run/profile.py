"""`prep.profile`: the time and the memory of one call, by source line."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from pyad import _core, jit
from pyad.call._fast import Runner
from pyad.call.arguments.selection import place_of
from pyad.call.plan.plans import Plan
from pyad.call.plan.variant_cache import Failure
from pyad.call.run.engine import Attempt, Engine
from pyad.call.run.explain import memory_by_line
from pyad.call.run.matrices import JacobianBuilder
from pyad.options import default_memory_limit, format_bytes, suggestion
from pyad.recording.call_paths import unnumbered
from pyad.recording.sources import SourceLine
from pyad.support.report import Place, Report, Share, Table

_REPEATED_BELOW_SECONDS = 2.0
_LEAST_SHARE, _LEAST_BYTES = 0.01, 10_000
"""Of the time or of the memory, for a line to be shown."""


class Row(NamedTuple):
    """One source line of a profile."""

    file: str
    line: int
    forward_seconds: float
    reverse_seconds: float
    recomputed_seconds: float
    """Of running it again from a checkpoint. They are not among `reverse_seconds`."""
    bytes: int
    """What it saves for the reverse sweep, its largest array, and what its routines take."""

    @property
    def seconds(self) -> float:
        return self.forward_seconds + self.reverse_seconds + self.recomputed_seconds


class Profile(Report):
    """The report of `prep.profile`. `rows` has every line, the slowest first."""

    rows: list[Row]

    @classmethod
    def of(cls, name: str, rows: list[Row], arena_bytes: int, notes: Sequence[str]) -> Self:
        total, most_bytes = sum(row.seconds for row in rows), max(row.bytes for row in rows)
        sweeps = {
            sweep: [getattr(row, f"{sweep}_seconds") for row in rows]
            for sweep in ("forward", "reverse", "recomputed")
        }
        sweeps = {sweep: times for sweep, times in sweeps.items() if any(times)}
        cells = [
            (
                Share(row.seconds / total if total else 0),
                *(_duration(times[k]) for times in sweeps.values()),
                format_bytes(row.bytes) if row.bytes else "-",
                Place(row.file, row.line),
                Place(row.file, row.line).source,
            )
            for k, row in enumerate(rows)
            if row.seconds >= _LEAST_SHARE * total
            or row.bytes > max(_LEAST_SHARE * most_bytes, _LEAST_BYTES)
        ]
        columns = ">time", *(f">{sweep}" for sweep in sweeps), ">memory", "place", "source"
        parts = ", ".join(f"{sweep} {_duration(sum(times))}" for sweep, times in sweeps.items())
        heading = f"`{name}`: {_duration(total)} ({parts}), {format_bytes(arena_bytes)} of arena"
        title = "Lines" if len(cells) == len(rows) else "Lines with 1% or more"
        report = cls(heading, [Table(title, columns, cells)], notes)
        report.rows = rows
        return report


def _sweeps_for(keywords: dict[str, Any], *, builds_matrix: bool) -> Attempt:
    """The sweeps of a call with these keywords."""

    def attempt(runner: Runner) -> Failure | None:
        plan = runner.plan
        name = "" if builds_matrix else plan.direction_name
        known = {"out", "args_to_zero", *([name, f"{name}s"] if name else [])}
        for unknown in keywords.keys() - known:
            raise TypeError(f"This prep's calls take no `{unknown}`.{suggestion(unknown, known)}")
        if builds_matrix:
            return JacobianBuilder(plan).attempt(runner, may_stop=False)
        directions = [keywords.get(name)]
        if keywords.get(f"{name}s") is not None:
            directions = keywords[f"{name}s"]
        elif plan.directions is not None and name not in keywords:
            ones = [np.ones_like(leaf.zeros()) for leaf in plan.directions.leaves]
            directions = [plan.directions.holding(ones)]
        return runner.attempt(tuple(directions), (None,) * len(directions), None)

    return attempt


def profile(
    engine: Engine,
    mode: int,
    args: tuple[Any, ...],
    keywords: dict[str, Any],
    *,
    builds_matrix: bool,
) -> Profile:
    """Make a call with timers in its program, and commit nothing."""
    several = {k: list(keywords[k]) for k in ("seeds", "tangents") if keywords.get(k) is not None}
    attempt = _sweeps_for(keywords | several, builds_matrix=builds_matrix)
    count = max(map(len, several.values()), default=1)
    found: list[Profile] = []

    def timed(runner: Runner) -> Failure | None:
        plan = runner.plan
        plan.variant.is_hot = True
        program = plan.compiler.current()
        function, timers = program.function.timed(plan.function)
        twin = Runner(plan, jit.program_for(function, program.is_fused, plan.spec.threads), None)
        twin.binding.load(runner.binding.input_arrays())
        twin.journal = runner.journal
        failure, times = attempt(twin), timers.take_seconds()
        # A first run also pays for the pages of its arena, as no steady call does.
        is_brief = sum(seconds for *_, seconds in times) < _REPEATED_BELOW_SECONDS
        if failure is None and is_brief and not program.python_calls:
            failure, times = attempt(twin), timers.take_seconds()
        if failure is None:
            notes = _advice(plan, program)
            rows = _rows(plan, program, twin.arena, times)
            found.append(Profile.of(plan.spec.parameters.function, rows, twin.bytes, notes))
        return failure

    if 2 * engine.workspace.bytes > (engine.spec.options.memory_limit or default_memory_limit()):
        engine.recover()  # The timed program needs the room.
    engine.search(mode, args + engine.last_arguments, timed, count=count).release()
    return found[0]


def _rows(
    plan: Plan, program: _core.Program, arena: _core.Arena, times: list[tuple[str, int, int, float]]
) -> list[Row]:
    def place(file: str, line: int) -> SourceLine:
        """What a transform has added, as to copy a result, goes to the function's first line."""
        return unnumbered(file, line) if file else place_of(plan.spec.f)

    seconds: defaultdict[SourceLine, list[float]] = defaultdict(lambda: [0.0, 0.0, 0.0])
    for file, line, sweep, time in times:
        seconds[place(file, line)][sweep] += time
    sizes = Counter[SourceLine]()
    for (_, file, line), size in memory_by_line(program, plan.variant.routine_memory).items():
        sizes[place(file, line)] += size
    growing = [(file, line, size) for file, line, size, grows in program.saves if grows]
    trips = arena.tape_bytes / (sum(size for *_, size in growing) or 1)
    for file, line, size in growing:
        sizes[place(file, line)] += round(trips * size)
    places = dict.fromkeys([*seconds, *sizes] or [place("", 0)])
    rows = [Row(*at, seconds[at][0], seconds[at][1], seconds[at][2], sizes[at]) for at in places]
    return sorted(rows, key=lambda row: -row.seconds)


def _advice(plan: Plan, program: _core.Program) -> list[str]:
    notes = []
    if plan.recording.uncacheable:
        notes.append("Every call also records again, which is not counted: see `explain()`.")
    if calls := sorted({f"`{name}`" for name, *_ in program.python_calls}):
        notes.append(f"Runs in Python: {', '.join(calls)}.")
    if not program.is_fused:
        notes.append("These are the interpreter's times.")
    return notes


def _duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("us", 1e-6), ("ns", 1e-9)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.{3 if seconds < 999 else 6}g} {unit}"
    return "-"
