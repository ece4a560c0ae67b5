"""What the members of a batch share, and so must not write."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NoReturn

from pyad.errors import MutationError
from pyad.support.pytree import members
from pyad.tracing import Storage, Trace


class Sharing:
    """The watch on one member's writes. All arrays that are older than it are shared.

    Attributes
    ----------
    own
        The older storages that it may write: those of the mapped arguments.
    written
        The storages that it has written.
    """

    def __init__(self, trace: Trace, arguments: Iterable[object]) -> None:
        self._trace = trace
        self._since = next(Storage.serials)
        self._containers: set[int] = set()
        pending = list(arguments)
        while pending:
            value = pending.pop()
            if id(value) not in self._containers and (inside := members(value)) is not None:
                self._containers |= {id(value), id(getattr(value, "__dict__", value))}
                pending += (member for _, member in inside)
        self.own: set[Storage] = set()
        self.written: set[Storage] = set()

    def before_write(self, storage: Storage) -> None:
        if (storage.is_external or storage.serial < self._since) and storage not in self.own:
            self.refuse("an array that all members share")
        self.written.add(storage)

    def before_change(self, container: object) -> None:
        if id(container) in self._containers:
            self.refuse("an argument that all members share")

    def refuse(self, what: str) -> NoReturn:
        raise MutationError(
            self._trace.explain(
                f"Under vmap, the function writes to {what}.",
                "Write to a copy, return the value, or pass one for each member and map over it.",
            )
        )
