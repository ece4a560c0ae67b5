"""Dates and times of day: functions of a clock's reading, put off until the program runs.

    print(f"{datetime.now():%H:%M} step {k}")  # a draw from the clock, and lazy text

So a time stamp costs no recording. Code that needs the real object gets it under a guard.
"""

from __future__ import annotations

import datetime
import operator
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from pyad.library.base.custom_calls import routine
from pyad.record.effects import random_draws
from pyad.record.foreign.text import Lazy, Text
from pyad.support import trace_rules
from pyad.tracing import Scalar, concrete
from pyad.tracing.concretisation import is_ever_active
from pyad.tracing.scalars import DTYPES

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

_CLOCK = time.time
_TIMES = (datetime.date, datetime.time, datetime.timedelta, time.struct_time)


def call(
    context: RecordingContext,
    function: Any,
    otherwise: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> Any:
    """A function that may read the clock, or be given a reading. If neither, `otherwise` runs."""
    context.locate()
    args = [context.hooks.plain(arg) for arg in args]
    if at := _of_timestamp(function, args):
        now = random_draws.draw(context, _CLOCK, (), {})
        return _derived(context, at, now, *args, **kwargs)
    given = (*args, *kwargs.values())
    if context.reads_clock and any(type(x) in (Scalar, LazyTime) for x in given):
        return _derived(context, function, *args, **kwargs)
    return otherwise(*args, **kwargs)


def _of_timestamp(function: Any, args: Sequence[Any]) -> Callable[..., Any] | None:
    """If this call reads the clock, a function that takes the reading before its arguments."""
    name, kind = function.__name__, getattr(function, "__self__", None)
    if name in ("now", "today"):
        return kind.fromtimestamp  # type: ignore[union-attr]
    if name == "utcnow":
        return lambda t: kind.fromtimestamp(t, datetime.UTC).replace(tzinfo=None)  # type: ignore[union-attr]
    if name in ("ctime", "gmtime", "localtime") and all(arg is None for arg in args):
        return lambda t, _=None: function(t)
    if (name, len(args)) in (("asctime", 0), ("strftime", 1)):
        return lambda t, *pattern: function(*pattern, time.localtime(t))
    return None


def _derived(
    context: RecordingContext, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """`function(*args, **kwargs)`, put off if it gives a time, a number or text."""
    given = [context.hooks.plain(x) for x in (*args, *kwargs.values())]
    call = partial(_with_keywords, function, tuple(kwargs))
    # Without staging, a recording is looking for the cause of an error that a stand-in may be.
    if context.is_traced and context.speculation.stages and all(map(_can_wait, given)):
        for x in given:
            context.external.pin(x)
        numbers = tuple(n for x in given for n in _numbers_in(x))
        compute = partial(_compose, call, [*map(_recipe, given)])
        sample = call(*map(_sample, given))
        if isinstance(sample, _TIMES):
            return LazyTime(context, compute, numbers, sample)
        if type(sample) is str:
            return Text(compute, numbers)
        if type(sample) in (bool, int, float):
            typed = partial(_typed, compute, [n.pytype for n in numbers])
            (found,) = routine("time", typed, numbers, [((), DTYPES[type(sample)])])
            return Scalar.fixed(context.trace, found.element(()), type(sample))
    return call(*(x.real() if type(x) is LazyTime else concrete(x) for x in given))


def _can_wait(value: object) -> bool:
    if type(value) is Scalar:
        return not is_ever_active(value)
    return type(value) in trace_rules.ATOMS or isinstance(
        value, (LazyTime, datetime.tzinfo, *_TIMES)
    )


def _numbers_in(value: Any) -> tuple[Scalar, ...]:
    return value.parts if type(value) is LazyTime else (value,) * (type(value) is Scalar)


def _sample(value: Any) -> Any:
    if type(value) is LazyTime:
        return value.sample
    return value.pytype(1) if type(value) is Scalar else value


def _recipe(value: Any) -> tuple[Callable[..., Any], int]:
    """A function that gives the real value and holds no tracer, and how many numbers it takes."""
    if type(value) is LazyTime:
        return value.function, len(value.parts)
    return (lambda number: number, 1) if type(value) is Scalar else (lambda: value, 0)


def _compose(
    call: Callable[..., Any], recipes: list[tuple[Callable[..., Any], int]], *numbers: object
) -> Any:
    rest = iter(numbers)
    return call(*[make(*[next(rest) for _ in range(count)]) for make, count in recipes])


def _with_keywords(function: Callable[..., Any], names: tuple[str, ...], *values: object) -> Any:
    count = len(values) - len(names)
    return function(*values[:count], **dict(zip(names, values[count:], strict=True)))


def _typed(compute: Callable[..., Any], kinds: list[type], *values: object) -> Any:
    return compute(*(kind(value) for kind, value in zip(kinds, values, strict=True)))


class LazyTime(Lazy):
    """A stand-in for a date, a time or a duration. `sample` is one of the same type."""

    __slots__ = ("_context", "sample")

    def __init__(
        self,
        context: RecordingContext,
        function: Callable[..., Any],
        parts: tuple[Scalar, ...],
        sample: object,
    ) -> None:
        super().__init__(function, parts)
        self._context, self.sample = context, sample

    @property
    def pytype(self) -> type:
        return type(self.sample)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if not callable(getattr(self.sample, name)):
            return _derived(self._context, operator.attrgetter(name), self)

        def method(moment: object, /, *args: object, **kwargs: object) -> Any:
            return getattr(moment, name)(*args, **kwargs)

        return lambda *args, **kwargs: _derived(self._context, method, self, *args, **kwargs)

    def __getitem__(self, index: object) -> Any:
        return _derived(self._context, operator.getitem, self, index)

    def __len__(self) -> int:
        return len(self.sample)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[Any]:
        return iter([self[k] for k in range(len(self))])

    def __bool__(self) -> bool:
        return not isinstance(self.sample, datetime.timedelta) or bool(self.real())

    def __hash__(self) -> int:
        return hash(self.real())

    def __repr__(self) -> str:
        return repr(self.real())

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.real().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: object = None) -> LazyTime:
        return self

    __copy__ = __deepcopy__


def _operator(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *others: _derived(self._context, function, self, *others)


def _mirrored(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, other: _derived(self._context, function, other, self)


for _name in "abs neg eq ne lt le gt ge".split():
    setattr(LazyTime, f"__{_name}__", _operator(getattr(operator, _name)))
for _name in "add sub mul truediv floordiv mod".split():
    setattr(LazyTime, f"__{_name}__", _operator(getattr(operator, _name)))
    setattr(LazyTime, f"__r{_name}__", _mirrored(getattr(operator, _name)))
