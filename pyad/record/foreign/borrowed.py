"""The arrays in library objects that `f` has made, such as the coefficients of a spline.

`f` gets a tracer that starts as a copy. It may write to that, but the library would not see it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pyad.tracing import Array

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


class _Loan(NamedTuple):
    owner: Any
    real: np.ndarray
    contents: bytes
    tracer: Array


class Borrowed:
    """One tracer for each such array, so that a write shows wherever `f` reads it again."""

    def __init__(self, context: RecordingContext) -> None:
        self._context = context
        self._loans: defaultdict[int, dict[Hashable, _Loan]] = defaultdict(dict)

    def take(self, owner: Any, value: Any) -> Any:
        """What stands for `value`, an attribute of `owner`."""
        context, trace = self._context, self._context.trace
        if type(value) is not np.ndarray or not context.is_traced:
            return context.hooks.result(value)
        place = _place(value)
        for kept in trace.kept.get(id(owner), ()):
            if _place(kept.real) == place:
                return kept.tracer
            if np.may_share_memory(kept.real, value):
                kept.require_current()
        loans, contents = self._loans[id(owner)], value.tobytes()
        regions = context.undo_log.regions_since(owner)
        if place not in loans or loans[place].contents != contents:
            with trace.hoisted(regions[0].depth - 1 if regions else trace.depth):
                if not isinstance(tracer := context.hooks.result(value), Array):
                    return tracer
            loans[place] = _Loan(owner, value, contents, tracer)
        storage = loans[place].tracer.storage
        version = storage.version
        # An owner that seems older than a loop may be a part of what each trip makes afresh.
        trace.assume_invariant(lambda: not regions or storage.version == version)
        return loans[place].tracer

    def require_unwritten(self, owner: Any) -> None:
        """The library is about to compute with `owner`."""
        for kept in self._context.trace.kept.get(id(owner), ()):
            kept.require_current()
        if any(loan.tracer.storage.written for loan in self._loans.get(id(owner), {}).values()):
            raise self._context.refusal(
                f"pyad can't follow a {type(owner).__name__} whose array has been written to.",
                "Make a new one from the changed array.",
            )


def _place(array: np.ndarray) -> Hashable:
    return array.__array_interface__["data"][0], array.shape, array.strides, array.dtype
