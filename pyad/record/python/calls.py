"""What runs in place of each callable. `pyad.support.trace_rules` has the order of precedence."""

from __future__ import annotations

import contextlib
import copy
import enum
import functools
import gc
import inspect
import operator
import os
import types
import typing
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.library.base.object_arrays import is_untraced_array
from pyad.library.dispatch import implementation_of_object
from pyad.library.numpy.functional import call_vectorized_as
from pyad.record.control_flow.iterables import StagedIterator, new_generator
from pyad.record.effects import dates, effect_calls, random_draws
from pyad.record.foreign.reachability import require_current
from pyad.record.foreign.untraced_frames import Proxy, unproxied
from pyad.record.python import (
    attributes,
    frame_readers,
    functions,
    library_calls,
    memoized,
    operators,
    progress,
    structural_calls,
    substitutes,
)
from pyad.record.python.handlers import HANDLERS, METHODS
from pyad.record.python.polyfill_calls import or_polyfill
from pyad.recording.sources import Accessor
from pyad.support import plugins, trace_rules
from pyad.support.callable_map import ByCallable
from pyad.support.ownership import is_mixin, is_science_file, is_users_code
from pyad.support.pytree import map_leaves
from pyad.support.rule_table import SUBSTITUTES
from pyad.support.trace_rules import CallKind
from pyad.tracing import implementation_of
from pyad.tracing.registry import FUNCTIONS, Traced

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

OVERRIDES: ByCallable[Callable[..., Any]] = ByCallable()
"""By callable, what to call in its place while recording, with the context as a first argument.

Only a substitute comes before it.
"""

REPLAYED: ByCallable[Callable[..., Any]] = ByCallable()
"""The same for a replay, where the other callables of `OVERRIDES` run as they are."""

_GUARDED = trace_rules.CONTAINERS + trace_rules.FIXED
_VIEWS = (type(os.environ), types.MappingProxyType)
_LOOKUPS = ("__contains__", "__getitem__", "get")
_UNBOUND = (types.FunctionType, types.MethodDescriptorType, types.WrapperDescriptorType)
_EFFECTS = (CallKind.READER, CallKind.UNKNOWN)
_UNDER_ERRSTATE = np.errstate()(len).__code__
_MEMOIZED = type(functools.cache(len))
_WRITE_THEIR_ARRAY = {"fill", "partition", "put", "resize", "sort", "__setitem__"}.union(
    f"__i{name}__" for name in operators.ARITHMETIC
)


def resolve(context: RecordingContext, function: Any, *, is_dropped: bool) -> Callable[..., Any]:
    """What to call for `function`. `is_dropped` tells that nothing uses the result."""
    if substitute := substitutes.resolve(context, function, is_dropped):
        return substitute
    overrides = OVERRIDES if context.is_traced else REPLAYED
    if function in overrides:
        return partial(_located, context, overrides[function], context)
    if function in OVERRIDES:
        return function
    if type(function) is types.FunctionType:
        if (known := context.definitions.hooked.get(function)) is not None:
            if not is_science_file(function.__code__.co_filename):
                return _entered(context, known)
    elif method := _overridden_method(function, overrides):
        return partial(_located, context, overrides[method.__func__], context, method.__self__)
    as_usual = partial(_resolve, context, function, is_dropped)
    return (
        context.subclasses.resolve(function, as_usual)
        or context.library_source.resolve(function, as_usual)
        or as_usual()
    )


def is_replaced(function: object) -> bool:
    """Whether something else runs in its place, by the user's wish or by pyad's."""
    return function in OVERRIDES or function in SUBSTITUTES


