"""Copying and changing the user's containers, with none of their own code in the way."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from pyad.support.interrupts import with_cleanup
from pyad.support.pytree import Path, Step, blank_like, members, rebuild
from pyad.wrappers import unwrap

_T = TypeVar("_T")
_DEEPEST = 100


def hollow(leaf: Any) -> Any:
    """For an array of numbers, one of its shape and dtype that holds no memory."""
    if type(leaf) is np.ndarray and leaf.dtype.kind in "biufc":
        return np.broadcast_to(np.zeros((), leaf.dtype), leaf.shape)
    return leaf


class Copier:
    """Copies containers, and arrays through `copy_array`. What was shared stays shared."""

    def __init__(
        self,
        copy_array: Callable[[np.ndarray], Any],
        keeps: Callable[[Any], bool] = lambda container: False,
    ) -> None:
        self.copy_array, self.keeps = copy_array, keeps
        self.copies: dict[int, Any] = {}

    def __call__(self, value: Any, depth: int = 0) -> Any:
        if id(value) in self.copies:
            return self.copies[id(value)]
        if isinstance(value, np.ndarray):
            return self.copies.setdefault(id(value), self.copy_array(value))
        inside = members(value)
        if inside is None or depth > _DEEPEST or self.keeps(value):
            return value
        if isinstance(value, tuple):
            return rebuild(value, [(step.key, self(member, depth + 1)) for step, member in inside])
        made = self.copies[id(value)] = blank_like(value)
        if hasattr(value, "__dict__"):  # stores to attributes are made through it
            self.copies[id(vars(value))] = vars(made)
        for step, member in inside:
            step.put(made, self(member, depth + 1))
        return made


@contextlib.contextmanager
def replacing(value: Any, leaves: Mapping[Path, Any]) -> Iterator[Any]:
    """`value` with these leaves in place of its own.

    Tuples are rebuilt. Other containers keep their identity: they are changed until the block ends.
    """
    originals: list[tuple[Any, Step, Any]] = []
    try:
        yield _replaced(value, leaves, originals)
    finally:
        _put_back(originals)


def with_replaced(
    args: tuple[Any, ...], leaves: Mapping[Path, Any], job: Callable[[tuple[Any, ...]], _T]
) -> _T:
    """`job(args)`, as if under `replacing`. The arguments keep their wrappers."""
    originals: list[tuple[Any, Step, Any]] = []

    def run() -> _T:
        pairs = zip(args, _replaced(tuple(map(unwrap, args)), leaves, originals), strict=True)
        return job(tuple(value if arg is unwrap(arg) else type(arg)(value) for arg, value in pairs))

    return with_cleanup(run, lambda: _put_back(originals))


def _replaced(value: Any, leaves: Mapping[Path, Any], originals: list[Any]) -> Any:
    def replaced(value: Any, path: Path, leaf: Any) -> Any:
        if not path:
            return leaf
        step, old = path[0], path[0].take(value)
        new = replaced(old, path[1:], leaf)
        if new is not old and isinstance(value, tuple):
            return rebuild(value, ((k, new if k == step.key else x) for k, x in enumerate(value)))
        if new is not old:
            originals.append((value, step, old))
            step.put(value, new)
        return value

    for path, leaf in leaves.items():
        value = replaced(value, path, leaf)
    return value


def _put_back(originals: list[tuple[Any, Step, Any]]) -> None:
    for container, step, member in reversed(originals):
        step.put(container, member)
