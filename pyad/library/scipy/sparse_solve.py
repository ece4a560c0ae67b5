"""The direct solvers of `scipy.sparse.linalg`, and its incomplete factors."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from numpy.linalg import LinAlgError

from pyad.library.base.custom_calls import FLAG, routine, without_derivative
from pyad.library.base.fallback import as_constants, concrete_tree
from pyad.library.base.operands import as_static, require_all
from pyad.library.linalg.functions import common_dtype
from pyad.library.linalg.solves import System, implicit_solve
from pyad.library.numpy.creation import zeros, zeros_like
from pyad.library.scipy.sparse_jacobians import factor_bytes
from pyad.library.scipy.sparse_matrix import SparseMatrix, as_sparse
from pyad.tracing.registry import implements
from pyad.tracing.routine_memory import note_holder
from pyad.tracing.trace import unsupported

_PARTS = ("L", "U", "perm_r", "perm_c", "nnz")


class Pattern(NamedTuple):
    """Where the entries of a square matrix are. It holds no tracer, so that rules may hold it."""

    shape: tuple[int, ...]
    rows: Any
    columns: Any

    @classmethod
    def of(cls, matrix: SparseMatrix) -> Pattern:
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"matrix must be square (has shape {matrix.shape})")
        return cls(matrix.shape, matrix.rows, matrix.columns)

    def matrix(self, values: Any) -> Any:
        """SciPy's matrix with these plain values."""
        return scipy.sparse.csc_array((values, (self.rows, self.columns)), self.shape)

    def times(self, values: Any, x: Any) -> Any:
        return SparseMatrix(scipy.sparse.coo_array, *self, values) @ x


class _SuperLU:
    """Solves on plain arrays, which reuse the factors for as long as the values stay the same."""

    def __init__(self, pattern: Pattern, factorise: str, options: dict[str, Any]) -> None:
        self._factorise = factorise
        self._pattern, self.options = pattern, concrete_tree(options, "a solver's setting")
        self._latest: tuple[Any, Any] = None, None
        self.system = System("spsolve", self._emit_solve, pattern.times, fails=None)
        note_holder(f"the factors of `{factorise}`", self)

    @property
    def held_bytes(self) -> int:
        seen, factors = self._latest
        return 0 if factors is None else seen.nbytes + factor_bytes(factors, seen.dtype)

    def is_regular(self, values: Any) -> bool:
        return self._factors(values) is not None

    def _emit_solve(self, values: Any, b: Any, transpose: bool) -> Any:
        def solve(values: Any, b: Any) -> Any:
            if (factors := self._factors(values)) is not None:
                return factors.solve(b, "T" if transpose else "N")
            category = scipy.sparse.linalg.MatrixRankWarning
            warnings.warn("Matrix is exactly singular", category, stacklevel=1)
            return np.nan

        return routine("spsolve", solve, [values, b], [(b.shape, b.dtype)])

    def _factors(self, values: Any) -> Any:
        seen, factors = self._latest
        if seen is None or seen.dtype != values.dtype or not np.array_equal(seen, values):
            try:
                factorise = getattr(scipy.sparse.linalg, self._factorise)
                factors = factorise(self._pattern.matrix(values), **self.options)
            except RuntimeError:
                factors = None
            self._latest = values.copy(), factors
        return factors


