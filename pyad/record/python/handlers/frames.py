"""The stack as the user's code would see it, which has none of pyad's frames or of its blocks."""

from __future__ import annotations

import inspect
import itertools
import sys
from types import FrameType
from typing import TYPE_CHECKING

from pyad.record.python.handlers.registry import handles
from pyad.record.syntax import users_frames

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


@handles(sys._getframe, inspect.currentframe)
def _frame(context: RecordingContext, depth: int = 0) -> FrameType:
    for frame in itertools.islice(users_frames(sys._getframe()), depth, None):
        return frame
    raise ValueError("call stack is not deep enough")


@handles(inspect.stack)
def _stack(recording: RecordingContext, /, context: int = 1) -> list[inspect.FrameInfo]:
    frames = users_frames(sys._getframe())
    found = [inspect.FrameInfo(frame, *inspect.getframeinfo(frame, context)) for frame in frames]
    return recording.undo_log.born(found)
