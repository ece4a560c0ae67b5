"""Python's builtins and standard functions that the hooks stand in for, beyond the numeric ones.

Each handler takes the session, then the arguments of what it stands for.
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
    from pyad.record.session import Session

Handler = Callable[..., Any]
HANDLERS: dict[Any, Handler] = {}
METHODS: dict[tuple[Any, str], Handler] = {}
"""By the class that defines a method, and its name. These get `self` after the session."""


def _handles(*callables: Any) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(callables, handler))
        return handler

    return register


def _numeric(session: Session, function: Any) -> Callable[..., Any]:
    session.locate()
    return (session.is_traced and implementation_of(function)) or function


# Types and attributes


@_handles(type)
def _type(session: Session, value: Any, *rest: Any) -> Any:
    if rest:
        return session.hooks.defining(None)(type(value, *rest))
    if type(value) is Refused:
        value.refuse()
    if isinstance(value, Traced):
        return value.pytype
    return {Text: str, TracedRange: range}.get(type(value), type(value))


@_handles(isinstance)
def _isinstance(session: Session, value: Any, kinds: Any) -> bool:
    kind = _type(session, value)
    return isinstance(value, kinds) if kind is type(value) else issubclass(kind, kinds)


@_handles(getattr)
def _getattr(session: Session, value: Any, name: Any, default: Any = ABSENT) -> Any:
    try:
        with session.hooks.trying():
            return attributes.get(session, value, session.hooks.plain(name))
    except AttributeError:
        if default is ABSENT:
            raise
        return default


@_handles(hasattr)
def _hasattr(session: Session, value: Any, name: str) -> bool:
    if isinstance(value, Traced):
        return hasattr(value.pytype, name)
    return _getattr(session, value, name, NotImplemented) is not NotImplemented


def _deleter(put: Handler) -> Handler:
    return lambda session, value, name: put(session, value, name, ABSENT)


HANDLERS[setattr] = attributes.put
HANDLERS[delattr] = _deleter(attributes.put)
HANDLERS[callable] = lambda session, value: callable(value) or type(value) is effects.HandleMethod
HANDLERS[super] = lambda session, *args: super(*args)
METHODS[object, "__getattribute__"] = attributes.plain
METHODS[object, "__setattr__"] = attributes.put_plain
METHODS[object, "__delattr__"] = _deleter(attributes.put_plain)
METHODS[object, "__init__"] = lambda session, value: None
METHODS[type, "__call__"] = functions.construct


def _by_identity(function: Callable[[Any], int]) -> Handler:
    def handler(session: Session, value: Any) -> Any:
        if isinstance(value, Array) and function is id:
            raise session.refusal("pyad can't follow `id` of an array.", "Compare with `is`.")
        method = special(session, value, "__hash__") if function is hash else None
        return method() if method else function(items.key(session, value))

    return handler


HANDLERS.update({function: _by_identity(function) for function in (id, hash)})


@_handles(vars, locals, eval, exec)
def _vars(session: Session, *args: Any) -> Any:
    if len(args) == 1 and not isinstance(args[0], str) and hasattr(args[0], "__dict__"):
        return attributes.get(session, args[0], "__dict__")
    raise session.refusal(
        "pyad can't follow code that looks into the function's own frame.",
        "Do without `eval`, `exec` and `locals` inside the function.",
    )


@_handles(globals)
def _globals(session: Session) -> Any:
    return session.outside.globals(sys._getframe(1).f_globals)


@_handles(dataclasses.replace)
def _replace(session: Session, record: Any, /, **changes: Any) -> Any:
    fields = [field.name for field in dataclasses.fields(record) if field.init]
    kept = {name: attributes.get(session, record, name) for name in fields if name not in changes}
    return session.hooks.call(type(record))(**kept, **changes)


# Numbers


def _refuse_parsing(session: Session) -> None:
    """Once differentiated data has become text, any text that is parsed may be that data."""
    shown = [value for value in session.trace.guarded if value.dtype.startswith("float")]
    if session.trace.activity.reaches(buffer for value in shown for buffer in value.buffers):
        cause = "pyad can't follow differentiated data through text and back."
        raise session.refusal(cause, "Keep the number itself, or use `round`.")


def _converter(function: Any, name: str) -> Handler:
    def convert(session: Session, *args: Any, **kwargs: Any) -> Any:
        if args and (method := special(session, args[0], name)):
            return method(*args[1:], **kwargs)
        if args and args[0] in session.outside and not isinstance(args[0], int | float | str):
            session.use_once(f"it converts a {type(args[0]).__name__}")
        args = tuple(map(session.hooks.plain, args))
        if function is float and args and isinstance(args[0], str):
            _refuse_parsing(session)
        return _numeric(session, function)(*args, **kwargs)

    return convert


HANDLERS.update({f: _converter(f, f"__{f.__name__}__") for f in (float, int, abs, round)})
HANDLERS[bool] = lambda session, value=False: operators.condition(session, value)


def _operator(name: str) -> Handler:
    return lambda session, a, b: session.hooks.binary(name, a, b)


HANDLERS.update({getattr(operator, f"__{name}__"): _operator(name) for name in operators.BINARY})
HANDLERS[operator.getitem] = items.get
HANDLERS[operator.setitem] = items.put
HANDLERS[effects.callback] = effects.call_back


def _gathered(session: Session, function: Any, values: Any) -> Any:
    """`function(values)` for a list that has a tail, with no guard on its length. Else None."""
    if found := lists.gathered(session, values):
        result = _numeric(session, function)(found[0])
        return result.item() if found[1] in (float, int) else result
    return None


@_handles(sum)
def _sum(session: Session, iterable: Any, /, start: Any = 0) -> Any:
    if isinstance(iterable, Array | np.ndarray):
        return _numeric(session, sum)(iterable, start)
    total = _gathered(session, sum, iterable)
    for item in items.iterate(session, iterable) if total is None else [total]:
        start = session.hooks.binary("add", start, item)
    return start


def _quantifier(function: Any) -> Handler:
    def quantify(session: Session, iterable: Any, /) -> Any:
        if isinstance(iterable, Array | np.ndarray):
            return _numeric(session, function)(iterable)
        truths = (operators.condition(session, item) for item in items.iterate(session, iterable))
        if isinstance(iterable, list | tuple):
            return reduce(
                operator.or_ if function is any else operator.and_, truths, function is all
            )
        return function(truths)

    return quantify


def _ordering(function: Any) -> Handler:
    """`min`, `max` or `sorted`."""

    def order(session: Session, *args: Any, **options: Any) -> Any:
        if function is not sorted and len(args) == 1 and not options:
            if (found := _gathered(session, function, args[0])) is not None:
                return found
        if len(args) == 1 and not isinstance(args[0], Array | np.ndarray):
            args = (list(items.iterate(session, args[0])),)
        implementation = _numeric(session, function)
        if not options and operators.NUMERIC.issuperset(map(type, args)):
            return implementation(*args)
        exposure = Exposure(session)
        if key := options.get("key"):
            options["key"] = partial(exposure.exposing, session.hooks.call(key))
        else:
            exposure.expose(args)
        with watching(session) if key or exposure.has_code else nullcontext():
            result = implementation(*args, **options)
        return session.changes.born(result) if function is sorted else result

    return order


HANDLERS.update({function: _quantifier(function) for function in (any, all)})
HANDLERS.update({function: _ordering(function) for function in (min, max, sorted)})


# Iteration


@_handles(len)
def _len(session: Session, value: Any) -> Any:
    if isinstance(value, Traced):
        return _numeric(session, len)(value)
    if method := special(session, value, "__len__"):
        return method()
    if isinstance(value, list):
        return lists.length(session, value)
    if isinstance(value, catalog.CONTAINERS):
        session.outside.open(value, ordered=True)
    elif value in session.outside and not isinstance(value, type) and hasattr(value, "__len__"):
        return session.hooks.call(value.__len__)()
    return value.count if type(value) is TracedRange else len(session.hooks.plain(value))


@_handles(range)
def _range(session: Session, *args: Any) -> Any:
    session.locate()
    return steps.make_range(*args)


def _walk(session: Session, sources: Any, combine: Any, native: Any) -> Any:
    """An iterator over `sources`, which is a walk if each of them can be stepped through."""
    sources = [session.hooks.source(source) for source in sources]

    def start() -> Any:
        return native(*(items.iterate(session, source) for source in sources))

    if all(isinstance(source, range | TracedRange | Array | Walk) for source in sources):
        return Walk(session, sources, combine, start)
    return session.changes.born(start())


@_handles(enumerate)
def _enumerate(session: Session, iterable: Any, start: Any = 0) -> Any:
    combine = partial(steps.enumerated, start)
    return _walk(session, [iterable], combine, lambda inner: enumerate(inner, start))


@_handles(zip)
def _zip(session: Session, *iterables: Any, strict: bool = False) -> Any:
    return _walk(session, iterables, partial(steps.zipped, strict), partial(zip, strict=strict))


@_handles(reversed)
def _reversed(session: Session, sequence: Any) -> Any:
    if method := special(session, sequence, "__reversed__"):
        return method()
    if isinstance(sequence, range | TracedRange | Array):
        return Walk(
            session, [sequence], steps.backwards, lambda: reversed(session.hooks.plain(sequence))
        )
    if not isinstance(sequence, Iterator | set | frozenset):
        sequence = list(items.iterate(session, sequence))
    return session.changes.born(reversed(sequence))


@_handles(itertools.product)
def _product(session: Session, *iterables: Any, repeat: int = 1) -> Any:
    if all(type(iterable) is range for iterable in iterables):
        return _walk(session, iterables * repeat, steps.multiplied, itertools.product)
    pools = [items.iterate(session, iterable) for iterable in iterables]
    return session.changes.born(itertools.product(*pools, repeat=repeat))


@_handles(np.ndindex)
def _ndindex(session: Session, *shape: Any) -> Any:
    session.locate()
    return _product(session, *map(range, shape[0] if type(shape[0]) is tuple else shape))


@_handles(itertools.count)
def _count(session: Session, start: Any = 0, step: Any = 1) -> Any:
    if type(start) is not int or type(step) is not int:
        return session.changes.born(itertools.accumulate(itertools.repeat(step), initial=start))
    counting = Steps(None, lambda k: steps.combination(start, (step, k)))
    return Walk(session, [], lambda: counting, lambda: itertools.count(start, step))


@_handles(iter)
def _iter(session: Session, iterable: Any, *sentinel: Any) -> Any:
    if sentinel:
        return session.changes.born(iter(session.hooks.call(iterable), *sentinel))
    if isinstance(iterable, Iterator):
        return iterable
    return session.changes.born(iter(items.iterate(session, iterable)))


@_handles(next)
def _next(session: Session, iterator: Any, *default: Any) -> Any:
    if method := special(session, iterator, "__next__"):
        return next(items.advancing(session, method), *default)
    if not isinstance(iterator, Iterator):
        return next(iterator, *default)
    return next(iter(items.iterate(session, iterator)), *default)


# Containers


def _reverse(session: Session, owner: list[Any]) -> None:
    lists.open_list(session, owner)
    for k, item in enumerate(list.copy(owner)[::-1]):
        session.store(Slot(Target.ITEM, owner, k), item)


METHODS[list, "append"] = lists.append
METHODS[list, "reverse"] = _reverse


def _dict_get(session: Session, container: Any, key: Any, default: Any = None) -> Any:
    found = session.outside.read(Slot(Target.DICT_ITEM, container, items.key(session, key)))
    return default if found is ABSENT else found


def _dict_update(session: Session, container: Any, /, *args: Any, **kwargs: Any) -> None:
    if type(container) is not dict:
        session.outside.open(container)
    for key, value in session.hooks.call(dict)(*args, **kwargs).items():
        session.store(Slot(Target.DICT_ITEM, container, key), value)


METHODS[dict, "get"] = _dict_get
METHODS[dict, "update"] = _dict_update


# Text


@_handles(str)
def _str(session: Session, *args: Any, **kwargs: Any) -> Any:
    if len(args) != 1 or kwargs:
        return str(*args, **kwargs)
    method = special(session, args[0], "__str__")
    if method is None and type(args[0]).__str__ is object.__str__:
        method = special(session, args[0], "__repr__")
    return method() if method else session.hooks.text(str, args[0])


@_handles(repr)
def _repr(session: Session, value: Any) -> Any:
    method = special(session, value, "__repr__")
    return method() if method else session.hooks.text(repr, value)


@_handles(format)
def _format(session: Session, value: Any, spec: Any = "") -> Any:
    if method := special(session, value, "__format__"):
        return method(session.hooks.plain(spec))
    if type(value).__format__ is object.__format__ and spec == "":
        return _str(session, value)
    return session.hooks.text(format, value, spec)


METHODS[str, "format"] = lambda session, pattern, /, *args, **kwargs: session.hooks.text(
    lambda a, k: pattern.format(*a, **k), args, kwargs
)
METHODS[str, "join"] = lambda session, separator, pieces: text(
    joined, separator, *items.iterate(session, pieces)
)
