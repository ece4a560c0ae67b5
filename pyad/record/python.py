"""Python's builtins and standard functions that the hooks stand in for, beyond the numeric ones.

Each handler takes the follower, then the arguments of what it stands for.
"""

from __future__ import annotations

import dataclasses
import itertools
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.record import attributes, catalog, effects, functions, items, lists, operators, steps
from pyad.record.adoption import Refused
from pyad.record.attributes import special
from pyad.record.changes import Slot
from pyad.record.sources import ABSENT
from pyad.record.steps import Steps, TracedRange, Walk
from pyad.record.templates import Target
from pyad.record.text import Text, joined, text
from pyad.record.unhooked import Exposure, watching
from pyad.tracing import Array, implementation_of
from pyad.tracing.registry import Traced

if TYPE_CHECKING:
    from pyad.record.follower import Follower

Handler = Callable[..., Any]
HANDLERS: dict[Any, Handler] = {}
METHODS: dict[tuple[Any, str], Handler] = {}
"""By the class that defines a method, and its name. These get `self` after the follower."""


def _handles(*callables: Any) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(callables, handler))
        return handler

    return register


def _numeric(follower: Follower, function: Any) -> Callable[..., Any]:
    follower.locate()
    return (follower.is_traced and implementation_of(function)) or function


# Types and attributes


@_handles(type)
def _type(follower: Follower, value: Any, *rest: Any) -> Any:
    if rest:
        return follower.hooks.defining(None)(type(value, *rest))
    if type(value) is Refused:
        value.refuse()
    if isinstance(value, Traced):
        return value.pytype
    return {Text: str, TracedRange: range}.get(type(value), type(value))


@_handles(isinstance)
def _isinstance(follower: Follower, value: Any, kinds: Any) -> bool:
    kind = _type(follower, value)
    return isinstance(value, kinds) if kind is type(value) else issubclass(kind, kinds)


@_handles(getattr)
def _getattr(follower: Follower, value: Any, name: Any, default: Any = ABSENT) -> Any:
    try:
        with follower.hooks.trying():
            return attributes.get(follower, value, follower.hooks.plain(name))
    except AttributeError:
        if default is ABSENT:
            raise
        return default


@_handles(hasattr)
def _hasattr(follower: Follower, value: Any, name: str) -> bool:
    if isinstance(value, Traced):
        return hasattr(value.pytype, name)
    return _getattr(follower, value, name, NotImplemented) is not NotImplemented


def _deleter(put: Handler) -> Handler:
    return lambda follower, value, name: put(follower, value, name, ABSENT)


HANDLERS[setattr] = attributes.put
HANDLERS[delattr] = _deleter(attributes.put)
HANDLERS[callable] = lambda follower, value: callable(value) or type(value) is effects.HandleMethod
HANDLERS[super] = lambda follower, *args: super(*args)
METHODS[object, "__getattribute__"] = attributes.plain
METHODS[object, "__setattr__"] = attributes.put_plain
METHODS[object, "__delattr__"] = _deleter(attributes.put_plain)
METHODS[object, "__init__"] = lambda follower, value: None
METHODS[type, "__call__"] = functions.construct


def _by_identity(function: Callable[[Any], int]) -> Handler:
    def handler(follower: Follower, value: Any) -> Any:
        if isinstance(value, Array) and function is id:
            raise follower.refusal("pyad can't follow `id` of an array.", "Compare with `is`.")
        method = special(follower, value, "__hash__") if function is hash else None
        return method() if method else function(items.key(follower, value))

    return handler


HANDLERS.update({function: _by_identity(function) for function in (id, hash)})


@_handles(vars, locals, eval, exec)
def _vars(follower: Follower, *args: Any) -> Any:
    if len(args) == 1 and not isinstance(args[0], str) and hasattr(args[0], "__dict__"):
        return attributes.get(follower, args[0], "__dict__")
    raise follower.refusal(
        "pyad can't follow code that looks into the function's own frame.",
        "Do without `eval`, `exec` and `locals` inside the function.",
    )


@_handles(globals)
def _globals(follower: Follower) -> Any:
    return follower.outside.globals(sys._getframe(1).f_globals)


@_handles(dataclasses.replace)
def _replace(follower: Follower, record: Any, /, **changes: Any) -> Any:
    fields = [field.name for field in dataclasses.fields(record) if field.init]
    kept = {name: attributes.get(follower, record, name) for name in fields if name not in changes}
    return follower.hooks.call(type(record))(**kept, **changes)


# Numbers


