"""Calls of code that has no hooks and no effects: a library's, Python's own, and cheap queries."""

from __future__ import annotations

import collections
import copy
import operator
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.library.base.fallback import call_on_real_values, concrete_tree
from pyad.record.control_flow import appends
from pyad.record.effects import effect_calls
from pyad.record.foreign.introspection import guard_members
from pyad.record.foreign.unseen import require_current
from pyad.record.foreign.untraced_frames import Exposure, watching
from pyad.record.python import attributes, items, mixed_numbers
from pyad.record.state.external import contents_of, holds
from pyad.record.state.undo_log import NEW_KEY, Slot
from pyad.recording.reconstruct import Target, put
from pyad.recording.sources import ABSENT, Access
from pyad.support import trace_rules
from pyad.tracing import Array, Choice, Scalar
from pyad.tracing.registry import Traced

if TYPE_CHECKING:
    from pyad.record.state.context import Follower

_SIMPLE = (trace_rules.ATOMS - {range}) | {Scalar, Array, Choice}
_TAKE_LISTS_AS_ARRAYS = {np.array, np.asarray, np.stack, np.sum, np.mean, np.max, np.min}
_CONVERTERS = ("array", "asanyarray", "asarray", "ascontiguousarray")
_TAKE_TABLES_AS_ARRAYS = {
    "append", "column_stack", "concatenate", "convolve", "copyto", "dot", "einsum", "hstack",
    "interp", "outer", "polyval", "searchsorted", "stack", "trapezoid", "vstack", "where",
}  # fmt: skip
"""NumPy converts their arguments first. Others may leave the work to a Series, and return one."""
_FUNCTIONS = (types.FunctionType, types.MethodType, partial)
_UNBOUND = (types.MethodDescriptorType, types.WrapperDescriptorType)
_KEEP_A_WINDOW = ("append", "appendleft", "pop", "popleft", "reverse", "rotate")


