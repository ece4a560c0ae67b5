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
    from pyad.record.state.context import RecordingContext


@handles(getattr)
def _getattr(
    context: RecordingContext, value: object, name: object, default: object = ABSENT
) -> Any:
    try:
        with context.hooks.trying():
            return attributes.get(context, value, context.hooks.plain(name))
    except AttributeError:
        if default is ABSENT:
            raise
        return default


@handles(hasattr)
def _hasattr(context: RecordingContext, value: object, name: str) -> bool:
    if isinstance(value, Traced):
        return hasattr(value.pytype, name)
    return _getattr(context, value, name, NotImplemented) is not NotImplemented


def _deleter(put: Handler) -> Handler:
    return lambda context, value, name: put(context, value, name, ABSENT)


HANDLERS[setattr] = attributes.put
HANDLERS[delattr] = _deleter(attributes.put)
HANDLERS[callable] = lambda context, value: (
    callable(value) or type(value) is effect_calls.HandleMethod
)
HANDLERS[super] = lambda context, *args: super(*args)
METHODS[object, "__getattribute__"] = attributes.plain
METHODS[object, "__setattr__"] = attributes.put_plain
METHODS[object, "__delattr__"] = _deleter(attributes.put_plain)
METHODS[object, "__init__"] = lambda context, value: None
METHODS[type, "__call__"] = functions.construct


def _by_identity(function: Callable[[Any], int]) -> Handler:
    def handler(context: RecordingContext, value: object) -> Any:
        if isinstance(value, Array) and function is id:
            raise context.refusal("pyad can't follow `id` of an array.", "Compare with `is`.")
        method = special(context, value, "__hash__") if function is hash else None
        return method() if method else function(items.key(context, value))

    return handler


HANDLERS.update({function: _by_identity(function) for function in (id, hash)})


@handles(vars, locals, eval, exec)
def _vars(context: RecordingContext, *args: object) -> Any:
    if len(args) == 1 and not isinstance(args[0], str) and hasattr(args[0], "__dict__"):
        return attributes.get(context, args[0], "__dict__")
    raise context.refusal(
        "pyad can't follow code that looks into the function's own frame.",
        "Do without `eval`, `exec` and `locals` inside the function.",
    )


@handles(globals)
def _globals(context: RecordingContext) -> Any:
    return context.external.globals(sys._getframe(1).f_globals)


@handles(dir)
def _dir(context: RecordingContext, *args: object) -> Any:
    (value,) = args or _vars(context)
    if method := special(context, value, "__dir__"):
        return context.hooks.call(sorted)(method())
    guard_members(context, args)
    if isinstance(value, Traced):
        value = value.pytype
    elif not isinstance(value, types.ModuleType):
        context.external.open(context.external.namespace(value))
    return context.undo_log.born(dir(value))


@handles(dataclasses.replace)
def _replace(context: RecordingContext, record: Any, /, **changes: object) -> Any:
    fields = [field.name for field in dataclasses.fields(record) if field.init]
    kept = {name: attributes.get(context, record, name) for name in fields if name not in changes}
    return context.hooks.call(type(record))(**kept, **changes)
