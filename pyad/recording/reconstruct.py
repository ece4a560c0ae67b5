"""Reconstruction: templates for a call's return value and stores, filled from the IR's results."""

import enum
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pyad.recording.sources import ABSENT
from pyad.support.ownership import builtin_base


class Template:
    """A recipe for one value, from a run's results. Shared templates give shared values."""

    def make(self, reconstructor: "Reconstructor") -> Any:
        """A new value."""
        raise NotImplementedError

    def results(self) -> Iterator[int]:
        """The results that it reads."""
        return iter(())


class Reconstructor:
    """The evaluator of one call's templates, which makes each value once."""

    def __init__(
        self,
        fetch: Callable[[int], Any],
        result: Callable[[int], np.ndarray],
        everything: bool = False,
    ) -> None:
        self.fetch = fetch
        self.everything = everything
        self.result = result
        self.made: dict[int, Any] = {}
        self.by_origin: dict[tuple[int, int], np.ndarray] = {}

    def build(self, template: Template) -> Any:
        """The value of `template`."""
        if id(template) not in self.made:
            self.made[id(template)] = template.make(self)
        return self.made[id(template)]


@dataclass(eq=False)
class Known(Template):
    """An immutable value that is the same on every call."""

    value: Any

    def make(self, reconstructor: Reconstructor) -> Any:
        return self.value


@dataclass(eq=False)
class Fetched(Template):
    """An external object."""

    source: int

    def make(self, reconstructor: Reconstructor) -> Any:
        return reconstructor.fetch(self.source)


@dataclass(eq=False)
class Number(Template):
    """A rank-0 result, as a Python or NumPy scalar of type `kind`."""

    result: int
    kind: type

    def make(self, reconstructor: Reconstructor) -> Any:
        return self.kind(reconstructor.result(self.result)[()])

    def results(self) -> Iterator[int]:
        yield self.result


@dataclass(eq=False)
class Contents(Template):
    """A result, as a new array."""

    result: int

    def make(self, reconstructor: Reconstructor) -> Any:
        return reconstructor.result(self.result)

    def results(self) -> Iterator[int]:
        yield self.result


@dataclass(eq=False)
class Undelivered(Template):
    """An external array that is no output: itself if all writes reach it, else a new array."""

    source: int
    contents: Template

    def make(self, reconstructor: Reconstructor) -> Any:
        return (
            reconstructor.fetch(self.source)
            if reconstructor.everything
            else reconstructor.build(self.contents)
        )

    def results(self) -> Iterator[int]:
        return self.contents.results()


@dataclass(eq=False)
class Computed(Template):
    """`function(*parts)`, for a pure `function`."""

    function: Callable[..., Any]
    parts: list[Template]

    def make(self, reconstructor: Reconstructor) -> Any:
        return self.function(*map(reconstructor.build, self.parts))

    def results(self) -> Iterator[int]:
        for part in self.parts:
            yield from part.results()


@dataclass(eq=False)
class Filled(Template):
    """A mutable container, made empty and then filled, so that it may hold itself."""

    empty: Callable[[], Any]
    fill: Callable[[Any, list[Any]], None]
    parts: list[Template] = field(default_factory=list)
    _visiting: bool = False

    def make(self, reconstructor: Reconstructor) -> Any:
        container = reconstructor.made[id(self)] = self.empty()
        self.fill(container, [reconstructor.build(part) for part in self.parts])
        return container

    def results(self) -> Iterator[int]:
        if not self._visiting:
            self._visiting = True
            try:
                for part in self.parts:
                    yield from part.results()
            finally:
                self._visiting = False


class Target(enum.Enum):
    """The part of an external object that a store replaces."""

    DICT_ITEM = enum.auto()
    ITEM = enum.auto()
    ATTRIBUTE = enum.auto()
    CELL = enum.auto()
    CONTENTS = enum.auto()  # all of a list, set, dict or deque
    END = enum.auto()  # more items for a list


class Store(NamedTuple):
    """A change that `f` made to the external object in `source`. A value of ABSENT deletes."""

    source: int
    target: Target
    key: Any
    value: Template
    is_output: bool

    def apply(self, owner: object, value: object) -> None:
        """Make the change."""
        put(self.target, owner, self.key, value)


def put(target: Target, owner: Any, key: Any, value: Any) -> None:
    """Store `value`, with none of the user's `__setattr__` or `__setitem__` in the way."""
    if target is Target.DICT_ITEM:
        base = builtin_base(type(owner))
        if value is not ABSENT:
            base.__setitem__(owner, key, value)
        elif dict.__contains__(owner, key):
            base.__delitem__(owner, key)
    elif target is Target.ITEM:
        list.__setitem__(owner, key, value)
    elif target is Target.ATTRIBUTE:
        base = type if isinstance(owner, type) else object
        if value is ABSENT:
            base.__delattr__(owner, key)
        else:
            base.__setattr__(owner, key, value)
    elif target is Target.CELL:
        cell = owner if key is None else owner.__closure__[key]
        if value is ABSENT:
            del cell.cell_contents
        else:
            cell.cell_contents = value
    else:
        base = builtin_base(type(owner))
        if target is Target.CONTENTS:
            base.clear(owner)
        if isinstance(owner, dict):
            for name, member in value:
                base.__setitem__(owner, name, member)
        else:
            (base.update if isinstance(owner, set) else base.extend)(owner, value)
