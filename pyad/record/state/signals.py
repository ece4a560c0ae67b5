"""The exceptions by which the recorder unwinds the user's code. None reaches the user."""

import dis
import os
import traceback

from pyad._core import InternalError
from pyad.errors import PyadError
from pyad.tracing import CheckFailed, NeedsConcrete


class Restart(BaseException):
    """A signal to record again from the start, with what the speculation log has gained."""


class Postponed(BaseException):
    """A signal to leave recording to the first call: `f` needs the result of an effect."""


class DeadArm(BaseException):
    """A signal that the arm of a staged branch is about to raise."""


SIGNALS = (CheckFailed, NeedsConcrete, Restart, Postponed, DeadArm)

UNCATCHABLE = (*SIGNALS, PyadError, InternalError, KeyboardInterrupt, MemoryError)
"""What the user's handlers must not swallow, or every later call would take the handler's path."""

_RUN_USERS_OPERATIONS = (
    "pyad.record.hooks",
    "pyad.record.python.attributes",
    "pyad.record.python.handlers",
    "pyad.record.python.items",
    "pyad.record.python.library_calls",
    "pyad.record.python.operators",
    "pyad.polyfills",
)


def raise_if_bug(error: Exception) -> None:
    """With PYAD_RAISE_BUGS set, refuse to work round an exception that pyad didn't mean to raise.

    An exception in a staged region unrolls a loop or guards a branch. That is right for the user's
    own, and for those that pyad raises as NumPy or Python would. It would hide any other.
    """
    if not os.environ.get("PYAD_RAISE_BUGS") or isinstance(error, PyadError | RecursionError):
        return
    *_, (frame, _line) = traceback.walk_tb(error.__traceback__)
    module = str(frame.f_globals.get("__name__"))
    is_meant = dis.opname[frame.f_code.co_code[frame.f_lasti]] in ("RAISE_VARARGS", "RERAISE")
    is_meant = is_meant or module.startswith(_RUN_USERS_OPERATIONS)
    if module.startswith("pyad.") and (isinstance(error, AssertionError) or not is_meant):
        raise InternalError(f"this is a bug in pyad: staging raised {error!r}") from error
