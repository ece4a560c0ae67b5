"""The shapes, dtypes and container structure of the arguments: what a strict prep holds fixed."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pyad.options import is_integer
from pyad.support.pytree import Path, Step, follow, is_float, members, node_type, walk

_DEEPEST = 32


@dataclass
class ArgumentSpec:
    """An abstract value: a pytree's types, shapes and dtypes, without its contents."""

    kind: str
    """array, float, tuple, list, dict, object, labelled, other, or free (not held fixed)."""
    type: type
    text: str = ""
    layout: tuple[tuple[int, ...], np.dtype[Any]] | None = None
    members: dict[Step, "ArgumentSpec"] = field(default_factory=dict)
    example: Any = field(default=None, compare=False)
    """For a labelled object, one with its labels."""

    @property
    def is_callable(self) -> bool:
        return any("__call__" in vars(base) for base in self.type.__mro__)


class Difference(NamedTuple):
    """A place where a call's signature departs from the prepared one."""

    path: Path
    prepared: ArgumentSpec
    given: ArgumentSpec


def signature_of(value: object, selected: Sequence[Path] = ()) -> ArgumentSpec:
    """The signature of `value`.

    Objects may form a graph, so each container is described where it is first met and is free
    elsewhere, except in and on the way to the `selected` parts.
    """
    seen: set[int] = set()
    held = held_tables(value, selected)

    def visit(value: Any, path: Path, parents: tuple[int, ...]) -> ArgumentSpec:
        if isinstance(value, np.ndarray) or is_float(value):
            kind = "array" if isinstance(value, np.ndarray) else "float"
            layout = np.shape(value), np.asarray(value).dtype
            return ArgumentSpec(kind, type(value), describe(value), layout)
        node = node_type(type(value))
        inside = None if node and (path in held or not touches(path, selected)) else members(value)
        if inside is None:
            return ArgumentSpec("other", type(value), describe(value))
        is_repeat = id(value) in seen or len(path) > _DEEPEST
        if id(value) in parents or (is_repeat and not touches(path, selected)):
            return ArgumentSpec("free", type(value))
        if inside:
            seen.add(id(value))
        kind = next((t.__name__ for t in (tuple, list, dict) if isinstance(value, t)), "object")
        signatures = {step: visit(m, (*path, step), (*parents, id(value))) for step, m in inside}
        kind, example = ("labelled", node.skeleton(value)) if node else (kind, None)
        return ArgumentSpec(kind, type(value), describe(value), None, signatures, example)

    return visit(value, (), ())


def differences(
    prepared: ArgumentSpec, given: ArgumentSpec, path: Path = ()
) -> Iterator[Difference]:
    """The outermost places where `given` can't stand for `prepared`."""
    kinds = {prepared.kind, given.kind}
    if "free" in kinds or _interchangeable(prepared) and _interchangeable(given):
        if kinds == {"float"} and prepared.layout != given.layout:
            yield Difference(path, prepared, given)
    elif len(kinds) > 1 or prepared.layout != given.layout:
        yield Difference(path, prepared, given)
    elif prepared.members.keys() != given.members.keys():
        yield Difference(path, prepared, given)
    else:
        for step, member in prepared.members.items():
            yield from differences(member, given.members[step], (*path, step))


def _interchangeable(signature: ArgumentSpec) -> bool:
    """Numbers, strings, None, functions and stateless objects may replace one another."""
    if signature.kind == "object":
        return not signature.members or signature.is_callable
    return signature.kind in ("float", "other")


def describe(value: object) -> str:
    """A value's type and size, for messages."""
    kind = type(value).__name__
    if isinstance(value, np.ndarray):
        kind = "array" if type(value) is np.ndarray else kind
        text = f"{value.dtype} {kind} of shape {value.shape}"
    elif isinstance(value, tuple | list):
        text = f"{kind} of {len(value)}"
    elif not node_type(type(value)) and (inside := members(value)):
        names = [repr(step.key) for step, _ in inside[:12]] + ["..."] * (len(inside) > 12)
        text = f"{kind} with {', '.join(names)}"
    elif value is None:
        return "None"
    else:
        text = kind
    return ("an " if text[0] in "aeioAEIO" else "a ") + text


def ints_as_floats(
    prepared: ArgumentSpec, value: Any, path: Path = ()
) -> Iterator[tuple[Path, Any]]:
    """The path and the float of each int that stands where a float was prepared."""
    if prepared.kind == "float" and is_integer(value):
        yield path, prepared.type(value)
    for step, member in (prepared.members and members(value)) or ():
        if step in prepared.members:
            yield from ints_as_floats(prepared.members[step], member, (*path, step))


def held_tables(roots: object, parts: Sequence[Path]) -> set[Path]:
    """The tables that are attributes in `parts`, beside plain floats. They have no derivative.

    Such a table is a model's data more often than its parameters, and may go through any method.
    """
    held: set[Path] = set()
    for part in parts:
        with contextlib.suppress(LookupError, AttributeError, TypeError):
            floats = [path for path, leaf in walk(follow(roots, part)) if is_float(leaf)]
            in_tables = [path for path in floats if path and path[-1].kind == "part"]
            if len(in_tables) < len(floats):
                attributes = (p for p in in_tables if any(step.kind == "attribute" for step in p))
                held |= {(*part, *path[:-1]) for path in attributes}
    return held


def touches(path: Path, parts: Sequence[Path]) -> bool:
    """Whether `path` leads to one of `parts`, or lies inside one."""
    return any(path[: len(part)] == part[: len(path)] for part in parts)
