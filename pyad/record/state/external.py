"""Side effects on external objects, those older than the call: guarded reads, logged stores.

A store really happens, so that Python's semantics need no imitating, and is undone at the end.
A container that is handed to code behind the hooks is first *opened*: all that it holds is guarded,
and replaced in place by what stands for it.
"""

from __future__ import annotations

import dis
import enum
import functools
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from pyad.record.state.undo_log import Slot
from pyad.record.state.wrapping import ValueWrapper
from pyad.recording.reconstruct import Target, put
from pyad.recording.sources import (
    ABSENT,
    NO_PARENT,
    Accessor,
    GuardKind,
    SourceLine,
    SourceTable,
    take,
)
from pyad.support.ownership import builtin_base

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

_UNREAD: Any = object()
_CACHES = ("_MatrixLinearOperator__adj",)
"""Attributes in which a library that is followed keeps what it can always compute again."""


@dataclass
class _Replaced:
    """A slot or a whole container that no longer holds its real contents."""

    owner: Any
    real: Any
    wrapped: Any


class Change(NamedTuple):
    """A difference between an external object as `f` found it and as it left it."""

    owner: Any
    target: Target
    key: Any
    value: Any


class ExternalState(ValueWrapper):
    """The table of side effects: the reads and stores of the slots of external objects."""

    def __init__(self, context: RecordingContext, sources: SourceTable) -> None:
        super().__init__(context, sources)
        self.lookups: set[tuple[type, str]] = set()
        """The class attributes that are guarded already."""
        self.queries: dict[Hashable, Any] = {}
        """The wrapped answers to questions about the process, such as an environment variable."""
        self.proxies: dict[int, Any] = {}
        """By id, what code with no hooks gets in place of an object."""
        self.appended: dict[int, tuple[list[Any], list[Any]]] = {}
        """By id, each list that has only been appended to, with the new items."""
        self._library_members: set[tuple[int, str]] = set()
        self._answers: dict[int, Any] = {}
        self._read: dict[tuple[int, Any], Any] = {}
        self._slots: dict[tuple[int, Any], tuple[Slot, _Replaced]] = {}
        self._opened: dict[int, _Replaced] = {}
        self._namespaces: dict[int, bool] = {}  # by id; true for an instance's, not a module's
        self._cells: dict[int, tuple[CellType, Any, list[tuple[FunctionType, int]]]] = {}

    def __contains__(self, thing: object) -> bool:
        return id(thing) in self.source_by_id

    def globals(self, namespace: dict[str, Any], label: str = "") -> dict[str, Any]:
        """Note that `namespace` is a module's."""
        if id(namespace) not in self._namespaces:
            self._namespaces[id(namespace)] = False
            self.source_of(namespace, label)
        return namespace

    def library_member(self, namespace: dict[str, Any], name: str, owner: str = "") -> None:
        """Guard a module, or a library's function or constant, which a plugin may replace."""
        if (id(namespace), name) not in self._library_members:
            self._library_members.add((id(namespace), name))
            label = f"{owner or namespace['__name__']}.{name}"
            source = self.source(
                Accessor.DICT_ITEM,
                self.source(Accessor.OBJECT, NO_PARENT, namespace, ""),
                name,
                label,
            )
            self.sources.guard(source, GuardKind.IS, namespace.get(name, ABSENT))

    def namespace(self, thing: object) -> dict[str, Any] | None:
        """The `__dict__` of an object, if it has one."""
        is_local = isinstance(thing, threading.local)  # It has another for each thread.
        access, key = (Accessor.CALL, vars) if is_local else (Accessor.ATTRIBUTE, "__dict__")
        found: dict[str, Any] = take(access, thing, key)
        if not isinstance(found, dict):
            return None
        if isinstance(thing, enum.Enum) and self.context.is_external_class(type(thing)):
            # A member is known by its identity, so its attributes are as good as globals.
            self.globals(found, f"{type(thing).__name__}.{thing._name_}")
        elif id(thing) not in self.source_by_id:
            self.context.undo_log.born_with(found, thing)
        elif id(found) not in self._namespaces:
            self._namespaces[id(found)] = True
            self.member(thing, access, key, "")
            if id(thing) in self.twins:
                self.twins.add(id(found))
        return found

    def slot_source(self, slot: Slot) -> int:
        """The source of a slot of an external object."""
        parent = self.source_by_id[id(slot.owner)]
        label = self.label(parent)
        if slot.target is Target.DICT_ITEM and id(slot.owner) not in self._namespaces:
            return self.source(Accessor.DICT_ITEM, parent, slot.key, f"{label}[{slot.key!r}]")
        access = Accessor.CLASS_ATTRIBUTE if isinstance(slot.owner, type) else Accessor.ATTRIBUTE
        access = Accessor.DICT_ITEM if slot.target is Target.DICT_ITEM else access
        return self.source(access, parent, slot.key, f"{label}.{slot.key}" if label else slot.key)

    def read(self, slot: Slot) -> Any:
        """What `f` sees in any slot, or ABSENT."""
        if self._is_current(slot):
            return slot.get()
        if slot.name not in self._read:
            value = slot.get()
            if isinstance(slot.owner, type) and value is ABSENT:
                return value  # The source would find what a base has; the lookup guards that.
            is_state = self._namespaces.get(id(slot.owner), slot.target is Target.ATTRIBUTE)
            is_state = is_state and not isinstance(slot.owner, type)
            self._read[slot.name] = self.wrap(value, self.slot_source(slot), is_state=is_state)
        return self._read[slot.name]

    def peek(self, slot: Slot) -> Any:
        """As `read`, with no new guard. It means nothing if the slot `is_unread`."""
        return slot.get() if self._is_current(slot) else self._read.get(slot.name)

    def is_unread(self, slot: Slot) -> bool:
        """Whether the recording knows nothing of what the slot holds."""
        return not self._is_current(slot) and slot.name not in self._read

    def is_replaced(self, slot: Slot) -> bool:
        """Whether an external slot may hold something else than before the call."""
        return slot.name in self._slots

    def install(self, slot: Slot) -> None:
        """Make the slot really hold what `f` sees in it."""
        if not self._is_current(slot):
            self.read(slot)
            self.before_store(slot)

    def lend(self, slot: Slot, value: object) -> None:
        """Make the slot hold `value`, which is just another form of what it holds."""
        self.install(slot)
        replaced = self._slots.get(slot.name, (None, None))[1]
        if replaced and slot.get() is replaced.wrapped:
            replaced.wrapped = value
        if replaced:
            slot.put(value)

    def wrap_once(self, value: object, source: int) -> Any:
        """As `wrap`, for a source that may be read again."""
        if source not in self._answers:
            self._answers[source] = self.wrap(value, source)
        return self._answers[source]

    def before_store(self, slot: Slot) -> None:
        """Keep the real contents of a slot, to put back later."""
        if not self._is_current(slot):
            wrapped = self._read.get(slot.name, _UNREAD)
            self._slots[slot.name] = slot, _Replaced(slot.owner, slot.get(), wrapped)
            if wrapped is not _UNREAD:
                slot.put(wrapped)

    def is_closed(self, container: object) -> bool:
        """Whether `container` is external, and still holds its real contents."""
        return id(container) in self.source_by_id and id(container) not in self._opened

    def is_untouched(self, container: object) -> bool:
        """Whether `f` has neither read from an external container nor stored to it."""
        owners = {name[0] for name in (*self._slots, *self._read)}
        return self.is_closed(container) and id(container) not in {*owners, *self.appended}

    def open(self, container: object, *, ordered: bool = True) -> None:
        """Guard a list, dict, set or deque as a whole, and make it hold what `f` sees in it."""
        if not self.is_closed(container):
            return
        source = self.source_by_id[id(container)]
        if isinstance(container, dict):
            real, wrapped, current, replaced_slots = self._open_dict(container)
            if ordered:
                keys = self.source(
                    Accessor.CALL, source, _keys, f"the keys of {self.label(source)}"
                )
                self.sources.guard(keys, GuardKind.EQUAL, tuple(key for key, _ in real))
        else:
            real, replaced_slots = contents_of(container), []
            if not isinstance(container, list):
                source = self.source(Accessor.CALL, source, contents_of, self.label(source))
            label = self.label(source)
            wrapped = [
                self.wrap(item, self.source(Accessor.ITEM, source, k, f"{label}[{k}]"))
                for k, item in enumerate(real)
            ]
            current = wrapped + self.appended.pop(id(container), (None, []))[1]
        self.sources.guard(source, GuardKind.LENGTH, len(real))
        self._opened[id(container)] = _Replaced(container, real, wrapped)
        for name in replaced_slots:  # only now, so that `restore` works at every moment
            del self._slots[name]
        _refill(container, current)

    def cell(self, function: FunctionType, k: int, name: str) -> CellType:
        """The cell that stands for cell `k` of an external function."""
        assert function.__closure__
        real = function.__closure__[k]
        place = _first_reads(function.__code__).get(name, self.context.place)
        source = self.sources.add(Accessor.CELL, self.source_of(function), k, name, place)
        if not _is_read(function.__code__, name):
            self.context.read_set.passed_on.add(source)
        if id(real) in self._cells:
            shadow, _, holders = self._cells[id(real)]
            first = self.source(Accessor.CELL, self.source_of(holders[0][0]), holders[0][1], name)
            self.relate(first, source, same=True)
            holders.append((function, k))
            return shadow
        value = self.wrap(take(Accessor.CELL, function, k), source, is_state=True)
        shadow = CellType() if value is ABSENT else CellType(value)
        self._cells[id(real)] = shadow, value, [(function, k)]
        return shadow

    def holder_of(self, shadow: CellType) -> tuple[FunctionType, int] | None:
        """An external function, and the place in its closure of the cell behind `shadow`."""
        return next((held[0] for cell, _, held in self._cells.values() if cell is shadow), None)

    def changes(self) -> Iterator[Change]:
        """All that `f` has changed."""
        for slot, replaced in list(self._slots.values()):
            if slot.get() is not replaced.wrapped and slot.key not in _CACHES:
                yield Change(slot.owner, slot.target, slot.key, slot.get())
        for replaced in list(self._opened.values()):
            yield from _differences(replaced.owner, replaced.wrapped)
        for shadow, wrapped, holders in list(self._cells.values()):
            if (value := Slot(Target.CELL, shadow).get()) is not wrapped:
                for function, _ in holders[len(holders) == 1 :]:
                    self.pin(function)  # or they might no longer share the cell
                yield Change(holders[0][0], Target.CELL, holders[0][1], value)

    def restore(self) -> None:
        """Put the real contents back."""
        for slot, replaced in self._slots.values():
            slot.put(replaced.real)
        for replaced in self._opened.values():
            _refill(replaced.owner, replaced.real)

    @contextmanager
    def restored(self) -> Iterator[None]:
        """Put the real contents back for a while, and keep what is done to them meanwhile."""
        slots = [(slot, replaced, slot.get()) for slot, replaced in self._slots.values()]
        opened = [(replaced, contents_of(replaced.owner)) for replaced in self._opened.values()]
        self.restore()
        try:
            yield
        finally:
            for slot, replaced, value in slots:
                replaced.real = slot.get()
                slot.put(value)
            for replaced, contents in opened:
                replaced.real = contents_of(replaced.owner)
                _refill(replaced.owner, contents)

    def _is_current(self, slot: Slot) -> bool:
        owner = id(slot.owner)
        return owner not in self.source_by_id or owner in self._opened or slot.name in self._slots

    def _open_dict(self, container: dict[Any, Any]) -> tuple[list[Any], ...]:
        """The real items, the wrapped ones, those that `f` now sees, and the slots replaced."""
        real, wrapped, current, replaced_slots = [], [], [], []
        for key, value in contents_of(container):
            slot = Slot(Target.DICT_ITEM, container, key)
            current.append((key, self.read(slot)))
            replaced = _Replaced(container, value, current[-1][1])
            if slot.name in self._slots:
                replaced = self._slots[slot.name][1]
                replaced_slots.append(slot.name)
            if replaced.real is not ABSENT:
                real.append((key, replaced.real))
                wrapped.append((key, replaced.wrapped))
                if type(key) is not str:
                    self.root(key, "a key")
        return real, wrapped, current, replaced_slots


