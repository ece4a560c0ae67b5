"""The tables by which calls, operators and attributes reach their implementations.

`pyad.library` fills them when it is imported.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

Implementation = Callable[..., Any]
_F = TypeVar("_F", bound=Implementation)

FUNCTIONS: dict[Any, Implementation] = {}
"""By the NumPy, `math` or builtin callable."""
CREATORS: set[Any] = set()
"""Those of `FUNCTIONS` that are traced even when no argument is."""
METHODS: dict[str, Implementation] = {}
"""By the name of a method of arrays and scalars, special methods included."""
ATTRIBUTES: dict[str, Implementation] = {}
SETTERS: dict[str, Implementation] = {}
RESOLVERS: list[Callable[[Any], Implementation | None]] = []
"""For callables that can't be listed ahead, such as the methods of ufuncs."""


def implements(*functions: Any, creates: bool = False) -> Callable[[_F], _F]:
    """Register an implementation, with the same signature, of each of `functions`."""

    def register(implementation: _F) -> _F:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        if creates:
            CREATORS.update(functions)
        return implementation

    return register


def _by_name(table: dict[str, Implementation], names: tuple[str, ...]) -> Callable[[_F], _F]:
    def register(implementation: _F) -> _F:
        table.update(dict.fromkeys(names, implementation))
        return implementation

    return register


def method(*names: str) -> Callable[[_F], _F]:
    return _by_name(METHODS, names)


def attribute(*names: str) -> Callable[[_F], _F]:
    return _by_name(ATTRIBUTES, names)


def setter(*names: str) -> Callable[[_F], _F]:
    return _by_name(SETTERS, names)


def implementation_of(function: Any) -> Implementation | None:
    """What to call in place of `function` while recording, or `None` if the library has nothing.

    The result takes any arguments that `function` takes, traced or not, and gives tracers in
    place of arrays. It has no effect outside the recording.
    """
    for resolve in RESOLVERS:
        if (found := resolve(function)) is not None:
            return found
    return None


class Traced:
    """The root of all stand-ins: tracers, and the objects that the library builds from them."""

    __slots__ = ()

    pytype: Any
    """The type of the value that it stands for."""


def tracers_in(value: Any) -> Iterator[Any]:
    """The tracers in `value`, through tuples, lists, dicts, slices and arrays of objects."""
    if isinstance(value, Traced):
        yield value
    elif isinstance(value, (tuple, list, deque)):
        for member in value:
            yield from tracers_in(member)
    elif isinstance(value, dict):
        yield from tracers_in(list(value.values()))
    elif isinstance(value, slice):
        yield from tracers_in((value.start, value.stop, value.step))
    elif isinstance(value, np.ndarray) and value.dtype == object:
        yield from tracers_in(value.tolist())


def has_arrays(value: Any) -> bool:
    """Whether `value` is or holds a tracer or a real array."""
    if isinstance(value, (Traced, np.ndarray)):
        return True
    if isinstance(value, (tuple, list, deque)):
        return any(map(has_arrays, value))
    if isinstance(value, dict):
        return any(map(has_arrays, value.values()))
    return isinstance(value, slice) and has_arrays((value.start, value.stop, value.step))
