"""The solvers of `scipy.sparse.linalg`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from numpy.linalg import LinAlgError

from pyad.library.linalg import common_dtype
from pyad.library.operands import fixed
from pyad.library.passive import concrete_tree
from pyad.library.routines import routine
from pyad.library.scipy_solve import implicit_solve
from pyad.library.sparse import SparseMatrix, as_sparse
from pyad.tracing.elements import INT
from pyad.tracing.registry import implements
from pyad.tracing.trace import unsupported


class _Operator:
    """The pattern of a square matrix, with what its rules do on plain arrays."""

    def __init__(self, matrix: SparseMatrix) -> None:
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"matrix must be square (has shape {matrix.shape})")
        self.shape, self.rows, self.columns = matrix.shape, matrix.rows, matrix.columns
        self._latest: tuple[Any, Any] = None, None

    def matrix(self, values: Any) -> Any:
        return scipy.sparse.csc_array((values, (self.rows, self.columns)), self.shape)

    def solve(self, values: Any, b: Any, transposed: bool) -> Any:
        seen, factors = self._latest
        if seen is None or seen.dtype != values.dtype or not np.array_equal(seen, values):
            try:
                factors = scipy.sparse.linalg.splu(self.matrix(values))
            except RuntimeError as error:
                raise LinAlgError(str(error)) from None
            self._latest = values.copy(), factors
        return factors.solve(b, "H" if transposed else "N")

    def times(self, values: Any, x: Any) -> Any:
        return self.matrix(values) @ x

    def outer(self, u: Any, x: Any) -> Any:
        return (u[self.rows] * x[self.columns].conj()).reshape(len(self.rows), -1).sum(axis=1)


class Factorisation:
    """What `splu` gives. The factors are made when a solve first meets the matrix's values."""

    def __init__(self, matrix: Any) -> None:
        self._matrix = as_sparse(matrix).copy()
        self._operator = _Operator(self._matrix)
        self.shape = self._matrix.shape

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        if trans != "N":
            return Factorisation(self._matrix.T.conj() if trans == "H" else self._matrix.T).solve(
                rhs
            )
        dtype, operator = common_dtype(self._matrix.values, rhs), self._operator
        values, b = fixed(self._matrix.values, dtype), fixed(rhs, dtype)
        if b.ndim not in (1, 2) or len(b) != self.shape[0]:
            raise ValueError(f"matrix - rhs dimension mismatch ({self.shape} - {b.shape})")
        x = implicit_solve("spsolve", values, b, operator.solve, operator.times, operator.outer)
        return x.copy("F")  # as SuperLU leaves it

    def __getattr__(self, name: str) -> Any:
        if name in ("L", "U", "perm_r", "perm_c", "nnz"):
            raise unsupported(f"`{name}` of a sparse factorisation")
        raise AttributeError(name)


implements(scipy.sparse.linalg.splu)(lambda A, permc_spec=None: Factorisation(A))
implements(scipy.sparse.linalg.factorized)(lambda A: Factorisation(A).solve)


@implements(scipy.sparse.linalg.spsolve)
def spsolve(A: Any, b: Any, permc_spec: Any = None, use_umfpack: bool = True) -> Any:
    x = Factorisation(A).solve(b)
    return x[:, 0] if x.shape[1:] == (1,) else x


def _iterative(solver: Callable[..., Any]) -> Callable[..., Any]:
    """The solver's own result, with the derivative of the exact solution."""

    def solve(A: Any, b: Any, x0: Any = None, **options: Any) -> Any:
        if not isinstance(A, SparseMatrix) and not hasattr(A, "dims"):
            raise unsupported(f"`{solver.__name__}` with an operator that is not a matrix")
        if any(options.get(name) is not None for name in ("M", "callback")):
            raise unsupported(f"`{solver.__name__}` with a preconditioner or a callback")
        matrix, settings = as_sparse(A), concrete_tree(options, "a solver's setting")
        operator, dtype = _Operator(matrix), common_dtype(matrix.values, b)
        right = fixed(b, dtype).ravel()
        start = np.zeros_like(right) if x0 is None else fixed(x0, dtype).ravel()

        def run(values: Any, vector: Any, guess: Any) -> Any:
            return solver(operator.matrix(values), vector, guess.copy(), **settings)

        def pullback(values: Any, vector: Any, guess: Any, dx: Any) -> Any:
            db = operator.solve(values, dx, True)
            return -operator.outer(db, operator.solve(values, vector, False)), db, 0

        def pushforward(values: Any, vector: Any, guess: Any, dvalues: Any, db: Any, _: Any) -> Any:
            x = operator.solve(values, vector, False)
            return operator.solve(values, db - operator.times(dvalues, x), False)

        solution, info = routine(
            solver.__name__,
            run,
            [fixed(matrix.values, dtype), right, start],
            [(right.shape, dtype), ((), INT)],
            pullback=pullback,
            pushforward=pushforward,
        )
        return solution, info.item()

    return solve


for _solver in (scipy.sparse.linalg.cg, scipy.sparse.linalg.gmres, scipy.sparse.linalg.bicgstab):
    implements(_solver)(_iterative(_solver))