class Factorisation:
    """What `splu` gives. The factors are made when a call first meets the matrix's values."""

    _factorise = "splu"

    def __init__(self, matrix: Any, **options: Any) -> None:
        self._matrix = as_sparse(matrix).copy()
        self._solver = _SuperLU(Pattern.of(self._matrix), self._factorise, options)
        self.shape = self._matrix.shape

    def _require_regular(self) -> None:
        values = as_static(self._matrix.values, common_dtype(self._matrix.values))
        (is_regular,) = routine(self._factorise, self._solver.is_regular, [values], [FLAG])
        require_all(is_regular, RuntimeError, "Factor is exactly singular")

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        if trans not in ("N", "T", "H"):
            raise ValueError("trans must be N, T, or H")
        dtype = common_dtype(self._matrix.values, rhs)
        values, b = as_static(self._values(), dtype), as_static(rhs, dtype)
        if b.ndim not in (1, 2) or len(b) != self.shape[0]:
            raise ValueError(f"matrix - rhs dimension mismatch ({self.shape} - {b.shape})")
        if trans == "H":
            return self.solve(b.conj(), "T").conj()
        x = implicit_solve(self._solver.system, values, b, transpose=trans == "T")
        return x.copy("F")  # as SuperLU leaves it

    def _values(self) -> Any:
        return self._matrix.values

    def __getattr__(self, name: str) -> Any:
        if name in _PARTS:
            raise unsupported(f"`{name}` of a sparse factorisation")
        raise AttributeError(name)


class IncompleteFactorisation(Factorisation):
    """What `spilu` gives. Its solves have no derivative in the matrix."""

    _factorise = "spilu"

    def _values(self) -> Any:
        return without_derivative("spilu", self._matrix.values)

    def __getattr__(self, name: str) -> Any:
        if name not in _PARTS:
            raise AttributeError(name)
        real = scipy.sparse.linalg.spilu(self._matrix.real_matrix(), **self._solver.options)
        return as_constants(getattr(real, name))


def solver_of(factors: scipy.sparse.linalg.SuperLU) -> Callable[..., Any]:
    """`factors.solve`, for factors that SciPy has made. They can't change."""

    def emit_solve(nothing: Any, b: Any, transpose: bool) -> Any:
        solve = partial(factors.solve, trans="T" if transpose else "N")
        return routine("SuperLU.solve", solve, [b], [(b.shape, b.dtype)])

    system = System("SuperLU.solve", emit_solve, lambda nothing, x: zeros_like(x), fails=None)

    def solve(rhs: Any, trans: str = "N") -> Any:
        b = as_static(rhs)
        dtype = factors.solve(np.zeros(b.shape, b.dtype), trans).dtype  # SciPy checks both
        if trans == "H":
            return solve(b.conj(), "T").conj()
        x = implicit_solve(system, zeros(0, dtype), b.astype(dtype), transpose=trans == "T")
        return x.copy("F")

    return solve


@implements(scipy.sparse.linalg.splu)
def splu(
    A: Any,
    permc_spec: Any = None,
    diag_pivot_thresh: Any = None,
    relax: Any = None,
    panel_size: Any = None,
    options: Any = None,
) -> Factorisation:
    factors = Factorisation(
        A,
        permc_spec=permc_spec,
        diag_pivot_thresh=diag_pivot_thresh,
        relax=relax,
        panel_size=panel_size,
        options=options,
    )
    factors._require_regular()
    return factors


@implements(scipy.sparse.linalg.spilu)
def spilu(*args: Any, **kwargs: Any) -> Factorisation:
    options = inspect.signature(scipy.sparse.linalg.spilu).bind(*args, **kwargs).arguments
    factors = IncompleteFactorisation(options.pop("A"), **options)
    factors._require_regular()
    return factors


implements(scipy.sparse.linalg.factorized)(lambda A: splu(A).solve)


@implements(scipy.sparse.linalg.spsolve)
def spsolve(A: Any, b: Any, permc_spec: Any = None, use_umfpack: bool = True) -> Any:
    matrix = as_sparse(A)
    # SciPy factorises the transpose of a CSR matrix. A nearly singular one shows the difference.
    matrix, trans = (matrix.T, "T") if matrix.format == "csr" else (matrix, "N")
    x = Factorisation(matrix, permc_spec=permc_spec).solve(b, trans)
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
    require_all(triangle.diagonal() != 0, LinAlgError, "A is singular: zero entry on diagonal.")
    # With neither reordering nor pivoting, a triangle is its own factor.
    return Factorisation(triangle, permc_spec="NATURAL", diag_pivot_thresh=0.0).solve(b)
