"""Python's builtins and standard functions that the hooks stand in for, beyond the numeric ones."""

from pyad.record.effects import effect_calls
from pyad.record.python.handlers import (
    classes,
    containers,
    copying,
    frames,
    iteration,
    numbers,
    objects,
    strings,
)
from pyad.record.python.handlers.registry import HANDLERS, METHODS

__all__ = ["HANDLERS", "METHODS"]

HANDLERS[effect_calls.callback] = effect_calls.call_back
