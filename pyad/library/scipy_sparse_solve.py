"""The solvers of `scipy.sparse.linalg`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from numpy.linalg import LinAlgError

from pyad.library.linalg import common_dtype
from pyad.library.native import in_python
from pyad.library.operands import fixed
from pyad.library.passive import concrete_tree
from pyad.library.routines import routine, with_rules
from pyad.library.sparse import SparseMatrix, as_sparse
from pyad.library.systems import System, implicit_solve
from pyad.tracing.elements import INT
from pyad.tracing.registry import implements
from pyad.tracing.trace import unsupported


class _Pattern:
    """Where the entries of a square matrix are. It holds no tracer, so that rules may hold it."""

    def __init__(self, matrix: SparseMatrix) -> None:
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"matrix must be square (has shape {matrix.shape})")
        self.shape, self.rows, self.columns = matrix.shape, matrix.rows, matrix.columns
        self._latest: tuple[Any, Any] = None, None

    @property
    def system(self) -> System:
        return System("spsolve", self._solve, self.times)

    def matrix(self, values: Any) -> Any:
        """SciPy's matrix with these plain values."""
        return scipy.sparse.csc_array((values, (self.rows, self.columns)), self.shape)

    def times(self, values: Any, x: Any) -> Any:
        return SparseMatrix(scipy.sparse.coo_array, self.shape, self.rows, self.columns, values) @ x

    def _solve(self, values: Any, b: Any, transpose: bool) -> Any:
        def solve(values: Any, b: Any) -> Any:
            return self._factors(values).solve(b, "T" if transpose else "N")

        return in_python("spsolve", solve, [values, b], [(b.shape, b.dtype)])

    def _factors(self, values: Any) -> Any:
        seen, factors = self._latest
        if seen is None or seen.dtype != values.dtype or not np.array_equal(seen, values):
            try:
                factors = scipy.sparse.linalg.splu(self.matrix(values))
            except RuntimeError as error:
                raise LinAlgError(str(error)) from None
            self._latest = values.copy(), factors
        return factors


class Factorisation:
    """What `splu` gives. The factors are made when a solve first meets the matrix's values."""

    def __init__(self, matrix: Any) -> None:
        self._matrix = as_sparse(matrix).copy()
        self._system = _Pattern(self._matrix).system
        self.shape = self._matrix.shape

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        if trans not in ("N", "T", "H"):
            raise ValueError("trans must be N, T, or H")
        dtype = common_dtype(self._matrix.values, rhs)
        values, b = fixed(self._matrix.values, dtype), fixed(rhs, dtype)
        if b.ndim not in (1, 2) or len(b) != self.shape[0]:
            raise ValueError(f"matrix - rhs dimension mismatch ({self.shape} - {b.shape})")
        if trans == "H":
            return self.solve(b.conj(), "T").conj()
        x = implicit_solve(self._system, values, b, transpose=trans == "T")
        return x.copy("F")  # as SuperLU leaves it

    def __getattr__(self, name: str) -> Any:
        if name in ("L", "U", "perm_r", "perm_c", "nnz"):
            raise unsupported(f"`{name}` of a sparse factorisation")
        raise AttributeError(name)


@implements(scipy.sparse.linalg.splu)
def splu(
    A: Any,
    permc_spec: Any = None,
    diag_pivot_thresh: Any = None,
    relax: Any = None,
    panel_size: Any = None,
    options: Any = None,
) -> Factorisation:
    return Factorisation(A)  # the rest tune the factors, and change the solution only by rounding


implements(scipy.sparse.linalg.factorized)(lambda A: Factorisation(A).solve)


@implements(scipy.sparse.linalg.spsolve)
def spsolve(A: Any, b: Any, permc_spec: Any = None, use_umfpack: bool = True) -> Any:
    x = Factorisation(A).solve(b)
    return x[:, 0] if x.shape[1:] == (1,) else x


@implements(scipy.sparse.linalg.spsolve_triangular)
def spsolve_triangular(
    A: Any,
    b: Any,
    lower: bool = True,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
    unit_diagonal: bool = False,
) -> Any:
    matrix, k = as_sparse(A), int(unit_diagonal)
    triangle = matrix.between(None, -k) if lower else matrix.between(k, None)
    if unit_diagonal:
        identity = scipy.sparse.eye_array(matrix.shape[0], dtype=matrix.dtype)
        triangle = triangle + SparseMatrix.standing_for(identity)
    return Factorisation(triangle).solve(b)


def _iterative(solver: Callable[..., Any]) -> Callable[..., Any]:
    """The solver's own result, with the derivative of the exact solution."""
    name = solver.__name__

    def solve(A: Any, b: Any, x0: Any = None, *, M: Any = None, **options: Any) -> Any:
        given = [A] if M is None else [A, M]
        if not all(isinstance(x, SparseMatrix) or hasattr(x, "dims") for x in given):
            raise unsupported(f"`{name}` with an operator that is not a matrix")
        if options.get("callback") is not None or options.get("shift"):
            raise unsupported(f"`{name}` with a callback or a shift")
        matrices, settings = (
            list(map(as_sparse, given)),
            concrete_tree(options, "a solver's setting"),
        )
        patterns, dtype = list(map(_Pattern, matrices)), common_dtype(matrices[0].values, b)
        right = fixed(b, dtype).ravel()
        start = np.zeros_like(right) if x0 is None else fixed(x0, dtype).ravel()
        hints = (
            start,
            np.zeros_like(right, shape=0) if M is None else fixed(matrices[1].values, dtype),
        )

        def run(values: Any, b: Any, guess: Any, approximate: Any) -> Any:
            inverse = patterns[1].matrix(approximate) if len(patterns) > 1 else None
            return solver(patterns[0].matrix(values), b.copy(), guess.copy(), M=inverse, **settings)

        def iterate(values: Any, b: Any, *hints: Any) -> Any:
            return routine(name, run, [values, b, *hints], [(b.shape, b.dtype), ((), INT)])

        def pushforward(values: Any, b: Any, *others: Any) -> Any:
            (dvalues, db), system = others[-4:-2], patterns[0].system
            exact = implicit_solve(system, values, b)
            return implicit_solve(system, values, db - system.times(dvalues, exact))

        inputs = [fixed(matrices[0].values, dtype), right, *hints]
        solution, info = with_rules(name, iterate, inputs, pushforward)
        return solution, info.item()

    return solve


for _name in "bicg bicgstab cg cgs gcrotmk gmres lgmres minres tfqmr".split():
    _solver = getattr(scipy.sparse.linalg, _name)
    implements(_solver)(_iterative(_solver))
