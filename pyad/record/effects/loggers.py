"""A logger's lists of handlers and filters, which `f` both reads and changes through effects."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeGuard

from pyad.record.effects import effect_calls
from pyad.record.foreign.describe import Deferred
from pyad.recording.reconstruct import Computed, Fetched, Template

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


def is_live_list(owner: object, name: str) -> TypeGuard[logging.Logger]:
    return name in ("filters", "handlers") and isinstance(owner, logging.Logger)


class LiveList(Deferred):
    """A stand-in for such a list. Each use asks the logger at that point of the program."""

    pytype = list

    def __init__(self, context: RecordingContext, logger: logging.Logger, name: str) -> None:
        self._context, self._logger, self._name = context, logger, name
        self.source = context.external.source_of(logger)

    def template(self) -> Template:
        name = self._name
        return Computed(lambda logger: getattr(logger, name), [Fetched(self.source)])

    def __len__(self) -> int:
        return int(effect_calls.inquire(self._context, _count, (self._logger, self._name), {}))

    def __iter__(self) -> Iterator[Any]:
        k = 0
        while k < len(self):  # as Python's own, which sees what the loop removes
            yield self[k]
            k += 1

    def __getitem__(self, index: Any) -> Any:
        if type(index) is slice:
            return self._context.undo_log.born([self[k] for k in range(len(self))[index]])
        arguments = self._logger, self._name, index
        return effect_calls.run_now(self._context, _item, arguments, {}, is_unknown=False)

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
        arguments = self._logger, self._name, method, *args
        return effect_calls.run_now(self._context, _apply, arguments, {}, is_unknown=False)


def _count(logger: logging.Logger, name: str) -> int:
    return len(getattr(logger, name))


def _item(logger: logging.Logger, name: str, index: int) -> Any:
    return getattr(logger, name)[index]


def _apply(logger: logging.Logger, name: str, method: str, *args: object) -> Any:
    return getattr(getattr(logger, name), method)(*args)
