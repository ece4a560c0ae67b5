"""`scipy.sparse`: making matrices, and solving with them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from numpy.linalg import LinAlgError

from pyad.library.linalg import common_dtype
from pyad.library.operands import as_array, dtype_or, fixed, known_ints
from pyad.library.passive import concrete_tree
from pyad.library.routines import routine
from pyad.library.scipy_linalg import implicit_solve
from pyad.library.sparse import SparseMatrix, expanded, from_bands, pattern
from pyad.tracing.arrays import constant
from pyad.tracing.elements import INT
from pyad.tracing.registry import implements
from pyad.tracing.trace import unsupported


def _class(format: str | None, default: str, kind: str) -> Any:
    return getattr(scipy.sparse, f"{format or default}_{kind}")


def _from_dense(pytype: Any, dense: Any) -> SparseMatrix:
    # Zeros are kept as entries, since they too may have a derivative.
    x = np.atleast_2d(fixed(dense))
    rows, columns = np.indices(x.shape).reshape(2, -1)
    return SparseMatrix(pytype, x.shape, rows, columns, x.flatten())


def as_sparse(value: Any) -> SparseMatrix:
    return value if isinstance(value, SparseMatrix) else _from_dense(scipy.sparse.coo_array, value)


def _construct(
    pytype: Any, arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False
) -> Any:
    format, kind = pytype.__name__.split("_")
    shape = None if shape is None else known_ints(shape)
    if isinstance(arg1, SparseMatrix):
        given = arg1.asformat(format)
    elif not isinstance(arg1, tuple):
        given = _from_dense(pytype, arg1)
    elif len(arg1) == 2 and not np.ndim(arg1[0]):
        given = SparseMatrix(pytype, known_ints(arg1), [], [], constant(np.zeros(0)))
    elif format == "dia":
        given = from_bands(pytype, shape, arg1[0], pattern(arg1[1]))
    else:
        values, indices = fixed(arg1[0]), pattern(arg1[1:])
        # SciPy itself checks the indices, and finds the shape.
        shape = pytype((np.ones(values.shape), *indices), shape).shape
        if len(indices) == 2:
            rows, columns = expanded(format, *indices)
            given = SparseMatrix(pytype, shape, rows, columns, values, is_exact=True)
        else:
            rows, columns = indices[0]
            entries = SparseMatrix(
                _class("coo", "", kind), shape, rows, columns, values, is_exact=True
            )
            given = entries.asformat(format)
    values = given.values.astype(dtype_or(dtype, given.dtype), copy=copy)
    return SparseMatrix(
        pytype, given.shape, given.rows, given.columns, values, is_exact=given.is_exact
    )


def _diags(
    kind: str,
    diagonals: Any,
    offsets: Any = 0,
    shape: Any = None,
    format: Any = None,
    dtype: Any = None,
) -> Any:
    places = pattern(offsets)
    if not np.ndim(places):
        places, diagonals = [places], [diagonals] if not np.ndim(diagonals[0]) else diagonals
    bands = [fixed(np.atleast_1d(as_array(band))) for band in diagonals]
    if len(bands) != len(places):
        raise ValueError("Different number of diagonals and offsets.")
    m, n = [len(bands[0]) + abs(places[0])] * 2 if shape is None else known_ints(shape)
    rows = [np.arange(max(-k, 0), min(m, n - k)) for k in places]
    values = [np.broadcast_to(band[: len(r)], r.shape) for band, r in zip(bands, rows, strict=True)]
    columns = [r + k for r, k in zip(rows, places, strict=True)]
    joined = np.concatenate(values).astype(dtype_or(dtype, common_dtype(*bands)))
    return SparseMatrix(
        _class(format, "dia", kind), (m, n), np.concatenate(rows), np.concatenate(columns), joined
    )


def _kind_of(*values: Any) -> str:
    given = [x.pytype for x in values if isinstance(x, SparseMatrix)]
    return (
        "array" if any(issubclass(pytype, scipy.sparse.sparray) for pytype in given) else "matrix"
    )


@implements(scipy.sparse.kron)
def kron(A: Any, B: Any, format: Any = None) -> SparseMatrix:
    a, b = as_sparse(A), as_sparse(B)
    rows = np.add.outer(a.rows * b.shape[0], b.rows).ravel()
    columns = np.add.outer(a.columns * b.shape[1], b.columns).ravel()
    shape = a.shape[0] * b.shape[0], a.shape[1] * b.shape[1]
    pytype = _class(format, "coo", _kind_of(A, B))
    return SparseMatrix(pytype, shape, rows, columns, np.outer(a.values, b.values).ravel())


for _kind in ("matrix", "array"):
    for _format in ("coo", "csr", "csc", "dia", "lil"):
        _pytype = _class(_format, "", _kind)
        implements(_pytype)(partial(_construct, _pytype))
implements(scipy.sparse.diags)(partial(_diags, "matrix"))
implements(scipy.sparse.diags_array)(partial(_diags, "array"))
implements(scipy.sparse.issparse)(lambda x: isinstance(x, SparseMatrix))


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
        return implicit_solve("spsolve", values, b, operator.solve, operator.times, operator.outer)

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
