"""`numpy.linalg`: solves and factorisations. All but small ones run in NumPy's LAPACK."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from pyad.library import elimination
from pyad.library import matrix_rules as rules
from pyad.library.creation import eye, zeros
from pyad.library.elementwise import choose_where, make_complex, stop_gradient
from pyad.library.operands import as_array, fixed, inexact, known_int, operand, unwrapped
from pyad.library.routines import routine
from pyad.library.scatter import take_along_axis
from pyad.library.shaping import broadcast_to
from pyad.tracing.arrays import Array
from pyad.tracing.demand import concrete
from pyad.tracing.elements import INT, DType, real
from pyad.tracing.registry import implements
from pyad.tracing.trace import current, unsupported

_SINGULAR = (LinAlgError, "Singular matrix")
_NO_SVD = (LinAlgError, "SVD did not converge")


def _result_type(function: Any) -> Any:
    """The named tuple in which a NumPy function gives its results."""
    return type(function(np.ones((1, 1))))


def matrices(a: Any, dtype: DType | None = None, *, square: bool = True) -> Array:
    x = fixed(a, dtype or inexact(operand(a).dtype))
    if x.ndim < 2:
        raise LinAlgError(
            f"{x.ndim}-dimensional array given. Array must be at least two-dimensional"
        )
    if square and x.shape[-1] != x.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    return x


def common_dtype(*values: Any) -> DType:
    return np.result_type(*(inexact(operand(x).dtype) for x in values))


def hermitian(x: Any, *, lower: bool) -> Any:
    """The Hermitian matrix that one triangle of `x` stands for."""
    strict = np.tril(x, -1) if lower else np.triu(x, 1)
    return choose_where(eye(x.shape[-1], dtype=bool), x.real, strict + strict.conj().mT)


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    dtype = common_dtype(a, b)
    left, right = matrices(a, dtype), fixed(b, dtype)
    if right.ndim == 1:
        return solve(left, right[:, None])[..., 0]
    if right.ndim < 2 or right.shape[-2] != left.shape[-1]:
        raise ValueError(f"solve: shapes {left.shape} and {right.shape} are not aligned")
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    left, right = (broadcast_to(x, batch + x.shape[-2:]) for x in (left, right))
    if elimination.is_small(left) and right.size:
        return elimination.solve(left, right)
    return routine(
        "solve",
        np.linalg.solve,
        [left, right],
        [(right.shape, dtype)],
        pullback=rules.solve_pullback,
        pushforward=rules.solve_pushforward,
        fails=_SINGULAR,
    )[0]


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    x = matrices(a)
    if elimination.is_small(x):
        return solve(x, eye(x.shape[-1], dtype=x.dtype))
    return routine(
        "inv",
        np.linalg.inv,
        [x],
        [(x.shape, x.dtype)],
        pullback=rules.inv_pullback,
        pushforward=rules.inv_pushforward,
        fails=_SINGULAR,
    )[0]


@implements(np.linalg.det)
def det(a: Any) -> Any:
    x = matrices(a)
    if 0 < x.shape[-1] <= elimination.LARGEST_EXPANDED_DETERMINANT:
        return elimination.determinant(x)
    return routine(
        "det",
        np.linalg.det,
        [x],
        [(x.shape[:-2], x.dtype)],
        pullback=rules.det_pullback,
        pushforward=rules.det_pushforward,
    )[0][()]


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    x = matrices(a)
    found = routine(
        "slogdet",
        np.linalg.slogdet,
        [x],
        [(x.shape[:-2], x.dtype), (x.shape[:-2], x.real.dtype)],
        pullback=rules.slogdet_pullback,
        pushforward=rules.slogdet_pushforward,
    )
    return _result_type(np.linalg.slogdet)(*map(unwrapped, found))


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    x = hermitian(matrices(a), lower=not upper)
    lower = elimination.cholesky(x) if elimination.is_small(x) else _large_cholesky(x)
    return lower.conj().mT.copy() if upper else lower


def _large_cholesky(x: Array) -> Array:
    return routine(
        "cholesky",
        np.linalg.cholesky,
        [x],
        [(x.shape, x.dtype)],
        pullback=rules.cholesky_pullback,
        pushforward=rules.cholesky_pushforward,
        fails=(LinAlgError, "Matrix is not positive definite"),
    )[0]


def _with_real_element(vectors: Any, element: Any) -> Any:
    """The same vectors, with a derivative that turns each so as to keep its `element` real."""
    turn = choose_where(element.real == 0, 0, element.imag / element.real)
    return vectors * make_complex(1, stop_gradient(turn) - turn)


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    x, side = matrices(a), UPLO.upper()
    if side not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    values, vectors = routine(
        "eigh",
        partial(np.linalg.eigh, UPLO=side),
        [hermitian(x, lower=side == "L")],
        [(x.shape[:-1], x.real.dtype), (x.shape, x.dtype)],
        pullback=partial(rules.eigh_pullback, side),
        pushforward=partial(rules.eigh_pushforward, side),
        fails=(LinAlgError, "Eigenvalues did not converge"),
    )
    if x.dtype.kind == "c":
        # LAPACK picks each vector's phase so that one end is real.
        vectors = _with_real_element(
            vectors, vectors[..., :1, :] if side == "L" else vectors[..., -1:, :]
        )
    return _result_type(np.linalg.eigh)(values, vectors)


implements(np.linalg.eigvalsh)(lambda a, UPLO="L": eigh(a, UPLO)[0])


@implements(np.linalg.svdvals)
def svdvals(x: Any, /) -> Any:
    x = matrices(x, square=False)
    return routine(
        "svd",
        np.linalg.svdvals,
        [x],
        [((*x.shape[:-2], min(x.shape[-2:])), x.real.dtype)],
        pullback=rules.singular_values_pullback,
        pushforward=rules.singular_values_pushforward,
        fails=_NO_SVD,
    )[0]


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if not compute_uv:
        return svdvals(a)
    x, full = matrices(a, square=False), bool(full_matrices)
    if x.dtype.kind == "c":
        raise unsupported("the singular vectors of a complex matrix, whose phases are arbitrary")
    *batch, m, n = x.shape
    k = min(m, n)
    shapes = [(m, m if full else k), (k,), (n if full else k, n)]
    found = routine(
        "svd",
        partial(np.linalg.svd, full_matrices=full),
        [x],
        [((*batch, *shape), x.dtype) for shape in shapes],
        pullback=partial(rules.svd_pullback, full),
        pushforward=partial(rules.svd_pushforward, full),
        fails=_NO_SVD,
    )
    return _result_type(np.linalg.svd)(*found)


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    x = matrices(a, square=False)
    *batch, m, n = x.shape
    if x.dtype.kind == "c" or mode not in ("reduced", "r", "complete" if m <= n else "r"):
        raise unsupported(f"`qr` of a {x.dtype} matrix in the mode {mode!r}")
    k = min(m, n)
    q, r = routine(
        "qr",
        np.linalg.qr,
        [x[..., :k]],
        [((*batch, m, k), x.dtype), ((*batch, k, k), x.dtype)],
        pullback=rules.qr_pullback,
        pushforward=rules.qr_pushforward,
    )
    r = as_array(np.concatenate([r, q.mT @ x[..., k:]], axis=-1)) if n > k else r
    return r if mode == "r" else _result_type(np.linalg.qr)(q, r)


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None) -> Any:
    x = matrices(a, square=False)
    cutoff = 1e-15 if rcond is None else float(concrete(rcond, "the cutoff of singular values"))
    return routine(
        "pinv",
        partial(np.linalg.pinv, rcond=cutoff),
        [x],
        [(x.mT.shape, x.dtype)],
        pullback=partial(rules.pinv_pullback, cutoff),
        pushforward=partial(rules.pinv_pushforward, cutoff),
        fails=_NO_SVD,
    )[0]


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    dtype = common_dtype(a, b)
    left, right = matrices(a, dtype, square=False), fixed(b, dtype)
    if left.ndim != 2 or right.ndim not in (1, 2) or len(left) != len(right):
        raise LinAlgError("Incompatible dimensions")
    m, n = left.shape
    epsilon = float(np.finfo(dtype).eps)
    cutoff = epsilon * max(m, n) if rcond is None else concrete(rcond)
    cutoff = cutoff if cutoff > 0 else epsilon
    solution, sizes = pinv(left, cutoff) @ right, svdvals(left)
    rank = (sizes > cutoff * sizes.max(initial=0)).sum()
    if m > n and current().assume(real((rank == n).expr), "a least-squares matrix has full rank"):
        misfit = right - left @ solution
        residuals = (misfit * misfit.conj()).real.sum(axis=0).reshape(-1)
    else:
        residuals = zeros(0, sizes.dtype)
    return solution, residuals, rank.astype(np.int32), sizes


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    x, n = matrices(a, operand(a).dtype), known_int(n)
    if n < 0:
        x, n = inv(x), -n
    if n < 2:
        return x if n else np.broadcast_to(eye(x.shape[-1], dtype=x.dtype), x.shape).copy()
    half = matrix_power(x @ x, n // 2)
    return half @ x if n % 2 else half


@implements(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Any:
    if p in (None, 2, -2):
        sizes = svdvals(x)
        return sizes[..., -1] / sizes[..., 0] if p == -2 else sizes[..., 0] / sizes[..., -1]
    return np.linalg.matrix_norm(as_array(x), ord=p) * np.linalg.matrix_norm(inv(x), ord=p)


@implements(np.linalg.tensorinv)
def tensorinv(a: Any, ind: Any = 2) -> Any:
    x, k = fixed(a), known_int(ind)
    return inv(x.reshape(math.prod(x.shape[k:]), -1)).reshape(x.shape[k:] + x.shape[:k])


@implements(np.linalg.tensorsolve)
def tensorsolve(a: Any, b: Any) -> Any:
    left, right = fixed(a), fixed(b)
    return solve(left.reshape(right.size, -1), right.ravel()).reshape(left.shape[right.ndim :])


def _complex_eig(x: Array) -> list[Array]:
    dtype = np.result_type(x.dtype, 1j)
    return routine(
        "eig",
        np.linalg.eig,
        [x],
        [(x.shape[:-1], dtype), (x.shape, dtype)],
        pullback=rules.eig_pullback,
        pushforward=rules.eig_pushforward,
        fails=(LinAlgError, "Eigenvalues did not converge"),
    )


def _is_real(x: Array, values: Array) -> bool:
    """NumPy gives real eigenvalues whenever it can."""
    return x.dtype.kind != "c" and not values.imag.any()


@implements(np.linalg.eig)
def eig(a: Any) -> Any:
    x = matrices(a)
    values, vectors = _complex_eig(x)
    # LAPACK scales each vector to unit length, with its largest element real.
    largest = take_along_axis(vectors, abs(vectors).argmax(axis=-2, keepdims=True), -2)
    vectors = _with_real_element(vectors / np.linalg.norm(vectors, axis=-2, keepdims=True), largest)
    found = (values.real, vectors.real) if _is_real(x, values) else (values, vectors)
    return _result_type(np.linalg.eig)(*found)


@implements(np.linalg.eigvals)
def eigvals(a: Any) -> Any:
    x = matrices(a)
    values, _ = _complex_eig(x)
    (order,) = routine("eigvals", rules.order_of_eigvals, [x, values], [(values.shape, INT)])
    values = take_along_axis(values, order, -1)
    return values.real if _is_real(x, values) else values
