"""Steps that suit a solution's derivative, and the solution at those steps.

`choose_steps` controls the error of the solution and of its probes, and has no derivative.
`take_steps` or `sample_steps` then takes the accepted steps again, and is all that the sweeps
differentiate.
"""

from dataclasses import dataclass

import numpy as np

from pyad.polyfills import EPSILON, CannotPolyfill, Floats, Function, Ints, Truth, stacked
from pyad.polyfills.probes import Probes
from pyad.polyfills.radau import Radau
from pyad.polyfills.runge_kutta import Control, Pair
from pyad.polyfills.trajectories import Trajectory, interpolated

Span = tuple[float, float]

# To cross a jump, a few steps that are as short as the times allow may miss the tolerances.
_MOST_SHORTEST_STEPS = 30
# Once the derivative has a warning, accuracy beyond the caller's is wasted.
_RELAXED = 100.0
_END_ITERATIONS = 4


@dataclass
class Steps:
    """The accepted steps, and where error control failed."""

    times: Floats
    iterations: Ints
    landings: Ints
    """For each of the stops that was reached, its position in `times`."""
    is_finished: Truth
    jump: float
    """How long after the start the rate first jumps at a moving place, or infinity."""
    stall: float
    """How long after the start the error could first not be controlled, or infinity."""
    drift: float
    """How large the errors of all steps may have grown by the end, beside the solution."""
    peaks: Floats
    """The largest magnitude that each entry of the solution has had."""
    last_state: Floats


class _Tolerances:
    """The error that each entry of a jet may have.

    The caller's `atol` is for the solution, and says little of a tangent, which may be far smaller
    or larger. So a tangent's is a fraction of the largest size that it has had.
    """

    def __init__(self, control: Control, probes: Probes) -> None:
        self.rtol, self.atol = control.rtol, np.maximum(control.atol, 1e-100)
        self.peaks = np.abs(probes.start)
        rows = np.arange(len(self.peaks))[:, None]
        self.is_value, self.slack = rows == 0, np.where(rows < probes.checked, 1.0, np.inf)

    def between(self, before: Floats, after: Floats, rows: int | slice = slice(None)) -> Floats:
        """For these rows, over a step between two jets."""
        sizes, values = (np.maximum(np.abs(before[k]), np.abs(after[k])) for k in (rows, 0))
        peaks = np.maximum(self.peaks[rows], sizes)
        largest, unit = peaks.max(axis=-1, keepdims=True), np.maximum(self.peaks[0], values).max()
        floor = 1e-3 * self.rtol * peaks + np.maximum(1e-6 * self.rtol, 1e-14) * largest
        floor = np.minimum(floor, self.atol * np.maximum(largest / np.where(unit > 0, unit, 1), 1))
        # Below this, a tangent may be the rounding error of terms that cancel.
        floor = np.maximum(floor, 1e-6 * self.atol + 4 * EPSILON * values)
        floor = np.where(self.is_value[rows], self.atol, floor)
        return self.slack[rows] * (floor + self.rtol * sizes)

    def give_up_derivatives(self) -> None:
        self.slack[0], self.slack[1:] = _RELAXED, np.inf


