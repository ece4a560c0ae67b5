"""Questions about classes, whose answers a later subclass, base or registration may change."""

from __future__ import annotations

import abc
import types
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from pyad.record.control_flow.iterables import TracedRange
from pyad.record.effects.dates import LazyTime
from pyad.record.effects.live_lists import LiveList
from pyad.record.foreign.text import Text
from pyad.record.python import attributes, library_calls, mixed_numbers, operators
from pyad.record.python.handlers.registry import METHODS, handles
from pyad.record.state.undo_log import Slot
from pyad.record.state.wrapping import Refused
from pyad.recording.reconstruct import Target
from pyad.recording.sources import Accessor, GuardKind
from pyad.tracing.mixed import is_mixed, settled
from pyad.tracing.registry import Traced

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


@handles(type)
def _type(context: RecordingContext, value: Any, *rest: Any) -> Any:
    if rest:
        return context.hooks.defining(None)(type(value, *rest))
    if type(value) is Refused:
        value.refuse()
    if isinstance(value, Traced):
        context.locate()
        return settled(value).pytype
    if isinstance(value, LazyTime | LiveList):
        return value.pytype
    return {Text: str, TracedRange: range}.get(type(value), type(value))


@handles(isinstance)
def _isinstance(context: RecordingContext, value: object, kinds: object) -> Any:
    if is_mixed(value):
        context.locate()
        return mixed_numbers.any_kind(value, lambda kind: _isinstance(context, kind(1), kinds))
    kind = _type(context, value)
    return any(_is_instance_of(context, value, kind, base) for base in _each_class(kinds))


@handles(issubclass)
def _issubclass(context: RecordingContext, kind: object, kinds: object) -> bool:
    return any(_is_subclass_of(context, kind, base) for base in _each_class(kinds))


def _each_class(kinds: object) -> Iterator[Any]:
    if isinstance(kinds, tuple | types.UnionType):
        for member in kinds if isinstance(kinds, tuple) else kinds.__args__:
            yield from _each_class(member)
    else:
        yield kinds


def _is_instance_of(context: RecordingContext, value: object, kind: type, base: Any) -> bool:
    if kind is base:
        return True
    if check := attributes.special(context, base, "__instancecheck__"):
        return bool(operators.condition(context, check(value)))
    if getattr(base, "_is_runtime_protocol", False):
        _guard_protocol(context, value, base)
        return _implements(value, kind, base)
    found = isinstance(value, base) if kind is type(value) else issubclass(kind, base)
    return _guarded(context, kind, base, found)


def _is_subclass_of(context: RecordingContext, kind: Any, base: Any) -> bool:
    if check := attributes.special(context, base, "__subclasscheck__"):
        return bool(operators.condition(context, check(kind)))
    return _guarded(context, kind, base, issubclass(kind, base))


def _guarded(context: RecordingContext, kind: object, base: Any, found: bool) -> bool:
    """`found`, which says whether `kind` derives from `base`, under guards that it still does."""
    external = context.external
    if not isinstance(kind, type) or kind in context.definitions.inner:
        return found
    if is_users := context.is_users_class(kind):
        label = f"the bases of {kind.__name__}"
        source = external.source(Accessor.ATTRIBUTE, external.source_of(kind), "__mro__", label)
        external.sources.guard(source, GuardKind.IS, kind.__mro__)
    if not found and isinstance(base, abc.ABCMeta) and base not in context.definitions.inner:
        if is_users or context.is_users_class(base):  # `base.register(kind)` may yet be called.
            library_calls.query(context, issubclass, kind, base)
    return found


def _guard_protocol(context: RecordingContext, value: object, protocol: type) -> None:
    namespace = context.external.namespace(value)
    for base in protocol.__mro__:
        # Python 3.12 began to list the members, and 3.14 ceased to keep annotations in the class.
        declared = vars(base).get("__protocol_attrs__") or vars(base).get("__annotations__", ())
        for name in (*vars(base), *sorted(declared)):
            if not name.startswith("_"):
                attributes.lookup(context, type(value), name)
                if namespace is not None:
                    context.external.read(Slot(Target.DICT_ITEM, namespace, name))


def _implements(value: object, kind: type, protocol: type) -> bool:
    if kind is type(value):
        return isinstance(value, protocol)
    try:
        return issubclass(kind, protocol)
    except TypeError:  # A protocol with data members can judge only an instance.
        return isinstance(kind(1), protocol)


def _subclasses(kind: type) -> tuple[type, ...]:
    return tuple(type.__subclasses__(kind))


def _bases(kind: type) -> tuple[type, ...]:
    return tuple(type.mro(kind))


def _listing(question: Any, context: RecordingContext, kind: type) -> list[type]:
    is_older = kind not in context.definitions.inner
    found = library_calls.query(context, question, kind) if is_older else question(kind)
    return context.undo_log.born(list(found))


METHODS[type, "__subclasses__"] = partial(_listing, _subclasses)
METHODS[type, "mro"] = partial(_listing, _bases)