@functools.lru_cache(maxsize=1024)
def _first_reads(code: CodeType) -> dict[str, SourceLine]:
    """Where a function first uses each variable of the functions around it."""
    uses = [i for i in dis.get_instructions(code) if i.opcode in dis.hasfree and i.positions]
    lines = {use.argval: use.positions.lineno for use in reversed(uses) if use.positions.lineno}
    return {name: SourceLine(code.co_filename, line) for name, line in lines.items()}


@functools.lru_cache(maxsize=1024)
def _is_read(code: CodeType, name: str, *, is_inner: bool = False) -> bool:
    """Whether a function reads an outer variable, but for an inner one's `nonlocal n; n += 1`."""
    uses = {i.opname for i in dis.get_instructions(code) if i.argval == name}
    if "LOAD_DEREF" in uses and not (is_inner and "STORE_DEREF" in uses):
        return True
    inner = [c for c in code.co_consts if isinstance(c, CodeType) and name in c.co_freevars]
    return any(_is_read(c, name, is_inner=True) for c in inner)


def _keys(container: dict[Any, Any]) -> tuple[Any, ...]:
    return tuple(builtin_base(type(container)).__iter__(container))


def contents_of(container: object) -> list[Any]:
    """The items of a container, or the pairs of a dict, by no code of the user's."""
    base = builtin_base(type(container))
    return list(base.items(container) if isinstance(container, dict) else base.__iter__(container))


