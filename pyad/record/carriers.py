"""Carriers: the registers and buffers that hold a variable whose value depends on the path taken.

A carrier is planned from samples of what the variable may hold. Each path stores its value there,
and the code that follows loads it.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pyad import _core
from pyad.record import catalog
from pyad.record.aliases import Move, is_fixed
from pyad.record.changes import Slot
from pyad.record.follower import SELECT_ARRAYS
from pyad.record.mpi.requests import is_spent
from pyad.record.number_kinds import common_kind, fits
from pyad.record.sources import ABSENT
from pyad.record.syntax import Site
from pyad.record.templates import Target, builtin_base
from pyad.structure import slots_of
from pyad.tracing import (
    Array,
    Choice,
    Extent,
    Scalar,
    Storage,
    allocate_like,
    as_scalar,
    choose,
    current,
)
from pyad.tracing.elements import axes, core_name, literal, op
from pyad.tracing.scalars import DTYPES

if TYPE_CHECKING:
    from pyad.record.follower import Follower

NOTHING: Any = type("Nothing", (), {})()
"""In place of a value that will not be read on this path."""

_DEEPEST = 4
_TIMES = itertools.count(1)


@dataclass(frozen=True, slots=True)
class Lost:
    """In a variable that `site` could give no sound value."""

    site: Site
    name: str


@dataclass(frozen=True, slots=True)
class Maybe:
    """In a variable that holds `value` if `is_bound`, and `otherwise` if not: None or ABSENT."""

    value: Any
    is_bound: Any
    otherwise: Any
    name: str


def same(a: Any, b: Any) -> bool:
    """Whether nothing can tell `a` from `b`."""
    if a is b or (is_spent(a) and is_spent(b)):
        return True
    if isinstance(a, Array) and isinstance(b, Array):
        return a.identity == b.identity
    if type(a) is not type(b):
        return False
    if type(a) is Scalar:
        return bool(a.pytype is b.pytype and a.expr == b.expr)
    if type(a) is slice:
        return same(a.start, b.start) and same(a.stop, b.stop) and same(a.step, b.step)
    return type(a) in catalog.ATOMS and repr(a) == repr(b)


class Carrier:
    """The base carries nothing: the variable keeps one `value`."""

    def __init__(self, value: Any = NOTHING) -> None:
        self.value = value

    def accepts(self, value: Any) -> bool:
        """Whether `store` can take `value`."""
        return same(value, self.value)

    def store(self, value: Any, moves: list[Move]) -> None:
        """Emit the stores of numbers, and add those of arrays to `moves`. It takes NOTHING too."""

    def load(self) -> Any:
        """The variable's value from here on."""
        return self.value


class NumberCarrier(Carrier):
    """A number of type `kind`."""

    def __init__(self, kind: type) -> None:
        self.kind = kind
        dtype = DTYPES[kind]
        self.registers = [
            _core.local("v", core_name(dtype)) for _ in range(1 + (dtype.kind == "c"))
        ]

    def accepts(self, value: Any) -> bool:
        return fits(value, self.kind)

    def store(self, value: Any, moves: list[Move]) -> None:
        as_scalar(False if value is NOTHING else value).store_to(self.registers, DTYPES[self.kind])

    def load(self) -> Scalar:
        return Scalar.load_from(self.registers, self.kind)


class ArrayCarrier(Carrier):
    """A copy of an array."""

    def __init__(self, like: Array, name: str) -> None:
        self.value = allocate_like(like, name)

    def accepts(self, value: Any) -> bool:
        return isinstance(value, Array) and _are_alike(value, self.value)

    def store(self, value: Any, moves: list[Move]) -> None:
        if value is NOTHING:
            self.value.initialize(literal(0, self.value.dtype))
        else:
            moves.append((self.value, value))


class ChoiceCarrier(Carrier):
    """One of some arrays that exist already."""

    def __init__(self, options: Sequence[Array]) -> None:
        self.options = list({option.identity: option for option in options}.values())
        self.numbers = {option.identity: k for k, option in enumerate(self.options)}
        self.selector = NumberCarrier(int)

    def accepts(self, value: Any) -> bool:
        return isinstance(value, Array) and all(
            plain.identity in self.numbers for plain in value.alternatives
        )

    def store(self, value: Any, moves: list[Move]) -> None:
        number = 0 if value is NOTHING else Scalar(current(), self._number(value), int, 0)
        self.selector.store(number, moves)

    def load(self) -> Array:
        return choose(self.selector.load(), self.options)

    def _number(self, value: Array) -> _core.Expr:
        if not isinstance(value, Choice):
            return _core.constant(self.numbers[value.identity], "int64")
        selector, number = _core.cast(value.selector.expr, "int64"), self._number(value.options[0])  # type: ignore[arg-type]
        for k, option in enumerate(value.options[1:], 1):
            number = op("select", op("equal", selector, k), self._number(option), number)
        return number


