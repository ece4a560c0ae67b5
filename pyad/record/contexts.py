"""`try` and `with` blocks."""

from typing import Any

from pyad.errors import PyadError
from pyad.record import effects
from pyad.record.attributes import special
from pyad.record.session import Session
from pyad.record.signals import SIGNALS


class Handling:
    """Around the body of a `try`: a `raise` in there may be caught before it leaves its arm."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.region = session.regions[-1] if session.regions else None

    def __enter__(self) -> Any:
        if self.region:
            self.region.handlers += 1

    def __exit__(self, *exception: Any) -> Any:
        if self.region:
            self.region.handlers -= 1


class Context(Handling):
    """Stands for a context manager."""

    def __init__(self, session: Session, manager: Any, is_dropped: bool) -> None:
        super().__init__(session)
        self.manager = manager
        self.call = session.hooks.perform if is_dropped else session.hooks.call
        self.is_native = not (
            type(manager) is effects.Handle
            or manager in session.outside
            or session.is_users_class(type(manager))
        )

    def __enter__(self) -> Any:
        session, manager = self.session, self.manager
        if self.is_native:
            entered = manager.__enter__()
        elif type(manager) is effects.Handle:
            effects.observe(session, effects.HandleMethod(manager, "__enter__"), (), {})
            entered = manager
        else:
            entered = self.call(session.hooks.attribute(manager, "__enter__"))()
        super().__enter__()
        return entered

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> Any:
        super().__exit__()
        session, manager = self.session, self.manager
        is_ours = isinstance(error, (*SIGNALS, PyadError)) or session.changes.is_unwinding
        if self.is_native:
            return manager.__exit__(kind, error, traceback) and not is_ours
        if is_ours:
            return False
        if method := special(session, manager, "__exit__"):
            return session.hooks.decide(session.hooks.condition(method(kind, error, traceback)))
        session.hooks.perform(session.hooks.attribute(manager, "__exit__"))(None, None, None)
        return False
