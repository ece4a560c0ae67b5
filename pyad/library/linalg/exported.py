"""What stands for each loop of `numpy.linalg` in an exported library: the routine that it calls.

Each takes stacks of matrices in double precision, and gives the loop's outputs and then whether it
succeeded. Work arrays have the sizes that LAPACK's manual asks for, and room for its blocks.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pyad.library.base.elementwise import make_complex
from pyad.library.linalg.lapack import STANDARD, Overwritten
from pyad.library.numpy.creation import zeros
from pyad.library.numpy.diagonals import eye

_BLOCK, _LEAF = 64, 25  # `_LEAF` is the size below which divide and conquer stops


class _Stack:
    """Calls a routine on each matrix of `a`."""

    def __init__(self, a: Any) -> None:
        *self._batch, self.m, self.n = a.shape
        self._dtype, self.is_complex = a.dtype, a.dtype.kind == "c"

    def room(self, *shape: int, dtype: Any = None) -> Overwritten:
        return Overwritten(zeros((*self._batch, *shape), dtype or self._dtype))

    def reals(self, *shape: int) -> Overwritten:
        return self.room(*shape, dtype=np.float64)

    def integers(self, *shape: int) -> Overwritten:
        return self.room(*shape, dtype=STANDARD.integer)

    def work(self, least: int) -> tuple[Overwritten, int]:
        size = least + _BLOCK * (self.m + self.n)
        return self.room(size), size

    def call(self, name: str, *arguments: Any) -> list[Any]:
        *found, info = STANDARD.call(name, self._dtype, *arguments, stack=self._batch)
        return [*found, info == 0]


def _finite(a: Any) -> tuple[Overwritten, Any]:
    """The matrices by columns, and which are finite. Reference LAPACK ends the program at a NaN."""
    is_finite = np.isfinite(a).all((-2, -1))
    return Overwritten(np.where(is_finite[..., None, None], a, 0).mT), is_finite


def _or_nan(succeeded: Any, *outputs: Any) -> list[Any]:
    def spread(x: Any) -> Any:
        return succeeded[(..., *[None] * (x.ndim - succeeded.ndim))]

    return [*(np.where(spread(x), x, np.nan) for x in outputs), succeeded.all()]


def solve(a: Any, b: Any) -> list[Any]:
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (np.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (a, b))
    stack = _Stack(a)
    n, pivots = stack.n, stack.integers(stack.n)
    *_, x, succeeded = stack.call(
        "gesv", n, b.shape[-1], Overwritten(a.mT), n, pivots, Overwritten(b.mT), n
    )
    return _or_nan(succeeded, x.mT)


def inv(a: Any) -> list[Any]:
    return solve(a, eye(a.shape[-1], dtype=a.dtype))


def cholesky(a: Any) -> list[Any]:
    stack = _Stack(a)
    lower, succeeded = stack.call("potrf", "L", stack.n, Overwritten(a.mT), stack.n)
    return _or_nan(succeeded, np.tril(lower.mT))


def eigh(a: Any, *, lower: bool) -> list[Any]:
    stack, (matrix, is_finite) = _Stack(a), _finite(np.tril(a) if lower else np.triu(a))
    n = stack.n
    reals, integers = 1 + 6 * n + 2 * n * n, 3 + 5 * n
    work = (*stack.work(reals), *(stack.reals(reals), reals) * stack.is_complex)
    vectors, values, *_, succeeded = stack.call(
        "heevd" if stack.is_complex else "syevd",
        *("V", "UL"[lower], n, matrix, n, stack.reals(n)),
        *(*work, stack.integers(integers), integers),
    )
    return _or_nan(succeeded & is_finite, values, vectors.mT)


def eig(a: Any, *, has_vectors: bool = True) -> list[Any]:
    stack, (matrix, is_finite) = _Stack(a), _finite(a)
    n = stack.n
    start = "N", "NV"[has_vectors], n, matrix, n, stack.room(n)
    rest = stack.room(1), 1, stack.room(n, n), n, *stack.work(4 * n)
    if stack.is_complex:
        _, values, _, rows, *_, succeeded = stack.call("geev", *start, *rest, stack.reals(2 * n))
    else:
        _, real, imag, _, parts, _, succeeded = stack.call("geev", *start, stack.room(n), *rest)
        # A conjugate pair has its first vector's real part, and then its imaginary part.
        values, sign = make_complex(real, imag), np.sign(imag)[..., None]
        before, after = np.roll(parts, 1, -2), np.roll(parts, -1, -2)
        rows = make_complex(
            np.where(sign < 0, before, parts), sign * np.where(sign > 0, after, parts)
        )
    return _or_nan(succeeded & is_finite, values, *[rows.mT] * has_vectors)


def svd(a: Any, *, full_matrices: bool) -> list[Any]:
    stack, (matrix, is_finite) = _Stack(a), _finite(a)
    m, n, k = stack.m, stack.n, min(stack.m, stack.n)
    columns, rows = (m, n) if full_matrices else (k, k)
    reals = stack.reals(k * (5 * k + 7 + 2 * max(m, n)))
    _, sizes, u, vh, *_, succeeded = stack.call(
        "gesdd",
        *("SA"[full_matrices], m, n, matrix, m, stack.reals(k)),
        *(stack.room(columns, m), m, stack.room(n, rows), rows),
        *(*stack.work(k * (4 * k + 7)), *[reals] * stack.is_complex, stack.integers(8 * k)),
    )
    return _or_nan(succeeded & is_finite, u.mT, sizes, vh.mT)


def reflectors(a: Any) -> list[Any]:
    """R and the reflectors in one array, and their scales. It can't fail."""
    stack = _Stack(a)
    m, n = stack.m, stack.n
    packed, scales, *_ = stack.call(
        "geqrf", m, n, Overwritten(a.mT), m, stack.room(n), *stack.work(n)
    )
    return [packed.mT, scales]


def orthogonal_factor(packed: Any, scales: Any, *, columns: int) -> list[Any]:
    stack = _Stack(packed)
    m, n, q = stack.m, stack.n, stack.room(columns, stack.m)
    q.contents[..., :n, :] = packed.mT
    name = "ungqr" if stack.is_complex else "orgqr"
    found, _, succeeded = stack.call(name, m, columns, n, q, m, scales, *stack.work(columns))
    return [found.mT, succeeded.all()]


def lstsq(a: Any, b: Any, cutoff: Any) -> list[Any]:
    """Of one matrix. The residuals are left at zero."""
    stack, (matrix, is_finite) = _Stack(a), _finite(a)
    (m, n), count, k = a.shape, b.shape[1], min(a.shape)
    levels, right = k.bit_length(), stack.room(count, max(m, n))
    is_known = np.isfinite(b).all(0)
    right.contents[:, :m] = np.where(is_known, b, 0).T
    least = k * (12 + 2 * _LEAF + 8 * levels + count + k) + (_LEAF + 1) ** 2 + _BLOCK * count
    reals = stack.reals(least + (3 * _LEAF + 2) * count + n * (1 + count))
    _, x, sizes, rank, *_, succeeded = stack.call(
        "gelsd",
        *(m, n, count, matrix, m, right, max(m, n), stack.reals(k), cutoff, stack.integers()),
        *(*stack.work(least), *[reals] * stack.is_complex, stack.integers(k * (3 * levels + 11))),
    )
    x = np.where(is_known, x[:, :n].T, np.nan)
    return [x, zeros(count, np.float64), rank, sizes, succeeded & is_finite]
