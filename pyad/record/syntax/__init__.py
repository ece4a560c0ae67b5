"""From a code object to one whose every step goes through the recorder's hooks.

    y = a.b + c  # becomes, in effect, `y = hooks.binary("add", hooks.attribute(a, "b"), c)`

Reading order: `source` finds the definition, `desugar`, `as_loops` and `frames` simplify it,
`scopes` and `liveness` study its names for `sites`, `expressions` and `statements` rewrite it, and
`compiler` compiles it. Nothing here knows about tracers.
"""

from pyad.record.syntax.compiler import (
    ORIGINS,
    Rewritten,
    is_block,
    is_rewritten,
    rewritten,
    users_frames,
)
from pyad.record.syntax.sites import BREAK, CONTINUE, FINISH, JUMP, NO_JUMP, RETURN, VALUE, Site

__all__ = [
    "BREAK",
    "CONTINUE",
    "FINISH",
    "JUMP",
    "NO_JUMP",
    "ORIGINS",
    "RETURN",
    "VALUE",
    "Rewritten",
    "Site",
    "is_block",
    "is_rewritten",
    "rewritten",
    "users_frames",
]