class MaybeCarrier(Carrier):
    """A variable that some paths leave unbound, or None."""

    def __init__(self, inner: Carrier, otherwise: Any, name: str) -> None:
        self.inner = inner
        self.otherwise = otherwise
        self.name = name
        self.flag = NumberCarrier(bool)

    def accepts(self, value: Any) -> bool:
        return value is self.otherwise or self.inner.accepts(_present(value, self.otherwise))

    def store(self, value: Any, moves: list[Move]) -> None:
        is_bound = value.is_bound if type(value) is Maybe else value is not self.otherwise
        self.flag.store(is_bound, moves)
        self.inner.store(_present(value, self.otherwise), moves)

    def load(self) -> Maybe:
        return Maybe(self.inner.load(), self.flag.load(), self.otherwise, self.name)


class StructureCarrier(Carrier):
    """A tuple, or a copy of a list, dict or object. Neither copy nor original may then change."""

    def __init__(self, planner: Planner, like: Any, parts: dict[Any, Carrier]) -> None:
        self.planner = planner
        self.kind = type(like)
        self.parts = parts

    def accepts(self, value: Any) -> bool:
        members = self.planner.members(value) if type(value) is self.kind else None
        return (
            members is not None
            and list(members) == list(self.parts)
            and all(part.accepts(members[key]) for key, part in self.parts.items())
        )

    def store(self, value: Any, moves: list[Move]) -> None:
        members = {} if value is NOTHING else self.planner.members(self.planner.freeze(value))
        assert members is not None
        for key, part in self.parts.items():
            part.store(members.get(key, NOTHING), moves)

    def load(self) -> Any:
        return self.planner.build(self.kind, {key: part.load() for key, part in self.parts.items()})


