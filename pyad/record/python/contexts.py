"""`try` and `with` blocks."""

from typing import Any

from pyad.record.effects import effect_calls
from pyad.record.python.attributes import special
from pyad.record.state.context import Follower
from pyad.record.state.signals import UNCATCHABLE


class Handling:
    """Around the body of a `try`: a `raise` in there may be caught before it leaves its arm."""

    def __init__(self, follower: Follower) -> None:
        self.follower = follower
        self.region = follower.regions[-1] if follower.regions else None

    def __enter__(self) -> Any:
        if self.region:
            self.region.handlers += 1

    def __exit__(self, *exception: Any) -> Any:
        if self.region:
            self.region.handlers -= 1


class Context(Handling):
    """Stands for a context manager."""

    def __init__(self, follower: Follower, manager: Any, is_dropped: bool) -> None:
        super().__init__(follower)
        self.manager = manager
        self.call = follower.hooks.perform if is_dropped else follower.hooks.call
        self.is_native = not (
            type(manager) is effect_calls.Handle
            or manager in follower.outside
            or follower.is_users_class(type(manager))
        )

    def __enter__(self) -> Any:
        follower, manager = self.follower, self.manager
        if self.is_native:
            entered = manager.__enter__()
        elif type(manager) is effect_calls.Handle:
            effect_calls.observe(follower, effect_calls.HandleMethod(manager, "__enter__"), (), {})
            entered = manager
        else:
            entered = self.call(follower.hooks.attribute(manager, "__enter__"))()
        super().__enter__()
        return entered

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> Any:
        super().__exit__()
        follower, manager = self.follower, self.manager
        is_ours = isinstance(error, UNCATCHABLE) or follower.changes.is_unwinding
        if self.is_native:
            return manager.__exit__(kind, error, traceback) and not is_ours
        if is_ours:
            return False
        if method := special(follower, manager, "__exit__"):
            return follower.hooks.decide(follower.hooks.condition(method(kind, error, traceback)))
        follower.hooks.perform(follower.hooks.attribute(manager, "__exit__"))(None, None, None)
        return False
