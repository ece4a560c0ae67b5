"""A prep in words: its `repr`, and what pyad made of `f`, by source line."""

import linecache
from collections import Counter
from collections.abc import Iterable

from pyad import _core
from pyad.call.arguments.signature import ArgumentSpec
from pyad.call.plan.plans import plan_of
from pyad.call.plan.variant_cache import VariantCache
from pyad.call.run.engine import Engine
from pyad.options import Options, format_bytes
from pyad.params import Params
from pyad.tracing.routine_memory import LARGE_BYTES, RoutineMemory

_LONGEST_SECTION = 40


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


def explain(engine: Engine, mode: int) -> str:
    name = engine.spec.parameters.function
    variant_cache = engine.variant_cache
    if (variant := engine.current_variant) is None:
        return f"`{name}` will be recorded by the first call."
    plan = plan_of(variant, mode)
    program, recording = plan.compiler.current(), variant.recording
    is_warming = plan.compiler.is_warming
    backend = "interpreted until compiling pays" if is_warming else engine.spec.options.backend
    lines = [
        f"`{name}`: {backend}, "
        f"{format_bytes(program.arena_bytes)} of arena, "
        f"{variant_cache.recordings} recorded, {len(variant_cache.variants)} kept"
    ]
    if variant_cache.last_miss:
        lines.append(f"Last miss: {variant_cache.last_miss}")
    for entry, title in ((_core.FORWARD, "Forward kernels"), (_core.REVERSE, "Reverse kernels")):
        kernels = (
            f"{' x '.join(map(str, domain)) or 'scalar'} at {_places(places)}"
            for sweep, domain, places in program.kernels
            if sweep == entry
        )
        if entry == _core.FORWARD or plan.has_reverse:
            lines += _section(title, kernels)
    if plan.has_reverse:
        saves = (
            f"{format_bytes(size)}{' for each trip' * grows} at {_places([(file, line)])}"
            for file, line, size, grows in program.saves
        )
        checkpoints = (
            f"{count} kept{_repeats(repeats)}, for every {trips} trips of {_places([(file, line)])}"
            for file, line, trips, count, repeats in program.checkpoints
        )
        lines += _section("Saved for the reverse pass", saves)
        lines += _section("Checkpoints", checkpoints)
    lines += _memory(program, variant.routine_memory)
    rows = [recording.sources.entries[guard.source] for guard in recording.sources.guards]
    guarded = dict.fromkeys((row.label, row.place) for row in rows if row.label)
    lines += _section("Guards", (f"`{label}` at {place}" for label, place in guarded))
    checks = recording.checks.values()
    lines += _section("Checks", (f"{check.cause} at {_places([check.place])}" for check in checks))
    in_python = (
        f"`{call}` at {_places([(file, line)])}" for call, file, line in program.python_calls
    )
    lines += _section("Runs in Python", in_python)
    unrolled = (f"{_places([loop.place])}: {loop.reason}" for loop in recording.unrolled)
    return "\n".join(lines + _section("Unrolled loops", unrolled))


def _memory(program: _core.Program, routines: RoutineMemory) -> list[str]:
    """The sections on large arrays and on routines, where there are any, the largest first."""
    temporaries = [
        f"{format_bytes(size)} at {_places([(file, line)])}"
        for file, line, size in sorted(program.temporaries, key=lambda row: -row[2])
        if size >= LARGE_BYTES
    ]
    outside = [
        f"{format_bytes(size)} for {what}" + (f" at {_places([(file, line)])}" if file else "")
        for (what, file, line), size in sorted(routines.rows, key=lambda row: -row[1])
        if size
    ]
    sections = {"Large arrays in the arena": temporaries, "Outside the arena, about": outside}
    return [line for title, rows in sections.items() if rows for line in _section(title, rows)]


def _repeats(count: int | None) -> str:
    if count is None:
        return ""
    return " and run again " + ("once" if count == 1 else f"up to {count} times")


def _section(title: str, entries: Iterable[str]) -> list[str]:
    counts = Counter(entries)
    if not counts:
        return [f"{title}: none"]
    lines = [f"  {entry}" + f"  ({n} times)" * (n > 1) for entry, n in counts.items()]
    hidden = len(lines) - _LONGEST_SECTION
    return [f"{title}:", *lines[:_LONGEST_SECTION]] + [f"  and {hidden} more"] * (hidden > 0)


def _places(places: Iterable[tuple[str, int]]) -> str:
    """Lines grouped by file. A single one comes with its text."""
    by_file: dict[str, list[int]] = {}
    for file, line in sorted(set(places)):
        by_file.setdefault(file, []).append(line)
    text = "; ".join(f"{file}:{','.join(map(str, lines))}" for file, lines in by_file.items())
    if [len(lines) for lines in by_file.values()] == [1]:
        ((file, (line,)),) = by_file.items()
        text += f"  {linecache.getline(file, line).strip()}".rstrip()
    return text
