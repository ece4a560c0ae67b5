"""Labelled objects that are older than the call: labels are guarded, and arrays are inputs."""

from __future__ import annotations

import copy
import enum
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from operator import attrgetter
from typing import Any

from pyad.record.effects import effect_calls
from pyad.record.foreign.describe import Describer
from pyad.record.labelled.formats import Format, Labels
from pyad.record.labelled.tables import Column, Table, Tables, table_of
from pyad.record.state.context import RecordingContext
from pyad.record.state.signals import Restart
from pyad.record.state.stand_ins import StandIn
from pyad.record.state.undo_log import Slot
from pyad.recording.reconstruct import Computed, Target, Template
from pyad.recording.sources import Accessor, GuardKind
from pyad.support.pytree import Part
from pyad.tracing.arrays import version_of


class Use(enum.Enum):
    """What an earlier recording has found that `f` does to an object of pandas."""

    WRITTEN = enum.auto()
    """It stores to the object itself, and so starts with copies of the arrays."""
    CHANGED_BY_EFFECTS = enum.auto()
    """It has the library change the object, and so reads that when it comes to the line."""


@dataclass(frozen=True)
class _Text:
    """The accessor of a part that holds no numbers."""

    format: Format
    k: int

    def __call__(self, value: object) -> Labels:
        return Labels(self.format.get(value, self.k))


class ExternalTable(Table):
    """The table of `origin`, an external object."""

    def __init__(self, context: RecordingContext, format: Format, origin: Any) -> None:
        self.origin, self.source = origin, context.external.source_of(origin)
        self.is_changed = self.is_output = False
        self._is_detached = False
        """Whether `like` no longer comes from the start of the call."""
        self._route = context.external.sources.route(self.source)
        self._loaded: dict[int, Any] = {}
        loads = {k: partial(self._load, k) for k in format.numeric_parts(origin)}
        columns = {k: Column(load=load) for k, load in loads.items()}
        super().__init__(context, format, format.skeleton(origin), columns)
        self.holder, self._is_read = origin, False
        self._first = format.skeleton(origin)
        self.guard_labels = cache(partial(self.guard, format.labels))
        context.undo_log.forget_birth(self)  # It may be first met in a loop.
        self._is_stale = self._is(Use.CHANGED_BY_EFFECTS)

    def guard(self, question: Callable[[Any], Labels]) -> None:
        """Have each call make sure that its answer is as it was at the start."""
        external, self._is_read = self.context.external, True
        label = f"the labels of {external.label(self.source)}"
        source = external.source(Accessor.CALL, self.source, question, label)
        external.sources.guard(source, GuardKind.EQUAL, question(self._first))

    def guard_columns(self, question: Callable[[Any], Labels]) -> None:
        if not self._is_detached:
            self.guard(question)

    def guard_text(self, parts: Iterable[int]) -> None:
        for k in () if self._is_detached else parts:
            self.guard(_Text(self.format, k))

    def _load(self, k: int) -> Any:
        context, external, self._is_read = self.context, self.context.external, True
        label = external.label(self.source)
        label += f", part {k}" if self.format.count(self.origin) > 1 else ""
        source = external.source(Accessor.CALL, self.source, Part(k), label)
        array = self._loaded[k] = external.wrap_once(self.format.part(self.origin, k), source)
        if self._is(Use.WRITTEN):
            with context.trace.hoisted():
                return array.copy()
        return array

    def _is(self, use: Use) -> bool:
        return (self._route, use) in self.context.speculation.fixed

    def _learn(self, use: Use, *, restart: bool) -> None:
        if not self._is(use):
            self.context.speculation.fixed.add((self._route, use))
            if restart:
                self.context.interrupt(Restart())

    def refresh(self) -> None:
        if self._is_stale:
            self._is_stale = False
            now = table_of(effect_calls.run_once(self.context, copy.deepcopy, (self.origin,), {}))
            if now is None:
                cause = f"pyad can't follow a {self.format.kind.__name__} that now holds objects."
                raise self.context.refusal(cause, "Keep them in a list or a dict.")
            self.like, self.guard_labels, self._is_detached = now.like, now.guard_labels, True
            self.columns = {k: Column(array.copy()) for k, array in now.arrays().items()}

    def given_to_effect(self) -> None:
        if self._is_the_real_thing():
            if self._is_detached:  # A loop's next trip would read what this one has.
                self.context.abort_staging(f"it may change a {self.format.kind.__name__}")
            self._is_stale = True

    def leaves_change_to_library(self, is_active: bool) -> bool:
        """As with any library's object, a change that has no derivative really happens."""
        context = self.context
        if is_active or self.is_output or not self._is_the_real_thing():
            return False
        if not context.is_traced:
            return self._is(Use.CHANGED_BY_EFFECTS)
        # Inputs are read at the start of a call, and so can't be changed during it.
        name = self.format.kind.__name__
        if self._is_read and context.journal.outcomes:
            cause = f"pyad can't follow a {name} that is both read and changed."
            raise context.refusal(cause, "Change a copy of it, or change it between calls.")
        self._learn(Use.CHANGED_BY_EFFECTS, restart=self._is_read)
        context.abort_staging(f"it changes a {name} from outside")
        return True

    def _is_the_real_thing(self) -> bool:
        """Whether the library may be given `origin` in place of this table."""
        is_differentiated = id(self.origin) in self.context.external.differentiated
        is_written = self.is_changed or self._is(Use.WRITTEN)
        return self.format.copies_on_write and not (is_written or is_differentiated)

    def before_change(self) -> None:
        context = self.context
        context.before_change(self.origin)
        super().before_change()
        if self.format.copies_on_write and not self._is_detached and not self._is(Use.WRITTEN):
            if context.is_traced:
                self._learn(Use.WRITTEN, restart=True)
            for k, array in self.arrays().items():
                self.columns[k].array = array.copy()
        self.is_changed |= self.format.copies_on_write

    def relabel(self, like: Any, columns: dict[int, Column]) -> None:
        super().relabel(like, columns)
        self.is_changed = self._is_detached = True

    def is_replaced(self) -> bool:
        """Whether the real object needs more than the writes to its arrays to be as `f` left it."""
        if self.is_changed or self._is_detached:
            return self.is_changed
        has_new_attrs = self.format.labels(self.like) != self.format.labels(self._first)
        return has_new_attrs or bool(self.replaced_parts())

    def replaced_parts(self) -> list[int]:
        """Those that no longer hold the caller's array."""
        now = {k: column.array for k, column in self.columns.items()}
        return [k for k, array in self._loaded.items() if now.get(k) is not array]

    def template(self, describer: Describer) -> Template:
        if describer.outlives_the_call:
            is_itself = not self.is_replaced() and not any(
                version_of(column.array) for column in self.columns.values()
            )
        else:
            is_itself = self._is_the_real_thing()
        if is_itself:
            return describer.external(self.origin)
        self.refresh()
        return super().template(describer)


