"""Tells apart the statements that one line emits when it is reached through different calls."""

import re
from dataclasses import dataclass, field

from pyad.recording.sources import SourceLine

_NUMBERED = re.compile(r"(.*) \(call path (\d+)\)", re.DOTALL)


@dataclass
class CallPaths:
    """For each line, the chains of calls that have led to it, outermost first.

    A statement in the IR has only a file and a line. So from a line's second chain on, the name
    of the file has the chain's number added. `unnumbered` takes that off again.
    """

    _numbers: dict[SourceLine, dict[tuple[SourceLine, ...], int]] = field(default_factory=dict)

    def numbered(self, place: SourceLine, callers: tuple[SourceLine, ...]) -> str:
        """The file name for a statement of `place`, which `callers` have led to."""
        known = self._numbers.setdefault(place, {})
        number = known.setdefault(callers, len(known))
        return f"{place.file} (call path {number})" if number else place.file

    def callers(self, file: str, line: int) -> tuple[SourceLine, ...]:
        """The chain of a statement in the IR."""
        match, known = _NUMBERED.fullmatch(file), self._numbers.get(unnumbered(file, line))
        return list(known)[int(match[2]) if match else 0] if known else ()


def unnumbered(file: str, line: int) -> SourceLine:
    """The user's line, for that of a statement in the IR."""
    match = _NUMBERED.fullmatch(file)
    return SourceLine(match[1] if match else file, line)
