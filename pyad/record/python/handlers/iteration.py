"""Lengths, ranges, and the iterators that a staged loop can step through."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.record.control_flow import appends, iterables
from pyad.record.control_flow.iterables import StagedIterator, Steps, TracedRange
from pyad.record.control_flow.promotion import kind_of
from pyad.record.python import items, structural_calls
from pyad.record.python.attributes import special
from pyad.record.python.handlers.registry import Handler, handles, numeric
from pyad.support import trace_rules
from pyad.tracing import Array, Scalar
from pyad.tracing.elements import real
from pyad.tracing.registry import Traced
from pyad.tracing.subclass_arrays import SubclassArray

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


@handles(len)
def _len(context: RecordingContext, value: object) -> Any:
    if isinstance(value, Traced) and type(value) is not SubclassArray:
        return numeric(context, len)(value)
    if method := special(context, value, "__len__"):
        return method()
    if isinstance(value, list):
        return appends.length(context, value)
    if isinstance(value, trace_rules.CONTAINERS):
        context.external.open(value, ordered=True)
    elif value in context.external and not isinstance(value, type) and hasattr(value, "__len__"):
        return context.hooks.call(value.__len__)()
    return value.count if type(value) is TracedRange else len(context.hooks.plain(value))


@handles(range)
def _range(context: RecordingContext, *args: Any) -> Any:
    context.locate()
    return iterables.make_range(*args)


def _combined(context: RecordingContext, sources: Any, combine: Handler, native: Handler) -> Any:
    """An iterator over `sources`, which can be staged if each of them can be stepped through."""
    sources = [context.hooks.source(source) for source in sources]

    def start() -> Any:
        return native(*(items.iterate(context, source) for source in sources))

    if all(map(_has_steps, sources)):
        return StagedIterator(context, sources, combine, start)
    return context.undo_log.born(start())


def _has_steps(source: object) -> bool:
    is_indexed = isinstance(source, range | TracedRange | Array | SubclassArray | StagedIterator)
    return is_indexed or iterables.can_feed(source)


@handles(itertools.islice)
def _islice(context: RecordingContext, iterable: object, *bounds: Any) -> Any:
    iterable = context.hooks.source(iterable)
    stop: Any = bounds[0] if len(bounds) == 1 else None
    if kind_of(stop) not in (int, np.int64) or not _has_steps(iterable):
        return structural_calls.call(context, itertools.islice, iterable, *bounds)
    context.locate()
    message = "Stop argument for islice() must be None or an integer: 0 <= x <= sys.maxsize."
    if isinstance(stop, Scalar):
        context.trace.require(real((stop >= 0).expr), ValueError, message)
    elif stop < 0:
        raise ValueError(message)
    combine = partial(iterables.cut_short, stop)
    return _combined(context, [iterable], combine, lambda inner: itertools.islice(inner, stop))


@handles(enumerate)
def _enumerate(context: RecordingContext, iterable: object, start: Any = 0) -> Any:
    combine = partial(iterables.enumerated, start)
    return _combined(context, [iterable], combine, lambda inner: enumerate(inner, start))


@handles(zip)
def _zip(context: RecordingContext, *given: object, strict: bool = False) -> Any:
    return _combined(context, given, partial(iterables.zipped, strict), partial(zip, strict=strict))


@handles(reversed)
def _reversed(context: RecordingContext, sequence: Any) -> Any:
    if method := special(context, sequence, "__reversed__"):
        return method()
    if isinstance(sequence, range | TracedRange | Array):
        return StagedIterator(
            context,
            [sequence],
            iterables.backwards,
            lambda: reversed(context.hooks.plain(sequence)),
        )
    if not isinstance(sequence, Iterator | set | frozenset):
        sequence = list(items.iterate(context, sequence))
    return context.undo_log.born(reversed(sequence))


@handles(itertools.product)
def _product(context: RecordingContext, *given: object, repeat: int = 1) -> Any:
    if all(type(iterable) is range for iterable in given):
        return _combined(context, given * repeat, iterables.multiplied, itertools.product)
    pools = [items.iterate(context, iterable) for iterable in given]
    return context.undo_log.born(itertools.product(*pools, repeat=repeat))


@handles(np.ndindex)
def _ndindex(context: RecordingContext, *shape: Any) -> Any:
    context.locate()
    return _product(context, *map(range, shape[0] if type(shape[0]) is tuple else shape))


@handles(itertools.count)
def _count(context: RecordingContext, start: Any = 0, step: Any = 1) -> Any:
    if type(start) is not int or type(step) is not int:
        return context.undo_log.born(itertools.accumulate(itertools.repeat(step), initial=start))
    counting = Steps(None, lambda k: iterables.combination(start, (step, k)))
    return StagedIterator(context, [], lambda: counting, lambda: itertools.count(start, step))


@handles(iter)
def _iter(context: RecordingContext, iterable: object, *sentinel: object) -> Any:
    if sentinel:
        return context.undo_log.born(iter(context.hooks.call(iterable), *sentinel))
    if isinstance(iterable, Iterator):
        return iterable
    return context.undo_log.born(iter(items.iterate(context, iterable)))


@handles(next)
def _next(context: RecordingContext, iterator: Any, *default: object) -> Any:
    if method := special(context, iterator, "__next__"):
        return next(items.advancing(context, method), *default)
    if not isinstance(iterator, Iterator):
        return next(iterator, *default)
    return next(iter(items.iterate(context, iterator)), *default)
