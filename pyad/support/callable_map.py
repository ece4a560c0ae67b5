"""A table of callables. Some can't be hashed, such as ctypes functions, or hash by their state."""

import types
from collections.abc import Hashable, Iterator
from typing import Any, Generic, TypeVar

_V = TypeVar("_V")


class ByCallable(Generic[_V]):
    """A map from callables, by identity, which keeps them alive. A method is its two parts."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[Any, _V]] = {}

    def __contains__(self, function: Any) -> bool:
        return _key(function) in self._entries

    def __getitem__(self, function: Any) -> _V:
        return self._entries[_key(function)][1]

    def __setitem__(self, function: Any, value: _V) -> None:
        self._entries[_key(function)] = function, value

    def __iter__(self) -> Iterator[Any]:
        return iter([function for function, _ in self._entries.copy().values()])

    def __len__(self) -> int:
        return len(self._entries)

    def discard(self, function: Any) -> None:
        self._entries.pop(_key(function), None)

    def get(self, function: Any, default: _V) -> _V:
        return self[function] if function in self else default


def _key(function: Any) -> Hashable:
    kind = type(function)
    if kind is types.MethodType:
        return id(function.__self__), id(function.__func__)
    if kind is types.BuiltinMethodType:
        return function  # it is compared by the identities of its object and its C function
    return id(function)
