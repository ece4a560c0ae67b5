"""Lists that grow inside staged regions, such as a time loop's snapshots.

The appended items go to a *tail*: a buffer with a run-time count. The list itself gets them only
when Python looks at it, which takes a guard on that count.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from types import CellType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pyad.record.carriers import Planner
from pyad.record.changes import Region, Slot
from pyad.record.mpi.requests import Request
from pyad.record.number_kinds import fits, kind_of
from pyad.record.syntax import Site
from pyad.record.templates import Target
from pyad.tracing import Array, Extent, Scalar, allocate, as_scalar, concrete, evaluate
from pyad.tracing.demand import fixed_shape
from pyad.tracing.elements import axes, convert, literal, op, real
from pyad.tracing.scalars import DTYPES

if TYPE_CHECKING:
    from pyad.record.follower import Follower

OUTGROWN = "a list has outgrown the room that was planned for it"
_USUAL_ELEMENTS = 2**14
_LEAST_ROOM = 16


class Column:
    """The items of a tail, or one member of each if they have members."""

    def __init__(self, first: Any, room: int) -> None:
        self.kind = kind_of(first)
        dims, dtype = ((), DTYPES[self.kind]) if self.kind else (first.dims, first.dtype)
        self.rows = allocate((room, *dims), dtype, name="appended").initialize(literal(0, dtype))

    def accepts(self, value: Any) -> bool:
        """Whether a row can hold `value`."""
        if self.kind:
            return fits(value, self.kind)
        rows = self.rows
        return isinstance(value, Array) and (value.dims, value.dtype) == (rows.dims[1:], rows.dtype)

    def put(self, index: Any, value: Any) -> None:
        """Fill one row. In Python's eyes this is no write to an array."""
        at = axes(len(self.rows.dims) - 1)
        element = convert((as_scalar(value) if self.kind else value).element(at), self.rows.dtype)
        row = self.rows.viewed(lambda view: view.moved([index, *[0] * len(at)], view.axes[1:]))
        self.rows.storage.before_write()
        row.initialize(element)

    def get(self, k: int) -> Any:
        """An item."""
        if self.kind:
            return Scalar.fixed(self.rows.owner, self.rows.element([k]), self.kind)
        return self.rows[k, ...]


class Tail:
    """What has been appended to `owner` and is not yet in it."""

    def __init__(self, owner: list[Any]) -> None:
        self.owner = owner
        self.count = Slot(Target.CELL, CellType(0))
        self.layout: dict[str, Any] = {}
        """Its "columns", "room", "site" and its items' "form". Abandoning removes them."""

    @property
    def columns(self) -> list[Column]:
        """One column, or one for each member of an item."""
        return self.layout.get("columns", [])

    def accepts(self, row: Row) -> bool:
        """Whether the columns can hold `row`."""
        is_alike = bool(self.layout) and self.layout["form"] == row.form
        return is_alike and all(map(Column.accepts, self.columns, row.members))


class Row(NamedTuple):
    """An item, taken apart."""

    form: tuple[type, tuple[Any, ...]] | None
    """The type and the keys of a tuple, a dict or an object. None for any other item."""
    members: tuple[Any, ...]


def append(follower: Follower, owner: list[Any], item: Any) -> None:
    """`owner.append(item)`."""
    regions = follower.changes.regions_since(owner)
    if regions and type(item) is Request:
        return _refill(follower, owner, lambda items: (*items, item))
    tail = follower.tails.get(id(owner))
    row = _taken_apart(follower, item, regions)
    if regions and all(map(_is_storable, row.members)):
        tail = tail or follower.tails.setdefault(id(owner), Tail(owner))
        follower.changes.born_with(tail.count.owner, owner)
        if not tail.layout:
            _lay_out(follower, tail, row, regions)
    follower.before_change(owner)
    if tail and tail.accepts(row) and (regions or not _is_empty(tail)):
        if row.form:
            _planner(follower, tail.layout["site"]).freeze(item)
        _push(follower, tail, row, regions)
        return
    follower.deny("it appends items that are not all numbers, or arrays of one shape", owner)
    settle(follower, owner)
    if follower.outside.is_closed(owner):
        follower.outside.appended.setdefault(id(owner), (owner, []))[1].append(item)
    else:
        list.append(owner, item)


def clear(follower: Follower, owner: list[Any]) -> None:
    """`owner.clear()`."""
    open_list(follower, owner)
    if follower.changes.regions_since(owner) and all(type(item) is Request for item in owner):
        return _refill(follower, owner, lambda items: ())
    follower.before_reshaping(owner, "it calls `clear` on a list")
    list.clear(owner)


def _refill(follower: Follower, owner: list[Any], change: Callable[[Any], Any]) -> None:
    """A list of MPI requests, which each trip fills and empties, is carried as a tuple."""
    open_list(follower, owner)
    slot = Slot(Target.CONTENTS, owner)
    follower.store(slot, change(slot.get()))


