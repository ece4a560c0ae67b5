"""Linear solves with a residual's Jacobian that run in Python, by SciPy or by the user's code."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse.linalg
from scipy.sparse.linalg import LinearOperator

from pyad.library.base.custom_calls import FLAG
from pyad.library.base.outlined import Outlined
from pyad.library.base.subprograms import Subprogram, call_with_subprograms
from pyad.library.implicit.solvers import NOT_CONVERGED, Inverse, Solver
from pyad.library.scipy.sparse_jacobians import SparseJacobian
from pyad.tracing.arrays import Array
from pyad.tracing.subfunctions import spec_of

Method = Callable[[LinearOperator, Any, float, Sequence[Any]], Any]
"""From an operator, a right side of length 1, a tolerance and the point, to a rough solution."""

_MOST_CORRECTIONS = 30
_KRYLOV_BASIS_SIZE = 2**23
_LONGEST_SPARSE_ROW = 200

_norm = partial(scipy.linalg.norm, check_finite=False)


class _InPython(Solver):
    name = "implicit"

    def inverse(self, point: Sequence[Array]) -> Inverse:
        def solve(b: Any, transpose: bool, rough: bool = False) -> Any:
            run = partial(self.solve, transpose, rough)
            return call_with_subprograms(self.name, run, [b, *point], [spec_of(point[0]), FLAG])

        return solve

    @abc.abstractmethod
    def solve(self, transpose: bool, rough: bool, b: Any, *point: Any) -> tuple[Any, bool]:
        """An `Inverse`, on plain arrays."""


class Sparse(_InPython):
    """By SuperLU, on the coloured Jacobian."""

    name = "implicit, by sparse LU"

    def __init__(self, residual: Outlined) -> None:
        super().__init__(residual)
        self.jacobian = SparseJacobian(residual)

    def solve(self, transpose: bool, rough: bool, b: Any, *point: Any) -> tuple[Any, bool]:
        factors = self.jacobian.factors(*point)
        if factors is None:
            return np.nan, False
        return factors.solve(b, "T" if transpose else "N"), factors.condition < self.worst_condition


class MatrixFree(_InPython):
    """By a method that needs only products, which is repeated on what it leaves unsolved."""

    failure = NOT_CONVERGED

    def __init__(self, residual: Outlined, name: str, method: Method) -> None:
        super().__init__(residual)
        self.name, self._method = f"implicit, by {name}", method
        self._products = {side: Subprogram(self.product(side)) for side in (False, True)}
        self._probed: tuple[list[Any], bool] | None = None

    def solve(self, transpose: bool, rough: bool, b: Any, *point: Any) -> tuple[Any, bool]:
        def times(side: bool, vector: Any) -> Any:
            return self._products[side](*point, vector)

        products = partial(times, transpose), partial(times, not transpose)
        operator = LinearOperator((self.size, self.size), *products, dtype=self.dtype)
        y, error = self._corrected(operator, b, self.rtol(rough), point)
        converged = error <= self.accepted(rough)
        return y, converged and (transpose or self._is_regular(operator, point))

    def _is_regular(self, operator: LinearOperator, point: Sequence[Any]) -> bool:
        probed = self._probed
        if probed is None or not all(map(np.array_equal, probed[0], point)):
            probe = np.random.default_rng(0).standard_normal(self.size).astype(self.dtype)
            is_regular = self._corrected(operator, probe, self.rtol(True), point)[
                1
            ] <= self.accepted(True)
            self._probed = probed = [np.array(x) for x in point], is_regular
        return probed[1]

    def _corrected(
        self, operator: LinearOperator, b: Any, rtol: float, point: Sequence[Any]
    ) -> tuple[Any, float]:
        """The solution, and its true residual relative to `b`."""
        y, rest, size = np.zeros_like(b), b, _norm(b)
        if not 0 < size < np.inf:
            return b, 0.0
        left = size
        for _ in range(_MOST_CORRECTIONS):
            step = self._method(operator, rest / left, rtol * size / left / 2, point)
            trial = y + left * step
            rest = b - operator @ trial
            if not _norm(rest) < left:
                break
            y, before, left = trial, left, _norm(rest)
            if left <= rtol * size or left > 0.7 * before:
                break
        return y, left / size


class SparseOrMatrixFree(_InPython):
    """By SuperLU, unless the rows at the first point are too long for that: then by GMRES."""

    name = "implicit, by sparse LU or gmres"

    def __init__(self, residual: Outlined) -> None:
        super().__init__(residual)
        self._sparse, self._matrix_free = Sparse(residual), MatrixFree(residual, "gmres", gmres)
        self._chosen: _InPython | None = None

    def solve(self, transpose: bool, rough: bool, b: Any, *point: Any) -> tuple[Any, bool]:
        if self._chosen is None:
            is_sparse = self._sparse.jacobian.row_length(*point) <= _LONGEST_SPARSE_ROW
            self._chosen = self._sparse if is_sparse else self._matrix_free
        return self._chosen.solve(transpose, rough, b, *point)


def gmres(operator: LinearOperator, b: Any, rtol: float, point: Sequence[Any]) -> Any:
    """With as long a basis as fits, since restarts can stall it."""
    restart = min(len(b), max(30, min(1000, _KRYLOV_BASIS_SIZE // len(b))))
    cycles = 1 if restart == len(b) else 1 + 2000 // restart
    return scipy.sparse.linalg.gmres(operator, b, rtol=rtol, restart=restart, maxiter=cycles)[0]


def users_method(make: Callable[[Sequence[Any]], Callable[..., Any]], count: int) -> Method:
    """`make` takes the last `count` of a point. Its solver may give a tuple, as SciPy's do."""

    def method(operator: LinearOperator, b: Any, rtol: float, point: Sequence[Any]) -> Any:
        found = make(point[len(point) - count :])(operator, b)
        return np.reshape(found[0] if isinstance(found, tuple) else found, b.shape)

    return method
