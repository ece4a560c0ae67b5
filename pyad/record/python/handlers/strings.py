"""Strings that are made from values which may be traced."""

from __future__ import annotations

import string
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.record.foreign.introspection import guard_members
from pyad.record.foreign.text import joined, text
from pyad.record.python import items
from pyad.record.python.attributes import special
from pyad.record.python.handlers.registry import METHODS, handles
from pyad.support.trace_rules import is_record

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


@handles(str)
def _str(context: RecordingContext, *args: Any, **kwargs: Any) -> Any:
    if len(args) != 1 or kwargs:
        return str(*args, **kwargs)
    method = special(context, args[0], "__str__")
    if method is None and type(args[0]).__str__ is object.__str__:
        method = special(context, args[0], "__repr__")
    return method() if method else context.hooks.text(str, args[0])


@handles(repr)
def _repr(context: RecordingContext, value: object) -> Any:
    method = special(context, value, "__repr__")
    return method() if method else context.hooks.text(repr, value)


@handles(np.array2string)
def _array2string(context: RecordingContext, a: Any, *args: object, **options: Any) -> Any:
    return context.hooks.text(lambda a, *args: np.array2string(a, *args, **options), a, *args)


@handles(format)
def _format(context: RecordingContext, value: object, spec: object = "") -> Any:
    if method := special(context, value, "__format__"):
        return method(context.hooks.plain(spec))
    if type(value).__format__ is object.__format__ and spec == "":
        return _str(context, value)
    return context.hooks.text(format, value, spec)


def shown_through_hooks(context: RecordingContext, value: object) -> object:
    """`value` for C code that makes text of it, as `%` does, and would run its methods unhooked."""
    is_more = any(hasattr(type(value), f"__{n}__") for n in ("float", "getitem", "index", "int"))
    is_shown = any(special(context, value, name) for name in ("__repr__", "__str__"))
    return _Shown(context, value) if is_shown and not is_more and is_record(value) else value


class _Shown:
    """A proxy of an object that has a `__repr__` or a `__str__` of the user's."""

    def __init__(self, context: RecordingContext, value: object) -> None:
        self.__context, self.__value = context, value

    def __getattr__(self, name: str) -> Any:
        return self.__context.hooks.attribute(self.__value, name)

    def __repr__(self) -> str:
        method = special(self.__context, self.__value, "__repr__")
        return str(method()) if method else repr(self.__value)

    def __str__(self) -> str:
        method = special(self.__context, self.__value, "__str__")
        return str(method()) if method else repr(self)

    def __format__(self, spec: str) -> str:
        method = special(self.__context, self.__value, "__format__")
        return str(method(spec)) if method else object.__format__(self, spec)


def _fill_in(context: RecordingContext, pattern: str, /, *args: object, **kwargs: object) -> Any:
    if any("." in (field or "") for _, field, _, _ in string.Formatter().parse(pattern)):
        guard_members(context, (*args, *kwargs.values()))
    return context.hooks.text(lambda a, k: pattern.format(*a, **k), args, kwargs)


METHODS[str, "format"] = _fill_in
METHODS[str, "join"] = lambda context, separator, pieces: text(
    joined, separator, *items.iterate(context, pieces)
)
