"""Text that is made from traced values. It stays a recipe, so that printing it needs no guard."""

from collections.abc import Callable
from typing import Any

from pyad.tracing import Array, allocate_like, tracers_in
from pyad.tracing.concretisation import for_text
from pyad.tracing.tracer import Tracer


class Text:
    """The string `function(*parts)`, where some parts are tracers or more such text."""

    __slots__ = ("function", "parts")

    def __init__(self, function: Callable[..., str], parts: tuple[Any, ...]) -> None:
        self.function = function
        self.parts = parts

    def __str__(self) -> str:
        return self.function(*map(_shown, self.parts))

    def __repr__(self) -> str:
        return repr(str(self))

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    def __eq__(self, other: object) -> bool:
        return str(self) == other

    def __hash__(self) -> int:
        return hash(str(self))


def text(function: Callable[..., str], *parts: Any) -> Any:
    """`function(*parts)`, put off if that would need the value of a tracer."""
    if not any(map(_is_deferred, parts)):
        return function(*parts)
    return Text(function, tuple(map(_snapshot, parts)))


def converted(value: Any, conversion: str, spec: str) -> str:
    """One field of an f-string."""
    return format(
        {"s": str, "r": repr, "a": ascii}[conversion](value) if conversion else value, spec
    )


def joined(separator: str, *pieces: str) -> str:
    """`separator.join(pieces)`."""
    return separator.join(pieces)


def _is_deferred(value: Any) -> bool:
    if type(value) in (tuple, list):
        return any(map(_is_deferred, value))
    if type(value) is dict:
        return any(map(_is_deferred, value.values()))
    return type(value) is Text or any(True for _ in tracers_in(value))


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(_mapped(change, member) for member in value)
    if type(value) is dict:
        return {key: _mapped(change, member) for key, member in value.items()}
    return change(value)


def _snapshot(value: Any) -> Any:
    def copied(leaf: Any) -> Any:
        if isinstance(leaf, Array):
            copy = allocate_like(leaf)
            copy.assign_from(leaf)
            return copy
        return leaf

    return _mapped(copied, value)


def _shown(value: Any) -> Any:
    def plain(leaf: Any) -> Any:
        if isinstance(leaf, Tracer):
            return for_text(leaf, "Python needs text that is made from the data")
        return str(leaf) if type(leaf) is Text else leaf

    return _mapped(plain, value)
