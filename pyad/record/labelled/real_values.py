"""Leaving an operation to the library itself, where no derivative can be lost."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from pyad.errors import UnsupportedError
from pyad.record.foreign.untraced_frames import Escape
from pyad.record.labelled.formats import Format
from pyad.record.labelled.tables import Table, table_of
from pyad.record.state.context import RecordingContext
from pyad.support import trace_rules
from pyad.support.pytree import leaves, map_leaves, node_type
from pyad.tracing import Array, Tracer, concrete
from pyad.tracing.concretisation import is_ever_active
from pyad.tracing.registry import Traced

_IMMUTABLE = (range, type, np.ndarray, np.generic, np.dtype, datetime.tzinfo, datetime.time)
IMMUTABLE_TYPES: list[type] = [*_IMMUTABLE, *trace_rules.VALUES]
"""What a library may be given while recording, with no effect. The plug-ins add theirs."""


class View(Traced):
    """The stand-in of an object such as `table.loc`, which is only a way to look at a table."""

    __slots__ = ()

    def real(self) -> Any:
        """The library's own object."""
        raise NotImplementedError


def opened(context: RecordingContext, values: Any) -> Any:
    """The arguments of a call, in plain containers whose members are as `f` sees them."""
    context.locate()
    Escape(context).expose(values)

    def plain(leaf: Any) -> Any:
        if isinstance(leaf, dict):
            return map_leaves(dict(leaf), plain)
        if table := table_of(leaf):
            table.refresh()
        return context.hooks.plain(leaf)

    return map_leaves(values, plain)


def are_plain(context: RecordingContext, values: object) -> bool:
    """Whether a library can't run the user's code, or meet unguarded state, in these values."""
    return all(
        type(x) in trace_rules.ATOMS
        or isinstance(x, (Traced, *IMMUTABLE_TYPES))
        and (isinstance(x, type) or x not in context.external)
        for x in leaves(values)
    )


def are_active(values: object) -> bool:
    """Whether a derivative may pass through any of these."""
    return any(
        table.is_active if (table := table_of(x)) else is_ever_active(x) for x in leaves(values)
    )


def real(values: Any, cause: str = "it is used as a label") -> Any:
    """`values`, with the library's objects and NumPy's in place of stand-ins, under guards."""

    def of_leaf(leaf: Any) -> Any:
        if table := table_of(leaf):
            arrays = {k: np.array(concrete(x, cause)) for k, x in table.arrays().items()}
            table.guarded()
            return table.with_arrays(arrays)
        if isinstance(leaf, View):
            return leaf.real()
        return concrete(leaf, cause) if isinstance(leaf, Tracer) else leaf

    return map_leaves(values, of_leaf)


def format_of(value: object) -> Any:
    """The format of a real labelled object, or None for any other value."""
    found = node_type(type(value))
    return found if isinstance(found, Format) else None


def as_constant(context: RecordingContext, value: Any) -> Any:
    """What `f` gets for a real value that is the same in each call."""

    def of_leaf(leaf: Any) -> Any:
        if (format := format_of(leaf)) and format.can_follow(leaf):
            parts = format.numeric_parts(leaf)
            arrays = {k: context.hooks.result(np.array(part)) for k, part in parts.items()}
            return Table.of(context, format, leaf, arrays).stand_in()
        return context.hooks.result(leaf) if type(leaf) is np.ndarray else leaf

    return context.undo_log.born(map_leaves(value, of_leaf))


def refusal(context: RecordingContext, name: str) -> UnsupportedError:
    """The error for an operation of the library that has been given differentiated data."""
    return context.refusal(
        f"pyad can't follow `{name}` on differentiated data, with these arguments.",
        "Do that step on the array that `.to_numpy()` gives, or pass it "
        "pyad.stop_gradient(value) if it should have no derivative.",
    )


def on_real_values(
    context: RecordingContext, name: str, function: Callable[..., Any], args: Any, kwargs: Any
) -> Any:
    """A pure call of the library, on the values that its arguments have in this recording."""
    if are_active((args, kwargs)):
        raise refusal(context, name)
    args, kwargs = real((args, kwargs), f"`{name}` needs the values")
    result = function(*args, **kwargs)
    if isinstance(result, Iterator):
        return context.undo_log.born(iter(as_constant(context, list(result))))
    found = as_constant(context, result)
    given = [part for x in leaves((args, kwargs)) if format_of(x) for part in _memory_of(x)]
    for value, stand_in in zip(leaves(result), leaves(found), strict=True):
        protect_views(stand_in, value, given)
    return found


def _memory_of(value: Any) -> Iterable[np.ndarray]:
    return format_of(value).numeric_parts(value).values()


def protect_views(stand_in: object, value: Any, memory: Sequence[np.ndarray]) -> None:
    """Refuse writes to the copies that stand for views of `memory`, which they would not reach."""
    if (table := table_of(stand_in)) and not table.format.copies_on_write:
        for k, array in table.arrays().items():
            part = table.format.part(value, k)
            if isinstance(array, Array) and any(np.may_share_memory(part, x) for x in memory):
                array.storage.protection = "is a view of a coordinate, or of another labelled array"
