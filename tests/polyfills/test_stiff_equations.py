"""Implicit methods at any tolerance, sparse Jacobians, and the class `ode`."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from equations import brusselator, chemicals, laplacian, van_der_pol
from numpy.testing import assert_allclose
from scipy.integrate import complex_ode, ode, odeint, solve_ivp

import pyad

pytestmark = pytest.mark.filterwarnings("error::pyad.DerivativeWarning")

QUICK = {"backend": "interpreted"}
N = 40
RAMP = np.linspace(0, 1, N) ** 2
LAPLACIAN = np.array([laplacian(column) for column in np.eye(N)])


def swing_jacobian(t, y, p):
    return [[0.0, 1.0], [-2 * p[0] * y[0] * y[1] - 1, p[0] * (1 - y[0] ** 2)]]


@pytest.mark.parametrize(
    ("method", "options"),
    [("Radau", {}), ("BDF", {"jac": swing_jacobian}), ("LSODA", {"lband": 1, "uband": 1})],
)
def test_a_loose_run_is_scipys_own(method, options):
    def f(p):
        run = solve_ivp(
            van_der_pol, (0, 2), [2.0, 0.0], method, dense_output=True, args=(p,), **options
        )
        return np.array([*run.y.sum(1), *run.sol(0.7), run.t.sum(), run.nfev, run.njev, run.nlu])

    prep = pyad.prepare_pullback(f, np.ones(1), outputs="return", **QUICK)
    for p in np.array([[3.0], [30.0]]):
        assert_allclose(prep.value_and_pullback(p, seed=np.ones(8))[0], f(p), rtol=1e-7)
    assert prep.stats.recordings == 1 and f"SciPy's {method}" in prep.explain()


def test_a_loose_run_has_the_derivative_of_the_exact_solution():
    def halved(t, y):
        return y[0] - 0.5

    halved.terminal = True

    def f(p):
        matrix = scipy.sparse.diags_array(-p[:1])
        run = solve_ivp(lambda t, y: -p[0] * y, (0, 9), p[1:], "BDF", events=halved, jac=matrix)
        return run.t[-1]

    p = np.array([2.0, 3.0])
    value, gradient = pyad.value_and_gradient(f, p, **QUICK)
    assert_allclose(value, f(p), rtol=1e-9)
    assert_allclose(gradient, [-np.log(6) / 4, 1 / 6], rtol=1e-4)


def test_only_a_loose_tolerance_needs_python():
    def f(rate, rtol):
        return solve_ivp(lambda t, y: -rate * y, (0, 1), [1.0], "BDF", rtol=rtol).y[0, -1]

    prep = pyad.prepare_gradient(f, 2.0, 1e-7, **QUICK)
    assert "SciPy's" not in prep.explain()
    value, slope = prep.value_and_gradient(2.0, 1e-2)
    assert_allclose(value, f(2.0, 1e-2), rtol=1e-9)
    assert_allclose(slope, -np.exp(-2), rtol=1e-4)


def ring(u):
    return np.roll(u, 1) - 2 * u + np.roll(u, -1)


def mixed(u):
    return 50 * u.mean() - 50 * u + np.roll(u, 1)


@pytest.mark.parametrize(
    ("operator", "n", "options"),
    [
        (ring, N, {"jac_sparsity": scipy.sparse.eye_array(N)}),
        (lambda u: np.cumsum(u[::-1])[::-1] / 9 - 3 * u, N, {}),
        (mixed, 70, {}),
    ],
    ids=["too small a pattern", "triangular", "dense"],
)
def test_linear_systems_against_the_exponential(operator, n, options):
    start, weights = np.linspace(0, 1, n) ** 2, np.cos(np.arange(n))

    def f(p):
        run = solve_ivp(
            lambda t, u: p * operator(u), (0, 1), start, "Radau", [1], rtol=1e-6, **options
        )
        return weights @ run.y[:, 0]

    matrix = np.array([operator(column) for column in np.eye(n)]).T
    expected = weights @ matrix @ scipy.linalg.expm(0.7 * matrix) @ start
    prep = pyad.prepare_gradient(f, 0.7, **QUICK)
    assert_allclose(prep.gradient(0.7), expected, rtol=1e-5)
    assert prep.stats.recordings == 1


def test_a_branch_that_no_sample_takes_widens_the_pattern():
    def rates(t, u, p):
        found = -u
        if 0.25 < t < 0.75:
            found = found + p * np.sin(2 * np.pi * (t - 0.25)) * laplacian(u)
        return found

    def f(p):
        return RAMP @ solve_ivp(rates, (0, 1), RAMP, "BDF", [1], args=(p,), rtol=1e-6).y[:, 0]

    expected = RAMP @ LAPLACIAN @ scipy.linalg.expm(90 / np.pi * LAPLACIAN) @ RAMP / np.pi / np.e
    prep = pyad.prepare_gradient(f, 90.0, **QUICK)
    assert_allclose(prep.gradient(90.0), expected, rtol=1e-4)
    assert "outside the pattern" in prep.stats.last_miss.cause


def test_new_neighbours_get_a_new_pattern():
    def f(p, partners):
        run = solve_ivp(lambda t, u: p * (u[partners] - u), (0, 1), RAMP, "BDF", [1], rtol=1e-6)
        return RAMP @ run.y[:, 0]

    prep = pyad.prepare_gradient(f, 2.0, np.arange(N)[::-1].copy(), **QUICK)
    partners = np.random.default_rng(0).permutation(N)
    matrix = np.eye(N)[partners] - np.eye(N)
    expected = RAMP @ matrix @ scipy.linalg.expm(2 * matrix) @ RAMP
    assert_allclose(prep.gradient(2.0, partners), expected, rtol=1e-4)
    assert prep.stats.recordings == 2


def test_memory_is_linear_in_the_unknowns():
    def bytes_for(cells):
        def f(p):
            options = {"args": (p,), "rtol": 1e-6, "ml": 2, "mu": 2, "tfirst": True}
            return odeint(brusselator, chemicals(cells), [0, 1], **options)[-1].sum()

        return pyad.prepare_gradient(f, np.array([1.0, 3.0, 1.0]), **QUICK).stats.bytes

    assert bytes_for(2000) < 1500 * 4000


def test_a_third_derivative_and_an_effect(capsys):
    def rates(t, y, p):
        print(end=".")
        return -p * y * y

    def f(p):
        return solve_ivp(rates, (0, 1), [1.0], "Radau", [1], args=(p,), rtol=1e-7).y[0, 0]

    found = pyad.hessian(
        lambda p: pyad.pushforward(f, p, tangent=1.0, outputs="return"), 2.0, **QUICK
    )
    assert_allclose(found, -6 / 3**4, rtol=1e-5)
    assert capsys.readouterr().out


def test_ode_in_a_loop():
    def f(rates, end):
        solver = ode(lambda t, dose, rates: -rates * dose).set_integrator("vode", method="bdf")
        solver.set_initial_value(np.ones(2)).set_f_params(rates)
        total = 0.0
        while solver.successful() and solver.t < end:
            solver.integrate(solver.t + 0.25)
            total += solver.y.sum()
        return total

    rates = np.array([1.0, 3.0])
    prep = pyad.prepare_gradient(f, rates, 0.75, **QUICK)
    for end in (0.75, 0.25):
        times = np.arange(0.25, end + 0.1, 0.25)
        value, gradient = prep.value_and_gradient(rates, end)
        assert_allclose(value, f(rates, end), rtol=2e-5)
        assert_allclose(gradient, -np.exp(-np.outer(rates, times)) @ times, rtol=1e-6)
    assert prep.stats.recordings == 1 and "Unrolled loops: none" in prep.explain()


def test_complex_ode():
    def f(p):
        solver = complex_ode(lambda t, y: 1j * p[0] * y).set_initial_value(1.0)
        return solver.integrate(p[1])[0].real

    assert_allclose(pyad.gradient(f, np.array([1.0, 2.0]), **QUICK), -np.sin(2) * np.r_[2, 1], 1e-6)


def test_an_ode_with_no_derivative_is_scipys_own():
    def f(x):
        solver = ode(lambda t, y: -y).set_initial_value(1.0)
        return x * solver.integrate(1.0, step=True)[0]

    assert pyad.gradient(f, 2.0, **QUICK) == f(1.0)


def test_single_steps_of_an_ode_are_refused():
    def f(x):
        return ode(lambda t, y: -x * y).set_initial_value(1.0).integrate(1.0, step=True)[0]

    with pytest.raises(pyad.UnsupportedError, match=r"(?s)`step`.*test_stiff_equations\.py"):
        pyad.gradient(f, 2.0, **QUICK)
