"""Factors of `shift - J` for a real and a complex shift, where `J` is a rate's Jacobian.

Right sides are real arrays of shape `[3, count, n]`: those of the real system, and the real and
imaginary parts of those of the complex one. Nothing here has a derivative.
"""

from __future__ import annotations

import enum
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph
import scipy.sparse.linalg

from pyad import _core
from pyad.library.base.custom_calls import emit_call
from pyad.library.linalg.solves import inverse
from pyad.library.numpy.diagonals import eye
from pyad.library.scipy.sparse_entries import gathered
from pyad.library.stiff.jacobians import Jacobian, Pattern
from pyad.tracing.arrays import constant
from pyad.tracing.elements import FLOAT

# Past this size, LAPACK is faster on a matrix whose factors fill this share of it.
_MOST_SMALL_UNKNOWNS, _MOST_FILL = 64, 0.4
_LAPACK_SPEED = 8  # beside the core's LU


class Solve(enum.IntEnum):
    """`ShiftedSolve::Kind` of `runtime/shifted_lu.h`. `REAL_ONLY` takes the shape `[count, n]`."""

    BOTH = 0
    ADJOINT = 1
    REAL_ONLY = 2


class SparseLU:
    """The core's LU, for factors with the pattern `filled` once row `k` is moved to `ranks[k]`."""

    def __init__(self, jacobian: Jacobian, filled: Any, ranks: np.ndarray) -> None:
        n, order = len(ranks), np.argsort(ranks)
        by_row = Pattern(filled)[ranks]
        by_row.sort_indices()
        starts, columns = by_row.indptr, order[by_row.indices]
        rows = np.repeat(np.arange(n), np.diff(starts))
        parts: list[Any] = [[n], order, starts, np.flatnonzero(rows == columns), columns]
        self.n, self._pattern = n, np.concatenate(parts).astype(np.int32)
        self.work = float(np.mean(np.diff(starts) ** 2.0)) / 3
        self._positions = jacobian.positions(rows, columns)

    def factor(self, products: Any, shifts: Any) -> Any:
        inputs = [constant(self._pattern), shifts, gathered(products, self._positions)]
        outputs = [((len(self._positions), 3), FLOAT), ((self.n, 3), FLOAT)]
        routine = _core.NativeRoutine.c_function(
            _core.FACTOR_SHIFTED, range(5), symbol="pyad_factor_shifted"
        )
        return emit_call("sparse LU", routine, inputs, outputs)[0]

    def solve(self, factors: Any, b: Any, kind: Solve) -> Any:
        inputs = [constant(self._pattern), factors, constant(np.array([kind, b.shape[-2]])), b]
        routine = _core.NativeRoutine.c_function(
            _core.SOLVE_SHIFTED, [0, 1, 2, 4], copies=[(3, 4)], symbol="pyad_solve_shifted"
        )
        return emit_call("sparse solve", routine, inputs, [(b.shape, FLOAT)])[0]


class Inverses:
    """Dense inverses, with the methods of `SparseLU`."""

    def __init__(self, jacobian: Jacobian, n: int) -> None:
        self.n, self.work, self._jacobian = n, n * n / _LAPACK_SPEED, jacobian

    def factor(self, products: Any, shifts: Any) -> Any:
        matrix = self._jacobian.dense(products)
        return [
            inverse(shift * eye(len(matrix)) - matrix, raises=False)
            for shift in (shifts[0], shifts[1] + 1j * shifts[2])
        ]

    def solve(self, factors: Any, b: Any, kind: Solve) -> Any:
        if kind is Solve.REAL_ONLY:
            return b @ factors[0].T
        if kind is Solve.ADJOINT:
            first, pair = b[0] @ factors[0], ((b[1] - 1j * b[2]) @ factors[1]).conj()
        else:
            first, pair = b[0] @ factors[0].T, (b[1] + 1j * b[2]) @ factors[1].T
        return np.stack([first, pair.real, pair.imag])


def factorisation(jacobian: Jacobian, pattern: Pattern | None, n: int) -> SparseLU | Inverses:
    """The faster of the two for this pattern."""
    is_small = n <= _MOST_SMALL_UNKNOWNS
    if pattern is None:
        if is_small:
            return SparseLU(jacobian, np.ones((n, n)), np.arange(n))
        return Inverses(jacobian, n)
    filled, ranks = _eliminated(pattern)
    if is_small or filled.nnz <= _MOST_FILL * n * n:
        return SparseLU(jacobian, filled, ranks)
    return Inverses(jacobian, n)


def _eliminated(pattern: Pattern) -> tuple[Any, np.ndarray]:
    """The pattern of the factors in an order of minimum degree, and each row's place in that.

    SuperLU factors a matrix that needs no pivoting, and in which no entry cancels or decays fast.
    """
    ones = 1.0 * (pattern + pattern.T != 0)
    matrix = scipy.sparse.diags_array(ones.sum(1) + 1e-6) - ones
    factors = scipy.sparse.linalg.splu(
        matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True}
    )
    by_degree = np.argsort(factors.perm_c)
    filled = Pattern(abs(factors.L) + abs(factors.U) + ones[by_degree][:, by_degree])
    order = _postorder(filled)
    return filled[order][:, order], np.argsort(by_degree[order])


def _postorder(filled: Pattern) -> np.ndarray:
    """An order with the same fill that finishes each subtree in turn, so that caches can follow."""
    n, upper = filled.shape[0], scipy.sparse.triu(filled, 1, format="coo")
    parents = np.full(n, n)
    np.minimum.at(parents, upper.row, upper.col)
    tree = scipy.sparse.csr_matrix((np.ones(n), (parents, np.arange(n))), (n + 1, n + 1))
    return scipy.sparse.csgraph.depth_first_order(tree, n, return_predecessors=False)[:0:-1]