def query(follower: Follower, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A cheap query of the outside world, which the guards repeat on each call."""
    args, pairs = items.key(follower, (args, tuple(kwargs.items())))
    outside, owner = follower.outside, getattr(function, "__self__", None)
    name = (id(owner), function.__name__ if owner is not None else function, args, pairs)
    if name not in follower.queries:

        def ask(_: Any) -> Any:
            try:
                return function(*args, **dict(pairs))
            except Exception:
                return ABSENT

        outside.pin(owner)
        with follower.real_world():
            answer = ask(None)
        label = f"{function.__name__}({', '.join(map(repr, args))})"
        row = outside.row(Access.CALL, outside.row_of(ask, label), ask, label)
        follower.queries[name] = outside.adopt(answer, row)
    if follower.queries[name] is ABSENT:
        with follower.real_world():
            function(*args, **dict(pairs))  # so that it raises
    return follower.queries[name]


def of_table(follower: Follower, method: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A column of a table, or its array. Guards can ask for it again, if no effect comes first."""
    table = method.__self__
    is_column = all(type(arg) is str for arg in args) if args else table.ndim == 1
    if is_column and not kwargs and follower.opaque.can_guard(table):
        return attributes.asked(follower, table, method.__name__, args)
    return effect_calls.run_now(follower, method, args, kwargs)


def of_library(
    follower: Follower, original: Any, function: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """A function or a method that takes tracers."""
    follower.locate()
    if mixed_numbers.holds_narrow((args, *kwargs.values())):
        is_plain_ufunc = isinstance(original, np.ufunc) and _SIMPLE.issuperset(map(type, args))
        if not is_plain_ufunc or mixed_numbers.shows_in_promotion(args):
            function = partial(mixed_numbers.call, follower, function)
    if not kwargs and _SIMPLE.issuperset(map(type, args)):
        return follower.escapes.parsed(function(*args), (args, getattr(function, "__self__", None)))
    if follower.tails and args and any(original is known for known in _TAKE_LISTS_AS_ARRAYS):
        if found := appends.gathered(follower, args[0]):
            args = (appends.as_new_array(follower, found[0]), *args[1:])
    passes_them_on = any(isinstance(arg, _FUNCTIONS) for arg in args)
    if not passes_them_on and trace_rules.package(original) not in ("builtins", "cmath", "math"):
        args = _with_arrays(follower, args, getattr(original, "__name__", ""))
    return _exposed(follower, function, args, kwargs, wrap=_followed)


def _with_arrays(follower: Follower, values: Any, name: str) -> Any:
    """`values`, or a copy with arrays for the objects that stand for one."""
    if type(values) not in (tuple, list):
        kind = type(values)
        converts = name in _TAKE_TABLES_AS_ARRAYS and not hasattr(kind, "__array_function__")
        if converts or (name in _CONVERTERS and follower.is_users_class(kind)):
            values = attributes.array_of_table(follower, values)
        return attributes.array_in(follower, values, unless=name)
    old = list(items.iterate(follower, values))
    new = [x if type(x) in _SIMPLE else _with_arrays(follower, x, name) for x in old]
    return values if all(map(operator.is_, old, new)) else type(values)(new)


def _followed(follower: Follower, value: Any) -> Any:
    """An argument of a library's function: if it is a function itself, the hooked one."""
    is_kernel = hasattr(type(value), "__numba__")
    if (
        isinstance(value, _FUNCTIONS)
        or is_kernel
        or (trace_rules.is_record(value) and callable(value))
    ):
        return follower.hooks.call(value)
    return value


def _exposed(
    follower: Follower,
    function: Any,
    args: Any,
    kwargs: Any,
    wrap: Callable[[Follower, Any], Any],
    owner: Any = None,
) -> Any:
    """Call code behind the hooks, which can reach its arguments and the `owner` of its method."""
    exposure = Exposure(follower)
    exposure.expose(owner)

    def given(value: Any) -> Any:
        wrapped = wrap(follower, value)
        if wrapped is value:
            exposure.expose(value)
            if isinstance(value, types.GeneratorType | map | filter | zip):
                return map(partial(exposure.exposing, lambda item: item), value)
        return follower.hooks.plain(wrapped)

    args, kwargs = [given(value) for value in args], {k: given(v) for k, v in kwargs.items()}
    follower.opaque.before_reading(exposure.unguarded, "computes with")
    own = getattr(function, "__self__", None)
    within_reach = exposure.containers + [own] * isinstance(own, trace_rules.CONTAINERS)
    with _denying_changes(follower, within_reach), _lending(follower, exposure.array_likes):
        with watching(follower) if exposure.has_code else nullcontext():
            result = function(*args, **kwargs)
    return follower.escapes.parsed(result, (args, kwargs, own))


@contextmanager
def _lending(follower: Follower, array_likes: list[Any]) -> Iterator[None]:
    """Watch for results that are views of those."""
    trace, outer = follower.trace, follower.trace.on_result
    trace.on_result = partial(follower.opaque.lend, array_likes) if array_likes else None
    try:
        yield
    finally:
        trace.on_result = outer


@contextmanager
def _denying_changes(follower: Follower, containers: list[Any]) -> Iterator[None]:
    """Give up the regions in which code that is not among the `MUTATORS` changes a container."""
    before = [(x, contents_of(x)) for x in containers if follower.changes.regions_since(x)]
    try:
        yield
    finally:
        changed = [(x, contents) for x, contents in before if not holds(x, contents)]
        for container, contents in changed:
            put(Target.CONTENTS, container, None, contents)
        for container, _ in changed:
            follower.deny(f"a library changes a {type(container).__name__} in it", container)


def structural(follower: Follower, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A function of Python's own, with no effect but on its arguments. It runs on tracers."""
    follower.locate()
    name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    if trace_rules.package(function) == "inspect" and not name.startswith("is"):
        guard_members(follower, args)
    if isinstance(function, _UNBOUND) and args and isinstance(args[0], trace_rules.CONTAINERS):
        return structural(follower, function.__get__(args[0]), *args[1:], **kwargs)
    if isinstance(owner, types.ModuleType | types.NoneType | type):
        owner = args[0] if args else None
    elif isinstance(owner, list):
        appends.open_list(follower, owner)
    elif isinstance(owner, trace_rules.CONTAINERS):
        follower.outside.open(owner)
        if isinstance(owner, dict | set) and args and name in trace_rules.TAKE_A_KEY:
            args = (items.key(follower, args[0]), *args[1:])
            if name == "setdefault" and isinstance(owner, dict):
                if args[0] in owner:
                    return items.get(follower, owner, args[0])
                follower.before_reshaping(owner, NEW_KEY)
    elif isinstance(owner, Iterator):
        follower.deny("it takes items from an iterator that was made before it", owner)
    elif not isinstance(
        owner, (*trace_rules.ATOMS, *trace_rules.VALUES, *trace_rules.FIXED, tuple, slice)
    ):
        if name not in trace_rules.READERS or not isinstance(owner, collections.abc.Collection):
            follower.deny(f"it calls `{name}` on a {type(owner).__name__}", owner)
        return _exposed(follower, function, args, kwargs, _unchanged, owner)
    if name in trace_rules.MUTATORS and type(owner) is collections.deque and follower.regions:
        if getattr(function, "__self__", None) is owner and name in _KEEP_A_WINDOW:
            # A deque that keeps its length is carried as the tuple of its items.
            twin: Any = copy.copy(owner)
            result = getattr(twin, name)(*args, **kwargs)
            follower.store(Slot(Target.CONTENTS, owner), tuple(twin))
            return result
    if name in trace_rules.MUTATORS and isinstance(owner, trace_rules.CONTAINERS):
        if isinstance(owner, list):
            appends.open_list(follower, owner)
        follower.before_reshaping(owner, f"it calls `{name}` on a {type(owner).__name__}")
    if "key" in kwargs and callable(kwargs["key"]):
        kwargs["key"] = follower.hooks.call(kwargs["key"])
    if name in trace_rules.KEEP_THEIR_ARGUMENTS:
        result = function(*args, **kwargs)
    else:
        wrap = _iterated if name in trace_rules.TAKE_ITERABLES else _unchanged
        result = _exposed(follower, function, args, kwargs, wrap)
    if isinstance(function, type) or name in trace_rules.MAKE_CONTAINERS:
        follower.changes.born(result)
    return result


def _unchanged(follower: Follower, value: Any) -> Any:
    return value


def _iterated(follower: Follower, value: Any) -> Any:
    if callable(value) and not hasattr(value, "__iter__"):
        return follower.hooks.call(value)
    if isinstance(value, dict) or not isinstance(value, collections.abc.Iterable | Traced):
        return value
    if type(value) is Scalar:
        return value

    def opened(item: Any) -> Any:
        if isinstance(item, list):
            appends.open_list(follower, item)
        elif isinstance(item, trace_rules.CONTAINERS):
            follower.outside.open(item)
        return item

    return follower.changes.born(map(opened, items.iterate(follower, value)))


def on_real_values(
    follower: Follower, function: Any, owner: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """A pure function that needs real values."""
    cause = f"`{trace_rules.full_name(function)}` needs real values"
    follower.locate()
    follower.borrowed.require_unwritten(owner)
    if owner in follower.outside:
        require_current(follower, owner)
        follower.use_once(f"it computes with a {type(owner).__name__}")
    elif owner is not None:
        follower.deny(f"it uses a {type(owner).__name__} that was made before it", owner)

    def wrap(follower: Follower, value: Any) -> Any:
        followed = _followed(follower, value)
        if followed is value:
            return value
        traced = follower.hooks.result
        return lambda *a, **k: concrete_tree(followed(*traced(a), **traced(k)), cause)

    def call(*args: Any, **kwargs: Any) -> Any:
        return follower.hooks.result(call_on_real_values(function, cause, *args, **kwargs))

    return follower.changes.born(_exposed(follower, call, args, kwargs, wrap))
