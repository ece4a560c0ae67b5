"""Linear solves with a residual's Jacobian, as statements of the program itself."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from pyad.library.base.control import each_below, loop_until
from pyad.library.base.intrinsics import irregular
from pyad.library.base.outlined import Outlined
from pyad.library.linalg import elimination, solves
from pyad.library.numpy.creation import counting, zeros
from pyad.library.numpy.diagonals import eye
from pyad.tracing.arrays import Array
from pyad.tracing.subfunctions import spec_of


class Inverse(Protocol):
    """The inverse of a Jacobian at one point."""

    def __call__(self, b: Any, transpose: bool, rough: bool = False) -> tuple[Any, Any]:
        """The solution, and whether it is one, and the only one. If `rough`, a few digits do."""


class Solver(abc.ABC):
    """A way to solve with the Jacobian of `residual` in its first input. It holds no tracer."""

    failure = (
        "The equation's Jacobian is singular at this solution, which has no derivative then.",
        "Add an equation that pins the solution down, or move away from the singular point.",
    )
    """The cause and the way out, for a solve that does not succeed."""
    has_start = False
    """Whether the start of the search, too, moves a solution that is singular."""

    def __init__(self, residual: Outlined) -> None:
        self.residual = residual
        (self.size,), self.dtype = residual.inputs[0]
        self.eps = float(np.finfo(self.dtype).eps)
        self.worst_condition = self.eps**-0.85
        """Past this, the best scaling of a matrix leaves it singular up to rounding."""

    @abc.abstractmethod
    def inverse(self, point: Sequence[Array]) -> Inverse: ...

    def norm(self, vector: Any) -> Any:
        """The size of each independent problem's part of `vector`."""
        return abs(vector).max()

    def product(self, transpose: bool) -> Outlined:
        """From a point and a vector, to the Jacobian or its transpose times that."""
        return self._pullback if transpose else self._pushforward

    @cached_property
    def _pushforward(self) -> Outlined:
        return self.residual.pushforward([0])

    @cached_property
    def _pullback(self) -> Outlined:
        return self.residual.pullback([0])


def dense_jacobian(f: Outlined, point: Sequence[Any]) -> Any:
    """The matrix of a real vector function's derivative in its first input."""
    ((height,), dtype), ((width,), _) = f.outputs[0], f.inputs[0]
    by_columns = f.has_pushforward
    product = f.pushforward([0]) if by_columns else f.pullback([0])
    vectors: Any = zeros((width, height) if by_columns else (height, width), dtype)
    with each_below(len(vectors)) as k:
        vectors[k] = product(*point, counting(len(vectors)) == k)[0]
    return vectors.T if by_columns else vectors


class Dense(Solver):
    """By the inverse of the whole matrix."""

    def inverse(self, point: Sequence[Array]) -> Inverse:
        matrix = dense_jacobian(self.residual, point)
        inverse = self._inverted(matrix)
        # Two steps of the power method bound the spectral radius of |inverse| |matrix|.
        first = abs(inverse) @ abs(matrix).sum(1)
        second = abs(inverse) @ (abs(matrix) @ first)
        is_regular = (second < self.worst_condition * first).all()
        return lambda b, transpose, rough=False: (
            (inverse.T if transpose else inverse) @ b,
            is_regular,
        )

    def _inverted(self, matrix: Any) -> Any:
        """The inverse, which is not finite for a singular matrix."""
        if not elimination.is_small(matrix):
            return solves.inverse(matrix, raises=False)
        # A function of its own has no checks, and so does not raise.
        invert = self.residual.composed(
            lambda a: elimination.solve(a, eye(self.size, dtype=self.dtype)), [spec_of(matrix)]
        )
        return invert(matrix)[0]


class Diagonal(Solver):
    """For a residual that acts on each element alone. Each element then succeeds or fails alone."""

    def inverse(self, point: Sequence[Array]) -> Inverse:
        product = self.product(not self.residual.has_pushforward)
        slopes: Any = product(*point, np.ones_like(point[0]))[0]
        is_regular = np.isfinite(slopes) & (slopes != 0)
        return lambda b, transpose, rough=False: (b / slopes, is_regular)

    def norm(self, vector: Any) -> Any:
        return abs(vector)


class Richardson(Solver):
    """For the residual `x - step(x)` of a contraction: the same iteration, linearised."""

    failure = (
        "The iteration for the derivative of this fixed point does not converge: the step is no "
        "contraction there.",
        "Damp the step, remove any quantity that it conserves, or use pyad.implicit.",
    )
    has_start = True

    def __init__(self, residual: Outlined, tolerance: float, most_steps: int) -> None:
        super().__init__(residual)
        self._tolerance, self._most_steps = tolerance, most_steps

    def inverse(self, point: Sequence[Array]) -> Inverse:
        def solve(b: Any, transpose: bool, rough: bool = False) -> tuple[Any, Any]:
            y, converged = self._iterate(point, b, transpose, self._tolerance)
            if not transpose:
                probe = irregular((self.size,)).astype(self.dtype)
                converged = converged & self._iterate(point, probe, False, probe_rtol(self.size))[1]
            return np.where(converged, y, np.nan), converged

        return solve

    def _iterate(self, point: Sequence[Array], b: Any, transpose: bool, rtol: float) -> Any:
        y, goal, converged = b.copy(), rtol * self.norm(b), zeros((), bool)
        with loop_until(self._most_steps) as (_, stop):
            change = b - self.product(transpose)(*point, y)[0]
            y += change
            length = self.norm(change)
            # The cap is for a sum that diverges, whose rounding would excuse any change.
            rounding = np.minimum(8 * self.eps * self.norm(y), self.eps**0.25 * self.norm(b))
            converged[...] = length <= np.maximum(goal, rounding)
            stop(converged | ~np.isfinite(length))
        return y, converged


def probe_rtol(size: int) -> float:
    """A singular system can't be solved to this tolerance, if its right side is `irregular`.

    An iterative method needs that test, as it converges on any consistent system, to one solution
    among many. A transposed solve does without: if it converges, the choice does not matter.
    """
    return float(1e-3 / size**0.5)
