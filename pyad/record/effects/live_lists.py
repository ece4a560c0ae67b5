"""Lists that `f` reads and its effects change: a logger's handlers, and a log of warnings."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from pyad.record.effects import effect_calls
from pyad.record.foreign.describe import Deferred
from pyad.recording.reconstruct import Computed, Fetched, Known, Template

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


def is_of_a_logger(owner: object, name: str) -> bool:
    return name in ("filters", "handlers") and isinstance(owner, logging.Logger)


class LiveList(Deferred):
    """A stand-in for such a list. Each use asks for it at that point of the program.

    It is the attribute `name` of a logger, or with no name, what a handle stands for.
    """

    pytype = list

    def __init__(self, context: RecordingContext, owner: object, name: str = "") -> None:
        self._context, self._place = context, (owner, name)
        self.source = context.external.source_of(owner) if name else None

    def template(self) -> Template:
        owner, name = self._place
        if isinstance(owner, Deferred):
            return owner.template()
        return Computed(_list, [Fetched(self._context.external.source_of(owner)), Known(name)])

    def __len__(self) -> int:
        if self.source is None:
            return int(self._apply("__len__"))
        return int(
            effect_calls.inquire(self._context, method_of_list, (*self._place, "__len__"), {})
        )

    def __iter__(self) -> Iterator[Any]:
        k = 0
        while k < len(self):  # as Python's own, which sees what the loop removes
            yield self[k]
            k += 1

    def __getitem__(self, index: Any) -> Any:
        if type(index) is slice:
            return self._context.undo_log.born([self[k] for k in range(len(self))[index]])
        return self._apply("__getitem__", index)

    def __contains__(self, item: object) -> bool:
        return bool(self._apply("__contains__", item))

    def __eq__(self, other: object) -> Any:
        return self[:] == other

    def __add__(self, other: list[Any]) -> Any:
        return self[:] + other

    def __radd__(self, other: list[Any]) -> Any:
        return other + self[:]

    def __setitem__(self, index: object, value: object) -> None:
        self._apply("__setitem__", index, value)

    def __delitem__(self, index: object) -> None:
        self._apply("__delitem__", index)

    def copy(self) -> Any:
        return self[:]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(list, name):
            raise AttributeError(f"'list' object has no attribute {name!r}")
        return partial(self._apply, name)

    def _apply(self, method: str, *args: object) -> Any:
        arguments = *self._place, method, *args
        return effect_calls.run_now(self._context, method_of_list, arguments, {}, is_unknown=False)


def _list(owner: object, name: str) -> Any:
    return getattr(owner, name) if name else owner


def method_of_list(owner: object, name: str, method: str, *args: object) -> Any:
    return getattr(_list(owner, name), method)(*args)
