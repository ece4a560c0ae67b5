"""Library objects that keep an array which they are given, as an interpolator keeps its table.

They get a real copy, and so would miss a later write to the tracer.
"""

import gc
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pyad.tracing.arrays import Array, version_of
from pyad.tracing.elements import axes
from pyad.tracing.trace import current, unsupported

_DEEPEST, _WIDEST = 8, 5000
_SHARED_BY_ALL = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType)


class Kept(NamedTuple):
    """`owner` holds `real`, which is `tracer` as of that `version` of its storage."""

    owner: Any
    real: np.ndarray
    tracer: Array
    version: int

    def require_current(self) -> None:
        """The owner is about to be used."""
        tracer, version = self.tracer, self.version
        tracer.element(axes(len(tracer.dims)))  # a write under another name shows at a read
        if version_of(tracer) != version:
            raise unsupported(
                f"a {type(self.owner).__name__} whose array has been written to",
                "Make a new one from the changed array.",
            )
        tracer.owner.assume_invariant(lambda: version_of(tracer) == version)


def note_kept(results: Iterable[Any], given: Iterable[tuple[Any, Any]]) -> None:
    """Look in the results of a call for the real arrays that it was `given` in place of tracers."""
    copies = [(tracer, real) for tracer, real in given if isinstance(tracer, Array)]
    for owner in results if copies else ():
        held = [] if type(owner) is np.ndarray else list(arrays_in(owner))
        for tracer, real in copies:
            if any(np.may_share_memory(real, array) for array in held):
                keep(owner, real, tracer)


def keep(owner: Any, real: np.ndarray, tracer: Any) -> None:
    """Note that `owner` holds `real`, which has the present contents of `tracer`."""
    if isinstance(tracer, Array):
        kept = Kept(owner, real, tracer, version_of(tracer))
        current().kept.setdefault(id(owner), []).append(kept)


def arrays_in(owner: Any) -> Iterator[np.ndarray]:
    """The arrays among its parts."""
    return (part for part in parts_of(owner) if isinstance(part, np.ndarray))


def parts_of(owner: Any) -> Iterator[Any]:
    """A library's object and what it holds, short of classes, functions and deep levels."""
    level: list[Any] = [owner]
    seen: set[int] = set()
    for _ in range(_DEEPEST):
        fresh = {id(x): x for x in level if id(x) not in seen}
        seen.update(fresh)
        yield from fresh.values()
        level = [part for x in fresh.values() for part in _referents(x)][:_WIDEST]


def _referents(thing: Any) -> list[Any]:
    if type(thing) is np.ndarray and thing.dtype == object:
        return list(thing.flat[:_WIDEST])
    return [] if isinstance(thing, _SHARED_BY_ALL) else gc.get_referents(thing)
