"""`implicit` and `fixed_point`: the derivative of an equation's solution, however it was found."""

import dataclasses
import pickle
import re

import numpy as np
import pytest
import scipy.sparse.linalg as sla
from numpy.testing import assert_allclose

import pyad

N = 12
WAVE, WEIGHTS = np.sin(np.arange(N)), np.cos(np.arange(N))
BACKENDS = ["compiled", "interpreted", "dynamic"]
QUICK = {"backend": "interpreted"}


def by_bicg(operator, b):
    return sla.bicg(operator, b)


def by_columns(operator, b):
    return np.linalg.solve(np.stack([operator(e) for e in np.eye(len(b))], 1), b)


SOLVES = ["auto", "dense", "sparse", "cg", "gmres", by_bicg, by_columns]


def balance(u, source, wind=0.0):
    return 3 * u - (1 + wind) * np.roll(u, 1) - np.roll(u, -1) + u**3 - source


def stiffness(u, wind=0.0):
    identity = np.eye(len(u))
    return np.diag(3 + 3 * u**2) - (1 + wind) * np.roll(identity, 1, 0) - np.roll(identity, -1, 0)


def newton(source, wind=0.0):
    u = np.zeros_like(source)
    while np.abs(balance(u, source, wind)).max() > 1e-13:
        u -= np.linalg.solve(stiffness(u, wind), balance(u, source, wind))
    return u


@pytest.mark.parametrize("solve", SOLVES)
def test_each_solve_in_both_modes_and_to_second_order(solve):
    wind = 0.0 if solve == "cg" else 0.4

    def f(source):
        return WEIGHTS @ pyad.implicit(balance, newton(source, wind), source, wind, solve=solve)

    prep = pyad.prepare_gradient(f, WAVE, **QUICK)
    for source in (0 * WAVE, WAVE):  # the first starts at its answer
        u = newton(source, wind)
        slopes = np.linalg.solve(stiffness(u, wind).T, WEIGHTS)
        assert_allclose(prep.gradient(source), slopes, rtol=1e-7, atol=1e-9)
    assert prep.stats.recordings == 1
    assert ("Runs in Python: none" in prep.explain()) == (solve in ("auto", "dense", "cg"))
    found = pyad.pushforward(f, WAVE, tangent=WEIGHTS, outputs="return", **QUICK)
    assert_allclose(found, slopes @ WEIGHTS, rtol=1e-8)
    du = np.linalg.solve(stiffness(u, wind), WEIGHTS)
    curvature = np.linalg.solve(stiffness(u, wind).T, -6 * u * du * slopes)
    assert_allclose(pyad.hvp(f, WAVE, tangent=WEIGHTS, **QUICK), curvature, rtol=1e-6, atol=1e-9)


def cube_root(a):
    low, high = 0.0, 10.0
    while high - low > 1e-13:
        middle = (low + high) / 2
        low, high = (low, middle) if middle**3 > a else (middle, high)
    return pyad.implicit(lambda z: z**3 - a, low)


@pytest.mark.parametrize("backend", BACKENDS)
def test_halving(backend):
    assert_allclose(pyad.value_and_gradient(cube_root, 8.0, backend=backend), (2, 1 / 12))
    assert_allclose(pyad.hvp(cube_root, 8.0, tangent=1.0, backend=backend), -1 / 144)


def test_the_fifth_derivative():
    def slope(f):
        return lambda a: pyad.gradient(f, a)

    fourth = slope(slope(slope(slope(lambda a: pyad.implicit(lambda z: z**3 - a, 2.0)))))
    expected = np.prod(1 / 3 - np.arange(5)) * 8 ** (1 / 3 - 5)
    assert_allclose(pyad.gradient(fourth, 8.0, **QUICK), expected)


def test_outside_pyad_it_is_the_solution():
    assert pyad.implicit(balance, WAVE, WAVE) is WAVE
    with pytest.raises(ValueError, match="'gmres'"):
        pyad.implicit(balance, WAVE, WAVE, solve="lu")


