"""Polyfills of `solve_ivp` and `odeint`, which pick a method and put the result together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import integrate

import pyad
from pyad.library.base.intrinsics import decided
from pyad.library.stiff.jacobians import Hint
from pyad.polyfills import CannotPolyfill, Floats, Function, Reals, Result
from pyad.polyfills.events import Events
from pyad.polyfills.integrations import Problem
from pyad.polyfills.runge_kutta import PAIRS, Control

__all__ = ["odeint", "solve_ivp"]

_MESSAGES = (
    "The solver successfully reached the end of the integration interval.",
    "A termination event occurred.",
)
_IMPLICIT = ("Radau", "BDF", "LSODA")
_NAMES: dict[object, str] = {getattr(integrate, name): name for name in (*PAIRS, *_IMPLICIT)}
# Up to this, SciPy's value is as good as the exact one, and so Python need not run to find it.
_TIGHT_RTOL = 1e-6


def solve_ivp(
    fun: Function,
    t_span: Sequence[float],
    y0: ArrayLike,
    method: str | type = "RK45",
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
    min_step: float | None = None,
    jac: Any = None,
    jac_sparsity: object = None,
    lband: int | None = None,
    uband: int | None = None,
) -> Result:
    """The steps for the value are SciPy's, but for an implicit method at a tight tolerance."""
    name: Any = _NAMES.get(method, method)
    if name not in PAIRS and name not in _IMPLICIT:
        raise CannotPolyfill(f"`solve_ivp` with the method {method!r}")
    args, y0 = () if args is None else tuple(args), np.asarray(y0)
    y0 = np.asarray(y0, complex if np.iscomplexobj(y0) else float)
    start, end = t_span
    if y0.ndim != 1 or not max_step > 0 or start == end:
        raise CannotPolyfill("`solve_ivp` with this `y0`, `max_step` or `t_span`")

    def rates(t: float, y: Floats) -> Floats:
        found = np.asarray(fun(t, y[:, None] if vectorized else y, *args), y0.dtype)
        return np.broadcast_to(found.ravel(), y0.shape)

    watched = Events([events] if callable(events) else events or (), args, start, y0)
    control = Control(*pyad.stop_gradient((rtol, np.asarray(atol), max_step, first_step)))
    span, hint = (np.float64(start), np.float64(end)), Hint(jac_sparsity, lband, uband)
    problem = Problem(rates, span, y0, control, hint)
    is_dense = dense_output or t_eval is not None or events is not None
    if name in PAIRS:
        run, counts = problem.explicit(name, watched.is_over, is_dense)
    elif _is_tight(control.rtol):
        run, counts = problem.stiff(watched.is_over)
    else:
        options = {
            "rtol": control.rtol,
            "atol": control.atol,
            "max_step": control.max_step,
            "first_step": control.first_step,
            "min_step": min_step,
            "jac": (lambda t, y: jac(t, y, *args)) if callable(jac) else jac,
            "jac_sparsity": jac_sparsity,
            "lband": lband,
            "uband": uband,
        }
        run, counts = problem.implicit(name, options, watched.is_over, is_dense)
    wanted = None if t_eval is None else _in_order(np.array(t_eval), start, end)
    solution, status, t_events, y_events = None, 0, None, None
    if wanted is not None and events is None and not dense_output:
        t, y = wanted, run.at(np.asarray(wanted, float)).T
    else:
        solution = run.solution(is_dense=is_dense)
        t, y = solution.at_steps()
        if events is not None:
            t_events, y_events, stop = watched.found(solution)
            if stop is not None:
                (t[-1], y[-1]), status = stop, 1
        y = y.T
        if wanted is not None:
            t = wanted[(t[-1] - wanted) * (end - start) >= 0] if status else wanted
            y = solution(t)
    return Result(
        t=t,
        y=y,
        sol=solution if dense_output else None,
        t_events=t_events,
        y_events=y_events,
        nfev=int(counts[0]),
        njev=int(counts[1]),
        nlu=int(counts[2]),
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
    col_deriv: int = 0,
    *,
    ml: int | None = None,
    mu: int | None = None,
    rtol: Reals | None = None,
    atol: Reals | None = None,
    h0: float = 0.0,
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
    return Problem(rates, (t[0], t[-1]), y0, control, Hint(None, ml, mu)).states_at(t)


def _is_tight(rtol: Reals) -> bool:
    is_tight = np.all(np.asarray(rtol) <= _TIGHT_RTOL) if np.ndim(rtol) else rtol <= _TIGHT_RTOL
    return decided(is_tight, "whether `rtol` is so loose that SciPy must find the value")


def _in_order(times: Floats, start: float, end: float, *, strictly: bool = True) -> Floats:
    gaps = np.sign(end - start) * np.diff(np.concatenate([[start], times, [end]]))
    if (gaps < 0).any() or (strictly and (gaps[1:-1] == 0).any()):
        raise CannotPolyfill("output times that are out of order, or outside the span")
    return times