def _resolve(context: RecordingContext, function: Any, is_dropped: bool) -> Callable[..., Any]:
    kind = type(function)
    is_hashable = kind in (types.FunctionType, types.BuiltinFunctionType, type) or _hashes(function)
    if kind is types.FunctionType:
        if function in context.definitions.inner:
            return _entered(context, function)
        if function not in context.definitions.hooked and _is_followed(function):
            claimed = _claimed(context, function, is_dropped)
            context.definitions.hooked[function] = claimed or functions.hooked(context, function)
        if function in context.definitions.hooked:
            return _entered(context, context.definitions.hooked[function])
    if is_hashable and function in HANDLERS:
        return partial(HANDLERS[function], context)
    if kind is types.MethodType and not _is_library_method(context, function):
        return partial(
            resolve(context, function.__func__, is_dropped=is_dropped), function.__self__
        )
    if found := (
        attributes.special(context, function, "__call__")
        or _claimed(context, function, is_dropped)
        or _users_class(context, function)
        or _wrapper(context, function, is_dropped)
    ):
        return found
    owner = getattr(function, "__self__", None)
    context.shared_memory.before_holder_use(owner)
    if type(owner) is np.ndarray:
        context.inputs.met_unhooked(owner, is_write=function.__name__ in _WRITE_THEIR_ARRAY)
    if is_untraced_array(owner) and context.is_traced:
        return partial(library_calls.of_untraced_array, context, function)
    if isinstance(owner, Traced | np.ndarray | np.generic):
        return partial(library_calls.of_library, context, function, function)
    if is_hashable and (implementation := implementation_of(function)) is not None:
        if function in FUNCTIONS:
            context.external.pin(owner)  # The library knows this very object, so it has no state.
        elif owner in context.external and not isinstance(owner, trace_rules.FIXED):
            require_current(context, owner)
            context.mark_uncacheable(f"it computes with a {type(owner).__name__}")
        return partial(
            library_calls.of_library,
            context,
            function,
            implementation if context.is_traced else function,
        )
    if not callable(function) and kind is not effect_calls.HandleMethod:
        return function
    return or_polyfill(context, function, by_trace_rules(context, function, is_dropped))


def _entered(context: RecordingContext, function: Callable[..., Any]) -> Callable[..., Any]:
    context.budget.call()
    is_plain = type(function) is types.FunctionType
    if is_plain and function.__code__.co_flags & inspect.CO_GENERATOR:
        return partial(new_generator, context, function)
    return function


def _hashes(function: object) -> bool:
    if type(function) is types.MethodType:
        return _hashes(function.__func__)
    try:
        return not isinstance(type(function).__hash__, types.FunctionType) and hash(function) != -1
    except TypeError:
        return False


def _overridden_method(function: Any, overrides: ByCallable[Any]) -> types.MethodType | None:
    """`function` as a bound method, if that method has an override."""
    method, (owner,) = substitutes.unbound(function)
    is_found = type(method) in _UNBOUND and method in overrides
    return types.MethodType(method, owner) if is_found else None


def _is_followed(function: types.FunctionType) -> bool:
    code, inner = function.__code__, getattr(function, "__wrapped__", None)
    if function.__globals__ is vars(contextlib) and inner and _is_library_function(inner):
        return False
    if trace_rules.is_reader(function):
        return False
    return is_users_code(code, function.__globals__) and not trace_rules.is_generated(code)


def _is_library_function(function: object) -> bool:
    if isinstance(function, types.FunctionType):
        return not is_users_code(function.__code__, function.__globals__)
    return trace_rules.package(function) in ("numpy", "scipy")


def _is_library_method(context: RecordingContext, method: types.MethodType) -> bool:
    function, owner = method.__func__, method.__self__
    if type(function) is types.FunctionType and is_mixin(function.__code__, function.__globals__):
        return not context.is_users_class(owner if isinstance(owner, type) else type(owner))
    return _is_library_function(function)


