"""Guard sources: the route to each external value that `f` read, and the guards on those values.

Sources are evaluated in order, each from an earlier one. A guard on a source is to be tested before
any later one is evaluated, or at least before its children: it is what makes their access safe.
"""

import enum
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from pyad.wrappers import unwrap


class _Absent:
    def __repr__(self) -> str:
        return "<absent>"


ABSENT: Any = _Absent()
"""The value of a missing item, attribute or cell, and of every source below one."""


class Accessor(enum.IntEnum):
    """The step from a source's parent to the source. None of these runs the user's code."""

    ARGUMENT = 0  # argument `key`, out of its wrapper; no parent
    OBJECT = 1  # `key` itself; no parent
    DICT_ITEM = 2  # `dict.get(parent, key)`
    ITEM = 3  # element `key` of a tuple or a list
    ATTRIBUTE = 4  # `object.__getattribute__(parent, key)`
    CLASS_ATTRIBUTE = 5  # the first `vars(base)[key]` along `parent.__mro__`
    CELL = 6  # `parent.__closure__[key].cell_contents`
    CALL = 7  # `key(parent)`, where `key` is pyad's own and cheap


class GuardKind(enum.IntEnum):
    """What a guard asks of a source's value."""

    IS = 0  # `value is expected`, which may be ABSENT
    EQUAL = 1  # the same type, and equal; floats by their bits
    TYPE = 2  # `type(value) is expected`
    LENGTH = 3  # `len(value) == expected`
    SAME = 4  # it is the value of the earlier source `expected`
    DISTINCT = 5  # it is not the value of the earlier source `expected`


class SourceLine(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Source(NamedTuple):
    """A guard source. `label` spells it as the user would; `place` is where `f` first read it."""

    access: Accessor
    parent: int
    key: Any
    label: str
    place: SourceLine


class Guard(NamedTuple):
    """A test of one source's value, which must pass for the recording to be reused."""

    source: int
    test: GuardKind
    expected: Any


NO_PARENT = -1


class SourceTable:
    """A recording's sources and guards, each held once. A source is known by its number here."""

    def __init__(self) -> None:
        self.entries: list[Source] = []
        self.guards: list[Guard] = []
        self.callee: int | None = None
        """The position of the function itself, if each call passes it after its arguments."""
        self._source_numbers: dict[Hashable, int] = {}
        self._guarded: set[Hashable] = set()

    def add(self, access: Accessor, parent: int, key: object, label: str, place: SourceLine) -> int:
        """The number of this source, which is added if it is new."""
        name = (access, parent, id(key) if access is Accessor.OBJECT else key)
        number = self._source_numbers.setdefault(name, len(self.entries))
        if number == len(self.entries):
            self.entries.append(Source(access, parent, key, label, place))
        return number

    def guard(self, source: int, test: GuardKind, expected: object) -> None:
        """Add an assumption about `source`, unless it is there.

        A source keeps its first guard of each kind, or one for each source that it is related to.
        """
        is_relation = test in (GuardKind.SAME, GuardKind.DISTINCT)
        name = (source, test, expected if is_relation else None)
        if name not in self._guarded:
            self._guarded.add(name)
            self.guards.append(Guard(source, test, expected))

    def route(self, source: int) -> Hashable:
        """A name for `source` that is the same in every recording of one function."""
        access, parent, key = self.entries[source][:3]
        if access is Accessor.OBJECT:
            return id(key)
        return (None if parent == NO_PARENT else self.route(parent), access, key)

    def argument_of(self, source: int) -> int | None:
        """The position of the argument that `source` lies under, if it lies under one."""
        access, parent, key = self.entries[source][:3]
        while parent != NO_PARENT and not (access is Accessor.ATTRIBUTE and key == "__globals__"):
            access, parent, key = self.entries[parent][:3]
        return key if access is Accessor.ARGUMENT and key != self.callee else None

    def root_of(self, source: int) -> int:
        """The argument or object that `source` lies under."""
        while (parent := self.entries[source].parent) != NO_PARENT:
            source = parent
        return source

    def fetch(self, source: int, args: Sequence[Any], handles: Mapping[Any, Any] = {}) -> Any:
        """The present value of one source, for a call with these arguments.

        `handles` are those of its journal, which has the call's own results of effects.
        """
        access, parent, key = self.entries[source][:3]
        if access is Accessor.ARGUMENT:
            return unwrap(args[key])
        if access is Accessor.OBJECT:
            return handles.get((id(self), source), key)
        return take(access, self.fetch(parent, args, handles), key)


def take(access: Accessor, parent: Any, key: Any) -> Any:
    """One step from a parent's value."""
    if parent is ABSENT:
        return ABSENT
    if access is Accessor.DICT_ITEM:
        return dict.get(parent, key, ABSENT)
    if access is Accessor.CLASS_ATTRIBUTE:
        for base in parent.__mro__:
            if key in base.__dict__:
                return base.__dict__[key]
        return ABSENT
    if access is Accessor.CALL:
        return key(parent)
    try:
        if access is Accessor.ITEM:
            return (tuple if isinstance(parent, tuple) else list).__getitem__(parent, key)
        if access is Accessor.ATTRIBUTE:
            return object.__getattribute__(parent, key)
        return parent.__closure__[key].cell_contents
    except (IndexError, AttributeError, ValueError):
        return ABSENT
