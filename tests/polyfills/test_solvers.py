"""SciPy's solvers, `statistics` and polynomial classes on differentiated data.

The oracle is the real library: its value, and finite differences of it.
"""

import math
import statistics

import numpy as np
import pytest
from case import Case
from check import check_case
from scipy import integrate, optimize

import pyad

TIGHT, FINE = {"rtol": 1e-12, "atol": 1e-12}, {"rtol": 1e-8, "atol": 1e-9}


def predators(t, y, p):
    return [p[0] * y[0] - y[0] * y[1], p[1] * y[0] * y[1] - p[2] * y[1] + 0.1 * np.sin(t)]


def last_state(p):
    run = integrate.solve_ivp(predators, (0, 4 * p[0]), p[:2], args=(p,), **TIGHT)
    return run.y[:, -1] * run.t[-1]


def sampled(method):
    def f(p):
        times = np.linspace(0, 3, 7)
        return integrate.solve_ivp(predators, [0, 3], [1, 2], method, times, args=[p], **FINE).y

    return f


def backwards_and_complex(p):
    spin = lambda t, y: 1j * p[0] * y - 0.2 * p[1] * y[::-1] * abs(y)  # noqa: E731
    run = integrate.solve_ivp(spin, (1, -0.5), [1j, p[2]], dense_output=True, max_step=0.2, **TIGHT)
    return run.sol([0.9, 0.1 * p[0]]) + run.sol(0.3)[:, None]


def throw(p):
    def lands(t, y):
        return y[0]

    lands.terminal, lands.direction = True, -1
    fall = lambda t, y: (y[1], -9.8 - 0.1 * p[0] * y[1] * abs(y[1]))  # noqa: E731
    run = integrate.solve_ivp(
        fall, (0, 50), [0, 9 * p[1]], events=[lands, lambda t, y: y[1]], **TIGHT
    )
    assert run.status == 1
    return np.hstack([*run.t_events, run.y_events[1][0], run.y[:, -1], run.t[-1]])


def clamps_its_state(p):
    def drain(t, y):
        y[y < 0.3] = 0.3
        return -p * y

    return integrate.solve_ivp(
        drain, (0, 3), np.array([1.0, 9.0, 99.0]), first_step=0.1, **TIGHT
    ).y[:, -1]


def by_odeint(p):
    return integrate.odeint(predators, p[1:], [0, 0, 1, 2.5], (p,), tfirst=True, **TIGHT)


def robertson(t, c, p):
    made, spent = 0.04 * p[0] * c[0] - 1e4 * p[1] * c[1] * c[2], 3e7 * p[2] * c[1] ** 2
    return [-made, made - spent, spent]


def stiff(p):
    options = {"t_eval": [1, 300], "args": [p], "rtol": 1e-9, "atol": 1e-13}
    return integrate.solve_ivp(robertson, [0, 300], [1, 0, 0], "LSODA", **options)["y"][::2]


def at_equilibrium(p):
    return integrate.odeint(lambda y, t: -3 * y, p - pyad.stop_gradient(p), [0.0, 2.0])[-1]


def wave(x, p):
    return np.sin(5 * x) + p[0] * 0.1 * x - 0.2 * p[1]


def wave_slope(x, p):
    return 5 * math.cos(5 * x) + p[0] * 0.1


def circles(x, p):
    return [x[0] ** 2 + x[1] ** 2 - 4 * p[0], np.sin(3 * x[0]) + p[1] * x[1] - x[2], x[2] - p[2]]


def implicit_steps(p):
    x = 1.0
    for _ in range(50):
        x = optimize.brentq(lambda new: new - x + 0.02 * p[0] * new**3, 0, x + 1)  # noqa: B023
    return x


def of_polynomials(p):
    fit = np.poly1d(np.polyfit(np.arange(3.0), p, 2))
    series = np.polynomial.Polynomial([0, *p])
    mixed = (2 - series * series.deriv() + series.integ(2) / 3)(p)
    return mixed + (fit - 1).deriv()(0.5) + (series - 1).roots().real.max() + fit.c


def of_statistics(p):
    means = statistics.mean(x * x for x in p), statistics.fmean(p, [1, 2, 3])
    others = statistics.geometric_mean(p), statistics.harmonic_mean(list(p)), statistics.median(p)
    spreads = statistics.stdev(p), statistics.pstdev(p), statistics.variance(p, 1.0)
    return np.array([*means, *others, *spreads, statistics.correlation(p, p**3)])


