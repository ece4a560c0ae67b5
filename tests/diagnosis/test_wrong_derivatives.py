"""`diagnose` blames the line that makes a derivative wrong, and no line of good code."""

import linecache

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
from programs import load

import pyad

X = np.array([1.0, 2.0, 3.0])


def by_halving(a, tolerance=1e-9):
    low, high = 0.0, 10.0
    while high - low > tolerance:  # halving
        middle = (low + high) / 2
        low, high = (low, middle) if middle**3 > a else (middle, high)
    return low


def by_newton(a, z=1.0):
    while abs(z**3 - a) > 1e-12:  # newton
        z -= (z**3 - a) / (3 * z**2)
    return z


def by_masks(a):
    low, high = np.zeros(3), np.full(3, 10.0)
    for _ in range(50):  # masks
        middle = (low + high) / 2
        above = middle**3 > a
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return low


def between_good_solvers(a):
    return by_newton(1 + by_halving(by_newton(a)))


def in_a_time_loop(a):
    t, u = 0.0, a
    while t < 1:
        u, t = u + 0.1 * by_halving(u), t + 0.1
    return u


def with_a_shortcut(k):
    u = 1.0
    if k != 0:  # shortcut
        u = np.exp(k)
    for _ in range(20):
        u += 0.01 * np.sin(u)
    return u


def with_an_event(rate):
    u, total = 0.0, 0.0
    for _ in range(20_000):
        u += 1e-4 * rate
        if u > 1:  # event
            total += 1e-4
        total += 1e-5 * u
    return total


def many_loose_searches(a):
    return np.array([by_halving(a * k, 1e-5) + a for k in range(1, 21)])


WRONG = [
    (many_loose_searches, 7.3, "halving"),
    (by_halving, 8.0, "halving"),
    (lambda a: by_halving(a, 1e-5), 7.0, "halving"),
    (lambda a: by_newton(a, 2.0), 8.0, "newton"),
    (by_masks, X, "masks"),
    (by_masks, X.astype(np.float32), "masks"),
    (between_good_solvers, 8.0, "halving"),
    (in_a_time_loop, 2.0, "halving"),
    (with_a_shortcut, 0.0, "shortcut"),
    (with_an_event, 1.1, "event"),
]


@pytest.mark.parametrize(("f", "x", "mark"), WRONG)
def test_the_cause_is_blamed(f, x, mark):
    (problem,) = pyad.diagnose(f, x).problems
    assert problem.kind == "derivative"
    assert linecache.getline(problem.file, problem.line).endswith(f"# {mark}\n")


def test_a_wrong_rule_is_found():
    def cube(x):
        return x**3

    @pyad.rule(cube)
    def _(config, x):
        return x**3, lambda seed: (3.03 * x**2 * seed,)

    assert "derivative" in [p.kind for p in pyad.diagnose(lambda x: cube(x), X).problems]


def test_a_nan_where_the_function_is_smooth_is_traced_to_its_line():
    def f(x):
        angle = np.arccos(x / x)
        return x + angle

    (problem,) = pyad.diagnose(f, np.float64(3.0)).problems
    assert problem.kind == "derivative"
    assert "angle =" in linecache.getline(problem.file, problem.line)


def test_only_what_is_cut_goes_unchecked():
    report = pyad.diagnose(lambda a, b: by_halving(a) * pyad.stop_gradient(b), 8.0, 2.0, wrt=(0, 1))
    assert [p.kind for p in report.problems] == ["derivative"]
    assert "Not checked: the derivative for `b`" in report


def logistic(r, steps):
    u, total = 0.3, 0.0
    for _ in range(steps):
        u = r * u * (1 - u)
        total += u
    return u, total / steps


def reordered_then_chaotic(x):
    return logistic(3.9 + 1e-3 * np.sum(np.sin(x * np.arange(1000.0)[:, None])), 500)[0]


def oscillate(p):
    def rate(t, y):
        return [y[1], p[0] * (1 - y[0] ** 2) * y[1] - y[0]]

    return scipy.integrate.solve_ivp(rate, (0, 10), [p[1], 0.0]).y[:, -1]


ROUGH = np.random.default_rng(0).normal(size=100_001) * 1e-5 + np.linspace(0, 4, 100_001)

GOOD = {
    "kink": (lambda x: np.sum(np.abs(x - 2)), X),
    "many kinks": (lambda x: np.maximum(x, 0), np.zeros(50)),
    "near a kink": (lambda x: abs(x - 1.00001), 1.0),
    "tie": (np.max, np.ones(4)),
    "near a jump": (lambda x: x + (x > 1.0001), 1.0),
    "at a jump": (lambda x: x + np.floor(x), 1.0),
    "edge of the domain": (lambda x: np.sqrt(x - 1), 1.0 + 1e-9),
    "stationary": (lambda x: np.sum((x - X) ** 3), X.copy()),
    "constant": (lambda x: np.sum(x) * 0 + 1, X),
    "ripple": (lambda x: x + 1e-5 * np.sin(1e5 * x), 1.0),
    "rough table": (lambda x: np.interp(x, np.linspace(0, 4, 100_001), ROUGH), X + 1e-5),
    "cancellation": (lambda x: (x + 1e12) - 1e12, 1.0),
    "lost in rounding": (lambda x: 1 + 1e-20 * x, 1.0),
    "noise": (lambda x: np.sum(x) + 1e-3 * np.random.default_rng().normal(), X),
    "float32": (lambda x: np.sum(np.exp(np.sin(5 * x))), X.astype(np.float32)),
    "float32 inside": (lambda x: np.sin(5 * x.astype(np.float32)).astype(float), X),
    "complex": (lambda z: z * np.conj(z) ** 2, X + 1j),
    "scales": (lambda x: np.log(x), np.array([1e-12, 1.0, 1e12])),
    "stop_gradient": (lambda x: np.sum(x * pyad.stop_gradient(x)), X),
    "chaos": (lambda r: logistic(r, 200)[0], 3.9),
    "chaotic average": (lambda r: logistic(r, 1000)[1], 3.9),
    "chaos after rounding": (reordered_then_chaotic, X),
    "loose integrator": (oscillate, np.ones(2)),
    "newton": (by_newton, 8.0),
    "implicit": (lambda a: pyad.implicit(lambda z: z**3 - a, by_halving(a)), 8.0),
    "brentq": (lambda a: scipy.optimize.brentq(lambda z: z**3 - a, 0, 10), 8.0),
}


@pytest.mark.parametrize("name", GOOD)
def test_no_false_alarm(name):
    kinds = {problem.kind for problem in pyad.diagnose(*GOOD[name]).problems}
    assert kinds <= {"runs in Python"}


@pytest.mark.parametrize("name", ["array_yee_float32", "python_golf_flight"])
def test_no_false_alarm_in_a_whole_program(name):
    case = load(name)
    report = pyad.diagnose(case.f, *case.args(0), outputs=case.outputs, wrt=case.wrt)
    assert not {problem.kind for problem in report.problems} & {"value", "derivative", "refused"}
    assert "agrees" in report
