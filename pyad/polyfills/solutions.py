"""A solution as the caller sees it: SciPy's value, with the derivative of the exact solution."""

import numpy as np
from numpy.typing import NDArray

import pyad
from pyad.library.base.elementwise import with_derivative
from pyad.polyfills import CannotPolyfill, Floats, Reals
from pyad.polyfills.probes import UNROLLED, Probes, warned
from pyad.polyfills.radau import Radau
from pyad.polyfills.runge_kutta import Control, Pair
from pyad.polyfills.stepping import Span, Steps, sample_steps, take_steps
from pyad.polyfills.trajectories import Trajectory

_MOST_DRIFT = 0.02

_JUMP = (
    "The rate jumps at a place that moves with differentiated data, and the derivative lacks the "
    "term for that.",
    "Smooth the jump. Or end the run there, by `t_span` or an event, with a rate that is smooth up "
    "to and past that point, and start another.",
)
_STALL = (
    "No steps could be found that keep the derivative of this solution within the tolerances.",
    "If the system is stiff, use an implicit method. Otherwise the derivative may be infinite.",
)
_INACCURATE = (
    "At these tolerances the solution is far from the exact one, to which the derivative belongs.",
    "Lower `rtol` and `atol`, or integrate over a shorter time.",
)


def to_reals(y: Floats) -> Floats:
    return np.concatenate([y.real, y.imag]) if np.iscomplexobj(y) else y


def from_reals(x: Floats, like: Floats) -> Floats:
    """Undoes `to_reals` along the last axis."""
    return x[..., : len(like)] + 1j * x[..., len(like) :] if np.iscomplexobj(like) else x


class Judge:
    """Joins a value to the exact solution's derivative, with the warnings that this calls for."""

    def __init__(
        self, probes: Probes, steps: Steps, t0: float, y0: Floats, exact: Floats, control: Control
    ) -> None:
        self._is_blind, self._steps = probes.is_blind, steps
        self._link = probes.link(to_reals(y0).sum() + t0, exact.sum())
        peaks = np.abs(from_reals(steps.peaks, y0))
        self._far = np.maximum(100 * control.rtol, 1e-3) * peaks + 100 * control.atol

    def joined(self, t: Floats, value: Floats | None, exact: Floats) -> Floats:
        """A row for each time. With no `value` from SciPy's steps, `exact` gives that too."""
        if value is None:
            return self.warned(exact, t, False)
        is_far = ~(np.abs(value - exact) <= self._far)
        return self.warned(with_derivative(value, exact), t, is_far)

    def warned(self, x: Floats, t: Floats, is_far: bool | NDArray[np.bool_]) -> Floats:
        """`x`, which has a row for each time, with the warnings that hold by then."""
        steps, times, t = self._steps, self._steps.times, pyad.stop_gradient(t)[..., None]
        elapsed = np.abs(t - times[0])
        before, after = 2 * times[0] - times[1], 2 * times[-1] - times[-2]
        is_lost = ~((t - before) * (after - t) >= 0) | (steps.drift > _MOST_DRIFT)
        x = warned(x, self._link, elapsed > steps.jump, _JUMP)
        x = warned(x, self._link, elapsed > steps.stall, _STALL)
        x = warned(x, self._link, is_far | is_lost, _INACCURATE)
        return warned(x, self._link, np.True_, UNROLLED) if self._is_blind else x


class Integration:
    """The steps for a derivative, and SciPy's own if those give the value."""

    def __init__(
        self,
        method: Pair | Radau,
        probes: Probes,
        steps: Steps,
        span: Span,
        y0: Floats,
        control: Control,
        scipys: Trajectory | None = None,
    ) -> None:
        if scipys is None and not steps.is_finished:
            raise CannotPolyfill("an integration whose steps shrink to nothing")
        self._method, self._probes, self.steps, self._span = method, probes, steps, span
        self._y0, self._control, self._scipys = y0, control, scipys

    def at(self, t: Floats) -> Floats:
        """A row for each of the times, which are in order."""
        exact = sample_steps(self._method, self._probes, self.steps, self._span, self._start(), t)
        value = None if self._scipys is None else self._scipys(pyad.stop_gradient(t))
        return self._judge(exact).joined(t, value, from_reals(exact, self._y0))

    def solution(self, *, is_dense: bool) -> "Solution":
        exact = take_steps(
            self._method, self._probes, self.steps, self._span, self._start(), is_dense=is_dense
        )
        return Solution(self._judge(exact.states[-1]), self.steps, exact, self._y0, self._scipys)

    def _start(self) -> Floats:
        return to_reals(self._y0)

    def _judge(self, exact: Floats) -> Judge:
        return Judge(self._probes, self.steps, self._span[0], self._y0, exact, self._control)


class Solution:
    """Dense output. `exact`, in reals, gives the derivative, and without `scipys` the value too."""

    def __init__(
        self, judge: Judge, steps: Steps, exact: Trajectory, y0: Floats, scipys: Trajectory | None
    ) -> None:
        self.judge, self._steps, self._exact = judge, steps, exact
        self._y0, self._scipys = y0, scipys
        self.times = steps.times if scipys is None else scipys.times
        """The ends of the steps that the caller sees, with no derivative."""

    def __call__(self, t: Reals) -> Floats:
        """The state at a time, or a column for each of several."""
        return self.at(t, 0.0).T

    def at(self, t: Reals, lag: Reals) -> Floats:
        """A row for each time, which the exact solution reaches later by `lag`."""
        t = np.asarray(t, float)
        value = None if self._scipys is None else self._scipys(pyad.stop_gradient(t))
        return self.judge.joined(t + lag, value, self.exact(t + lag))

    def at_steps(self) -> tuple[Floats, Floats]:
        """The times, and a row for the state at each."""
        times, states, value = self._exact.times, self._exact.states, None
        if self._scipys is not None:
            landings, value = self._steps.landings, self._scipys.states
            times, states = with_derivative(self.times, times[landings]), states[landings]
        return times.copy(), self.judge.joined(times, value, from_reals(states, self._y0))

    def exact(self, t: Reals) -> Floats:
        return from_reals(self._exact(t), self._y0)

    def within(self, step: int, t: Reals) -> Floats:
        """The value that one of the steps in `times` interpolates."""
        if self._scipys is None:
            return from_reals(self._exact.within(step, t), self._y0)
        return self._scipys.within(step, t)
