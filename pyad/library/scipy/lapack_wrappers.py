"""The solvers of `scipy.linalg.lapack`, which give their factors and `info` beside a solution.

LAPACK finds all of those. The solution has the derivative of the matching `System`, and the factors
have none, but for those of `gttrf`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

from pyad.library.base.control import each_below
from pyad.library.base.custom_calls import without_derivative
from pyad.library.base.operands import as_static, known_int
from pyad.library.linalg.functions import from_triangle
from pyad.library.linalg.lapack import PREFIXES, Overwritten
from pyad.library.linalg.solves import DENSE, System, implicit_solve
from pyad.library.numpy.creation import counting, zeros
from pyad.library.scipy import lapack
from pyad.library.scipy.lapack import INT
from pyad.library.scipy.solve import lower_bands
from pyad.support.pytree import map_leaves
from pyad.tracing.arrays import Array
from pyad.tracing.registry import implements


def _vector(x: Any, dtype: Any, length: int | None = None) -> Any:
    vector = as_static(x, dtype).ravel()
    if length is not None and len(vector) != max(length, 0):
        raise ValueError(f"expected a vector of length {length}, not {len(vector)}")
    return vector


def _matrix(x: Any, dtype: Any, rows: int | None = None) -> Any:
    matrix = as_static(x, dtype)
    if matrix.ndim not in (1, 2) or rows not in (None, len(matrix)):
        raise ValueError(f"expected a matrix with {rows} rows, not one of shape {matrix.shape}")
    return matrix if matrix.ndim == 2 else matrix[:, None]


def _square(x: Any, dtype: Any) -> Any:
    return _matrix(x, dtype, _matrix(x, dtype).shape[1])


def _left_in(argument: Any, overwrite: Any, contents: Any) -> Any:
    """What f2py gives for an array that LAPACK works in: the argument itself, if it may and can."""
    like = as_static(argument)
    contents = contents.reshape(like.shape)
    if overwrite and like is argument and like.dtype == contents.dtype:
        if like.flags.f_contiguous and like.flags.writeable:
            argument[...] = contents
            return argument
    return contents.copy("F")


def _factors(name: str, factors: Any, matrix: Any) -> Any:
    return without_derivative(f"the factors that `{name}` gives", factors, matrix)


def _solution(system: System, data: Any, b: Any, columns: Any) -> Any:
    """LAPACK's solution, with its derivative. That is NaN if the matrix is singular."""
    return implicit_solve(system._replace(fails=None), data, b, found=columns.T)


def _tridiagonal_bands(below: Any, middle: Any, above: Any) -> Any:
    bands = zeros((3, len(middle)), below.dtype)
    bands[0, 1:], bands[1], bands[2, :-1] = above, middle, below
    return bands


def _diagonals(dtype: Any, dl: Any, d: Any, du: Any) -> list[Any]:
    middle = _vector(d, dtype)
    return [_vector(dl, dtype, len(middle) - 1), middle, _vector(du, dtype, len(middle) - 1)]


def gtsv(
    dtype: Any,
    dl: Any,
    d: Any,
    du: Any,
    b: Any,
    overwrite_dl: Any = 0,
    overwrite_d: Any = 0,
    overwrite_du: Any = 0,
    overwrite_b: Any = 0,
) -> Any:
    diagonals = _diagonals(dtype, dl, d, du)
    bands, right = _tridiagonal_bands(*diagonals), _matrix(b, dtype, len(diagonals[1]))
    *factors, x, info = lapack.call(
        "gtsv", dtype, *right.shape, *map(Overwritten, (*diagonals, right.T)), len(right)
    )
    results = [_factors("gtsv", factor, bands) for factor in factors]
    results.append(_solution(lapack.banded(1, 1), bands, right, x))
    flags = overwrite_dl, overwrite_d, overwrite_du, overwrite_b
    return *map(_left_in, (dl, d, du, b), flags, results), info.item()


