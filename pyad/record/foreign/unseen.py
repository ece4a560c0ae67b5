"""Untraced code sees external objects as they were before the call, with no derivative."""

from __future__ import annotations

import types
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.record.foreign.reachability import Reach
from pyad.record.state.external import Change
from pyad.recording.reconstruct import Target
from pyad.tracing import Tracer

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


def require_unchanged(
    context: RecordingContext, roots: Iterable[Any], cause: str, way_out: str
) -> None:
    """Refuse, if that could show in what `roots` hold or name, now or on a later trip of a loop."""
    reach = Reach(*roots, whole_objects=True)
    if _sees_changes(context, reach):
        raise context.refusal(cause, way_out)
    context.trace.assume_invariant(lambda: not _sees_changes(context, reach))


def require_current(context: RecordingContext, owner: Any) -> None:
    """A library is about to compute with one of its own objects, which is from outside."""
    if context.is_traced:
        require_unchanged(
            context,
            [owner],
            f"pyad can't follow a {type(owner).__name__} that holds data which is differentiated "
            "or overwritten.",
            "Make it inside the function, or compute with that data itself.",
        )


def _sees_changes(context: RecordingContext, reach: Reach) -> bool:
    """Whether anything within reach is differentiated, or is no longer as the call found it."""
    inputs, external = context.inputs, context.external
    watched = [
        array.real
        for array in inputs.arrays.values()
        if array.tracer.storage.written or array.row in inputs.params
    ]
    for thing in reach.things.values():
        if isinstance(thing, np.ndarray):
            if any(np.shares_memory(thing, array) for array in watched):
                return True
        elif isinstance(thing, Tracer) or id(thing) in external.differentiated:
            return True
    if not reach.things.keys().isdisjoint([*external.appended, *context.append_buffers]):
        return True
    return any(_is_within(reach, change) for change in external.changes())


def _is_within(reach: Reach, change: Change) -> bool:
    owner, target, key, _ = change
    if target is Target.CELL:
        functions = (f for f in reach.things.values() if type(f) is types.FunctionType)
        cells = (cell for function in functions for cell in function.__closure__ or ())
        return any(cell is owner.__closure__[key] for cell in cells)
    if id(owner) in reach.namespaces:
        return key is None or key in reach.names
    return id(owner) in reach.things
