"""Lengths, ranges, and the iterators that a staged loop can step through."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.record.control_flow import appends, iterables
from pyad.record.control_flow.iterables import Steps, TracedRange, Walk
from pyad.record.python import items
from pyad.record.python.attributes import special
from pyad.record.python.handlers.registry import handles, numeric
from pyad.support import trace_rules
from pyad.tracing import Array
from pyad.tracing.registry import Traced

if TYPE_CHECKING:
    from pyad.record.state.context import Follower


@handles(len)
def _len(follower: Follower, value: Any) -> Any:
    if isinstance(value, Traced):
        return numeric(follower, len)(value)
    if method := special(follower, value, "__len__"):
        return method()
    if isinstance(value, list):
        return appends.length(follower, value)
    if isinstance(value, trace_rules.CONTAINERS):
        follower.outside.open(value, ordered=True)
    elif value in follower.outside and not isinstance(value, type) and hasattr(value, "__len__"):
        return follower.hooks.call(value.__len__)()
    return value.count if type(value) is TracedRange else len(follower.hooks.plain(value))


@handles(range)
def _range(follower: Follower, *args: Any) -> Any:
    follower.locate()
    return iterables.make_range(*args)


def _walk(follower: Follower, sources: Any, combine: Any, native: Any) -> Any:
    """An iterator over `sources`, which is a walk if each of them can be stepped through."""
    sources = [follower.hooks.source(source) for source in sources]

    def start() -> Any:
        return native(*(items.iterate(follower, source) for source in sources))

    if all(isinstance(source, range | TracedRange | Array | Walk) for source in sources):
        return Walk(follower, sources, combine, start)
    return follower.changes.born(start())


@handles(enumerate)
def _enumerate(follower: Follower, iterable: Any, start: Any = 0) -> Any:
    combine = partial(iterables.enumerated, start)
    return _walk(follower, [iterable], combine, lambda inner: enumerate(inner, start))


@handles(zip)
def _zip(follower: Follower, *given: Any, strict: bool = False) -> Any:
    return _walk(follower, given, partial(iterables.zipped, strict), partial(zip, strict=strict))


@handles(reversed)
def _reversed(follower: Follower, sequence: Any) -> Any:
    if method := special(follower, sequence, "__reversed__"):
        return method()
    if isinstance(sequence, range | TracedRange | Array):
        return Walk(
            follower,
            [sequence],
            iterables.backwards,
            lambda: reversed(follower.hooks.plain(sequence)),
        )
    if not isinstance(sequence, Iterator | set | frozenset):
        sequence = list(items.iterate(follower, sequence))
    return follower.changes.born(reversed(sequence))


@handles(itertools.product)
def _product(follower: Follower, *given: Any, repeat: int = 1) -> Any:
    if all(type(iterable) is range for iterable in given):
        return _walk(follower, given * repeat, iterables.multiplied, itertools.product)
    pools = [items.iterate(follower, iterable) for iterable in given]
    return follower.changes.born(itertools.product(*pools, repeat=repeat))


@handles(np.ndindex)
def _ndindex(follower: Follower, *shape: Any) -> Any:
    follower.locate()
    return _product(follower, *map(range, shape[0] if type(shape[0]) is tuple else shape))


@handles(itertools.count)
def _count(follower: Follower, start: Any = 0, step: Any = 1) -> Any:
    if type(start) is not int or type(step) is not int:
        return follower.changes.born(itertools.accumulate(itertools.repeat(step), initial=start))
    counting = Steps(None, lambda k: iterables.combination(start, (step, k)))
    return Walk(follower, [], lambda: counting, lambda: itertools.count(start, step))


@handles(iter)
def _iter(follower: Follower, iterable: Any, *sentinel: Any) -> Any:
    if sentinel:
        return follower.changes.born(iter(follower.hooks.call(iterable), *sentinel))
    if isinstance(iterable, Iterator):
        return iterable
    return follower.changes.born(iter(items.iterate(follower, iterable)))


@handles(next)
def _next(follower: Follower, iterator: Any, *default: Any) -> Any:
    if method := special(follower, iterator, "__next__"):
        return next(items.advancing(follower, method), *default)
    if not isinstance(iterator, Iterator):
        return next(iterator, *default)
    return next(iter(items.iterate(follower, iterator)), *default)
