"""A stand-in for SciPy's sparse matrices.

Its values are traced. Its pattern is a constant of the recording, under a guard.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import scipy.sparse

from pyad.library.creation import zeros
from pyad.library.operands import SEQUENCES, as_array, fixed, operand
from pyad.library.passive import concrete_tree
from pyad.library.scatter import ufunc_at
from pyad.tracing.arrays import Array, constant
from pyad.tracing.demand import concrete
from pyad.tracing.registry import Traced
from pyad.tracing.trace import current, unsupported

_PATTERN = "the pattern of a sparse matrix"


def pattern(indices: Any) -> Any:
    """Indices as real ones."""
    return concrete_tree(indices, _PATTERN)


def gathered(values: Any, indices: Any) -> Array:
    return as_array(as_array(values)[constant(np.asarray(indices, np.int64))])


def _summed(values: Array, places: Any, length: int) -> Array:
    totals = zeros((length, *values.shape[1:]), values.dtype)
    ufunc_at(np.add, totals, constant(np.asarray(places, np.int64)), values)
    return totals


class DenseMatrix(Traced):
    """An `np.matrix` that a sparse matrix gave. All that it can do is become an array."""

    __array_ufunc__ = None
    pytype = np.matrix

    def __init__(self, array: Any) -> None:
        self.A, self.A1, self.shape = array, array.ravel(), array.shape

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise unsupported("an `np.matrix`", "Pass it through np.asarray first.")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.matrix, name):
            raise AttributeError(name)
        self._refuse()

    __array__ = __getitem__ = __neg__ = __pow__ = __matmul__ = __rmatmul__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _refuse
    __truediv__ = __rtruediv__ = __eq__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse


class SparseMatrix(Traced):
    """The matrix with `values[k]` at `(rows[k], columns[k])`, where repeated places add up.

    `pytype` is the SciPy class that it stands for. `is_exact` tells that the entries are the very
    ones that SciPy would hold, in its order, so that they may be shown.
    """

    __array_ufunc__ = None
    ndim = 2

    pytype: Any
    shape: tuple[int, ...]
    values: Array

    def __init__(
        self,
        pytype: Any,
        shape: Any,
        rows: Any,
        columns: Any,
        values: Any,
        *,
        is_exact: bool = False,
    ) -> None:
        vars(self).update(
            pytype=pytype,
            shape=tuple(map(int, shape)),
            rows=np.asarray(rows, np.int64),
            columns=np.asarray(columns, np.int64),
            values=fixed(values),
            is_exact=is_exact,
            depth=current().depth,
        )

    @classmethod
    def standing_for(cls, matrix: Any, part: Callable[[str], Any] | None = None) -> SparseMatrix:
        """The stand-in for a real matrix. `part(name)` gives an attribute of it as tracers.

        With no `part`, the matrix is a constant.
        """
        if matrix.ndim != 2:
            raise unsupported("a sparse array that is not 2-D")
        if part is None:
            entries = matrix.tocoo()
            values, is_exact = constant(entries.data), matrix.format in ("coo", "csr", "csc")
            return cls(
                type(matrix), matrix.shape, entries.row, entries.col, values, is_exact=is_exact
            )
        if matrix.format == "coo":
            rows, columns = pattern(part("coords"))
        elif matrix.format in ("csr", "csc"):
            rows, columns = expanded(
                matrix.format, pattern(part("indices")), pattern(part("indptr"))
            )
        elif matrix.format == "dia":
            return from_bands(type(matrix), matrix.shape, part("data"), pattern(part("offsets")))
        else:
            raise unsupported(f"a sparse matrix in the {matrix.format} format", "Use `tocsr()`.")
        stand_in = cls(
            type(matrix), matrix.shape, rows, columns, part("data")[: len(rows)], is_exact=True
        )
        vars(stand_in)["depth"] = None
        return stand_in

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and name != "pytype" and hasattr(self.pytype((1, 1)), name):
            raise unsupported(f"`{name}` of this sparse matrix")
        raise AttributeError(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "data" or value is not self.values:  # as `matrix.data *= 2` does
            raise unsupported(f"assigning to `{name}` of a sparse matrix")

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        raise unsupported("a traced sparse matrix into this call")

    def real_matrix(self) -> Any:
        """The matrix that it stands for, under a guard on its values."""
        values = concrete(self.values, "a sparse matrix is given to SciPy")
        return self.pytype(scipy.sparse.coo_array((values, (self.rows, self.columns)), self.shape))

    # What it is

    @property
    def format(self) -> str:
        return str(self.pytype.__name__[:3])

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    @property
    def data(self) -> Any:
        return self.values if self.is_exact else self.__getattr__("data")

    @property
    def nnz(self) -> int:
        return len(self.data)

    @property
    def _is_matrix(self) -> bool:
        return issubclass(self.pytype, scipy.sparse.spmatrix)

    def _class_for(self, format: str) -> Any:
        return getattr(scipy.sparse, f"{format}_{'matrix' if self._is_matrix else 'array'}")

    def _with(self, values: Any) -> SparseMatrix:
        return SparseMatrix(
            self.pytype, self.shape, self.rows, self.columns, values, is_exact=self.is_exact
        )

    def _result(self, shape: Any, rows: Any, columns: Any, values: Any) -> SparseMatrix:
        pytype = self._class_for("csc" if self.format == "csc" else "csr")
        return SparseMatrix(pytype, shape, rows, columns, values).merged(pytype)

    def merged(self, pytype: Any) -> SparseMatrix:
        """A new matrix with one entry for each place, in the order of the class `pytype`."""
        order = "F" if pytype.__name__.startswith("csc") else "C"
        keys = np.ravel_multi_index((self.rows, self.columns), self.shape, order=order)  # type: ignore[call-overload]
        places, inverse = np.unique(keys, return_inverse=True)
        rows, columns = np.unravel_index(places, self.shape, order)  # type: ignore[call-overload]
        is_exact = self.is_exact and pytype.__name__[:3] in ("csr", "csc") and self.format == "coo"
        values = _summed(self.values, inverse, len(places))
        return SparseMatrix(pytype, self.shape, rows, columns, values, is_exact=is_exact)

    # Conversions

    def asformat(self, format: str | None, copy: bool = False) -> SparseMatrix:
        if format in (None, self.format):
            return self.copy() if copy else self
        if format == "coo" and self.format in ("csr", "csc"):
            values = self.values.copy() if copy else self.values
            return SparseMatrix(
                self._class_for("coo"),
                self.shape,
                self.rows,
                self.columns,
                values,
                is_exact=self.is_exact,
            )
        return self.merged(self._class_for(str(format)))

    def tocsr(self, copy: bool = False) -> SparseMatrix:
        return self.asformat("csr", copy)

    def tocsc(self, copy: bool = False) -> SparseMatrix:
        return self.asformat("csc", copy)

    def tocoo(self, copy: bool | None = None) -> SparseMatrix:
        return self.asformat("coo", self.format != "coo" if copy is None else copy)

    def tolil(self, copy: bool = False) -> SparseMatrix:
        return self.asformat("lil", copy)

    def copy(self) -> SparseMatrix:
        return self._with(self.values.copy())

    def astype(self, dtype: Any) -> SparseMatrix:
        return self if np.dtype(dtype) == self.dtype else self._with(self.values.astype(dtype))

    def toarray(self) -> Any:
        m, n = self.shape
        if self.format == "csc":
            return self.T.toarray().T
        return _summed(self.values, self.rows * n + self.columns, m * n).reshape(m, n)

    def todense(self) -> Any:
        return DenseMatrix(self.toarray()) if self._is_matrix else self.toarray()

    def transpose(self) -> SparseMatrix:
        pytype = self._class_for({"csr": "csc", "csc": "csr"}.get(self.format, self.format))
        values = self.values if self.format in ("csr", "csc", "coo") else self.values.copy()
        return SparseMatrix(
            pytype, self.shape[::-1], self.columns, self.rows, values, is_exact=self.is_exact
        )

    T = property(transpose)

    def conj(self) -> SparseMatrix:
        return self._with(np.conj(self.values))

    conjugate = conj

    def diagonal(self, k: int = 0) -> Array:
        (chosen,) = np.nonzero(self.columns - self.rows == k)
        length = max(min(self.shape[0] + min(k, 0), self.shape[1] - max(k, 0)), 0)
        return _summed(gathered(self.values, chosen), self.rows[chosen] + min(k, 0), length)

    def sum(self, axis: int | None = None) -> Any:
        if axis is None:
            return self.values.sum()
        kept = 1 - axis % 2
        totals = _summed(self.values, (self.rows, self.columns)[kept], self.shape[kept])
        return DenseMatrix(np.expand_dims(totals, axis)) if self._is_matrix else totals

    # Arithmetic

    def __neg__(self) -> SparseMatrix:
        return self._with(-self.values)

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, SparseMatrix):
            if isinstance(other, int) and other == 0:
                return self.copy()
            if self._is_matrix or not operand(other).dims:
                raise unsupported("adding this to a sparse matrix", "Add it to `toarray()`.")
            return self.toarray() + other
        if other.shape != self.shape:
            raise ValueError("inconsistent shapes")
        rows, columns = np.r_[self.rows, other.rows], np.r_[self.columns, other.columns]
        return self._result(self.shape, rows, columns, np.concatenate([self.values, other.values]))

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __mul__(self, other: Any) -> Any:
        return self @ other if self._is_matrix and not _is_number(other) else self.multiply(other)

    def __rmul__(self, other: Any) -> Any:
        return (
            self.__rmatmul__(other)
            if self._is_matrix and not _is_number(other)
            else self.multiply(other)
        )

    def __truediv__(self, other: Any) -> Any:
        if not _is_number(other):
            raise unsupported("dividing a sparse matrix by an array")
        return self._with(self.values / other)

    def __imul__(self, other: Any) -> Any:
        if not _is_number(other):
            return NotImplemented
        self.values.__imul__(other)
        return self

    def __itruediv__(self, other: Any) -> Any:
        return self.__imul__(1.0 / other) if _is_number(other) else NotImplemented

    def multiply(self, other: Any) -> SparseMatrix:
        if _is_number(other):
            return self._with(self.values * other)
        dense = other.toarray() if isinstance(other, SparseMatrix) else as_array(other)
        weights = np.broadcast_to(dense, self.shape)[constant(self.rows), constant(self.columns)]
        return self._result(self.shape, self.rows, self.columns, self.values * weights)

    def __matmul__(self, other: Any) -> Any:
        right = other if isinstance(other, SparseMatrix) else fixed(other)
        if right.ndim not in (1, 2) or right.shape[0] != self.shape[1]:
            raise ValueError(f"matmul: dimension mismatch of {self.shape} and {right.shape}")
        if isinstance(right, Array):
            weights = self.values if right.ndim == 1 else self.values[:, None]
            return _summed(weights * gathered(right, self.columns), self.rows, self.shape[0])
        # Pair each of our entries with all those in the matching row of the other matrix.
        by_row = np.argsort(right.rows, kind="stable")
        starts = np.searchsorted(right.rows[by_row], np.arange(right.shape[0] + 1))
        counts = np.diff(starts)[self.columns]
        ours = np.repeat(np.arange(len(counts)), counts)
        within = np.arange(len(ours)) - np.repeat(counts.cumsum() - counts, counts)
        theirs = by_row[starts[self.columns[ours]] + within]
        values = gathered(self.values, ours) * gathered(right.values, theirs)
        return self._result(
            (self.shape[0], right.shape[1]), self.rows[ours], right.columns[theirs], values
        )

    def __rmatmul__(self, other: Any) -> Any:
        return (self.T @ as_array(other).T).T

    def dot(self, other: Any) -> Any:
        return self * other if _is_number(other) else self @ other

    # Indexing

    def _places(self, key: Any) -> tuple[Any, Any]:
        """The rows and columns that `key` selects, which broadcast against each other."""
        if self.format in ("coo", "dia"):
            raise unsupported(f"indexing a matrix in the {self.format} format", "Use `tocsr()`.")
        keys = pattern(key if isinstance(key, tuple) else (key, slice(None)))
        rows, columns = (np.arange(n)[k] for n, k in zip(self.shape, keys, strict=True))
        is_grid = any(isinstance(k, slice) for k in keys) and rows.ndim and columns.ndim
        return (rows[:, None] if is_grid else rows), columns

    def _numbered(self) -> tuple[SparseMatrix, Any]:
        """The merged matrix, and a real one that holds 1 + the position of each of its entries."""
        merged = self.merged(self._class_for("csr"))
        numbers = np.arange(1, len(merged.rows) + 1)
        return merged, scipy.sparse.csr_array((numbers, (merged.rows, merged.columns)), self.shape)

    def __getitem__(self, key: Any) -> Any:
        rows, columns = self._places(key)
        merged, numbers = self._numbered()
        if not rows.ndim and not columns.ndim:
            number = numbers[rows, columns]
            return merged.values[int(number) - 1] if number else self.dtype.type(0)
        is_line = 0 in (rows.ndim, columns.ndim) and self._is_matrix
        if not is_line and (rows.shape[1:] != (1,) or columns.size != columns.shape[-1]):
            raise unsupported("this kind of indexing of a sparse matrix")
        block = numbers[rows.ravel(), :][:, columns.ravel()].tocoo()
        return SparseMatrix(
            self.pytype, block.shape, block.row, block.col, gathered(merged.values, block.data - 1)
        )

    def __setitem__(self, key: Any, value: Any) -> None:
        rows, columns = np.broadcast_arrays(*self._places(key))
        self._assign(rows, columns, value)

    def setdiag(self, values: Any, k: int = 0) -> None:
        rows = np.arange(max(-k, 0), min(self.shape[0], self.shape[1] - k))
        if operand(values).dims:
            rows, values = rows[: len(values)], as_array(values)[: len(rows)]
        self._assign(rows, rows + k, values)

    def _assign(self, rows: Any, columns: Any, value: Any) -> None:
        trace = current()
        if self.depth is None:
            raise unsupported("assigning to entries of an outside sparse matrix", "Use a copy.")
        if self.depth < trace.depth:
            trace.demand(self, self.depth + 1, "entries of a sparse matrix are assigned")
        dense = value.toarray() if isinstance(value, SparseMatrix) else as_array(value, self.dtype)
        new = np.broadcast_to(
            dense.squeeze() if dense.ndim > rows.ndim else dense, rows.shape
        ).ravel()
        n = self.shape[1]
        # Of repeated places, the last one counts.
        places, last = np.unique((rows * n + columns).ravel()[::-1], return_index=True)
        (kept,) = np.nonzero(~np.isin(self.rows * n + self.columns, places))
        values = [gathered(self.values, kept), gathered(new[::-1], last)]
        vars(self).update(
            rows=np.r_[self.rows[kept], places // n],
            columns=np.r_[self.columns[kept], places % n],
            values=np.concatenate(values, dtype=self.dtype),
            is_exact=False,
        )


def _is_number(value: Any) -> bool:
    return not isinstance(value, (SparseMatrix, *SEQUENCES)) and not operand(value).dims


def expanded(format: str, indices: Any, starts: Any) -> tuple[Any, Any]:
    """The rows and columns of the entries of a CSR or CSC matrix."""
    major = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    minor = np.asarray(indices)[: len(major)]
    return (major, minor) if format == "csr" else (minor, major)


def from_bands(pytype: Any, shape: Any, bands: Any, offsets: Any) -> SparseMatrix:
    """The matrix whose diagonal `offsets[k]` is in `bands[k]`, aligned by column."""
    bands = np.atleast_2d(fixed(bands))
    band, columns = np.indices(bands.shape).reshape(2, -1)
    rows = columns - np.atleast_1d(offsets)[band]
    (inside,) = np.nonzero((rows >= 0) & (rows < shape[0]) & (columns < shape[1]))
    return SparseMatrix(
        pytype, shape, rows[inside], columns[inside], gathered(bands.ravel(), inside)
    )


def from_dense(pytype: Any, dense: Any) -> SparseMatrix:
    # Zeros are kept as entries, since they too may have a derivative.
    x = np.atleast_2d(fixed(dense))
    rows, columns = np.indices(x.shape).reshape(2, -1)
    return SparseMatrix(pytype, x.shape, rows, columns, x.flatten())


def as_sparse(value: Any) -> SparseMatrix:
    return value if isinstance(value, SparseMatrix) else from_dense(scipy.sparse.coo_array, value)
