"""The prepared arguments' signature as plain data, and example values that have it again."""

import collections
from collections.abc import Iterator
from typing import Any

import numpy as np

from pyad.call.arguments.signature import ArgumentSpec
from pyad.support.pytree import Path, Step

_NUMBERS: dict[str, type] = {"float": float, "complex": complex}


def plain_signature(spec: ArgumentSpec) -> tuple[Any, ...]:
    name = spec.type.__name__
    inside = [(step.key, plain_signature(member)) for step, member in spec.members.items()]
    if spec.layout is not None:
        shape, dtype = spec.layout
        if spec.kind == "array":
            return "array", dtype.str if dtype.kind in "biufc" else dtype, shape
        if issubclass(spec.type, np.generic):
            return "number", dtype.str
        return "number", "complex" if dtype.kind == "c" else "float"
    if hasattr(spec.type, "_fields") and spec.kind == "tuple":
        fields = spec.type._fields
        return "namedtuple", name, [(fields[k], member) for k, member in inside]
    if spec.kind in ("tuple", "list"):
        return spec.kind, [member for _, member in inside]
    if spec.kind == "dict":
        return "dict", inside
    if spec.kind == "labelled":
        return "labelled", spec.example
    if spec.kind == "object":
        return "callable" if spec.is_callable else "object", name, inside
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
        case "labelled", example:
            return example
        case "other", name:
            return None if name == "NoneType" else type(name, (str,), {})()
    raise ValueError(f"{signature!r} is not a signature.")


def free_paths(spec: ArgumentSpec, path: Path = ()) -> Iterator[Path]:
    """The parts that a spec doesn't hold fixed."""
    if spec.kind == "free":
        yield path
    for step, member in spec.members.items():
        yield from free_paths(member, (*path, step))


def plain_path(path: Path) -> list[tuple[str, Any]]:
    return [(step.kind, step.key) for step in path]


def path_from(steps: list[tuple[Any, Any]]) -> Path:
    return tuple(Step(*step) for step in steps)
