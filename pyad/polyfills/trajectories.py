"""The solution of a differential equation, at the ends of its steps and between them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pyad.polyfills import Floats, Ints, Reals


@dataclass
class Trajectory:
    """The state at the ends of the steps, and between them if it has `coefficients`."""

    times: Floats
    states: Floats
    coefficients: Floats
    """For each step, those of the first, second and higher powers of the fraction of it."""

    def within(self, step: int | Ints, t: Reals) -> Floats:
        """The interpolant of one step at a time, or of several steps at a time each."""
        start = self.times[step]
        fraction = np.asarray((t - start) / (self.times[step + 1] - start))[..., None]
        terms = self.coefficients[step]
        change: Reals = 0.0
        for power in reversed(range(terms.shape[-2])):
            change = (change + terms[..., power, :]) * fraction
        return self.states[step] + change

    def __call__(self, t: Reals) -> Floats:
        """The state at a time, or a row for each of several."""
        t, sign = np.asarray(t, float), np.sign(self.times[-1] - self.times[0])
        # `np.searchsorted` would fix the number of steps, and so record again when that changes.
        step, choices = np.zeros_like(t, int), len(self.times) - 1
        while choices > 1:
            half = choices // 2
            step += half * (sign * self.times[step + half] < sign * t)
            choices -= half
        return self.within(step[()], t)

    def is_near(self, t: Floats) -> NDArray[np.bool_]:
        """Whether `t` is among the steps, or within one step of them."""
        before, after = 2 * self.times[0] - self.times[1], 2 * self.times[-1] - self.times[-2]
        return (t - before) * (after - t) >= 0
