"""Nested arguments: which values are containers, and the paths to their leaves."""

import dataclasses
import enum
import functools
import types
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from pyad.support.ownership import is_users_class


class Step(NamedTuple):
    """The way from a container to one member."""

    kind: Literal["item", "attribute"]
    key: Any

    def __str__(self) -> str:
        return f"[{self.key!r}]" if self.kind == "item" else f".{self.key}"

    def take(self, container: Any) -> Any:
        """The member as it is stored: no `__getattr__` or `__getattribute__` of the user's runs."""
        if self.kind == "item":
            return container[self.key]
        return object.__getattribute__(container, self.key)


Path: TypeAlias = tuple[Step, ...]


def is_float(leaf: Any) -> bool:
    """Whether `leaf` is floating-point data, real or complex, and so has a cotangent."""
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.dtype.kind in "fc"
    return isinstance(leaf, float | complex)


def is_namespace(kind: type) -> bool:
    """Whether `kind` is one of Python's own classes that only hold attributes."""
    return kind is types.SimpleNamespace or (
        (kind.__module__, kind.__name__) == ("argparse", "Namespace")
    )


def members(value: Any) -> list[tuple[Step, Any]] | None:
    """The members of a container, in order; None for a leaf.

    Containers are tuples, lists, dicts, dataclasses, namespaces and the user's own objects.
    A library's objects (a logger, a generator, a file) are leaves.
    """
    if isinstance(value, tuple | list):
        return [(Step("item", k), member) for k, member in enumerate(value)]
    if isinstance(value, dict):
        return [(Step("item", key), member) for key, member in value.items()]
    kind: type = type(value)
    slots = slots_of(kind)
    if slots is None:
        return None
    found = []
    for name in (*slots, *getattr(value, "__dict__", ())):
        step = Step("attribute", name)
        try:
            found.append((step, step.take(value)))
        except AttributeError:  # a slot that is not set
            continue
    return found


def walk(value: Any, path: Path = (), _open: tuple[int, ...] = ()) -> Iterator[tuple[Path, Any]]:
    """Each leaf under `value`, with its path. A reference back to a parent counts as a leaf."""
    inside = None if id(value) in _open else members(value)
    if inside is None:
        yield path, value
        return
    for step, member in inside:
        yield from walk(member, (*path, step), (*_open, id(value)))


def follow(value: Any, path: Path) -> Any:
    """The member of `value` at `path`."""
    for step in path:
        value = step.take(value)
    return value


def spell(root: str, path: Path) -> str:
    """A path as Python source, for messages."""
    return root + "".join(map(str, path))


@functools.lru_cache(maxsize=1024)
def slots_of(kind: type) -> tuple[str, ...] | None:
    """The slots of a class whose instances are containers, else None."""
    if is_namespace(kind):
        return ()
    if issubclass(kind, type | enum.Enum | np.ndarray | np.generic | float | int | str | bytes):
        return None
    is_open = is_users_class(kind) or dataclasses.is_dataclass(kind)
    if not is_open or kind.__module__.partition(".")[0] == "pyad":
        return None
    slots = tuple(
        name
        for base in reversed(kind.__mro__)
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType)
    )
    return slots if slots or kind.__dictoffset__ or hasattr(kind, "__slots__") else None
