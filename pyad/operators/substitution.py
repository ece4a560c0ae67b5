"""`substitute`: following another function in place of one that the user can't edit."""

from collections.abc import Callable
from typing import Any, Self

from pyad.call.arguments.signature import describe
from pyad.support.rule_table import EDITION, SUBSTITUTES, Substitute


class Substitution:
    """A substitute that is in force. As a context manager, it ends with the block."""

    def __init__(self, original: Callable[..., Any], replacement: Callable[..., Any]) -> None:
        self._original, self._entry = original, Substitute(replacement)
        self._set([*SUBSTITUTES.get(original, []), self._entry])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._set([x for x in SUBSTITUTES.get(self._original, []) if x is not self._entry])

    def _set(self, entries: list[Substitute]) -> None:
        if entries:
            SUBSTITUTES[self._original] = entries
        else:
            SUBSTITUTES.discard(self._original)
        EDITION[0] = object()


def substitute(original: Callable[..., Any], replacement: Callable[..., Any]) -> Substitution:
    """Wherever a function that pyad records calls `original`, follow `replacement`.

    It takes effect at once, and makes every prep record again. As a context manager, it ends with
    the block. Nothing is patched: outside pyad, and inside `replacement`, `original` is itself.

    Examples
    --------
    >>> def rounded(a):
    ...     return np.round(a)
    >>> with pyad.substitute(rounded, lambda a: a):
    ...     pyad.gradient(lambda x: 3 * rounded(x), 0.6)
    3.0
    """
    for role, given in ("original", original), ("replacement", replacement):
        if not callable(given):
            raise TypeError(
                f"The {role} must be a function or another callable, not {describe(given)}."
            )
    return Substitution(original, replacement)
