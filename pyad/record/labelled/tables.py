"""The state behind a stand-in: a real object for the labels, and a traced array for each part."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np

from pyad.record.foreign.describe import Describer
from pyad.record.labelled.formats import Format, Labels, is_numeric
from pyad.record.state.context import RecordingContext
from pyad.record.state.undo_log import Slot
from pyad.recording.reconstruct import Computed, Target, Template
from pyad.tracing import Array, Scalar
from pyad.tracing.concretisation import is_ever_active, known_contents
from pyad.tracing.registry import ArrayHolder


class Column:
    """The place of one numeric part. `f` may put another array there, even in a staged loop."""

    def __init__(self, array: Any = None, load: Callable[[], Any] | None = None) -> None:
        self.array = array
        self.load = load
        """What reads an external array, until that is first needed."""


class Tables:
    """The labelled objects of one run."""

    stand_in_for: Callable[[Table], Any]

    def __init__(self, context: RecordingContext) -> None:
        self.live: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        """By its table's id, each stand-in that `f` can still reach."""
        self.external: dict[int, Any] = {}
        """By id, the stand-in of each external object."""
        self.carried: list[tuple[tuple[Format, list[Any], Labels], Any]] = []
        """The distinct dtypes and labels that staged sites carry, each with an object like that."""


def _no_guard() -> None:
    pass


