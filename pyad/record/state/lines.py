"""Which line of the user's code is running."""

from bisect import bisect_right
from types import CodeType, FrameType
from typing import NamedTuple

from pyad import polyfills
from pyad.record.syntax import is_block, is_rewritten
from pyad.recording.sources import SourceLine
from pyad.support.ownership import is_science_file


def is_users_frame(code: CodeType) -> bool:
    """What a polyfill or a library's source does is put down to the user's line that calls it."""
    file = code.co_filename
    return is_rewritten(code) and not (file.startswith(polyfills.FOLDER) or is_science_file(file))


def callers_of(frame: FrameType | None) -> tuple[SourceLine, ...]:
    """The user's calls that have led to the innermost of their functions, outermost first."""
    calls, is_new_function = [], True
    while frame is not None:
        if is_users_frame(frame.f_code):
            if is_new_function:
                calls.append(SourceLine(frame.f_code.co_filename, frame.f_lineno))
            is_new_function = not is_block(frame)
        frame = frame.f_back
    return tuple(calls[:0:-1])


class _LineTable(NamedTuple):
    """The offset at which each run of instructions ends, and its line."""

    ends: tuple[int, ...]
    lines: tuple[int, ...]


class LineFinder:
    """A cache of line tables. `f_lineno` decodes one from its start, which is slow in long code."""

    def __init__(self, unhooked: set[CodeType]) -> None:
        self._unhooked = unhooked
        # By id, for code is hashed by all its contents. Code that isn't the user's has None.
        self._tables: dict[int, _LineTable | None] = {}
        self._kept_alive: list[CodeType] = []

    def innermost(self, frame: FrameType | None) -> tuple[str, int] | None:
        """The file and line of the first of the user's frames, from `frame` outwards."""
        tables = self._tables
        while frame is not None:
            code = frame.f_code
            table = tables[id(code)] if id(code) in tables else self._add(code)
            if table is not None:
                return code.co_filename, table.lines[bisect_right(table.ends, frame.f_lasti)]
            if self._unhooked and code in self._unhooked:
                return code.co_filename, frame.f_lineno
            frame = frame.f_back
        return None

    def _add(self, code: CodeType) -> _LineTable | None:
        table = None
        if is_users_frame(code):
            _, ends, lines = zip(*code.co_lines(), strict=True)
            table = _LineTable(ends, lines)
        self._kept_alive.append(code)
        self._tables[id(code)] = table
        return table
