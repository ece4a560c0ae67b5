"""`copy.copy` and `copy.deepcopy`, where the user's methods have a say in the copy.

The module `copy` would run those with no hooks. It still copies whatever holds no such object.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from pyad.record.foreign.untraced_frames import Escape
from pyad.record.python import attributes, items, structural_calls
from pyad.record.python.attributes import special
from pyad.record.python.handlers.registry import handles
from pyad.support import trace_rules
from pyad.support.ownership import builtin_base
from pyad.support.pytree import members

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

_CUSTOM = ("__getattr__", "__getstate__", "__setstate__")
_REDUCERS = ("__getnewargs__", "__getnewargs_ex__", "__new__", "__reduce__", "__reduce_ex__")


@handles(copy.copy)
def _copy(context: RecordingContext, x: Any) -> Any:
    if method := special(context, x, "__copy__"):
        return method()
    if _is_custom(context, x) and _is_rebuilt(context, x):
        return _rebuilt(context, x, lambda member: member, {})
    return structural_calls.call(context, copy.copy, x)


@handles(copy.deepcopy)
def _deepcopy(context: RecordingContext, x: Any, memo: dict[int, Any] | None = None) -> Any:
    memo = context.undo_log.born({}) if memo is None else memo
    escape = Escape(context)
    escape.expose(x)
    reached = (*escape.records, *escape.containers)
    if any(_is_custom(context, y) or special(context, y, "__deepcopy__") for y in reached):
        return _deep(context, memo, x)
    return _by_the_module(context, memo, x)


def _by_the_module(context: RecordingContext, memo: dict[int, Any], x: Any) -> Any:
    def deepcopy(value: object) -> object:  # What is in the memo has been looked at already.
        return copy.deepcopy(value, memo)

    return structural_calls.call(context, deepcopy, x)


def _deep(context: RecordingContext, memo: dict[int, Any], x: Any) -> Any:
    if id(x) in memo:
        return memo[id(x)]
    member = partial(_deep, context, memo)
    if method := special(context, x, "__deepcopy__"):
        made = method(memo)
    elif type(x) is tuple:
        parts = [*map(member, x)]
        made = memo.get(
            id(x), x if all(a is b for a, b in zip(x, parts, strict=True)) else (*parts,)
        )
    elif _is_rebuilt(context, x):
        made = _rebuilt(context, x, member, memo)
    else:
        return x if type(x) in trace_rules.ATOMS else _by_the_module(context, memo, x)
    memo[id(x)] = made
    memo.setdefault(id(memo), []).append(x)  # Its id must stay its own.
    return made


def _is_custom(context: RecordingContext, x: object) -> bool:
    return any(special(context, x, name) for name in _CUSTOM)


def _is_rebuilt(context: RecordingContext, x: object) -> bool:
    """Whether its copy is a blank instance, which is then given its state and its items."""
    kind = type(x)
    if kind in (list, dict):
        return True
    is_plain = trace_rules.is_record(x) or builtin_base(kind) in (list, dict)
    return (
        is_plain
        and context.is_users_class(kind)
        and not any(
            name in vars(base)
            for base in kind.__mro__[:-1]
            if base not in (list, dict)
            for name in _REDUCERS
        )
    )


def _rebuilt(
    context: RecordingContext, x: Any, member: Callable[[Any], Any], memo: dict[int, Any]
) -> Any:
    hooks, kind = context.hooks, type(x)
    made = memo[id(x)] = hooks.new(builtin_base(kind).__new__(kind))
    if kind not in (list, dict) and (state := _state_of(context, x)) is not None:
        _set_state(context, made, member(state))
    if isinstance(x, list):
        for item in list(items.iterate(context, x)):
            hooks.perform(hooks.attribute(made, "append"))(member(item))
    elif isinstance(x, dict):
        for key, value in list(items.iterate(context, hooks.call(hooks.attribute(x, "items"))())):
            items.put(context, made, member(key), member(value))
    return made


def _state_of(context: RecordingContext, x: object) -> Any:
    """What `__getstate__` gives: by default the dict, or a pair of that and the slots."""
    if method := special(context, x, "__getstate__"):
        return method()
    Escape(context).expose(x)
    namespace = context.external.namespace(x)
    context.external.open(namespace)
    inside = () if isinstance(x, list | dict) else members(x) or ()
    slots = {step.key: value for step, value in inside if step.key not in (namespace or ())}
    state = context.hooks.new(dict(namespace)) if namespace else None
    return (state, context.hooks.new(slots)) if slots else state


def _set_state(context: RecordingContext, made: object, state: Any) -> None:
    if method := special(context, made, "__setstate__"):
        method(state)
        return
    state, slots = state if isinstance(state, tuple) and len(state) == 2 else (state, None)
    for name, value in context.hooks.mapping(state or {}).items():
        items.put(context, attributes.plain(context, made, "__dict__"), name, value)
    for name, value in context.hooks.mapping(slots or {}).items():
        attributes.put(context, made, name, value)
