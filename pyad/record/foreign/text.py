"""Defer the formatting of traced values until the program runs, so that printing needs no guard."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np

from pyad.library.base.fallback import concrete_tree
from pyad.support.pytree import leaves, map_leaves
from pyad.tracing import Array, allocate_like, tracers_in
from pyad.tracing.concretisation import for_text
from pyad.tracing.registry import ArrayHolder
from pyad.tracing.subclass_arrays import SubclassArray
from pyad.tracing.tracer import Tracer


class Lazy:
    """A stand-in for the immutable value `function(*parts)`, where some parts are tracers."""

    __slots__ = ("function", "parts")

    def __init__(self, function: Callable[..., Any], parts: tuple[Any, ...]) -> None:
        self.function = function
        self.parts = parts

    def real(self) -> Any:
        """The value, under guards on its parts."""
        return self.function(*map_leaves(self.parts, _shown))

    def __str__(self) -> str:
        return str(self.real())

    def __format__(self, spec: str) -> str:
        return format(self.real(), spec)


class Text(Lazy):
    """A lazy string, whose parts may be lazy too."""

    __slots__ = ()

    def __repr__(self) -> str:
        return repr(str(self))

    def __eq__(self, other: object) -> bool:
        return str(self) == other

    def __hash__(self) -> int:
        return hash(str(self))


def text(function: Callable[..., str], *parts: object) -> Any:
    """`function(*parts)`, put off if that would need the value of a tracer."""
    if not any(map(_is_deferred, leaves(parts))):
        return function(*parts)
    return Text(function, map_leaves(parts, _snapshot))


def converted(value: object, conversion: str, spec: str) -> str:
    """One field of an f-string."""
    return format(
        {"s": str, "r": repr, "a": ascii}[conversion](value) if conversion else value, spec
    )


def joined(separator: str, *pieces: str) -> str:
    """`separator.join(pieces)`."""
    return separator.join(pieces)


def _is_deferred(leaf: object) -> bool:
    return isinstance(leaf, Lazy) or any(True for _ in tracers_in(leaf))


def _snapshot(leaf: Any) -> Any:
    if type(leaf) is SubclassArray and leaf.pytype is not type(np.ma.masked):
        instance = SubclassArray(_snapshot(leaf.plain), leaf.pytype)
        vars(instance).update(leaf.plain.owner.subclasses.attributes_of(leaf))
        vars(instance).update(
            {name: _snapshot(x) for name, x in vars(instance).items() if isinstance(x, Array)}
        )
        return instance
    if isinstance(leaf, ArrayHolder):
        return deepcopy(leaf)
    if not isinstance(leaf, Array):
        return leaf
    copy = allocate_like(leaf)
    copy.assign_from(leaf)
    return copy


def _shown(leaf: object) -> object:
    if isinstance(leaf, Tracer | SubclassArray):
        return concrete_tree(leaf, "Python needs text that is made from the data", for_text)
    return leaf.real() if isinstance(leaf, Lazy) else leaf
