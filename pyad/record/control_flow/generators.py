"""A `for` loop over a generator, turned inside out: each `yield` runs the loop's body.

The generator's own loops and branches are then staged as any others are. Those around a `yield`
also carry the variables of the loop that consumes it.
"""

from collections.abc import Callable
from functools import partial
from types import CellType
from typing import Any, NoReturn

from pyad import _core
from pyad.record.control_flow.branches import unless_jumped
from pyad.record.control_flow.iterables import Steps, combination
from pyad.record.control_flow.variables import Jump, code_of, jump_among, options_of, replacing
from pyad.record.state.context import RecordingContext
from pyad.record.syntax import FINISH, JUMP, NO_JUMP, Site
from pyad.record.syntax.sites import LENT, STOP, TAKEN
from pyad.tracing import Scalar
from pyad.tracing.elements import op, real


class Consumer:
    """A loop's body, as the generator that feeds it sees it. `cells` are the loop's variables."""

    def __init__(
        self,
        context: RecordingContext,
        site: Site,
        cells: dict[str, CellType],
        steps: Steps,
        trip: Callable[[Any], None],
    ) -> None:
        assert steps.feed
        self.context, self.site, self.feed = context, site, steps.feed
        self._cells, self._steps, self._trip = cells, steps, trip
        self._jump, self._stop, self._taken = cells[JUMP], CellType(NO_JUMP), CellType(0)
        self._jumps = {NO_JUMP}
        lent = cells | {STOP: self._stop, TAKEN: self._taken}
        self.cells = {name + LENT: cell for name, cell in lent.items() if name != JUMP}
        """What the generator's sites carry besides their own variables."""

    def run(self) -> None:
        """Run the whole loop, and leave in JUMP how it has ended."""
        staging, generator = self.context.staging, self.feed.generator
        self.context.abort_staging(
            "it takes items from an iterator that was made before it", generator
        )
        staging.consumers[generator] = staging.starting = self
        try:
            next(generator)
        finally:
            del staging.consumers[generator]
        stop = self._stop.cell_contents
        self._jump.cell_contents = (
            jump_among(self._jumps, real(stop.expr)) if isinstance(stop, Scalar) else stop
        )

    def take(self, item: object) -> Any:
        """Run one trip. Gives whether the loop is over."""
        steps, k = self._steps, self._taken.cell_contents
        self.feed.item = item
        self._jump.cell_contents = NO_JUMP
        if steps.late_count is not None:
            self._finish_if(k >= steps.late_count)
        try:
            trip = partial(self._trip_at, k)
            unless_jumped(self.context, self.site.between_trips, self._cells, trip)
        except StopIteration:  # The generator's frame would turn it into a RuntimeError.
            self.refuse("its body raises StopIteration")
        self._taken.cell_contents = combination(1, (1, k))
        if steps.count is not None:
            self._finish_if(self._taken.cell_contents >= steps.count)
        jump = self._jump.cell_contents
        self._jumps |= options_of(jump)
        is_known = not isinstance(jump, Jump)
        stop = jump if is_known else Scalar.fixed(self.context.trace, jump.code, int)
        self._stop.cell_contents = stop
        return NO_JUMP not in options_of(jump) or stop != NO_JUMP

    def refuse(self, reason: str) -> NoReturn:
        """Record again, and pull the items one by one."""
        self.context.restart_with(self.site, reason, final=True)

    def _trip_at(self, k: Any) -> None:
        self._trip(self._steps.item(k))

    def _finish_if(self, is_over: Any) -> None:
        jump = self._jump.cell_contents
        finished = replacing(jump, NO_JUMP, FINISH)
        if isinstance(is_over, Scalar):
            code = _select(real(is_over.expr), finished, jump)
            options = options_of(jump) | options_of(finished)
            self._jump.cell_contents = jump_among(options, self.context.trace.value(code))
        elif is_over:
            self._jump.cell_contents = finished


def _select(condition: _core.Expr, then: Jump | int, otherwise: Jump | int) -> _core.Expr:
    return op("select", condition, code_of(then), code_of(otherwise))