@pytest.mark.parametrize("scale", [1e-20, 1.0, 1e20])
def test_what_is_no_solution_is_refused_in_any_units(scale):
    def f(a, tol):
        return pyad.implicit(lambda z: scale * (z**3 - a), 2.0, tol=tol)

    prep = pyad.prepare_gradient(f, 8.0, 1e-6, **QUICK)
    with pytest.raises(pyad.ConvergenceError, match=r"(?s)residual is too large.*test_implicit"):
        prep.gradient(8.001, 1e-6)
    assert_allclose(prep.gradient(8.0, 1e-6), 1 / 12)
    assert_allclose(prep.value_and_gradient(8.001, 1e-3), (2, 8.001 ** (-2 / 3) / 3))


def test_a_smooth_error_on_a_fine_mesh_is_refused():
    x = np.linspace(0, 1, 3002)[1:-1]

    def f(load):
        def residual(u):
            return np.diff(np.r_[0, u, 0], 2) * 3001**2 + load

        return pyad.implicit(residual, x * (1 - x)).mean()

    prep = pyad.prepare_gradient(f, 2.0, **QUICK)
    assert_allclose(prep.gradient(2.0), np.mean(x * (1 - x)) / 2)
    with pytest.raises(pyad.ConvergenceError, match="residual is too large"):
        prep.gradient(2.001)


def test_a_failure_late_in_a_long_loop_is_reported_as_such():
    def f(a):
        total = 0.0
        for k in range(5000):
            total += pyad.implicit(lambda z: z - a - (k == 4000), a)  # noqa: B023
        return total

    with pytest.raises(pyad.ConvergenceError, match="residual is too large"):
        pyad.gradient(f, 1.0, size_limit=3000, **QUICK)


@pytest.mark.parametrize("solve", SOLVES[1:-1])
def test_a_jacobian_that_is_singular_up_to_rounding_is_refused(solve):
    conductance = np.linspace(0.7, 1.9, N)

    def f(level):
        def flow(u):
            flux = conductance * (u - level - np.roll(u - level, 1))
            return flux - np.roll(flux, -1)

        return pyad.implicit(flow, level, solve=solve) @ (WAVE - WAVE.mean())

    with pytest.raises(pyad.ConvergenceError, match="singular"):
        pyad.gradient(f, WAVE, **QUICK)


@pytest.mark.parametrize("solve", ["dense", "sparse"])
def test_bad_scaling_is_not_singularity(solve):
    rows, columns = 10.0 ** np.linspace(-9, 9, N), 10.0 ** np.linspace(6, -6, N)

    def f(source):
        found = newton(source) / columns
        u = pyad.implicit(lambda u: rows * balance(columns * u, source), found, solve=solve)
        return WEIGHTS @ (columns * u)

    expected = np.linalg.solve(stiffness(newton(WAVE)).T, WEIGHTS)
    assert_allclose(pyad.gradient(f, WAVE, **QUICK), expected, rtol=1e-6)


@pytest.mark.parametrize("power", [2, 3])
@pytest.mark.parametrize("error", [1e-7, 1e-13])
def test_a_multiple_root_warns(power, error):
    def f(a):
        return pyad.implicit(lambda z: (z - 1) ** power - a, 1 + error)

    with pytest.warns(pyad.DerivativeWarning, match="multiple root"):
        pyad.gradient(f, 0.0, **QUICK)


def test_a_root_at_zero_needs_no_relative_accuracy():
    assert pyad.gradient(lambda a: pyad.implicit(lambda z: z - a, 1e-14), 0.0, **QUICK) == 1


def test_there_is_one_equation_for_each_unknown():
    with pytest.raises(pyad.PyadError, match="residual has 1 real numbers.* has 12"):
        pyad.gradient(lambda x: pyad.implicit(lambda u: (u - x).sum(), x).sum(), WAVE)


@dataclasses.dataclass
class State:
    field: np.ndarray
    phase: complex
    name: str = "state"


