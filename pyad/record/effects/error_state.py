"""`np.seterr` and `np.geterr`, which a program needs no call for.

NumPy keeps its error modes in a context variable, and a recording runs in a context of its own. So
they are really set there, as a slot that staged regions log. A guard fixes those that a call starts
with, and an effect leaves those that `f` ends with.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.record.effects import effect_calls
from pyad.record.state.undo_log import Slot
from pyad.recording.reconstruct import Target
from pyad.recording.sources import Accessor, GuardKind

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


class ErrorState:
    """NumPy's floating-point error modes, during one run of the user's function."""

    def __init__(self, context: RecordingContext) -> None:
        self._context = context
        self._initial, self._is_used = _modes(), False
        self._slot = Slot(Target.ATTRIBUTE, self, "error modes")

    def call(self, function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
        """`np.seterr(...)` or `np.geterr()`."""
        context, external = self._context, self._context.external
        if not self._is_used:
            self._is_used = True
            source = external.source(Accessor.CALL, external.source_of(np), _modes, "np.geterr()")
            external.sources.guard(source, GuardKind.EQUAL, self._initial)
            context.read_set.passed_on.add(source)
        before = _modes()
        result = function(*args, **kwargs)
        after = _modes()
        self._slot.put(before)
        context.store(self._slot, after)
        return context.undo_log.born(result)

    def before_errstate(self) -> None:
        """A block is about to change the modes, and the open regions must know what they were."""
        self._context.undo_log.store(self._slot, _modes())

    def finish(self) -> None:
        if self._is_used and _modes() != self._initial:
            effect_calls.observe(self._context, np.seterr, (), {**np.geterr()})


def _modes(_: object = None) -> str:
    """As text, of which each value is one object: a slot's values are compared by identity."""
    return sys.intern(" ".join(map(str, np.geterr().values())))


def _set_modes(_: object, modes: str) -> None:
    np.seterr(**dict(zip(np.geterr(), modes.split(), strict=True)))  # type: ignore[arg-type]


setattr(ErrorState, "error modes", property(_modes, _set_modes))