def _converter(function: Any, name: str) -> Handler:
    def convert(follower: Follower, *args: Any, **kwargs: Any) -> Any:
        if args and (method := special(follower, args[0], name)):
            return method(*args[1:], **kwargs)
        if args and args[0] in follower.outside and not isinstance(args[0], int | float | str):
            follower.use_once(f"it converts a {type(args[0]).__name__}")
        args = tuple(map(follower.hooks.plain, args))
        return follower.escapes.parsed(_numeric(follower, function)(*args, **kwargs), args)

    return convert


HANDLERS.update({f: _converter(f, f"__{f.__name__}__") for f in (float, int, abs, round)})
HANDLERS[bool] = lambda follower, value=False: operators.condition(follower, value)


def _operator(name: str) -> Handler:
    return lambda follower, a, b: follower.hooks.binary(name, a, b)


HANDLERS.update({getattr(operator, f"__{name}__"): _operator(name) for name in operators.BINARY})
HANDLERS[operator.getitem] = items.get
HANDLERS[operator.setitem] = items.put
HANDLERS[effects.callback] = effects.call_back


def _gathered(follower: Follower, function: Any, values: Any) -> Any:
    """`function(values)` for a list that has a tail, with no guard on its length. Else None."""
    if found := lists.gathered(follower, values):
        result = _numeric(follower, function)(found[0])
        return result.item() if found[1] in (float, int) else result
    return None


@_handles(sum)
def _sum(follower: Follower, iterable: Any, /, start: Any = 0) -> Any:
    if isinstance(iterable, Array | np.ndarray):
        return _numeric(follower, sum)(iterable, start)
    total = _gathered(follower, sum, iterable)
    for item in items.iterate(follower, iterable) if total is None else [total]:
        start = follower.hooks.binary("add", start, item)
    return start


def _quantifier(function: Any) -> Handler:
    def quantify(follower: Follower, iterable: Any, /) -> Any:
        if isinstance(iterable, Array | np.ndarray):
            return _numeric(follower, function)(iterable)
        truths = (operators.condition(follower, item) for item in items.iterate(follower, iterable))
        if isinstance(iterable, list | tuple):
            return reduce(
                operator.or_ if function is any else operator.and_, truths, function is all
            )
        return function(truths)

    return quantify


def _ordering(function: Any) -> Handler:
    """`min`, `max` or `sorted`."""

    def order(follower: Follower, *args: Any, **options: Any) -> Any:
        if function is not sorted and len(args) == 1 and not options:
            if (found := _gathered(follower, function, args[0])) is not None:
                return found
        if len(args) == 1 and not isinstance(args[0], Array | np.ndarray):
            args = (list(items.iterate(follower, args[0])),)
        implementation = _numeric(follower, function)
        if not options and operators.NUMERIC.issuperset(map(type, args)):
            return implementation(*args)
        exposure = Exposure(follower)
        if key := options.get("key"):
            options["key"] = partial(exposure.exposing, follower.hooks.call(key))
        else:
            exposure.expose(args)
        with watching(follower) if key or exposure.has_code else nullcontext():
            result = implementation(*args, **options)
        return follower.changes.born(result) if function is sorted else result

    return order


HANDLERS.update({function: _quantifier(function) for function in (any, all)})
HANDLERS.update({function: _ordering(function) for function in (min, max, sorted)})


# Iteration


@_handles(len)
def _len(follower: Follower, value: Any) -> Any:
    if isinstance(value, Traced):
        return _numeric(follower, len)(value)
    if method := special(follower, value, "__len__"):
        return method()
    if isinstance(value, list):
        return lists.length(follower, value)
    if isinstance(value, catalog.CONTAINERS):
        follower.outside.open(value, ordered=True)
    elif value in follower.outside and not isinstance(value, type) and hasattr(value, "__len__"):
        return follower.hooks.call(value.__len__)()
    return value.count if type(value) is TracedRange else len(follower.hooks.plain(value))


@_handles(range)
def _range(follower: Follower, *args: Any) -> Any:
    follower.locate()
    return steps.make_range(*args)


def _walk(follower: Follower, sources: Any, combine: Any, native: Any) -> Any:
    """An iterator over `sources`, which is a walk if each of them can be stepped through."""
    sources = [follower.hooks.source(source) for source in sources]

    def start() -> Any:
        return native(*(items.iterate(follower, source) for source in sources))

    if all(isinstance(source, range | TracedRange | Array | Walk) for source in sources):
        return Walk(follower, sources, combine, start)
    return follower.changes.born(start())


@_handles(enumerate)
def _enumerate(follower: Follower, iterable: Any, start: Any = 0) -> Any:
    combine = partial(steps.enumerated, start)
    return _walk(follower, [iterable], combine, lambda inner: enumerate(inner, start))


@_handles(zip)
def _zip(follower: Follower, *iterables: Any, strict: bool = False) -> Any:
    return _walk(follower, iterables, partial(steps.zipped, strict), partial(zip, strict=strict))


