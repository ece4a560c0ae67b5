"""The implicit Radau IIA method of order five, for stiff systems."""

import numpy as np

import pyad
from pyad.polyfills import Floats, Function, Rates
from pyad.polyfills.probes import Probes
from pyad.polyfills.runge_kutta import Attempt, root_mean_square

_NODES = np.array([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1.0])
_POWERS = np.arange(1, 4)
# From the changes of state at the nodes: the cubic through them, and its slopes at the nodes.
_INTERPOLANT = np.linalg.inv(_NODES[:, None] ** _POWERS)
_SLOPES = (_POWERS * _NODES[:, None] ** (_POWERS - 1)) @ _INTERPOLANT

# In the eigenvectors of `_SLOPES`, Newton's system splits into a real one and a conjugate pair.
_EIGENVALUES, _VECTORS = np.linalg.eig(_SLOPES)
_REAL, _COMPLEX = np.argsort(_EIGENVALUES.imag)[1:]
_REAL_SHIFT, _COMPLEX_SHIFT = float(_EIGENVALUES[_REAL].real), complex(_EIGENVALUES[_COMPLEX])
_TO_REAL, _TO_COMPLEX = (
    np.linalg.inv(_VECTORS)[_REAL].real.copy(),
    np.linalg.inv(_VECTORS)[_COMPLEX],
)
_FROM_REAL, _FROM_COMPLEX = _VECTORS[:, _REAL].real.copy(), 2 * _VECTORS[:, _COMPLEX]

# The error is how far the cubic misses the equation at these fractions of the step, with stiff
# parts damped. Only the second shows whether it interpolates those parts well.
_CHECKS = np.array([0.0, 0.4])
_CHECKED_CHANGES = _CHECKS[:, None] ** _POWERS @ _INTERPOLANT
_CHECKED_SLOPES = (_POWERS * _CHECKS[:, None] ** (_POWERS - 1)) @ _INTERPOLANT

_MOST_ITERATIONS = 10
_SETTLED = 0.01  # in tolerances


class Radau:
    """An implicit Runge-Kutta method, with the two kinds of step that a `Pair` has."""

    error_order = 3

    def attempt(
        self, probes: Probes, t: float, h: float, jet: Floats, scale_at: Function
    ) -> Attempt:
        """As `Pair.attempt`, and last the number of Newton iterations."""
        newton = _Newton(probes.function, t, h, jet[0])

        def rates(t: float, flat: Floats) -> Floats:
            return probes(t, flat.reshape(jet.shape)).ravel()

        changes, unsettled, iterations = np.zeros((3, jet.size)), np.float64(np.inf), 0
        scale = np.zeros(jet.shape)
        while iterations < _MOST_ITERATIONS:
            update = newton.update(rates, jet.ravel(), changes)
            changes += update
            iterations += 1
            scale[:] = scale_at(jet + changes[2].reshape(jet.shape))
            previous = unsettled
            unsettled = root_mean_square(update.reshape(3, *jet.shape) / scale).max()
            # Each order of derivative starts to settle one iteration after the order below it.
            if iterations > probes.order and (
                unsettled < _SETTLED or (iterations > probes.order + 1 and not unsettled < previous)
            ):
                break
        missed = np.zeros((len(_CHECKS), jet.size))
        for k in range(len(_CHECKS)):
            point = jet.ravel() + _CHECKED_CHANGES[k] @ changes
            missed[k] = rates(t + _CHECKS[k] * h, point) - _CHECKED_SLOPES[k] @ changes / h
        estimates = _applied(newton.real, missed).reshape(-1, *jet.shape)
        errors = root_mean_square(estimates / scale).max(axis=0)
        if not unsettled < _SETTLED:
            errors[:] = np.maximum(errors, 50.0)
        return jet + changes[2].reshape(jet.shape), estimates[0], errors, iterations

    def advance(
        self, rates: Rates, t: float, h: float, y: Floats, iterations: int, is_dense: bool
    ) -> tuple[Floats, Floats | None]:
        """The state after a step, and the coefficients of its interpolant."""
        newton, changes = _Newton(rates, t, h, y), np.zeros((3, len(y)))
        for _ in range(iterations):
            changes += newton.update(rates, y, changes)
        return y + changes[2], _INTERPOLANT @ changes


class _Newton:
    """Newton's iteration for a step. Its matrices don't move its limit, so need no derivative."""

    def __init__(self, rates: Rates, t: float, h: float, y: Floats) -> None:
        self.t, self.h = t, h
        jacobian = pyad.jacobian(lambda y: rates(t, y), y.copy(), outputs="return")
        jacobian, h = pyad.stop_gradient((np.where(np.isfinite(jacobian), jacobian, 0), h))
        self.real = np.linalg.inv(_REAL_SHIFT / h * np.eye(len(y)) - jacobian)
        self.complex = np.linalg.inv(_COMPLEX_SHIFT / h * np.eye(len(y)) - jacobian)

    def update(self, rates: Rates, y: Floats, changes: Floats) -> Floats:
        """The correction to the changes of `y` at the nodes. It may be several states in a row."""
        residual = -(_SLOPES @ changes) / self.h
        for node in range(3):
            residual[node] += rates(self.t + _NODES[node] * self.h, y + changes[node])
        real = np.outer(_FROM_REAL, _applied(self.real, _TO_REAL @ residual))
        return real + np.outer(_FROM_COMPLEX, _applied(self.complex, _TO_COMPLEX @ residual)).real


def _applied(matrix: Floats, vectors: Floats) -> Floats:
    return vectors.reshape(-1, len(matrix)) @ matrix.T
