"""Finds the loops of a function that has no source."""

import dis
import functools
import sys
from types import CodeType


@functools.lru_cache(maxsize=256)
def loop_lines(code: CodeType) -> tuple[int, ...]:
    """The first line of each loop: where a backward jump starts or ends, whichever is earlier."""
    instructions = list(dis.get_instructions(code))
    lines = {i.offset: i.positions and i.positions.lineno for i in instructions}
    heads: dict[int, int] = {}
    for i in instructions:
        if i.opname == "PUSH_EXC_INFO" and sys.version_info >= (3, 12):
            break  # Handlers come last, and each ends with a jump back that is no loop.
        if "JUMP_BACKWARD" in i.opname and not i.opname.endswith("NO_INTERRUPT"):
            line = min(filter(None, (lines[i.offset], lines[i.argval])), default=0)
            heads[i.argval] = min(line, heads.get(i.argval, line))
    return tuple(sorted(set(heads.values())))