def test_pytrees_and_complex_numbers():
    def exact(a):
        return {"state": State(np.outer(a, a), np.sqrt(a[0] + 1j)), "mean": (a.mean(),)}

    def residual(tree, a):
        state, (mean,) = tree["state"], tree["mean"]
        return [state.phase**2 - a[0] - 1j, state.field / a - a[:, None], 2 * mean - a.sum()]

    def loss(tree):
        return (tree["state"].field[0] * tree["state"].phase).imag.sum() * tree["mean"][0]

    a = np.array([1.5, 0.5])
    found = pyad.gradient(lambda a: loss(pyad.implicit(residual, exact(a), a)), a, **QUICK)
    assert_allclose(found, pyad.gradient(lambda a: loss(exact(a)), a, **QUICK))


@pytest.mark.parametrize("solve", ["dense", "sparse", "gmres"])
def test_single_precision(solve):
    def f(a):
        return pyad.implicit(lambda z: z * z - a, np.sqrt(a), solve=solve).sum()

    a = np.float32([2, 3, 5])
    assert_allclose(pyad.gradient(f, a, **QUICK), 0.5 / np.sqrt(a), rtol=1e-5)


def test_a_solve_may_close_over_differentiated_data():
    def f(source):
        u = newton(source)
        matrix = stiffness(u)
        return WEIGHTS @ pyad.implicit(
            balance, u, source, solve=lambda _, b: np.linalg.solve(matrix, b)
        )

    expected = np.linalg.solve(stiffness(newton(WAVE)), WEIGHTS)
    assert_allclose(pyad.gradient(f, WAVE, **QUICK), expected)


def test_a_solve_that_is_wrong_is_refused():
    with pytest.raises(pyad.ConvergenceError, match="does not converge"):
        pyad.gradient(lambda a: pyad.implicit(lambda z: z - a, a, solve=lambda _, b: -b), 1.0)


def test_with_long_rows_auto_needs_no_matrix():
    def f(a):
        return pyad.implicit(lambda u: u + u.mean() - a, a - a.mean() / 2)[0]

    a = np.linspace(1, 2, 50_000)
    assert_allclose(pyad.gradient(f, a, **QUICK), (a == 1) - 0.5 / len(a))


def test_the_pattern_follows_the_branches():
    def f(a):
        def residual(u):
            return 2 * u + (u[::-1] if a[0] > 0 else np.roll(u, 1)) - a

        u = pyad.fixed_point(lambda u: u - residual(u) / 2, 0 * a)
        return pyad.implicit(residual, u, solve="sparse")[0]

    prep = pyad.prepare_gradient(f, np.ones(4), **QUICK)
    for sign, coupling in ((1, np.eye(4)[::-1]), (-1, np.roll(np.eye(4), 1, 0))):
        expected = np.linalg.inv(2 * np.eye(4) + coupling)[0]
        assert_allclose(prep.gradient(sign * np.arange(1.0, 5)), expected, atol=1e-12)


def test_a_residual_with_only_a_reverse_rule():
    def cube(z):
        return z**3

    pyad.rule(cube)(lambda config, z: (z**3, lambda d: (3 * z**2 * d,)))

    def f(a):
        return pyad.implicit(lambda z: cube(z) - a, np.cbrt(a)).sum()

    assert_allclose(pyad.gradient(f, np.array([1.0, 8.0]), **QUICK), [1 / 3, 1 / 12])


def cool(u, rates, solve):
    for k in range(len(rates)):

        def residual(new):
            return new - u + 0.01 * rates[k] * new**3  # noqa: B023

        new = u.copy()
        for _ in range(6):
            new -= residual(new) / (1 + 0.03 * rates[k] * new**2)
        u = pyad.implicit(residual, new, solve=solve) if solve else new
    return u.sum()


@pytest.mark.parametrize("solve", ["auto", "sparse"])
def test_implicit_steps_stay_a_loop(solve):
    u, rates = np.linspace(1, 2, 5), np.linspace(0.2, 0.8, 300)
    prep = pyad.prepare_gradient(cool, u, rates, solve, wrt=1, size_limit=5000)
    expected = cool(u + 0j, rates + 1e-30j * rates, None).imag / 1e-30
    assert_allclose(prep.gradient(u, rates, solve) @ rates, expected, rtol=1e-8)
    # A step touches its own rate, and not a cotangent of them all.
    kernels = re.findall(r'<td class="number">300</td>', prep.explain()._repr_html_())
    assert 1 <= len(kernels) <= 2


