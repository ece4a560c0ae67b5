"""`solve_ivp` and `odeint` give SciPy's value, and the derivative of the exact solution."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from equations import EQUATIONS, lorenz, predators
from numpy.testing import assert_allclose
from scipy.integrate import odeint, solve_ivp

import pyad

pytestmark = pytest.mark.filterwarnings("error::pyad.DerivativeWarning")

QUICK = {"backend": "interpreted"}
FINE = {"rtol": 1e-6, "atol": 1e-9}
both_kinds = pytest.mark.parametrize("method", ["RK45", "Radau"])


def slope(f, x):
    return pyad.pushforward(f, x, tangent=1.0, outputs="return", **QUICK)


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("predators", "RK23"),
        ("backwards", "BDF"),
        ("tiny units", "RK45"),
        ("table", "RK45"),
        ("drag", "DOP853"),
        ("bumper", "odeint"),
        ("switched on", "LSODA"),
        ("Robertson", "Radau"),
        ("tracking", "Radau"),
        ("pushed", "RK45"),
        ("balanced", "odeint"),
        ("balanced", "RK45"),
        ("silent forcing", "DOP853"),
        ("upright", "Radau"),
        ("heat", "RK45"),
    ],
)
def test_gradient_against_the_sensitivity_equations(name, method):
    equation = EQUATIONS[name]
    expected, sizes = equation.exact()
    found = pyad.gradient(equation.objective(method), np.array(equation.p), 1e-6, **QUICK)
    assert np.all(np.abs(found - expected) <= 1e-5 * sizes)


@pytest.mark.parametrize("method", ["RK23", "RK45", "DOP853"])
def test_loose_steps_are_scipys_and_may_change_in_number(method):
    def f(p):
        run = solve_ivp(predators, (0, p[2]), [2.0, 1.0], method, args=(p,))
        return np.array([*run.y.sum(axis=1), run.t.sum(), run.nfev])

    prep = pyad.prepare_pullback(f, np.ones(3), outputs="return", **QUICK)
    for p in np.array([[1.5, 1.0, 1.0], [1.2, 0.9, 3.0]]):
        assert_allclose(prep.value_and_pullback(p, seed=np.ones(4))[0], f(p), rtol=1e-9)
    assert prep.stats.recordings == 1 and "Unrolled loops: none" in prep.explain()


def test_the_times_of_the_steps_are_held():
    def run(k):
        return solve_ivp(lambda t, y: -k * y, (0, 2 * k), [1.0])

    t = run(1.5).t
    dt, dy = slope(lambda k: (run(k).t, run(k).y[0]), 1.5)
    assert_allclose(dt, 2.0 * (t == 3))
    assert_allclose(dy, -(t + 1.5 * dt) * np.exp(-1.5 * t), rtol=1e-3)


@pytest.mark.parametrize("options", [{}, FINE], ids=["default", "fine"])
def test_steps_are_stable_for_modes_that_the_solution_lacks(options):
    n = 50
    laplacian = scipy.sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], shape=(n, n), format="csr")
    start = np.sin(np.pi * np.linspace(0, 1, n + 2)[1:-1])

    def misfit(u):
        run = solve_ivp(lambda t, y: 20 * (laplacian @ y), (0, 10), u, **options)
        return np.sum((run.y[:, -1] - start) ** 2)

    flow = scipy.linalg.expm(200 * laplacian.toarray())
    found = pyad.gradient(misfit, start.copy(), **QUICK)
    assert_allclose(found, 2 * flow.T @ (flow @ start - start), rtol=options.get("rtol", 1e-3))


@both_kinds
def test_a_sensitivity_that_decays_below_atol(method):
    found = slope(
        lambda p: solve_ivp(lambda t, y: -y, (0, 15), [p], method, rtol=1e-6).y[0, -1], 0.0
    )
    assert_allclose(found, np.exp(-15), rtol=1e-5)


def test_time_of_the_third_bounce():
    def third_landing(restitution):
        def height(t, y):
            return y[0]

        height.terminal, height.direction = True, -1
        now, state = 0.0, np.array([5.0, 0.0])
        for _ in range(3):
            flight = solve_ivp(lambda t, y: [y[1], -10.0], (now, 100), state, events=height)
            now, state = flight.t[-1], np.array([0.0, -restitution * flight.y[1, -1]])
        return now

    # The ball lands at 1 + 2e + 2e^2.
    assert_allclose(pyad.gradient(third_landing, 0.8, **QUICK), 2 + 4 * 0.8, rtol=1e-10)


def halved(t, y):
    return y[0] - 0.5


halved.terminal = True


@both_kinds
def test_second_derivatives(method):
    def f(p):
        start, end, amplitude, rate, when = p
        options = {"method": method, **FINE}
        ends = solve_ivp(lambda t, y: -t * y, (start, end), [1.0], **options)
        forced = solve_ivp(lambda t, y: amplitude**2 * np.sin(50 * t) - y, (0, 2), [0.0], **options)
        event = solve_ivp(lambda t, y: -rate * y, (0, np.inf), [1.0], events=halved, **options)
        dense = solve_ivp(lambda t, y: -y, (0, 3), [when], dense_output=True, **options)
        return ends.y[0, -1] + forced.y[0, -1] + event.t[-1] + dense.sol(when)[0]

    expected = scipy.linalg.block_diag(
        np.exp((0.5**2 - 2**2) / 2) * np.array([[1.25, -1], [-1, 3]]),
        2 * (np.sin(100) - 50 * np.cos(100) + 50 * np.exp(-2)) / 2501,
        2 * np.log(2) / 2**3,
        (1.5 - 2) * np.exp(-1.5),
    )
    found = pyad.hessian(f, np.array([0.5, 2.0, 0.0, 2.0, 1.5]), **QUICK)
    assert_allclose(found, expected, rtol=1e-4, atol=1e-9)


def test_a_nested_derivative_has_probes_of_second_order():
    def f(p):
        return solve_ivp(lambda t, y: p * p * np.cos(200 * t) + 0 * y, (0, 9), [0.0]).y[0, -1]

    found = slope(lambda p: pyad.gradient(f, p), 0.0)
    assert_allclose(found, np.sin(1800) / 100, rtol=1e-2)


def test_complex_state_under_bdf():
    def f(p):
        return solve_ivp(lambda t, y: 1j * p * y, (0, 2), [1 + 0j], "BDF", **FINE).y[0, -1].real

    assert_allclose(pyad.gradient(f, 1.0, **QUICK), -2 * np.sin(2), rtol=1e-6)


def test_data_that_is_differentiated_only_from_the_second_trip():
    def f(p):
        force, y = np.zeros(1), np.zeros(1)
        for _ in range(40):
            y = solve_ivp(lambda t, y: force * np.cos(200 * t), (0, 3), [0.0]).y[:, -1]
            force[0] = p
        return y[0]

    assert_allclose(pyad.gradient(f, 0.0, **QUICK), np.sin(600) / 200, rtol=1e-2)


def decay(y):
    return -y


@pyad.rule(decay)
def decay_rule(config, y):
    return -y, lambda seed: (-seed,)


@both_kinds
def test_a_rate_with_only_a_reverse_rule(method):
    def f(p):
        return solve_ivp(lambda t, y: decay(y - p), (0, 9), [0.0], method).y[0, -1]

    assert_allclose(pyad.gradient(f, 0.0, **QUICK), 1 - np.exp(-9), rtol=1e-4)


@both_kinds
@pytest.mark.parametrize(
    ("rate", "operator"),
    [
        (lambda t, y, p: [1.0 if t < p else 0.0], lambda f, p: pyad.gradient(f, p, **QUICK)),
        (lambda t, y, p: [p if y[0] < 1 else 0.3], slope),
        (lambda t, y, p: [max(t - p, 0.0)], lambda f, p: pyad.hessian(f, p, **QUICK)),
    ],
    ids=["in time", "in the state", "a kink"],
)
def test_a_jump_that_moves_warns(method, rate, operator):
    def f(p):
        return solve_ivp(rate, (0, 2), [0.0], method, args=(p,), **FINE).y[0, -1]

    with pytest.warns(pyad.DerivativeWarning, match="jumps"):
        operator(f, 0.7)


def test_the_solution_before_a_jump_draws_no_warning():
    def f(p):
        return odeint(lambda y, t: p if y[0] < 1 else 0.3, 0.0, [0, 1, 2])[1, 0]

    assert_allclose(pyad.gradient(f, 0.7, **QUICK), 1.0)


@pytest.mark.parametrize(
    "solve",
    [
        lambda p: solve_ivp(lorenz, (0, 25), [1.0, 1.0, 1.0], args=(p,)).y[0, -1],
        lambda p: odeint(lorenz, [1.0, 1.0, 1.0], [0, 30], (p,), rtol=1e-3, tfirst=True)[-1, 0],
    ],
    ids=["solve_ivp", "odeint"],
)
def test_a_chaotic_run_that_has_lost_its_digits_warns(solve):
    with pytest.warns(pyad.DerivativeWarning, match="far from the exact"):
        pyad.gradient(solve, np.array([10.0, 28.0]), **QUICK)


def test_odeint_rejects_too_few_rates():
    with pytest.raises(RuntimeError, match="size"):
        pyad.gradient(
            lambda k: odeint(lambda y, t: [-k * y[0]], [1, 0], [0, 1]).sum(), 1.0, **QUICK
        )


def test_odeint_over_no_time_has_derivatives_by_its_times():
    def f(t):
        return odeint(lambda y, t: -3 * y, [2.0], t)[-1, 0]

    assert_allclose(pyad.gradient(f, np.zeros(2), **QUICK), [6, -6])
    assert_allclose(pyad.hessian(f, np.zeros(2), **QUICK), [[18, -18], [-18, 18]])


@pytest.mark.parametrize("method", ["RK45", "BDF", "odeint"])
def test_what_the_rate_stores_has_its_value_and_a_derivative_of_it_warns(method):
    def last_outflow(k):
        tank = {"outflow": 0.0}

        def rate(t, y):
            tank["outflow"] = k * y[0] ** 2
            return [-tank["outflow"]]

        if method == "odeint":
            odeint(rate, [1.0], [0, 1], tfirst=True)
        else:
            solve_ivp(rate, (0, 1), [1.0], method, **FINE)
        return tank["outflow"]

    with pytest.warns(pyad.DerivativeWarning, match="has stored this"):
        value, _ = pyad.value_and_gradient(last_outflow, 3.0, **QUICK)
    assert_allclose(value, 3 / 16, rtol=1e-4)
