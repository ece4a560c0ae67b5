"""Calls of a callable that has a substitute: see `pyad.substitute`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import BuiltinMethodType, MethodType
from typing import TYPE_CHECKING, Any

from pyad.recording.sources import Accessor, take
from pyad.support import trace_rules
from pyad.support.rule_table import SUBSTITUTES, Substitute

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


def resolve(
    context: RecordingContext, function: Any, is_dropped: bool
) -> Callable[..., Any] | None:
    """What to call in place of `function`, if it, or the method that it binds, has a substitute."""
    if not SUBSTITUTES:
        return None
    for original, bound in (function, ()), unbound(function):
        entries = SUBSTITUTES.get(original, [])
        if entries and entries[-1] not in context.substitutes:
            return partial(_call, context, entries[-1], is_dropped, *bound)
    return None


def unbound(function: Any) -> tuple[Any, tuple[Any]]:
    """The member of a class that a call of `function` runs, and the object that it gets first."""
    if type(function) is MethodType:
        return function.__func__, (function.__self__,)
    is_bound = type(function) is BuiltinMethodType
    owner, name = (function.__self__, function.__name__) if is_bound else (function, "__call__")
    return take(Accessor.CLASS_ATTRIBUTE, type(owner), name), (owner,)


def _call(
    context: RecordingContext, entry: Substitute, is_dropped: bool, /, *args: Any, **kwargs: Any
) -> Any:
    replacement = context.external.root(entry.replacement, trace_rules.real_name(entry.replacement))
    context.substitutes.append(entry)
    try:
        resolved = (context.hooks.perform if is_dropped else context.hooks.call)(replacement)
        return resolved(*args, **kwargs)
    finally:
        context.substitutes.pop()
