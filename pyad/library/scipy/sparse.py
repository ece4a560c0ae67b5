"""Making the matrices of `scipy.sparse`."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from pyad.library.base.operands import as_array, as_static, dtype_or, known_ints
from pyad.library.linalg.functions import common_dtype
from pyad.library.linalg.norms import norm
from pyad.library.scipy import iterative, linear_operators, sparse_solve  # noqa: F401 (they register)
from pyad.library.scipy.sparse_entries import expanded, pattern
from pyad.library.scipy.sparse_matrix import SparseMatrix, SparseVector, as_sparse, from_dense
from pyad.tracing.arrays import constant
from pyad.tracing.registry import implements
from pyad.tracing.trace import unsupported


def _class(format: str | None, default: str, kind: str) -> Any:
    return getattr(scipy.sparse, f"{format or default}_{kind}")


def _construct(
    pytype: Any, arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False
) -> Any:
    format, kind = pytype.__name__.split("_")
    shape = None if shape is None else known_ints(shape)
    if isinstance(arg1, SparseMatrix):
        given = arg1.asformat(format)
    elif not isinstance(arg1, tuple):
        dense = as_static(arg1)
        if pytype(np.ones((1,) * dense.ndim)).ndim == 1:  # SciPy knows which formats allow that
            return SparseVector(_construct(pytype, dense[None], dtype=dtype))
        given = from_dense(pytype, dense)
    elif len(arg1) == 2 and not np.ndim(arg1[0]):
        given = SparseMatrix(pytype, known_ints(arg1), [], [], constant(np.zeros(0)))
    elif format == "dia":
        given = SparseMatrix.from_bands(pytype, shape, arg1[0], pattern(arg1[1]))
    else:
        values, indices = as_static(arg1[0]), pattern(arg1[1:])
        # SciPy itself checks the indices, and finds the shape.
        shape = pytype((np.ones(values.shape), *indices), shape).shape
        if len(shape) != 2:
            raise unsupported("this way to make a sparse array that is not 2-D")
        if len(indices) == 2:
            rows, columns = expanded(format, *indices)
            given = SparseMatrix(pytype, shape, rows, columns, values, is_exact=True)
        else:
            rows, columns = indices[0]
            entries = SparseMatrix(
                _class("coo", "", kind), shape, rows, columns, values, is_exact=True
            )
            given = entries.asformat(format)
    if given.pytype is pytype and format == "dia" and dtype is None and not copy:
        return given.sharing_values()
    values = given.values.astype(dtype_or(dtype, given.dtype), copy=copy)
    return given.derived(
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
    bands = [as_static(np.atleast_1d(as_array(band))) for band in diagonals]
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
    return a.derived(pytype, shape, rows, columns, np.outer(a.values, b.values).ravel(), other=b)


@implements(scipy.sparse.kronsum)
def kronsum(A: Any, B: Any, format: Any = None) -> Any:
    a, b = as_sparse(A), as_sparse(B)
    if a.shape[0] != a.shape[1] or b.shape[0] != b.shape[1]:
        raise ValueError("A and B must be square")
    identity = scipy.sparse.eye_array if _kind_of(A, B) == "array" else scipy.sparse.eye
    left, right = (SparseMatrix.standing_for(identity(x.shape[0], dtype=x.dtype)) for x in (a, b))
    return (kron(right, a) + kron(b, left)).asformat(format)


@implements(scipy.sparse.tril)
def tril(A: Any, k: Any = 0, format: Any = None) -> SparseMatrix:
    return as_sparse(A).between(None, pattern(k)).asformat(format)


@implements(scipy.sparse.triu)
def triu(A: Any, k: Any = 0, format: Any = None) -> SparseMatrix:
    return as_sparse(A).between(pattern(k), None).asformat(format)


@implements(scipy.sparse.linalg.norm)
def frobenius_norm(x: SparseMatrix) -> Any:
    return norm(x.merged(x.pytype).values)


def _blocks(blocks: Any, format: Any = None, dtype: Any = None) -> SparseMatrix:
    placed = [
        (i, j, as_sparse(x))
        for i, row in enumerate(blocks)
        for j, x in enumerate(row)
        if x is not None
    ]
    heights, widths = np.zeros(len(blocks), int), np.zeros(len(blocks[0]), int)
    for i, j, x in placed:
        heights[i], widths[j] = x.shape
    if any(x.shape != (heights[i], widths[j]) for i, j, x in placed):
        raise ValueError("blocks have incompatible dimensions")
    rows = np.concatenate([x.rows + heights[:i].sum() for i, _, x in placed])
    columns = np.concatenate([x.columns + widths[:j].sum() for _, j, x in placed])
    values = np.concatenate([x.values for *_, x in placed], dtype=dtype)
    formats = {x.format for *_, x in placed}
    default = formats.pop() if formats in ({"csr"}, {"csc"}) else "coo"
    pytype = _class(format, default, _kind_of(*(x for row in blocks for x in row)))
    return SparseMatrix(pytype, (heights.sum(), widths.sum()), rows, columns, values)


implements(scipy.sparse.bmat, scipy.sparse.block_array)(_blocks)
implements(scipy.sparse.hstack)(lambda blocks, *args, **kwargs: _blocks([blocks], *args, **kwargs))
implements(scipy.sparse.vstack)(
    lambda blocks, *args, **kwargs: _blocks([[x] for x in blocks], *args, **kwargs)
)


@implements(scipy.sparse.block_diag)
def block_diag(mats: Any, format: Any = None, dtype: Any = None) -> SparseMatrix:
    blocks = [[x if i == j else None for j in range(len(mats))] for i, x in enumerate(mats)]
    return _blocks(blocks, format or "coo", dtype)


@implements(scipy.sparse.spdiags)
def spdiags(
    data: Any, diags: Any, m: Any = None, n: Any = None, format: Any = None
) -> SparseMatrix:
    shape = as_static(data).shape[-1:] * 2 if m is None else known_ints(m if n is None else (m, n))
    return SparseMatrix.from_bands(_class(format, "dia", "matrix"), shape, data, pattern(diags))


for _kind in ("matrix", "array"):
    for _format in ("coo", "csr", "csc", "dia", "dok", "lil"):
        _pytype = _class(_format, "", _kind)
        implements(_pytype)(partial(_construct, _pytype))
implements(scipy.sparse.diags)(partial(_diags, "matrix"))
implements(scipy.sparse.diags_array)(partial(_diags, "array"))
implements(scipy.sparse.issparse)(lambda x: isinstance(x, SparseMatrix | SparseVector))
