"""What runs in place of each callable: the user's code is followed, and all else is looked up."""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
import os
import pathlib
import types
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.identity import ByCallable
from pyad.library.dispatch import implementation_of_object
from pyad.library.functional import call_vectorized_as
from pyad.library.passive import replaced
from pyad.record import attributes, catalog, effects, functions, items, lists, progress
from pyad.record.changes import Slot
from pyad.record.python import HANDLERS, METHODS
from pyad.record.sources import ABSENT, Access, take
from pyad.record.templates import Target
from pyad.record.unhooked import Exposure, Proxy, unproxied, watching
from pyad.tracing import Array, Choice, Scalar, concrete, implementation_of, tracers_in
from pyad.tracing.demand import fixed_shape
from pyad.tracing.registry import FUNCTIONS, Traced

if TYPE_CHECKING:
    from pyad.record.session import Session

OVERRIDES: ByCallable[Callable[..., Any]] = ByCallable()
"""By callable, what to call in its place while recording, with the session as a first argument.

It is consulted before all else.
"""

_SIMPLE = (catalog.ATOMS - {range}) | {Scalar, Array, Choice}
_TAKE_LISTS_AS_ARRAYS = {np.array, np.asarray, np.stack, np.sum, np.mean, np.max, np.min}
_PUBLIC_LAYER = ("pyad.call", "pyad.operators", "pyad.params", "pyad.testing")
_VIEWS = (type(os.environ), types.MappingProxyType)
_LOOKUPS = ("__contains__", "__getitem__", "get")
_INDEX_TRICKS = tuple({type(x) for x in (np.r_, np.c_, np.s_, np.mgrid, np.ogrid)})
_UNBOUND = (types.FunctionType, types.MethodDescriptorType, types.WrapperDescriptorType)
_KEEP_A_WINDOW = ("append", "appendleft", "pop", "popleft", "reverse", "rotate")
_MEMOIZED = type(functools.cache(len))


def resolve(session: Session, function: Any, *, is_dropped: bool) -> Callable[..., Any]:
    """What to call for `function`. `is_dropped` tells that nothing uses the result."""
    kind = type(function)
    is_hashable = kind in (types.FunctionType, types.BuiltinFunctionType, type) or _hashes(function)
    if function in OVERRIDES:
        override = partial(_located, session, OVERRIDES[function], session)
        return override if session.is_traced else function
    if session.is_traced and (method := _overridden_method(function)):
        return partial(_located, session, OVERRIDES[method.__func__], session, method.__self__)
    if kind is types.FunctionType:
        if function in session.inner:
            return function
        if function not in session.functions and _is_followed(function):
            session.functions[function] = functions.hooked(session, function)
        if function in session.functions:
            return session.functions[function]
    if is_hashable and function in HANDLERS:
        return partial(HANDLERS[function], session)
    if kind is types.MethodType and not _is_library_function(function.__func__):
        return partial(
            resolve(session, function.__func__, is_dropped=is_dropped), function.__self__
        )
    if found := _wrapper(session, function, is_dropped) or _users_object(session, function):
        return found
    owner = getattr(function, "__self__", None)
    if isinstance(owner, Traced | np.ndarray | np.generic):
        return partial(_library, session, function, function)
    if is_hashable and (implementation := implementation_of(function)) is not None:
        if function in FUNCTIONS:
            session.outside.pin(owner)  # The library knows this very object, so it has no state.
        elif owner in session.outside and not isinstance(owner, catalog.FIXED):
            session.use_once(f"it computes with a {type(owner).__name__}")
        return partial(
            _library, session, function, implementation if session.is_traced else function
        )
    if not callable(function) and kind is not effects.HandleMethod:
        return function
    return _beyond(session, function, owner, is_dropped)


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
    return catalog.is_users_code(code, function.__globals__) and not catalog.is_generated(code)


def _is_library_function(function: Any) -> bool:
    if isinstance(function, types.FunctionType):
        return not catalog.is_users_code(function.__code__, function.__globals__)
    return catalog.package(function) in ("numpy", "scipy")