CASES = {
    "solve_ivp": last_state,
    **{method: sampled(method) for method in ("RK23", "RK45", "DOP853")},
    "dense output": backwards_and_complex,
    "events": throw,
    "rates that write": clamps_its_state,
    "odeint": by_odeint,
    "brentq": lambda p: optimize.brentq(wave, -2.8, 2.8, args=p),
    "bisect": lambda p: optimize.bisect(wave, -2.8, 2.8, args=(p,), xtol=1e-14),
    "secant": lambda p: optimize.newton(wave, 0.7, args=(p,), tol=1e-13),
    "newton": lambda p: optimize.newton(wave, 0.9, wave_slope, (p,)),
    "root_scalar": lambda p: optimize.root_scalar(wave, (p,), bracket=[-2.8, 2.8]).root,
    "root_scalar from a point": lambda p: optimize.root_scalar(wave, p, x0=1.2, xtol=1e-13).root,
    "fsolve": lambda p: optimize.fsolve(circles, [1, 1, 0], p, xtol=1e-12),
    "root": lambda p: optimize.root(lambda x: np.cos(x) - p * x, np.zeros(3), tol=1e-12).x,
    "roots in a loop": implicit_steps,
    "quad": lambda p: integrate.quad(wave, p[2], 7 * p[0], args=(p,))[0],
    "quad to infinity": lambda p: integrate.quad(lambda x: np.exp(-p[0] * x), p[1], np.inf)[0],
    "quad of a peak": lambda p: integrate.quad(lambda x: 1 / (p[0] + x * x), -np.inf, np.inf)[0],
    "polynomials": of_polynomials,
    "statistics": of_statistics,
}


def draw(rng):
    return (np.array([1.0, 0.9, 1.1]) + 0.02 * rng.standard_normal(3),)


@pytest.mark.parametrize("name", CASES)
def test_against_the_library(name, capfd):
    case = Case(CASES[name], draw, outputs="return", wrt=0, rtol=2e-6)
    prep = check_case(case, backend="interpreted")
    assert prep.stats.recordings == 1 and capfd.readouterr() == ("", "")
    assert "Unrolled loops: none" in prep.explain() or name in ("events", "statistics")


def stiff_by_odeint(p):
    options = {"rtol": 1e-10, "atol": 1e-13, "mxstep": 9000, "tfirst": True}
    return integrate.odeint(robertson, [1, 0, 0], [0, 40], (p,), **options)[-1]


@pytest.mark.parametrize("f", [stiff, stiff_by_odeint])
def test_stiff_systems(f):
    case = Case(f, draw, outputs="return", wrt=0, step=1e-2, rtol=2e-6)
    assert check_case(case, draws=(0, 1)).stats.recordings == 1


@pytest.mark.parametrize("backend", ["compiled", "dynamic"])
@pytest.mark.parametrize("name", ["solve_ivp", "fsolve"])
def test_other_backends(name, backend):
    check_case(Case(CASES[name], draw, outputs="return", wrt=0), backend=backend)


@pytest.mark.parametrize("solve", [optimize.brentq, optimize.bisect])
def test_among_many_roots_the_same_one_is_found(solve):
    f = lambda p: solve(wave, -2.2 * p[2], 2.9 * p[2], args=p)  # noqa: E731
    points = np.random.default_rng(0).uniform(0.3, 2.0, (200, 3))
    points = [p for p in points if wave(-2.2 * p[2], p) * wave(2.9 * p[2], p) < 0]
    prep = pyad.prepare_gradient(f, points[0], backend="interpreted")
    found = [prep.value_and_gradient(p)[0] for p in points]
    np.testing.assert_allclose(found, [f(p) for p in points], atol=1e-11)


def test_fsolve_finds_the_root_that_minpack_does():
    f = lambda start, p: optimize.fsolve(circles, start, p, full_output=True)  # noqa: E731
    p, starts = np.ones(3), np.random.default_rng(0).uniform(-3, 3, (60, 3))
    prep = pyad.prepare_pullback(lambda s, p: f(s, p)[0], starts[0], p, outputs="return", wrt=1)
    for start in starts:
        root, _, status, _ = f(start, p)
        if status == 1:
            found = prep.value_and_pullback(start, p, seed=p)[0]
            np.testing.assert_allclose(found, root, atol=1e-7)


