"""Distributions, and random draws with differentiated parameters, against the real libraries."""

import random
import statistics

import numpy as np
import pytest
from case import Case
from check import check_case
from scipy import stats

import pyad

POINTS = np.array([-3.0, -0.4, 0.31, 0.7, 1.2, 4.0])
COUNTS = np.array([-1, 0, 1, 2.5, 3, 7])
CONTINUOUS = """norm t cauchy logistic laplace gumbel_r expon rayleigh weibull_min gompertz halfnorm
lognorm gamma chi2 invgamma uniform beta""".split()


def check(f):
    draw = lambda rng: (rng.uniform(0.8, 1.2, 3),)  # noqa: E731
    prep = check_case(Case(f, draw, "return", wrt=0), draws=(0, 1), backend="interpreted")
    assert prep.stats.recordings == 1


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous(name):
    family = getattr(stats, name)

    def f(p):
        shapes, fixed = [2 * p[0], 3 * p[1]][: family.numargs], [2.5, 1.5][: family.numargs]
        frozen = family(*fixed, loc=0.1 * p[2], scale=1.3 * p[1])
        density = family.pdf(POINTS * p[0], *shapes, 0.1 * p[2], p[1]), frozen.logpdf(0.5)
        if name in ("t", "invgamma"):
            return density
        return *density, frozen.cdf(POINTS), frozen.sf(POINTS * p[0])

    check(f)


def test_discrete():
    check(
        lambda p: (
            stats.poisson.pmf(COUNTS, 3 * p[0]),
            stats.poisson(mu=p).logpmf(2),
            stats.binom.pmf(COUNTS, 5, p[1] / 2),
            stats.bernoulli.pmf(COUNTS, p=p[1] / 2),
            stats.nbinom.pmf(k=COUNTS, n=3 * p[0], p=p[1] / 2, loc=1),
        )
    )


def test_joint_normal_and_moments():
    def f(p):
        cov, x = np.outer(p, p) + np.eye(3), np.outer(POINTS, p)
        return (
            stats.multivariate_normal.logpdf(x, p, cov),
            stats.multivariate_normal(p / 2, cov=p).pdf(p),
            stats.multivariate_normal.pdf(p, p[0], p[1]),
            stats.skew(np.exp(x)),
            stats.kurtosis(np.exp(x), axis=None),
            stats.zscore(p, ddof=1),
        )

    check(f)


def test_invalid_parameters_give_nan():
    f = lambda a: stats.gamma.logpdf(1.0, a, scale=2 - a)  # noqa: E731
    assert all(np.isnan(pyad.value_and_gradient(f, a)[0]) for a in (-1.0, 3.0))


def test_a_method_that_the_polyfill_lacks_is_refused():
    def f(a):
        first, second = (stats.gamma(shape) for shape in (a, 2.0))
        return first.pdf(1.0) * second.rvs(3, 0).sum()

    with pytest.raises(pyad.UnsupportedError, match="rvs"):
        pyad.gradient(f, 2.0)


def test_an_external_frozen_distribution_is_guarded():
    prep = pyad.prepare_gradient(lambda x, prior: prior.logpdf(x), 1.0, stats.expon(scale=2))
    assert prep.gradient(1.0, stats.expon(scale=2)) == -0.5
    assert prep.gradient(1.0, stats.expon(scale=4)) == -0.25
    prior = stats.norm(3.0)
    assert prep.gradient(1.0, prior) == 2
    prior.kwds["scale"] = 2.0
    assert prep.gradient(1.0, prior) == 0.5


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_numpy_draws(make):
    def f(p):
        rng, total = make(5), np.zeros(3)
        for _ in range(20):
            total += rng.normal(p, p[0]) * rng.uniform(high=p[1]) + rng.exponential(p[2], 3)
        return (
            total,
            rng.lognormal(p[0], p, size=(2, 3)),
            rng.gamma(2.0, p) + rng.laplace(p) + rng.logistic(p) + rng.gumbel(scale=p),
            rng.rayleigh(p[0]),
            rng.multivariate_normal(p, np.outer(p, p) + np.diag([1, 2, 3]), 4),
        )

    check(f)


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_draws_from_a_differentiated_population(make):
    def f(p):
        rng = make(5)
        picks = rng.choice(p), rng.choice(p, 4, p=[0.2, 0.3, 0.5]), rng.choice(p, 2, False)
        return *picks, rng.permutation(p), rng.permutation(np.outer(p, p**2))

    check(f)