class Planner:
    """Chooses the carriers of one site."""

    def __init__(self, follower: Follower, site: Site, open_list: Callable[[Any], None]) -> None:
        self.follower = follower
        self.site = site
        self.depth = follower.trace.depth
        self.frozen: list[Any] = []
        self._open_list = open_list
        self._time = next(_TIMES)
        self.storages: set[Storage] = set()
        """Those of its carriers."""

    def plan(self, samples: Sequence[Any], entry: Any, name: str, level: int = 0) -> Carrier | None:
        """A carrier for all of `samples`, if there is one. `entry` predates the site."""
        values = [value for value in samples if value is not NOTHING]
        if not values:
            return Carrier()
        first = values[0]
        if all(same(first, value) for value in values):
            if len(values) > 1 or same(first, entry) or self._is_steady(first):
                return Carrier(first)
        if any(type(value) is Lost or (level and type(value) is Maybe) for value in values):
            return None
        for otherwise in (ABSENT, None) if level == 0 else ():
            present = [_present(value, otherwise) for value in values]
            if any(new is not old for new, old in zip(present, values, strict=True)):
                inner = self.plan(present, entry, name, level + 1)
                return inner and MaybeCarrier(inner, otherwise, name)
        if kind := common_kind(values):
            return NumberCarrier(kind)
        if all(isinstance(value, Array) for value in values):
            return self._plan_array(values, name)
        if level < _DEEPEST and all(type(value) is type(first) for value in values):
            return self._plan_structure(values, name, level)
        return None

    def members(self, value: Any) -> dict[Any, Any] | None:
        """The members of a value that can be carried member by member."""
        if isinstance(value, tuple) and not hasattr(value, "__dict__"):
            return dict(enumerate(value))
        if type(value) is list:
            self._open_list(value)
            return dict(enumerate(value))
        if type(value) is dict:
            self.follower.outside.open(value)
            return value
        if not catalog.is_record(value) or hasattr(type(value), "__del__"):
            return None
        kind: type = type(value)
        outside, names = self.follower.outside, slots_of(kind) or ()
        slots = {name: outside.read(Slot(Target.ATTRIBUTE, value, name)) for name in names}
        return slots | (self.members(outside.namespace(value)) or {})

    def build(self, kind: type, members: dict[Any, Any]) -> Any:
        """A frozen value of that kind with these members."""
        slots = slots_of(kind) or ()
        if issubclass(kind, tuple):
            return tuple.__new__(kind, members.values())
        if kind is list or kind is dict:
            return self.freeze(list(members.values()) if kind is list else members)
        record = builtin_base(kind).__new__(kind)
        for name, member in members.items():
            if name in slots:
                Slot(Target.ATTRIBUTE, record, name).put(member)
            else:
                vars(record)[name] = member
        return self.freeze(record)

    def freeze(self, value: Any) -> Any:
        """Forbid changes to a container that is being copied, and give it back."""
        if not isinstance(value, tuple):
            changes = self.follower.changes
            for part in value, getattr(value, "__dict__", value):
                changes.note(changes.frozen, id(part), (part, self.site))
                self.frozen.append(part)
        return value

    def copies_changed(self, owners: Iterable[Any]) -> bool:
        """Whether a container that has been frozen is among those that the site changes."""
        return not {id(owner) for owner in owners}.isdisjoint(map(id, self.frozen))

    def is_older(self, array: Array) -> bool:
        """Whether `array` means the same memory before, inside and after the site."""
        storage = array.storage
        return is_fixed(array) and storage.depth <= self.depth and storage not in self.storages

    def copy_of(self, like: Array, name: str) -> ArrayCarrier:
        """A new carrier for arrays like this one."""
        carrier = ArrayCarrier(like, name)
        self.storages.add(carrier.value.storage)
        self.follower.origins.add(carrier.value)
        self.follower.aliases.births[carrier.value.storage] = self._time
        return carrier

    def _is_steady(self, value: Any) -> bool:
        if isinstance(value, Array):
            return self.is_older(value)
        is_constant = type(value) in catalog.ATOMS or isinstance(value, catalog.FIXED)
        return is_constant or value is ABSENT or is_spent(value) or value in self.follower.outside

    def _plan_array(self, values: list[Array], name: str) -> Carrier | None:
        if Extent in map(type, values[0].dims) or not all(_are_alike(v, values[0]) for v in values):
            return None
        options = [plain for value in values for plain in value.alternatives]
        if self.follower.level(self.site) >= SELECT_ARRAYS and all(map(self.is_older, options)):
            return ChoiceCarrier(options)
        return self.copy_of(values[-1], name)

    def _plan_structure(self, values: list[Any], name: str, level: int) -> Carrier | None:
        members = [found for value in values if (found := self.members(value)) is not None]
        if len(members) < len(values) or any(list(m) != list(members[0]) for m in members):
            return None
        parts = {}
        for key in members[0]:
            part = self.plan([m[key] for m in members], NOTHING, name, level + 1)
            if part is None:
                return None
            parts[key] = part
        return StructureCarrier(self, values[0], parts)


def emit_moves(follower: Follower, moves: Sequence[Move]) -> None:
    """Copy arrays to their carriers as if all at once."""
    pending = [(target, source) for target, source in moves if not same(target, source)]
    follower.origins.move(pending)
    while pending:
        for k, (target, source) in enumerate(pending):
            others = [
                other for j, (_, s) in enumerate(pending) if j != k for other in s.alternatives
            ]
            if all(other.storage is not target.storage for other in others):
                _copy(target, source)
                del pending[k]
                break
        else:  # Every target is still to be read, so one source steps aside.
            targets = {target.storage for target, _ in pending}
            k = next(
                k
                for k, (_, source) in enumerate(pending)
                if any(plain.storage in targets for plain in source.alternatives)
            )
            target, source = pending[k]
            pending[k] = target, _copy(allocate_like(source), source)


def _copy(target: Array, source: Array) -> Array:
    element = source.element(axes(len(source.dims)))
    target.storage.before_write()
    return target.initialize(element)  # not `overwrite`: in Python's eyes this is no write


def _are_alike(a: Array, b: Array) -> bool:
    return a.dims == b.dims and a.dtype == b.dtype


def _present(value: Any, otherwise: Any) -> Any:
    """What a variable holds on the paths where that isn't `otherwise`."""
    if type(value) is Maybe and value.otherwise is otherwise:
        return value.value
    return NOTHING if value is otherwise else value
