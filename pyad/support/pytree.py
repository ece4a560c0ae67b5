"""Pytrees: which values are containers, and how to take one apart and put it together.

`children` and `rebuild` know the kinds of container, and the rest is written with them. What has
paths (`members`, `walk`, `map_with_paths`) is for the arguments of `f`, and goes into objects.
`nodes`, `leaves` and `map_leaves` are for what a library takes and gives, and stop at objects.
"""

import copy
import dataclasses
import enum
import functools
import types
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from pyad.support import plugins
from pyad.support.ownership import builtin_base, is_users_class


class Step(NamedTuple):
    """The way from a container to one member."""

    kind: Literal["item", "attribute", "part"]
    key: Any

    def __str__(self) -> str:
        if self.kind == "part":
            return f"<{self.key!r}>"
        return f"[{self.key!r}]" if self.kind == "item" else f".{self.key}"

    def take(self, container: Any) -> Any:
        """The member as it is stored: no `__getattr__` or `__getattribute__` of the user's runs."""
        if self.kind == "item":
            return container[self.key]
        if self.kind == "part":
            return self.key(container)
        return object.__getattribute__(container, self.key)

    def put(self, container: object, member: object) -> None:
        """Replace the member: no `__setitem__` or `__setattr__` of the user's runs."""
        if self.kind == "item":
            builtin_base(type(container)).__setitem__(container, self.key, member)
        elif self.kind == "part":
            NODE_TYPES[type(container)].put(container, self.key.number, member)
        else:
            object.__setattr__(container, self.key, member)


Path: TypeAlias = tuple[Step, ...]


@dataclasses.dataclass(frozen=True)
class Part:
    """The key of one array in a library's object, such as a table's column. A call gets it."""

    number: int

    def __call__(self, container: object) -> Any:
        found = NODE_TYPES.get(type(container))
        return found and found.get(container, self.number)

    def __repr__(self) -> str:
        return f"part {self.number}"


class NodeType:
    """A library's class whose instances are containers of arrays, under labels of their own."""

    def children(self, value: Any) -> Iterable[tuple[Part, Any]]:
        """Its arrays of floats."""
        raise NotImplementedError

    def get(self, value: Any, k: int) -> Any:
        raise NotImplementedError

    def put(self, value: Any, k: int, member: object) -> None:
        raise NotImplementedError

    def blank(self, value: Any) -> Any:
        """A copy in which parts can be put."""
        raise NotImplementedError

    def skeleton(self, value: Any) -> Any:
        """A copy that no later change reaches, with no memory for its numbers."""
        raise NotImplementedError

    def labels(self, value: Any) -> Hashable:
        """A value that is equal for objects with the same labels."""
        raise NotImplementedError

    def derivative(self, value: Any, arrays: Mapping[int, Any]) -> Any:
        """An object with the labels of `value`, and with these parts alone."""
        raise NotImplementedError

    def fits(self, given: Any, like: Any) -> bool:
        """Whether the numbers in `given` belong to the same labels as those in `like`."""
        raise NotImplementedError


NODE_TYPES: dict[type, NodeType] = {}
"""By an exact class. Plug-ins add to it."""


def node_type(kind: type) -> NodeType | None:
    """The entry of `NODE_TYPES` for `kind`, once its plug-in is loaded."""
    plugins.load_for(kind)
    return NODE_TYPES.get(kind)


def is_float(leaf: object) -> bool:
    """Whether `leaf` is floating-point data, real or complex, and so has a cotangent."""
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.dtype.kind in "fc"
    return isinstance(leaf, float | complex)


def is_namespace(kind: type) -> bool:
    """Whether `kind` is one of Python's own classes that only hold attributes."""
    return kind is types.SimpleNamespace or (
        (kind.__module__, kind.__name__) == ("argparse", "Namespace")
    )


def is_struct_sequence(value: object) -> bool:
    """Whether it is a named tuple that is written in C, such as a `struct_time`. It is a leaf."""
    return isinstance(value, tuple) and hasattr(type(value), "n_sequence_fields")


