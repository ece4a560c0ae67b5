"""Calls of Python's own functions that have no effect but on their arguments."""

from __future__ import annotations

import collections
import copy
import types
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.record.control_flow import appends
from pyad.record.foreign.introspection import guard_members
from pyad.record.python import attributes, items
from pyad.record.python.library_calls import call_exposed
from pyad.record.state.undo_log import Slot
from pyad.recording.reconstruct import Target
from pyad.recording.sources import ABSENT
from pyad.support import trace_rules
from pyad.tracing import Cause, Scalar
from pyad.tracing.registry import Traced

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

_UNBOUND = (types.MethodDescriptorType, types.WrapperDescriptorType)
_KEEP_A_WINDOW = ("append", "appendleft", "pop", "popleft", "reverse", "rotate")

_TAKE_A_KEY = {
    "__contains__", "__delitem__", "__getitem__", "add", "discard", "get", "pop", "remove",
    "setdefault",
}  # fmt: skip

_TAKE_ITERABLES = {
    "accumulate", "chain", "combinations", "compress", "cycle", "deque", "dropwhile", "extend",
    "filter", "filterfalse", "from_iterable", "groupby", "islice", "list", "map", "pairwise",
    "permutations", "reduce", "starmap", "takewhile", "tuple", "zip_longest",
}  # fmt: skip
"""They move items about or pass them on, and look no further than into a list or a dict."""

_TAKE_MAPPINGS = {"OrderedDict", "dict"}
_COLLECT = {*_TAKE_MAPPINGS, "fromkeys", "frozenset", "set"}

_KEEP_THEIR_ARGUMENTS = {
    "SimpleNamespace", "appendleft", "insert", "partial", "slice", "setdefault",
}  # fmt: skip

_MAKE_CONTAINERS = {"copy", "deepcopy", "split"}

_MUTATORS = {
    "__delitem__", "__iadd__", "__imul__", "__ior__", "__setitem__", "add", "append", "appendleft",
    "clear", "delitem", "difference_update", "discard", "extend", "extendleft", "heapify",
    "heappop", "heappush", "heappushpop", "heapreplace", "insert", "insort", "insort_left",
    "insort_right", "intersection_update", "move_to_end", "pop", "popitem", "popleft", "remove",
    "reverse", "rotate", "setdefault", "setitem", "sort", "subtract",
    "symmetric_difference_update", "update", "heapify_max", "heappop_max", "heappush_max",
    "heappushpop_max", "heapreplace_max",
}  # fmt: skip
"""The names under which structural functions and methods change their first argument."""

_READERS = {"__contains__", "__getitem__", "__iter__", "__len__", "get", "items", "keys", "values"}
"""The methods that leave any collection as it is."""


def call(
    context: RecordingContext, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """Run `function` on tracers, and note what it changes."""
    context.locate()
    name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    if trace_rules.package(function) == "inspect" and not name.startswith("is"):
        guard_members(context, args)
    if isinstance(function, _UNBOUND) and args and isinstance(args[0], trace_rules.CONTAINERS):
        return call(context, function.__get__(args[0]), *args[1:], **kwargs)
    if isinstance(owner, types.ModuleType | types.NoneType | type):
        owner = args[0] if args else None
    elif isinstance(owner, list):
        appends.open_list(context, owner)
    elif isinstance(owner, trace_rules.CONTAINERS):
        context.external.open(owner)
        if isinstance(owner, dict | set) and args and name in _TAKE_A_KEY:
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
        if name not in _READERS or not isinstance(owner, collections.abc.Collection):
            context.abort_staging(f"it calls `{name}` on a {type(owner).__name__}", owner)
        return call_exposed(context, function, args, kwargs, _unchanged, owner)
    if name in _MUTATORS and type(owner) is collections.deque and context.regions:
        if getattr(function, "__self__", None) is owner and name in _KEEP_A_WINDOW:
            # A deque that keeps its length is carried as the tuple of its items.
            twin: Any = copy.copy(owner)
            result = getattr(twin, name)(*args, **kwargs)
            context.store(Slot(Target.CONTENTS, owner), tuple(twin))
            return result
    if name in _MUTATORS and isinstance(owner, trace_rules.CONTAINERS):
        if isinstance(owner, list):
            appends.open_list(context, owner)
        context.before_reshaping(owner, f"it calls `{name}` on a {type(owner).__name__}")
    if name in _COLLECT and args:
        args = (_collected(context, args[0], by_key=name in _TAKE_MAPPINGS), *args[1:])
    if "key" in kwargs and callable(kwargs["key"]):
        kwargs["key"] = context.hooks.call(kwargs["key"])
    if name in _KEEP_THEIR_ARGUMENTS:
        result = function(*args, **kwargs)
    else:
        wrap = _iterated if name in _TAKE_ITERABLES else _unchanged
        result = call_exposed(context, function, args, kwargs, wrap)
    if isinstance(function, type) or function is object.__new__ or name in _MAKE_CONTAINERS:
        context.undo_log.born(result)
    return result


def _collected(context: RecordingContext, value: Any, *, by_key: bool) -> Any:
    """The contents of a container whose methods C code would run behind the hooks."""
    if by_key and isinstance(value, np.lib.npyio.NpzFile) and value in context.external:
        return {name: items.get(context, value, name) for name in items.iterate(context, value)}
    if not attributes.special(context, value, "__iter__") or isinstance(value, dict):
        return value
    if by_key and attributes.lookup(context, type(value), "keys") is not ABSENT:
        return context.hooks.new(context.hooks.mapping(value))
    return context.hooks.new(list(items.iterate(context, value)))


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
