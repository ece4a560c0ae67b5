"""What unknown code does with the copies that it is given of the function's arrays and objects.

A copy that it hands back stands for its original again. One that it keeps must not change.
"""

from __future__ import annotations

import operator
import types
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pyad.errors import UnsupportedError
from pyad.library.base.keeping import parts_of
from pyad.record.state.undo_log import Slot
from pyad.recording.journal import Journal
from pyad.recording.reconstruct import Contents, Filled, Reconstructor, Target, Template
from pyad.support.pytree import leaves, members


class Watch:
    """The mutable values that were made for one call, and that `f` will never see again."""

    def __init__(
        self, reconstructor: Reconstructor, templates: Iterable[Template], error: str
    ) -> None:
        self._error = error
        self._fingerprints: list[tuple[Any, Any]] = []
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

    def leave_out_arrays(self) -> None:
        self._fingerprints = [p for p in self._fingerprints if not isinstance(p[0], np.ndarray)]


def note(journal: Journal, made: Sequence[Any], watch: Watch, owner: Any, result: Any) -> None:
    """The journal's present effect was given `made`. Find those that outlive it."""
    numbers = {id(copy): k for k, copy in enumerate(made)}
    returned = [result, *leaves(result)]
    in_owner = any(id(part) in numbers for part in parts_of(owner))
    holders = [] if id(result) in numbers else [x for x in returned[1:] if id(x) not in numbers]
    if in_owner or any(id(part) in numbers for x in holders for part in parts_of(x)):
        returned = list(made)
        if not in_owner:
            watch.leave_out_arrays()  # A change to one of these is refused only if it shows.
        journal.watches.append(watch.require_unchanged)
    for copy in returned:
        if id(copy) in numbers:
            journal.copies[id(copy)] = copy, journal.position, numbers[id(copy)]


def _fingerprint(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, types.CellType):
        return id(Slot(Target.CELL, value).get())
    inside = members(value)
    return [id(x) for x in (value if inside is None else map(operator.itemgetter(1), inside))]
