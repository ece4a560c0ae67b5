"""Lists that grow inside staged regions, such as a time loop's snapshots.

The items go to an append buffer, like the stacked outputs of a scan, with a run-time count. The
program can read single items there. The list itself gets them only when Python looks at all of it,
which guards that count.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from types import CellType
from typing import Any, NamedTuple

import numpy as np

from pyad.library.base.slicing import index_of, minus, position
from pyad.record.control_flow.carry import OneOf, modes_of, same
from pyad.record.control_flow.carry_types import CarryTypes
from pyad.record.control_flow.promotion import fits, kind_of
from pyad.record.state.context import RecordingContext
from pyad.record.state.stand_ins import Future, StandIn
from pyad.record.state.undo_log import Region, Slot
from pyad.record.syntax import Site
from pyad.recording.reconstruct import Target
from pyad.recording.sources import ABSENT
from pyad.support import trace_rules
from pyad.tracing import (
    Array,
    Cause,
    Extent,
    Scalar,
    allocate,
    as_scalar,
    choose,
    concrete,
    evaluate,
)
from pyad.tracing.concretisation import fixed_shape
from pyad.tracing.elements import INT, Index, as_expr, axes, convert, literal, op, real, select
from pyad.tracing.mixed import kinds_of
from pyad.tracing.scalars import DTYPES
from pyad.tracing.subclass_arrays import SubclassArray

_MOST_OLDER_ITEMS = 8
_USUAL_ELEMENTS = 2**14
_LEAST_ROOM = 16
_USUAL_MODES = 64  # that branches put in a list, which a loop may make anew on each trip
_USUAL_STEPS = 2**11  # of an integrator, for which recording again is slow

_Form = tuple[type, tuple[Any, ...]] | None
"""The type and the keys of a tuple, a dict or an object. None for any other item."""


class Column:
    """The stacked items of an append buffer, or one member of each if they have members."""

    def __init__(self, first: Any, room: int) -> None:
        self.kind = kind_of(first)
        dims, dtype = ((), DTYPES[self.kind]) if self.kind else (first.dims, first.dtype)
        self.rows = allocate((room, *dims), dtype, name="appended").initialize(literal(0, dtype))

    def accepts(self, value: object) -> bool:
        """Whether a row can hold `value`."""
        if self.kind:
            wraps = self.rows.dtype.kind in "iu" and self.rows.dtype != INT
            return kinds_of(value) == (self.kind,) if wraps else fits(value, self.kind)
        rows = self.rows
        return isinstance(value, Array) and (value.dims, value.dtype) == (rows.dims[1:], rows.dtype)

    def expect(self, context: RecordingContext, value: Any, site: Site) -> None:
        """Note that a row will stand for `value`, which may be laid out in another way."""
        if not self.kind:
            context.aliases.will_hold(self._row(0), value, site)

    def put(self, index: Any, value: Any) -> None:
        """Fill one row. In Python's eyes this is no write to an array."""
        at = axes(len(self.rows.dims) - 1)
        element = convert((as_scalar(value) if self.kind else value).element(at), self.rows.dtype)
        self.rows.storage.before_write()
        self._row(index).initialize(element)

    def get(self, index: Index) -> Any:
        """The item in a row."""
        if self.kind:
            return Scalar.fixed(self.rows.owner, self.rows.element([index]), self.kind)
        return self._row(index)

    def final(self, index: int) -> Any:
        """As `get`, once nothing more will be put."""
        item = self.get(index)
        if type(item) is Scalar:
            item.owner.elements[item.expr] = self.rows, index
        return item

    def choose(self, selector: Scalar, options: Sequence[Any]) -> Any:
        """`options[selector]`, where a row could hold each of them."""
        if not self.kind:
            return choose(selector, options)
        value, *others = (convert(as_scalar(x).expr, self.rows.dtype) for x in options)
        for k, other in enumerate(others, 1):
            value = select(op("equal", real(selector.expr), k), other, value)
        return Scalar.fixed(self.rows.owner, value, self.kind)

    def _row(self, index: Index) -> Array:
        start = [index, *[0] * (self.rows.ndim - 1)]
        return self.rows.viewed(lambda view: view.moved(start, view.axes[1:]))


