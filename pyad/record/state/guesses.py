"""Guesses: what Python needs to know inside a long loop is taken to be the same on every trip.

    for t in times:
        if height < 0:  # can't be staged, so it becomes `check(not height < 0)`
            craft.trouble = "it has crashed"

The program checks a guess each time that it comes to it, so a wrong one never gives a wrong answer.
The recorder runs the loop once to find that out early. It then guesses with more care, or unrolls.
"""

from __future__ import annotations

import sys
import traceback
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pyad._core import Expr
from pyad.record.state.undo_log import Region
from pyad.record.syntax import Site, is_rewritten
from pyad.recording.recording import CheckSite, SpeculationLog
from pyad.tracing import Cause, Scalar, Trace
from pyad.tracing.elements import op, real

_FEW_TRIPS = 8  # Such a loop is better unrolled, which assumes nothing about the next trip.
_MOST_PEELS = 3
_MOST_WRONG = 16  # Each costs a restart.
_TRIES = 2  # for each line
_LONGEST = 256  # Each trip saves room for this many, so a longer length is better unrolled.


class _History:
    """The values that Python has been given at one point of the code, in peeled trips."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.count = self.streak = 1

    def add(self, value: Any) -> None:
        old, new = np.asarray(self.value), np.asarray(value)
        is_same = (old.shape, old.dtype, old.tobytes()) == (new.shape, new.dtype, new.tobytes())
        self.value, self.count, self.streak = value, self.count + 1, self.streak * is_same + 1

    @property
    def varies(self) -> bool:
        """Whether it has changed, other than after the first time."""
        return self.streak < self.count - 1


class Guesses:
    """The guesses of one run. Those that have proved wrong are in the speculation log."""

    def __init__(self, trace: Trace, speculation: SpeculationLog, regions: list[Region]) -> None:
        self._trace, self._speculation, self._regions = trace, speculation, regions
        self.easy_arms: dict[Site, bool] = {}
        """For a branch that can't be staged, the value of the test that avoids the cause."""
        self.blind: list[Site] = []
        """The branches that have been guessed at with no trip to go by."""
        self._doubted: set[Site] = set()
        self._histories: dict[Hashable, _History] = {}
        self._peeling = 0
        self._last_point: tuple[Hashable, int] = (None, 0)
        self.are_verified = True

    @contextmanager
    def peeling(self) -> Iterator[None]:
        """Watch what Python needs in one trip, for the sake of the trips that follow."""
        self._peeling += 1
        self.start_trip()
        try:
            yield
        finally:
            self._peeling -= 1

    def start_trip(self) -> None:
        """What Python needs from here on is no repeat of what it last needed."""
        self._last_point = None, 0

    def saw(self, value: Any) -> None:
        """Note the real value that Python has been given."""
        if not (self._peeling or self._regions):
            return
        point = self._next_point()
        if self._peeling and point in self._histories:
            self._histories[point].add(value)
        elif self._peeling:
            self._histories[point] = _History(value)

    def loop_at(self, depth: int) -> Region | None:
        """The loop that a guess here would save from what the region at `depth` needs, if any."""
        wrong = self._speculation.wrong_guesses
        if wrong.get(self._trace.place, 0) >= _TRIES or sum(wrong.values()) >= _MOST_WRONG:
            return None
        loop = next((r for r in reversed(self._regions) if r.is_loop and r.depth <= depth), None)
        return loop if loop and (loop.trips is None or loop.trips > _FEW_TRIPS) else None

    def value(self, depth: int, cause: str) -> tuple[Any, str] | None:
        """A guess at a value of the region at `depth`, and the cause to give its check."""
        loop = self.loop_at(depth)
        if not loop or loop.depth != depth or self._trace.place in self._speculation.wrong_guesses:
            return None
        steady = self._steady(self._histories.get(self._next_point()), loop, cause)
        return None if steady is None else (steady, self._made(cause))

    def bound(self, length: Expr, depth: int) -> int | None:
        """A checked guess at a bound on a length that has proved to change from trip to trip."""
        trace, loop, last = self._trace, self.loop_at(depth), self._last_point
        history = self._histories.get(self._next_point())
        varies = trace.place in self._speculation.wrong_guesses or (history and history.varies)
        if not (loop and loop.depth == depth and varies and self._speculation.guesses_bounds):
            self._last_point = last  # Python asks for the value next.
            return None
        self._speculation.has_guessed_bound = True
        # The next recording then peels no trips, whose lengths would be guarded.
        self._speculation.wrong_guesses.setdefault(trace.place, 1)
        fits = op("bitwise_and", op("less", -1, length), op("less", length, _LONGEST + 1))
        trace.check(fits, self._made(f"whether a length is at most {_LONGEST}"))
        return _LONGEST

    def test(self, site: Site, condition: Scalar, cause: str) -> bool | None:
        """A checked guess at the test of a branch."""
        trace = self._trace
        loop = self.loop_at(min(condition.depth, trace.depth))
        if not loop:
            return None
        # An arm that can't be staged is most often one for trouble, or for the first trip alone.
        is_doubted = site in self._doubted or trace.place in self._speculation.wrong_guesses
        history = self._histories.get(self._next_point())
        is_blind = history is None and (loop.peeled > 0 or not is_doubted)
        if is_blind and site in self.easy_arms:
            taken = self.easy_arms[site]
            self.blind.append(site)
        elif (taken := self._steady(history, loop, cause)) is None:
            return None
        holds = real(condition.expr)
        trace.check(holds if taken else op("invert", holds), self._made(cause))
        return bool(taken)

    def doubt(self, since: int) -> bool:
        """Blame an exception on the blind guesses from that one on. Gives whether any is new."""
        sites = set(self.blind[since:]) - self._doubted
        self._doubted |= sites
        return bool(sites)

    def verify(self) -> None:
        """Outside all regions, run the program so far if it has guesses that have not been run."""
        if not self.are_verified and not self._trace.depth:
            self.are_verified = True
            self._trace.evaluator()

    def _steady(self, history: _History | None, loop: Region, cause: str) -> Any:
        """The value that peeled trips agree on, or None. It asks for another if that may help."""
        if history and history.varies:
            return None
        if history and history.streak > 1:
            return history.value
        if loop.peeled < _MOST_PEELS - (history is None):
            self._trace.need_concrete(None, loop.depth, cause, kind=Cause.MAY_BE_STEADY)
        return None

    def _made(self, cause: str) -> str:
        cause = f"taken to be the same on every trip: {cause}"
        self._speculation.guesses.add(CheckSite(self._trace.place, cause))
        self.are_verified = False
        return cause

    def _next_point(self) -> Hashable:
        """Where the user's code is, with all its callers, and how often in a row it has asked."""
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        stack = tuple((id(f.f_code), f.f_lasti) for f in frames if is_rewritten(f.f_code))
        last, repeats = self._last_point
        self._last_point = stack, (repeats + 1) * (stack == last)
        return self._last_point
