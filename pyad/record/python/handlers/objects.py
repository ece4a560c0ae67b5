"""Attributes and identity."""

from __future__ import annotations

import dataclasses
import importlib.util
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pyad.record.effects import effect_calls
from pyad.record.foreign.introspection import guard_members
from pyad.record.python import attributes, frame_readers, functions, items
from pyad.record.python.attributes import special
from pyad.record.python.handlers.registry import HANDLERS, METHODS, Handler, handles
from pyad.record.state.context import is_library_calling
from pyad.recording.sources import ABSENT
from pyad.tracing import Array
from pyad.tracing.registry import Traced
from pyad.tracing.subclass_arrays import SubclassArray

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
    if isinstance(value, Traced) and type(value) is not SubclassArray:
        return hasattr(value.pytype, name)
    return _getattr(context, value, name, NotImplemented) is not NotImplemented


def _deleter(put: Handler) -> Handler:
    return lambda context, value, name: put(context, value, name, ABSENT)


HANDLERS[setattr] = attributes.put
HANDLERS[delattr] = _deleter(attributes.put)
HANDLERS[callable] = lambda context, value: (
    callable(value) or type(value) is effect_calls.HandleMethod
)
HANDLERS[super] = lambda context, *args: attributes.make_super(*args)
METHODS[object, "__getattribute__"] = attributes.plain
METHODS[object, "__setattr__"] = attributes.put_plain
METHODS[object, "__delattr__"] = _deleter(attributes.put_plain)
METHODS[object, "__init__"] = lambda context, value: None
METHODS[type, "__call__"] = functions.construct


def _get(context: RecordingContext, descriptor: Any, instance: object, kind: Any = None) -> Any:
    """`descriptor.__get__`. An effect would bind it to a copy of `instance`."""
    kind = kind or type(instance)
    if type(descriptor) is types.MemberDescriptorType and instance is not None:
        return attributes.plain(context, instance, descriptor.__name__)
    found = attributes.bind(context, descriptor, instance, kind)
    return context.hooks.call(descriptor.fget)(instance) if found is ABSENT else found


def _set(
    context: RecordingContext, descriptor: Any, instance: object, value: object = ABSENT
) -> None:
    """`descriptor.__set__`, or with no value `__delete__`."""
    if isinstance(descriptor, property):
        function, args = (descriptor.fdel, ()) if value is ABSENT else (descriptor.fset, (value,))
        if function is None:
            raise AttributeError("the property can't be changed")
        context.hooks.perform(function)(instance, *args)
    else:
        attributes.put_plain(context, instance, descriptor.__name__, value)


_BIND = (types.FunctionType, types.MethodDescriptorType, types.WrapperDescriptorType)
for _kind in (*_BIND, staticmethod, classmethod, property, types.MemberDescriptorType):
    METHODS[_kind, "__get__"] = _get
for _kind in property, types.MemberDescriptorType:
    METHODS[_kind, "__set__"] = METHODS[_kind, "__delete__"] = _set


def _by_identity(function: Callable[[Any], int]) -> Handler:
    def handler(context: RecordingContext, value: object) -> Any:
        if type(value) is SubclassArray and function is id and is_library_calling():
            return id(value)  # for the memo of a deep copy
        if isinstance(value, Array | SubclassArray) and function is id:
            raise context.refusal("pyad can't follow `id` of an array.", "Compare with `is`.")
        method = special(context, value, "__hash__") if function is hash else None
        return method() if method else function(items.key(context, value))

    return handler


HANDLERS.update({function: _by_identity(function) for function in (id, hash)})


@handles(vars)
def _vars(context: RecordingContext, *args: object) -> Any:
    if not args:
        raise frame_readers.refusal(context, vars)
    if not hasattr(args[0], "__dict__"):
        raise TypeError("vars() argument must have __dict__ attribute")
    return attributes.get(context, args[0], "__dict__")


@handles(importlib.import_module)
def _import_module(context: RecordingContext, name: str, package: str | None = None) -> Any:
    name = importlib.util.resolve_name(context.hooks.plain(name), package)
    return context.hooks.imported({}, name, ("__name__",), 0)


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