def choose_steps(
    method: Pair | Radau,
    probes: Probes,
    stops: Floats,
    control: Control,
    is_over: Function,
    patience: float = np.inf,
    gives_up: Function | None = None,
) -> Steps:
    """Step from the first of `stops` through the others, or until `is_over(t, y)` after a step.

    After `patience` steps, only the solution's own error is controlled. It also ends where
    `gives_up(t, effort)`, which is told what the method's `attempt` gave last.
    """
    t, sign = stops[0], np.sign(stops[-1] - stops[0])
    jet, tolerances = probes.start.copy(), _Tolerances(control, probes)
    reach = min(abs(stops[-1] - t), control.max_step, 1e6)
    size: float = np.float64(1e-6 * min(abs(stops[1] - t), reach))
    last_h, last_errors = size, np.zeros(len(jet))
    times, efforts, landings, stop = [t], [], np.zeros_like(stops, int), 1
    jump = stall = np.float64(np.inf)
    suspect_until, was_rejected, is_finished, shortest_steps = t, False, False, 0
    while shortest_steps < 2 * _MOST_SHORTEST_STEPS:
        shortest = max(32 * EPSILON * abs(t), 1e-200)
        size, left = max(min(size, control.max_step), shortest), abs(stops[stop] - t)
        # Two even steps, and not a sliver, lead up to a stop.
        t_new = stops[stop] if size >= left else t + sign * min(size, left / 2)
        h = t_new - t
        after, estimate, errors, iterations = method.attempt(
            probes, t, h, jet, lambda after, *row: tolerances.between(jet, after, *row)
        )
        error = np.maximum(errors[0], np.fmax.reduce(errors))
        growth = 0.9 * max(error, 1e-100) ** (-1 / (method.error_order + 1))
        is_shortest = size == shortest
        shortest_steps = shortest_steps + 1 if size < 100 * shortest else 0
        if shortest_steps == _MOST_SHORTEST_STEPS or len(times) > patience:
            stall = min(stall, abs(t - stops[0]))
            tolerances.give_up_derivatives()
        if not (error < 1 or (is_shortest and errors[0] < 1e4)):
            size, was_rejected, suspect_until = abs(h) * np.fmax(growth, 0.2), True, t_new
            continue
        # A jump has had a longer step across it rejected, or makes the error leap.
        is_leap = (errors > 5 * last_errors * abs(h / last_h) ** (method.error_order + 1)).any()
        last_errors[:], last_h = errors, h
        if (is_leap or sign * (suspect_until - t) > 0) and jump == np.inf:
            allowed = tolerances.between(jet, after) / (100 * (abs(t_new - stops[0]) + reach))
            if probes.has_moving_jump((t, t_new), (jet, after), allowed):
                jump = abs(t - stops[0])
                tolerances.give_up_derivatives()
        size = max(abs(h) * min(growth, 1.0 if was_rejected else 10.0), size * min(growth, 1.0))
        t, jet[:], was_rejected = t_new, after, False
        jet[probes.checked :] += estimate[0]
        tolerances.peaks[:] = np.maximum(tolerances.peaks, np.abs(jet))
        if t == stops[stop]:
            landings[stop] = len(times)
            stop += 1
        times.append(t)
        efforts.append(iterations)
        is_finished = is_over(t, jet[0].copy()) or stop == len(stops)
        if is_finished or (gives_up is not None and gives_up(t, iterations)):
            break
    if len(times) == 1:
        raise CannotPolyfill("an integration whose steps shrink to nothing")
    if not is_finished:
        stall = min(stall, abs(t - stops[0]))
    peak = tolerances.peaks[0].max() + np.max(tolerances.atol)
    drift = np.abs(jet[probes.checked :]).max(initial=0.0) / peak
    outcome = is_finished, jump, stall, drift, tolerances.peaks[0], jet[0]
    return Steps(stacked(times), stacked(efforts), landings, *outcome)


def take_steps(
    method: Pair | Radau, probes: Probes, steps: Steps, span: Span, y0: Floats, *, is_dense: bool
) -> Trajectory:
    """The solution at every step."""
    times, y, states, coefficients = _times(steps, span), y0.copy(), [y0.copy()], []
    for step in range(len(times) - 1):
        t, h = times[step], times[step + 1] - times[step]
        y[:], terms = method.advance(probes.function, t, h, y, _effort(steps, step), is_dense)
        states.append(y.copy())
        if is_dense:
            coefficients.append(terms)
    return Trajectory(times, stacked(states), stacked(coefficients))


def sample_steps(
    method: Pair | Radau, probes: Probes, steps: Steps, span: Span, y0: Floats, wanted: Floats
) -> Floats:
    """A row for each of the times `wanted`, which are in order. No room is needed for the steps."""
    times, y, sign = _times(steps, span), y0.copy(), np.sign(span[1] - span[0])
    rows, done = np.zeros_like(wanted)[:, None] + np.zeros(len(y)), 0
    for step in range(len(times) - 1):
        t, h = times[step], times[step + 1] - times[step]
        after, terms = method.advance(probes.function, t, h, y, _effort(steps, step), True)
        assert terms is not None
        is_last = step == len(times) - 2
        while done < len(wanted) and (is_last or sign * wanted[done] <= sign * times[step + 1]):
            rows[done] = interpolated(y, terms, (wanted[done] - t) / h)
            done += 1
        y[:] = after
    return rows


def _times(steps: Steps, span: Span) -> Floats:
    """The times are no part of the user's model, so only the ends of `span` have a derivative."""
    times = steps.times.copy()
    times[0] = span[0]
    if times[-1] == span[1]:
        times[-1] = span[1]
    return times


def _effort(steps: Steps, step: int) -> int:
    is_end = step == 0 or step == len(steps.times) - 2  # No probe has moved the ends.
    return steps.iterations[step] + _END_ITERATIONS * is_end
