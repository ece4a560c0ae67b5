"""The comment that opens an exported header or module."""

import reprlib
from types import FunctionType, ModuleType
from typing import Any, TypeAlias

import numpy as np

from pyad import _core
from pyad.call.plan.plans import Plan
from pyad.embedding.pointer_map import PointerMap, as_pointee
from pyad.options import format_bytes
from pyad.recording.sources import NO_PARENT, Accessor, GuardKind, SourceTable
from pyad.support.rule_table import EDITION

Notes: TypeAlias = list[list[str]]
"""Paragraphs, each a list of lines that are yet to be wrapped and made safe."""

_PLAIN = (bool, int, float, complex, str, bytes, np.generic, np.dtype, range, slice)


def library_notes(
    plan: Plan,
    pointers: PointerMap,
    program: _core.Program,
    args: tuple[Any, ...],
    cpu: str | None,
    tape_bytes: int,
) -> Notes:
    processor = f"{cpu} and later" if cpu else "processors like the one that it was exported on"
    notes = [
        [f"`{plan.spec.parameters.function}`, exported by pyad for {processor}."],
        [
            "A call gives a status, and writes nothing but the work array unless that is 0. "
            "It allocates nothing. Each thread needs a work array of its own, at any alignment."
        ],
    ]
    if tape_bytes:
        notes.append([f"Loops of run-time length have {format_bytes(tape_bytes)} for their tapes."])
    if frozen := _frozen(plan, pointers, args):
        notes.append(["Frozen at export:", *(f"  {line}" for line in frozen)])
    else:
        notes.append(["Frozen at export: only the code, the shapes and the dtypes."])
    warnings = {
        "  {}:{}: {}".format(*warning.place, warning.text.partition("\n")[0]): None
        for warning in program.possible_warnings
    }
    if warnings:
        notes.append(["At some points Python would warn, but the library can't:", *warnings])
    return notes


def _frozen(plan: Plan, pointers: PointerMap, args: tuple[Any, ...]) -> list[str]:
    recording, label = plan.recording, plan.variant.label
    sources, found = recording.sources, {}
    for path, leaf in pointers.slots:
        if as_pointee(leaf) is None:
            found[plan.spec.parameters.spell(path)] = _brief(leaf)
    for ports in (recording.arrays, recording.scalars):
        for port in ports:
            if pointers.inputs[port.input].slot is None and _is_users(sources, port.source, args):
                found[label(port.source)] = _brief(sources.fetch(port.source, args))
    passed = {plan.spec.parameters.spell(path) for path, _ in pointers.slots}
    for row, test, expected in sources.guards:
        is_value = test in (GuardKind.IS, GuardKind.EQUAL) and _is_plain(expected)
        if is_value and label(row) not in passed and _is_users(sources, row, args):
            found.setdefault(label(row), _brief(expected))
    return [f"{name} = {value}" for name, value in found.items()]


def _is_users(sources: SourceTable, row: int, args: tuple[Any, ...]) -> bool:
    """Whether the nearest module, class or function that holds a value is not pyad's or NumPy's."""
    while sources.entries[row].access is not Accessor.CELL:
        if (row := sources.entries[row].parent) == NO_PARENT:
            break
        holder = sources.fetch(row, args)
        if holder is EDITION:
            return False
        holder = vars(holder) if isinstance(holder, ModuleType) else holder
        if isinstance(holder, type | FunctionType):
            module = holder.__module__
        elif type(holder) is dict and "__spec__" in holder:
            module = holder.get("__name__", "")
        else:
            continue
        return str(module).partition(".")[0] not in ("pyad", "numpy")
    return True


def _is_plain(value: object) -> bool:
    if type(value) in (tuple, frozenset):
        return all(map(_is_plain, value))  # type: ignore[call-overload]
    return isinstance(value, _PLAIN)


def _brief(value: object) -> str:
    """No address, and no `repr` of the user's."""
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, np.number | np.bool_):
        return str(value)
    if value is None or _is_plain(value):
        return reprlib.repr(value)
    return f"<{type(value).__name__}>"
