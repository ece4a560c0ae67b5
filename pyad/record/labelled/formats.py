"""A real labelled object as labels and parts, for the recorder, the guards and the cotangents."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pyad.support.pytree import NodeType, Part
from pyad.tracing.elements import is_supported


class Declined(Exception):
    """An operation can't be done on tracers, and is left to the library."""


class Labels:
    """Everything about an object but its numbers, as a value that guards can compare."""

    def __init__(self, contents: object) -> None:
        self.contents = contents

    def __eq__(self, other: object) -> bool:
        return type(other) is Labels and are_equal(self.contents, other.contents)

    def __hash__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return "<labels>"


def are_equal(a: Any, b: Any) -> bool:
    """Whether two labels, or collections of them, can't be told apart. NaN equals NaN."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple | list):
        return len(a) == len(b) and all(map(are_equal, a, b))
    if isinstance(a, dict):
        return are_equal(list(a.items()), list(b.items()))
    if isinstance(a, np.ndarray):
        if (a.shape, a.dtype) != (b.shape, b.dtype):
            return False
        return (
            are_equal(a.tolist(), b.tolist()) if a.dtype == object else a.tobytes() == b.tobytes()
        )
    if hasattr(a, "is_"):  # an index
        return bool(a.names == b.names and (a.is_(b) or (a.dtype == b.dtype and a.identical(b))))
    if hasattr(a, "equals"):
        return bool(a.equals(b))
    return (a == b) is True or (a == b) is np.True_ or repr(a) == repr(b)


def is_numeric(array: object) -> bool:
    """Whether a tracer can stand for `array`."""
    return type(array) is np.ndarray and is_supported(array.dtype)


class Format(NodeType):
    """One class of labelled objects, whose numbered parts are columns, variables or themselves."""

    kind: type
    state: tuple[str, ...]
    """The attributes in which the library keeps all that a store can change."""
    copies_on_write: bool
    """Whether objects that share memory stop doing so at a write, as those of pandas do."""
    has_one_part = False
    accessors: tuple[str, ...] = ()
    """The attributes, such as `loc`, that are subscripted in place of the object."""
    metadata: tuple[str, ...] = ()
    """The attributes that depend on nothing but labels and dtypes."""
    operations: dict[str, Callable[..., Any]]
    """By the name of a method or an attribute, what does it on tracers. It may be `Declined`.

    `[]` and `[]=` are shortcuts for subscripts, and `name=` is a store to an attribute.
    """
    follow_source: Callable[..., Any] | None = None
    """For a library that is all Python, what runs a method that has no operation."""

    def count(self, value: Any) -> int:
        """The number of parts."""
        return 1

    def part(self, value: Any, k: int) -> Any:
        """One part, as the library holds it. It may be text, or an array of another kind."""
        raise NotImplementedError

    def with_parts(self, value: Any, arrays: Mapping[int, Any], *, only: bool = False) -> Any:
        """A new object with these arrays themselves as parts, and the rest unless `only`."""
        raise NotImplementedError

    def labels(self, value: Any) -> Labels:
        """The labels, with no part."""
        raise NotImplementedError

    def axes(self, value: Any) -> object:
        """The labels that decide where each number belongs."""
        raise NotImplementedError

    def aligned(self, result: Any, operands: Sequence[Any], axis: object) -> list[list[Any]]:
        """For each operand of an elementwise operation, its array for each part of the result."""
        raise NotImplementedError

    def holders(self, value: Any) -> Sequence[object]:
        """The mutable holders of its arrays, which other objects may have too."""
        return ()

    def can_follow(self, value: Any) -> bool:
        """Whether a stand-in can take the place of `value`."""
        return True

    def parts(self, value: Any) -> list[Any]:
        return [self.part(value, k) for k in range(self.count(value))]

    def numeric_parts(self, value: Any) -> dict[int, np.ndarray]:
        return {k: part for k, part in enumerate(self.parts(value)) if is_numeric(part)}

    def skeleton(self, value: Any) -> Any:
        """A copy that no later change reaches, with no memory for its numbers."""
        arrays = {
            k: np.broadcast_to(part.dtype.type(), part.shape) if is_numeric(part) else part.copy()
            for k, part in enumerate(self.parts(value))
        }
        return self.with_parts(value, arrays)

    def all_but_numbers(self, value: Any) -> Labels:
        """The labels, the shapes, and the parts that are not numbers."""
        parts = [part.shape if is_numeric(part) else part for part in self.parts(value)]
        return Labels((self.labels(value).contents, parts))

    # As a node of a pytree

    def children(self, value: Any) -> Iterator[tuple[Part, Any]]:
        for k in range(self.count(value)) if self.can_follow(value) else ():
            if getattr(getattr(part := self.part(value, k), "dtype", None), "kind", "") in (
                "f",
                "c",
            ):
                if isinstance(part.dtype, np.dtype):
                    yield Part(k), part

    def get(self, value: Any, k: int) -> Any:
        return self.part(value, k) if k < self.count(value) else None

    def put(self, value: Any, k: int, member: object) -> None:
        changed = self.with_parts(value, {k: member})
        for name in self.state:
            object.__setattr__(value, name, getattr(changed, name))

    def blank(self, value: Any) -> Any:
        return copy.copy(value)

    def derivative(self, value: Any, arrays: Mapping[int, Any]) -> Any:
        return self.with_parts(value, arrays, only=True)

    def fits(self, given: Any, like: Any) -> bool:
        return type(given) is self.kind and are_equal(self.axes(given), self.axes(like))
