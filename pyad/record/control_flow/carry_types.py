"""Choosing a carry from samples of what a variable may hold, member by member if need be."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from pyad.record.control_flow.aliases import Move, have_one_order, is_fixed
from pyad.record.control_flow.carry import (
    NOTHING,
    ArrayCarry,
    Carry,
    ChoiceCarry,
    Lost,
    Maybe,
    MaybeCarry,
    NumberCarry,
    OneOf,
    OneOfCarry,
    RaggedCarry,
    are_alike,
    modes_of,
    present,
    same,
)
from pyad.record.control_flow.promotion import common_kind
from pyad.record.state.staging import SELECT_ARRAYS
from pyad.record.state.stand_ins import StandIn, is_done
from pyad.record.state.undo_log import Slot
from pyad.record.syntax import Site
from pyad.recording.reconstruct import Target
from pyad.recording.sources import ABSENT
from pyad.support import trace_rules
from pyad.support.ownership import builtin_base
from pyad.support.pytree import children, slots_of
from pyad.tracing import (
    Array,
    Extent,
    Storage,
    allocate,
    allocate_like,
)
from pyad.tracing.mixed import joint_kinds
from pyad.tracing.subclass_arrays import SubclassArray
from pyad.tracing.views import bound_of

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

_DEEPEST = 4
_PLAIN, _CLASS = ".plain", ".class"  # No attribute has such a name.
_TIMES = itertools.count(1)


class StructureCarry(Carry):
    """A tuple, or a copy of a list, dict or object. Neither copy nor original may then change."""

    def __init__(self, carry_types: CarryTypes, like: Any, parts: dict[Any, Carry]) -> None:
        self.carry_types = carry_types
        self.kind = type(like)
        self.parts = parts

    def accepts(self, value: Any) -> bool:
        members = self.carry_types.members(value) if type(value) is self.kind else None
        return (
            members is not None
            and list(members) == list(self.parts)
            and all(part.accepts(members[key]) for key, part in self.parts.items())
        )

    def store(self, value: Any, moves: list[Move]) -> None:
        members = (
            {} if value is NOTHING else self.carry_types.members(self.carry_types.freeze(value))
        )
        assert members is not None
        for key, part in self.parts.items():
            part.store(members.get(key, NOTHING), moves)

    def load(self) -> Any:
        return self.carry_types.build(
            self.kind, {key: part.load() for key, part in self.parts.items()}
        )


class CarryTypes:
    """Chooses the carries of one site."""

    def __init__(
        self, context: RecordingContext, site: Site, open_list: Callable[[Any], None]
    ) -> None:
        self.context = context
        self.site = site
        self.depth = context.trace.depth
        self.frozen: list[Any] = []
        self._open_list = open_list
        self._time = next(_TIMES)
        self.storages: set[Storage] = set()
        """Those of its carries."""

    def plan(self, samples: Sequence[Any], entry: Any, name: str, level: int = 0) -> Carry | None:
        """A carry for all of `samples`, if there is one. `entry` predates the site."""
        values = [value for value in samples if value is not NOTHING]
        if not values:
            return Carry()
        first = values[0]
        if all(same(first, value) for value in values):
            if len(values) > 1 or same(first, entry) or self._is_steady(first):
                return Carry(first)
        if any(type(v) is Lost or (level and type(v) in (Maybe, OneOf)) for v in values):
            return None
        for otherwise in (ABSENT, None) if level == 0 else ():
            bound = [present(value, otherwise) for value in values]
            if any(new is not old for new, old in zip(bound, values, strict=True)):
                inner = self.plan(bound, entry, name, level + 1)
                return inner and MaybeCarry(inner, otherwise, name)
        if level == 0 and all(map(modes_of, values)):
            return OneOfCarry(values, name)
        if kind := common_kind(values):
            return NumberCarry(*joint_kinds(kind, values))
        if all(isinstance(value, Array) for value in values):
            return self._plan_array(values, name)
        is_shallow = level < _DEEPEST or type(first) is SubclassArray
        if (
            is_shallow
            and level < 2 * _DEEPEST
            and all(type(value) is type(first) for value in values)
        ):
            return self._plan_structure(values, name, level)
        return None

    def members(self, value: Any) -> dict[Any, Any] | None:
        """The members of a value that can be carried member by member."""
        if type(value) is SubclassArray:
            held = self.context.subclasses.attributes_of(value)
            return {_PLAIN: value.plain, _CLASS: value.pytype} | dict(sorted(held.items()))
        if isinstance(value, StandIn):
            return value.carried_members()
        if type(value) is list:
            self._open_list(value)
        elif type(value) is dict:
            self.context.external.open(value)
        elif not isinstance(value, tuple) or hasattr(value, "__dict__"):
            return self._attributes(value)
        return dict(children(value) or ())

    def _attributes(self, value: object) -> dict[Any, Any] | None:
        """As `f` sees them: those of an external object are read under guards."""
        if not trace_rules.is_record(value) or hasattr(type(value), "__del__"):
            return None
        kind: type = type(value)
        external, names = self.context.external, slots_of(kind) or ()
        slots = {name: external.read(Slot(Target.ATTRIBUTE, value, name)) for name in names}
        return slots | (self.members(external.namespace(value)) or {})

    def build(self, kind: type, members: dict[Any, Any]) -> Any:
        """A frozen value of that kind with these members."""
        slots = slots_of(kind) or ()
        if issubclass(kind, tuple):
            return tuple.__new__(kind, members.values())
        if kind is list or kind is dict:
            return self.freeze(list(members.values()) if kind is list else members)
        if issubclass(kind, StandIn):
            return self.freeze(kind.from_carried(self.context, members))
        if kind is SubclassArray:
            record = SubclassArray(members.pop(_PLAIN), members.pop(_CLASS))
        else:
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
            changes = self.context.undo_log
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

    def copy_of(self, samples: Sequence[Array], name: str) -> ArrayCarry:
        """A new carry for arrays like these, laid out as the last one."""
        return ArrayCarry(self._own(allocate_like(samples[-1], name), samples))

    def _own(self, array: Array, samples: Sequence[Array]) -> Array:
        for sample in samples:
            self.context.aliases.will_hold(array, sample, self.site)
        self.storages.add(array.storage)
        self.context.identities.add(array)
        self.context.aliases.births[array.storage] = self._time
        return array

    def _is_steady(self, value: Any) -> bool:
        if isinstance(value, Array):
            return self.is_older(value)
        is_constant = type(value) in trace_rules.ATOMS or isinstance(value, trace_rules.FIXED)
        return is_constant or value is ABSENT or is_done(value) or value in self.context.external

    def _plan_array(self, values: list[Array], name: str) -> Carry | None:
        if any(Extent in map(type, value.dims) for value in values):
            return self._plan_ragged(values, name)
        if not all(are_alike(value, values[0]) for value in values):
            return None
        options = [plain for value in values for plain in value.alternatives]
        may_select = self.context.staging.level(self.site) >= SELECT_ARRAYS and have_one_order(
            options
        )
        if may_select and all(map(self.is_older, options)):
            return ChoiceCarry(options)
        return self.copy_of(values, name)

    def _plan_ragged(self, values: list[Array], name: str) -> Carry | None:
        last = values[-1]
        if any((value.ndim, value.dtype) != (last.ndim, last.dtype) for value in values):
            return None
        along = list(zip(*(value.dims for value in values), strict=True))
        varying = [k for k, dims in enumerate(along) if Extent in map(type, dims)]
        if any(len(set(dims)) > 1 for k, dims in enumerate(along) if k not in varying):
            return None
        bounds = [max(map(bound_of, dims)) for dims in along]
        room = allocate(bounds, last.dtype, last.layout.memory_order(), name)
        return RaggedCarry(self.context.identities, self._own(room, values), varying)

    def _plan_structure(self, values: list[Any], name: str, level: int) -> Carry | None:
        members = [found for value in values if (found := self.members(value)) is not None]
        if len(members) < len(values) or any(list(m) != list(members[0]) for m in members):
            return None
        parts = {}
        for key in members[0]:
            part = self.plan([m[key] for m in members], NOTHING, name, level + 1)
            if part is None:
                return None
            parts[key] = part
        return StructureCarry(self, values[0], parts)