def _located(session: Session, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    session.locate()
    return function(*args, **kwargs)


def _wrapper(session: Session, function: Any, is_dropped: bool) -> Callable[..., Any] | None:
    """For a callable that only passes its arguments on, what to call."""
    kind, outside = type(function), session.outside
    if kind is Proxy:
        return resolve(session, unproxied(function), is_dropped=is_dropped)
    if kind is partial:
        parts = [getattr(function, name) for name in ("func", "args", "keywords")]
        if function in outside:
            parts = [
                outside.member(function, Access.ATTRIBUTE, n, "")
                for n in ("func", "args", "keywords")
            ]
        outside.open(parts[2], ordered=False)
        return partial(resolve(session, parts[0], is_dropped=is_dropped), *parts[1], **parts[2])
    if kind is np.vectorize and not (function.excluded or function.signature):
        return _vectorized(session, session.hooks.attribute(function, "pyfunc"), function.otypes)
    if session.is_traced and (found := implementation_of_object(function, partial(_part, session))):
        return partial(_located, session, found)
    if kind is _MEMOIZED:
        return partial(_memoized, session, function)
    if kind is types.FunctionType and catalog.is_generated(function.__code__):
        if function.__name__ == "__init__":
            return partial(functions.initialize_dataclass, session, function)
        return partial(structural, session, function)
    if kind is types.FunctionType and hasattr(function, "registry"):  # functools.singledispatch
        return lambda first, *args, **kwargs: session.hooks.call(
            function.dispatch(HANDLERS[type](session, first))
        )(first, *args, **kwargs)
    if kind.__module__.startswith("numba.") or catalog.package(function) == "numba":
        return _numba(session, function, is_dropped)
    return None


def _part(session: Session, owner: Any, name: str) -> Any:
    """An attribute of a library's object, which the library computes with."""
    if owner in session.outside:
        return session.outside.member(owner, Access.ATTRIBUTE, name, f".{name}")
    return getattr(owner, name)


def _numba(session: Session, function: Any, is_dropped: bool) -> Callable[..., Any] | None:
    """Numba's functions are followed through their Python source."""
    name = catalog.full_name(function)
    if hasattr(function, "py_func"):
        return resolve(session, function.py_func, is_dropped=is_dropped)
    if hasattr(getattr(function, "_dispatcher", None), "py_func"):  # numba.vectorize
        return _vectorized(session, function._dispatcher.py_func)
    if name in ("numba.jit", "numba.njit"):
        return lambda g=None, **_: g if isinstance(g, types.FunctionType) else lambda g: g
    return partial(HANDLERS[range], session) if name == "numba.prange" else None


def _vectorized(session: Session, function: Any, otypes: Any = None) -> Callable[..., Any]:
    element = session.hooks.call(function)
    if session.is_traced:
        return partial(_located, session, call_vectorized_as, otypes, element)
    return np.vectorize(element, otypes)


def _users_object(session: Session, function: Any) -> Callable[..., Any] | None:
    if method := attributes.special(session, function, "__call__"):
        return method
    if isinstance(function, type) and session.is_users_class(function):
        if catalog.full_name(function) in catalog.MADE_AT_RUN_TIME:
            return None
        if type(function).__call__ is type.__call__:
            return partial(functions.construct, session, function)
        return partial(structural, session, function)
    return None


def _memoized(session: Session, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The cache may hold what the function would no longer give, so each call asks it again."""
    is_data = any(tracer.dtype.kind in "fc" for tracer in tracers_in((args, kwargs)))
    if is_data or function not in session.outside:
        return session.hooks.call(function.__wrapped__)(*args, **kwargs)
    return watched(session, function, *args, **kwargs)


def watched(session: Session, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A cheap query of the outside world, which the guards repeat on each call."""
    args, pairs = items.key(session, (args, tuple(kwargs.items())))
    outside, owner = session.outside, getattr(function, "__self__", None)
    name = (id(owner), function.__name__ if owner is not None else function, args, pairs)
    if name not in session.queries:

        def ask(_: Any) -> Any:
            try:
                return function(*args, **dict(pairs))
            except Exception:
                return ABSENT

        outside.pin(owner)
        with session.real_world():
            answer = ask(None)
        label = f"{function.__name__}({', '.join(map(repr, args))})"
        row = outside.row(Access.CALL, outside.row_of(ask, label), ask, label)
        session.queries[name] = outside.adopt(answer, row)
    if session.queries[name] is ABSENT:
        with session.real_world():
            function(*args, **dict(pairs))  # so that it raises
    return session.queries[name]


def _library(session: Session, original: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A function or a method that takes tracers."""
    session.locate()
    if not kwargs and _SIMPLE.issuperset(map(type, args)):
        return function(*args)
    if session.tails and args and any(original is known for known in _TAKE_LISTS_AS_ARRAYS):
        if found := lists.gathered(session, args[0]):
            args = (fixed_shape(found[0]).copy(), *args[1:])
    return _exposed(session, function, args, kwargs, wrap=_followed)


def _followed(session: Session, value: Any) -> Any:
    """An argument of a library's function: if it is a function itself, the hooked one."""
    is_function = isinstance(value, types.FunctionType | types.MethodType | partial)
    if is_function or (catalog.is_record(value) and callable(value)):
        return session.hooks.call(value)
    return value


def _exposed(
    session: Session,
    function: Any,
    args: Any,
    kwargs: Any,
    wrap: Callable[[Session, Any], Any],
    owner: Any = None,
) -> Any:
    """Call code behind the hooks, which can reach its arguments and the `owner` of its method."""
    exposure = Exposure(session)
    exposure.expose(owner)

    def given(value: Any) -> Any:
        wrapped = wrap(session, value)
        if wrapped is value:
            exposure.expose(value)
            if isinstance(value, types.GeneratorType | map | filter | zip):
                return map(partial(exposure.exposing, lambda item: item), value)
        return session.hooks.plain(wrapped)

    args, kwargs = [given(value) for value in args], {k: given(v) for k, v in kwargs.items()}
    if exposure.unguarded:
        session.use_once(f"it computes with a {type(exposure.unguarded[0]).__name__}")
    if not exposure.has_code:
        return function(*args, **kwargs)
    with watching(session):
        return function(*args, **kwargs)


def structural(session: Session, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A function of Python's own, with no effect but on its arguments. It runs on tracers."""
    session.locate()
    name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    if isinstance(owner, types.ModuleType | types.NoneType | type):
        owner = args[0] if args else None
    elif isinstance(owner, list):
        lists.open_list(session, owner)
    elif isinstance(owner, catalog.CONTAINERS):
        session.outside.open(owner)
        if isinstance(owner, dict | set) and args and name in catalog.TAKE_A_KEY:
            args = (items.key(session, args[0]), *args[1:])
    elif isinstance(owner, Iterator):
        session.deny("it takes items from an iterator that was made before it", owner)
    elif not isinstance(owner, (*catalog.ATOMS, *catalog.VALUES, *catalog.FIXED, tuple, slice)):
        if name not in catalog.READERS:
            session.deny(f"it calls `{name}` on a {type(owner).__name__}", owner)
        return _exposed(session, function, args, kwargs, _unchanged, owner)
    if name in catalog.MUTATORS and type(owner) is collections.deque and session.regions:
        if getattr(function, "__self__", None) is owner and name in _KEEP_A_WINDOW:
            # A deque that keeps its length is carried as the tuple of its items.
            twin: Any = copy.copy(owner)
            result = getattr(twin, name)(*args, **kwargs)
            session.store(Slot(Target.CONTENTS, owner), tuple(twin))
            return result
    if name in catalog.MUTATORS and isinstance(owner, catalog.CONTAINERS):
        if isinstance(owner, list):
            lists.open_list(session, owner)
        session.before_reshaping(owner, f"it calls `{name}` on a {type(owner).__name__}")
    if "key" in kwargs and callable(kwargs["key"]):
        kwargs["key"] = session.hooks.call(kwargs["key"])
    if name in catalog.KEEP_THEIR_ARGUMENTS:
        result = function(*args, **kwargs)
    else:
        wrap = _iterated if name in catalog.TAKE_ITERABLES else _unchanged
        result = _exposed(session, function, args, kwargs, wrap)
    if isinstance(function, type) or name in catalog.MAKE_CONTAINERS:
        session.changes.born(result)
    return result


def _unchanged(session: Session, value: Any) -> Any:
    return value


def _iterated(session: Session, value: Any) -> Any:
    if callable(value) and not hasattr(value, "__iter__"):
        return session.hooks.call(value)
    if isinstance(value, dict) or not isinstance(value, collections.abc.Iterable | Traced):
        return value
    if type(value) is Scalar:
        return value

    def opened(item: Any) -> Any:
        if isinstance(item, list):
            lists.open_list(session, item)
        elif isinstance(item, catalog.CONTAINERS):
            session.outside.open(item)
        return item

    return session.changes.born(map(opened, items.iterate(session, value)))


def _opaque(session: Session, function: Any, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A pure function that needs real values."""
    cause = f"`{catalog.full_name(function)}` needs real values"
    session.locate()
    if owner in session.outside:
        session.use_once(f"it computes with a {type(owner).__name__}")
    elif owner is not None:
        session.deny(f"it uses a {type(owner).__name__} that was made before it", owner)

    def real(value: Any) -> Any:
        return replaced(value, lambda leaf: concrete(leaf, cause))

    def wrap(session: Session, value: Any) -> Any:
        followed = _followed(session, value)
        if followed is value:
            return value
        return lambda *a, **k: real(followed(*session.hooks.result(a), **session.hooks.result(k)))

    result = _exposed(session, lambda *a, **k: function(*real(a), **real(k)), args, kwargs, wrap)
    return session.changes.born(session.hooks.result(result))


def _beyond(session: Session, function: Any, owner: Any, is_dropped: bool) -> Callable[..., Any]:
    """What to call for code that is neither the user's nor the library's."""

    def effect(how: Callable[..., Any], **options: Any) -> Callable[..., Any]:
        return lambda *args, **kwargs: how(session, function, args, kwargs, **options)

    if type(function) is effects.HandleMethod:
        is_draw = isinstance(function.handle.sample, effects.GENERATORS)
        return effect(effects.draw if is_draw else effects.observe)
    if not hasattr(function, "__name__"):
        owner = function  # A callable object is its own state.
    if isinstance(owner, types.ModuleType | type):
        owner = None
    package, name = catalog.package(function), catalog.full_name(function)
    short_name = name.partition(".")[2]
    if handler := METHODS.get((catalog.definer(function), short_name)):
        return partial(handler, session, *([] if owner is None else [owner]))
    if isinstance(owner, effects.GENERATORS) or name in catalog.CLOCKS:
        return effect(effects.draw)
    if name in catalog.QUERIES or (isinstance(owner, _VIEWS) and short_name in _LOOKUPS):
        return partial(watched, session, function)
    if name in catalog.MADE_AT_RUN_TIME:
        return effect(effects.make, harmless=catalog.MADE_AT_RUN_TIME[name])
    if package == "tqdm" and (isinstance(function, type) or short_name.endswith("range")):
        return partial(progress.start, session, function)
    if name in catalog.OBSERVERS or (package in catalog.OBSERVER_MODULES and is_dropped):
        return effect(effects.observe)

    has_state = owner in session.outside and not catalog.is_record(owner)
    has_state = has_state and not isinstance(owner, catalog.CONTAINERS + catalog.FIXED)
    is_pure_path = package == "pathlib" and hasattr(pathlib.PurePath, short_name)
    if name in catalog.IMPURE:
        pass
    elif package in catalog.EXACT_MODULES and not has_state:
        return partial(_opaque, session, function, None)
    elif package in catalog.STRUCTURAL_MODULES or name in catalog.PURE or is_pure_path:
        if not has_state or package in ("operator", "_operator"):
            return partial(structural, session, function)
    elif package == "pyad":
        if session.is_traced and catalog.module_of(function).startswith(_PUBLIC_LAYER):
            raise session.refusal(
                f"pyad can't follow a call of `{short_name}` inside a function that it records.",
                "Call it outside the function, or use a one-shot form such as pyad.gradient.",
            )
        return partial(_located, session, function)
    elif package in ("numpy", "scipy") and catalog.is_pure_science(function, has_state):
        if isinstance(owner, catalog.VALUES + catalog.FIXED + _INDEX_TRICKS):
            owner = None
        return partial(_opaque, session, function, owner)
    return effect(effects.perform if is_dropped else effects.run_now)
