"""The callables and other opaque values that a rule is given. No derivative may hide in them."""

import dis
import functools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pyad.record import catalog
from pyad.record.capture import Capture
from pyad.record.changes import Slot
from pyad.record.follower import Follower
from pyad.record.reach import codes_in, held_by
from pyad.record.templates import Computed, Known, Target, Template
from pyad.structure import members
from pyad.tracing import Tracer


class Closures(Capture):
    """Takes what `f` made by value, and what is from outside as the object that it is."""

    def __init__(self, follower: Follower, export: Callable[[Any], int], name: str) -> None:
        super().__init__(follower, export)
        self._name = name

    def template(self, value: Any) -> Template:
        sparse = sys.modules.get("pyad.library.sparse")  # it imports SciPy
        if sparse is not None and isinstance(value, sparse.SparseMatrix):
            make = functools.partial(
                _sparse_matrix, value.pytype, value.rows, value.columns, value.shape
            )
            return Computed(make, [self.template(value.values)])
        return super().template(value)

    def outside(self, value: Any) -> Template:
        self.follower.outside.pin(value)
        self.require_unchanged(value)
        return Known(value)

    def require_unchanged(self, value: Any) -> None:
        """A rule sees outside objects as they were before the call, and with no derivative."""
        inputs, outside = self.follower.inputs, self.follower.outside
        watched = [
            array.real
            for array in inputs.arrays.values()
            if array.tracer.storage.written or array.row in inputs.params
        ]
        for thing in _reachable(value):
            if isinstance(thing, np.ndarray):
                is_active = any(np.shares_memory(thing, array) for array in watched)
            else:
                is_active = isinstance(thing, Tracer) or id(thing) in outside.differentiated
            if is_active:
                raise self.follower.refusal(
                    f"`{self._name}` has a rule, and it or a callable that it is given closes over "
                    "data that is differentiated or overwritten.",
                    "Pass that data as an argument, so that the rule can give its cotangent.",
                )

    def _cell(self, cell: types.CellType) -> Template:
        def fill(new: types.CellType, contents: list[Any]) -> None:
            Slot(Target.CELL, new).put(contents[0])

        return self._filled(cell, types.CellType, fill, [Slot(Target.CELL, cell).get()])


def _sparse_matrix(kind: Any, rows: Any, columns: Any, shape: Any, values: Any) -> Any:
    from scipy.sparse import coo_array

    return kind(coo_array((values, (rows, columns)), shape))


def _reachable(value: Any) -> Iterator[Any]:
    """All that the user's code in `value` can name. Nothing is guarded on the way."""
    seen: dict[int, Any] = {}
    waiting = [value]
    while waiting:
        thing = waiting.pop()
        if id(thing) not in seen:
            seen[id(thing)] = thing
            yield thing
            waiting += _parts(thing)


def _parts(thing: Any) -> list[Any]:
    if (held := held_by(thing)) is None:
        return [member for _, member in members(thing) or ()]
    if not isinstance(thing, types.FunctionType):
        return held
    if not catalog.is_users_code(thing.__code__, thing.__globals__):
        return []
    steps = (step for code in codes_in(thing.__code__) for step in dis.get_instructions(code))
    return held + [thing.__globals__.get(s.argval) for s in steps if s.opname == "LOAD_GLOBAL"]