class ModeColumn(Column):
    """A column of strings or members of enums, which holds a number for each."""

    def __init__(self, room: int) -> None:
        super().__init__(0, room)
        self.modes: list[Any] = []

    def accepts(self, value: object) -> bool:
        return bool(modes_of(value))

    def put(self, index: Any, value: Any) -> None:
        super().put(index, self._number(value))

    def get(self, index: Index) -> OneOf:
        number = super().get(index)
        # An earlier trip may have appended one that this trace has yet to come to.
        is_known = op("less", real(number.expr), len(self.modes))
        number.owner.check(is_known, "a list holds only what has been appended above")
        return OneOf(tuple(self.modes), number, "an item of a list")

    def choose(self, selector: Scalar, options: Sequence[Any]) -> OneOf:
        number = super().choose(selector, [*map(self._number, options)])
        return OneOf(tuple(self.modes), number, "an item of a list")

    def _number(self, mode: object) -> Any:
        if type(mode) is OneOf:
            return mode.selector
        if not any(same(known, mode) for known in self.modes):
            self.modes.append(mode)
        return next(k for k, known in enumerate(self.modes) if same(known, mode))


class SteadyColumn(Column):
    """A member that is one object in every item, such as the class of an array."""

    def __init__(self, first: object) -> None:
        super().__init__(0, 1)
        self.value = first

    def accepts(self, value: object) -> bool:
        return same(value, self.value)

    def put(self, index: Any, value: Any) -> None:
        pass

    def get(self, index: Index) -> Any:
        return self.value

    def choose(self, selector: Scalar, options: Sequence[Any]) -> Any:
        return self.value


class Layout(NamedTuple):
    """The memory of an append buffer: one column, or one for each member of an item."""

    columns: list[Column]
    room: int
    form: _Form
    site: Site

    def accepts(self, row: Row) -> bool:
        """Whether the columns can hold `row`."""
        pairs = zip(self.columns, row.members, strict=False)
        return self.form == row.form and all(column.accepts(member) for column, member in pairs)


class AppendBuffer:
    """The stacked items that staged regions have appended to `owner`, and are not yet in it."""

    def __init__(self, owner: list[Any]) -> None:
        self.owner = owner
        self.count = Slot(Target.CELL, CellType(0))
        self.layout: Layout | None = None
        """None again once the region that made it is abandoned."""
        self.sample: Row | None = None
        """What it was last laid out for. A trip that is traced again may read before it appends."""


class Row(NamedTuple):
    """An item, taken apart."""

    form: _Form
    members: tuple[Any, ...]


def append(context: RecordingContext, owner: list[Any], item: object) -> None:
    """`owner.append(item)`."""
    regions = context.undo_log.regions_since(owner)
    if regions and isinstance(item, Future):
        return _refill(context, owner, lambda items: (*items, item))
    buffer = context.staging.append_buffers.get(id(owner))
    row = _taken_apart(context, item, regions)
    changing = [
        x for x in row.members if not (type(item) is SubclassArray and _is_steady(context, x))
    ]
    if regions and (modes_of(item) or all(map(_is_storable, changing))):
        buffer = buffer or context.staging.append_buffers.setdefault(id(owner), AppendBuffer(owner))
        context.undo_log.born_with(buffer.count.owner, owner)
        if not buffer.layout:
            _lay_out(context, buffer, row, regions)
    context.before_change(owner)
    if (
        buffer
        and (layout := buffer.layout)
        and layout.accepts(row)
        and (regions or not _is_empty(buffer))
    ):
        if row.form:
            _carry_types(context, layout.site).freeze(item)
        _push(context, buffer.count, layout, row)
        return
    context.abort_staging(Cause.MIXED_ITEMS, owner)
    settle(context, owner)
    if context.external.is_closed(owner):
        context.external.appended.setdefault(id(owner), (owner, []))[1].append(item)
    else:
        list.append(owner, item)


def clear(context: RecordingContext, owner: list[Any]) -> None:
    """`owner.clear()`."""
    open_list(context, owner)
    if context.undo_log.regions_since(owner) and all(isinstance(item, Future) for item in owner):
        return _refill(context, owner, lambda items: ())
    context.before_reshaping(owner, "it calls `clear` on a list")
    list.clear(owner)