def test_python_draws():
    def f(p):
        rng = random.Random(5)
        normal = rng.gauss(p[0], p[1]) + rng.normalvariate(p[1], p[2])
        return normal * rng.uniform(p[0], 3) + rng.expovariate(p[2])

    check(f)


def test_an_external_generator_advances_as_under_f():
    rng, twin = np.random.default_rng(0), np.random.default_rng(0)
    prep = pyad.prepare_gradient(lambda s: rng.normal(1.0, s), 2.0)
    for _ in range(2):
        assert prep.gradient(2.0) == twin.standard_normal()
    with pytest.raises(ValueError, match="scale"):
        prep.gradient(-1.0)


def _with_ties(p):
    """Two axes of equal variance, and two that turn."""
    cov = np.zeros((4, 4))
    cov[:2, :2] = p[0] ** 2 * np.eye(2)
    cov[2:, 2:] = np.outer(p[1:], p[1:]) + np.diag([3, 5])
    return cov


@pytest.mark.parametrize("method", ["svd", "eigh"])
@pytest.mark.parametrize("cov", [lambda p: p[0] ** 2 * np.eye(4), _with_ties])
def test_normal_draws_with_equal_variances(cov, method):
    def f(p):
        rng = np.random.default_rng(1)
        return (rng.multivariate_normal(np.zeros(4), cov(p), 3, method=method) ** 3).sum()

    p, steps = np.array([1.1, 0.9, 1.2]), 1e-4 * np.eye(3)
    value, gradient = pyad.value_and_gradient(f, p, backend="interpreted")
    assert value == pytest.approx(f(p), rel=1e-12)
    np.testing.assert_allclose(gradient, [(f(p + h) - f(p - h)) / 2e-4 for h in steps], 1e-6)
    second = [
        [(f(p + h + k) - f(p + h - k) - f(p - h + k) + f(p - h - k)) / 4e-8 for h in steps]
        for k in steps
    ]
    np.testing.assert_allclose(pyad.hessian(f, p, backend="interpreted"), second, 1e-5, 1e-4)


@pytest.mark.parametrize("name", ["weibull_min", "gamma"])
def test_a_time_grid_that_starts_where_the_density_is_infinite(name):
    def total(scale, times):
        return getattr(stats, name).cdf(times, 0.5, scale=scale[0]).sum()

    for operator in (pyad.gradient, pyad.hessian):
        found = [operator(total, np.ones(1), np.arange(k, 3.0)) for k in (0, 1)]
        np.testing.assert_allclose(*found, equal_nan=False)


@pytest.mark.parametrize("function", [stats.zscore, stats.skew, stats.kurtosis])
def test_moments_of_a_constant_are_nan(function):
    assert np.isnan(pyad.value_and_gradient(lambda x: function(x).sum(), np.full(3, 0.1))[0])


def test_averages_at_equal_values_and_at_zero():
    value, gradient = pyad.value_and_gradient(lambda x: statistics.stdev(x), np.full(3, 0.1))
    assert (value, gradient.tolist()) == (0, [0, 0, 0])
    x = np.array([2.0, 0.0, 5.0])
    value, gradient = pyad.value_and_gradient(lambda x: statistics.harmonic_mean(x), x)
    assert (value, gradient.tolist()) == (0, pytest.approx([0, 3, 0]))
