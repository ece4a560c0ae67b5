"""Staged loops over the elements of an array, where the loop is Numba's and not the user's."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from pyad.record.syntax import Site
from pyad.recording.sources import SourceLine

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


def for_each_index(
    context: RecordingContext, shape: Sequence[Any], body: Callable[[tuple[Any, ...]], None]
) -> None:
    """Call `body` with each index of an array of that shape, in C's order."""
    context.locate()
    place = context.place

    def loop(*index: Any) -> None:
        if len(index) == len(shape):
            return body(index)
        steps = context.hooks.call(range)(shape[len(index)])
        if context.is_traced:
            context.hooks.for_loop(_site(place, len(index)), steps, functools.partial(loop, *index))
        else:
            for k in steps:
                loop(*index, k)
        return None

    loop()


@functools.cache
def _site(place: SourceLine, axis: int) -> Site:
    """The speculation log is kept by site, so each attempt must find the same one."""
    return Site(place)