class Table:
    """A labelled object while recording.

    `like` is a private real object with the same labels, dtypes and text, whose numbers mean
    nothing. `guard_labels` makes sure that the labels are the same in each call. It is put off,
    and passed on to results, for as long as `f` uses the numbers alone.
    """

    def __init__(
        self,
        context: RecordingContext,
        format: Format,
        like: Any,
        columns: dict[int, Column],
        guard_labels: Callable[[], None] = _no_guard,
    ) -> None:
        self.context = context
        self.format = format
        self.like = like
        self.columns = columns
        self.guard_labels = guard_labels
        self.holder: Any = context.undo_log.born(SimpleNamespace())
        """What has the attributes that are the user's own, and no part of the library."""
        context.undo_log.born(self)

    @classmethod
    def of(
        cls,
        context: RecordingContext,
        format: Format,
        like: Any,
        arrays: dict[int, Any],
        guard_labels: Callable[[], None] = _no_guard,
    ) -> Table:
        """A new table, with these arrays for the numeric parts of `like`."""
        columns = {k: context.undo_log.born(Column(array)) for k, array in arrays.items()}
        return cls(context, format, format.skeleton(like), columns, guard_labels)

    def stand_in(self) -> Any:
        """What `f` holds for this table."""
        live = self.context.state_of(Tables).live
        found = live.get(id(self))
        return live.setdefault(id(self), Tables.stand_in_for(self)) if found is None else found

    # Reading

    def array(self, k: int) -> Any:
        """The tracer of a numeric part. In a replay it is an ordinary array."""
        column = self.columns[k]
        if column.load is not None:
            column.array, column.load = column.load(), None
        return self.context.hooks.use(column.array)

    def arrays(self) -> dict[int, Any]:
        return {k: self.array(k) for k in self.columns}

    def guard_columns(self, question: Callable[[Any], Labels]) -> None:
        """Make sure that the labels of the parts, which `question` gives, are the same."""
        self.guard_labels()

    def guard_text(self, parts: Iterable[int]) -> None:
        """Make sure that these parts, which are not numbers, are the same in each call."""

    def guarded(self) -> Any:
        """`like`, for a use that may depend on anything but the numbers."""
        self.guard_labels()
        self.guard_text(k for k in range(self.format.count(self.like)) if k not in self.columns)
        self.arrays()  # for their dtypes
        return self.like

    def sample(self) -> Any:
        """A real object with arbitrary numbers, which the library may change."""
        return self.with_arrays({k: sample_of(array) for k, array in self.arrays().items()})

    def with_arrays(self, arrays: dict[int, Any]) -> Any:
        """A real object with these as its numeric parts, and a copy of all else."""
        others = (k for k in range(self.format.count(self.like)) if k not in arrays)
        copies = {k: self.format.part(self.like, k).copy() for k in others}
        return self.format.with_parts(self.like, arrays | copies)

    @property
    def is_active(self) -> bool:
        return any(map(is_ever_active, self.arrays().values()))

    @property
    def is_constant(self) -> bool:
        """Whether its numbers are known with no guard."""
        arrays = self.arrays().values()
        return all(isinstance(x, Array) and known_contents(x) is not None for x in arrays)

    def template(self, describer: Describer) -> Template:
        """How each call makes the real object, as it is now."""
        format, like, arrays = self.format, self.format.skeleton(self.guarded()), self.arrays()
        keys, attrs, like.attrs = list(arrays), describer.template(dict(like.attrs)), {}

        def make(attrs: dict[Any, Any], *parts: np.ndarray) -> Any:
            if format.copies_on_write:  # The library would not know what else holds them.
                parts = tuple(part.copy() for part in parts)
            made = format.with_parts(format.skeleton(like), dict(zip(keys, parts, strict=True)))
            made.attrs = attrs
            return made

        return Computed(make, [attrs, *map(describer.template, arrays.values())])

    # Changing

    def refresh(self) -> None:
        """`f` is about to use the object."""

    def given_to_effect(self) -> None:
        """Unknown code is going to get the object."""

    def leaves_change_to_library(self, is_active: bool) -> bool:
        """Whether a change, with data that `is_active` or not, is an effect on a real object."""
        return False

    def before_change(self) -> None:
        self.context.before_change(self.stand_in())

    def rebind(self, k: int, array: Any) -> None:
        """Put another array of the same shape in a part."""
        if self.array(k) is not array:
            self.before_change()
            if array.dtype != self.array(k).dtype:
                self.relabel(self.format.with_parts(self.like, {k: sample_of(array)}), self.columns)
            self.context.store(Slot(Target.ATTRIBUTE, self.columns[k], "array"), array)

    def relabel(self, like: Any, columns: dict[int, Column]) -> None:
        """Take other labels or parts, which no staged loop or branch can undo."""
        self.guarded()
        self.before_change()
        cause = f"it changes the labels or the dtypes of a {self.format.kind.__name__}"
        self.context.abort_staging(cause, self)
        self.like, self.columns, self.guard_labels = self.format.skeleton(like), columns, _no_guard

    def become(self, other: Table) -> None:
        """Take the labels and the arrays of `other`."""
        format = self.format
        if format.all_but_numbers(self.guarded()) == format.all_but_numbers(other.guarded()):
            for k, array in other.arrays().items():
                self.rebind(k, array)
        else:
            self.relabel(other.like, {k: Column(x) for k, x in other.arrays().items()})

    def writable(self, k: int) -> Any:
        """The array of a part, for a write in place."""
        self.before_change()
        if self.format.copies_on_write and self._is_shared(self.array(k)):
            self.rebind(k, self.array(k).copy())
        return self.array(k)

    def _is_shared(self, array: Any) -> bool:
        """Whether another object, or another of its own columns, is alive and holds the array."""
        tables = [table_of(x) for x in self.context.state_of(Tables).live.values()]
        columns = (c for t in tables if t.format.copies_on_write for c in t.columns.values())
        return sum(_share_memory(array, column.array) for column in columns) > 1


def _share_memory(a: Any, b: Any) -> bool:
    if isinstance(a, Array) and isinstance(b, Array):
        return any(x.storage is y.storage for x in a.alternatives for y in b.alternatives)
    return is_numeric(a) and is_numeric(b) and np.may_share_memory(a, b)


class HasTable(ArrayHolder):
    """The base of the stand-ins. Their other attributes are those of the library."""

    __slots__ = ("__weakref__", "_table")

    _table: Table


def table_of(value: Any) -> Any:
    """The table behind a stand-in, or None for any other value."""
    return value._table if isinstance(value, HasTable) else None


def sample_of(array: Any) -> np.ndarray:
    """Numbers of its shape and dtype. Floats are not whole, or pandas would take them as ints."""
    shape = () if isinstance(array, Scalar) else tuple(map(int, array.shape))
    return np.full(shape, 1.5).astype(array.dtype)