@_handles(reversed)
def _reversed(follower: Follower, sequence: Any) -> Any:
    if method := special(follower, sequence, "__reversed__"):
        return method()
    if isinstance(sequence, range | TracedRange | Array):
        return Walk(
            follower, [sequence], steps.backwards, lambda: reversed(follower.hooks.plain(sequence))
        )
    if not isinstance(sequence, Iterator | set | frozenset):
        sequence = list(items.iterate(follower, sequence))
    return follower.changes.born(reversed(sequence))


@_handles(itertools.product)
def _product(follower: Follower, *iterables: Any, repeat: int = 1) -> Any:
    if all(type(iterable) is range for iterable in iterables):
        return _walk(follower, iterables * repeat, steps.multiplied, itertools.product)
    pools = [items.iterate(follower, iterable) for iterable in iterables]
    return follower.changes.born(itertools.product(*pools, repeat=repeat))


@_handles(np.ndindex)
def _ndindex(follower: Follower, *shape: Any) -> Any:
    follower.locate()
    return _product(follower, *map(range, shape[0] if type(shape[0]) is tuple else shape))


@_handles(itertools.count)
def _count(follower: Follower, start: Any = 0, step: Any = 1) -> Any:
    if type(start) is not int or type(step) is not int:
        return follower.changes.born(itertools.accumulate(itertools.repeat(step), initial=start))
    counting = Steps(None, lambda k: steps.combination(start, (step, k)))
    return Walk(follower, [], lambda: counting, lambda: itertools.count(start, step))


@_handles(iter)
def _iter(follower: Follower, iterable: Any, *sentinel: Any) -> Any:
    if sentinel:
        return follower.changes.born(iter(follower.hooks.call(iterable), *sentinel))
    if isinstance(iterable, Iterator):
        return iterable
    return follower.changes.born(iter(items.iterate(follower, iterable)))


@_handles(next)
def _next(follower: Follower, iterator: Any, *default: Any) -> Any:
    if method := special(follower, iterator, "__next__"):
        return next(items.advancing(follower, method), *default)
    if not isinstance(iterator, Iterator):
        return next(iterator, *default)
    return next(iter(items.iterate(follower, iterator)), *default)


# Containers


def _reverse(follower: Follower, owner: list[Any]) -> None:
    lists.open_list(follower, owner)
    for k, item in enumerate(list.copy(owner)[::-1]):
        follower.store(Slot(Target.ITEM, owner, k), item)


METHODS[list, "append"] = lists.append
METHODS[list, "clear"] = lists.clear
METHODS[list, "reverse"] = _reverse


def _dict_get(follower: Follower, container: Any, key: Any, default: Any = None) -> Any:
    found = follower.outside.read(Slot(Target.DICT_ITEM, container, items.key(follower, key)))
    return default if found is ABSENT else found


def _dict_update(follower: Follower, container: Any, /, *args: Any, **kwargs: Any) -> None:
    if type(container) is not dict:
        follower.outside.open(container)
    for key, value in follower.hooks.call(dict)(*args, **kwargs).items():
        follower.store(Slot(Target.DICT_ITEM, container, key), value)


METHODS[dict, "get"] = _dict_get
METHODS[dict, "update"] = _dict_update


# Text


@_handles(str)
def _str(follower: Follower, *args: Any, **kwargs: Any) -> Any:
    if len(args) != 1 or kwargs:
        return str(*args, **kwargs)
    method = special(follower, args[0], "__str__")
    if method is None and type(args[0]).__str__ is object.__str__:
        method = special(follower, args[0], "__repr__")
    return method() if method else follower.hooks.text(str, args[0])


@_handles(repr)
def _repr(follower: Follower, value: Any) -> Any:
    method = special(follower, value, "__repr__")
    return method() if method else follower.hooks.text(repr, value)


@_handles(np.array2string)
def _array2string(follower: Follower, a: Any, *args: Any, **options: Any) -> Any:
    return follower.hooks.text(lambda a, *args: np.array2string(a, *args, **options), a, *args)


@_handles(format)
def _format(follower: Follower, value: Any, spec: Any = "") -> Any:
    if method := special(follower, value, "__format__"):
        return method(follower.hooks.plain(spec))
    if type(value).__format__ is object.__format__ and spec == "":
        return _str(follower, value)
    return follower.hooks.text(format, value, spec)


METHODS[str, "format"] = lambda follower, pattern, /, *args, **kwargs: follower.hooks.text(
    lambda a, k: pattern.format(*a, **k), args, kwargs
)
METHODS[str, "join"] = lambda follower, separator, pieces: text(
    joined, separator, *items.iterate(follower, pieces)
)
