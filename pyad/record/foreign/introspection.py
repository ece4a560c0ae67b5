"""Guard the members of a class, a module or a function that untraced code inspects."""

from __future__ import annotations

import operator
import types
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from pyad.recording.sources import Accessor, GuardKind
from pyad.support.ownership import is_users_class, is_users_module

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


class _Members:
    """A snapshot of the members of a class, a module or a function, compared by identity."""

    def __init__(self, thing: object) -> None:
        self.parts: list[Any] = []
        if isinstance(thing, types.FunctionType):
            self.parts += thing.__code__, thing.__defaults__, thing.__kwdefaults__
        for owner in filter(is_users_class, thing.__mro__) if isinstance(thing, type) else [thing]:
            self.parts += *vars(owner), *vars(owner).values()

    def __eq__(self, other: Any) -> bool:
        return len(self.parts) == len(other.parts) and all(
            map(operator.is_, self.parts, other.parts)
        )

    def __repr__(self) -> str:
        return "<its members>"


def guard_members(context: RecordingContext, things: Iterable[Any]) -> None:
    """Assume that none of these, or of their classes, gains, loses or rebinds a member."""
    external = context.external
    for thing in things:
        if isinstance(thing, types.MethodType):
            thing = thing.__func__
        if isinstance(thing, types.ModuleType):
            is_older = is_users_module(thing)
        elif isinstance(thing, types.FunctionType):
            is_older = thing in external
        else:
            thing = thing if isinstance(thing, type) else type(thing)
            is_older = context.is_external_class(thing)
        if is_older:
            parent = external.source_of(thing)
            source = external.source(
                Accessor.CALL, parent, _Members, f"a member of {external.label(parent)}"
            )
            with external.restored():
                external.sources.guard(source, GuardKind.EQUAL, _Members(thing))
