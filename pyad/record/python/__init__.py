"""Python's builtins and standard functions that the hooks stand in for, beyond the numeric ones."""

from pyad.record import effects
from pyad.record.python import classes, containers, iteration, numbers, objects, strings  # noqa: F401
from pyad.record.python.registry import HANDLERS, METHODS

__all__ = ["HANDLERS", "METHODS"]

HANDLERS[effects.callback] = effects.call_back
