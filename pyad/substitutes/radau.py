"""The implicit Radau IIA method of order five, for stiff systems."""

from collections.abc import Callable
from typing import Any

import numpy as np

import pyad
from pyad.substitutes import stacked
from pyad.substitutes.runge_kutta import Control, Rates, Trajectory, next_time, root_mean_square

_NODES = np.array([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1.0])
_POWERS = np.arange(1, 4)
# From the changes of state at the nodes: the cubic through them, and its slopes at the nodes.
_INTERPOLANT = np.linalg.inv(_NODES[:, None] ** _POWERS)
_SLOPES = (_POWERS * _NODES[:, None] ** (_POWERS - 1)) @ _INTERPOLANT
_REAL_EIGENVALUE = 3 + 3 ** (2 / 3) - 3 ** (1 / 3)  # of `_SLOPES`

_MOST_ITERATIONS = 10
# In tolerances. The derivative settles a little later than the value, hence so small a figure.
_SETTLED = 1e-3


def integrate_stiff_until(
    is_over: Callable[[Any, Any], Any], rates: Rates, span: Any, y0: Any, control: Control
) -> Trajectory:
    """Step to the end of `span`, or until `is_over(t, y)` after a step."""
    t, end, y, n = np.float64(span[0]), np.float64(span[1]), y0.copy(), len(y0)
    size = pyad.stop_gradient(abs(end - t) * 1e-6)
    rtol, evaluations = np.maximum(control.rtol, 1e-11), 0
    times, states, coefficients = [t], [y.copy()], []
    while True:
        t_new = next_time(t, end, pyad.stop_gradient(min(size, control.max_step)))
        h, scale = t_new - t, control.atol + rtol * np.abs(y)
        # Newton's matrix needs no derivative, for the point that it converges to is the same.
        jacobian = pyad.stop_gradient(pyad.jacobian(rates, t, y.copy(), outputs="return", wrt=1))
        step, identity = pyad.stop_gradient(h), np.eye(n)
        inverse = np.linalg.inv(np.kron(_SLOPES / step, identity) - np.kron(np.eye(3), jacobian))
        changes, k, unsettled = np.zeros((3, n)), np.zeros((3, n)), np.float64(np.inf)
        for iteration in range(_MOST_ITERATIONS):
            for node in range(3):
                k[node] = rates(t + _NODES[node] * h, y + changes[node])
            update = (inverse @ (k - _SLOPES @ changes / h).ravel()).reshape(3, n)
            changes += update
            evaluations += 3
            previous, unsettled = unsettled, root_mean_square((update / scale).ravel())
            if iteration > 0 and not _SETTLED <= unsettled < previous:
                break
        # The error is how far the cubic misses the slope at the start, with stiff parts damped.
        missed = rates(t, y.copy()) - _INTERPOLANT[0] @ changes / h
        damping = _REAL_EIGENVALUE / step * identity - jacobian
        error = np.linalg.solve(damping, pyad.stop_gradient(missed))
        error = root_mean_square(error / np.maximum(scale, rtol * np.abs(y + changes[2])))
        if not (unsettled < _SETTLED and error < 1):
            size = abs(h) / 3
            continue
        size = abs(h) * min(0.9 * max(error, 1e-100) ** -0.25, 5.0)
        t = t_new
        y += changes[2]
        times.append(t)
        states.append(y.copy())
        coefficients.append(_INTERPOLANT @ changes)
        if is_over(t, y) or t == end:
            break
    return Trajectory(stacked(times), stacked(states), stacked(coefficients), evaluations)
