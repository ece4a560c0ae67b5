"""Finds the times and states of `solve_ivp`'s events, with their derivatives."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import pyad
from pyad.library.base.elementwise import with_derivative
from pyad.polyfills import Floats, Function, Ints, Truth, stacked
from pyad.polyfills.root_derivatives import exact_root
from pyad.polyfills.scalar_roots import crossing
from pyad.polyfills.solutions import Solution


class Events:
    """An event detector. It counts crossings during the steps, and finds their times afterwards."""

    def __init__(
        self, events: Sequence[Function], args: tuple[object, ...], t: float, y: Floats
    ) -> None:
        self.events, self.args = events, args
        if events:
            self.directions = np.array([getattr(event, "direction", 0) for event in events])
            self.limits = [int(getattr(event, "terminal", None) or 0) for event in events]
            self.values = self._values_at(t, y)
            self.counts = np.zeros(len(events), int)
            self.crossings: list[Any] = []

    def _values_at(self, t: float, y: Floats) -> Floats:
        values = np.array([event(t, y, *self.args) for event in self.events], float)
        return pyad.stop_gradient(values.ravel())

    def is_over(self, t: float, y: Floats) -> Truth:
        if not self.events:
            return False
        old, new = self.values, self._values_at(t, y)
        rises = (old <= 0) & (new >= 0) & (self.directions >= 0)
        crossed = rises | ((old >= 0) & (new <= 0) & (self.directions <= 0))
        self.crossings.append(crossed)
        self.counts += crossed
        self.values[:] = new
        limits = np.array(self.limits)
        return ((limits > 0) & (self.counts >= limits)).any()

    def found(self, solution: Solution) -> tuple[list[Floats], list[Floats], Any]:
        """The times and states of each event, and the pair at which one ended the run, if any."""
        sign = np.sign(solution.times[-1] - solution.times[0])
        times, states, stop = [], [], None
        for k, event in enumerate(self.events):
            t, y = self._of_one(event, np.nonzero(stacked(self.crossings)[:, k])[0], solution)
            times.append(t)
            states.append(y)
            if 0 < self.limits[k] <= len(t) and (stop is None or sign * (t[-1] - stop[0]) < 0):
                stop = t[-1], y[-1].copy()
        if stop is not None:
            are_kept = [sign * t <= sign * stop[0] for t in times]
            times = [t[kept] for t, kept in zip(times, are_kept, strict=True)]
            states = [y[kept] for y, kept in zip(states, are_kept, strict=True)]
        return times, [y if len(y) else np.zeros(0) for y in states], stop

    def _of_one(self, event: Function, steps: Ints, solution: Solution) -> tuple[Floats, Floats]:
        def on_exact(t: Floats) -> Floats:
            return np.reshape(event(t[0], solution.exact(t[0]), *self.args), 1)

        def in_step(step: int) -> tuple[float, float, float]:
            start, end = solution.times[step], solution.times[step + 1]
            t = crossing(lambda t: event(t, solution.within(step, t), *self.args), start, end)
            return t, exact_root(on_exact, np.array([t]), abs(end - start))[0], abs(end - start)

        times, exact, lengths = np.zeros((3, len(steps)))
        for j in range(len(steps)):
            times[j], exact[j], lengths[j] = in_step(steps[j])
        found, lags = with_derivative(times, exact), pyad.stop_gradient(exact - times)
        is_another = (np.abs(lags) > lengths)[:, None]
        found = solution.judge.warned(found[:, None], exact, is_another)[:, 0]
        return found, solution.at(found, lags)
