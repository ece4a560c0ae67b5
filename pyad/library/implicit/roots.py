"""An approximate root, however it was found: refined, judged, and given its derivative."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pyad.errors import PyadError
from pyad.library.base.control import loop_until, when
from pyad.library.base.derivative_warnings import with_warning
from pyad.library.base.elementwise import stop_gradient, with_derivative
from pyad.library.base.intrinsics import irregular
from pyad.library.base.operands import as_static
from pyad.library.base.outlined import Outlined, followed, outline
from pyad.library.implicit.equations import Equation, with_implicit_derivative
from pyad.library.implicit.packing import Packing, has_floats
from pyad.library.implicit.solvers import ConjugateGradients, Dense, Diagonal, Solver
from pyad.library.numpy.creation import zeros
from pyad.support.pytree import map_with_paths
from pyad.tracing.arrays import Array
from pyad.tracing.scalars import Scalar
from pyad.tracing.subfunctions import spec_of
from pyad.tracing.trace import current


class UsersSolve(NamedTuple):
    """The user's `solve(operator, b)`, which `make` builds from the plain values of `operands`."""

    make: Callable[[Sequence[Any]], Callable[[Any, Any], Any]]
    operands: Sequence[Array]


Solve = str | UsersSolve

_LARGEST_DENSE = 200
_MOST_REFINEMENTS = 12
_LOOK_AHEAD = 64


def solver_for(residual: Outlined, solve: Solve) -> Solver:
    """The solver that a `solve=` of `pyad.implicit` names, or "diagonal"."""
    (size,), _ = residual.inputs[0]
    if solve == "auto":
        can_colour = importlib.util.find_spec("scipy") is not None and residual.has_pushforward
        solve = "auto" if size > _LARGEST_DENSE and can_colour else "dense"
    if solve == "diagonal" or (solve == "dense" and size == 1):
        return Diagonal(residual)
    if solve == "dense":
        return Dense(residual)
    if solve == "cg":
        return ConjugateGradients(residual)
    scipy_solvers = importlib.import_module("pyad.library.implicit.scipy_solvers")
    if solve == "auto":
        return scipy_solvers.SparseOrMatrixFree(residual)
    if solve == "sparse":
        return scipy_solvers.Sparse(residual)
    if isinstance(solve, str):
        return scipy_solvers.MatrixFree(residual, solve, scipy_solvers.gmres)
    return scipy_solvers.MatrixFree(
        residual, "`solve`", scipy_solvers.users_method(solve.make, len(solve.operands))
    )


