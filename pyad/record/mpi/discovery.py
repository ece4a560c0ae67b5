"""The communicators of a function that failed, perhaps before it had used them.

Other ranks may be waiting for it on any of those, so they are found from its code alone.
"""

import itertools
import re
import sys
import types
from typing import Any

from pyad.record import catalog
from pyad.record.reach import codes_in, held_by
from pyad.structure import members
from pyad.wrappers import unwrap

_MOST_OBJECTS, _MOST_ITEMS = 20_000, 100
_COMMUNICATION = re.compile(
    r"(i|p)?(neighbor_)?(all|ex|m|b|r|s)?"
    r"(send|recv|sendrecv|probe|barrier|bcast|gather|scatter|toall|reduce|scan)(v|w|_.*)?",
    re.IGNORECASE,
)
_ALSO_NUMPYS = {"reduce", "scatter"}


def is_communication(name: str) -> bool:
    """Whether a communicator's method of this name sends or receives."""
    return bool(_COMMUNICATION.fullmatch(name))


def communicators(*roots: Any) -> list[Any]:
    """Those that `roots` lead to by the names in the user's code, if that code communicates."""
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not mpi.Is_initialized() or mpi.Is_finalized():
        return []
    names = {"__call__", "__init__"}
    seen: dict[int, Any] = {}
    namespaces: list[Any] = [vars(mpi)]
    pending = list(map(unwrap, roots))
    while pending and len(seen) < _MOST_OBJECTS:
        while pending and len(seen) < _MOST_OBJECTS:
            if id(value := pending.pop()) not in seen:
                seen[id(value)] = value
                pending += _parts(value, names, namespaces)
        named = (space[name] for space in namespaces for name in names & space.keys())
        pending += [value for value in named if id(value) not in seen]
    if not any(
        is_communication(name) and hasattr(mpi.Intracomm, name) for name in names - _ALSO_NUMPYS
    ):
        return []
    return [value for value in seen.values() if issubclass(type(value), mpi.Intracomm) and value]


def _parts(value: Any, names: set[str], namespaces: list[Any]) -> list[Any]:
    """What `value` holds. What it holds by name goes to `namespaces` instead."""
    kind = type(value)
    if kind is types.FunctionType and catalog.is_users_code(value.__code__, value.__globals__):
        names.update(name for code in codes_in(value.__code__) for name in code.co_names)
        namespaces.append(value.__globals__)
    if (held := held_by(value)) is not None:
        return held
    if kind is property:
        return [value.fget]
    if kind is staticmethod or kind is classmethod:
        return [value.__func__]
    if issubclass(kind, types.ModuleType):
        namespaces += [vars(value)] * catalog.is_users_module(value)
    elif issubclass(kind, type):
        namespaces += [vars(base) for base in value.__mro__ if catalog.is_users_class(base)]
    elif issubclass(kind, tuple | list | dict):
        return list(itertools.islice(value.values() if kind is dict else value, _MOST_ITEMS))
    elif catalog.is_record(value):
        namespaces.append({step.key: member for step, member in members(value) or ()})
        return [kind]
    return []
