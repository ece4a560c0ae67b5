"""What stands for an `MPI.Request` while recording."""

from collections.abc import Callable
from typing import Any

from mpi4py import MPI

from pyad.errors import UnsupportedError
from pyad.record.state.context import RecordingContext
from pyad.record.state.stand_ins import Future, is_done


class Request(Future):
    """A traced request. `finish` completes a receive; a send needs none, being copied at once."""

    def __init__(self, context: RecordingContext, finish: Callable[[], Any] | None = None) -> None:
        self._context = context
        self._finish = finish
        context.undo_log.born(self)

    def wait(self, status: object = None) -> Any:
        refuse_status(self._context, status)
        if self._finish is None:
            return None
        self._context.abort_staging("it waits for a request that was made before it", self)
        finish, self._finish = self._finish, None
        return finish()

    def Wait(self, status: object = None) -> bool:
        self.wait(status)
        return True

    def left_behind(self) -> Any:
        if self:
            cause = "pyad can't follow a pending request out of the function."
            raise self._context.refusal(cause, "Wait for it inside the function.")
        return MPI.REQUEST_NULL

    def __bool__(self) -> bool:
        return self._finish is not None

    def __eq__(self, other: object) -> bool:
        return other is self or (not self and (is_done(other) or other is self.left_behind()))

    __hash__ = object.__hash__

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(MPI.Request, name):
            raise unsupported_call(self._context, name)
        raise AttributeError(name)


def unsupported_call(context: RecordingContext, name: str) -> UnsupportedError:
    """The error for one of MPI's calls."""
    return context.refusal(
        f"pyad can't follow MPI's `{name}`.",
        "Write it with the calls that docs/mpi.md lists, or move it out of the function.",
    )


def refuse_status(context: RecordingContext, status: object) -> None:
    """Raise unless `status` is None."""
    if status is not None:
        cause = "pyad can't follow an MPI.Status."
        raise context.refusal(cause, "Name the source, or send what you need in the message.")