class Root:
    """The root of `residual` that the pytree `near` is within `rtol` and `atol` of, if any is.

    Newton's method takes `near` the rest of the way, to a relative `precision`, as a loose search
    would give loose derivatives. The size of its first step is the distance from the root. The
    residual's own size would not do, since that changes with its units and with a mesh's spacing.

    Attributes
    ----------
    is_regular, is_near, is_simple
        Whether the Jacobian can be inverted, whether the root is within the tolerances, and whether
        Newton's method converges as at a simple root. The "diagonal" solver judges each element.
    """

    def __init__(
        self,
        residual: Callable[[Any], Any],
        near: Any,
        *,
        rtol: Any = 0.0,
        atol: Any = 0.0,
        solve: Solve = "auto",
        precision: float = 1e-10,
    ) -> None:
        self._packing = Packing(near)
        self._near = stop_gradient(self._packing.pack(near))
        function, data = outline(lambda x: self._evaluate(residual, x), self._near)
        if isinstance(solve, UsersSolve):
            inner, count, data = function, len(function.inputs), [*data, *solve.operands]
            specs = [*inner.inputs, *map(spec_of, solve.operands)]
            function = inner.composed(lambda *inputs: inner(*inputs[:count]), specs)
        self.solver = solver_for(function, solve)
        equation = Equation(function, self.solver)
        allowed = atol + rtol * self.solver.norm(self._near)
        x = self._refine(equation, data, allowed, precision)
        self._exact, self._data = with_implicit_derivative(equation, x, data), data

    def warn_unless_simple(self) -> None:
        self._exact = with_warning(
            self._exact,
            ~self.is_simple,
            "The function's derivative vanishes or jumps at this root, which has no derivative "
            "then.",
            "Move away from the multiple root, or divide out the repeated factor.",
        )

    def warn(self, where: Any, cause: str, way_out: str) -> None:
        """Have a derivative of the flat root's elements `where` warn, even one that is zero.

        At a kink, the residual may have no derivative in the data that moves the root. So the
        warning is put on a term that cancels, and has derivatives of all orders in all the data.
        """
        terms = (np.sum(x * irregular(x.shape)) for x in self._data if x.dtype.kind == "f")
        link = with_derivative(0.0, sum(terms, zeros(())))
        # The factor keeps the perturbations of its value and of its derivatives from cancelling.
        zero = (with_warning(link, where.any(), cause, way_out) - link) * np.exp(10 * link)
        term = np.where(where, irregular(self._near.shape) * zero, 0).astype(self._near.dtype)
        self._exact = with_derivative(self._exact, self._exact + term)

    def exact(self) -> Any:
        """The refined root, with its derivatives."""
        return self._packing.unpack(self._exact)

    def as_found(self) -> Any:
        """`near`, with the derivatives of the refined root."""
        return self._packing.unpack(with_derivative(self._near, self._exact))

    def _evaluate(self, residual: Callable[[Any], Any], x: Any) -> Any:
        value = current().callees.exposed(followed(residual)(self._packing.unpack(x)))
        value = map_with_paths(value, lambda _, leaf: as_floats(leaf))
        packing = Packing(value)
        if packing.size != len(x):
            cause = f"The residual has {packing.size} real numbers, and the solution has {len(x)}."
            raise PyadError(current().explain(cause, "Give one equation for each unknown."))
        return packing.pack(value, x.dtype)

    def _refine(
        self, equation: Equation, data: Sequence[Any], allowed: Any, precision: float
    ) -> Any:
        """The refined root. It also sets the attributes."""
        solver, norm = self.solver, self.solver.norm
        x, precision = self._near.copy(), max(precision, 8 * solver.eps)
        shape = np.shape(norm(x))
        last_length = as_static(zeros(shape) + np.inf)
        self.is_regular, self.is_near, self.is_simple, is_done = (
            zeros(shape, bool) for _ in range(4)
        )
        with loop_until(_MOST_REFINEMENTS) as (trip, stop):
            inverse = solver.inverse([x, *data])
            step, is_regular = inverse(equation.residual(x, *data)[0], False, rough=True)
            length, size = norm(step), norm(x)
            self.is_regular[...] = is_regular
            self.is_near[...] = np.where(trip == 0, length <= allowed, self.is_near)
            is_refined = norm(abs(step) > precision * (abs(x) + 1e-5 * size)) == 0
            is_done |= is_refined | ~(is_regular & self.is_near & (length < 0.9 * last_length))
            is_last = is_done.all() | (trip == _MOST_REFINEMENTS - 1)
            with when(is_last):
                noise = solver.eps**0.4 * size + np.minimum(allowed, solver.eps**0.5)
                self.is_simple[...] = length <= noise
                with when((self.is_regular & self.is_near & (length != 0)).any()):
                    self.is_simple &= ~_slope_vanishes(solver, inverse, x, step, data)
            x -= np.where(is_done | is_last, 0, step)
            last_length[...] = length
            stop(is_last)
        return x


def _slope_vanishes(solver: Solver, inverse: Any, x: Any, step: Any, data: Sequence[Any]) -> Any:
    """Whether the Jacobian is far larger a few Newton steps away, as it is by a multiple root."""
    transpose = not solver.residual.has_pushforward
    (image,) = solver.product(transpose)(x + _LOOK_AHEAD * step, *data, step)
    stretched, _ = inverse(image, transpose, rough=True)
    return solver.norm(stretched) > _LOOK_AHEAD / 4 * solver.norm(step)


def as_floats(leaf: Any) -> Any:
    """An int, or an array of them, as floats. Any other leaf is left alone."""
    is_number = isinstance(leaf, Array | Scalar | np.ndarray | np.number | int)
    return leaf * 1.0 if is_number and not has_floats(leaf) else leaf
