"""The form of the prepared arguments as plain data, and values that have that form again."""

import collections
from collections.abc import Iterator
from typing import Any

import numpy as np

from pyad.call.arguments.signature import ArgumentSpec
from pyad.support.pytree import Path, Step

_NUMBERS: dict[str, type] = {"float": float, "complex": complex}


def signature_of(form: ArgumentSpec) -> tuple[Any, ...]:
    name = form.type.__name__
    inside = [(step.key, signature_of(member)) for step, member in form.members.items()]
    if form.layout is not None:
        shape, dtype = form.layout
        if form.kind == "array":
            return "array", dtype.str if dtype.kind in "biufc" else dtype, shape
        if issubclass(form.type, np.generic):
            return "number", dtype.str
        return "number", "complex" if dtype.kind == "c" else "float"
    if hasattr(form.type, "_fields") and form.kind == "tuple":
        fields = form.type._fields
        return "namedtuple", name, [(fields[k], member) for k, member in inside]
    if form.kind in ("tuple", "list"):
        return form.kind, [member for _, member in inside]
    if form.kind == "dict":
        return "dict", inside
    if form.kind == "object":
        return "callable" if form.is_callable else "object", name, inside
    return "other", name


def example_of(signature: tuple[Any, ...]) -> Any:
    """A value with this signature. It holds no memory, and its classes are stand-ins."""
    match signature:
        case "array", dtype, shape:
            return np.broadcast_to(np.zeros((), dtype), shape)
        case "number", name:
            return (_NUMBERS.get(name) or np.dtype(name).type)()
        case ("tuple" | "list") as kind, members:
            return (tuple if kind == "tuple" else list)(map(example_of, members))
        case "dict", pairs:
            return {key: example_of(member) for key, member in pairs}
        case "namedtuple", name, pairs:
            fields = example_of(("dict", pairs))
            named = collections.namedtuple("named", fields, rename=True)  # type: ignore[misc]
            named.__name__ = name
            return named(*fields.values())
        case ("object" | "callable") as kind, name, pairs:
            methods = {"__call__": None} if kind == "callable" else {}
            value = type(name, (), {"__module__": "signature", **methods})()
            vars(value).update(example_of(("dict", pairs)))
            return value
        case "other", name:
            return None if name == "NoneType" else type(name, (str,), {})()
    raise ValueError(f"{signature!r} is not a signature.")


def free_paths(form: ArgumentSpec, path: Path = ()) -> Iterator[Path]:
    """The parts that a form doesn't hold fixed."""
    if form.kind == "free":
        yield path
    for step, member in form.members.items():
        yield from free_paths(member, (*path, step))


def plain_path(path: Path) -> list[tuple[str, Any]]:
    return [(step.kind, step.key) for step in path]


def path_from(steps: list[tuple[Any, Any]]) -> Path:
    return tuple(Step(*step) for step in steps)
