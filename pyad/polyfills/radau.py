"""The implicit Radau IIA method of order five, for stiff systems."""

import numpy as np

import pyad
from pyad.library.stiff.collocation import INTERPOLANT, NODES, POWERS, StiffSystem, combined, slopes
from pyad.library.stiff.jacobians import Hint
from pyad.polyfills import Floats, Function, Rates, Truth
from pyad.polyfills.probes import Probes
from pyad.polyfills.runge_kutta import Attempt

# The error is how far the cubic misses the equation at these fractions of the step, with stiff
# parts damped. Only the second shows whether it interpolates those parts well.
_CHECKS = np.array([0.0, 0.4])
_CHECKED_SLOPES = (POWERS * _CHECKS[:, None] ** (POWERS - 1)) @ INTERPOLANT
# Where the rate is evaluated, and from the changes at the nodes, the change by each of those.
_FRACTIONS = np.concatenate([NODES, _CHECKS])
_CHANGES_BY = np.vstack([np.eye(3), _CHECKS[:, None] ** POWERS @ INTERPOLANT])

_MOST_ITERATIONS = 10
_SETTLED, _UNSETTLED_ERROR = 0.01, 50.0  # in tolerances


class Radau:
    """An implicit Runge-Kutta method, with the two kinds of step that a `Pair` has."""

    error_order = 3

    def __init__(self, probes: Probes, t: float, hint: Hint) -> None:
        self.system = StiffSystem(probes.function, t, probes.start[0], hint)

    def attempt(
        self, probes: Probes, t: float, h: float, jet: Floats, scale_at: Function
    ) -> Attempt:
        """As `Pair.attempt`, and last the number of Newton iterations that the probes need.

        The rows are solved in turn, since each needs only those before it, and one fits in a cache.
        """
        matrix, n = self.system.newton_matrix(t, h, jet[0], checks=True), jet.shape[1]
        after, estimate, errors, most = jet.copy(), np.zeros((1, n)), np.zeros(len(jet)), 1
        # At each of `_FRACTIONS`: the solution, and the sum of its tangents.
        states, tangents = np.zeros((len(_FRACTIONS), n)), np.zeros((len(_FRACTIONS), n))

        def rates(row: int, first: int, count: int, changes: Floats) -> Floats:
            found = np.empty((count, n))
            for k in range(first, first + count):
                own = jet[row] + (changes[k] if first == 0 else combined(_CHANGES_BY[k], changes))
                time = t + _FRACTIONS[k] * h
                found[k - first] = probes.row(row, time, states[k], tangents[k], own)
            return found

        is_settled: Truth = np.True_
        for row in range(len(jet)):
            changes, weights = np.zeros((3, n)), np.zeros(n)
            unsettled, iterations = np.float64(np.inf), 0
            while iterations < _MOST_ITERATIONS:
                update = matrix.update(rates(row, 0, 3, changes) - slopes(changes, h))
                changes += update
                iterations += 1
                if iterations > 1:
                    after[row] = jet[row] + changes[2]
                    weights[:] = 1 / scale_at(after, row)
                    previous, unsettled = unsettled, _largest(update * weights)
                    if unsettled < _SETTLED or not unsettled < previous:
                        break
            is_settled = is_settled and unsettled < _SETTLED
            # The last iteration only showed that the one before it was enough.
            most = max(most, iterations - 1)
            for k in range(len(_FRACTIONS)):
                if row == 0:
                    states[k] = jet[0] + combined(_CHANGES_BY[k], changes)
                elif probes.order == 2 and row <= probes.count:
                    tangents[k] += jet[row] + combined(_CHANGES_BY[k], changes)
            if row < probes.checked:
                cubic = np.stack([combined(each, changes) for each in _CHECKED_SLOPES.tolist()])
                missed = matrix.damped(rates(row, 3, len(_CHECKS), changes) - cubic * (1 / h))
                errors[row] = _largest(missed * weights)
                if row == 0:
                    estimate[0] = missed[0]
        if not is_settled:
            errors[:] = np.maximum(errors, _UNSETTLED_ERROR)
        return after, estimate, errors, most

    def advance(
        self, rates: Rates, t: float, h: float, y: Floats, iterations: int, is_dense: bool
    ) -> tuple[Floats, Floats | None]:
        """The state after a step, and the coefficients of its interpolant if they are wanted."""
        matrix = self.system.newton_matrix(t, h, y, checks=False)
        changes, found = np.zeros((3, len(y))), np.zeros((3, len(y)))
        for _ in range(iterations + 1):
            for node in range(3):
                found[node] = pyad.stop_gradient(rates(t + NODES[node] * h, y + changes[node]))
            changes += matrix.update(found - slopes(changes, pyad.stop_gradient(h)))
        solved = self.system.with_derivative(t, h, y, changes, iterations)
        return y + solved[2], INTERPOLANT @ solved if is_dense else None


def _largest(errors: Floats) -> np.float64:
    """The largest root mean square of a row."""
    return np.sqrt(np.einsum("ij,ij->i", errors, errors).max() / errors.shape[1])