def children(value: object, *, objects: bool = False) -> Iterable[tuple[Any, Any]] | None:
    """The keys and members of a container, in order; None for a leaf.

    Tuples, lists and dicts are containers. With `objects`, so are dataclasses, namespaces and the
    user's own objects, but of a library's (a logger, a file) only `NODE_TYPES`. Without, so are
    slices and deques, in which `f` may put tracers but whose members no path can name.
    """
    if isinstance(value, (tuple, list)):
        return None if is_struct_sequence(value) else enumerate(value)
    if isinstance(value, dict):
        return value.items()
    if objects:
        node = node_type(type(value))
        return list(node.children(value)) if node else stored_attributes(value)
    if isinstance(value, slice):
        return enumerate((value.start, value.stop, value.step))
    return enumerate(value) if isinstance(value, deque) else None


def rebuild(container: object, pairs: Iterable[tuple[Any, object]]) -> Any:
    """A container like this one, with other members under its keys. It can't be a deque."""
    kind = type(container)
    if kind is dict:
        return dict(pairs)
    if kind is list or kind is slice or isinstance(container, tuple):
        items = [member for _, member in pairs]
        if isinstance(container, tuple):
            return tuple.__new__(type(container), items)
        return items if kind is list else slice(*items)
    made = blank_like(container)
    for key, member in pairs:
        _step(container, key).put(made, member)
    return made


def blank_like(container: object) -> Any:
    """A mutable container of the same type, that is ready to have each member put."""
    if isinstance(container, list | dict):
        return copy.copy(container)
    if node := node_type(type(container)):
        return node.blank(container)
    return builtin_base(type(container)).__new__(type(container))


def nodes(value: object) -> Iterator[Any]:
    """`value` and all that it holds, each container before its members."""
    yield value
    for _, member in children(value) or ():
        yield from nodes(member)


def map_leaves(value: object, change: Callable[[Any], object]) -> Any:
    """`value` with `change` applied to all that its tuples, lists, dicts and slices hold.

    A subclass other than a named tuple may have more state than its members, and so is given to
    `change` whole. If it is a sequence, `change` sees its members first.
    """
    is_builtin = type(value) in (tuple, list, dict, slice)
    if is_builtin or isinstance(value, tuple | list):
        pairs = [(key, map_leaves(member, change)) for key, member in children(value) or ()]
        if is_builtin or hasattr(value, "_make"):
            return rebuild(value, pairs)
    return change(value)


def leaves(value: object) -> list[Any]:
    """What `map_leaves` would change, in its order."""
    found: list[Any] = []
    map_leaves(value, found.append)
    return found


def members(value: object) -> list[tuple[Step, Any]] | None:
    """The children of a container or an object, each with the step to it; None for a leaf."""
    pairs = children(value, objects=True)
    return None if pairs is None else [(_step(value, key), member) for key, member in pairs]


def walk(value: object, path: Path = (), _open: tuple[int, ...] = ()) -> Iterator[tuple[Path, Any]]:
    """Each leaf under `value`, with its path. A reference back to a parent counts as a leaf."""
    inside = None if id(value) in _open else members(value)
    if inside is None:
        yield path, value
        return
    for step, member in inside:
        yield from walk(member, (*path, step), (*_open, id(value)))


def map_with_paths(
    value: object,
    change: Callable[[Path, Any], object],
    path: Path = (),
    *,
    is_leaf: Callable[[object], bool] = lambda value: False,
) -> Any:
    """A copy of the containers in `value`, with `change(path, leaf)` for each leaf of `walk`."""

    def visit(value: object, path: Path, parents: tuple[int, ...]) -> object:
        inside = None if id(value) in parents or is_leaf(value) else members(value)
        if inside is None:
            return change(path, value)
        parents = (*parents, id(value))
        return rebuild(value, [(step.key, visit(x, (*path, step), parents)) for step, x in inside])

    return visit(value, path, ())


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


def _step(container: object, key: object) -> Step:
    if type(key) is Part:
        return Step("part", key)
    return Step("item" if isinstance(container, tuple | list | dict) else "attribute", key)


def stored_attributes(value: object) -> list[tuple[str, Any]] | None:
    """The names and values of the attributes of an object that is a container, else None."""
    kind: type = type(value)
    if (slots := slots_of(kind)) is None:
        return None
    found = []
    for name in (*slots, *getattr(value, "__dict__", ())):
        try:
            found.append((name, object.__getattribute__(value, name)))
        except AttributeError:  # a slot that is not set
            continue
    return found