def open_list(follower: Follower, owner: list[Any]) -> None:
    """Make a list hold all that `f` sees in it."""
    if follower.tails:
        settle(follower, owner)
    follower.outside.open(owner)


def settle(follower: Follower, owner: list[Any]) -> None:
    """Move the items of a list's tail, if it has one, into the list."""
    tail = follower.tails.get(id(owner))
    if tail is None or _is_empty(tail):
        return
    cause = "it reads a list that it also appends to"
    regions = follower.changes.regions_since(owner)
    if follower.changes.is_pending(tail.count.owner):
        follower.deny(cause, owner)
    count = int(concrete(tail.count.get(), "the length of a list depends on the data"))
    with follower.trace.outside(regions[0].depth - 1 if regions else follower.trace.depth):
        rows = [[column.get(k) for column in tail.columns] for k in range(count)]
    if tail.layout["form"]:
        (kind, keys), planner = tail.layout["form"], _planner(follower, tail.layout["site"])
        new = [planner.build(kind, dict(zip(keys, row, strict=True))) for row in rows]
    else:
        new = [item for (item,) in rows]
    if follower.outside.is_closed(owner):
        follower.outside.appended.setdefault(id(owner), (owner, []))[1].extend(new)
    else:
        list.extend(owner, new)
    del follower.tails[id(owner)]


def length(follower: Follower, owner: list[Any]) -> Any:
    """`len(owner)`, which may be traced."""
    follower.outside.open(owner)
    tail = follower.tails.get(id(owner))
    return len(owner) + (tail.count.get() if tail else 0)


def gathered(follower: Follower, owner: Any) -> tuple[Array, type | None] | None:
    """A list that has a tail, as one array of run-time length, with the type of its numbers."""
    tail = follower.tails.get(id(owner))
    if tail is None or _is_empty(tail) or tail.layout.get("form", True):
        return None
    follower.outside.open(owner)
    (column,), count = tail.columns, tail.count.get()
    if not all(map(column.accepts, owner)):
        return None
    rows = column.rows
    if owner:
        rows = np.concatenate([np.stack([np.zeros_like(rows[0]) + x for x in owner]), rows])
    return rows[: len(owner) + count], column.kind


def as_new_array(follower: Follower, rows: Array) -> Any:
    """A copy of gathered rows. Constant lengths run faster, so it has one until that changes."""
    lengths, place, first = follower.lessons.lengths, follower.place, rows.dims[0]
    if isinstance(first, Extent) and lengths.get(place, 0) is not None:
        length = evaluate(Scalar(rows.owner, first.length, int, first.depth), "an array's length")
        if lengths.setdefault(place, length) == length:
            return fixed_shape(rows).copy()
        lengths[place] = None
    return rows.copy()


def _is_empty(tail: Tail) -> bool:
    count = tail.count.get()
    return type(count) is int and count == 0


def _planner(follower: Follower, site: Site) -> Planner:
    return Planner(follower, site, partial(open_list, follower))


def _taken_apart(follower: Follower, item: Any, regions: list[Region]) -> Row:
    """The list gets a copy of an item that can change, so that must be one that this trip made."""
    is_new = not any(region.is_loop for region in follower.changes.regions_since(item))
    if type(item) is tuple:
        members: Any = dict(enumerate(item))
    elif regions and (is_new or isinstance(item, tuple)) and item not in follower.outside:
        members = _planner(follower, regions[0].site).members(item)
    else:
        members = None
    if not members:
        return Row(None, (item,))
    return Row((type(item), tuple(members)), tuple(members.values()))


def _is_storable(value: Any) -> bool:
    if isinstance(value, Array):
        return Extent not in map(type, value.dims)
    return kind_of(value) is not None


def _lay_out(follower: Follower, tail: Tail, row: Row, regions: list[Region]) -> None:
    follower.locate()
    size = sum(math.prod(getattr(member, "dims", ())) for member in row.members)
    room = max(_LEAST_ROOM, _USUAL_ELEMENTS // max(size, 1))
    if all(region.trips is not None and not region.site.jumps for region in regions):
        room = max(room, math.prod(region.trips or 0 for region in regions))
    room *= follower.lessons.room
    with follower.trace.outside(regions[0].depth - 1):
        columns = [Column(member, room) for member in row.members]
    for column in columns:
        follower.aliases.withhold(column.rows.storage, None, regions[0].site)
    for key, value in ("columns", columns), ("room", room), ("form", row.form):
        follower.changes.note(tail.layout, key, value)
    follower.changes.note(tail.layout, "site", regions[0].site)


def _push(follower: Follower, tail: Tail, row: Row, regions: list[Region]) -> None:
    follower.locate()
    count = tail.count.get()
    index = real(as_scalar(count).expr)
    follower.trace.check(op("less", index, tail.layout["room"]), OUTGROWN)
    for column, member in zip(tail.columns, row.members, strict=True):
        follower.aliases.access(column.rows, False)
        column.put(index, member)
        if isinstance(member, Array):
            follower.aliases.appended(tail.layout["site"], column.rows, member)
    follower.changes.store(tail.count, count + 1)
