"""What a diagnosis finds, and its report."""

import re
import traceback
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Self, TypeAlias

from pyad import polyfills
from pyad.recording.sources import SourceLine
from pyad.support.ownership import is_glue, is_users_code
from pyad.support.report import Place, Report, Table

Kind: TypeAlias = Literal[
    "refused", "unrolled", "recorded again", "runs in Python", "int in wrt", "value", "derivative"
]

_QUOTED_LINE = re.compile(r'\n  File "(.*)", line (\d+).*(\n    .*)?')


class Problem(NamedTuple):
    """One obstacle. Its `message` has the cause and a way out."""

    kind: Kind
    file: str
    line: int
    message: str
    callers: tuple[SourceLine, ...] = ()
    """The calls that lead to the line, outermost first."""

    @property
    def place(self) -> SourceLine:
        return SourceLine(self.file, self.line)


class Diagnosis(Report):
    """The report of `diagnose`. `problems` is in order of execution."""

    problems: list[Problem]

    @classmethod
    def of(
        cls,
        name: str,
        problems: list[Problem],
        notes: Sequence[str],
        functions: Mapping[SourceLine, str],
    ) -> Self:
        """`functions` has the name of the one around each line, if that is known."""
        count = f"{len(problems) or 'no'} problem{'s' * (len(problems) != 1)}"
        rows = [(p.kind, Place(p.file, p.line), _details(p, functions)) for p in problems]
        tables = [Table("In order of execution", ("kind", "place", "cause and way out"), rows)]
        report = cls(f"`{name}`: {count}", tables if rows else [], notes)
        report.problems = problems
        return report


def _details(problem: Problem, functions: Mapping[SourceLine, str]) -> str:
    source = Place(problem.file, problem.line).source
    lines = [f"`{source}`"] * bool(source) + [problem.message]
    for place in (problem.place, *problem.callers[::-1]) if problem.callers else ():
        name = f" in `{functions[place]}`" if place in functions else ""
        lines.append(f"{'at' if place == problem.place else 'from'} {Place(*place)}{name}")
    return "\n".join(lines)


def refusal(error: Exception) -> Problem | None:
    """The problem that an error of pyad's stands for, unless it has no place in the user's code."""
    stack = [
        SourceLine(frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb((error.__cause__ or error).__traceback__)
        if is_users_code(frame.f_code, frame.f_globals)
        and not frame.f_code.co_filename.endswith(".pxi")
        and not is_glue(frame.f_code, frame.f_globals)
        and not frame.f_code.co_filename.startswith(polyfills.FOLDER)
    ]
    if quoted := _QUOTED_LINE.search(str(error)):
        place = SourceLine(quoted[1], int(quoted[2]))
        stack = stack[: len(stack) - stack[::-1].index(place)] if place in stack else [place]
    if not stack:
        return None
    message = _QUOTED_LINE.sub("", str(error), count=1)
    if stack[1:] and "substitute" not in message:
        message += (
            "\nIf you can't edit it, `pyad.substitute` a twin for a function that leads here."
        )
    return Problem("refused", *stack[-1], message, tuple(stack[:-1]))


def last_quoted_line(message: str) -> SourceLine | None:
    """The innermost place that a message of pyad's quotes."""
    found = _QUOTED_LINE.findall(message)
    return SourceLine(found[-1][0], int(found[-1][1])) if found else None