def _refill(context: RecordingContext, owner: list[Any], change: Callable[[Any], Any]) -> None:
    """A list of MPI requests, which each trip fills and empties, is carried as a tuple."""
    open_list(context, owner)
    slot = Slot(Target.CONTENTS, owner)
    context.store(slot, change(slot.get()))


def open_list(context: RecordingContext, owner: list[Any]) -> None:
    """Make a list hold all that `f` sees in it."""
    if context.staging.append_buffers:
        settle(context, owner)
    context.external.open(owner)


def settle(context: RecordingContext, owner: list[Any]) -> None:
    """Move the items of a list's append buffer, if it has one, into the list."""
    buffer = context.staging.append_buffers.get(id(owner))
    if buffer is None or _is_empty(buffer):
        return
    layout, cause = buffer.layout, Cause.READS_ITS_APPENDS
    regions = context.undo_log.regions_since(owner)
    if context.undo_log.is_pending(buffer.count.owner):
        context.abort_staging(cause, owner)
    count = int(concrete(buffer.count.get(), "the length of a list depends on the data"))
    with context.trace.hoisted(regions[0].depth - 1 if regions else context.trace.depth):
        rows = [[c.final(k) for c in layout.columns] for k in range(count)] if layout else []
        new = [context.hooks.use(_put_together(context, layout, r)) for r in rows] if layout else []
    if context.external.is_closed(owner):
        context.external.appended.setdefault(id(owner), (owner, []))[1].extend(new)
    else:
        list.extend(owner, new)
    del context.staging.append_buffers[id(owner)]


def item(context: RecordingContext, owner: list[Any], index: int | Scalar) -> Any:
    """`owner[index]`, read from the append buffer. ABSENT if there is none, or it must settle."""
    buffer = context.staging.append_buffers.get(id(owner))
    if buffer is None or buffer.sample is None or _is_empty(buffer):
        return ABSENT
    context.locate()
    context.external.open(owner)
    known = len(owner)
    if isinstance(index, int) and 0 <= index < known:
        return owner[index]
    layout = buffer.layout or _lay_out(
        context, buffer, buffer.sample, context.undo_log.regions_since(owner)
    )
    reachable = owner if isinstance(index, Scalar) else owner[index:]
    if len(reachable) > _MOST_OLDER_ITEMS:
        return ABSENT
    carry_types = _carry_types(context, layout.site)
    older = [
        _row_of(x, carry_types.members(x) if layout.form else None) for x in reversed(reachable)
    ]
    if not all(map(layout.accepts, older)):
        return ABSENT
    for original in reachable if layout.form else ():
        carry_types.freeze(original)
    for other in older:
        for column, member in zip(layout.columns, other.members, strict=True):
            column.expect(context, member, layout.site)

    trace, count = context.trace, as_scalar(known + buffer.count.get())
    length = Extent(real(count.expr), known + layout.room, count.depth)
    place = as_expr(minus(position(index_of(as_scalar(index)), length, 0), known))
    row = trace.value(op("maximum", place, 0))
    steps_back = Scalar.fixed(trace, op("subtract", row, place), int)
    members = [
        column.choose(steps_back, [column.get(row), *(other.members[k] for other in older)])
        for k, column in enumerate(layout.columns)
    ]
    return _put_together(context, layout, members)


def has_modes(context: RecordingContext, owner: object) -> bool:
    """Whether `item` may give a `OneOf` for this list."""
    buffer = context.staging.append_buffers.get(id(owner))
    return bool(buffer and buffer.sample and modes_of(buffer.sample.members[0]))


def length(context: RecordingContext, owner: list[Any]) -> Any:
    """`len(owner)`, which may be traced."""
    context.external.open(owner)
    buffer = context.staging.append_buffers.get(id(owner))
    return len(owner) + (buffer.count.get() if buffer else 0)


def gathered(context: RecordingContext, owner: Any) -> tuple[Array, type | None] | None:
    """A list with an append buffer, as one array of run-time length, and its numbers' type."""
    buffer = context.staging.append_buffers.get(id(owner))
    if buffer is None or _is_empty(buffer) or not buffer.layout or buffer.layout.form:
        return None
    context.external.open(owner)
    (column,), count = buffer.layout.columns, buffer.count.get()
    if type(column) is ModeColumn or not all(map(column.accepts, owner)):
        return None
    rows: Any = column.rows
    if owner:
        rows = np.concatenate([np.stack([np.zeros_like(rows[0]) + x for x in owner]), rows])
    return rows[: len(owner) + count], column.kind


