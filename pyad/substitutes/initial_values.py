"""`solve_ivp` and `odeint`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pyad.substitutes import CannotSubstitute, Result, stacked
from pyad.substitutes.radau import integrate_stiff_until
from pyad.substitutes.runge_kutta import PAIRS, Control, Trajectory, integrate_until
from pyad.substitutes.scalar_roots import brentq

__all__ = ["odeint", "solve_ivp"]

Function = Callable[..., Any]
_MESSAGES = (
    "The solver successfully reached the end of the integration interval.",
    "A termination event occurred.",
)
# Near an equilibrium the error is zero whatever the step, but the derivative's error is not.
_FEWEST_STEPS = 200
_MOST_EXPLICIT_STEPS = 20_000
_IMPLICIT = ("Radau", "BDF", "LSODA")
_LOOSEST_RTOL = 1e-6


def solve_ivp(
    fun: Function,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    *,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    max_step: Any = np.inf,
    first_step: Any = None,
    jac: Any = None,
    jac_sparsity: Any = None,
) -> Any:
    """An explicit method takes SciPy's own steps, so that the result agrees up to rounding."""
    if method not in PAIRS and method not in _IMPLICIT:
        raise CannotSubstitute(f"`solve_ivp` with the method {method!r}")
    if method in _IMPLICIT and np.any(rtol > _LOOSEST_RTOL):
        raise CannotSubstitute(
            f"`solve_ivp` with the method {method!r} and an `rtol` above {_LOOSEST_RTOL}. It takes "
            "other steps than SciPy does, so the two agree only as far as both are accurate"
        )
    args, y0 = () if args is None else tuple(args), np.asarray(y0)
    y0 = np.asarray(y0, complex if np.iscomplexobj(y0) else float)
    start, end = t_span
    if y0.ndim != 1 or not max_step > 0 or start == end:
        raise CannotSubstitute("`solve_ivp` with this `y0`, `max_step` or `t_span`")

    def rates(t: Any, y: Any) -> Any:
        return np.asarray(fun(t, y[:, None] if vectorized else y, *args), y0.dtype).ravel()

    watched = _Events([events] if callable(events) else events or (), args, start, y0)
    control = Control(rtol, np.asarray(atol), max_step, first_step)
    if method in _IMPLICIT:
        control.max_step = min(max_step, abs(end - start) / _FEWEST_STEPS)
        path = integrate_stiff_until(watched.is_over, rates, (start, end), y0, control)
    else:
        is_dense = dense_output or t_eval is not None or events is not None
        path = integrate_until(
            watched.is_over, rates, (start, end), y0, PAIRS[method], control, is_dense=is_dense
        )
    t, y, status, t_events, y_events = path.times, path.states.T, 0, None, None
    if events is not None:
        t_events, stop = watched.times(path)
        y_events = [path(times).T if len(times) else np.zeros(0) for times in t_events]
        if stop is not None:
            t, y, status = t.copy(), y.copy(), 1
            t[-1], y[:, -1] = stop, path(stop)
    if t_eval is not None:
        wanted = _in_order(np.array(t_eval), start, end)
        t = wanted[(t[-1] - wanted) * (end - start) >= 0] if status else wanted
        y = path(t)
    return Result(
        t=t,
        y=y,
        sol=path if dense_output else None,
        t_events=t_events,
        y_events=y_events,
        nfev=path.evaluations,
        njev=0,
        nlu=0,
        status=status,
        message=_MESSAGES[status],
        success=True,
    )


def odeint(
    func: Function,
    y0: Any,
    t: Any,
    args: Any = (),
    Dfun: Any = None,
    *,
    rtol: Any = None,
    atol: Any = None,
    hmax: Any = 0.0,
    mxstep: Any = 0,
    tfirst: bool = False,
) -> Any:
    """In place of LSODA: an explicit pair, or Radau's method if that takes too many steps."""
    t, y0 = np.asarray(t, float), np.array(y0, float, ndmin=1)
    _in_order(t, t[0], t[-1], strictly=False)
    longest, steps = abs(t[-1] - t[0]) / _FEWEST_STEPS, np.zeros(1, int)
    rtol, atol = (np.asarray(1.49012e-8 if x is None else x) / 100 for x in (rtol, atol))

    def rates(t: Any, y: Any) -> Any:
        return np.asarray(func(t, y, *args) if tfirst else func(y, t, *args), float).ravel()

    def seems_stiff(t: Any, y: Any) -> Any:
        steps[0] += 1
        return steps[0] >= _MOST_EXPLICIT_STEPS

    if t[0] == t[-1]:
        return np.tile(y0, (len(t), 1))
    control = Control(rtol, atol, min(longest, hmax) if hmax > 0 else longest, is_held=True)
    span = t[0], t[-1]
    path = integrate_until(seems_stiff, rates, span, y0, PAIRS["RK45"], control, is_dense=True)
    if path.times[-1] != t[-1]:
        path = integrate_stiff_until(lambda t, y: False, rates, span, y0, control)
    return path(t).T


def _in_order(times: Any, start: Any, end: Any, *, strictly: bool = True) -> Any:
    gaps = np.sign(end - start) * np.diff(np.concatenate([[start], times, [end]]))
    if (gaps < 0).any() or (strictly and (gaps[1:-1] == 0).any()):
        raise CannotSubstitute("output times that are out of order, or outside the span")
    return times


class _Events:
    """Counts crossings during the steps, and finds their times afterwards."""

    def __init__(self, events: Sequence[Function], args: Any, t: Any, y: Any) -> None:
        self.events, self.args = events, args
        if events:
            self.directions = np.array([getattr(event, "direction", 0) for event in events])
            self.limits = [int(getattr(event, "terminal", None) or 0) for event in events]
            self.values = self._values_at(t, y)
            self.counts = np.zeros(len(events), int)
            self.crossings: list[Any] = []

    def _values_at(self, t: Any, y: Any) -> Any:
        return np.array([event(t, y, *self.args) for event in self.events], float).ravel()

    def is_over(self, t: Any, y: Any) -> Any:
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

    def times(self, path: Trajectory) -> tuple[list[Any], Any]:
        """The times of each event, and that of the one that ended the run, if any did."""
        crossings, sign = stacked(self.crossings), np.sign(path.times[-1] - path.times[0])
        found, stops = [], []
        for k, event in enumerate(self.events):
            steps = np.nonzero(crossings[:, k])[0]
            times = np.zeros(len(steps))
            for j in range(len(steps)):
                ends = path.times[steps[j]], path.times[steps[j] + 1]
                along = partial(self._along, event, path, steps[j])
                times[j] = brentq(along, *ends, xtol=4 * np.finfo(float).eps)
            found.append(times)
            if 0 < self.limits[k] <= len(times):
                stops.append(sign * times[-1])
        if not stops:
            return found, None
        return [times[sign * times <= min(stops)] for times in found], sign * min(stops)

    def _along(self, event: Function, path: Trajectory, step: Any, t: Any) -> Any:
        return event(t, path.within(step, t), *self.args)