@pytest.mark.parametrize(
    ("f", "p", "slope"),
    [
        (lambda p: optimize.brentq(lambda x: x**3 - p, 0, 9, xtol=0.3), 8.0, 1 / 12),
        (lambda p: optimize.newton(lambda x: x**3 - p, 2.0), 8.0, 1 / 12),
        (lambda p: optimize.fsolve(lambda x: np.sin(x) - p, 0.0)[0], 0.0, 1.0),
        (
            lambda p: optimize.fsolve(lambda x: [x[0] - 1e3, x[1] ** 2 - p], [1e3, 1e-4])[1],
            1e-10,
            5e4,
        ),
    ],
    ids=["loose search", "newton from the root", "fsolve from the root", "mixed scales"],
)
def test_the_derivative_is_that_of_the_exact_root(f, p, slope):
    assert pyad.gradient(f, p, backend="interpreted") == pytest.approx(slope, rel=1e-7)


def test_a_double_root_warns():
    def f(p):
        return optimize.newton(lambda x: (x - 1) ** 2 - p, 2.0, lambda x: 2 * (x - 1))

    with pytest.warns(pyad.DerivativeWarning, match="multiple root"):
        pyad.gradient(f, 0.0, backend="interpreted")


def test_a_root_has_higher_derivatives():
    def cube_root(a):
        return optimize.brentq(lambda x: x**3 - a, 0.0, 9.0)

    assert pyad.hvp(cube_root, 8.0, tangent=1.0) == pytest.approx(-2 / 9 * 8 ** (-5 / 3), rel=1e-10)


def test_odeint_at_an_equilibrium():
    slopes = pyad.pullback(at_equilibrium, np.ones(1), seed=np.ones(1), outputs="return")
    assert slopes == pytest.approx(np.exp(-6), rel=1e-8)


def test_with_no_derivative_the_library_itself_runs():
    def f(x):
        return x * integrate.solve_ivp(lambda t, y: -y, (0, 1), [1.0], "BDF").y[0, -1]

    assert pyad.gradient(f, 2.0) == f(1.0)


def empties(t, y):
    return y[0]


empties.terminal = True


@pytest.mark.parametrize("events", [empties, [empties]])
def test_with_no_derivative_an_event_still_ends_the_run(events):
    def f(x):
        return x * integrate.solve_ivp(lambda t, y: [-1.0], (0, 9), [2.0], events=events).t[-1]

    assert pyad.gradient(f, 1.0) == pytest.approx(2)


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (
            lambda a: integrate.solve_ivp(lambda t, y: a * y * y, (0, 1), [1], "BDF").y[0, -1],
            "shrink",
        ),
        (lambda a: optimize.brentq(lambda x: x + 9 * np.sign(x - a), 0, 3), "a jump"),
        (lambda a: optimize.brentq(lambda x: 1.0 if x > a else -1.0, 0, 3), "invertible"),
        (lambda a: integrate.solve_ivp(lambda t, y: a * y * y, (0, 1), [1]).y[0, -1], "shrink"),
        (lambda a: integrate.quad(lambda x: a / x, 0, 1)[0], "not converge"),
        (lambda a: integrate.quad(lambda x: a * x, 0, 1, weight="sin", wvar=1)[0], "weight"),
    ],
)
@pytest.mark.filterwarnings("ignore::scipy.integrate.IntegrationWarning")
def test_refusals_name_the_users_line(f, words):
    with pytest.raises(pyad.UnsupportedError, match=f"(?s){words}.*test_solvers.py"):
        pyad.gradient(f, 2.0)


def test_the_librarys_own_error_arrives():
    prep = pyad.prepare_gradient(lambda a: optimize.brentq(lambda x: x - a, 0, 3), 2.0)
    with pytest.raises(ValueError, match="different signs"):
        prep.gradient(4.0)
    assert prep.gradient(1.0) == 1


def test_the_librarys_own_error_can_be_caught():
    def f(a):
        try:
            return optimize.brentq(lambda x: x - a, 0, 3)
        except ValueError:
            return a * a

    prep = pyad.prepare_gradient(f, 2.0, backend="interpreted")
    assert [prep.gradient(a) for a in (2.0, 4.0, 1.0)] == [1, 8, 1]


@pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])
def test_function_under_a_solver_may_have_effects(backend, capsys):
    def f(p):
        def residual(x):
            print("called")
            return x**3 - p

        return optimize.brentq(residual, 0, 5) + optimize.fsolve(residual, [1.0])[0]

    assert pyad.gradient(f, 8.0, backend=backend) == pytest.approx(2 / 12)
    assert "called" in capsys.readouterr().out