def as_new_array(context: RecordingContext, rows: Array) -> Any:
    """A copy of gathered rows. Constant lengths run faster, so it has one until that changes."""
    lengths, place, first = context.speculation.lengths, context.place, rows.dims[0]
    if isinstance(first, Extent) and lengths.get(place, 0) is not None:
        length = evaluate(Scalar(rows.owner, first.length, int, first.depth), "an array's length")
        if lengths.setdefault(place, length) == length:
            return fixed_shape(rows).copy()
        lengths[place] = None
    return rows.copy()


def _is_empty(buffer: AppendBuffer) -> bool:
    count = buffer.count.get()
    return type(count) is int and count == 0


def _carry_types(context: RecordingContext, site: Site) -> CarryTypes:
    return CarryTypes(context, site, partial(open_list, context))


def _taken_apart(context: RecordingContext, item: object, regions: list[Region]) -> Row:
    """The list gets a copy of an item that can change, so that must be one that this trip made."""
    born = item.as_old_as() if isinstance(item, StandIn) else item
    is_new = not any(region.is_loop for region in context.undo_log.regions_since(born))
    if modes_of(item):
        return Row(None, (item,))
    if type(item) is tuple:
        members: Any = dict(enumerate(item))
    elif regions and (is_new or isinstance(item, tuple)) and item not in context.external:
        members = _carry_types(context, regions[0].site).members(item)
    else:
        members = None
    return _row_of(item, members)


def _row_of(item: object, members: dict[Any, Any] | None) -> Row:
    if not members:
        return Row(None, (item,))
    return Row((type(item), tuple(members)), tuple(members.values()))


def _put_together(context: RecordingContext, layout: Layout, members: Sequence[Any]) -> Any:
    if not layout.form:
        return members[0]
    (kind, keys), carry_types = layout.form, _carry_types(context, layout.site)
    return carry_types.build(kind, dict(zip(keys, members, strict=True)))


def _is_storable(value: object) -> bool:
    if isinstance(value, Array):
        return Extent not in map(type, value.dims)
    return kind_of(value) is not None


def _is_steady(context: RecordingContext, value: object) -> bool:
    is_constant = isinstance(value, (str, type(None), *trace_rules.FIXED, *trace_rules.VALUES))
    return is_constant or value in context.external


def _lay_out(
    context: RecordingContext, buffer: AppendBuffer, row: Row, regions: list[Region]
) -> Layout:
    context.locate()
    buffer.sample = row
    size = sum(x.size if isinstance(x, Array) else 1 for x in row.members)
    room = max(_LEAST_ROOM, _USUAL_ELEMENTS // max(size, 1))
    if context.is_in_solver:
        room = max(room, min(_USUAL_STEPS, 32 * room))
    if all(region.trips is not None and not region.site.jumps for region in regions):
        room = max(room, math.prod(region.trips or 0 for region in regions))
    is_mode = bool(modes_of(row.members[0]))
    if is_mode and not any(region.is_loop for region in regions):
        room = _USUAL_MODES
    room *= context.speculation.room
    with context.trace.hoisted(regions[0].depth - 1):
        columns = [
            ModeColumn(room) if is_mode else Column(x, room) if _is_storable(x) else SteadyColumn(x)
            for x in row.members
        ]
    for column, member in zip(columns, row.members, strict=True):
        context.aliases.withhold(column.rows.storage, None, regions[0].site)
        column.expect(context, member, regions[0].site)
    buffer.layout = Layout(columns, room, row.form, regions[0].site)
    context.undo_log.on_abandon(partial(setattr, buffer, "layout", None))
    return buffer.layout


def _push(context: RecordingContext, counter: Slot, layout: Layout, row: Row) -> None:
    context.locate()
    count = counter.get()
    index = real(as_scalar(count).expr)
    context.trace.check(op("less", index, layout.room), Cause.OUTGROWN)
    for column, member in zip(layout.columns, row.members, strict=True):
        context.aliases.access(column.rows, False)
        column.put(index, member)
        if isinstance(member, Array):
            column.expect(context, member, layout.site)
            context.aliases.appended(layout.site, column.rows, member)
    context.undo_log.store(counter, count + 1)
