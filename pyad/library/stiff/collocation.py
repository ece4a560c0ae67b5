"""The equations of a Radau IIA step: their Newton matrix, and the derivative of their solution.

The unknowns are the *changes* of the state at three nodes, where the cubic through them must have
the rate as its slope.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pyad.library.base.control import each_below, loop, when
from pyad.library.base.elementwise import stop_gradient
from pyad.library.base.operands import as_static, unwrapped
from pyad.library.base.outlined import Outlined, followed, outline
from pyad.library.implicit.equations import Equation, with_implicit_derivative
from pyad.library.implicit.solvers import Inverse, Solver
from pyad.library.numpy.creation import ones, zeros
from pyad.library.stiff.factors import Inverses, Solve, SparseLU, factorisation
from pyad.library.stiff.jacobians import Hint, Jacobian, find_pattern
from pyad.tracing.arrays import Array, constant
from pyad.tracing.elements import FLOAT, INT, real
from pyad.tracing.scalars import integer
from pyad.tracing.trace import current

NODES = np.array([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1.0])
POWERS = np.arange(1, 4)
# From the changes: the coefficients of the cubic, and its slopes at the nodes.
INTERPOLANT = np.linalg.inv(NODES[:, None] ** POWERS)
_SLOPES = (POWERS * NODES[:, None] ** (POWERS - 1)) @ INTERPOLANT

# In the eigenvectors of `_SLOPES`, Newton's system splits into a real one and a conjugate pair.
_EIGENVALUES, _VECTORS = np.linalg.eig(_SLOPES)
_REAL, _COMPLEX = np.argsort(_EIGENVALUES.imag)[1:]


def _planes(x: np.ndarray) -> np.ndarray:
    return np.array([x[_REAL].real, x[_COMPLEX].real, x[_COMPLEX].imag])


_SHIFTS, _TO_PLANES = _planes(_EIGENVALUES), _planes(np.linalg.inv(_VECTORS))
_FROM_PLANES = np.linalg.inv(_TO_PLANES)


def combined(weights: Any, x: Any) -> Any:
    """`weights @ x` for three rows, as elementwise work that fuses."""
    return weights[0] * x[0] + weights[1] * x[1] + weights[2] * x[2]


def _mixed(matrix: np.ndarray, x: Any) -> Any:
    return np.stack([combined(weights, x) for weights in matrix.tolist()])


def slopes(changes: Any, h: Any) -> Any:
    """The slope of the cubic at each node."""
    return _mixed(_SLOPES, changes) * (1 / h)


class NewtonMatrix:
    """The factored Jacobian of a step's equations, with the rate's taken at the step's start."""

    def __init__(self, lu: SparseLU | Inverses, products: Any, h: Any) -> None:
        self._lu, self._factors = lu, lu.factor(products, constant(_SHIFTS) / h)

    def update(self, residual: Any, transpose: bool = False) -> Any:
        """What to add to the changes. `residual` has a row for each node, of one or more states."""
        first, last = (_FROM_PLANES.T, _TO_PLANES.T) if transpose else (_TO_PLANES, _FROM_PLANES)
        b = _mixed(first, residual).reshape(3, -1, self._lu.n)
        x = self._lu.solve(self._factors, b, Solve.ADJOINT if transpose else Solve.BOTH)
        return _mixed(last, x.reshape(residual.shape))

    def damped(self, rates: Any) -> Any:
        """About what these errors in the rate add up to over the step: less, in stiff parts."""
        b = rates.reshape(-1, self._lu.n)
        return self._lu.solve(self._factors, b, Solve.REAL_ONLY).reshape(rates.shape)


class _Refinement(Solver):
    """Solves by Newton's own iteration, at the point `[changes, t, h, y, iterations, *data]`.

    The factors only have to make it converge, and the step's probes have shown how soon it does.
    """

    def __init__(self, rate: Outlined, jacobian: Jacobian, lu: SparseLU | Inverses) -> None:
        self._jacobian, self._lu = jacobian, lu

        def residual(flat: Any, t: Any, h: Any, y: Any, _: Any, *data: Any) -> Any:
            changes = flat.reshape(3, -1)
            found, nodes = -slopes(changes, h), constant(NODES)
            with each_below(3) as node:
                found[node] += rate(y + changes[node], t + nodes[node] * h, *data)[0]
            return found.ravel()

        state, time, *data = rate.inputs
        specs = [((3 * lu.n,), FLOAT), time, time, state, ((), INT), *data]
        super().__init__(rate.composed(residual, specs))

    def inverse(self, point: Sequence[Array]) -> Inverse:
        _, t, h, y, iterations, *data = point
        matrix = NewtonMatrix(self._lu, self._jacobian.products(y, t, *data), h)
        count = unwrapped(iterations)

        def solve(b: Any, transpose: bool, rough: bool = False) -> tuple[Any, Any]:
            x, left = zeros(b.shape), b.copy()
            with loop(real(count.expr)) as trip:
                x -= matrix.update(left.reshape(3, -1), transpose).ravel()
                with when(integer(trip, current().depth) < count - 1):
                    left[...] = b - self.product(transpose)(*point, x)[0]
            return x, ones((), bool)

        return solve


class StiffSystem:
    """A function `rates(t, y)` of real vectors, as Radau's method needs it."""

    def __init__(self, rates: Callable[..., Any], t: Any, y: Any, hint: Hint) -> None:
        like = as_static(y), as_static(t, FLOAT)
        rate, self._data = outline(lambda y, t: followed(rates)(unwrapped(t), y), *like)
        rate = replace(rate, function=rate.function.silent())
        pattern = find_pattern(rate, [*(x.copy() for x in like), *self._data], hint)
        self._jacobian = Jacobian(rate, pattern)
        self._lu = factorisation(self._jacobian, pattern, len(y))
        solver = _Refinement(rate, self._jacobian, self._lu)
        self._equation = Equation(solver.residual, solver)
        self.work = self._lu.work
        """The multiplications that a factorisation takes, for each unknown."""

    def newton_matrix(self, t: Any, h: Any, y: Any, *, checks: bool) -> NewtonMatrix:
        """It has no derivative. If it `checks`, a Jacobian outside the pattern records again."""
        point, h = (y, t, *self._data), stop_gradient(as_static(h))
        products = stop_gradient(self._jacobian.products(*point))
        if checks:
            self._jacobian.check_pattern(products, h, *point)
        return NewtonMatrix(self._lu, products, h)

    def with_derivative(self, t: Any, h: Any, y: Any, changes: Any, iterations: Any) -> Any:
        """`changes`, which solve the step, with a derivative that takes so many `iterations`."""
        step = [as_static(t, FLOAT), as_static(h, FLOAT), y, as_static(iterations, INT)]
        found: Any = with_implicit_derivative(self._equation, changes.ravel(), step + self._data)
        return found.reshape(3, -1)
