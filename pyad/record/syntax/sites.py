"""What rewritten code tells the hooks about a branch or a loop."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from pyad.recording.sources import SourceLine

# `break`, `continue` and `return` store one of these in the variable JUMP, and what follows them
# runs only while it holds NO_JUMP. FINISH is the failed test of a `while`.
NO_JUMP, CONTINUE, BREAK, RETURN, FINISH = range(5)

# The variables that rewriting adds. No Python source can spell them.
JUMP = ".jump"
VALUE = ".value"
HOOKS = ".hooks"
SITES = ".sites"
GLOBALS = ".globals"
CONSUMER = ".consumer"  # In a generator, the loop whose body each `yield` runs.
STOP = ".stop"  # The jump that has ended that loop.
TAKEN = ".taken"  # Its trips so far.
LENT = "^"  # What follows the name of one of its variables, among those of the generator.


@dataclass(frozen=True, eq=False)
class Site:
    """A place where control flow may depend on data."""

    place: SourceLine
    assigned: tuple[str, ...] = ()
    """The function's own variables that it may bind."""
    live: Mapping[int, frozenset[str]] = field(default_factory=dict)
    """The variables that may be read later, by the jump with which control leaves its blocks."""
    live_at_head: frozenset[str] = frozenset()
    """For a loop, those that a trip may read before it binds them."""
    jumps: bool = False
    """Whether its blocks use the variable JUMP."""
    is_recursion: bool = False
    """Whether it is the loop that a tail recursion has become."""

    @cached_property
    def between_trips(self) -> "Site":
        """For a loop, the site of the branch on whether it goes on."""
        return replace(self)

    def feeding(self, loop: "Site") -> "Site":
        """This site of a generator, when its `yield` runs the body of `loop`."""
        if self not in loop._feeders:
            names = loop.live_at_head.union(*loop.live.values(), [STOP, TAKEN])
            lent = {name + LENT for name in names}
            loop._feeders[self] = replace(
                self,
                live={jump: own | lent for jump, own in self.live.items()},
                live_at_head=self.live_at_head | lent,
            )
        return loop._feeders[self]

    @cached_property
    def _feeders(self) -> "dict[Site, Site]":
        return {}
