"""Wrappers that tell pyad how `f` uses an argument."""

from typing import Any


class Wrapper:
    """An argument with a promise about it. `f` receives `value`."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        if isinstance(value, Wrapper):
            raise TypeError(f"{value!r} is already wrapped: an argument takes one wrapper.")
        self.value = value

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.value!r})"


class Constant(Wrapper):
    """An argument that `f` only reads. A write to it raises `MutationError`."""

    __slots__ = ()


class Cache(Wrapper):
    """Scratch space. Derivatives flow through it, and its contents after a call are unspecified."""

    __slots__ = ()


def unwrap(argument: Any) -> Any:
    """The value that `f` receives for `argument`."""
    return argument.value if isinstance(argument, Wrapper) else argument
