"""`quad` gives SciPy's value, and the derivative of the exact integral."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from scipy.integrate import quad

import pyad

pytestmark = pytest.mark.filterwarnings("error::pyad.DerivativeWarning")

QUICK = {"backend": "interpreted"}


def swing(angle):
    return quad(lambda x: 1 / math.sqrt(math.cos(x) - math.cos(angle)), 0, angle)


def swing_slope(angle):
    m = np.sin(angle / 2) ** 2
    in_m = (special.ellipe(m) - (1 - m) * special.ellipk(m)) / (2 * m * (1 - m))
    return in_m * np.sin(angle) / np.sqrt(2)


def bell(centre):
    return quad(lambda x: np.exp(-((x - centre) ** 2) / 2), 0, np.inf)


SLOPES = {
    "peak of no height": (
        lambda p: quad(lambda x: 1 + p / (1 + (10 * x) ** 2), -5, 5),
        0.0,
        0.2 * np.arctan(50),
    ),
    "small beside epsabs": (
        lambda p: quad(lambda x: 1e-12 * p * np.cos(90 * x), 0, 1),
        1.0,
        1e-12 * np.sin(90) / 90,
    ),
    "singularity of no height": (lambda p: quad(lambda x: 1 + p / math.sqrt(x), 0, 1), 0.0, 2),
    "power": (lambda p: quad(lambda x: x**p, 0, 1), -0.9, -100),
    "two singular ends": (
        lambda p: quad(lambda x: x ** (p - 1) * (1 - x) ** -0.5, 0, 1),
        0.5,
        -2 * np.pi * np.log(2),
    ),
    "nearly singular": (
        lambda p: quad(lambda x: (x + p) ** -0.5, 0, 1),
        1e-6,
        1.000001**-0.5 - 1e3,
    ),
    "singular at the fixed limit": (lambda p: quad(math.log, 0, p), 2.0, np.log(2)),
    "singular at the moving limit": (swing, 1.0, swing_slope(1.0)),
    "logarithm at the moving limit": (
        lambda p: quad(lambda x: math.log(p - x), 0, p),
        2.0,
        np.log(2),
    ),
    "slow tail": (lambda p: quad(lambda x: x**-p, 1, np.inf), 1.2, -25),
    "from minus infinity": (lambda p: quad(np.exp, -np.inf, p), 1.0, np.e),
    "backwards": (
        lambda p: quad(lambda x: np.exp(-p * x * x), np.inf, -np.inf),
        1.0,
        np.pi**0.5 / 2,
    ),
    "empty range": (lambda p: quad(np.cos, 0, p), 0.0, 1),
    "kink": (lambda p: quad(lambda x: abs(x - p), 0, 1), 0.3, -0.4),
    "fixed jump": (lambda p: quad(lambda x: p if x < 0.3 else 0.0, 0, 1), 2.0, 0.3),
    "jump at a point": (lambda p: quad(lambda x: 1.0 * (x < p), 0, 1, points=[7, p]), 0.3, 1),
    "fixed jump at a moving point": (
        lambda p: quad(lambda x: 1.0 if x < 0.5 else 0.0, 0, 1, points=[p]),
        0.5,
        0,
    ),
    "a fixed and a moving jump": (
        lambda p: quad(lambda x: p * (x <= 0.5) + (x < p - 0.3), 0, 1, points=[p, p - 0.3]),
        0.5,
        1.5,
    ),
    "fixed pole at a moving point": (
        lambda p: quad(lambda x: p / math.sqrt(abs(x - 0.5)), 0, 1, points=[p]),
        0.5,
        8**0.5,
    ),
    "jump that moves with a limit": (lambda p: quad(lambda x: 2.0 * (x < p), 0, p), 0.5, 2),
    "no values past the limit": (lambda p: quad(lambda x: math.sqrt(p - x) ** 8, 0, p), 1.0, 1),
    "double": (
        lambda p: quad(lambda x: quad(lambda y: np.sin(p * x * y), 0, x)[0], 0, 1),
        0.0,
        1 / 8,
    ),
}


@pytest.mark.parametrize("name", SLOPES)
def test_value_and_gradient(name):
    integral, p, expected = SLOPES[name]
    prep = pyad.prepare_gradient(lambda p: integral(p)[0], p, **QUICK)
    value, slope = prep.value_and_gradient(p)
    assert_allclose(value, integral(p)[0], rtol=3e-8)
    assert_allclose(slope, expected, rtol=1e-7)
    assert "Unrolled loops: none" in prep.explain()


def test_compiled_second_derivative_at_a_singular_end():
    found = pyad.hessian(lambda p: quad(lambda x: x**p, 0, 1)[0], -0.5, backend="compiled")
    assert_allclose(found, 16, rtol=1e-7)


def test_a_far_peak_is_found_where_scipy_finds_it():
    prep = pyad.prepare_gradient(lambda p: bell(p)[0], 1.0, **QUICK)
    for centre in np.arange(0.0, 36.0, 4.0).tolist():
        assert_allclose(prep.value_and_gradient(centre)[0], bell(centre)[0], rtol=1e-12)
    assert prep.stats.recordings == 1


@pytest.mark.parametrize(
    ("integral", "p", "words"),
    [
        (lambda p: quad(lambda x: 1.0 if x < p else 0.0, 0, 1), 0.3, "jumps"),
        (lambda p: quad(lambda x: -9 * np.exp(x) * (x < p), 0, 1), 0.5, "jumps"),
        (lambda p: quad(lambda x: 1.0 * (x < p), 0, 1, points=[0.3]), 0.3, "jumps"),
        (lambda p: quad(lambda x: 1.0 + (x < 0.3), 0, p), 1.1, "jumps"),
        (lambda p: quad(lambda x: 1.0 * (x <= 0.5), 0, p), 0.5, "jumps"),
        (lambda p: quad(lambda x: 1.0 * (x >= p), 0, 1), 0.0, "jumps"),
        (lambda p: quad(lambda x: 1.0 * (x < 0.5), 0, 1, points=[p]), 0.5001, "jumps"),
        (lambda p: quad(lambda x: (x < 0.5) - 0.5 * (x < p), 0, 1, points=[p]), 0.5, "jumps"),
        (lambda p: quad(lambda x: (x + p) ** -0.5, 0, 1), 0.0, "does not converge"),
        (bell, 60.0, "misses part"),
        (lambda p: quad(lambda x: p * {0: 2.0}[int(x)], 0, 1), 1.0, "real values"),
    ],
    ids=[
        "jump",
        "between intervals",
        "at a fixed point",
        "moving limit",
        "fixed at a moving limit",
        "moving at a fixed limit",
        "just beside a point",
        "fixed and moving at one point",
        "infinite",
        "missed",
        "unrolled",
    ],
)
def test_what_cannot_be_put_right_warns(integral, p, words):
    with pytest.warns(pyad.DerivativeWarning, match=words):
        pyad.gradient(lambda p: integral(p)[0], p, **QUICK)


def test_second_derivative_at_a_moving_kink():
    def area(p, is_split):
        return quad(lambda x: abs(x - p), 0, 1, points=[p] if is_split else None)[0]

    assert_allclose(pyad.hessian(area, 0.3, True, **QUICK), 2)
    with pytest.warns(pyad.DerivativeWarning, match="jumps"):
        pyad.hessian(area, 0.3, False, **QUICK)


def test_second_derivative_at_a_fixed_kink_that_a_moving_point_marks():
    def area(p):
        return quad(lambda x: p * p * abs(x - 0.3), 0, 1, points=[p])[0]

    assert_allclose(pyad.hessian(area, 0.3, **QUICK), 0.3**2 + 0.7**2)


def test_points_that_coincide_warn_at_a_jump_but_not_at_a_kink():
    def steps(p):
        return quad(lambda x: 1.0 * (x < p[0]) + 1.0 * (x < p[1]), 0, 1, points=p)[0]

    def kinks(p):
        return quad(lambda x: abs(x - p[0]) + abs(x - p[1]), 0, 1, points=p)[0]

    with pytest.warns(pyad.DerivativeWarning, match="jumps"):
        pyad.gradient(steps, np.full(2, 0.3), **QUICK)
    assert_allclose(pyad.gradient(kinks, np.full(2, 0.3), **QUICK), [-0.4, -0.4])
