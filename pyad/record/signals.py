"""The exceptions by which the recorder unwinds the user's code. None reaches the user."""

from pyad._core import InternalError
from pyad.errors import PyadError
from pyad.tracing import CheckFailed, Demand


class Restart(BaseException):
    """Something has been learned that changes the recording from its start."""


class Postponed(BaseException):
    """`f` needs the result of an effect, and preparing runs none."""


class DeadArm(BaseException):
    """The arm of a staged branch is about to raise."""


SIGNALS = (CheckFailed, Demand, Restart, Postponed, DeadArm)

UNCATCHABLE = (*SIGNALS, PyadError, InternalError, KeyboardInterrupt, MemoryError)
"""What the user's handlers must not swallow, or every later call would take the handler's path."""
