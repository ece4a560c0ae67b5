"""The tables of handlers. Each takes the context, then the arguments of what it stands for."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from pyad.record.python import mixed_numbers
from pyad.tracing import implementation_of

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

Handler = Callable[..., Any]
HANDLERS: dict[Any, Handler] = {}
METHODS: dict[tuple[Any, str], Handler] = {}
"""By the class that defines a method, and its name. These get `self` after the context."""


def handles(*callables: object) -> Callable[[Handler], Handler]:
    """Let the decorated handler stand in for these."""

    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(callables, handler))
        return handler

    return register


def numeric(context: RecordingContext, function: Handler) -> Callable[..., Any]:
    """A builtin as the library has it for tracers, if it does."""
    context.locate()
    if context.is_traced and (implementation := implementation_of(function)):
        return partial(mixed_numbers.call, context, implementation)
    return function
