"""Check what an effect does with the copies that it gets of the function's arrays and objects.

It must not change them. One that it returns stands for its original again, and one that it holds
on to must not change for the rest of the sweep. These checks run in every call, with no tracers.
"""

from __future__ import annotations

import types
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pyad.errors import UnsupportedError
from pyad.record.foreign.reachability import parts_of
from pyad.record.state.undo_log import Slot
from pyad.recording.journal import Journal
from pyad.recording.reconstruct import Contents, Filled, Reconstructor, Target, Template
from pyad.support.pytree import children, leaves


class ArgumentCopies:
    """The mutable values that were made for one call of an effect, with their fingerprints."""

    def __init__(
        self, reconstructor: Reconstructor, templates: Iterable[Template], error: str
    ) -> None:
        self._error = error
        self._fingerprints: list[tuple[object, object]] = []
        seen, pending = set(), list(templates)
        while pending:
            template = pending.pop()
            if id(template) not in seen:
                seen.add(id(template))
                if isinstance(template, Contents | Filled):
                    value = reconstructor.build(template)
                    self._fingerprints.append((value, _fingerprint(value)))
                pending.extend(getattr(template, "parts", ()))

    def require_unchanged(self) -> None:
        if any(_fingerprint(value) != before for value, before in self._fingerprints):
            raise UnsupportedError(self._error)

    def note_survivors(
        self, journal: Journal, made: Sequence[object], owner: object, result: object
    ) -> None:
        """The journal's present effect, a method of `owner`, got `made`. Find what outlives it."""
        numbers = {id(copy): k for k, copy in enumerate(made)}
        returned = [result, *leaves(result)]
        in_owner = any(id(part) in numbers for part in parts_of(owner))
        holders = [] if id(result) in numbers else [x for x in returned[1:] if id(x) not in numbers]
        if in_owner or any(id(part) in numbers for x in holders for part in parts_of(x)):
            returned = list(made)
            if not in_owner:  # `SharedMemory` refuses a change to an array only if it shows.
                pairs = self._fingerprints
                self._fingerprints = [p for p in pairs if not isinstance(p[0], np.ndarray)]
            journal.watches.append(self.require_unchanged)
        for copy in returned:
            if id(copy) in numbers:
                journal.copies[id(copy)] = copy, journal.position, numbers[id(copy)]


def _fingerprint(value: Any) -> object:
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, types.CellType):
        return id(Slot(Target.CELL, value).get())
    pairs = children(value, objects=True)
    return [id(member) for _, member in (enumerate(value) if pairs is None else pairs)]
