"""Which loops and branches may be staged, and why the others were not."""

from collections import Counter
from collections.abc import Hashable
from types import GeneratorType
from typing import TYPE_CHECKING, Any

from pyad.record.state.undo_log import Region
from pyad.record.syntax import Site
from pyad.recording.recording import CheckSite, SpeculationLog
from pyad.recording.sources import SourceLine

if TYPE_CHECKING:
    from pyad.record.control_flow.appends import AppendBuffer
    from pyad.record.control_flow.generators import Consumer

# What a site does after so many restarts.
SELECT_ARRAYS, PEEL_FIRST, GIVE_UP = 1, 2, 3


class Staging:
    """The staging decisions of one run. What must outlast a restart is in the speculation log."""

    def __init__(self, speculation: SpeculationLog, regions: list[Region]) -> None:
        self._speculation, self._regions = speculation, regions
        self.verdicts: dict[Site, str] = {}
        """The sites that could not be staged, and why."""
        self.unrolled: dict[SourceLine, str] = {}
        self.unrolled_trips: Counter[SourceLine] = Counter()
        self.serial: dict[SourceLine, str] = {}
        """What runs member by member, under `vmap`."""
        self.unstaged_trips: dict[SourceLine, int] = {}
        self.refused_arms: dict[CheckSite, str] = {}
        """By the check that stands for it, why an arm inside a staged region can't be followed."""
        self.has_fixed_trips = True
        """Whether each staged loop has a constant count."""
        self.loops_seen = 0
        self.append_buffers: dict[int, AppendBuffer] = {}
        """By the id of a list, the items that staged regions have appended to it."""
        self.consumers: dict[GeneratorType[Any, Any, Any], Consumer] = {}
        """By each generator that is running the body of a loop, that loop."""
        self.starting: Consumer | None = None
        """The loop that is starting its generator at this very moment."""

    def can_stage(self, site: Site) -> bool:
        """Whether staging `site` is worth an attempt."""
        if self.level(site) >= GIVE_UP:
            self.verdicts.setdefault(site, self._speculation.reasons[site])
        elif not self._speculation.stages:
            self.verdicts.setdefault(site, "staging changed what the function does")
        # A recursion that ends on data would never end with both arms taken.
        return site not in self.verdicts and site not in [r.site for r in self._regions]

    def why_not(self, site: Site) -> str:
        """Why `site` can't be staged."""
        return self.verdicts.get(site, "it is inside a recursion")

    def level(self, site: Hashable) -> int:
        """The number of restarts at `site`."""
        return self._speculation.restarts.get(site, 0)

    def count_restart(self, site: Site, reason: str, is_final: bool) -> int:
        """Note that staging `site` has proved unsound. Gives how often it now has."""
        level = self.level(site) + 1
        self._speculation.restarts[site] = max(level, GIVE_UP) if is_final else level
        self._speculation.reasons[site] = reason
        return level
