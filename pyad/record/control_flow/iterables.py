"""Iterables whose item `k` can be had for a symbolic `k`, so that loops over them can be staged."""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from types import GeneratorType
from typing import Any

import numpy as np

from pyad.record.state.context import RecordingContext
from pyad.record.syntax import Site
from pyad.record.syntax.sites import CONSUMER
from pyad.tracing import Array, Extent, Scalar, as_scalar, current
from pyad.tracing.arrays import version_of
from pyad.tracing.elements import INT, Index, as_expr, convert, linear, op, real, simplest
from pyad.tracing.scalars import PARAMETER, integer
from pyad.tracing.subclass_arrays import SubclassArray


@dataclass
class Feed:
    """A generator that can run a loop's body, and the item that it has just come to."""

    generator: GeneratorType[Any, Any, Any]
    item: Any = None


@dataclass(frozen=True)
class Steps:
    """An iterable as a trip count and a way to get item `k`. `count` is None if there is no end."""

    count: Scalar | int | None
    item: Callable[[Any], Any]
    feed: Feed | None = None
    """The generator that the items draw on, which may end sooner."""
    late_count: Scalar | int | None = None
    """Another bound on the trips, which is only met once the generator has made one more item."""


def combination(offset: object, *terms: tuple[int, Any]) -> Any:
    """`offset + sum(k * n for k, n in terms)` for ints that are known not to overflow."""
    depth = max(getattr(n, "depth", PARAMETER) for n in (offset, *(n for _, n in terms)))
    return integer(linear(_index(offset), *((k, _index(n)) for k, n in terms)), depth)


def _index(number: Any) -> Index:
    return real(convert(number.expr, INT)) if isinstance(number, Scalar) else operator.index(number)


def _applied(name: str, a: object, b: object) -> Any:
    depth = max(as_scalar(a).depth, as_scalar(b).depth)
    return integer(simplest(op(name, as_expr(_index(a)), as_expr(_index(b)))), depth)


class TracedRange:
    """A `range` with a traced start or stop."""

    def __init__(self, start: Any, stop: Any, step: int) -> None:
        self.start, self.stop, self.step = start, stop, step

    @property
    def count(self) -> Any:
        """Its length."""
        sign, size = (1 if self.step > 0 else -1), abs(self.step)
        span = combination(size - 1, (sign, self.stop), (-sign, self.start))
        return _applied("maximum", span if size == 1 else _applied("floor_divide", span, size), 0)

    def real(self) -> range:
        """The range, under a guard."""
        return range(self.start, self.stop, self.step)

    def __iter__(self) -> Iterator[int]:
        return iter(self.real())

    def __len__(self) -> int:
        return len(self.real())


def make_range(*args: Any) -> range | TracedRange:
    """`range(*args)`."""
    bounds = [arg[()] if isinstance(arg, Array) and not arg.dims else arg for arg in args]
    if not any(isinstance(bound, Scalar) for bound in bounds[:2]):
        return range(*bounds)
    checked = range(
        *(bound.pytype(1) if isinstance(bound, Scalar) else bound for bound in bounds[:2]),
        *bounds[2:],
    )
    start, stop = bounds[:2] if len(bounds) > 1 else (0, bounds[0])
    return TracedRange(start, stop, checked.step)


class StagedIterator:
    """An iterator, such as `zip(a, b)`, that a loop can instead take step by step while unused."""

    def __init__(
        self,
        context: RecordingContext,
        sources: Sequence[Any],
        combine: Callable[..., Steps | None],
        native: Callable[[], Iterator[Any]],
    ) -> None:
        self.context = context
        self.sources = sources
        self.combine = combine
        self.staged_by: Site | None = None
        self._native = native
        self._iterator: Iterator[Any] | None = None
        context.undo_log.born(self)

    def __iter__(self) -> StagedIterator:
        return self

    def __next__(self) -> Any:
        if self.staged_by:
            reason = "its iterator is used again afterwards"
            self.context.restart_with(self.staged_by, reason, final=True)
        if self._iterator is None:
            self._iterator = self._native()
        return next(self._iterator)

    def family(self) -> list[StagedIterator]:
        """This iterator and those that it draws on."""
        return [self, *(w for s in self.sources if type(s) is StagedIterator for w in s.family())]

    def writes(self) -> int:
        """A number that grows with each write to the vectors that it takes numbers from."""
        sources = [source for iterator in self.family() for source in iterator.sources]
        arrays = [x.plain if isinstance(x, SubclassArray) else x for x in sources]
        return sum(version_of(x) for x in arrays if isinstance(x, Array) and x.ndim == 1)

    @property
    def is_unused(self) -> bool:
        """Whether nothing has been taken from it."""
        return self._iterator is None and self.staged_by is None


