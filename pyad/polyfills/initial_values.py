"""Polyfills of `solve_ivp` and `odeint`, which pick a method and put the result together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import pyad
from pyad.library.base.elementwise import with_derivative
from pyad.polyfills import CannotPolyfill, Floats, Function, Rates, Reals, Result, Truth
from pyad.polyfills.events import Events
from pyad.polyfills.probes import Probes
from pyad.polyfills.radau import Radau
from pyad.polyfills.runge_kutta import PAIRS, Control, integrate_until
from pyad.polyfills.solutions import Solution, from_reals, to_reals
from pyad.polyfills.stepping import Span, choose_steps, take_steps
from pyad.tracing.concretisation import is_ever_active

__all__ = ["odeint", "solve_ivp"]

_MESSAGES = (
    "The solver successfully reached the end of the integration interval.",
    "A termination event occurred.",
)
# Where all is at rest, the error is zero whatever the step, and a long one could miss a pulse.
_FEWEST_STEPS, _FEWEST_STEPS_BESIDE_SCIPYS = 200, 50
# Errors add up over the steps, and an explicit pair's estimate is too low at a kink.
_MARGIN = 100
_MOST_EXPLICIT_STEPS, _MOST_STEPS_BEYOND_SCIPYS = 20_000, 200_000
# Implicit steps are cheap for a small system, so there the pace of a few steps may decide.
_SMALL_SYSTEM, _PACED_STEPS = 32, 1000
_IMPLICIT = ("Radau", "BDF", "LSODA")
_LOOSEST_RTOL = 1e-6


def solve_ivp(
    fun: Function,
    t_span: Sequence[float],
    y0: ArrayLike,
    method: str = "RK45",
    t_eval: ArrayLike | None = None,
    dense_output: bool = False,
    events: Function | Sequence[Function] | None = None,
    vectorized: bool = False,
    args: Sequence[object] | None = None,
    *,
    rtol: Reals = 1e-3,
    atol: Reals = 1e-6,
    max_step: float = np.inf,
    first_step: float | None = None,
    jac: object = None,
    jac_sparsity: object = None,
) -> Result:
    """An explicit method takes SciPy's own steps, so that the result agrees up to rounding."""
    if method not in PAIRS and method not in _IMPLICIT:
        raise CannotPolyfill(f"`solve_ivp` with the method {method!r}")
    if method in _IMPLICIT and np.any(rtol > _LOOSEST_RTOL):
        raise CannotPolyfill(
            f"`solve_ivp` with the method {method!r} and an `rtol` above {_LOOSEST_RTOL}. It takes "
            "other steps than SciPy does, so the two agree only as far as both are accurate"
        )
    args, y0 = () if args is None else tuple(args), np.asarray(y0)
    y0 = np.asarray(y0, complex if np.iscomplexobj(y0) else float)
    start, end = t_span
    if y0.ndim != 1 or not max_step > 0 or start == end:
        raise CannotPolyfill("`solve_ivp` with this `y0`, `max_step` or `t_span`")

    def rates(t: float, y: Floats) -> Floats:
        found = np.asarray(fun(t, y[:, None] if vectorized else y, *args), y0.dtype)
        return np.broadcast_to(found.ravel(), y0.shape)

    span = np.float64(start), np.float64(end)
    watched = Events([events] if callable(events) else events or (), args, start, y0)
    control = Control(*pyad.stop_gradient((rtol, np.asarray(atol), max_step, first_step)))
    if method in _IMPLICIT:
        probes = _probes(rates, span, y0, spare=1)
        solution, evaluations = _stiff(probes, span, y0, control, watched.is_over)
    else:
        is_dense = dense_output or t_eval is not None or events is not None
        solution, evaluations = _explicit(method, rates, span, y0, control, watched, is_dense)
    (t, y), status, t_events, y_events = solution.at_steps(), 0, None, None
    if events is not None:
        t_events, y_events, stop = watched.found(solution)
        if stop is not None:
            (t[-1], y[-1]), status = stop, 1
    y = y.T
    if t_eval is not None:
        wanted = _in_order(np.array(t_eval), start, end)
        t = wanted[(t[-1] - wanted) * (end - start) >= 0] if status else wanted
        y = solution(t)
    return Result(
        t=t,
        y=y,
        sol=solution if dense_output else None,
        t_events=t_events,
        y_events=y_events,
        nfev=evaluations,
        njev=0,
        nlu=0,
        status=status,
        message=_MESSAGES[status],
        success=True,
    )


def odeint(
    func: Function,
    y0: ArrayLike,
    t: ArrayLike,
    args: Sequence[object] = (),
    Dfun: object = None,
    *,
    rtol: Reals | None = None,
    atol: Reals | None = None,
    hmax: float = 0.0,
    mxstep: int = 0,
    tfirst: bool = False,
) -> Floats:
    """In place of LSODA: an explicit pair, or Radau's method if that takes too many steps."""
    t, y0 = np.asarray(t, float), np.array(y0, float, ndmin=1)
    _in_order(t, t[0], t[-1], strictly=False)
    rtol, atol = (np.asarray(1.49012e-8 if x is None else x) for x in (rtol, atol))
    control = Control(*pyad.stop_gradient((rtol, atol, float(hmax) if hmax > 0 else np.inf)))

    def rates(t: float, y: Floats) -> Floats:
        found = np.asarray(func(t, y, *args) if tfirst else func(y, t, *args), float)
        if found.ndim > 1 or found.size != len(y):
            raise RuntimeError("The array returned by func does not have the size of y0.")
        return found.ravel()

    if y0.ndim != 1:
        raise ValueError("Initial condition y0 must be one-dimensional.")
    return _at_start(rates, t, y0) if t[0] == t[-1] else _switching(rates, t, y0, control)


