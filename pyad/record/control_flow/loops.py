"""`for` and `while`: staged if they can be, else after a trip or two, else unrolled."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from pyad import _core
from pyad.record.control_flow.branches import unless_jumped
from pyad.record.control_flow.dynamic_index import SHORT
from pyad.record.control_flow.generators import Consumer
from pyad.record.control_flow.iterables import StagedIterator, Steps, combination, steps_of
from pyad.record.control_flow.loop_fixpoint import Outcome, StagedLoop
from pyad.record.control_flow.variables import Jump, cells_of, options_of, replacing
from pyad.record.state.context import RecordingContext
from pyad.record.state.staging import PEEL_FIRST
from pyad.record.syntax import BREAK, CONTINUE, FINISH, JUMP, NO_JUMP, Site
from pyad.support.ownership import is_science_file
from pyad.tracing import Scalar, concrete
from pyad.tracing.elements import op, real

_MOST_PEELS = 2
_SAMPLE = 256  # trips that are unrolled before their size is extrapolated


class Loop:
    """One execution of a loop statement. Running it gives the condition for its `else`."""

    def __init__(self, context: RecordingContext, site: Site, *blocks: Callable[..., Any]) -> None:
        self.context = context
        self.site = site
        self.is_librarys = is_science_file(site.place.file)
        self.place = context.place if self.is_librarys else site.place
        self.cells = cells_of(site, *blocks)
        self.cell = self.cells[JUMP]
        self.done = 0
        """The trips that have been unrolled."""
        self.iterators: list[StagedIterator] = []
        """The iterator that it runs over, then those that this draws on."""
        if context.observer:
            context.observer.start_loop(context, site)

    def over(self, iterable: object, body: Callable[[Any], None]) -> Any:
        """Run a `for` loop."""
        context, site = self.context, self.site

        def trip(item: object) -> None:
            body(item)
            self._continue()

        steps = steps_of(iterable)
        if steps and steps.feed and not self._may_be_fed(steps.feed.generator):
            steps = None
        is_brief = steps is None or (type(steps.count) is int and steps.count <= SHORT)
        if self.is_librarys and is_brief:  # over axes or arguments, as a part of one operation
            self._unroll(context.hooks.iterate(iterable), trip, may_branch=False)
            return self._finish()
        if steps is None:
            kind = (
                "an iterator" if isinstance(iterable, Iterator) else f"a {type(iterable).__name__}"
            )
            reason = context.staging.verdicts.get(site)
            context.staging.unrolled.setdefault(
                self.place, reason or f"it runs over {kind}, not a range or an array"
            )
            is_short = isinstance(iterable, tuple | list) and len(iterable) <= SHORT
            self._unroll(context.hooks.iterate(iterable), trip, may_branch=is_short)
            return self._finish()
        self.iterators = iterable.family() if type(iterable) is StagedIterator else []
        for iterator in self.iterators:
            context.abort_staging(
                "it takes items from an iterator that was made before it", iterator
            )
            iterator.staged_by = site
        if not steps.feed:
            self._step_through(steps, trip)
        elif steps.count != 0 if type(steps.count) is int else self._goes_round(steps.count):
            context.trace.at(*self.place)
            self._consume(Consumer(context, site, self.cells, steps, trip))
        return self._finish()

    def while_(self, test: Callable[[], Any], body: Callable[[], None]) -> Any:
        """Run a `while` loop."""

        def retest() -> None:
            condition = test()
            if isinstance(condition, Scalar):
                codes = [_core.constant(jump, "int64") for jump in (NO_JUMP, FINISH)]
                code = op("select", real(condition.expr), *codes)
                self.cell.cell_contents = Jump(frozenset([NO_JUMP, FINISH]), code)
            elif not condition:
                self.cell.cell_contents = FINISH

        def trip(_: object) -> None:
            body()
            self._continue()
            unless_jumped(self.context, self.site.between_trips, self.cells, retest)

        retest()
        self._step_through(Steps(None, lambda k: None), trip)
        return self._finish(is_while=True)

    def _consume(self, consumer: Consumer) -> None:
        """A `zip` may read an item before the generator goes on, and here it is read after."""
        writes = [iterator.writes() for iterator in self.iterators]
        consumer.run()
        if writes != [iterator.writes() for iterator in self.iterators]:
            consumer.refuse("it writes to an array that it zips with a generator")

    def _may_be_fed(self, generator: Any) -> bool:
        """A generator that recurses on data would never end with both arms taken."""
        staging = self.context.staging
        is_recursion = any(c.site.place == self.site.place for c in staging.consumers.values())
        is_ours = generator not in self.context.external and not self.is_librarys
        return is_ours and not is_recursion and staging.can_stage(self.site)

    def _step_through(self, steps: Steps, trip: Callable[[Any], None]) -> None:
        context, site = self.context, self.site
        peels = 0
        outcome = Outcome.PEEL if context.staging.level(site) == PEEL_FIRST else None
        if site.is_recursion:  # Until it ends on data, it may well be working out a shape.
            outcome = Outcome.BOOKKEEPING
        while NO_JUMP in options_of(self.cell.cell_contents):
            context.trace.at(*self.place)
            left = None if steps.count is None else combination(steps.count, (-1, self.done))
            if type(left) is int and left <= 1:
                outcome = Outcome.UNROLL
            elif outcome is None or (outcome is Outcome.BOOKKEEPING and self.done >= SHORT):
                outcome = self._stage(steps, left, trip, may_peel=peels < _MOST_PEELS)
            if outcome is Outcome.STAGED:
                context.staging.loops_seen += 1
                context.staging.has_fixed_trips &= type(left) is int
                context.staging.unstaged_trips[self.place] = self.done
                context.guesses.verify()
                return
            if outcome is Outcome.UNROLL:
                try:
                    self._unroll_rest(steps, left, trip)
                except Exception:  # Staging was not at fault, and may work from another state.
                    context.staging.verdicts.pop(site, None)
                    context.staging.unrolled.pop(self.place, None)
                    raise
                return
            if not self._goes_round(left):
                return
            with context.guesses.peeling():
                trip(steps.item(self.done))
            self.done += 1
            if outcome is Outcome.PEEL or isinstance(self.cell.cell_contents, Jump):
                outcome, peels = None, peels + 1

    def _stage(
        self, steps: Steps, left: Any, trip: Callable[[Any], None], *, may_peel: bool
    ) -> Outcome:
        if not self.context.staging.can_stage(self.site):
            return Outcome.UNROLL
        is_short = self.done == 0 and (left is None or (type(left) is int and left <= SHORT))
        return StagedLoop(
            self.context,
            self.site,
            self.cells,
            left,
            lambda k: trip(steps.item(combination(self.done, (1, k)))),
            peeled=self.done,
            may_peel=may_peel,
            is_short=is_short,
        ).stage()

    def _goes_round(self, left: object) -> bool:
        """Assume that there is another trip, unless it is known that there is none."""
        trace, jump, cause = self.context.trace, self.cell.cell_contents, "a loop goes round"
        if isinstance(jump, Jump):
            if not trace.assume(op("equal", jump.code, NO_JUMP), cause):
                self.cell.cell_contents = jump.among(jump.options - {NO_JUMP})
                return False
            self.cell.cell_contents = NO_JUMP
        return not isinstance(left, Scalar) or trace.assume(
            op("greater", real(left.expr), 0), cause
        )

    def _unroll_rest(self, steps: Steps, left: object, trip: Callable[[Any], None]) -> None:
        context, site = self.context, self.site
        reason = context.staging.why_not(site)
        if type(left) is not int or left > 1:
            context.staging.unrolled.setdefault(self.place, reason)
        if self.iterators and not (self.done and type(left) is int and left <= 1):
            if self.done:
                context.restart_with(site, reason, final=True)
            # The iterator really advances, for other code may go on from where the loop stops.
            for iterator in self.iterators:
                iterator.staged_by = None
            self._unroll(self.iterators[0], trip, may_branch=type(left) is int and left <= SHORT)
            return
        count = concrete(left, f"the loop at {self.place} is unrolled, as {reason}")
        indices = (
            itertools.count(self.done) if count is None else range(self.done, self.done + count)
        )
        is_short = count is not None and count <= SHORT
        self._unroll(map(steps.item, indices), trip, may_branch=is_short, count=count)

    def _unroll(
        self,
        items: Iterable[Any],
        trip: Callable[[Any], None],
        *,
        may_branch: bool,
        count: int | None = None,
    ) -> None:
        """With `may_branch`, a jump on data inside a region puts the later trips under branches."""
        context, site = self.context, self.site
        may_branch = may_branch and bool(context.regions)
        context.staging.loops_seen += 1
        budget = context.budget
        budget.unrolling.append(site)
        try:
            start = budget.size
            if not self._goes_on(may_branch):
                return
            for k, item in enumerate(items):
                context.staging.unrolled_trips[self.place] += 1
                is_sample = k == _SAMPLE and count is not None and not site.jumps
                budget.step((budget.size - start) * (count - k) // k if is_sample else 0)  # type: ignore[operator]
                unless_jumped(context, site.between_trips, self.cells, partial(trip, item))
                if not self._goes_on(may_branch):
                    return
                budget.end_trip()
        finally:
            budget.unrolling.pop()

    def _goes_on(self, may_branch: bool) -> bool:
        jump = self.cell.cell_contents
        if isinstance(jump, Jump) and NO_JUMP in jump.options and not may_branch:
            self.context.trace.at(*self.place)
            cause = f"the unrolled loop at {self.place} ends on data"
            goes_on = concrete(jump.test(NO_JUMP), cause)
            self.cell.cell_contents = NO_JUMP if goes_on else jump.among(jump.options - {NO_JUMP})
        return NO_JUMP in options_of(self.cell.cell_contents)

    def _continue(self) -> None:
        self.cell.cell_contents = replacing(self.cell.cell_contents, CONTINUE, NO_JUMP)

    def _finish(self, *, is_while: bool = False) -> Any:
        if observer := self.context.observer:
            is_open = is_while or self.site.jumps
            observer.end_loop(self.context, self.site, self.cells, is_open=is_open)
        jump = replacing(self.cell.cell_contents, FINISH, NO_JUMP)
        self.cell.cell_contents = replacing(jump, BREAK, NO_JUMP)
        if isinstance(jump, Jump) and NO_JUMP in jump.options:
            return jump.test(NO_JUMP)
        return jump == NO_JUMP
