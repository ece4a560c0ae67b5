"""How a traced sparse matrix holds its entries, and converts between SciPy's formats.

Its values are traced. Its pattern is a constant of the recording, under a guard.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NoReturn, Self

import numpy as np
import scipy.sparse

from pyad.library.base.fallback import concrete_tree
from pyad.library.base.operands import as_array, as_static, operand
from pyad.library.numpy.creation import zeros
from pyad.library.numpy.scatter import ufunc_at
from pyad.tracing.arrays import Array, constant
from pyad.tracing.concretisation import concrete
from pyad.tracing.registry import Traced
from pyad.tracing.trace import current, unsupported

_PATTERN = "the pattern of a sparse matrix"


def pattern(indices: Any) -> Any:
    """Indices as real ones."""
    return concrete_tree(indices, _PATTERN)


def gathered(values: Any, indices: Any) -> Array:
    return as_array(as_array(values)[constant(np.asarray(indices, np.int64))])


def summed(values: Array, places: Any, length: int) -> Array:
    totals = zeros((length, *values.shape[1:]), values.dtype)
    ufunc_at(np.add, totals, constant(np.asarray(places, np.int64)), values)
    return totals


def as_matrix(array: Any) -> Any:
    """The `np.matrix` that a sparse matrix gives."""
    return array.owner.subclasses.view(array, np.matrix)


class SparseEntries(Traced):
    """The matrix with `values[k]` at `(rows[k], columns[k])`, where repeated places add up.

    `pytype` is the SciPy class that it stands for. `is_exact` tells that the entries are the very
    ones that SciPy would hold, in its order, so that they may be shown. `has_spare_zeros` tells
    that it comes of a dense matrix, and so may hold zeros that SciPy would have dropped.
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
        has_spare_zeros: bool = False,
    ) -> None:
        vars(self).update(
            pytype=pytype,
            shape=tuple(map(int, shape)),
            rows=np.asarray(rows, np.int64),
            columns=np.asarray(columns, np.int64),
            values=as_static(values),
            is_exact=is_exact,
            has_spare_zeros=has_spare_zeros,
            depth=current().depth,
        )

    @classmethod
    def standing_for(cls, matrix: Any, part: Callable[[str], Any] | None = None) -> Self:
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
            return cls.from_bands(
                type(matrix), matrix.shape, part("data"), pattern(part("offsets"))
            )
        else:
            raise unsupported(f"a sparse matrix in the {matrix.format} format", "Use `tocsr()`.")
        stand_in = cls(
            type(matrix), matrix.shape, rows, columns, part("data")[: len(rows)], is_exact=True
        )
        vars(stand_in)["depth"] = None
        return stand_in

    @classmethod
    def from_bands(cls, pytype: Any, shape: Any, bands: Any, offsets: Any) -> Self:
        """The matrix whose diagonal `offsets[k]` is in `bands[k]`, aligned by column."""
        bands = np.atleast_2d(as_static(bands))
        band, columns = np.indices(bands.shape).reshape(2, -1)
        rows = columns - np.atleast_1d(offsets)[band]
        (inside,) = np.nonzero((rows >= 0) & (rows < shape[0]) & (columns < shape[1]))
        matrix = cls(pytype, shape, rows[inside], columns[inside], gathered(bands.ravel(), inside))
        if matrix.format == "dia":  # SciPy keeps the very array, and so sees later writes to it.
            del vars(matrix)["values"]
            vars(matrix).update(_bands=bands, _inside=inside)
        return matrix

    @property
    def memory(self) -> Array:
        """The array that an operator in place changes."""
        return self.values if "values" in vars(self) else self._bands

    def __getattr__(self, name: str) -> Any:
        if name == "values" and "_bands" in vars(self):
            return gathered(self._bands.ravel(), self._inside)
        if not name.startswith("_") and name != "pytype" and hasattr(self.pytype((1, 1)), name):
            raise unsupported(f"`{name}` of this sparse matrix")
        raise AttributeError(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "data" or as_static(value).shape != self.data.shape:
            raise unsupported(f"this assignment to `{name}` of a sparse matrix")
        if value is not self.values:  # `matrix.data *= 2` ends by assigning it to itself
            self._become(values=as_static(value))

    def _become(self, **parts: Any) -> None:
        """Change this very object."""
        trace = current()
        if self.depth is None:
            raise unsupported("changing the entries of an outside sparse matrix", "Use a copy.")
        if self.depth < trace.depth:
            trace.need_concrete(self, self.depth + 1, "entries of a sparse matrix are assigned")
        vars(self).update(parts)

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

    def _shown(self, name: str, formats: tuple[str, ...], indices: Any) -> Any:
        if not self.is_exact or self.format not in formats:
            self.__getattr__(name)
        return operand(indices)

    row = property(lambda self: self._shown("row", ("coo",), self.rows))
    col = property(lambda self: self._shown("col", ("coo",), self.columns))
    coords = property(lambda self: (self.row, self.col))

    @property
    def indices(self) -> Any:
        minor = self.rows if self.format == "csc" else self.columns
        return self._shown("indices", ("csr", "csc"), minor)

    @property
    def indptr(self) -> Any:
        major, k = (self.columns, 1) if self.format == "csc" else (self.rows, 0)
        return self._shown(
            "indptr", ("csr", "csc"), np.searchsorted(major, range(self.shape[k] + 1))
        )

    def nonzero(self) -> tuple[Array, Array]:
        if not self.is_exact:
            self.__getattr__("nonzero")
        (kept,) = np.nonzero(pattern(self.values != 0))
        if self.format == "csc":
            kept = kept[np.argsort(self.rows[kept], kind="stable")]
        return constant(self.rows[kept]), constant(self.columns[kept])

    @property
    def _is_matrix(self) -> bool:
        return issubclass(self.pytype, scipy.sparse.spmatrix)

    def _class_for(self, format: str) -> Any:
        return getattr(scipy.sparse, f"{format}_{'matrix' if self._is_matrix else 'array'}")

    def derived(self, *parts: Any, is_exact: bool = False, other: Any = None) -> Self:
        """A matrix of these constructor's `parts`, whose values come of ours and of `other`'s."""
        has_spare_zeros = self.has_spare_zeros or (other is not None and other.has_spare_zeros)
        return type(self)(*parts, is_exact=is_exact, has_spare_zeros=has_spare_zeros)

    def _with(self, values: Any) -> Self:
        return self.derived(
            self.pytype, self.shape, self.rows, self.columns, values, is_exact=self.is_exact
        )

    def _result(self, shape: Any, rows: Any, columns: Any, values: Any, other: Any = None) -> Self:
        pytype = self._class_for("csc" if self.format == "csc" else "csr")
        return self.derived(pytype, shape, rows, columns, values, other=other).merged(pytype)

    def _keys(self, pytype: Any) -> tuple[Any, Any]:
        """The position of each entry in the order that the class `pytype` keeps, and that order."""
        order = "F" if pytype.__name__.startswith("csc") else "C"
        return np.ravel_multi_index((self.rows, self.columns), self.shape, order=order), order  # type: ignore[call-overload]

    def _is_canonical(self) -> bool:
        return bool((np.diff(self._keys(self.pytype)[0]) > 0).all())

    def merged(self, pytype: Any) -> Self:
        """A new matrix with one entry for each place, in the order of the class `pytype`."""
        keys, order = self._keys(pytype)
        places, inverse = np.unique(keys, return_inverse=True)
        rows, columns = np.unravel_index(places, self.shape, order)
        is_exact = self.is_exact and pytype.__name__[:3] in ("csr", "csc") and self.format == "coo"
        values = summed(self.values, inverse, len(places))
        return self.derived(pytype, self.shape, rows, columns, values, is_exact=is_exact)

    # Conversions

    def asformat(self, format: str | None, copy: bool = False) -> Self:
        if format in (None, self.format):
            return self.copy() if copy else self
        if format == "coo" and self.format in ("csr", "csc"):
            values = self.values.copy() if copy else self.values
            return self.derived(
                self._class_for("coo"),
                self.shape,
                self.rows,
                self.columns,
                values,
                is_exact=self.is_exact,
            )
        return self.merged(self._class_for(str(format)))

    def tocsr(self, copy: bool = False) -> Self:
        return self.asformat("csr", copy)

    def tocsc(self, copy: bool = False) -> Self:
        return self.asformat("csc", copy)

    def tocoo(self, copy: bool | None = None) -> Self:
        default = inspect.signature(self.pytype.tocoo).parameters["copy"].default  # it varies
        return self.asformat("coo", default if copy is None else copy)

    def tolil(self, copy: bool = False) -> Self:
        return self.asformat("lil", copy)

    def todia(self, copy: bool = False) -> Self:
        return self.asformat("dia", copy)

    def todok(self, copy: bool = False) -> Self:
        return self.asformat("dok", copy)

    def sharing_values(self) -> Self:
        """Another object with the same memory."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), depth=current().depth)
        return twin

    def copy(self) -> Self:
        return self._with(self.values.copy())

    def astype(self, dtype: Any, casting: Any = "unsafe", copy: bool = True) -> Self:
        if np.dtype(dtype) == self.dtype:
            return self.copy() if copy else self
        return self._mapped(lambda values: values.astype(dtype, casting=casting))

    def _mapped(self, function: Callable[[Any], Any]) -> Self:
        """The matrix with a function of each entry, which needn't be linear."""
        whole = self if self._is_canonical() else self.merged(self.pytype)
        return whole._with(function(whole.values))

    def toarray(self) -> Any:
        m, n = self.shape
        if self.format == "csc":
            return self.T.toarray().T
        return summed(self.values, self.rows * n + self.columns, m * n).reshape(m, n)

    def todense(self) -> Any:
        return as_matrix(self.toarray()) if self._is_matrix else self.toarray()

    def transpose(self) -> Self:
        pytype = self._class_for({"csr": "csc", "csc": "csr"}.get(self.format, self.format))
        values = self.values if self.format in ("csr", "csc", "coo") else self.values.copy()
        return self.derived(
            pytype, self.shape[::-1], self.columns, self.rows, values, is_exact=self.is_exact
        )

    T = property(transpose)

    def conj(self) -> Self:
        return self._with(np.conj(self.values))

    conjugate = conj

    # Tidying changes no value, only the entries that SciPy would show.

    def sum_duplicates(self) -> None:
        if self.is_exact and not self._is_canonical():
            self._rearrange()

    sort_indices = sum_duplicates

    def eliminate_zeros(self) -> None:
        if self.is_exact:
            self._rearrange()

    def _rearrange(self) -> None:
        """SciPy would move the values about within their array, so that can't be used again."""
        storage = self.values.storage

        def refuse() -> NoReturn:
            raise unsupported(
                "a use of an array whose values a sparse matrix rearranges in place",
                "Make the matrix with copy=True.",
            )

        self._become(values=self.values.copy(), is_exact=False)
        if storage.is_external or storage.enclosing_region() is not None:
            refuse()
        storage.moved = refuse


def expanded(format: str, indices: Any, starts: Any) -> tuple[Any, Any]:
    """The rows and columns of the entries of a CSR or CSC matrix."""
    major = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    minor = np.asarray(indices)[: len(major)]
    return (major, minor) if format == "csr" else (minor, major)
