"""What the sweep of special points can't show: whole programs, parameters, exactness and errors."""

import math

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose
from scipy import special

import pyad

QUICK = {"backend": "interpreted"}
IS_RECENT = np.lib.NumpyVersion(scipy.__version__) >= "1.17.0"


def value_of(f, x):
    return pyad.prepare_pullback_same_point(f, x, outputs="return", **QUICK).value


@pytest.mark.parametrize("loss", [lambda m: np.logaddexp(0, -m), lambda m: -special.log_expit(m)])
def test_hessian_of_logistic_regression_at_zero_weights(loss):
    features, labels = np.array([[1.0, 2.0], [1.0, -1.0], [1.0, 0.5]]), np.array([1.0, -1.0, 1.0])
    found = pyad.hessian(lambda w: loss(labels * (features @ w)).sum(), np.zeros(2))
    assert_allclose(found, features.T @ features / 4, rtol=1e-14)


def test_impossible_paths_in_a_sum_of_log_probabilities():
    allowed = np.array([[-np.inf, -np.inf, -np.inf], [0.0, -np.inf, 0.0]])

    def total(scores):
        return np.logaddexp.reduce(special.logsumexp(allowed + scores, axis=1))

    scores, shares = np.log([1.0, 5.0, 3.0]), np.array([0.25, 0, 0.75])
    assert_allclose(pyad.gradient(total, scores), shares)
    assert_allclose(pyad.hessian(total, scores), np.diag(shares) - np.outer(shares, shares))


@pytest.mark.parametrize("inverse", [lambda x: 1 / x, lambda x: x**-1.0], ids=["divide", "power"])
@pytest.mark.parametrize("x", [np.array([400.0, 700.0]), np.float32([50, 80])], ids=["64", "32"])
def test_log_of_a_sigmoid_whose_square_underflows(inverse, x):
    def f(x):
        return np.log(inverse(1 + np.exp(x))).sum()

    assert_allclose(pyad.gradient(f, x), -1, rtol=1e-6)
    found = pyad.pushforward(f, x, tangent=np.ones_like(x), outputs="return")
    assert_allclose(found, -2, rtol=1e-6)


@pytest.mark.parametrize("gamma", [math.gamma, special.gamma], ids=["math", "scipy"])
def test_gamma_of_an_integer_is_a_factorial(gamma):
    prep = pyad.prepare_gradient(lambda x: gamma(x), 1.0, **QUICK)
    found = [prep.value_and_gradient(float(n))[0] for n in range(1, 24)]
    assert found == [math.factorial(n) for n in range(23)]


@pytest.mark.filterwarnings("ignore:floating point number truncated")
@pytest.mark.parametrize(
    ("name", "order"),
    [(name, np.arange(2, dtype=np.uint32)) for name in "jv yv iv kv ive kve yn kn expn".split()]
    + [(name, np.array([0.5, 1.7])) for name in ("yn", "kn", "expn")]
    + [("jv", np.int8([127, -128])), ("iv", np.array([False, True])), ("yn", -0.5)],
)
def test_orders_that_wrap_or_that_scipy_truncates(name, order):
    function, x = getattr(special, name), np.array([1.0, 2.0])
    value, slope = pyad.value_and_gradient(lambda x: function(order, x).sum(), x, **QUICK)
    assert_allclose(value, function(order, x).sum(), rtol=1e-14)
    assert_allclose(slope, (function(order, x + 1e-7) - function(order, x - 1e-7)) / 2e-7, 1e-6)


@pytest.mark.parametrize(
    ("a", "options"),
    [
        (np.float32([1, 2]), {"b": np.array([0.5, 2.0])}),
        (np.array([1.0, 1.0, 0.0]), {"b": np.array([1.0, -1.0, -2.0]), "return_sign": True}),
        (np.array([1 + 4j, 2 - 7j]), {}),
        (np.array([1 + 4j, 2 - 7j]), {"return_sign": True}),
    ]
    # Older releases give another dtype and another shape.
    + [(np.float32([1, 2]), {"b": 2.0}), (np.array(3.0), {"keepdims": True})] * IS_RECENT,
)
def test_options_of_logsumexp(a, options):
    def f(a):
        return np.array(special.logsumexp(a, **options))

    assert_allclose(value_of(f, a), f(a), rtol=1e-6, strict=True)


@pytest.mark.parametrize("backend", ["compiled", "interpreted"])
def test_an_error_of_a_special_function_reaches_the_caller(backend):
    def f(y, x):
        y[:] = special.k0(x)

    y, seed = np.zeros(2), np.ones(2)
    prep = pyad.prepare_pullback(f, y, np.ones(2), backend=backend)
    with special.errstate(all="raise"), pytest.raises(special.SpecialFunctionError):
        prep.pullback(y, np.array([-1.0, 2.0]), seed=seed)
    assert not y.any()
    assert_allclose(prep.pullback(y, np.ones(2), seed=seed), -special.k1(1.0))