def test_a_pickle_opens():
    prep = pickle.loads(pickle.dumps(pyad.prepare_gradient(cube_root, 8.0, **QUICK)))
    assert_allclose(prep.gradient(1.0), 1 / 3)


# Fixed points


def relax(u, source):
    return 0.499 * (np.roll(u, 1) + np.roll(u, -1)) + source


@pytest.mark.parametrize("start", [0.0, 500.0], ids=["cold", "warm"])
def test_a_fixed_point_takes_no_tape(start):
    def total(source):
        return np.sum(pyad.fixed_point(relax, np.full(1000, start), source, tol=1e-11) ** 2)

    source = np.ones(1000)
    prep = pyad.prepare_gradient(total, source)
    assert_allclose(prep.gradient(source), 2 * 500.0 * 500.0, rtol=1e-6)
    assert prep.stats.bytes < 40 * source.nbytes and "Runs in Python: none" in prep.explain()


def heron(a):
    return pyad.fixed_point(lambda z: (z + 3 * a / z) / 4, 1)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_fixed_point_in_both_modes_and_to_second_order(backend):
    value, slope = pyad.value_and_gradient(heron, 4.0, backend=backend)
    assert value == heron(4.0) == pytest.approx(2) and slope == pytest.approx(1 / 4)
    assert pyad.pushforward(heron, 4.0, tangent=2.0, backend=backend) == pytest.approx(1 / 2)
    assert pyad.hvp(heron, 4.0, tangent=1.0, backend=backend) == pytest.approx(-1 / 32)


def test_a_step_may_work_in_place_on_a_pytree_and_leave_stores():
    def f(a):
        start, seen = {"u": np.zeros(2), "total": 0}, {}

        def step(state):
            state["u"] *= 0.5
            state["u"] += a
            state["total"] = seen["total"] = state["u"] @ state["u"]
            return state

        return pyad.fixed_point(step, start)["total"] + seen["total"] + start["u"].sum()

    a = np.array([1.0, 2.0])
    value, slopes = pyad.value_and_gradient(f, a, **QUICK)
    assert_allclose([value, f(a), *slopes], [40, 40, 16, 32])


def test_a_fixed_point_at_zero():
    def f(a):
        return pyad.fixed_point(lambda u: 0.9 * u + a, 1.0, max_steps=2000)

    assert_allclose(pyad.value_and_gradient(f, 0.0, **QUICK), (0, 10), atol=1e-30)


@pytest.mark.parametrize("rate", [0.999, 3.0])
@pytest.mark.filterwarnings("ignore:overflow")
def test_a_fixed_point_that_is_not_reached_raises(rate):
    def f(rate):
        return pyad.fixed_point(lambda u: rate * u + 1, 0.0, max_steps=1000)

    prep = pyad.prepare_gradient(f, 0.5, **QUICK)
    for call in (f, prep.gradient):
        with pytest.raises(pyad.ConvergenceError, match="max_steps"):
            call(rate)


def test_a_start_on_an_unstable_fixed_point_warns():
    with pytest.warns(pyad.DerivativeWarning, match="no contraction"):
        pyad.gradient(lambda a: pyad.fixed_point(lambda u: 2 * u - a, a), 1.0, **QUICK)


def test_a_fixed_point_that_depends_on_its_start_warns():
    def f(start):
        return pyad.fixed_point(lambda u: (u + np.roll(u, 1)) / 2, start, tol=1e-4)[0]

    with pytest.warns(pyad.DerivativeWarning, match="conserves"):
        pyad.gradient(f, np.arange(3.0))
    with pytest.warns(pyad.DerivativeWarning, match="conserves"):
        pyad.pushforward(f, np.arange(3.0), tangent=np.ones(3))
