"""Follows `try` and `with` blocks, and keeps the recorder's own exceptions from them."""

from typing import Any

import numpy as np

from pyad.record.effects import effect_calls
from pyad.record.effects.live_lists import LiveList
from pyad.record.python.attributes import special
from pyad.record.state.context import RecordingContext
from pyad.record.state.signals import UNCATCHABLE


class Handling:
    """The context manager around the body of a `try`, where a `raise` may not leave its arm."""

    def __init__(self, context: RecordingContext) -> None:
        self.context = context
        self.region = context.regions[-1] if context.regions else None

    def __enter__(self) -> Any:
        if self.region:
            self.region.handlers += 1

    def __exit__(self, *exception: Any) -> Any:
        if self.region:
            self.region.handlers -= 1


class Context(Handling):
    """A proxy of a context manager, which calls its methods through the hooks."""

    def __init__(self, context: RecordingContext, manager: Any, is_dropped: bool) -> None:
        super().__init__(context)
        self.manager = manager
        self.call = context.hooks.perform if is_dropped else context.hooks.call
        self.is_native = not (
            type(manager) is effect_calls.Handle
            or manager in context.external
            or context.is_users_class(type(manager))
        )

    def __enter__(self) -> Any:
        context, manager = self.context, self.manager
        if type(manager) is np.errstate:
            context.error_state.before_errstate()
        if self.is_native:
            entered = manager.__enter__()
        elif type(manager) is effect_calls.Handle and manager.is_logging:
            enter: Any = effect_calls.HandleMethod(manager, "__enter__")
            entered = LiveList(context, effect_calls.make(context, enter, (), {}, harmless=False))
        elif type(manager) is effect_calls.Handle:
            effect_calls.observe(context, effect_calls.HandleMethod(manager, "__enter__"), (), {})
            entered = manager
        else:
            entered = self.call(context.hooks.attribute(manager, "__enter__"))()
        super().__enter__()
        return entered

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> Any:
        super().__exit__()
        context, manager = self.context, self.manager
        is_ours = isinstance(error, UNCATCHABLE) or context.undo_log.is_unwinding
        if self.is_native:
            return manager.__exit__(kind, error, traceback) and not is_ours
        if is_ours:
            return False
        if method := special(context, manager, "__exit__"):
            return context.hooks.decide(context.hooks.condition(method(kind, error, traceback)))
        context.hooks.perform(context.hooks.attribute(manager, "__exit__"))(None, None, None)
        return False