def holds(container: object, contents: list[Any]) -> bool:
    """Whether `container` still has the very objects that `contents_of` gave."""
    return next(_differences(container, contents), None) is None


def _refill(container: object, contents: list[Any]) -> None:
    """Replace the contents, and touch no more than that takes: other threads may be looking."""
    old = contents_of(container)
    if isinstance(container, dict) and [k for k, _ in old] == [k for k, _ in contents]:
        for (key, before), (_, after) in zip(old, contents, strict=True):
            if before is not after:
                put(Target.DICT_ITEM, container, key, after)
    elif not _identical(old, contents):
        put(Target.CONTENTS, container, None, contents)


def _identical(a: list[Any], b: list[Any]) -> bool:
    return len(a) == len(b) and all(x is y for x, y in zip(a, b, strict=True))


def _differences(container: object, before: list[Any]) -> Iterator[Change]:
    after = contents_of(container)
    if not isinstance(container, dict):
        if not _identical(before, after):
            yield Change(container, Target.CONTENTS, None, after)
    elif [key for key, _ in before] != [key for key, _ in after[: len(before)]]:
        yield Change(container, Target.CONTENTS, None, after)
    else:
        old = dict(before)
        for key, value in after:
            if old.get(key, _UNREAD) is not value:
                yield Change(container, Target.DICT_ITEM, key, value)
