"""A stand-in for SciPy's sparse matrices: their arithmetic and indexing."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import scipy.sparse

from pyad.library.base.operands import SEQUENCES, as_array, as_static, known_int, operand, promoted
from pyad.library.base.support import support
from pyad.library.numpy.creation import ones
from pyad.library.scipy.sparse_entries import SparseEntries, as_matrix, gathered, pattern, summed
from pyad.library.scipy.sparse_products import Places, times_dense
from pyad.tracing.arrays import Array, constant
from pyad.tracing.registry import Traced
from pyad.tracing.trace import unsupported

_COO_GIVES_COLUMNS = (scipy.sparse.coo_array(np.eye(2)) @ np.eye(2)).flags.f_contiguous
_FILLS_A_VECTOR = 8  # columns of a dense factor. From there, a fused kernel beats the call by rows.
_LARGEST_KEPT_FULL = 1024  # elements. A full pattern is cheap there, and never records again.


class SparseMatrix(SparseEntries):
    def diagonal(self, k: int = 0) -> Array:
        (chosen,) = np.nonzero(self.columns - self.rows == k)
        length = max(min(self.shape[0] + min(k, 0), self.shape[1] - max(k, 0)), 0)
        return summed(gathered(self.values, chosen), self.rows[chosen] + min(k, 0), length)

    def sum(self, axis: int | None = None) -> Any:
        if axis is None:
            return self.values.sum()
        kept = 1 - axis % 2
        totals = summed(self.values, (self.rows, self.columns)[kept], self.shape[kept])
        return as_matrix(np.expand_dims(totals, axis)) if self._is_matrix else totals

    def mean(self, axis: int | None = None) -> Any:
        return (self / (self.shape[0] * self.shape[1] if axis is None else self.shape[axis])).sum(
            axis
        )

    def trace(self, offset: int = 0) -> Any:
        return self.diagonal(offset).sum()

    # Arithmetic

    real = property(lambda self: self._with(self.values.real))
    imag = property(lambda self: self._with(self.values.imag))

    def __abs__(self) -> SparseMatrix:
        return self._mapped(abs)

    def power(self, n: Any) -> SparseMatrix:
        if not _is_number(n) or n <= 0:
            raise unsupported("this power of a sparse matrix's entries")
        return self._mapped(lambda values: values**n)

    def __pow__(self, n: Any) -> Any:
        if not self._is_matrix:
            return self.power(n)
        if self.shape[0] != self.shape[1] or known_int(n) < 0:
            raise ValueError("a matrix power needs a square matrix, and an exponent >= 0")
        places = range(self.shape[0])
        product = self._result(self.shape, places, places, ones(len(places), self.dtype))
        for _ in range(n):
            product = product @ self
        return product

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
        values = np.concatenate([self.values, other.values])
        return self._result(self.shape, rows, columns, values, other)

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
        if isinstance(other, SparseMatrix):
            raise unsupported("dividing by a sparse matrix")
        return self.multiply(1.0 / (other if _is_number(other) else as_array(other)))

    def __imul__(self, other: Any) -> Any:
        if not _is_number(other):
            return NotImplemented
        self.memory.__imul__(other)
        return self

    def __itruediv__(self, other: Any) -> Any:
        return self.__imul__(1.0 / other) if _is_number(other) else NotImplemented

    def _met_by(self, values: Any, factors: Any) -> Any:
        """The `factors` that multiply these `values` of ours.

        A matrix that was made from a dense one has zeros which SciPy would not store, and which so
        stay zero against an infinity or a NaN.
        """
        if not self.has_spare_zeros:
            return factors
        wide = as_array(factors, promoted(values, operand(factors)))
        return np.where((values == 0) & ~np.isfinite(wide), 0, wide)

    def multiply(self, other: Any) -> SparseMatrix:
        if _is_number(other):
            return self._with(self.values * self._met_by(self.values, other))
        if isinstance(other, SparseMatrix) and other.shape == self.shape:
            weights = other.at(self.rows, self.columns)
        else:
            dense = other.toarray() if isinstance(other, SparseMatrix) else as_array(other)
            places = constant(self.rows), constant(self.columns)
            weights = np.broadcast_to(dense, self.shape)[places]
        values = self.values * self._met_by(self.values, weights)
        return self._result(self.shape, self.rows, self.columns, values)

    def __matmul__(self, other: Any) -> Any:
        right = other if isinstance(other, SparseMatrix) else as_static(other)
        if right.ndim not in (1, 2) or right.shape[0] != self.shape[1]:
            raise ValueError(f"matmul: dimension mismatch of {self.shape} and {right.shape}")
        if isinstance(right, Array):
            product = self._times_dense(right)
            return product.copy("F") if self.format == "coo" and _COO_GIVES_COLUMNS else product
        # Pair each of our entries with all those in the matching row of the other matrix.
        by_row = np.argsort(right.rows, kind="stable")
        starts = np.searchsorted(right.rows[by_row], np.arange(right.shape[0] + 1))
        counts = np.diff(starts)[self.columns]
        ours = np.repeat(np.arange(len(counts)), counts)
        within = np.arange(len(ours)) - np.repeat(counts.cumsum() - counts, counts)
        theirs = by_row[starts[self.columns[ours]] + within]
        first, second = gathered(self.values, ours), gathered(right.values, theirs)
        values = right._met_by(second, first) * self._met_by(first, second)
        return self._result(
            (self.shape[0], right.shape[1]), self.rows[ours], right.columns[theirs], values, right
        )

    def _times_dense(self, dense: Array) -> Array:
        is_narrow = dense.ndim == 1 or dense.shape[1] < _FILLS_A_VECTOR
        if is_narrow and promoted(self.values, dense).kind == "f" and not self.has_spare_zeros:
            places = vars(self).get("_places_of_entries")
            if places is None or places.rows is not self.rows:
                places = vars(self)["_places_of_entries"] = Places(self.rows, self.columns)
            return times_dense(places, self.values, self.shape[0], dense)
        weights = self.values if dense.ndim == 1 else self.values[:, None]
        terms = weights * self._met_by(weights, gathered(dense, self.columns))
        return summed(terms, self.rows, self.shape[0])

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

    def _numbered(self) -> tuple[Array, Any]:
        """A zero and then the value at each place, and a real matrix of positions among those."""
        merged = self.merged(self._class_for("csr"))
        numbers = np.arange(1, len(merged.rows) + 1)
        entries = scipy.sparse.coo_array((numbers, (merged.rows, merged.columns)), self.shape)
        return as_static(np.pad(merged.values, (1, 0))), self.pytype(entries)

    def at(self, rows: Any, columns: Any) -> Array:
        """The values at these places, which are real indices."""
        values, numbers = self._numbered()
        return gathered(values, scipy.sparse.csr_array(numbers)[rows, columns] if len(rows) else [])

    def moved(self, change: Callable[[Any], Any]) -> Any:
        """What SciPy gives for a `change` that only picks and moves entries."""
        values, numbers = self._numbered()
        picked = change(numbers)
        if not scipy.sparse.issparse(picked):
            dense = gathered(values, picked)
            return as_matrix(dense) if isinstance(picked, np.matrix) else dense[()]
        if picked.ndim != 2:
            raise unsupported("a 1-D sparse array", "Index with a list or a slice, as in `A[[i]]`.")
        entries = picked.tocoo()
        found = gathered(values, entries.data)
        # Then `numbers` has the very pattern of the real matrix, and SciPy treats the two alike.
        is_alike = self.is_exact and self._is_canonical()
        is_exact = is_alike and {self.format, picked.format} <= {"csr", "csc"}
        return self.derived(
            type(picked), picked.shape, entries.row, entries.col, found, is_exact=is_exact
        )

    def between(self, low: int | None, high: int | None) -> SparseMatrix:
        """The diagonals from `low` to `high`, in the COO format."""
        offsets = self.columns - self.rows
        (kept,) = np.nonzero(offsets == np.clip(offsets, low, high))
        values = gathered(self.values, kept)
        return self.derived(
            self._class_for("coo"), self.shape, self.rows[kept], self.columns[kept], values
        )

    def __getitem__(self, key: Any) -> Any:
        return self.moved(operator.itemgetter(pattern(key)))

    def getrow(self, i: Any) -> Any:
        return self.moved(operator.methodcaller("getrow", pattern(i)))

    def getcol(self, j: Any) -> Any:
        return self.moved(operator.methodcaller("getcol", pattern(j)))

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        if np.broadcast_to(0, self.shape).reshape(*pattern(shape)).shape == self.shape:
            return self
        return self.moved(operator.methodcaller("reshape", *pattern(shape), order=order))

    def __setitem__(self, key: Any, value: Any) -> None:
        rows, columns = np.broadcast_arrays(*self._places(key))
        self._assign(rows, columns, value)

    def setdiag(self, values: Any, k: int = 0) -> None:
        rows = np.arange(max(-k, 0), min(self.shape[0], self.shape[1] - k))
        if operand(values).dims:
            rows, values = rows[: len(values)], as_array(values)[: len(rows)]
        self._assign(rows, rows + k, values)

    def _assign(self, rows: Any, columns: Any, value: Any) -> None:
        dense = value.toarray() if isinstance(value, SparseMatrix) else as_array(value, self.dtype)
        new = np.broadcast_to(
            dense.squeeze() if dense.ndim > rows.ndim else dense, rows.shape
        ).ravel()
        n = self.shape[1]
        # Of repeated places, the last one counts.
        places, last = np.unique((rows * n + columns).ravel()[::-1], return_index=True)
        (kept,) = np.nonzero(~np.isin(self.rows * n + self.columns, places))
        values = [gathered(self.values, kept), gathered(new[::-1], last)]
        self._become(
            rows=np.r_[self.rows[kept], places // n],
            columns=np.r_[self.columns[kept], places % n],
            values=np.concatenate(values, dtype=self.dtype),
            is_exact=False,
        )


def _is_number(value: Any) -> bool:
    return not isinstance(value, (SparseMatrix, *SEQUENCES)) and not operand(value).dims


class SparseVector(Traced):
    """A 1-D sparse array, as the one row of a matrix. It can be scaled, summed and multiplied."""

    __array_ufunc__ = None
    ndim = 1

    def __init__(self, row: SparseMatrix) -> None:
        self._row, self.pytype, self.format = row, row.pytype, row.format
        self.shape, self.dtype = row.shape[1:], row.dtype

    def toarray(self) -> Any:
        return self._row.toarray()[0]

    todense = toarray

    def sum(self) -> Any:
        return self._row.sum()

    def __mul__(self, other: Any) -> SparseVector:
        return SparseVector(self._row * other) if _is_number(other) else self._refuse()

    __rmul__ = __mul__

    def __matmul__(self, other: Any) -> Any:
        return (self._row @ as_static(other))[0]

    def __rmatmul__(self, other: Any) -> Any:
        return (as_static(other) @ self._row.T).sum(-1)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise unsupported("this use of a 1-D sparse array", "Make it from a row, as `x[None]`.")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(scipy.sparse.csr_array((1, 1)), name):
            raise AttributeError(name)
        self._refuse()

    __array__ = __getitem__ = __neg__ = __pow__ = __truediv__ = __eq__ = __ne__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = _refuse


def from_dense(pytype: Any, dense: Any) -> SparseMatrix:
    """The matrix with an entry wherever `dense` may be nonzero or have a derivative."""
    x: Any = np.atleast_2d(as_static(dense))
    if x.ndim > 2:
        raise unsupported("a sparse array with more than two dimensions")
    if x.size > _LARGEST_KEPT_FULL and (mask := support(x)) is not None:
        rows, columns = np.nonzero(mask)
        values = x[constant(rows), constant(columns)]
    else:
        (rows, columns), values = np.indices(x.shape).reshape(2, -1), x.flatten()
    return SparseMatrix(pytype, x.shape, rows, columns, values, has_spare_zeros=True)


def as_sparse(value: Any) -> SparseMatrix:
    return value if isinstance(value, SparseMatrix) else from_dense(scipy.sparse.coo_array, value)