def ptsv(
    dtype: Any,
    d: Any,
    e: Any,
    b: Any,
    overwrite_d: Any = 0,
    overwrite_e: Any = 0,
    overwrite_b: Any = 0,
) -> Any:
    middle = _vector(d, np.finfo(dtype).dtype)
    below, right = _vector(e, dtype, len(middle) - 1), _matrix(b, dtype, len(middle))
    bands = _tridiagonal_bands(below, middle, below.conj())
    *factors, x, info = lapack.call(
        "ptsv", dtype, *right.shape, *map(Overwritten, (middle, below, right.T)), len(right)
    )
    results = [_factors("ptsv", factor, bands) for factor in factors]
    results.append(_solution(lapack.banded(1, 1), bands, right, x))
    return *map(_left_in, (d, e, b), (overwrite_d, overwrite_e, overwrite_b), results), info.item()


def gbsv(
    dtype: Any, kl: Any, ku: Any, ab: Any, b: Any, overwrite_ab: Any = 0, overwrite_b: Any = 0
) -> Any:
    below, above = known_int(kl), known_int(ku)
    work = _matrix(ab, dtype, 2 * below + above + 1)
    right = _matrix(b, dtype, work.shape[1])
    (n, count), matrix = right.shape, (Overwritten(work.T), len(work))
    rest = Overwritten(zeros(n, INT)), Overwritten(right.T), n
    lu, pivots, x, info = lapack.call("gbsv", dtype, n, below, above, count, *matrix, *rest)
    x = _solution(lapack.banded(below, above), work[below:], right, x)
    lu = _left_in(ab, overwrite_ab, _factors("gbsv", lu.T, work))
    return lu, pivots - 1, _left_in(b, overwrite_b, x), info.item()


def pbsv(
    dtype: Any,
    ab: Any,
    b: Any,
    lower: Any = 0,
    ldab: Any = None,
    overwrite_ab: Any = 0,
    overwrite_b: Any = 0,
) -> Any:
    half = _matrix(ab, dtype, None if ldab is None else known_int(ldab))
    right, width, lower = _matrix(b, dtype, half.shape[1]), len(half) - 1, bool(lower)
    (n, count), arrays = right.shape, (Overwritten(half.T), len(half), Overwritten(right.T))
    c, x, info = lapack.call("pbsv", dtype, "UL"[lower], n, width, count, *arrays, n)
    x = _solution(lapack.positive_banded(width), lower_bands(half, lower), right, x)
    c = _left_in(ab, overwrite_ab, _factors("pbsv", c.T, half))
    return c, _left_in(b, overwrite_b, x), info.item()


def gesv(dtype: Any, a: Any, b: Any, overwrite_a: Any = 0, overwrite_b: Any = 0) -> Any:
    matrix = _square(a, dtype)
    right, n = _matrix(b, dtype, len(matrix)), len(matrix)
    arrays = Overwritten(matrix.T), n, Overwritten(zeros(n, INT)), Overwritten(right.T), n
    lu, pivots, x, info = lapack.call("gesv", dtype, *right.shape, *arrays)
    x = _solution(DENSE, matrix, right, x)
    lu = _left_in(a, overwrite_a, _factors("gesv", lu.T, matrix))
    return lu, pivots - 1, _left_in(b, overwrite_b, x), info.item()


def posv(
    dtype: Any, a: Any, b: Any, lower: Any = 0, overwrite_a: Any = 0, overwrite_b: Any = 0
) -> Any:
    half, lower = _square(a, dtype), bool(lower)
    right, n = _matrix(b, dtype, len(half)), len(half)
    arrays = Overwritten(half.T), n, Overwritten(right.T), n
    c, x, info = lapack.call("posv", dtype, "UL"[lower], *right.shape, *arrays)
    x = _solution(DENSE, from_triangle(half, lower=lower), right, x)
    c = _left_in(a, overwrite_a, _factors("posv", c.T, half))
    return c, _left_in(b, overwrite_b, x), info.item()


# Tridiagonal factors. Given LAPACK's pivots, these are short recurrences.


def _swaps(pivots: Any) -> Any:
    """Whether each row changes places with the next. The pivots count from one."""
    return pivots != counting(len(pivots)) + 1


