"""Embedded Runge-Kutta pairs, with SciPy's coefficients and its choice of steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import integrate

from pyad.polyfills import CannotPolyfill, Floats, Function, Rates, Reals, stacked
from pyad.polyfills.probes import Probes
from pyad.polyfills.trajectories import Trajectory

Attempt = tuple[Floats, Floats, Floats, int]

# A mode that has died away holds the steps back if they are this long beside its time scale, or if
# the solution's own time scale is this many times as long.
_STIFF_STEP, _STIFF_RATIO = 0.5, 20


@dataclass(frozen=True)
class Pair:
    """An embedded pair's Butcher tableau. Each matrix has a column for each stage of a step."""

    nodes: Floats
    stages: Floats
    end: int
    """The stage at the end of the step. Those after it serve only to interpolate."""
    errors: Floats
    error_order: int
    interpolant: Floats
    """The coefficients of the first, second and higher powers of the fraction of the step."""

    def attempt(
        self, probes: Probes, t: float, h: float, jet: Floats, scale_at: Function
    ) -> Attempt:
        """The jet after a step, an estimate of its error, and that in tolerances by row.

        Last comes 1 if stiffness seems to hold the step back, and otherwise 0.
        """
        k, after = np.zeros((self.end + 1, jet.size)), jet.copy()
        for stage in range(len(k)):
            after[:] = jet + h * (self.stages[stage, : len(k)] @ k).reshape(jet.shape)
            k[stage] = probes(t + self.nodes[stage] * h, after).ravel()
        estimates = h * (self.errors[:, : len(k)] @ k).reshape(-1, *jet.shape)
        scale = scale_at(after)
        return after, estimates[0], _error(estimates / scale), self._is_stiff(k, scale)

    def _is_stiff(self, k: Floats, scale: Floats) -> int:
        """The last two stages are at one time, so they tell how the rate changes with the state."""
        weights, rows = 1 / scale.ravel(), self.stages[:, : len(k)]

        def length(earlier: int) -> float:
            """The step, in the time scale along the way from an earlier stage to the last."""
            apart = root_mean_square((rows[self.end] - rows[earlier]) @ k * weights)
            return root_mean_square((k[-1] - k[earlier]) * weights) / apart

        return int(length(self.end - 1) > min(_STIFF_STEP, _STIFF_RATIO * length(0) + 0.02))

    def advance(
        self, rates: Rates, t: float, h: float, y: Floats, _: int, is_dense: bool
    ) -> tuple[Floats, Floats | None]:
        """The state after a step, and the coefficients of its interpolant if they are wanted."""
        k, after = np.zeros((len(self.nodes), len(y))), y.copy()
        for stage in range(len(k) if is_dense else self.end + 1):
            point = y + h * (self.stages[stage] @ k)
            k[stage] = rates(t + self.nodes[stage] * h, point)
            if stage == self.end:
                after[:] = point
        return after, h * (self.interpolant @ k) if is_dense else None


