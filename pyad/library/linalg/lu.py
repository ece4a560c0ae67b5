"""The LU factors of stacks of matrices, and what `numpy.linalg` finds from them.

Nothing here has a derivative. A rule takes the factors as constants beside their matrix, through
which all derivatives pass, so one factorisation serves a value and its derivatives of every order.
Where NumPy's LAPACK can't be found there are no factors, and each function calls NumPy's own loop.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyad.library.base import native
from pyad.library.base.elementwise import stop_gradient
from pyad.library.linalg import exported, lapack
from pyad.library.linalg.lapack import Overwritten
from pyad.library.numpy.creation import counting, zeros

Factors = Sequence[Any]
"""L and U in one array by columns, the pivots, and whether each matrix is regular. Or nothing."""

_BLOCK_COLUMNS = 64  # LAPACK's usual block, which is as much work space as `getri` can use


def _call(name: str, packed: Any, *arguments: Any) -> list[Any]:
    library = lapack.of_numpy()
    assert library is not None
    return library.call(name, packed.dtype, *arguments, stack=packed.shape[:-2])


def factor(a: Any) -> Factors:
    library = lapack.of_numpy()
    if library is None or not a.size:
        return ()
    n, columns = a.shape[-1], stop_gradient(a).mT.astype(native.in_double(a.dtype), copy=False)
    rows = Overwritten(zeros(a.shape[:-1], library.integer))
    packed, pivots, info = _call("getrf", columns, n, n, Overwritten(columns), n, rows)
    return packed, pivots, info == 0


def _or_nan(columns: Any, is_regular: Any, dtype: Any) -> Any:
    found = np.where(is_regular[..., None, None], columns.mT, np.nan)
    return found.astype(dtype, copy=False), is_regular.all()


def solve(a: Any, b: Any, transpose: bool, *factors: Any) -> Any:
    """The solution with `a` or its plain transpose, and whether no matrix was singular."""
    if not factors or not b.size:
        given = [a.mT if transpose else a, b]
        return native.lapack("solve", np.linalg.solve, given, [(b.shape, b.dtype)], exported.solve)
    (packed, pivots, is_regular), (n, count) = factors, b.shape[-2:]
    right = Overwritten(b.mT.astype(packed.dtype, copy=False))
    x, _ = _call("getrs", packed, "NT"[transpose], n, count, packed, n, pivots, right, n)
    return _or_nan(x, is_regular, b.dtype)


def invert(a: Any, *factors: Any) -> Any:
    """The inverse, and whether no matrix was singular."""
    if not factors:
        return native.lapack("inv", np.linalg.inv, [a], [(a.shape, a.dtype)], exported.inv)
    (packed, pivots, is_regular), n = factors, a.shape[-1]
    room = n * min(n, _BLOCK_COLUMNS)
    work = Overwritten(zeros((*a.shape[:-2], room), packed.dtype))
    inverse, _, _ = _call("getri", packed, n, Overwritten(packed), n, pivots, work, room)
    return _or_nan(inverse, is_regular, a.dtype)


def _sign_and_logarithm(packed: Any, pivots: Any, is_regular: Any) -> Any:
    diagonal = packed.diagonal(0, -2, -1)
    flips = np.where(pivots == counting(pivots.shape[-1]) + 1, 1.0, -1.0)
    is_complex = diagonal.dtype.kind == "c"
    signs = diagonal / abs(diagonal) if is_complex else np.where(diagonal < 0, -1.0, 1.0)
    sign, logarithm = (flips * signs).prod(-1), np.log(abs(diagonal)).sum(-1)
    return np.where(is_regular, sign, 0), np.where(is_regular, logarithm, -np.inf)


def log_determinant(a: Any, *factors: Any) -> Any:
    """The sign, and the logarithm of the size."""
    specs = [(a.shape[:-2], a.dtype), (a.shape[:-2], a.real.dtype)]
    if not factors:
        return native.lapack("slogdet", np.linalg.slogdet, [a], specs)[:2]
    sign, logarithm = _sign_and_logarithm(*factors)
    return sign.astype(a.dtype), logarithm.astype(a.real.dtype)


def determinant(a: Any, *factors: Any) -> Any:
    if not factors:
        return native.lapack("det", np.linalg.det, [a], [(a.shape[:-2], a.dtype)])[0]
    sign, logarithm = _sign_and_logarithm(*factors)
    return (sign * np.exp(logarithm)).astype(a.dtype)
