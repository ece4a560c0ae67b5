"""Lists and tuples that are indexed at run time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pyad.record.control_flow import appends
from pyad.record.control_flow.aliases import have_one_order, is_fixed
from pyad.record.control_flow.iterables import StagedIterator, Steps
from pyad.record.control_flow.promotion import common_kind
from pyad.record.state.context import RecordingContext
from pyad.tracing import Array, Extent, Scalar, choose
from pyad.tracing.elements import real
from pyad.tracing.scalars import DTYPES

SHORT = 32
"""The most trips that are better unrolled than given a run-time index into a sequence."""
_MOST_ARRAYS = 8


def select(context: RecordingContext, sequence: Sequence[Any], index: Scalar) -> Any:
    """`sequence[index]` with no guard on the index, or None if that is impossible or unwise."""
    return item(context, sequence, index) if sequence and is_worthwhile(context, index) else None


def is_worthwhile(context: RecordingContext, index: Scalar) -> bool:
    """Whether to know `index` would cost more than unrolling a short loop."""
    if index.depth <= 0 or not context.regions:
        return False
    region = next((r for r in context.regions if r.depth >= index.depth), context.regions[-1])
    return region.trips is None or region.trips > SHORT


def item(context: RecordingContext, sequence: Sequence[Any], index: Scalar) -> Any:
    """As `select`, wise or not."""
    first, count = sequence[0], len(sequence)
    if kind := _kind(sequence):
        return Scalar.fixed(context.trace, table(context, sequence, kind)[index].expr, kind)
    if all(type(member) is tuple and len(member) == len(first) for member in sequence):
        members = [item(context, column, index) for column in zip(*sequence, strict=True)]
        return tuple(members) if members and all(x is not None for x in members) else None
    if not all(_is_like(first, member) for member in sequence) or not have_one_order(sequence):
        return None
    place = table(context, range(count), int)[index]
    return choose(place, sequence) if count <= _MOST_ARRAYS else _row(context, sequence, place)


def _row(context: RecordingContext, arrays: Sequence[Array], index: Scalar) -> Any:
    """One of many arrays that the loop only reads, from a copy of them all that is made before."""
    loop = next((region for region in reversed(context.regions) if region.is_loop), None)
    if loop is None or not all(_is_steady(array, loop.depth) for array in arrays):
        return None
    with context.trace.hoisted(loop.depth - 1):
        column = appends.Column(arrays[0], len(arrays))
        for k, array in enumerate(arrays):
            column.put(k, array)
    context.aliases.withhold(column.rows.storage, None, loop.site)
    for array in arrays:
        column.expect(context, array, loop.site)
        context.aliases.appended(loop.site, column.rows, array)
    return column.get(real(index.expr))


def _is_steady(array: Array, depth: int) -> bool:
    storage = array.storage
    is_older = is_fixed(array) and storage.depth < depth
    return is_older and storage.written_in is not storage.enclosing_region()


def iterator(
    context: RecordingContext, sequence: Sequence[Any], iterate: Callable[[Any], Any]
) -> Any:
    """An iterator that a loop can step through, for a long sequence of numbers. Else `sequence`."""
    if len(sequence) <= SHORT or not context.is_traced:
        return sequence
    if type(sequence) is list:
        appends.open_list(context, sequence)
    if not _kind(sequence):
        return sequence
    steps = Steps(len(sequence), partial(context.hooks.item, sequence))
    return StagedIterator(context, [], lambda: steps, lambda: iter(iterate(sequence)))


def _kind(sequence: Sequence[Any]) -> type | None:
    """The type of the numbers in a sequence. Those of two dtypes differ too much to share one."""
    kind = common_kind(sequence)
    dtypes = {DTYPES[getattr(x, "pytype", type(x))] for x in sequence} if kind else ()
    return kind if len(dtypes) == 1 else None


def _is_like(a: Any, b: Any) -> bool:
    are_arrays = isinstance(a, Array) and isinstance(b, Array)
    return are_arrays and (a.dims, a.dtype) == (b.dims, b.dtype) and Extent not in map(type, a.dims)


def table(context: RecordingContext, numbers: Sequence[Any], kind: type) -> Any:
    """The numbers as an array, which is made as far out as they allow."""
    depth = min(max(0, *(getattr(x, "depth", 0) for x in numbers)), context.trace.depth)
    with context.trace.hoisted(depth):
        return context.hooks.call(np.array)(list(numbers), DTYPES[kind])
