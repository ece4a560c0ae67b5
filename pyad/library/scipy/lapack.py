"""Triangular, banded and LU systems, through the LAPACK that SciPy offers to compiled code."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from scipy.linalg import cython_lapack

from pyad.library.base.control import each_below
from pyad.library.base.custom_calls import with_rules
from pyad.library.linalg import solves
from pyad.library.linalg.lapack import Lapack, Overwritten
from pyad.library.linalg.solves import System, implicit_solve
from pyad.library.numpy.creation import counting, ones, zeros, zeros_like
from pyad.library.numpy.diagonals import eye
from pyad.tracing.arrays import Array
from pyad.tracing.trace import unsupported

INT = np.dtype(np.intc)
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _address(name: str) -> int:
    capsule = cython_lapack.__pyx_capi__[name]
    signature = _capsule_name(capsule)
    if not signature.endswith(b", int *)"):
        raise unsupported("SciPy's LAPACK where its integers are not C's `int`")
    return int(_capsule_pointer(capsule, signature))


_SCIPYS = Lapack(_address, INT)
call, triangular = _SCIPYS.call, partial(solves.triangular, _SCIPYS)


def _by_matrix(solve: Callable[..., Any]) -> Callable[..., Any]:
    """A `System.solve` for stacks, from one for a single system that is not empty."""

    def solve_each(data: Any, b: Any, transpose: bool) -> Any:
        if not b.size:
            x, succeeded = b, ones((), bool)
        elif b.ndim == 2:
            x, succeeded = solve(data, b, transpose)
        else:
            count, x, succeeded = math.prod(b.shape[:-2]), zeros(b.shape, b.dtype), ones((), bool)
            datas, rights, solutions = (a.reshape(count, *a.shape[-2:]) for a in (data, b, x))
            with each_below(count) as k:
                solutions[k], worked = solve(datas[k], rights[k], transpose)
                succeeded &= worked
        # Not every caller checks the flag, and LAPACK would leave `b` as the answer.
        return np.where(succeeded, x, np.nan), succeeded

    return solve_each


def _spans(below: int, above: int, n: int) -> Iterator[tuple[int, slice, slice]]:
    """For each band, the rows and the columns of the matrix that it reaches."""
    for k in range(max(above - n + 1, 0), above + min(below, n - 1) + 1):
        down, right = max(k - above, 0), max(above - k, 0)
        yield k, slice(down, n - right), slice(right, n - down)


def _banded_times(below: int, above: int, bands: Any, x: Any) -> Any:
    product = zeros_like(x)
    for k, rows, columns in _spans(below, above, x.shape[-2]):
        product[..., rows, :] += bands[..., k, columns, None] * x[..., columns, :]
    return product


def banded(below: int, above: int) -> System:
    """The diagonals as rows, aligned by column, as `solve_banded` takes them."""

    def solve(bands: Any, b: Any, transpose: bool) -> Any:
        (n, count), right = b.shape, Overwritten(b.T)
        if below == above == 1 < n:
            diagonals = [bands[2, :-1], bands[1], bands[0, 1:]][:: -1 if transpose else 1]
            *_, x, info = call("gtsv", b.dtype, n, count, *map(Overwritten, diagonals), right, n)
            return x.T, info == 0
        # Pivoting fills as many more diagonals above as there are below.
        widths = (above, below) if transpose else (below, above)
        work = zeros((n, widths[0] + len(bands)), b.dtype)
        for k, rows, columns in _spans(below, above, n):
            work[(rows, -1 - k) if transpose else (columns, below + k)] = bands[k, columns]
        matrix = Overwritten(work), work.shape[1], Overwritten(zeros(n, INT))
        *_, x, info = call("gbsv", b.dtype, n, *widths, count, *matrix, right, n)
        return x.T, info == 0

    return System("solve_banded", _by_matrix(solve), partial(_banded_times, below, above))


def positive_banded(width: int) -> System:
    """The diagonal and the `width` bands below it, of a positive definite matrix."""

    def solve(bands: Any, b: Any, transpose: bool) -> Any:
        (n, count), half = b.shape, Overwritten((bands.conj() if transpose else bands).T)
        _, x, info = call(
            "pbsv", b.dtype, "L", n, width, count, half, width + 1, Overwritten(b.T), n
        )
        return x.T, info == 0

    def times(bands: Any, x: Any) -> Any:
        product = bands[..., 0, :, None].real * x
        for k in range(1, min(width, x.shape[-2] - 1) + 1):
            product[..., k:, :] += bands[..., k, :-k, None] * x[..., :-k, :]
            product[..., :-k, :] += bands[..., k, :-k, None].conj() * x[..., k:, :]
        return product

    return System("solveh_banded", _by_matrix(solve), times, (LinAlgError, "not positive definite"))


def row_order(pivots: Any) -> Any:
    """The permutation that LAPACK's row swaps amount to."""
    order = counting(len(pivots))
    with each_below(len(pivots)) as k:
        order[k], order[pivots[k]] = order[pivots[k]], order[k]
    return order


def lu_factor(a: Any) -> Sequence[Array]:
    """L and U in one square array, and the pivots."""
    n = len(a)

    def factor(a: Any) -> Any:
        packed, pivots, _ = call(
            "getrf", a.dtype, n, n, Overwritten(a.T), max(n, 1), Overwritten(zeros(n, INT))
        )
        return packed.T, pivots - 1

    def pushforward(a: Any, packed: Any, pivots: Any, da: Any) -> Any:
        lower, upper = np.tril(packed, -1) + eye(n, dtype=a.dtype), np.triu(packed)
        half = implicit_solve(
            triangular(lower=True, unit_diagonal=True), packed, da[row_order(pivots)]
        )
        # Nothing is divided by the last pivot, so the factors are smooth where only that is zero.
        divisor = packed.copy()
        divisor[n - 1 :, n - 1 :] = 1
        change = implicit_solve(
            triangular(lower=False, unit_diagonal=False), divisor, half.T, transpose=True
        ).T
        below = np.tril(change, -1)
        return lower @ below + np.triu(half - below @ upper)

    return with_rules("lu_factor", factor, [a], pushforward)
