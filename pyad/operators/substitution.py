"""`substitute`: following another function in place of one that the user can't edit."""

from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any, Self

from pyad.call.arguments.signature import describe
from pyad.support.rule_table import EDITION, SUBSTITUTES, Substitute

_Pair = tuple[Callable[..., Any], Callable[..., Any]]


class Substitution:
    """Substitutes that are in force. As a context manager, it ends them with the block."""

    def __init__(self, pairs: Iterable[_Pair]) -> None:
        self._entries = [(original, Substitute(replacement)) for original, replacement in pairs]
        for original, entry in self._entries:
            SUBSTITUTES[original] = [*SUBSTITUTES.get(original, []), entry]
        EDITION[0] = object()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for original, entry in self._entries:
            if others := [x for x in SUBSTITUTES.get(original, []) if x is not entry]:
                SUBSTITUTES[original] = others
            else:
                SUBSTITUTES.discard(original)
        EDITION[0] = object()


def substitute(
    original: Callable[..., Any] | ModuleType, replacement: Callable[..., Any] | ModuleType
) -> Substitution:
    """Wherever a function that pyad records calls `original`, follow `replacement`.

    It takes effect at once, and makes every prep record again. As a context manager, it ends with
    the block. Nothing is patched: outside pyad, and inside `replacement`, `original` is itself.
    Two modules stand for the functions and classes that both define under one name.

    Examples
    --------
    >>> def rounded(a):
    ...     return np.round(a)
    >>> with pyad.substitute(rounded, lambda a: a):
    ...     pyad.gradient(lambda x: 3 * rounded(x), 0.6)
    3.0
    """
    if isinstance(original, ModuleType) and isinstance(replacement, ModuleType):
        return Substitution(_namesakes(original, replacement))
    if callable(original) and callable(replacement):
        return Substitution([(original, replacement)])
    raise TypeError(
        f"`substitute` takes two callables or two modules, not {describe(original)} and "
        f"{describe(replacement)}."
    )


def _namesakes(original: ModuleType, replacement: ModuleType) -> list[_Pair]:
    """What a module has only imported is not its own, and is left alone."""
    pairs = [
        (member, twin)
        for name, member in vars(original).items()
        if callable(member) and getattr(member, "__module__", None) == original.__name__
        if callable(twin := vars(replacement).get(name)) and twin is not member
    ]
    if not pairs:
        raise ValueError(
            f"`{replacement.__name__}` has no twin of anything that `{original.__name__}` defines."
        )
    return pairs