def can_feed(generator: Any) -> bool:
    """Whether `generator` is one that can run a loop's body, and has not started."""
    is_inverted = type(generator) is GeneratorType and CONSUMER in generator.gi_code.co_cellvars
    return is_inverted and inspect.getgeneratorstate(generator) == inspect.GEN_CREATED


def new_generator(
    context: RecordingContext, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """Call a generator function."""
    generator = context.undo_log.born(function(*args, **kwargs))
    if context.regions and not can_feed(generator):
        context.regions[-1].generators.append(generator)
    return generator


def steps_of(iterable: Any) -> Steps | None:
    """How to step through `iterable`, if it can be."""
    if can_feed(iterable):
        feed = Feed(iterable)
        return Steps(None, lambda k: feed.item, feed)
    if type(iterable) is range or type(iterable) is TracedRange:
        start, step = iterable.start, iterable.step
        if type(iterable) is range and max(abs(start), abs(iterable.stop)) > 2**62:
            return None
        count = len(iterable) if type(iterable) is range else iterable.count
        return Steps(count, lambda k: combination(start, (step, k)))
    if isinstance(iterable, Array) and iterable.dims:
        dim = iterable.dims[0]
        count = Scalar(current(), dim.length, int, dim.depth) if isinstance(dim, Extent) else dim
        return Steps(count, iterable.__getitem__)
    if type(iterable) is SubclassArray and _has_one_item_per_row(iterable.pytype):
        rows = steps_of(iterable.plain)
        return rows and Steps(rows.count, iterable.__getitem__)
    if type(iterable) is StagedIterator:
        family = iterable.family()
        if len(set(family)) == len(family) and all(other.is_unused for other in family):
            inner = [steps_of(source) for source in iterable.sources]
            return None if None in inner else iterable.combine(*inner)
    return None


def _has_one_item_per_row(kind: Any) -> bool:
    known = (np.ndarray, np.matrix, np.ma.MaskedArray)
    return kind.__iter__ is np.ndarray.__iter__ and any(
        kind.__getitem__ is base.__getitem__ for base in known
    )


def enumerated(start: object, inner: Steps) -> Steps:
    """The steps of `enumerate`."""
    return replace(inner, item=lambda k: (combination(start, (1, k)), inner.item(k)))


def backwards(inner: Steps) -> Steps:
    """The steps of `reversed`."""
    return Steps(inner.count, lambda k: inner.item(combination(-1, (1, inner.count), (-1, k))))


def zipped(strict: bool, *inner: Steps) -> Steps | None:
    """The steps of `zip`."""
    counts = [steps.count for steps in inner if steps.count is not None]
    if not inner or (
        strict and not all(type(s.count) is int and s.count == counts[0] for s in inner)
    ):
        return None
    fed = [k for k, steps in enumerate(inner) if steps.feed]
    if len(fed) > 1 or (fed and strict):
        return None
    last = fed[0] if fed else len(inner) - 1
    return Steps(
        _least(*(steps.count for steps in inner[: last + 1])),
        lambda k: tuple(steps.item(k) for steps in inner),
        inner[last].feed,
        _least(inner[last].late_count, *(steps.count for steps in inner[last + 1 :])),
    )


def cut_short(count: Scalar | int, inner: Steps) -> Steps:
    """The steps of `itertools.islice` with only a stop."""
    return replace(inner, count=_least(inner.count, count))


def _least(*counts: Any) -> Any:
    bounds = [count for count in counts if count is not None]
    return reduce(partial(_applied, "minimum"), bounds) if bounds else None


def multiplied(*inner: Steps) -> Steps | None:
    """The steps of `itertools.product`, over ranges."""
    counts = [steps.count for steps in inner if type(steps.count) is int]
    if len(counts) < len(inner):
        return None

    def item(k: object) -> tuple[Any, ...]:
        places = [math.prod(counts[axis + 1 :]) for axis in range(len(counts))]
        return tuple(
            steps.item(_applied("remainder", _applied("floor_divide", k, place), count))
            for steps, place, count in zip(inner, places, counts, strict=True)
        )

    return Steps(math.prod(counts), item)
