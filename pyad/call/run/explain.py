"""A prep in words: its `repr`, and what pyad made of `f`, by source line."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pyad import _core
from pyad.call.arguments.signature import ArgumentSpec
from pyad.call.plan.plans import plan_of
from pyad.call.plan.variant_cache import VariantCache
from pyad.call.run.engine import Engine
from pyad.options import Options, format_bytes
from pyad.params import Params
from pyad.recording.call_paths import unnumbered
from pyad.recording.recording import Recording, Unrolled
from pyad.support.report import Code, Place, Report, Table, with_short_paths
from pyad.tracing.routine_memory import LARGE_BYTES, RoutineMemory

MANY_TRIPS = 16
"""An unrolled loop with fewer, such as one over a few layers, is routine."""


def summary(variant_cache: VariantCache) -> str:
    """The signature, the selections, the backend and any other option that is not the default."""
    spec = variant_cache.spec
    parameters, options = spec.parameters, spec.options
    pairs = zip(parameters.names, variant_cache.signatures[0].members.values(), strict=True)
    arguments = ", ".join(f"{name}: {_brief(signature)}" for name, signature in pairs)
    details = [f"{parameters.function}({arguments})"]
    for title, selection in (("outputs", spec.outputs), ("wrt", spec.wrt)):
        if isinstance(selection, Params):
            details.append(f"{title}={selection!r}")
        elif selection.paths:
            names = ", ".join(map(parameters.spell, selection.paths))
            details.append(f"{title}=({names})" if selection.several else f"{title}={names}")
    details.append(options.backend)
    for name, default in vars(Options(options.backend)).items():
        if (value := getattr(options, name)) != default:
            details.append(f"{name}={format_bytes(value) if name == 'memory_limit' else value}")
    return ", ".join(details)


def _brief(signature: ArgumentSpec) -> str:
    if signature.kind == "array" and signature.layout is not None:
        return f"{signature.layout[1]}{list(signature.layout[0])}"
    return signature.type.__name__


def explain(engine: Engine, mode: int) -> Report:
    """The findings that matter come first, then the tables that they are drawn from."""
    name, variant_cache = engine.spec.parameters.function, engine.variant_cache
    if (variant := engine.current_variant) is None:
        notes = []
        if place := variant_cache.postponed_at:
            notes.append(f"Preparing runs no effect, and {_place(*place)} needs the result of one.")
        return Report(f"`{name}` will be recorded by the first call.", notes=notes)
    plan = plan_of(variant, mode)
    program, recording = plan.compiler.current(), variant.recording
    is_warming = plan.compiler.is_warming
    backend = "interpreted until compiling pays" if is_warming else engine.spec.options.backend
    heading = (
        f"`{name}`: {backend}, {format_bytes(program.arena_bytes)} of arena, "
        f"{variant_cache.recordings} recorded, {len(variant_cache.variants)} kept"
    )
    notes = [*_slow(program, recording), *_largest(program, variant.routine_memory)]
    if plan.batches.verdict:
        notes.append(plan.batches.verdict)
    if miss := variant_cache.last_miss:
        notes.append(f"Last miss: {_place(miss.file, miss.line)}: {miss.cause}")
    tables = [*_reverse_memory(program)] if plan.has_reverse else []
    tables += _other_memory(program, variant.routine_memory)
    tables.append(_kernels("Forward kernels", program, _core.FORWARD, recording))
    if plan.has_reverse:
        tables.append(_kernels("Reverse kernels", program, _core.REVERSE, recording))
    checks = ((_place(*check.place), check.cause) for check in recording.checks.values())
    in_python = ((_place(file, line), f"`{call}`") for call, file, line in program.python_calls)
    unrolled = [(_place(*loop.place), _why(loop)) for loop in _longest_first(recording)]
    tables += [
        _guards(recording),
        Table("Checks", ("place", "check"), _counted(checks), folded=True),
        Table("Runs in Python", ("place", "call"), _counted(in_python)),
        Table("Unrolled loops", ("place", "loop and cause"), unrolled),
    ]
    if serial := [(_place(*place), what) for place, what in recording.serial.items()]:
        tables.append(Table("Runs member by member", ("place", "what"), serial))
    return Report(heading, tables, notes)


def _slow(program: _core.Program, recording: Recording) -> Iterator[str]:
    if once := recording.uncacheable:
        yield f"Slow: every call records again, for {_place(*once.place)}: {once.cause}."
    loops = [loop for loop in _longest_first(recording) if _trips(loop) >= MANY_TRIPS]
    if loops:
        place, reason, trips = loops[0]
        yield (
            f"Slow to prepare: the loop at {_place(*place)} is unrolled"
            f"{f' for {trips:,} trips' if trips else ''}, "
            f"because {with_short_paths(reason)}."
            f"{_others(loops)}"
        )
    if calls := list(dict.fromkeys((c, _place(f, n)) for c, f, n in program.python_calls)):
        yield f"Slow if in a loop: `{calls[0][0]}` at {calls[0][1]} runs in Python.{_others(calls)}"


def _others(rows: Sequence[object]) -> str:
    return f" See below for {len(rows) - 1} more." if len(rows) > 1 else ""


def _trips(loop: Unrolled) -> int:
    """A loop whose trips are uncounted may well be long."""
    return MANY_TRIPS if loop.trips is None else loop.trips


def _longest_first(recording: Recording) -> list[Unrolled]:
    return sorted(recording.unrolled, key=_trips, reverse=True)


def _why(loop: Unrolled) -> str:
    source = _place(*loop.place).source.removesuffix(":")
    return with_short_paths(f"`{source}`: {loop.reason}" if source else loop.reason)


def memory_by_line(
    program: _core.Program, routines: RoutineMemory
) -> Counter[tuple[str, str, int]]:
    """Bytes by their use, file and line. Tapes that grow are left out."""
    sizes: Counter[tuple[str, str, int]] = Counter()
    for file, line, size, grows in program.saves:
        sizes["saved for the reverse pass", file, line] += 0 if grows else size
    for file, line, size in program.temporaries:  # Those of a line may share their memory.
        sizes["for an array", file, line] = max(size, sizes["for an array", file, line])
    for (what, file, line), size in routines.rows:
        sizes[f"for {what}", file, line] += size
    return sizes


def _largest(program: _core.Program, routines: RoutineMemory) -> Iterator[str]:
    for (what, file, line), size in memory_by_line(program, routines).most_common(1):
        if size >= LARGE_BYTES:
            where = f" at {_place(file, line)}" if file else ""
            yield f"Most memory: {format_bytes(size)} {what}{where}."


def _reverse_memory(program: _core.Program) -> Iterator[Table]:
    saves = (
        (format_bytes(size) + " a trip" * grows, *_with_source(file, line))
        for file, line, size, grows in sorted(program.saves, key=lambda row: (-row[3], -row[2]))
    )
    yield Table("Saved for the reverse pass", (">size", "place", "source"), _counted(saves))
    checkpoints = (
        (_place(file, line), count, f"every {trips} trips{_repeats(repeats)}")
        for file, line, trips, count, repeats in program.checkpoints
    )
    yield Table("Checkpoints", ("loop", ">kept", "segments"), _counted(checkpoints))


def _repeats(count: int | None) -> str:
    if count is None:
        return ""
    return ", run again " + ("once" if count == 1 else f"up to {count} times")


def _other_memory(program: _core.Program, routines: RoutineMemory) -> list[Table]:
    """The tables of large arrays and of routines, where there are any, the largest first."""
    temporaries = (
        (format_bytes(size), *_with_source(file, line))
        for file, line, size in sorted(program.temporaries, key=lambda row: -row[2])
        if size >= LARGE_BYTES
    )
    outside = (
        (format_bytes(size), _place(file, line), what)
        for (what, file, line), size in sorted(routines.rows, key=lambda row: -row[1])
        if size
    )
    tables = [
        Table("Large arrays in the arena", (">size", "place", "source"), _counted(temporaries)),
        Table("Outside the arena, about", (">size", "place", "for"), _counted(outside)),
    ]
    return [table for table in tables if table.rows]


def _kernels(title: str, program: _core.Program, entry: int, recording: Recording) -> Table:
    """A kernel that a transform has added, as to clear a sum, goes by the line that it serves."""
    kernels = [(domain, places) for sweep, domain, places in program.kernels if sweep == entry]
    lined = [places for _, places in kernels if places] or [[recording.sources.entries[0].place]]
    rows, passed = [], 0
    for domain, places in kernels:
        cells = _with_sources(places or lined[min(passed, len(lined) - 1)])
        passed += bool(places)
        size = " x ".join(map(str, domain)) or "scalar"
        rows.append((size, cells[0], cells[1] if places else "(clears or copies)"))
    return Table(title, (">points", "place", "source"), _counted(rows), folded=True)


def _guards(recording: Recording) -> Table:
    """A row for each line, since a long program has thousands."""
    labels: dict[Place, dict[str, None]] = {}
    for guard in recording.sources.guards:
        if (row := recording.sources.entries[guard.source]).label:
            labels.setdefault(_place(*row.place), {})[f"`{row.label}`"] = None
    rows = [(place, ", ".join(read)) for place, read in labels.items()]
    return Table("Guards", ("place", "read from Python"), rows, folded=True)


def _counted(rows: Iterable[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """Each distinct row once, with its count in its last cell."""
    return [
        (*cells, last if n == 1 else type(last)(f"{last}  ({n} times)"))
        for (*cells, last), n in Counter(rows).items()
    ]


def _place(file: str, line: int) -> Place:
    return Place(*unnumbered(file, line))


def _with_source(file: str, line: int) -> tuple[Place, Code]:
    place = _place(file, line)
    return place, place.source


def _with_sources(places: Iterable[tuple[str, int]]) -> tuple[Place, str]:
    """The first of a kernel's lines, with its text if it is alone, and otherwise the others."""
    first, *rest = sorted({_place(*place) for place in places})
    others = (str(place.line if place.file == first.file else place) for place in rest)
    return first, f"(fused with {', '.join(others)})" if rest else first.source
