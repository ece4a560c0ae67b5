"""The solution of a differential equation, at the ends of its steps and between them."""

from dataclasses import dataclass

import numpy as np

from pyad.polyfills import Floats, Ints, Reals


@dataclass
class Trajectory:
    """The state at the ends of the steps, and between them if it has `coefficients`."""

    times: Floats
    states: Floats
    coefficients: Floats
    """For each step, those of the first, second and higher powers of the fraction of it."""
    origins: Floats | None = None
    """Where each step's interpolant starts, if that is not the state."""

    def within(self, step: int | Ints, t: Reals) -> Floats:
        """The interpolant of one step at a time, or of several steps at a time each."""
        start = self.times[step]
        origin = (self.states if self.origins is None else self.origins)[step]
        fraction = (t - start) / (self.times[step + 1] - start)
        return interpolated(origin, self.coefficients[step], fraction)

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


def interpolated(origin: Floats, terms: Floats, fraction: Reals) -> Floats:
    """The interpolant of a step at a fraction of it, or of several steps at a fraction each."""
    fraction = np.asarray(fraction)[..., None]
    change: Reals = 0.0
    for power in reversed(range(terms.shape[-2])):
        change = (change + terms[..., power, :]) * fraction
    return origin + change
