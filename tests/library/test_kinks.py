"""Derivatives that finite differences can't judge, against answers worked by hand."""

import math

import numpy as np
import pytest
import scipy.special

import pyad

NAN, INF = math.nan, math.inf

# A function, a point, and the gradient there of the sum of its results.
KINKS = {
    "clip at its bounds": (lambda x: np.clip(x, 0, 1), [0, 1, 0.5, 2], [0.5, 0.5, 1, 0]),
    "max along an axis": (lambda x: x.reshape(2, 2).max(1), [1, 1, 0, 2], [0.5, 0.5, 0, 1]),
    "builtin max of two": (lambda x: max(x[0], x[1]), [1, 1], [0.5, 0.5]),
    "builtin min of three": (lambda x: min(x[0], x[1], x[2]), [1, 1, 1], [1 / 3] * 3),
    "builtin max skips a later NaN": (lambda x: max(x[0], x[1]), [1, NAN], [1, 0]),
    "fmax skips NaN": (lambda x: np.fmax(x[0], x[1]), [NAN, 1], [0, 1]),
    "prod with a zero": (np.prod, [2, 0, 3], [0, 6, 0]),
    "cumprod with two zeros": (np.cumprod, [2, 0, 3, 0], [1, 8, 0, 0]),
    "std of equal values": (np.std, [1, 1], [0, 0]),
    "3-norm at the origin": (lambda x: np.linalg.norm(x, 3), [0, 0], [0, 0]),
    "complex abs at the origin": (lambda x: np.abs(x[0] + 1j * x[1]), [0, 0], [0, 0]),
    "hypot at the origin": (lambda x: math.hypot(x[0], x[1]), [0, 0], [0, 0]),
    "sinc at zero": (np.sinc, [0], [0]),
    "expit far out": (scipy.special.expit, [-800, 0, 800], [0, 0.25, 0]),
    "logaddexp at a tie": (lambda x: np.logaddexp(x[0], x[1]), [700, 700], [0.5, 0.5]),
    "logsumexp with -inf": (scipy.special.logsumexp, [-INF, 900, 900], [0, 0.5, 0.5]),
    "xlogy at x = 0": (lambda x: scipy.special.xlogy(x[0], x[1]), [0, math.e], [1, 0]),
    "nansum": (lambda x: np.nansum(x * x), [NAN, 2], [0, 4]),
    "nan_to_num": (np.nan_to_num, [NAN, 2], [0, 1]),
    "masked root": (lambda x: np.sqrt(x[x > 0]), [-1, 4, 0], [0, 0.25, 0]),
    "sum with where": (lambda x: np.sum(np.log(x), where=x > 0), [-1, 4, 0], [0, 0.25, 0]),
    "det of a singular matrix": (
        lambda x: np.linalg.det(x.reshape(2, 2)),
        [1, 2, 2, 4],
        [4, -2, -2, 1],
    ),
    "repeated eigenvalues": (
        lambda x: np.linalg.eigvalsh(x.reshape(2, 2)),
        [1, 0, 0, 1],
        [1, 0, 0, 1],
    ),
    "interp outside": (lambda x: np.interp(x, [0, 1], [0, 3]), [-1, 0.5, 2], [0, 3, 0]),
    "rounding": (lambda x: np.round(x) + np.floor(x) + round(x[0]), [0.5, 2], [0, 0]),
}


@pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])
def test_kinks(backend):
    functions = [function for function, _, _ in KINKS.values()]

    def f(points):
        return [np.sum(function(x)) for function, x in zip(functions, points)]

    points = [np.array(point, float) for _, point, _ in KINKS.values()]
    prep = pyad.prepare_pullback(f, points, outputs="return", backend=backend)
    values, gradients = prep.value_and_pullback(points, seed=[1.0] * len(points))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(values, f(points), atol=1e-14)
    for (name, (_, _, expected)), gradient in zip(KINKS.items(), gradients):
        np.testing.assert_allclose(gradient, expected, atol=1e-14, err_msg=name)


@pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])
def test_only_the_last_writer_of_a_repeated_index_has_a_derivative(backend):
    def f(y, x):
        y[[0, 1, 0]] = x
        y[[1, 1]] += x[:2]  # adds x[1] once

    y, x = np.zeros(2), np.array([1.0, 2.0, 3.0])
    prep = pyad.prepare_pullback(f, y, x, backend=backend)
    assert prep.pullback(y, x, seed=np.array([1.0, 10.0])).tolist() == [0, 20, 1]
    assert y.tolist() == [3, 4]
