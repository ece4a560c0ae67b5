"""From a code object to one whose every step goes through the recorder's hooks.

`source` finds the definition, `scopes` and `liveness` study its names, and `expressions` and
`statements` rewrite it. Nothing here knows about tracers.
"""

from pyad.record.syntax.compiler import ORIGINS, Rewritten, is_rewritten, rewritten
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
    "is_rewritten",
    "rewritten",
]
