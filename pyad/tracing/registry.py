"""The tables by which calls, operators and attributes reach their implementations.

`pyad.library` fills them when it is imported.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from pyad.support.pytree import nodes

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


def implements(*functions: object, creates: bool = False) -> Callable[[_F], _F]:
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


def implementation_of(function: object) -> Implementation | None:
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
    claims_numpy_calls = False
    """Whether a tracer leaves to it any of NumPy's functions that is given both."""

    def held_tracers(self) -> Iterable[Traced]:
        """The tracers that it is made of, for `tracers_in`."""
        return ()


class ArrayHolder(Traced):
    """A stand-in that is no array, but which NumPy converts to one: a Series, say."""

    __slots__ = ()
    claims_numpy_calls = True

    def held_array(self) -> Any:
        """What `np.asarray` gives."""
        raise NotImplementedError

    def take_call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """A library's function, that has this among its arguments."""
        raise NotImplementedError

    def special_method(self, name: str) -> Callable[..., Any] | None:
        """The special method, bound, for a caller that takes a tracer as any result."""
        raise NotImplementedError


def tracers_in(value: object) -> Iterator[Any]:
    """The tracers in `value`, through containers and arrays of objects."""
    for node in nodes(value):
        if isinstance(node, Traced):
            yield node
            yield from type(node).held_tracers(node)
        elif isinstance(node, np.ndarray) and node.dtype == object:
            yield from tracers_in(node.tolist())


def has_arrays(value: object) -> bool:
    """Whether `value` is or holds a tracer or a real array."""
    return any(isinstance(node, (Traced, np.ndarray)) for node in nodes(value))
