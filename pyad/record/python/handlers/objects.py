"""Attributes and identity."""

from __future__ import annotations

import dataclasses
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pyad.record.effects import effect_calls
from pyad.record.foreign.introspection import guard_members
from pyad.record.python import attributes, functions, items
from pyad.record.python.attributes import special
from pyad.record.python.handlers.registry import HANDLERS, METHODS, Handler, handles
from pyad.recording.sources import ABSENT
from pyad.tracing import Array
from pyad.tracing.registry import Traced

if TYPE_CHECKING:
    from pyad.record.state.context import Follower


@handles(getattr)
def _getattr(follower: Follower, value: Any, name: Any, default: Any = ABSENT) -> Any:
    try:
        with follower.hooks.trying():
            return attributes.get(follower, value, follower.hooks.plain(name))
    except AttributeError:
        if default is ABSENT:
            raise
        return default


@handles(hasattr)
def _hasattr(follower: Follower, value: Any, name: str) -> bool:
    if isinstance(value, Traced):
        return hasattr(value.pytype, name)
    return _getattr(follower, value, name, NotImplemented) is not NotImplemented


def _deleter(put: Handler) -> Handler:
    return lambda follower, value, name: put(follower, value, name, ABSENT)


HANDLERS[setattr] = attributes.put
HANDLERS[delattr] = _deleter(attributes.put)
HANDLERS[callable] = lambda follower, value: (
    callable(value) or type(value) is effect_calls.HandleMethod
)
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


@handles(vars, locals, eval, exec)
def _vars(follower: Follower, *args: Any) -> Any:
    if len(args) == 1 and not isinstance(args[0], str) and hasattr(args[0], "__dict__"):
        return attributes.get(follower, args[0], "__dict__")
    raise follower.refusal(
        "pyad can't follow code that looks into the function's own frame.",
        "Do without `eval`, `exec` and `locals` inside the function.",
    )


@handles(globals)
def _globals(follower: Follower) -> Any:
    return follower.outside.globals(sys._getframe(1).f_globals)


@handles(dir)
def _dir(follower: Follower, *args: Any) -> Any:
    (value,) = args or _vars(follower)
    if method := special(follower, value, "__dir__"):
        return follower.hooks.call(sorted)(method())
    guard_members(follower, args)
    if isinstance(value, Traced):
        value = value.pytype
    elif not isinstance(value, types.ModuleType):
        follower.outside.open(follower.outside.namespace(value))
    return follower.changes.born(dir(value))


@handles(dataclasses.replace)
def _replace(follower: Follower, record: Any, /, **changes: Any) -> Any:
    fields = [field.name for field in dataclasses.fields(record) if field.init]
    kept = {name: attributes.get(follower, record, name) for name in fields if name not in changes}
    return follower.hooks.call(type(record))(**kept, **changes)
