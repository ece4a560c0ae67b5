"""Carries: the registers and buffers that hold a variable whose value depends on the path taken.

Each path stores its value there, and the code that follows loads it.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pyad import _core
from pyad.library.base.operands import size_along
from pyad.record.control_flow.aliases import Move, keeps_layout
from pyad.record.control_flow.array_identity import ArrayIdentities
from pyad.record.control_flow.promotion import fits
from pyad.record.state.context import RecordingContext
from pyad.record.state.stand_ins import is_done
from pyad.record.syntax import Site
from pyad.support import trace_rules
from pyad.tracing import (
    Array,
    Choice,
    Extent,
    Scalar,
    allocate_like,
    as_scalar,
    choose,
    current,
    mixed,
)
from pyad.tracing.elements import axes, core_name, literal, op, real
from pyad.tracing.scalars import DTYPES, Mix
from pyad.tracing.views import Dim, bound_of

NOTHING: Any = type("Nothing", (), {})()
"""In place of a value that will not be read on this path."""


@dataclass(frozen=True, slots=True)
class Lost:
    """The value of a variable that `site` could not merge. Reading it restarts the recording."""

    site: Site
    name: str
    inner: tuple[Site, ...] = ()
    """The sites inside a branch that could not merge it either, such as each `elif`."""


@dataclass(frozen=True, slots=True)
class Maybe:
    """An optional value: `value` if `is_bound`, and `otherwise` (None or ABSENT) if not."""

    value: Any
    is_bound: Any
    otherwise: Any
    name: str


@dataclass(frozen=True, slots=True)
class OneOf:
    """A value that is `options[selector]`, among strings or the members of enums."""

    options: tuple[Any, ...]
    selector: Scalar
    name: str


def same(a: Any, b: Any) -> bool:
    """Whether nothing can tell `a` from `b`."""
    if a is b or (is_done(a) and is_done(b)):
        return True
    if isinstance(a, Array) and isinstance(b, Array):
        return a.identity == b.identity
    if type(a) is not type(b):
        return False
    if type(a) is Scalar:
        return bool(a.pytype is b.pytype and a.expr == b.expr and a.mix is b.mix)
    if type(a) is slice:
        return same(a.start, b.start) and same(a.stop, b.stop) and same(a.step, b.step)
    return type(a) in trace_rules.ATOMS and repr(a) == repr(b)


class Carry:
    """A loop-carried value, or phi. This base carries nothing: the variable keeps one `value`."""

    is_for_variables = False
    """Whether `load` gives a stand-in that only the hooks for reading a variable understand."""

    def __init__(self, value: Any = NOTHING) -> None:
        self.value = value

    def accepts(self, value: object) -> bool:
        """Whether `store` can take `value`."""
        return same(value, self.value)

    def store(self, value: object, moves: list[Move]) -> None:
        """Emit the stores of numbers, and add those of arrays to `moves`. It takes NOTHING too."""

    def load(self) -> Any:
        """The variable's value from here on."""
        return self.value


class NumberCarry(Carry):
    """The carry of a number, traced as the first of `kinds`, that may really be any of them."""

    def __init__(self, *kinds: type) -> None:
        self.kinds, self.kind = kinds, kinds[0]
        dtype = DTYPES[self.kind]
        self.registers = [
            _core.local("v", core_name(dtype)) for _ in range(1 + (dtype.kind == "c"))
        ]
        self.code = _core.load(_core.local("type", "int8")) if len(kinds) > 1 else None
        rounds = len(kinds) > 1 and self.kind in mixed.SINGLES
        self.exact = NumberCarry(mixed.SINGLES[self.kind]) if rounds else None

    def accepts(self, value: object) -> bool:
        is_tagged = self.code is not None
        kinds = mixed.kinds_of(value) if is_tagged else mixed.joint_kinds(self.kind, [value])
        return fits(value, self.kind) and set(kinds) <= set(self.kinds)

    def store(self, value: object, moves: list[Move]) -> None:
        number = as_scalar(self.kind(0) if value is NOTHING else value)
        number.store_to(self.registers, DTYPES[self.kind])
        if self.code is not None:
            number.owner.assign((), self.code, mixed.code_of(number))
        if self.exact:
            self.exact.store(mixed.exact(number), moves)

    def load(self) -> Scalar:
        number = Scalar.load_from(self.registers, self.kind)
        if self.code is not None:
            exact = self.exact.load() if self.exact else None
            number.mix = Mix(self.kinds, number.owner.value(self.code), exact)
        return number


class ArrayCarry(Carry):
    """The carry of an array, which holds a copy."""

    def accepts(self, value: Any) -> bool:
        is_alike = isinstance(value, Array) and are_alike(value, self.value)
        return is_alike and _admits_layout(self.value, value)

    def store(self, value: Any, moves: list[Move]) -> None:
        if value is NOTHING:
            self.value.initialize(literal(0, self.value.dtype))
        else:
            moves.append((self.value, value))


