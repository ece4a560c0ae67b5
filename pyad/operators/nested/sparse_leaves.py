"""The sparse matrices that a rule takes and gives. To the program, each is its entries' values."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pyad.call.arguments.signature import describe
from pyad.errors import PreparationMismatchError
from pyad.support.pytree import Path, map_with_paths
from pyad.tracing import Array


def is_real_sparse(value: object) -> bool:
    """Whether it is one of SciPy's sparse matrices."""
    kind = type(value)
    return kind.__module__.startswith("scipy.sparse.") and hasattr(kind, "tocoo")


def is_traced_sparse(value: object) -> bool:
    """Whether it is the stand-in for one. Its class can't be named, for that imports SciPy."""
    return hasattr(type(value), "real_matrix")


class SparseLayout(NamedTuple):
    """The class and the pattern of a sparse matrix."""

    pytype: Any
    shape: tuple[int, ...]
    rows: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(cls, matrix: Any) -> "SparseLayout":
        """That of a stand-in, or that of a real matrix with each place named once."""
        if is_traced_sparse(matrix):
            return cls(matrix.pytype, matrix.shape, matrix.rows, matrix.columns)
        entries = matrix.tocoo(copy=True)
        entries.sum_duplicates()
        return cls(type(matrix), matrix.shape, entries.row, entries.col)

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for equal layouts."""
        return self.pytype, self.shape, self.rows.tobytes(), self.columns.tobytes()

    def make(self, values: np.ndarray | Array) -> Any:
        """A new matrix with these values, which is traced if they are."""
        from scipy.sparse import coo_array

        from pyad.library.scipy.sparse_matrix import SparseMatrix

        if not isinstance(values, Array):
            return self.pytype(coo_array((np.array(values), (self.rows, self.columns)), self.shape))
        coo = SparseMatrix(coo_array, *self[1:], values.copy(), is_exact=True)
        if self.pytype.__name__.startswith("coo"):
            return SparseMatrix(*self, coo.values, is_exact=True)
        return coo.merged(self.pytype)

    def values_in(self, matrix: Any) -> Any:
        """What a sparse or dense matrix of this shape has at the places of this pattern."""
        if is_traced_sparse(matrix):
            return matrix.at(self.rows, self.columns)
        if isinstance(matrix, Array):
            return matrix[self.rows, self.columns]
        if not len(self.rows):
            return np.zeros(0, matrix.dtype)
        table = matrix.tocsr() if is_real_sparse(matrix) else matrix
        return np.asarray(table[self.rows, self.columns]).ravel()

    def covers(self, matrix: Any) -> bool:
        """Whether a real matrix is zero outside this pattern, which names each place once."""
        from scipy.sparse import csr_array

        return bool(csr_array(matrix).count_nonzero() == np.count_nonzero(self.values_in(matrix)))


def packed(tree: Any, root: Path, layouts: Mapping[Path, SparseLayout], *, is_whole: bool) -> Any:
    """A value or its derivative, with an array of values wherever `layouts` has a matrix.

    If it `is_whole`, a matrix may have nothing outside its pattern.
    """
    # An object's derivative is a namespace, and a list's may be a tuple.
    by_keys = {tuple(step.key for step in path): layout for path, layout in layouts.items()}

    def pack(path: Path, leaf: Any) -> Any:
        layout = by_keys.get(tuple(step.key for step in path))
        if layout is None or leaf is None:
            return leaf
        if getattr(leaf, "shape", None) != layout.shape:
            raise PreparationMismatchError(
                f"that of a sparse matrix must be a sparse or dense one of shape {layout.shape}, "
                f"but it is {describe(leaf)}"
            )
        is_real = not (is_traced_sparse(leaf) or isinstance(leaf, Array))
        if is_whole and is_real and not layout.covers(leaf):
            raise PreparationMismatchError(
                "that of a sparse matrix has an entry where the matrix stores none"
            )
        return layout.values_in(leaf)

    return map_with_paths(tree, pack, root, is_leaf=callable) if layouts else tree