def adopt(context: RecordingContext, format: Format, value: Any) -> Any:
    """The stand-in of an external object."""
    adopted = context.state_of(Tables).external
    if id(value) not in adopted:
        adopted[id(value)] = ExternalTable(context, format, value).stand_in()
    return adopted[id(value)]


class _State(StandIn):
    """One attribute of the real object that a stand-in becomes."""

    def __init__(self, stand_in: object, name: str) -> None:
        self.stand_in, self.name = stand_in, name

    def template_by(self, describer: Describer) -> Template:
        return Computed(attrgetter(self.name), [describer.template(self.stand_in)])


def store_changes(context: RecordingContext, returned: object, wrt: Sequence[int]) -> object:
    """At the end of a recording, store what `f` has made of each external object."""
    tables = [table_of(x) for x in context.state_of(Tables).external.values()]
    for table in [table for table in tables if table.is_replaced()]:
        _require_own_holders(table, tables)
        for name in table.format.state:
            state = _State(table.stand_in(), name)
            context.store(Slot(Target.ATTRIBUTE, table.origin, name), state)
    return returned


def _require_own_holders(table: ExternalTable, tables: Sequence[ExternalTable]) -> None:
    """A new array in a holder that two objects share has reached only one of their stand-ins."""
    replaced = table.replaced_parts()
    holders = {id(x) for k, x in enumerate(table.format.holders(table.origin)) if k in replaced}
    for other in tables:
        if other is not table and holders & set(map(id, other.format.holders(other.origin))):
            raise table.context.refusal(
                "pyad can't follow a store to `data` of a variable that two objects share.",
                "Write into the array, as in `a.data[...] = values`, or use one of the two.",
            )
