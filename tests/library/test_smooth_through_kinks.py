"""Functions that are smooth at a point where one of their steps is not."""

import math

import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose

import pyad

EYE = np.eye(2)


def scaled_twice(r):
    size = norm(r)
    return 1.5 * size * size


def overwritten_between(r):
    work = r.copy()
    sizes = abs(work)
    work += 1
    return np.sum(sizes**2)


def in_a_loop(r):
    sizes, total = abs(r), 0.0
    for i in range(20):
        total += sizes[i % 2] ** 2
    return total


HESSIANS_AT_ZERO = {
    "norm": (lambda r: norm(r) ** 2, 2 * EYE),
    "square": (lambda r: np.square(norm(r[None])), 2 * EYE),
    "norms of rows": (lambda r: np.sum(norm(np.stack([r, 2 * r]), axis=1) ** 2), 10 * EYE),
    "over sigma": (lambda r: (norm(r) / 0.5) ** 2, 8 * EYE),
    "scaled twice": (scaled_twice, 3 * EYE),
    "cast": (lambda r: norm(r.astype(np.float32)).astype(float) ** 2, 2 * EYE),
    "gaussian": (lambda r: np.exp(-(norm(r) ** 2)), -2 * EYE),
    "fourth power": (lambda r: norm(r) ** 4, 0 * EYE),
    "by hand": (lambda r: np.sqrt(np.sum(r**2)) ** 2, 2 * EYE),
    "half power": (lambda r: ((r @ r) ** 0.5) ** 2, 2 * EYE),
    "abs": (lambda r: np.sum(np.abs(r) ** 2), 2 * EYE),
    "weighted abs": (lambda r: np.sum((abs(r) * [1, 2]) ** 2), np.diag([2, 8])),
    "dot of abs": (lambda r: (lambda a: a @ a)(abs(r)), 2 * EYE),
    "complex abs": (lambda r: abs(r[0] + 1j * r[1]) ** 2, 2 * EYE),
    "spectrum": (lambda r: np.sum(abs(np.fft.fft(r)) ** 2), 4 * EYE),
    "hypot": (lambda r: np.hypot(r[0], r[1]) ** 2, 2 * EYE),
    "math": (lambda r: math.pow(math.hypot(r[0], r[1], r[0]), 2), np.diag([4, 2])),
    "std": (lambda r: np.std(r) ** 2, EYE - 0.5),
    "overwritten between": (overwritten_between, 2 * EYE),
    "in a loop": (in_a_loop, 20 * EYE),
}


@pytest.mark.parametrize("name", HESSIANS_AT_ZERO)
def test_squares_of_norms_at_zero(name):
    f, expected = HESSIANS_AT_ZERO[name]
    zero = np.zeros(2)
    for found in (
        pyad.prepare_hessian(f, zero).hessian(zero),
        pyad.hessian(f, zero, sparse=True).toarray(),
        pyad.jacobian(lambda r: pyad.gradient(f, r), zero),
    ):
        assert_allclose(found, expected, atol=1e-14)
    pyad.testing.check_pullback(f, np.array([0.3, -0.8], "f" if name == "cast" else "d"))


def test_kinks_keep_their_conventions():
    zero = np.zeros(2)
    for f in (norm, lambda r: abs(r[0]) * abs(r[1]), lambda r: abs(r[0]) * r[1]):
        assert not pyad.gradient(f, zero).any() and not pyad.hessian(f, zero).any()


def test_a_factor_whose_square_overflows():
    assert_allclose(pyad.gradient(lambda x: (1e160 * abs(x)) ** 2, 1e-150), 2e170)


POINTS = np.array([[0.0, 0.0], [3.0, 4.0]])
STRONG_ZEROS = {
    "distances": (
        lambda p: np.sqrt(np.sum((p[:, None] - p) ** 2, axis=-1)).sum(),
        POINTS,
        [[-1.2, -1.6], [1.2, 1.6]],
    ),
    "distances by einsum": (
        lambda p: np.sqrt(np.einsum("ijk,ijk->ij", p[:, None] - p, p[:, None] - p)).sum(),
        POINTS,
        [[-1.2, -1.6], [1.2, 1.6]],
    ),
    "time grid": (lambda d: np.sqrt(d * [0.0, 1.0, 4.0]).sum(), np.array([4.0]), [0.75]),
    "saturated": (lambda x: np.sum(1 / (1 + np.exp(1000 * x))), np.array([1.0, 0.0]), [0, -250]),
    "masked": (lambda x: np.sum(np.sqrt(x) * [0.0, 1.0]), np.array([0.0, 4.0]), [0, 0.25]),
}


@pytest.mark.parametrize("backend", ["compiled", "interpreted"])
@pytest.mark.parametrize("name", STRONG_ZEROS)
def test_a_zero_factor_beats_an_infinite_one_in_both_modes(name, backend):
    f, x, expected = STRONG_ZEROS[name]
    direction = 1 + np.arange(x.size).reshape(x.shape) ** 2.0
    assert_allclose(pyad.prepare_gradient(f, x, backend=backend).gradient(x), expected)
    slope = pyad.prepare_pushforward(f, x, backend=backend).pushforward(x, tangent=direction)
    assert_allclose(slope, np.vdot(expected, direction))


def test_a_sparse_hessian_has_strong_zeros():
    found = pyad.hessian(
        lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0)), np.array([-1.0, 1.0]), sparse=True
    )
    assert_allclose(found.diagonal(), [0, -0.25])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_zero_beats_an_infinity_at_any_place_in_a_long_row(dtype):
    def f(x, w):
        return w * np.sqrt(x * x) * x

    x, w = np.linspace(1, 2, 203, dtype=dtype), np.linspace(2, 3, 203, dtype=dtype)
    x[[0, 7, 8, 100, 101, 191, 202]] = 0
    w[50] = np.nan
    options = {"outputs": "return", "wrt": 0, "backend": "compiled"}
    reverse = pyad.pullback(f, x, w, seed=np.ones_like(x), **options)
    forward = pyad.pushforward(f, x, w, tangent=np.ones_like(x), **options)
    np.testing.assert_allclose([reverse, forward], [2 * w * x] * 2, rtol=10 * np.finfo(dtype).eps)