def gttrf(
    dtype: Any,
    dl: Any,
    d: Any,
    du: Any,
    overwrite_dl: Any = 0,
    overwrite_d: Any = 0,
    overwrite_du: Any = 0,
) -> Any:
    diagonals = _diagonals(dtype, dl, d, du)
    n = len(diagonals[1])
    work = map(Overwritten, (*diagonals, zeros(max(n - 2, 0), dtype), zeros(n, INT)))
    *_, pivots, info = lapack.call("gttrf", dtype, n, *work)
    swaps, multipliers, upper = _swaps(pivots), zeros(n - 1, dtype), zeros((n, 3), dtype)
    rows = np.stack([np.pad(x, (0, n - len(x))) for x in diagonals], axis=1)
    upper[0, :2] = rows[0, 1:]
    rows[:-1, 1:] = rows[1:, 1:]  # Row `k` is now the one that step `k` meets, from column `k` on.
    with each_below(n - 1) as k:
        pivot, other = np.where(swaps[k], rows[k], upper[k]), np.where(swaps[k], upper[k], rows[k])
        multipliers[k] = other[0] / np.where(pivot[0] == 0, 1, pivot[0])
        upper[k], upper[k + 1, :2] = pivot, other[1:] - multipliers[k] * pivot[1:]
    factors, flags = (
        (multipliers, upper[:, 0], upper[:-1, 1]),
        (overwrite_dl, overwrite_d, overwrite_du),
    )
    return *map(_left_in, (dl, d, du), flags, factors), upper[:-2, 2].copy(), pivots, info.item()


def gttrs(
    dtype: Any,
    dl: Any,
    d: Any,
    du: Any,
    du2: Any,
    ipiv: Any,
    b: Any,
    trans: Any = "N",
    overwrite_b: Any = 0,
) -> Any:
    how = trans.decode() if isinstance(trans, bytes) else trans
    if how not in ("N", "T", "C"):
        raise ValueError(f"trans must be N, T or C, not {trans!r}")
    n = len(_vector(d, dtype))
    factors = [*_diagonals(dtype, dl, d, du), _vector(du2, dtype, n - 2)]
    multipliers, *upper = (x.conj() if how == "C" else x for x in factors)
    swaps, x = _swaps(_vector(ipiv, INT, n)), _matrix(b, dtype, n).copy()
    if how == "N":
        with each_below(n - 1) as k:
            first, second = np.where(swaps[k], x[k + 1], x[k]), np.where(swaps[k], x[k], x[k + 1])
            x[k], x[k + 1] = first, second - multipliers[k] * first
        x = _substituted([band[::-1] for band in upper], x[::-1])[::-1]
    else:
        x = _substituted(upper, x)
        with each_below(n - 1) as step:
            k = n - 2 - step
            first, second = x[k] - multipliers[k] * x[k + 1], x[k + 1].copy()
            x[k], x[k + 1] = np.where(swaps[k], second, first), np.where(swaps[k], first, second)
    return _left_in(b, overwrite_b, x), 0


def _substituted(bands: list[Any], b: Any) -> Any:
    """The solution for a lower triangle that is a diagonal and the two `bands` below it."""
    middle, near, far = (np.pad(band, (len(b) - len(band), 0)) for band in bands)
    x = zeros((len(b) + 2, b.shape[1]), b.dtype)
    with each_below(len(b)) as k:
        x[k + 2] = (b[k] - near[k] * x[k + 1] - far[k] * x[k]) / middle[k]
    return x[2:]


@implements(scipy.linalg.get_lapack_funcs)
def get_lapack_funcs(*args: Any, **kwargs: Any) -> Any:
    def specimen(x: Any) -> Any:
        return np.empty((1,) * x.ndim, x.dtype) if isinstance(x, Array) else x

    args, kwargs = map_leaves((args, kwargs), specimen)
    return scipy.linalg.get_lapack_funcs(*args, **kwargs)


_ROUTINES: list[Callable[..., Any]] = [gbsv, gesv, gtsv, gttrf, gttrs, pbsv, posv, ptsv]
for _char, _prefix in PREFIXES.items():
    for _routine in _ROUTINES:
        _wrapper = getattr(scipy.linalg.lapack, _prefix + _routine.__name__)
        implements(_wrapper)(partial(_routine, np.dtype(_char)))
