"""What runs in place of each callable: the user's code is followed, and all else is looked up."""

from __future__ import annotations

import contextlib
import enum
import functools
import gc
import operator
import os
import pathlib
import types
import typing
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.library.base.fallback import replaced
from pyad.library.dispatch import implementation_of_object
from pyad.library.numpy.functional import call_vectorized_as
from pyad.record.control_flow.iterables import Walk
from pyad.record.effects import effect_calls, random_draws
from pyad.record.foreign.unseen import require_current
from pyad.record.foreign.untraced_frames import Proxy, unproxied
from pyad.record.python import attributes, functions, library_calls, memoized, operators, progress
from pyad.record.python.handlers import HANDLERS, METHODS
from pyad.record.python.polyfill_calls import or_substitute
from pyad.recording.sources import Access, take
from pyad.support import trace_rules
from pyad.support.callable_map import ByCallable
from pyad.support.ownership import is_users_code
from pyad.tracing import implementation_of
from pyad.tracing.registry import FUNCTIONS, Traced

if TYPE_CHECKING:
    from pyad.record.state.context import Follower

OVERRIDES: ByCallable[Callable[..., Any]] = ByCallable()
"""By callable, what to call in its place while recording, with the follower as a first argument.

It is consulted before all else.
"""

_PUBLIC_LAYER = tuple(
    f"pyad.{name}" for name in ("call", "embedding", "interop", "operators", "params", "testing")
)
_VIEWS = (type(os.environ), types.MappingProxyType)
_LOOKUPS = ("__contains__", "__getitem__", "get")
_INDEX_TRICKS = tuple({type(x) for x in (np.r_, np.c_, np.s_, np.mgrid, np.ogrid)})
_UNBOUND = (types.FunctionType, types.MethodDescriptorType, types.WrapperDescriptorType)
_MEMOIZED = type(functools.cache(len))
_WRITE_THEIR_ARRAY = {"fill", "partition", "put", "resize", "sort", "__setitem__"}.union(
    f"__i{name}__" for name in operators.ARITHMETIC
)


def resolve(follower: Follower, function: Any, *, is_dropped: bool) -> Callable[..., Any]:
    """What to call for `function`. `is_dropped` tells that nothing uses the result."""
    kind = type(function)
    is_hashable = kind in (types.FunctionType, types.BuiltinFunctionType, type) or _hashes(function)
    if function in OVERRIDES:
        override = partial(_located, follower, OVERRIDES[function], follower)
        return override if follower.is_traced else function
    if follower.is_traced and (method := _overridden_method(function)):
        return partial(_located, follower, OVERRIDES[method.__func__], follower, method.__self__)
    if kind is types.FunctionType:
        if function in follower.inner:
            follower.budget.call()
            return function
        if function not in follower.functions and _is_followed(function):
            follower.functions[function] = functions.hooked(follower, function)
        if function in follower.functions:
            follower.budget.call()
            return follower.functions[function]
    if is_hashable and function in HANDLERS:
        return partial(HANDLERS[function], follower)
    if kind is types.MethodType and not _is_library_function(function.__func__):
        return partial(
            resolve(follower, function.__func__, is_dropped=is_dropped), function.__self__
        )
    if found := _users_object(follower, function) or _wrapper(follower, function, is_dropped):
        return found
    owner = getattr(function, "__self__", None)
    follower.borrowed.require_unwritten(owner)
    if type(owner) is np.ndarray:
        follower.inputs.met_unhooked(owner, is_write=function.__name__ in _WRITE_THEIR_ARRAY)
    if isinstance(owner, Traced | np.ndarray | np.generic):
        return partial(library_calls.of_library, follower, function, function)
    if is_hashable and (implementation := implementation_of(function)) is not None:
        if function in FUNCTIONS:
            follower.outside.pin(owner)  # The library knows this very object, so it has no state.
        elif owner in follower.outside and not isinstance(owner, trace_rules.FIXED):
            require_current(follower, owner)
            follower.use_once(f"it computes with a {type(owner).__name__}")
        return partial(
            library_calls.of_library,
            follower,
            function,
            implementation if follower.is_traced else function,
        )
    if not callable(function) and kind is not effect_calls.HandleMethod:
        return function
    return or_substitute(follower, function, _beyond(follower, function, owner, is_dropped))


def _hashes(function: Any) -> bool:
    if type(function) is types.MethodType:
        return _hashes(function.__func__)
    try:
        return not isinstance(type(function).__hash__, types.FunctionType) and hash(function) != -1
    except TypeError:
        return False