def _located(
    context: RecordingContext, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    context.locate()
    return function(*args, **kwargs)


def _wrapper(
    context: RecordingContext, function: Any, is_dropped: bool
) -> Callable[..., Any] | None:
    """For a callable that only passes its arguments on, what to call."""
    kind, external = type(function), context.external
    if kind is Proxy:
        return resolve(context, unproxied(function), is_dropped=is_dropped)
    if isinstance(origin := typing.get_origin(function), type) and context.is_users_class(origin):
        return resolve(context, origin, is_dropped=is_dropped)  # `Box[float](...)`
    if kind is partial:
        parts = [getattr(function, name) for name in ("func", "args", "keywords")]
        if function in external:
            parts = [
                external.member(function, Accessor.ATTRIBUTE, n, "")
                for n in ("func", "args", "keywords")
            ]
        external.open(parts[2], ordered=False)
        return partial(resolve(context, parts[0], is_dropped=is_dropped), *parts[1], **parts[2])
    if kind is np.vectorize and not (function.excluded or function.signature):
        return _vectorized(context, context.hooks.attribute(function, "pyfunc"), function.otypes)
    if context.is_traced and (found := implementation_of_object(function, partial(_part, context))):
        if (owner := getattr(function, "__self__", None)) is not None:  # It is used as it is.
            external.pin(owner)
            context.shared_memory.before_holder_use(owner)
        external.pin(getattr(function, "__self__", None))  # It has no attributes to guard.
        return partial(_located, context, found)
    if kind is _MEMOIZED:
        return partial(memoized.call, context, function)
    if kind is types.FunctionType and trace_rules.is_generated(function.__code__):
        if function.__name__ == "__init__":
            return partial(functions.initialize_dataclass, context, function)
        return partial(structural_calls.call, context, function)
    if kind is types.FunctionType and hasattr(function, "registry"):  # functools.singledispatch
        return lambda first, *args, **kwargs: context.hooks.call(
            attributes.overload(context, function, first)
        )(first, *args, **kwargs)
    if kind is types.FunctionType and function.__code__ is _UNDER_ERRSTATE:
        return partial(_under_errstate, context, function, is_dropped)
    if kind is operator.attrgetter:
        return partial(attributes.get_each, context, function.__reduce__()[1])
    return None


def _under_errstate(
    context: RecordingContext, function: Any, is_dropped: bool, /, *args: Any, **kwargs: Any
) -> Any:
    """A call of a function that has `np.errstate` as its decorator."""
    cells = (cell.cell_contents for cell in function.__closure__)
    state = next(value for value in cells if type(value) is np.errstate)
    inner = function.__wrapped__
    if function in context.external:
        inner = context.external.member(function, Accessor.ATTRIBUTE, "__wrapped__", "")
    with context.hooks.entering(copy.copy(state)):  # Each can be entered only once.
        return resolve(context, inner, is_dropped=is_dropped)(*args, **kwargs)


def _claimed(
    context: RecordingContext, function: Any, is_dropped: bool
) -> Callable[..., Any] | None:
    """What a plug-in calls in place of `function`, or of a class that has its metaclass."""
    for package in (
        str(type(function).__module__).partition(".")[0],
        trace_rules.package(function),
    ):
        if callable(function) and (resolver := plugins.call_resolver(package)):
            return resolver(context, function, is_dropped)
    return None


def _part(context: RecordingContext, owner: object, name: str) -> Any:
    """An attribute of a library's object, which the library computes with."""
    if owner in context.external:
        return context.external.member(owner, Accessor.ATTRIBUTE, name, f".{name}")
    return map_leaves(getattr(owner, name), partial(context.shared_memory.attribute, owner))


def _vectorized(
    context: RecordingContext, function: Callable[..., Any], otypes: str | None
) -> Callable[..., Any]:
    element = context.hooks.call(function)
    if context.is_traced:
        return partial(_located, context, call_vectorized_as, otypes, element)
    return np.vectorize(element, otypes)


def _users_class(context: RecordingContext, kind: object) -> Callable[..., Any] | None:
    if not isinstance(kind, type) or not context.is_users_class(kind):
        return None
    if trace_rules.classify(kind) in (CallKind.MAKER, CallKind.HARMLESS_MAKER):
        return None  # `contextlib` counts as the user's.
    if type(kind).__call__ is type.__call__:
        return partial(functions.construct, context, kind)
    if type(kind).__call__ is enum.EnumType.__call__:
        return partial(_enum_member, context, kind)
    return partial(structural_calls.call, context, kind)


def _enum_member(
    context: RecordingContext, kind: type[enum.Enum], /, *args: Any, **kwargs: Any
) -> Any:
    """`kind(value)`, which asks the user's `_missing_` about a value that no member has."""
    missing = attributes.get(context, kind, "_missing_")
    if (
        len(args) == 1
        and not kwargs
        and not _is_library_function(getattr(missing, "__func__", missing))
    ):
        value = context.hooks.key(args[0])
        if not any(value is m or value == m.value for m in kind.__members__.values()):
            if (found := context.hooks.call(missing)(value)) is None:
                raise ValueError(f"{value!r} is not a valid {kind.__qualname__}")
            return found
    return structural_calls.call(context, kind, *args, **kwargs)


def by_trace_rules(
    context: RecordingContext, function: Callable[..., Any], is_dropped: bool
) -> Callable[..., Any]:
    """What to call for code that is not the user's, and that `pyad.library` doesn't implement."""
    if type(function) is effect_calls.HandleMethod:
        is_draw = isinstance(function.handle.sample, random_draws.GENERATORS)
        return partial(
            _HANDLER_OF[CallKind.DRAW if is_draw else CallKind.OBSERVER], context, function
        )
    owner, name = library_calls.owner_of(function), getattr(function, "__name__", "")
    if handler := METHODS.get((trace_rules.definer(function), name)):
        return partial(handler, context, *([] if owner is None else [owner]))
    if type(owner) is types.MappingProxyType and name in _LOOKUPS:
        (mapping,) = gc.get_referents(owner)
        if owner not in context.external or mapping in context.external:
            return context.hooks.call(context.hooks.attribute(mapping, name))
        context.trace.assume_invariant(lambda: mapping not in context.external)
    kind = _kind_of(context, function, owner, is_dropped)
    handler = _perform if kind in _EFFECTS and is_dropped else _HANDLER_OF[kind]
    return partial(handler, context, function)


def _kind_of(
    context: RecordingContext, function: Callable[..., Any], owner: object, is_dropped: bool
) -> CallKind:
    """As `classify`, with what the recording knows about the object of a method."""
    if isinstance(owner, random_draws.GENERATORS):
        return CallKind.DRAW
    if isinstance(owner, _VIEWS) and getattr(function, "__name__", "") in _LOOKUPS:
        return CallKind.QUERY
    if type(owner) is StagedIterator:
        return CallKind.STRUCTURAL
    is_external = owner in context.external
    has_state = is_external and not (trace_rules.is_record(owner) or isinstance(owner, _GUARDED))
    kind = trace_rules.classify(function, has_state=has_state, is_dropped=is_dropped)
    return CallKind.UNKNOWN if kind is CallKind.COLUMN and not is_external else kind


def _effect(how: Callable[..., Any], **options: bool) -> Callable[..., Any]:
    return lambda context, function, /, *args, **kwargs: how(
        context, function, args, kwargs, **options
    )


def _date(
    context: RecordingContext, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    otherwise = partial(library_calls.on_real_values, context, function)
    return dates.call(context, function, otherwise, args, kwargs)


def _refuse_public(
    context: RecordingContext, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    if not context.is_traced:
        return function(*args, **kwargs)
    name = trace_rules.full_name(function).partition(".")[2]
    raise context.refusal(
        f"pyad can't follow a call of `{name}` inside a function that it records.",
        "Call it outside the function, or use a one-shot form such as pyad.gradient.",
    )


_perform = _effect(effect_calls.perform)

_HANDLER_OF: dict[CallKind, Callable[..., Any]] = {
    # Only one that can't be hashed gets this far.
    CallKind.ARRAY_FUNCTION: library_calls.on_real_values,
    CallKind.STRUCTURAL: structural_calls.call,
    CallKind.REAL_VALUES: library_calls.on_real_values,
    CallKind.QUERY: library_calls.query,
    CallKind.INQUIRY: _effect(effect_calls.inquire),
    CallKind.READER: _effect(effect_calls.run_now, is_fresh=True),
    CallKind.ERROR_STATE: lambda context, /, *args, **kwargs: context.error_state.call(
        *args, **kwargs
    ),
    CallKind.DATE: _date,
    CallKind.COLUMN: library_calls.of_table,
    CallKind.DRAW: _effect(random_draws.draw),
    CallKind.OBSERVER: _effect(effect_calls.observe),
    CallKind.MAKER: _effect(effect_calls.make, harmless=False),
    CallKind.HARMLESS_MAKER: _effect(effect_calls.make, harmless=True),
    CallKind.PROGRESS_BAR: progress.start,
    CallKind.FRAME_READER: frame_readers.call,
    CallKind.INTERNAL: _located,
    CallKind.PUBLIC: _refuse_public,
    CallKind.UNKNOWN: _effect(effect_calls.run_now),
}
"""Each takes the context, the callable, and then its arguments."""
