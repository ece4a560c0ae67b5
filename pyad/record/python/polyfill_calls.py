"""Changing over from a library's callable to its polyfill in `pyad.polyfills`."""

from __future__ import annotations

import inspect
import random
from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.library.base.operands import operand, unwrapped
from pyad.polyfills import (
    CannotPolyfill,
    as_solver,
    draws,
    polyfill_for,
    polyfilled_class,
    speculate,
    speculate_that,
    speculation_failed,
    stacked,
)
from pyad.record.control_flow import appends
from pyad.record.effects.effect_calls import HandleMethod
from pyad.record.effects.random_draws import GENERATORS
from pyad.record.state.signals import Restart
from pyad.record.state.undo_log import Slot
from pyad.recording.reconstruct import Target
from pyad.recording.recording import Check
from pyad.support import trace_rules
from pyad.support.pytree import map_leaves
from pyad.tracing import Tracer, concrete
from pyad.tracing.concretisation import is_active
from pyad.tracing.elements import real

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


def or_polyfill(
    context: RecordingContext, function: Callable[..., Any], original: Callable[..., Any]
) -> Callable[..., Any]:
    """`original`, which calls `function`, for as long as that can do without a polyfill."""
    if not context.is_traced:
        return original
    if type(function) is FunctionType and function in _PRIMITIVES:
        return partial(_PRIMITIVES[function], context)
    if (kind := polyfilled_class(function)) and _name(kind) not in context.speculation.polyfilled:
        return partial(_call_method, context, kind, original)
    polyfill = _for_a_draw(function, original) or polyfill_for(function)
    return partial(_call, context, function, original, polyfill) if polyfill else original


def _name(function: object) -> str:
    return function.name if type(function) is HandleMethod else trace_rules.real_name(function)


def _for_a_draw(function: Any, original: Callable[..., Any]) -> Callable[..., Any] | None:
    is_handle = type(function) is HandleMethod
    generator = function.handle.sample if is_handle else getattr(function, "__self__", None)
    if not isinstance(generator, GENERATORS):
        return None
    table = draws.OF_PYTHON if isinstance(generator, random.Random) else draws.OF_NUMPY
    found = table.get(_name(function).rpartition(".")[2])
    return found and partial(found, original)


def _call(
    context: RecordingContext,
    function: Callable[..., Any],
    original: Callable[..., Any],
    polyfill: Callable[..., Any],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    context.locate()
    call = context.place, _name(function)
    polyfilled, needed_before = context.speculation.polyfilled, (None, call[1])
    if needed_before in polyfilled and _shows_active_data((*args, *kwargs.values())):
        polyfilled.add(call)  # To find that out by trying would cost a restart for each line.
    if polyfilled.isdisjoint([call, call[1]]):
        try:
            given = partial(_given, context)
            return original(*map(given, args), **{k: given(v) for k, v in kwargs.items()})
        except Exception:
            # Compiled code may report a refusal as any error. And it has already run some of the
            # user's code, so the polyfill can't just take over from here.
            polyfilled.update([call, needed_before])
            context.interrupt(Restart())
    try:
        inspect.signature(polyfill).bind(*args, **kwargs)
    except TypeError as error:
        raise _refusal(context, f"`{call[1]}` with these arguments ({error})") from None
    return _as_solver(context, polyfill, *args, **kwargs)


def _shows_active_data(arguments: tuple[Any, ...]) -> bool:
    """Whether differentiated data is among a solver's arguments, or in the closure of one."""
    functions = (x for x in arguments if type(x) is FunctionType)
    held = [Slot(Target.CELL, cell).get() for x in functions for cell in x.__closure__ or ()]
    return any(isinstance(x, Tracer) and is_active(x) for x in (*arguments, *held))


def _call_method(
    context: RecordingContext, kind: type, method: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """A method of the library's own object. If it fails, each such object is made a polyfill."""
    try:
        return method(*args, **kwargs)
    except Exception:
        context.speculation.polyfilled.add(_name(kind))
        context.interrupt(Restart())


def _as_solver(
    context: RecordingContext, polyfill: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    was_in_solver, context.is_in_solver = context.is_in_solver, True
    try:
        return context.hooks.call(polyfill)(*args, **kwargs)
    except CannotPolyfill as error:
        raise _refusal(context, str(error)) from None
    finally:
        context.is_in_solver = was_in_solver


def _given(context: RecordingContext, value: Any) -> Any:
    """An argument of the original. `solve_ivp` takes a list of functions as its events."""
    if type(value) in (list, tuple):
        members = list(context.hooks.iterate(value))
        if members and all(map(_is_users_callable, members)):
            return type(value)(_OnRealValues(context, member) for member in members)
    return _OnRealValues(context, value) if _is_users_callable(value) else value


def _is_users_callable(value: object) -> bool:
    return isinstance(value, FunctionType | MethodType | partial) or (
        callable(value) and trace_rules.is_record(value)
    )


class _OnRealValues:
    """The user's function as a solver sees it, with attributes such as an event's `terminal`."""

    def __init__(self, context: RecordingContext, function: Callable[..., Any]) -> None:
        self._hooks, self._activity = context.hooks, context.trace.activity
        self._function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # A tuple of functions may be `args`, which the solver hands back to the user's code.
        args = tuple(a._function if type(a) is _OnRealValues else a for a in args)
        hooks, decisions = self._hooks, self._activity.decisions()
        value = hooks.call(self._function)(*hooks.result(args), **hooks.result(kwargs))
        if self._activity.decisions() > decisions:
            # `1.0 if t < switch else 0.0` has no derivative, but its integral does.
            raise CannotPolyfill("a function that compares differentiated data")
        return _real(value)

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("only a polyfill can take the coefficients of a traced polynomial")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _real(self._hooks.attribute(self._function, name))


def _real(value: Any) -> Any:
    return map_leaves(value, lambda leaf: concrete(leaf, "a solver needs real values"))


def _refusal(context: RecordingContext, what: str) -> Exception:
    way_out = "Change the call, give it a twin with pyad.substitute, or a rule with @pyad.rule."
    return context.refusal(f"pyad can't follow {what}.", way_out)


def _stacked(context: RecordingContext, items: list[Any]) -> Any:
    found = appends.gathered(context, items)
    return found[0] if found else context.hooks.call(np.array)(items)


def _speculate(context: RecordingContext) -> object | None:
    context.locate()
    token = f"the general way at {context.place}"
    return None if token in context.speculation.polyfilled else token


def _speculation_failed(context: RecordingContext, token: object) -> None:
    context.speculation.polyfilled.add(token)
    context.interrupt(Restart())


def _speculate_that(
    context: RecordingContext, token: object, condition: object, assumption: str
) -> None:
    context.locate()
    holds = real(unwrapped(operand(condition)).element(()))
    context.trace.check_as(holds, Check(context.place, assumption, is_error=False, token=token))


_PRIMITIVES: dict[object, Callable[..., Any]] = {
    as_solver: _as_solver,
    stacked: _stacked,
    speculate: _speculate,
    speculate_that: _speculate_that,
    speculation_failed: _speculation_failed,
}
