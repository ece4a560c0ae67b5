"""The rows of `scipy.stats`."""

from functools import partial

import mpmath as mp
from scipy import stats

from special_points.of_special import log_ndtr, ndtri
from special_points.rows import (
    INF,
    NAN,
    TAILS,
    UNIT,
    Row,
    grid,
    signed,
    within,
)


def gamma_pdf(x, a):
    return x ** (a - 1) * mp.exp(-x) / mp.gamma(a)


def student_pdf(x, n):
    return (
        mp.npdf(x)
        if n == INF
        else (1 + x * x / n) ** (-(n + 1) / 2) / mp.sqrt(n) / mp.beta(0.5, n / 2)
    )


REAL = grid(signed(0, 1e-9, 1, 30, 800, INF) + [NAN])
HALF = grid([-1, 0, 2.0**-50, 2**-16, 1, 3, 800, INF])
# Where the support starts, the density, the distribution function, the shapes and the points.
CONTINUOUS = {
    "norm": (-INF, mp.npdf, mp.ncdf, [()], REAL),
    "t": (-INF, student_pdf, None, [(1,), (30,), (1e15,), (INF,)], REAL),
    "cauchy": (
        -INF,
        lambda x: 1 / mp.pi / (1 + x * x),
        lambda x: mp.atan2(1, -x) / mp.pi,
        [()],
        [*REAL, (1e200,)],
    ),
    "logistic": (
        -INF,
        lambda x: mp.sech(x / 2) ** 2 / 4,
        lambda x: 1 / (1 + mp.exp(-x)),
        [()],
        REAL,
    ),
    "laplace": (
        -INF,
        lambda x: mp.exp(-abs(x)) / 2,
        lambda x: mp.exp(x) / 2 if x < 0 else 1 - mp.exp(-x) / 2,
        [()],
        REAL,
    ),
    "gumbel_r": (
        -INF,
        lambda x: mp.exp(-x - mp.exp(-x)),
        lambda x: mp.exp(-mp.exp(-x)),
        [()],
        REAL,
    ),
    "expon": (0, lambda x: mp.exp(-x), lambda x: -mp.expm1(-x), [()], HALF),
    "rayleigh": (0, lambda x: x * mp.exp(-x * x / 2), lambda x: -mp.expm1(-x * x / 2), [()], HALF),
    "weibull_min": (
        0,
        lambda x, c: c * x ** (c - 1) * mp.exp(-(x**c)),
        lambda x, c: -mp.expm1(-(x**c)),
        [(1,), (2,)],
        HALF,
    ),
    "gompertz": (
        0,
        lambda x, c: c * mp.exp(x - c * mp.expm1(x)),
        lambda x, c: -mp.expm1(-c * mp.expm1(x)),
        [(0.5,)],
        HALF,
    ),
    "halfnorm": (0, lambda x: 2 * mp.npdf(x), lambda x: mp.erf(x / mp.sqrt(2)), [()], HALF),
    "lognorm": (
        0,
        lambda x, s: mp.npdf(mp.log(x), 0, s) / x if x else 0,
        lambda x, s: mp.ncdf(mp.log(x), 0, s),
        [(0.5,)],
        HALF,
    ),
    "gamma": (
        0,
        gamma_pdf,
        lambda x, a: mp.gammainc(a, 0, x, True),
        [(1,), (2,), (3,), (790,)],
        HALF,
    ),
    "chi2": (
        0,
        lambda x, n: gamma_pdf(x / 2, n / 2) / 2,
        lambda x, n: mp.gammainc(n / 2, 0, x / 2, True),
        [(4,)],
        HALF,
    ),
    "invgamma": (0, lambda x, a: gamma_pdf(1 / x, a) / x**2 if x else 0, None, [(2,)], HALF),
    "uniform": (0, lambda x: 1, lambda x: x, [()], UNIT),
    "beta": (
        0,
        lambda x, a, b: x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b),
        lambda x, a, b: mp.betainc(a, b, 0, x, True),
        [(1, 1), (2, 2), (0.5, 3), (150, 450)],
        UNIT,
    ),
}


def rows_of(name, low, pdf, cdf, choices, points):
    """The densities in `x` and in the shapes, and the distribution functions in `x`."""
    family, high = getattr(stats, name), 1 if points is UNIT else INF

    def inside(exact):
        return lambda x, *shapes: exact(x, *shapes) if low <= x <= high else mp.nan

    both = [point + shapes for point, shapes in grid(points, choices)]
    # The slopes of these two have zeros where terms cancel.
    yield "pdf", Row(family.pdf, inside(pdf), both, name in ("t", "gumbel_r"))
    yield "logpdf", Row(family.logpdf, inside(lambda *x: mp.log(pdf(*x))), both, 1)
    if cdf:
        shapes = choices[len(choices) > 1]
        below = inside(lambda x: cdf(x, *map(mp.mpf, shapes)))
        yield "cdf", Row(lambda x: family.cdf(x, *shapes), below, points)
        yield "sf", Row(lambda x: family.sf(x, *shapes), lambda x: 1 - below(x), points)


ROWS = {
    f"stats.{name}.{method}": row
    for name, family in CONTINUOUS.items()
    for method, row in rows_of(name, *family)
}
ROWS |= {
    "stats.norm.logcdf": Row(stats.norm.logcdf, log_ndtr, TAILS),
    "stats.norm.logsf": Row(stats.norm.logsf, lambda x: log_ndtr(-x), TAILS),
    "stats.norm.ppf": Row(stats.norm.ppf, ndtri, UNIT),
    "stats.norm.isf": Row(stats.norm.isf, lambda p: -ndtri(p), UNIT),
}


def binomial(k, n, p):
    return mp.binomial(n, k) * p**k * (1 - p) ** (n - k) if 0 <= p <= 1 else mp.nan


# The probability, the counts and shapes, and the points of the last parameter.
DISCRETE = {
    "bernoulli": (lambda k, p: binomial(k, 1, p), [(0,), (1,)], UNIT),
    "binom": (binomial, [(0, 0), (0, 3), (1, 3), (2, 3), (3, 3), (3, 2**30), (2**39, 2**40)], UNIT),
    "nbinom": (
        lambda k, n, p: binomial(n, n + k, p) * n / (n + k),
        [(0, 2), (1, 2), (2, 0.5), (2**30, 2**30)],
        UNIT,
    ),
    "poisson": (
        within(0, INF, lambda k, mu: gamma_pdf(mu, k + 1)),
        [(0,), (1,), (2,), (800,)],
        HALF,
    ),
}
for name, (pmf, choices, points) in DISCRETE.items():
    for given in choices:
        family, exact = getattr(stats, name), partial(pmf, *map(mp.mpf, given))
        size = given[0] if given[0] > 100 else 0  # a slope is the difference of two such counts
        ROWS[f"stats.{name}.pmf {given}"] = Row(
            partial(family.pmf, *given), exact, points, size**0.5
        )
        ROWS[f"stats.{name}.logpmf {given}"] = Row(
            partial(family.logpmf, *given), lambda p, exact=exact: mp.log(exact(p)), points, size
        )