class RaggedCarry(Carry):
    """The carry of an array whose lengths along some axes vary, up to those of `room`."""

    def __init__(self, origins: ArrayIdentities, room: Array, varying: Iterable[int]) -> None:
        self.origins = origins
        self.room = room
        self.lengths = {k: NumberCarry(int) for k in varying}
        room.storage.has_slack = not self.lengths.keys() <= {room.layout.memory_order()[0]}

    def accepts(self, value: object) -> bool:
        return (
            isinstance(value, Array)
            and (value.ndim, value.dtype) == (self.room.ndim, self.room.dtype)
            and all(
                bound_of(dim) <= bound_of(most) if k in self.lengths else dim == most
                for k, (dim, most) in enumerate(zip(value.dims, self.room.dims, strict=True))
            )
            and _admits_layout(self.room, value)
        )

    def store(self, value: Any, moves: list[Move]) -> None:
        for k, length in self.lengths.items():
            length.store(NOTHING if value is NOTHING else size_along(value.dims[k]), moves)
        if value is not NOTHING:
            moves.append((self._part(value.dims), value))

    def load(self) -> Array:
        dims = list(self.room.dims)
        for k, carry in self.lengths.items():
            length = carry.load()
            dims[k] = Extent(real(length.expr), bound_of(dims[k]), length.depth)
        self.origins.add(part := self._part(dims))
        return part

    def _part(self, dims: Sequence[Dim]) -> Array:
        along = zip(self.room.layout.axes, dims, strict=True)
        return self.room.viewed(lambda view: view.with_axes([a.scaled(1, n) for a, n in along]))


class ChoiceCarry(Carry):
    """The carry of a selector among arrays that exist already."""

    def __init__(self, options: Sequence[Array]) -> None:
        self.options = list({option.identity: option for option in options}.values())
        self.numbers = {option.identity: k for k, option in enumerate(self.options)}
        self.selector = NumberCarry(int)

    def accepts(self, value: object) -> bool:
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


class MaybeCarry(Carry):
    """The carry of a variable that some paths leave unbound, or None."""

    is_for_variables = True

    def __init__(self, inner: Carry, otherwise: object, name: str) -> None:
        self.inner = inner
        self.otherwise = otherwise
        self.name = name
        self.flag = NumberCarry(bool)

    def accepts(self, value: object) -> bool:
        return value is self.otherwise or self.inner.accepts(present(value, self.otherwise))

    def store(self, value: object, moves: list[Move]) -> None:
        is_bound = value.is_bound if type(value) is Maybe else value is not self.otherwise
        self.flag.store(is_bound, moves)
        self.inner.store(present(value, self.otherwise), moves)

    def load(self) -> Maybe:
        return Maybe(self.inner.load(), self.flag.load(), self.otherwise, self.name)


class OneOfCarry(Carry):
    """The carry of one of a few constants, such as a state machine's mode."""

    is_for_variables = True

    def __init__(self, samples: Iterable[Any], name: str) -> None:
        self.options: list[Any] = []
        self.name = name
        self.selector = NumberCarry(int)
        for option in itertools.chain.from_iterable(map(modes_of, samples)):
            if self._number(option) is None:
                self.options.append(option)

    def accepts(self, value: object) -> bool:
        return bool(options := modes_of(value)) and None not in map(self._number, options)

    def store(self, value: Any, moves: list[Move]) -> None:
        number = NOTHING if value is NOTHING else self._number(modes_of(value)[0])
        for k, option in enumerate(modes_of(value)[1:], 1):
            number = number + (value.selector == k) * (self._number(option) - number)
        self.selector.store(number, moves)

    def load(self) -> OneOf:
        return OneOf(tuple(self.options), self.selector.load(), self.name)

    def _number(self, mode: object) -> Any:
        return next((k for k, option in enumerate(self.options) if same(option, mode)), None)


def emit_moves(context: RecordingContext, moves: Sequence[Move]) -> None:
    """Copy arrays to their carries as if all at once."""
    pending = [(target, source) for target, source in moves if not same(target, source)]
    context.identities.move(pending)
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


def _admits_layout(target: Array, source: Array) -> bool:
    return target.unknown_layout is not None or keeps_layout(target, source)


def are_alike(a: Array, b: Array) -> bool:
    """Whether two arrays have one shape and dtype."""
    return a.dims == b.dims and a.dtype == b.dtype


def present(value: object, otherwise: object) -> Any:
    """What a variable holds on the paths where that isn't `otherwise`."""
    if type(value) is Maybe and value.otherwise is otherwise:
        return value.value
    return NOTHING if value is otherwise else value


def modes_of(value: object) -> tuple[Any, ...]:
    """The strings or members of enums that a variable may hold, if it holds nothing else."""
    if type(value) is OneOf:
        return value.options
    return (value,) if type(value) is str or isinstance(value, enum.Enum) else ()
