"""Linear solves with a residual's Jacobian, as statements of the program itself."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any, Protocol

import numpy as np

from pyad.library.base.control import each_below, loop_until
from pyad.library.base.intrinsics import irregular
from pyad.library.base.operands import as_static
from pyad.library.base.outlined import Outlined
from pyad.library.linalg import elimination, solves
from pyad.library.numpy.creation import counting, zeros, zeros_like
from pyad.library.numpy.diagonals import eye
from pyad.tracing.arrays import Array
from pyad.tracing.subfunctions import spec_of

NOT_CONVERGED = (
    "The linear solve with the equation's Jacobian does not converge, so that is singular at this "
    "solution or does not suit the method.",
    'Pin the solution down, or use solve="sparse". "cg" needs a symmetric, definite Jacobian.',
)
_MOST_RESTARTS = 8


class Inverse(Protocol):
    """The inverse of a Jacobian at one point."""

    def __call__(self, b: Any, transpose: bool, rough: bool = False) -> tuple[Any, Any]:
        """The solution, and whether it is one, and the only one. If `rough`, a few digits do."""


class Solver(abc.ABC):
    """A way to solve with the Jacobian of `residual` in its first input. It holds no tracer."""

    failure = (
        "The equation's Jacobian is singular or not finite at this solution, so that has no "
        "derivative.",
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

    def rtol(self, rough: bool) -> float:
        """An iterative method's goal for its residual, relative to the right side.

        A singular system misses even the rough one, if its right side is random. Such a probe is
        needed, as the method converges on any consistent system, to one solution among many. A
        transposed solve does without: if that converges, the choice among them does not matter.
        """
        return float(1e-3 / self.size**0.5 if rough else self.eps ** (2 / 3))

    def accepted(self, rough: bool) -> float:
        """As `rtol`, where rounding keeps an ill-conditioned system from the goal."""
        return max(self.rtol(rough), float(self.eps**0.4))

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


class _Iterative(Solver):
    """A loop of products with the Jacobian."""

    def inverse(self, point: Sequence[Array]) -> Inverse:
        @cache
        def is_regular() -> Any:
            probe = irregular((self.size,)).astype(self.dtype)
            return self.iterate(point, probe, False, True)[1]

        def solve(b: Any, transpose: bool, rough: bool = False) -> tuple[Any, Any]:
            y, converged = self.iterate(point, b, transpose, rough)
            converged = converged if transpose else converged & is_regular()
            return np.where(converged, y, np.nan), converged

        return solve

    @abc.abstractmethod
    def iterate(self, point: Sequence[Array], b: Any, transpose: bool, rough: bool) -> Any:
        """The solution, and whether the loop has converged."""


class ConjugateGradients(_Iterative):
    """For a symmetric, definite Jacobian. It restarts from the true residual while that helps."""

    failure = NOT_CONVERGED

    def iterate(self, point: Sequence[Array], b: Any, transpose: bool, rough: bool) -> Any:
        product, scale = self.product(transpose), np.maximum(self.norm(b), np.finfo(b.dtype).tiny)
        right, rtol = b / scale, self.rtol(rough)
        y, rest, size = zeros_like(b), right.copy(), as_static(right @ right)
        first = size.item()
        with loop_until(_MOST_RESTARTS) as (_, stop_restarts):
            direction, at_restart = rest.copy(), size.item()
            with loop_until(10 * self.size + 100) as (_, stop):
                (image,) = product(*point, direction)
                before = size.item()
                length = np.where(before == 0, 0, before / (direction @ image))
                y += length * direction
                rest -= length * image
                size[...] = rest @ rest
                direction[...] = rest + size / before * direction
                # On a singular system the residual grows without bound.
                stop(~((size > rtol**2 / 4 * first) & (size < first / self.eps)))
            rest[...] = right - product(*point, y)[0]
            size[...] = rest @ rest
            stop_restarts(~((size > rtol**2 * first) & (size < at_restart / 2)))
        return scale * y, size <= self.accepted(rough) ** 2 * first


class Richardson(_Iterative):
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

    def iterate(self, point: Sequence[Array], b: Any, transpose: bool, rough: bool) -> Any:
        rtol = self.rtol(rough) if rough else self._tolerance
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