def _pair(method: type[integrate.OdeSolver]) -> Pair:
    end, extra = method.n_stages, getattr(method, "A_EXTRA", ())
    nodes = np.concatenate([method.C, [1.0], getattr(method, "C_EXTRA", ())])

    def padded(rows: Sequence[np.ndarray]) -> Floats:
        return np.array([np.pad(row, (0, len(nodes) - len(row))) for row in rows])

    stages = padded([*method.A, method.B, *extra])
    if method is not integrate.DOP853:
        errors, interpolant = padded([method.E]), method.P.T.copy()
    else:
        # Its interpolant is a series in x, x(1 - x), x^2(1 - x), x^2(1 - x)^2 and so on.
        first, last, change = np.eye(len(nodes))[0], np.eye(len(nodes))[end], stages[end]
        terms = [change, first - change, 2 * change - first - last, *method.D]
        x = np.polynomial.Polynomial([0, 1])
        basis = [x ** (k // 2 + 1) * (1 - x) ** ((k + 1) // 2) for k in range(len(terms))]
        interpolant = padded([b.coef for b in basis])[:, 1 : len(terms) + 1].T @ np.array(terms)
        errors = padded([method.E5, method.E3])
    return Pair(nodes, stages, end, errors, method.error_estimator_order, interpolant)


PAIRS = {name: _pair(getattr(integrate, name)) for name in ("RK23", "RK45", "DOP853")}


@dataclass
class Control:
    """The settings of step size control."""

    rtol: Reals
    atol: Reals
    max_step: float
    first_step: float | None = None


def integrate_until(
    is_over: Function,
    rates: Rates,
    span: Floats,
    y0: Floats,
    first_rate: Floats,
    pair: Pair,
    control: Control,
    is_dense: bool,
) -> tuple[Trajectory, int]:
    """SciPy's steps to the end of `span` or until `is_over(t, y)`, and its `nfev`."""
    t, end = np.float64(span[0]), np.float64(span[1])
    rtol = np.maximum(control.rtol, 100 * np.finfo(float).eps)
    k = np.zeros((len(pair.nodes), len(y0)), y0.dtype)
    k[0] = first_rate
    y, y_new = y0.copy(), y0.copy()
    if control.first_step is None:
        scale = control.atol + rtol * np.abs(y)
        size, evaluations = _first_step(rates, t, end, y, k[0], scale, pair.error_order), 2
    else:
        size, evaluations = np.float64(control.first_step), 1
    times, states, coefficients, was_rejected = [t], [y.copy()], [], False
    while True:
        t_new = _next_time(t, end, min(size, control.max_step))
        h = t_new - t
        k[1:] = 0  # A rejected step may have left NaNs.
        for stage in range(1, pair.end + 1):
            y_new[:] = y + h * (pair.stages[stage] @ k)
            k[stage] = rates(t + pair.nodes[stage] * h, y_new)
        evaluations += pair.end
        scale = control.atol + rtol * np.maximum(np.abs(y), np.abs(y_new))
        error = _error(h * (pair.errors @ k) / scale)
        growth = 0.9 * max(error, 1e-100) ** (-1 / (pair.error_order + 1))
        if not error < 1:
            size, was_rejected = abs(h) * np.fmax(growth, 0.2), True
            continue
        size, was_rejected = abs(h) * min(growth, 1.0 if was_rejected else 10.0), False
        if is_dense:
            for stage in range(pair.end + 1, len(k)):
                k[stage] = rates(t + pair.nodes[stage] * h, y + h * (pair.stages[stage] @ k))
                evaluations += 1
            coefficients.append(h * (pair.interpolant @ k))
        t, y[:], k[0] = t_new, y_new, k[pair.end]
        times.append(t)
        states.append(y.copy())
        if is_over(t, y) or t == end:
            break
    return Trajectory(stacked(times), stacked(states), stacked(coefficients)), evaluations


def _next_time(t: float, end: float, size: float) -> Any:
    """Where a step of this size ends."""
    if not size > 10 * np.finfo(float).eps * abs(t) and not size >= abs(end - t) > 0:
        raise CannotPolyfill("an integration whose steps shrink to nothing")
    return end if size > abs(end - t) else t + np.sign(end - t) * size


def root_mean_square(a: Floats) -> Any:
    """Along the last axis."""
    return np.linalg.norm(a, axis=-1) / a.shape[-1] ** 0.5


def _error(estimates: Floats) -> Any:
    """The error, in tolerances. DOP853 tempers its estimate by a second one of lower order."""
    error = root_mean_square(estimates[0])
    if len(estimates) == 1:
        return error
    both = np.hypot(error, 0.1 * root_mean_square(estimates[1]))
    return error * (error / np.maximum(both, np.finfo(float).tiny))


def _first_step(
    rates: Rates, t: float, end: float, y: Floats, rate: Floats, scale: Floats, order: int
) -> float:
    """A step over which the leading error term, as one Euler step estimates it, is small."""
    length, sign = abs(end - t), np.sign(end - t)
    size, speed = root_mean_square(y / scale), root_mean_square(rate / scale)
    probe = min(1e-6 if min(size, speed) < 1e-5 else 0.01 * size / speed, length)
    later = rates(t + sign * probe, y + sign * probe * rate)
    steepest = max(speed, root_mean_square((later - rate) / scale) / probe)
    step = max(1e-6, probe / 1000) if steepest <= 1e-15 else (0.01 / steepest) ** (1 / (order + 1))
    return min(100 * probe, step, length)