def _at_start(rates: Rates, t: Floats, y0: Floats) -> Floats:
    """`y0` for each time. A step of length zero gives it the derivatives by the times."""
    states = np.tile(y0, (len(t), 1))
    for k in range(1, len(t) if is_ever_active(t) else 1):
        after, _ = PAIRS["RK45"].advance(rates, t[0], t[k] - t[0], y0, 0, is_dense=False)
        states[k] = with_derivative(y0, after)
    return states


def _switching(rates: Rates, t: Floats, y0: Floats, control: Control) -> Floats:
    span, count, mark = (t[0], t[-1]), np.zeros(1, int), pyad.stop_gradient(t[:1])

    def seems_stiff(now: float, y: Floats) -> Truth:
        count[0] += 1
        is_slow = False
        if len(y) <= _SMALL_SYSTEM and count[0] % _PACED_STEPS == 0:
            is_slow = _MOST_EXPLICIT_STEPS * abs(now - mark[0]) < _PACED_STEPS * abs(span[1] - now)
            mark[0] = now
        return is_slow or count[0] >= _MOST_EXPLICIT_STEPS

    probes, pair = _probes(rates, span, y0, spare=1), PAIRS["RK45"]
    finer = _refined(control, y0, _MARGIN, span, _FEWEST_STEPS)
    steps = choose_steps(pair, probes, _held(span), finer, seems_stiff)
    if steps.times[-1] == t[-1]:
        path = take_steps(pair, probes, steps, span, y0, is_dense=True)
        states = Solution(probes, steps, path, y0, control).at(t, 0.0)
    else:
        states = _stiff(probes, span, y0, control, _never)[0].at(t, 0.0)
    return states


def _explicit(
    method: str,
    rates: Rates,
    span: Span,
    y0: Floats,
    control: Control,
    events: Events,
    is_dense: bool,
) -> tuple[Solution, int]:
    """The derivative's steps subdivide SciPy's, and so pass over nothing that those have found."""

    def held_rates(t: float, y: Floats) -> Any:
        return pyad.stop_gradient(rates(t, y))

    probes = _probes(rates, span, y0)
    first_rate, y = pyad.stop_gradient((rates(span[0], y0), y0))
    scipys, evaluations = integrate_until(
        events.is_over, held_rates, _held(span), y, first_rate, PAIRS[method], control, is_dense
    )
    pair, stops = PAIRS["RK45" if method == "RK23" else method], scipys.times
    finer = _refined(control, y0, _MARGIN, stops, _FEWEST_STEPS_BESIDE_SCIPYS)
    patience = _MOST_STEPS_BEYOND_SCIPYS + 10 * len(stops)
    steps = choose_steps(pair, probes, stops, finer, _never, patience)
    path = take_steps(pair, probes, steps, span, to_reals(y0), is_dense=is_dense)
    return Solution(probes, steps, path, y0, control, scipys), evaluations


def _stiff(
    probes: Probes, span: Span, y0: Floats, control: Control, is_over: Function
) -> tuple[Solution, int]:
    """Radau's estimate of its error is two orders too cautious, so it needs no margin."""
    finer = _refined(control, y0, 1, span, _FEWEST_STEPS)
    finer.rtol = np.maximum(finer.rtol, 1e-11)
    steps = choose_steps(
        Radau(), probes, _held(span), finer, lambda t, x: is_over(t, from_reals(x, y0))
    )
    path = take_steps(Radau(), probes, steps, span, to_reals(y0), is_dense=True)
    return Solution(probes, steps, path, y0, control), 3 * steps.iterations.sum()


def _probes(rates: Rates, span: Span, y0: Floats, spare: int = 0) -> Probes:
    def in_reals(t: float, x: Floats) -> Floats:
        return to_reals(rates(t, from_reals(x, y0)))

    moves = is_ever_active(y0) or is_ever_active(span[0])
    return Probes(in_reals, span[0], to_reals(y0), moves_y=moves, spare=spare)


def _refined(
    control: Control, y0: Floats, margin: float, times: Span | Floats, fewest: int
) -> Control:
    """Tighter limits, on the state in real numbers."""
    parts = 2 if np.iscomplexobj(y0) else 1
    rtol, atol = (np.tile(np.zeros(len(y0)) + x, parts) for x in (control.rtol, control.atol))
    longest = min(control.max_step, pyad.stop_gradient(abs(times[-1] - times[0])) / fewest)
    return Control(np.maximum(rtol / margin, 1e-13), atol / margin, longest)


def _held(span: Span) -> Floats:
    return pyad.stop_gradient(np.array(span))


def _never(t: float, y: Floats) -> bool:
    return False


def _in_order(times: Floats, start: float, end: float, *, strictly: bool = True) -> Floats:
    gaps = np.sign(end - start) * np.diff(np.concatenate([[start], times, [end]]))
    if (gaps < 0).any() or (strictly and (gaps[1:-1] == 0).any()):
        raise CannotPolyfill("output times that are out of order, or outside the span")
    return times
