"""Tracebacks as a plain run would give them: one frame for each call of the user's code."""

import os
from traceback import walk_tb
from types import TracebackType

from pyad.errors import PyadError
from pyad.record.syntax import is_block, is_rewritten


class ShortTraceback:
    """A block whose errors lose pyad's frames, as by `hide_internal_frames`."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            hide_internal_frames(error)


def hide_internal_frames(error: BaseException) -> None:
    """Shorten the traceback of a refusal, or of an error of `f`. A bug in pyad keeps its own.

    Follow this with a bare `raise`, which adds no frame.
    """
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    is_users = bool(frames) and is_rewritten(frames[-1].f_code)
    if is_users or isinstance(error, PyadError | FloatingPointError):
        keep_users_frames(error)


def keep_users_frames(error: BaseException) -> None:
    """Drop pyad's frames from `error` and its causes, unless PYAD_FULL_TRACEBACK is set."""
    if os.environ.get("PYAD_FULL_TRACEBACK", "0") not in ("", "0"):
        return
    pending, seen = [error], set()
    while pending:
        if id(one := pending.pop()) not in seen:
            seen.add(id(one))
            one.__traceback__ = _users_part(one.__traceback__)
            pending += [other for other in (one.__cause__, one.__context__) if other is not None]


def _users_part(entry: TracebackType | None) -> TracebackType | None:
    kept: list[TracebackType] = []
    while entry is not None:
        frame = entry.tb_frame
        if is_block(frame) and kept and kept[-1].tb_frame.f_globals is frame.f_globals:
            # The body of a loop or a branch is a frame of its own, but a line of the function.
            if entry.tb_lineno != kept[-1].tb_lineno:
                kept[-1] = entry
        elif not str(frame.f_globals.get("__name__")).startswith("pyad."):
            kept.append(entry)
        entry = entry.tb_next
    result = None
    for entry in reversed(kept):
        result = TracebackType(result, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return result
