"""Conversions, operators as functions, and the builtins that sum or order many values."""

from __future__ import annotations

import operator
import sys
from contextlib import nullcontext
from functools import partial, partialmethod, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.record.control_flow import appends
from pyad.record.foreign.untraced_frames import Escape, watching
from pyad.record.python import items, operators
from pyad.record.python.attributes import special
from pyad.record.python.handlers.registry import HANDLERS, Handler, handles, numeric
from pyad.tracing import Array

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


def _converter(function: Handler, name: str) -> Handler:
    def convert(context: RecordingContext, *args: Any, **kwargs: object) -> Any:
        if args and (method := special(context, args[0], name)):
            return method(*args[1:], **kwargs)
        if args and args[0] in context.external and not isinstance(args[0], int | float | str):
            context.foreign_objects.before_reading(args[:1], "converts")
        args = tuple(map(context.hooks.plain, args))
        return context.text_taint.parsed(numeric(context, function)(*args, **kwargs), args)

    return convert


HANDLERS.update({f: _converter(f, f"__{f.__name__}__") for f in (float, int, abs, round)})
HANDLERS[bool] = lambda context, value=False: operators.condition(context, value)

if sys.version_info >= (3, 14):

    @handles(float.from_number)
    def _from_number(context: RecordingContext, value: Any, /) -> Any:
        if isinstance(value, str | bytes | bytearray):
            return float.from_number(value)
        return HANDLERS[float](context, value)


def _operator(name: str) -> Handler:
    return lambda context, a, b: context.hooks.compare(name, a, b)


def _unary(name: str) -> Handler:
    return lambda context, a: context.hooks.unary(name, a)


def _in_place(name: str) -> Handler:
    return lambda context, a, b: context.hooks.augmented(name, a, b)


HANDLERS.update({getattr(operator, f"__{name}__"): _operator(name) for name in operators.BINARY})
HANDLERS.update(
    {getattr(operator, f"__i{name}__"): _in_place(name) for name in operators.ARITHMETIC}
)
HANDLERS.update(
    {getattr(operator, name): _unary(name) for name in ("neg", "pos", "invert")}
    | {operator.is_: _operator("is"), operator.is_not: _operator("is not")}
)
HANDLERS[operator.truth] = HANDLERS[bool]
HANDLERS[operator.not_] = lambda context, a: operators.negate(operators.condition(context, a))
HANDLERS[operator.contains] = operators.contains
HANDLERS[operator.getitem] = items.get
HANDLERS[operator.setitem] = items.put


def _gathered(context: RecordingContext, function: Handler, values: object) -> Any:
    """`function(values)` for a list with an append buffer, whatever its length. Else None."""
    if found := appends.gathered(context, values):
        result = numeric(context, function)(found[0])
        return result.item() if found[1] in (float, int) else result
    return None


@handles(sum)
def _sum(context: RecordingContext, iterable: object, /, start: object = 0) -> Any:
    if isinstance(iterable, Array | np.ndarray):
        return numeric(context, sum)(iterable, start)
    total = _gathered(context, sum, iterable)
    for item in items.iterate(context, iterable) if total is None else [total]:
        start = context.hooks.binary("add", start, item)
    return start


def _quantifier(function: Handler) -> Handler:
    def quantify(context: RecordingContext, iterable: object, /) -> Any:
        if isinstance(iterable, Array | np.ndarray):
            return numeric(context, function)(iterable)
        truths = (operators.condition(context, item) for item in items.iterate(context, iterable))
        if isinstance(iterable, list | tuple):
            return reduce(
                operator.or_ if function is any else operator.and_, truths, function is all
            )
        return function(truths)

    return quantify


class _Ordered:
    """A key that compares the user's objects through the hooks."""

    def __init__(self, context: RecordingContext, item: object) -> None:
        self._hooks, self._item = context.hooks, item

    def _is(self, name: str, other: _Ordered) -> bool:
        hooks = self._hooks
        return hooks.decide(hooks.condition(hooks.compare(name, self._item, other._item)))

    __lt__, __gt__ = partialmethod(_is, "lt"), partialmethod(_is, "gt")


def _ordering(function: Handler) -> Handler:
    """`min`, `max` or `sorted`."""

    def order(context: RecordingContext, *args: Any, **options: Any) -> Any:
        if function is not sorted and len(args) == 1 and not options:
            if (found := _gathered(context, function, args[0])) is not None:
                return found
        if len(args) == 1 and not isinstance(args[0], Array | np.ndarray):
            args = (list(items.iterate(context, args[0])),)
        implementation = numeric(context, function)
        if not options and operators.NUMERIC.issuperset(map(type, args)):
            return implementation(*args)
        candidates = args[0] if len(args) == 1 and type(args[0]) is list else args
        if not options.get("key") and any(special(context, x, "__lt__") for x in candidates):
            result = function(candidates, **options | {"key": partial(_Ordered, context)})
            return context.undo_log.born(result) if function is sorted else result
        escape = Escape(context)
        if key := options.get("key"):
            options["key"] = partial(escape.exposing, context.hooks.call(key))
        else:
            escape.expose(args)
        with watching(context) if key or escape.has_code else nullcontext():
            result = implementation(*args, **options)
        return context.undo_log.born(result) if function is sorted else result

    return order


HANDLERS.update({function: _quantifier(function) for function in (any, all)})
HANDLERS.update({function: _ordering(function) for function in (min, max, sorted)})
