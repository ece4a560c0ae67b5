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

if TYPE_CHECKING:
    from pyad.record.state.context import Follower


@handles(str)
def _str(follower: Follower, *args: Any, **kwargs: Any) -> Any:
    if len(args) != 1 or kwargs:
        return str(*args, **kwargs)
    method = special(follower, args[0], "__str__")
    if method is None and type(args[0]).__str__ is object.__str__:
        method = special(follower, args[0], "__repr__")
    return method() if method else follower.hooks.text(str, args[0])


@handles(repr)
def _repr(follower: Follower, value: Any) -> Any:
    method = special(follower, value, "__repr__")
    return method() if method else follower.hooks.text(repr, value)


@handles(np.array2string)
def _array2string(follower: Follower, a: Any, *args: Any, **options: Any) -> Any:
    return follower.hooks.text(lambda a, *args: np.array2string(a, *args, **options), a, *args)


@handles(format)
def _format(follower: Follower, value: Any, spec: Any = "") -> Any:
    if method := special(follower, value, "__format__"):
        return method(follower.hooks.plain(spec))
    if type(value).__format__ is object.__format__ and spec == "":
        return _str(follower, value)
    return follower.hooks.text(format, value, spec)


def _fill_in(follower: Follower, pattern: str, /, *args: Any, **kwargs: Any) -> Any:
    if any("." in (field or "") for _, field, _, _ in string.Formatter().parse(pattern)):
        guard_members(follower, (*args, *kwargs.values()))
    return follower.hooks.text(lambda a, k: pattern.format(*a, **k), args, kwargs)


METHODS[str, "format"] = _fill_in
METHODS[str, "join"] = lambda follower, separator, pieces: text(
    joined, separator, *items.iterate(follower, pieces)
)