def _overridden_method(function: Any) -> types.MethodType | None:
    """`function` as a bound method, if that method has an override."""
    if type(function) is types.MethodType:
        method, owner = function.__func__, function.__self__
    else:
        is_bound = type(function) is types.BuiltinMethodType
        owner, name = (function.__self__, function.__name__) if is_bound else (function, "__call__")
        method = take(Access.CLASS_ATTRIBUTE, type(owner), name)
    is_found = type(method) in _UNBOUND and method in OVERRIDES
    return types.MethodType(method, owner) if is_found else None


def _is_followed(function: types.FunctionType) -> bool:
    code, inner = function.__code__, getattr(function, "__wrapped__", None)
    if function.__globals__ is vars(contextlib) and inner and _is_library_function(inner):
        return False
    return is_users_code(code, function.__globals__) and not trace_rules.is_generated(code)


def _is_library_function(function: Any) -> bool:
    if isinstance(function, types.FunctionType):
        return not is_users_code(function.__code__, function.__globals__)
    return trace_rules.package(function) in ("numpy", "scipy")


def _located(follower: Follower, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    follower.locate()
    return function(*args, **kwargs)


def _wrapper(follower: Follower, function: Any, is_dropped: bool) -> Callable[..., Any] | None:
    """For a callable that only passes its arguments on, what to call."""
    kind, outside = type(function), follower.outside
    if kind is Proxy:
        return resolve(follower, unproxied(function), is_dropped=is_dropped)
    if isinstance(origin := typing.get_origin(function), type) and follower.is_users_class(origin):
        return resolve(follower, origin, is_dropped=is_dropped)  # `Box[float](...)`
    if kind is partial:
        parts = [getattr(function, name) for name in ("func", "args", "keywords")]
        if function in outside:
            parts = [
                outside.member(function, Access.ATTRIBUTE, n, "")
                for n in ("func", "args", "keywords")
            ]
        outside.open(parts[2], ordered=False)
        return partial(resolve(follower, parts[0], is_dropped=is_dropped), *parts[1], **parts[2])
    if kind is np.vectorize and not (function.excluded or function.signature):
        return _vectorized(follower, follower.hooks.attribute(function, "pyfunc"), function.otypes)
    if follower.is_traced and (
        found := implementation_of_object(function, partial(_part, follower))
    ):
        return partial(_located, follower, found)
    if kind is _MEMOIZED:
        return partial(memoized.call, follower, function)
    if kind is types.FunctionType and trace_rules.is_generated(function.__code__):
        if function.__name__ == "__init__":
            return partial(functions.initialize_dataclass, follower, function)
        return partial(library_calls.structural, follower, function)
    if kind is types.FunctionType and hasattr(function, "registry"):  # functools.singledispatch
        return lambda first, *args, **kwargs: follower.hooks.call(
            attributes.overload(follower, function, first)
        )(first, *args, **kwargs)
    if kind is operator.attrgetter:
        return partial(attributes.get_each, follower, function.__reduce__()[1])
    if kind.__module__.startswith("numba.") or trace_rules.package(function) == "numba":
        return _numba(follower, function, is_dropped)
    return None


def _numba(follower: Follower, function: Any, is_dropped: bool) -> Callable[..., Any] | None:
    from pyad.record.numba import calls

    owner = getattr(function, "__self__", None)
    return calls.resolve(follower, function, lambda: _beyond(follower, function, owner, is_dropped))


def _part(follower: Follower, owner: Any, name: str) -> Any:
    """An attribute of a library's object, which the library computes with."""
    if owner in follower.outside:
        return follower.outside.member(owner, Access.ATTRIBUTE, name, f".{name}")
    return replaced(getattr(owner, name), partial(follower.borrowed.take, owner))


def _vectorized(follower: Follower, function: Any, otypes: Any) -> Callable[..., Any]:
    element = follower.hooks.call(function)
    if follower.is_traced:
        return partial(_located, follower, call_vectorized_as, otypes, element)
    return np.vectorize(element, otypes)


def _users_object(follower: Follower, function: Any) -> Callable[..., Any] | None:
    if method := attributes.special(follower, function, "__call__"):
        return method
    if isinstance(function, type) and follower.is_users_class(function):
        if trace_rules.full_name(function) in trace_rules.MADE_AT_RUN_TIME:
            return None
        is_jitclass = type(function).__module__.startswith("numba.")
        if is_jitclass and (found := _numba(follower, function, is_dropped=False)):
            return found
        if type(function).__call__ is type.__call__:
            return partial(functions.construct, follower, function)
        if type(function).__call__ is enum.EnumType.__call__:
            return partial(_enum_member, follower, function)
        return partial(library_calls.structural, follower, function)
    return None


def _enum_member(follower: Follower, kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`kind(value)`, which asks the user's `_missing_` about a value that no member has."""
    missing = attributes.get(follower, kind, "_missing_")
    if (
        len(args) == 1
        and not kwargs
        and not _is_library_function(getattr(missing, "__func__", missing))
    ):
        value = follower.hooks.key(args[0])
        if not any(value is m or value == m.value for m in kind.__members__.values()):
            if (found := follower.hooks.call(missing)(value)) is None:
                raise ValueError(f"{value!r} is not a valid {kind.__qualname__}")
            return found
    return library_calls.structural(follower, kind, *args, **kwargs)


def _beyond(follower: Follower, function: Any, owner: Any, is_dropped: bool) -> Callable[..., Any]:
    """What to call for code that is neither the user's nor the library's."""

    def effect(how: Callable[..., Any], **options: Any) -> Callable[..., Any]:
        return lambda *args, **kwargs: how(follower, function, args, kwargs, **options)

    if type(function) is effect_calls.HandleMethod:
        is_draw = isinstance(function.handle.sample, random_draws.GENERATORS)
        return effect(random_draws.draw if is_draw else effect_calls.observe)
    if not hasattr(function, "__name__"):
        owner = function  # A callable object is its own state.
    definer = trace_rules.definer(function)
    if isinstance(owner, types.ModuleType) or (isinstance(owner, type) and definer is not type):
        owner = None
    package, name = trace_rules.package(function), trace_rules.full_name(function)
    short_name = name.partition(".")[2]
    if handler := METHODS.get((definer, short_name)):
        return partial(handler, follower, *([] if owner is None else [owner]))
    if isinstance(owner, random_draws.GENERATORS) or name in trace_rules.CLOCKS:
        return effect(random_draws.draw)
    if package == "mpi4py":
        from pyad.mpi.tracing import methods

        if found := methods.resolve(follower, function, is_dropped=is_dropped):
            return found
    if type(owner) is types.MappingProxyType and short_name in _LOOKUPS:
        (mapping,) = gc.get_referents(owner)
        if owner not in follower.outside or mapping in follower.outside:
            return follower.hooks.call(follower.hooks.attribute(mapping, short_name))
        follower.trace.presume(lambda: mapping not in follower.outside)
    if name in trace_rules.QUERIES or (isinstance(owner, _VIEWS) and short_name in _LOOKUPS):
        return partial(library_calls.query, follower, function)
    if name in trace_rules.COLUMNS and owner in follower.outside:
        return partial(library_calls.of_table, follower, function)
    if name in trace_rules.MADE_AT_RUN_TIME:
        return effect(effect_calls.make, harmless=trace_rules.MADE_AT_RUN_TIME[name])
    if package == "tqdm" and (isinstance(function, type) or short_name.endswith("range")):
        return partial(progress.start, follower, function)
    if name in trace_rules.OBSERVERS or (package in trace_rules.OBSERVER_MODULES and is_dropped):
        return effect(effect_calls.observe)

    has_state = owner in follower.outside and not trace_rules.is_record(owner)
    has_state = has_state and not isinstance(owner, trace_rules.CONTAINERS + trace_rules.FIXED)
    is_pure_path = package == "pathlib" and hasattr(pathlib.PurePath, short_name)
    if name in trace_rules.IMPURE:
        pass
    elif (package in trace_rules.EXACT_MODULES or name in trace_rules.EXACT) and not has_state:
        return partial(library_calls.on_real_values, follower, function, None)
    elif package in trace_rules.STRUCTURAL_MODULES or name in trace_rules.PURE or is_pure_path:
        if not has_state or package in ("operator", "_operator"):
            return partial(library_calls.structural, follower, function)
    elif type(owner) is Walk:
        return partial(library_calls.structural, follower, function)
    elif package == "pyad":
        if follower.is_traced and trace_rules.module_of(function).startswith(_PUBLIC_LAYER):
            raise follower.refusal(
                f"pyad can't follow a call of `{short_name}` inside a function that it records.",
                "Call it outside the function, or use a one-shot form such as pyad.gradient.",
            )
        return partial(_located, follower, function)
    elif package in ("numpy", "scipy") and trace_rules.is_pure_science(function, has_state):
        if isinstance(owner, trace_rules.VALUES + trace_rules.FIXED + _INDEX_TRICKS):
            owner = None
        return partial(library_calls.on_real_values, follower, function, owner)
    return effect(effect_calls.perform if is_dropped else effect_calls.run_now)
