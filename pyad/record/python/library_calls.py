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
from pyad.record.foreign.reachability import require_current
from pyad.record.foreign.untraced_frames import Escape, watching
from pyad.record.python import attributes, items, mixed_numbers
from pyad.record.state.external import contents_of, holds
from pyad.record.state.undo_log import Slot
from pyad.recording.reconstruct import Target, put
from pyad.recording.sources import ABSENT, Accessor
from pyad.support import trace_rules
from pyad.tracing import Array, Cause, Choice, Scalar
from pyad.tracing.registry import Traced

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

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


def query(context: RecordingContext, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A cheap query of the outside world, which the guards repeat on each call."""
    args, pairs = items.key(context, (args, tuple(kwargs.items())))
    external, owner = context.external, getattr(function, "__self__", None)
    name = (id(owner), function.__name__ if owner is not None else function, args, pairs)
    if name not in context.queries:

        def ask(_: Any) -> Any:
            try:
                return function(*args, **dict(pairs))
            except Exception:
                return ABSENT

        external.pin(owner)
        with context.untraced():
            answer = ask(None)
        label = f"{function.__name__}({', '.join(map(repr, args))})"
        row = external.row(Accessor.CALL, external.row_of(ask, label), ask, label)
        context.queries[name] = external.wrap(answer, row)
    if context.queries[name] is ABSENT:
        with context.untraced():
            function(*args, **dict(pairs))  # so that it raises
    return context.queries[name]


def of_table(context: RecordingContext, method: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A column of a table, or its array. Guards can ask for it again, if no effect comes first."""
    table = method.__self__
    is_column = all(type(arg) is str for arg in args) if args else table.ndim == 1
    if is_column and not kwargs and context.foreign_objects.can_guard(table):
        return attributes.asked(context, table, method.__name__, args)
    return effect_calls.run_now(context, method, args, kwargs)


def of_library(
    context: RecordingContext, original: Any, function: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """A function or a method that takes tracers."""
    context.locate()
    if mixed_numbers.holds_narrow((args, *kwargs.values())):
        is_plain_ufunc = isinstance(original, np.ufunc) and _SIMPLE.issuperset(map(type, args))
        if not is_plain_ufunc or mixed_numbers.shows_in_promotion(args):
            function = partial(mixed_numbers.call, context, function)
    if not kwargs and _SIMPLE.issuperset(map(type, args)):
        return context.text_taint.parsed(
            function(*args), (args, getattr(function, "__self__", None))
        )
    if (
        context.append_buffers
        and args
        and any(original is known for known in _TAKE_LISTS_AS_ARRAYS)
    ):
        if found := appends.gathered(context, args[0]):
            args = (appends.as_new_array(context, found[0]), *args[1:])
    passes_them_on = any(isinstance(arg, _FUNCTIONS) for arg in args)
    if not passes_them_on and trace_rules.package(original) not in ("builtins", "cmath", "math"):
        args = _with_arrays(context, args, getattr(original, "__name__", ""))
    return _exposed(context, function, args, kwargs, wrap=_followed)


def _with_arrays(context: RecordingContext, values: Any, name: str) -> Any:
    """`values`, or a copy with arrays for the objects that stand for one."""
    if type(values) not in (tuple, list):
        kind = type(values)
        converts = name in _TAKE_TABLES_AS_ARRAYS and not hasattr(kind, "__array_function__")
        if converts or (name in _CONVERTERS and context.is_users_class(kind)):
            values = attributes.array_of_table(context, values)
        return attributes.array_in(context, values, unless=name)
    old = list(items.iterate(context, values))
    new = [x if type(x) in _SIMPLE else _with_arrays(context, x, name) for x in old]
    return values if all(map(operator.is_, old, new)) else type(values)(new)


def _followed(context: RecordingContext, value: Any) -> Any:
    """An argument of a library's function: if it is a function itself, the hooked one."""
    is_kernel = hasattr(type(value), "__numba__")
    if (
        isinstance(value, _FUNCTIONS)
        or is_kernel
        or (trace_rules.is_record(value) and callable(value))
    ):
        return context.hooks.call(value)
    return value


def _exposed(
    context: RecordingContext,
    function: Any,
    args: Any,
    kwargs: Any,
    wrap: Callable[[RecordingContext, Any], Any],
    owner: Any = None,
) -> Any:
    """Call code behind the hooks, which can reach its arguments and the `owner` of its method."""
    escape = Escape(context)
    escape.expose(owner)

    def given(value: Any) -> Any:
        wrapped = wrap(context, value)
        if wrapped is value:
            escape.expose(value)
            if isinstance(value, types.GeneratorType | map | filter | zip):
                return map(partial(escape.exposing, lambda item: item), value)
        return context.hooks.plain(wrapped)

    args, kwargs = [given(value) for value in args], {k: given(v) for k, v in kwargs.items()}
    context.foreign_objects.before_reading(escape.unguarded, "computes with")
    own = getattr(function, "__self__", None)
    within_reach = escape.containers + [own] * isinstance(own, trace_rules.CONTAINERS)
    with (
        _denying_changes(context, within_reach),
        context.shared_memory.watching_for_views(escape.array_likes),
    ):
        with watching(context) if escape.has_code else nullcontext():
            result = function(*args, **kwargs)
    return context.text_taint.parsed(result, (args, kwargs, own))


@contextmanager
def _denying_changes(context: RecordingContext, containers: list[Any]) -> Iterator[None]:
    """Give up the regions in which code that is not among the `MUTATORS` changes a container."""
    before = [(x, contents_of(x)) for x in containers if context.undo_log.regions_since(x)]
    try:
        yield
    finally:
        changed = [(x, contents) for x, contents in before if not holds(x, contents)]
        for container, contents in changed:
            put(Target.CONTENTS, container, None, contents)
        for container, _ in changed:
            context.abort_staging(
                f"a library changes a {type(container).__name__} in it", container
            )


def structural(context: RecordingContext, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A function of Python's own, with no effect but on its arguments. It runs on tracers."""
    context.locate()
    name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    if trace_rules.package(function) == "inspect" and not name.startswith("is"):
        guard_members(context, args)
    if isinstance(function, _UNBOUND) and args and isinstance(args[0], trace_rules.CONTAINERS):
        return structural(context, function.__get__(args[0]), *args[1:], **kwargs)
    if isinstance(owner, types.ModuleType | types.NoneType | type):
        owner = args[0] if args else None
    elif isinstance(owner, list):
        appends.open_list(context, owner)
    elif isinstance(owner, trace_rules.CONTAINERS):
        context.external.open(owner)
        if isinstance(owner, dict | set) and args and name in trace_rules.TAKE_A_KEY:
            args = (items.key(context, args[0]), *args[1:])
            if name == "setdefault" and isinstance(owner, dict):
                if args[0] in owner:
                    return items.get(context, owner, args[0])
                context.before_reshaping(owner, Cause.NEW_KEY)
    elif isinstance(owner, Iterator):
        context.abort_staging("it takes items from an iterator that was made before it", owner)
    elif not isinstance(
        owner, (*trace_rules.ATOMS, *trace_rules.VALUES, *trace_rules.FIXED, tuple, slice)
    ):
        if name not in trace_rules.READERS or not isinstance(owner, collections.abc.Collection):
            context.abort_staging(f"it calls `{name}` on a {type(owner).__name__}", owner)
        return _exposed(context, function, args, kwargs, _unchanged, owner)
    if name in trace_rules.MUTATORS and type(owner) is collections.deque and context.regions:
        if getattr(function, "__self__", None) is owner and name in _KEEP_A_WINDOW:
            # A deque that keeps its length is carried as the tuple of its items.
            twin: Any = copy.copy(owner)
            result = getattr(twin, name)(*args, **kwargs)
            context.store(Slot(Target.CONTENTS, owner), tuple(twin))
            return result
    if name in trace_rules.MUTATORS and isinstance(owner, trace_rules.CONTAINERS):
        if isinstance(owner, list):
            appends.open_list(context, owner)
        context.before_reshaping(owner, f"it calls `{name}` on a {type(owner).__name__}")
    if "key" in kwargs and callable(kwargs["key"]):
        kwargs["key"] = context.hooks.call(kwargs["key"])
    if name in trace_rules.KEEP_THEIR_ARGUMENTS:
        result = function(*args, **kwargs)
    else:
        wrap = _iterated if name in trace_rules.TAKE_ITERABLES else _unchanged
        result = _exposed(context, function, args, kwargs, wrap)
    if isinstance(function, type) or name in trace_rules.MAKE_CONTAINERS:
        context.undo_log.born(result)
    return result


def _unchanged(context: RecordingContext, value: Any) -> Any:
    return value


def _iterated(context: RecordingContext, value: Any) -> Any:
    if callable(value) and not hasattr(value, "__iter__"):
        return context.hooks.call(value)
    if isinstance(value, dict) or not isinstance(value, collections.abc.Iterable | Traced):
        return value
    if type(value) is Scalar:
        return value

    def opened(item: Any) -> Any:
        if isinstance(item, list):
            appends.open_list(context, item)
        elif isinstance(item, trace_rules.CONTAINERS):
            context.external.open(item)
        return item

    return context.undo_log.born(map(opened, items.iterate(context, value)))


def on_real_values(
    context: RecordingContext, function: Any, owner: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """A pure function that needs real values."""
    cause = f"`{trace_rules.full_name(function)}` needs real values"
    context.locate()
    context.shared_memory.before_holder_use(owner)
    if owner in context.external:
        require_current(context, owner)
        context.mark_uncacheable(f"it computes with a {type(owner).__name__}")
    elif owner is not None:
        context.abort_staging(f"it uses a {type(owner).__name__} that was made before it", owner)

    def wrap(context: RecordingContext, value: Any) -> Any:
        followed = _followed(context, value)
        if followed is value:
            return value
        traced = context.hooks.result
        return lambda *a, **k: concrete_tree(followed(*traced(a), **traced(k)), cause)

    def call(*args: Any, **kwargs: Any) -> Any:
        return context.hooks.result(call_on_real_values(function, cause, *args, **kwargs))

    return context.undo_log.born(_exposed(context, call, args, kwargs, wrap))
