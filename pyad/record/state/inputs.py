"""External arrays and numbers as inputs of the IR, and the memory that those arrays share."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from pyad.errors import MutationError
from pyad.library.base.object_arrays import is_untraced_array
from pyad.record.state.signals import Restart
from pyad.recording.recording import ArrayInput, ScalarInput
from pyad.recording.sources import NO_PARENT, Accessor, SourceTable
from pyad.support.overlap_index import OverlapIndex
from pyad.tracing import Array, Scalar, Storage, import_array, import_number, import_overlapping
from pyad.tracing.elements import is_supported, parts

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


@dataclass
class AliasGroups:
    """The groups of input arrays that share memory, kept across the restarts of one recording."""

    sources: SourceTable = field(default_factory=SourceTable)
    groups: list[dict[int, np.ndarray]] = field(default_factory=list)
    """The arrays, by source, that must be views of one storage."""


@dataclass
class Imported:
    """An external array that is an input of the IR, with its tracer."""

    source: int
    real: np.ndarray
    tracer: Array
    input: int
    is_output: bool = False
    result: int | None = None


class Inputs:
    """The IR's inputs: the external arrays and numbers that one run has read."""

    def __init__(self, context: RecordingContext, alias_groups: AliasGroups) -> None:
        self.context = context
        self.alias_groups = alias_groups
        self.active: set[int] = set()
        """The sources that are differentiated."""
        self.params: set[int] = set()
        self.param_by_id: dict[int, int] = {}
        """The same sources, by the id of their array."""
        self.constants: set[int] = set()
        """The positions of the arguments that were passed as Constant."""
        self.arrays: dict[int, Imported] = {}
        self.scalars: dict[int, ScalarInput] = {}
        self.members: dict[Storage, list[Imported]] = {}
        self._every_array: OverlapIndex[Imported] = OverlapIndex()
        # Those that even an array which is only read must not overlap unnoticed.
        self._watched_arrays: OverlapIndex[Imported] = OverlapIndex()
        self._used: set[Storage] = set()
        self._safe_to_write: set[Storage] = set()
        self._numbers: dict[int, Scalar] = {}
        self._number_sources: dict[int, int] = {}  # by the id of each of those tracers
        self._integers: dict[Any, int] = {}  # the source behind each buffer that holds an int
        self._clones: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    # Numbers

    def number(self, value: object, source: int) -> Scalar:
        """A number that may differ from call to call."""
        if source in self._numbers:
            return self._numbers[source]
        position = len(self.context.trace.inputs)
        scalar = self._numbers[source] = import_number(
            value, self._label(source), active=source in self.active
        )
        self._number_sources[id(scalar)] = source
        self.scalars[source] = ScalarInput(source, position, scalar.dtype)
        if scalar.dtype.kind in "iu":
            self._integers.update(dict.fromkeys(parts(scalar.expr)[0].buffers, source))
        return scalar

    def real_number(self, value: object) -> Any:
        """The external number that `value` stands for, if it stands for one. Else `value`."""
        source = self._number_sources.get(id(value))
        with self.context.external.restored():
            return (
                value
                if source is None
                else self.alias_groups.sources.fetch(source, self.context.journal.args)
            )

    def steady_integers(self, value: Any) -> list[Any]:
        """The routes of the int inputs in an expression that have never been seen to change."""
        sources = [self._integers[buffer] for buffer in value.buffers if buffer in self._integers]
        routes = map(self.alias_groups.sources.route, sources)
        return [route for route in routes if route not in self.context.speculation.varying]

    def fix_demanded_integers(self) -> None:
        """Ints that Python needed are sizes, most likely, and compile better as constants."""
        self.fix_integers(self.context.trace.guarded)

    def fix_integers(self, values: Iterable[Any]) -> None:
        """Restart, with the steady ints in these expressions as constants."""
        routes = {route for value in values for route in self.steady_integers(value)}
        if routes - self.context.speculation.fixed:
            self.context.speculation.fixed |= routes
            self.context.interrupt(Restart())

    # Arrays

    def array(self, real: np.ndarray, source: int) -> Any:
        """What stands for an external array."""
        if not self.context.is_traced:
            return self._clone(real)
        if source not in self.arrays:
            group = next((group for group in self.alias_groups.groups if source in group), None)
            if group:
                self._import_group(group)
            else:
                position = len(self.context.trace.inputs)
                protection = "was passed as Constant" if self.is_constant(source) else None
                tracer = import_array(
                    real, self._label(source), active=source in self.active, protection=protection
                )
                self._add(Imported(source, real, tracer, position))
            self._separate(self.members[self.arrays[source].tracer.storage], only_from_written=True)
        return self.arrays[source].tracer

    def met_unhooked(self, real: np.ndarray, *, is_write: bool = False) -> None:
        """A real array has come round the hooks, so no guard watches it and no write is undone."""
        if self.context.is_traced and is_write and is_untraced_array(real):
            if not real.flags.writeable:
                raise self.context.refusal(
                    "pyad can't follow a write to an array of text or objects from outside.",
                    "Write to a copy of it, or use a list.",
                )
            self.context.abort_staging("it writes to an array of text or objects", real)
        if not self.context.is_traced or not is_supported(real.dtype):
            return
        if is_write or any(np.may_share_memory(real, other.real) for other in self.arrays.values()):
            raise self.context.refusal(
                "pyad can't follow an array that comes out of a library's object.",
                "Pass the array to the function as an argument.",
            )
        self.context.mark_uncacheable("it uses an array that comes out of a library's object")

    def imported(self, tracer: Array) -> Imported | None:
        """The external array that `tracer` is the whole of."""
        members = self.members.get(tracer.storage, ())
        same = [member for member in members if member.tracer.identity == tracer.identity]
        return next((m for m in same if m.tracer is tracer), same[0] if same else None)

    def use(self, storage: Storage) -> None:
        """`storage` is being read or written."""
        if storage not in self._used:
            self._used.add(storage)
            self.context.read_set.arrays += [
                member.source for member in self.members.get(storage, ())
            ]

    def before_write(self, storage: Storage) -> None:
        """`storage` is about to be written, so its sharing with other arrays starts to matter."""
        members = self.members.get(storage)
        if members is None or storage in self._safe_to_write:
            return
        self._separate(members, only_from_written=False)
        for member in members:
            if member.tracer.layout.may_repeat_elements():
                self._share_with_itself(member)
        for a, b in itertools.combinations([m for m in members if m.source in self.active], 2):
            if np.shares_memory(a.real, b.real):
                cause = (
                    f"`{self._label(a.source)}` and `{self._label(b.source)}` are both in `wrt`, "
                )
                cause += "and share memory that the function writes."
                raise MutationError(self.context.trace.explain(cause, "Pass a copy of one."))
        # Only now: a loop that an error above has cut short is tried again, unrolled.
        self._safe_to_write.add(storage)

    def describe(self) -> list[ArrayInput]:
        """The table of arrays for the recording."""
        table: list[ArrayInput] = []
        for members in self.members.values():
            leader, base = len(table), _address(members[0].real)
            table += [
                ArrayInput(
                    m.source, m.input, m.real.dtype, m.real.shape, m.real.strides, leader,
                    _address(m.real) - base, is_written(m), m.result if is_written(m) else None,
                    m.is_output, m.source in self.params,
                )
                for m in members
            ]  # fmt: skip
        return table

    def _import_group(self, group: dict[int, np.ndarray]) -> None:
        sources = sorted(
            group, key=lambda source: source in self.active
        )  # The last one gets the partials.
        first = len(self.context.trace.inputs)
        tracers = import_overlapping(
            [group[source] for source in sources],
            [self._label(source) for source in sources],
            [source in self.active for source in sources],
        )
        for k, (source, tracer) in enumerate(zip(sources, tracers, strict=True)):
            if self.is_constant(source):
                tracer = tracer.viewed(lambda view: view, writable=False)
            self._add(Imported(source, group[source], tracer, first + k))

    def _add(self, imported: Imported) -> None:
        self.arrays[imported.source] = imported
        self.members.setdefault(imported.tracer.storage, []).append(imported)
        self._every_array.add(imported.real, imported)
        may_be_instance = self.alias_groups.sources.entries[imported.source].access is Accessor.CALL
        if imported.source in self.params or may_be_instance:
            self._watched_arrays.add(imported.real, imported)

    def _separate(self, members: list[Imported], *, only_from_written: bool) -> None:
        """Restart with a larger group if `members` share elements with an array outside theirs."""
        storage = members[0].tracer.storage
        is_param = any(member.source in self.params for member in members)
        newly_written = self.context.trace.newly_written
        while newly_written:
            for member in self.members.get(newly_written.pop(), ()):
                self._watched_arrays.add(member.real, member)
        index = self._watched_arrays if only_from_written and not is_param else self._every_array
        sharing = [
            other.tracer.storage
            for member in members
            for other in index.near(member.real)
            if other.tracer.storage is not storage
            if not only_from_written
            or other.tracer.storage.written
            or (other.source in self.params) != is_param
            or any(self._is_attribute_of(part.source, other.source) for part in members)
            if np.shares_memory(other.real, member.real)
        ]
        if sharing:
            storages = dict.fromkeys([storage, *sorted(sharing, key=self._first_input)])
            merged = {m.source: m.real for s in storages for m in self.members[s]}
            others = [
                group for group in self.alias_groups.groups if merged.keys().isdisjoint(group)
            ]
            self.alias_groups.groups = [*others, merged]
            self.context.interrupt(Restart())

    def _first_input(self, storage: Storage) -> int:
        return self.members[storage][0].input

    def _is_attribute_of(self, part: int, whole: int) -> bool:
        """Whether `part` lies under the differentiated instance whose memory is `whole`."""
        entries = self.alias_groups.sources.entries
        if whole not in self.active or entries[whole].access is not Accessor.CALL:
            return False
        while part not in (NO_PARENT, entries[whole].parent):
            part = entries[part].parent
        return part != NO_PARENT

    def _share_with_itself(self, member: Imported) -> None:
        """Restart with `member` laid out as it is in memory, so that one write shows everywhere."""
        if member.source in self.active:
            cause = f"`{self._label(member.source)}` is in `wrt`, and repeats elements of memory "
            cause += "that the function writes."
            raise MutationError(self.context.trace.explain(cause, "Pass a copy of it."))
        if not any(member.source in group for group in self.alias_groups.groups):
            self.alias_groups.groups.append({member.source: member.real})
            self.context.interrupt(Restart())

    def is_constant(self, source: int | None) -> bool:
        """Whether a source lies under an argument that was passed as Constant."""
        return (
            source is not None and self.alias_groups.sources.argument_of(source) in self.constants
        )

    def _label(self, source: int) -> str:
        return self.alias_groups.sources.entries[source].label

    def _clone(self, real: np.ndarray) -> np.ndarray:
        """A copy for a replay, which shares memory with other copies as the originals do."""
        root = real
        base: Any = real.base
        while base is not None:
            root = base if isinstance(base, np.ndarray) else root
            base = getattr(base, "base", None)
        if type(real) is not np.ndarray or real.dtype.hasobject or not root.flags.forc:
            return real.copy()
        if id(root) not in self._clones:
            self._clones[id(root)] = root, root.flatten("A")
        offset = _address(real) - byte_bounds(root)[0] if real.size else 0
        clone = np.ndarray(real.shape, real.dtype, self._clones[id(root)][1], offset, real.strides)
        clone.flags.writeable = real.flags.writeable
        return clone


def is_written(imported: Imported) -> bool:
    """Whether the final contents of an external array go back to it."""
    return imported.tracer.storage.written and imported.tracer.writable


def _address(array: np.ndarray) -> int:
    return int(array.__array_interface__["data"][0])
