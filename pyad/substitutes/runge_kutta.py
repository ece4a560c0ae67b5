"""Embedded Runge-Kutta pairs, with SciPy's coefficients and its choice of steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import integrate

import pyad
from pyad.substitutes import CannotSubstitute, stacked

Rates = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Pair:
    """Each matrix weights the rates at the stages of one step, a stage to a column."""

    nodes: Any
    stages: Any
    end: int
    """The stage at the end of the step. Those after it serve only to interpolate."""
    errors: Any
    error_order: int
    interpolant: Any
    """The coefficients of the first, second and higher powers of the fraction of the step."""


def _pair(method: Any) -> Pair:
    end, extra = method.n_stages, getattr(method, "A_EXTRA", ())
    nodes = np.concatenate([method.C, [1.0], getattr(method, "C_EXTRA", ())])

    def padded(rows: Any) -> Any:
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
    """What the steps must satisfy."""

    rtol: Any = 1e-3
    atol: Any = 1e-6
    max_step: Any = np.inf
    first_step: Any = None
    is_held: bool = False
    """Whether the sizes of the steps have no derivative, as they are no part of the user's code."""


@dataclass
class Trajectory:
    """The state at the ends of the steps, and between them if it has `coefficients`."""

    times: Any
    states: Any
    coefficients: Any
    evaluations: Any

    def within(self, step: Any, t: Any) -> Any:
        """The interpolant of one step at a time, or of several steps at a time each."""
        start = self.times[step]
        fraction = np.asarray((t - start) / (self.times[step + 1] - start))[..., None]
        terms, change = self.coefficients[step], 0.0
        for power in reversed(range(terms.shape[-2])):
            change = (change + terms[..., power, :]) * fraction
        return self.states[step] + change

    def __call__(self, t: Any) -> Any:
        """The state at a time, or a column for each of several."""
        t, sign = np.asarray(t, float), np.sign(self.times[-1] - self.times[0])
        # `np.searchsorted` would fix the number of steps, and so record again when that changes.
        step, choices = np.zeros(t.shape, int), len(self.times) - 1
        while choices > 1:
            half = choices // 2
            step += half * (sign * self.times[step + half] < sign * t)
            choices -= half
        return self.within(step[()], t).T


def integrate_until(
    is_over: Callable[[Any, Any], Any],
    rates: Rates,
    span: Any,
    y0: Any,
    pair: Pair,
    control: Control,
    *,
    is_dense: bool,
) -> Trajectory:
    """Step to the end of `span`, or until `is_over(t, y)` after a step."""
    t, end = np.float64(span[0]), np.float64(span[1])
    rtol = np.maximum(control.rtol, 100 * np.finfo(float).eps)
    k = np.zeros((len(pair.nodes), len(y0)), y0.dtype)
    k[0] = rates(t, y0)
    y, y_new = y0.copy(), y0.copy()
    if control.first_step is None:
        scale = control.atol + rtol * np.abs(y)
        size, evaluations = _first_step(rates, t, end, y, k[0], scale, pair.error_order), 2
    else:
        size, evaluations = np.float64(control.first_step), 1
    times, states, coefficients, was_rejected = [t], [y.copy()], [], False
    while True:
        size = min(size, control.max_step)
        t_new = next_time(t, end, pyad.stop_gradient(size) if control.is_held else size)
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
    return Trajectory(stacked(times), stacked(states), stacked(coefficients), evaluations)


def next_time(t: Any, end: Any, size: Any) -> Any:
    """Where a step of this size ends."""
    if not size > 10 * np.finfo(float).eps * abs(t) and not size >= abs(end - t) > 0:
        raise CannotSubstitute("an integration whose steps shrink to nothing")
    return end if size > abs(end - t) else t + np.sign(end - t) * size


def root_mean_square(a: Any) -> Any:
    return np.linalg.norm(a) / len(a) ** 0.5


def _error(estimates: Any) -> Any:
    """The error, in tolerances. DOP853 tempers its estimate by a second one of lower order."""
    error = root_mean_square(estimates[0])
    if len(estimates) == 1:
        return error
    both = np.hypot(error, 0.1 * root_mean_square(estimates[1]))
    return error if both == 0 else error**2 / both


def _first_step(rates: Rates, t: Any, end: Any, y: Any, rate: Any, scale: Any, order: int) -> Any:
    """A step over which the leading error term, as one Euler step estimates it, is small."""
    length, sign = abs(end - t), np.sign(end - t)
    size, speed = root_mean_square(y / scale), root_mean_square(rate / scale)
    probe = min(1e-6 if min(size, speed) < 1e-5 else 0.01 * size / speed, length)
    later = rates(t + sign * probe, y + sign * probe * rate)
    steepest = max(speed, root_mean_square((later - rate) / scale) / probe)
    step = max(1e-6, probe / 1000) if steepest <= 1e-15 else (0.01 / steepest) ** (1 / (order + 1))
    return min(100 * probe, step, length)
