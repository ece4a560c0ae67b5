"""Root finders, optimisers and fits that SciPy itself runs, against differences of SciPy."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose
from recording_checks import watch_attempts
from scipy import optimize
from scipy.sparse import eye

import pyad

IS_RECENT = np.lib.NumpyVersion(scipy.__version__) >= "1.15.0"
if IS_RECENT:
    from scipy.optimize import elementwise
recent_scipy = pytest.mark.skipif(not IS_RECENT, reason="older SciPy may lack this search")

P = np.array([1.0, 0.7, 1.3])
TIMES = np.linspace(0, 2, 9)
QUICK = {"backend": "interpreted"}
TIGHT = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}


def central(f, h=1e-4):
    return np.array([(f(P + h * e) - f(P - h * e)) / (2 * h) for e in np.eye(len(P))])


def check(f, slopes=None, rtol=1e-5, value_rtol=1e-6, **options):
    """The value is SciPy's at two points, from one recording. `slopes` are those at `P`."""
    prep = pyad.prepare_gradient(f, P, **(options or QUICK))
    value, found = prep.value_and_gradient(P)
    assert_allclose(value, f(P), rtol=value_rtol)
    expected = central(f) if slopes is None else slopes
    assert_allclose(found, expected, rtol=rtol, atol=rtol * np.abs(expected).max())
    assert_allclose(prep.value_and_gradient(1.01 * P)[0], f(1.01 * P), rtol=value_rtol)
    assert prep.stats.recordings == 1 and "Runs in Python: none" not in prep.explain()
    return prep


# Roots


def balance(u, p):
    return p - u - 0.2 * u**3 + 0.1 * np.roll(u, 1)


def balance_slopes(u, p):
    return -np.diag(1 + 0.6 * u**2) + 0.1 * np.roll(np.eye(3), 1, 0)


ROOT = optimize.fsolve(balance, P, P, xtol=1e-13)
ROOT_SLOPES = -np.linalg.solve(balance_slopes(ROOT, P).T, P)
NONLINEAR = "broyden1 broyden2 anderson linearmixing diagbroyden excitingmixing".split()


@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize("name", ["newton_krylov", *NONLINEAR])
def test_newton_krylov_and_its_kin(name):
    solve = getattr(optimize, name)
    check(lambda p: solve(lambda u: balance(u, p), np.ones(3)) @ P, ROOT_SLOPES, 1e-9, 1e-5)


@pytest.mark.parametrize("method", ["lm", "krylov", "df-sane", "broyden1", "excitingmixing"])
def test_root(method):
    def f(p):
        found = optimize.root(balance, np.ones(3), p, method)
        return found.x @ P + found["fun"].sum() if found.success else 0.0

    check(f, ROOT_SLOPES, 1e-9, 1e-5)


def cubic(x, p):
    return x**3 + p[0] * x - p[1] * p[2]


ROOTS = {
    "root with both": lambda p: optimize.root(
        lambda u: (balance(u, p), balance_slopes(u, p)), P, method="lm", jac=True
    ).x[0],
    "root that fits": lambda p: optimize.root(
        lambda u: [*(u - p), u @ u / 9], P, method="lm", tol=1e-15, jac=tall
    ).x[0],
    "root's count": lambda p: (lambda found: found.x[0] * found.nfev)(optimize.root(balance, P, p)),
    "fsolve with a band": lambda p: optimize.fsolve(balance, P, p, band=(2, 2), xtol=1e-12)[1],
    "fsolve's count": lambda p: (lambda x, info, *_: x[0] * info["nfev"])(
        *optimize.fsolve(balance, P, p, balance_slopes, True)
    ),
    "on a grid": lambda p: optimize.newton_krylov(
        lambda u: u**3 + u - np.outer(p, p[:2]), np.ones((3, 2)), f_tol=1e-13
    )[2, 1],
    "fixed_point": lambda p: optimize.fixed_point(lambda u: p + 0.5 * np.cos(u), p, xtol=1e-13)[0],
    "fixed_point of a number": lambda p: optimize.fixed_point(
        lambda u, a: a[0] * np.cos(u), 1.0, (p,), 1e-13, method="iteration"
    ),
    "newton on an array": lambda p: optimize.newton(
        lambda v: v**3 + v - p, np.ones(3), lambda v: 3 * v**2 + 1
    ).prod(),
    "secants on an array": lambda p: optimize.newton(
        lambda v: np.exp(v) - p - 1, np.ones(3), full_output=True
    ).root.prod(),
    "newton from a complex number": lambda p: optimize.newton(cubic, 1j, args=(p,), tol=1e-13).imag,
    "brenth": lambda p: optimize.brenth(cubic, 0, 2 * p[0], p),
    "ridder": lambda p: optimize.ridder(cubic, 0, 2, (p,), xtol=1e-14),
    "toms748": lambda p: optimize.root_scalar(cubic, p, "toms748", [0, 2]).root,
    "brentq in full": lambda p: optimize.brentq(cubic, 0, 2, p, full_output=True)[1].root,
    "root_scalar with both": lambda p: (
        optimize.root_scalar(lambda x: (cubic(x, p), 3 * x**2 + p[0]), x0=1, fprime=True).root
    ),
}
ELEMENTWISE = {
    "find_root": lambda p: elementwise.find_root(
        lambda x, a, b: x**3 + a * x - b, (0, 9), args=(p, p[:2, None])
    ).x.sum(),
    "bracket_root": lambda p: elementwise.find_root(
        cubed, elementwise.bracket_root(cubed, 0.1, args=(30 * p,)).bracket, args=(30 * p,)
    ).x.sum(),
    "find_minimum": lambda p: elementwise.find_minimum(dip, (-5, 0, 5), args=(p,)).f_x.sum(),
    "bracket_minimum": lambda p: elementwise.find_minimum(
        dip, elementwise.bracket_minimum(dip, 3.0, args=(p,)).bracket, args=(p,)
    ).f_x.sum(),
}


def tall(u):
    return np.vstack([np.eye(3), 2 * u / 9])


def cubed(x, a):
    return x**3 - a


def dip(x, a):
    return np.exp(x) - a * x


@pytest.mark.parametrize("name", ROOTS)
def test_roots(name):
    check(ROOTS[name])


@recent_scipy
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise_searches(name):
    check(ELEMENTWISE[name])


@recent_scipy
def test_each_element_warns_alone():
    def roots(p):
        return elementwise.find_root(cubed, (0, 1.05), args=(p,))

    def of_successes(p):
        found = roots(p)
        return np.where(found.success, found.x, 0).sum()

    assert_allclose(pyad.gradient(of_successes, P, **QUICK), [*P[:2] ** (-2 / 3) / 3, 0])
    with pytest.warns(pyad.DerivativeWarning, match="`find_root` has not converged|singular"):
        pyad.gradient(lambda p: roots(p).x[2], P, **QUICK)


# Minima


def bowl(z, p):
    return np.sum((z - p) ** 2 + z**4) + 0.3 * z[0] * z[1]


def bowl_slope(z, p):
    return 2 * (z - p) + 4 * z**3 + 0.3 * np.array([z[1], z[0], 0])


def bowl_curvature(z, p):
    return np.diag(2 + 12 * z**2) + np.array([[0, 0.3, 0], [0.3, 0, 0], [0, 0, 0]])


BOTTOM = optimize.fsolve(bowl_slope, P, P, xtol=1e-13)
# The last term is by the envelope theorem.
BOWL_SLOPES = 2 * np.linalg.solve(bowl_curvature(BOTTOM, P), P) - 2 * (BOTTOM - P)
WITH_HESSIAN = ["Newton-CG", "dogleg", "trust-ncg", "trust-exact", "trust-krylov"]
WITHOUT = ["Nelder-Mead", "Powell", "CG", "BFGS", "L-BFGS-B", "TNC", "SLSQP", "trust-constr"]


@pytest.mark.parametrize(
    "method", WITHOUT + WITH_HESSIAN + ["COBYLA", pytest.param("COBYQA", marks=recent_scipy)]
)
def test_minimize_has_the_derivative_of_the_exact_minimum(method):
    known = {"jac": bowl_slope, "hess": bowl_curvature} if method in WITH_HESSIAN else {}

    def f(p):
        found = optimize.minimize(bowl, np.full(3, 0.5), p, method, **known)
        return found.x @ P + found.fun

    check(f, BOWL_SLOPES, 1e-8, 1e-3)


@pytest.mark.parametrize("name", ["fmin", "fmin_powell", "fmin_bfgs", "fmin_cg"])
def test_the_older_optimisers(name, capsys):
    def f(p):
        x, value, *_ = getattr(optimize, name)(bowl, P, args=(p,), full_output=True, disp=False)
        return x @ P + value

    check(f, BOWL_SLOPES, 1e-8, 1e-3)


def on_its_bound(p):
    """The minimum if the last element can't pass `0.3 * p[0]`."""
    free = optimize.fsolve(bowl_slope, p, p, xtol=1e-13)
    return free[:2] @ P[:2] + 0.3 * p[0] * P[2]


@pytest.mark.parametrize("method", ["L-BFGS-B", "SLSQP", "Powell", "trust-constr"])
@pytest.mark.parametrize("as_object", [False, True])
def test_an_active_bound_is_a_constraint(method, as_object):
    def f(p):
        pairs = [(None, None), (0, 5), (-1, 0.3 * p[0])]
        bounds = optimize.Bounds([-np.inf, 0, -1], [9, 5, 0.3 * p[0]]) if as_object else pairs
        return optimize.minimize(bowl, np.full(3, 0.1), p, method, bounds=bounds).x @ P

    check(f, central(on_its_bound), 1e-6, 1e-3)


def on_a_ball(p):
    """The nearest point to `p` of a ball whose radius is `p[1]`."""
    return p[1] * p @ P / np.linalg.norm(p)


CONSTRAINTS = {
    "equal": lambda p: {"type": "eq", "fun": lambda z: z @ z - p[1] ** 2},
    "active and not": lambda p: [
        {"type": "ineq", "fun": lambda z, r: r**2 - z @ z, "args": (p[1],)},
        {"type": "ineq", "fun": lambda z: z + 1, "jac": lambda z: np.eye(3)},
    ],
    "objects": lambda p: [
        optimize.NonlinearConstraint(lambda z: z @ z / p[1] ** 2, 0, 1),
        optimize.LinearConstraint([p], -9, 9),
    ],
}


@pytest.mark.parametrize("method", ["SLSQP", "trust-constr"])
@pytest.mark.parametrize("name", CONSTRAINTS)
@pytest.mark.filterwarnings("ignore:delta_grad")
def test_constraints(name, method):
    def f(p):
        options = {"method": method, "constraints": CONSTRAINTS[name](p)}
        return optimize.minimize(lambda z: np.sum((z - p) ** 2), np.full(3, 0.3), **options).x @ P

    check(f, central(on_a_ball), 1e-6, 1e-3)


def test_a_linear_programme():
    def f(p):
        budget = optimize.LinearConstraint(p, ub=2)
        return optimize.minimize(lambda z: -z.sum(), P, bounds=[(0, 9)] * 3, constraints=budget).fun

    check(f, np.array([0, 2 / P[1] ** 2, 0]))


SCALAR_MINIMA = {
    "brent": lambda p: optimize.minimize_scalar(dip, args=p[2]).x,
    "golden": lambda p: optimize.minimize_scalar(dip, (0, p[0]), None, (p[2],), "golden").x,
    "bounded": lambda p: optimize.minimize_scalar(dip, bounds=(-1, p[0]), args=p[2]).x,
    "fminbound": lambda p: optimize.fminbound(dip, -1, p[0], (p[2],)),
    "the function brent": lambda p: optimize.brent(dip, (p[2],), full_output=True)[0],
    "fmin_l_bfgs_b": lambda p: optimize.fmin_l_bfgs_b(
        lambda x: (dip(x[0], p[2]), np.exp(x) - p[2]), [0.0], bounds=[(-1, None)]
    )[0][0],
}


@pytest.mark.parametrize("name", SCALAR_MINIMA)
def test_scalar_minima(name):
    check(SCALAR_MINIMA[name], np.array([0, 0, 1 / P[2]]), 1e-9, 1e-4)


def test_a_scalar_minimum_on_its_bound():
    check(lambda p: optimize.minimize_scalar(dip, bounds=(p[0], 3), args=p[2]).x, np.eye(3)[0])


def test_a_minimum_to_second_order():
    def f(a):
        return optimize.minimize_scalar(dip, args=a).x

    assert_allclose(pyad.hvp(f, 2.0, tangent=1.0, **QUICK), -1 / 4)


# Fits


def decay(t, height, rate):
    return height * np.exp(-rate * t)


def decay_slopes(t, height, rate):
    return np.stack([decay(t, 1, rate), -t * decay(t, height, rate)], 1)


def data(p):
    return p[0] / (1 + 3 * p[1] * TIMES) + 0.1 * p[2] * np.cos(9 * TIMES)


def misfit(z, p):
    return decay(TIMES, *z) - data(p)


def misfit_slopes(z, p):
    return decay_slopes(TIMES, *z)


def fit(p, **options):
    return optimize.least_squares(misfit, [0.5, 1], misfit_slopes, args=(p,), **TIGHT, **options)


def curve(p, **options):
    return optimize.curve_fit(decay, TIMES, data(p), jac=decay_slopes, **TIGHT, **options)


FITS = {
    "x": lambda p: fit(p).x[1],
    "other fields": lambda p: (lambda r: r.cost + r.fun[3] + r.jac[2, 1] + r.grad[0])(fit(p)),
    "lm": lambda p: fit(p, method="lm").x[1],
    "on a bound": lambda p: fit(p, bounds=(0, [0.8 * p[0], 9])).x.sum(),
    "dogbox": lambda p: fit(p, bounds=(0, [0.8 * p[0], 9]), method="dogbox").x.sum(),
    **{
        loss: lambda p, loss=loss: (lambda r: r.x[1] + r.cost)(fit(p, loss=loss, f_scale=p[0] / 8))
        for loss in ("soft_l1", "huber", "cauchy", "arctan")
    },
    "leastsq": lambda p: (lambda x, covariance, *_: x[1] + covariance[0, 1])(
        *optimize.leastsq(misfit, [1, 1], p, misfit_slopes, True, **TIGHT)
    ),
    "curve_fit": lambda p: curve(p)[0][1],
    "its covariance": lambda p: curve(p, p0=p[:2], sigma=p[2] + TIMES)[1].sum(),
    "correlated errors": lambda p: curve(p, sigma=np.eye(9) + p[2], absolute_sigma=True)[1].sum(),
    "curve_fit on a bound": lambda p: curve(p, bounds=(0, [0.8 * p[0], 9]))[0].sum(),
}


@pytest.mark.parametrize("name", FITS)
def test_fits(name):
    check(FITS[name], central(FITS[name], 1e-3), 1e-4)


# What they share


@pytest.mark.parametrize("backend", ["compiled", "dynamic"])
def test_searches_in_a_loop(backend):
    def f(p):
        u = p.copy()
        for k in range(12):
            u = optimize.root(lambda v: balance(v, u) + p[k % 3], u, method="lm", tol=1e-14).x  # noqa: B023
        return u.sum()

    prep = pyad.prepare_gradient(f, P, backend=backend)
    assert_allclose(prep.gradient(P), central(f), rtol=1e-6)
    assert backend == "dynamic" or "Unrolled loops: none" in prep.explain()


def test_the_message_and_the_counts_are_those_of_each_call():
    def f(p):
        found = optimize.minimize(bowl, np.zeros(3), p, jac=bowl_slope, options={"maxiter": 4})
        return p[0] * found.nit * len(found.message) * ("x" in found)

    prep = pyad.prepare_gradient(f, P, **QUICK)
    for p in (P, 0.001 * P, P):
        assert prep.value_and_gradient(p)[0] == pytest.approx(f(p))


def test_what_the_function_stores_is_that_of_the_solution():
    def f(p):
        seen = {}

        def residual(u):
            seen["square"] = u @ u
            return balance(u, p)

        optimize.newton_krylov(residual, P, f_tol=1e-13)
        return seen["square"]

    check(f)


@pytest.mark.parametrize(
    "f",
    [
        lambda p: optimize.minimize(bowl, np.full(3, 9.0), p, options={"maxiter": 1}).x[0],
        lambda p: optimize.minimize(lambda z: (z.sum() - p[0]) ** 2, P).x[0],
        lambda p: optimize.minimize(lambda z: np.abs(z - p).sum(), 0 * P, method="Powell").x[0],
        lambda p: optimize.minimize_scalar(lambda z: abs(z - p[0]) / 1e3 + (z - 1.0002) ** 2).x,
        lambda p: optimize.minimize_scalar(lambda z: (z - p[0]) ** 4).x,
        lambda p: optimize.root(lambda u: u**2 + p, P, method="lm").x[0],
        lambda p: optimize.least_squares(lambda z: z[0] * z[1] * TIMES - data(p), [1, 1]).x[0],
    ],
    ids=["cut short", "a valley", "kinks", "a slight kink", "flat", "no root", "too many unknowns"],
)
def test_a_failed_or_singular_search_warns(f):
    with pytest.warns(pyad.DerivativeWarning):
        pyad.gradient(f, P, **QUICK)


@pytest.mark.parametrize("gap", 10.0 ** np.arange(-15, -6))
def test_a_search_that_stops_beside_a_curved_valley_warns(gap):
    def f(p):
        return optimize.minimize(lambda z: (z[0] * z[1] - p[0]) ** 2, [2.0, 0.5 + gap]).x[0]

    with pytest.warns(pyad.DerivativeWarning):
        pyad.gradient(f, P, **QUICK)


def test_when_powells_method_fails_the_caller_sees_that():
    def by_fsolve(a):
        x, _, status, _ = optimize.fsolve(lambda x: x**2 - a, 1.0, full_output=True)
        return x[0] if status == 1 else a**2

    def by_root(a):
        found = optimize.root(lambda x: x**2 - a, 1.0)
        return found.x[0] if found.success else a**2

    for f in (by_fsolve, by_root):
        prep = pyad.prepare_gradient(f, 4.0, **QUICK)
        assert "Runs in Python: none" in prep.explain()
        assert_allclose([prep.gradient(a) for a in (4.0, -3.0, 1.0)], [0.25, -6, 0.5])
    with pytest.warns(pyad.DerivativeWarning, match="`fsolve` has not converged|singular"):
        pyad.gradient(lambda a: optimize.fsolve(lambda x: x**2 + a, 1, full_output=1)[0][0], 2.0)


def test_a_result_may_be_returned():
    def f(out, p):
        found = optimize.minimize(bowl, P, p, jac=bowl_slope)
        out[:] = found.x
        return found

    found, expected = (g(np.zeros(3), P) for g in (pyad.prepare_pullback(f, 0 * P, P), f))
    assert_allclose(found.x, expected.x)
    assert (found.nit, found["message"]) == (expected.nit, expected.message)


def test_an_objective_with_a_loop_of_run_time_length():
    def f(p):
        def objective(z):
            square, root = 1 + p[0] * z * z, 1.0
            while abs(root * root - square) > 1e-14:
                root = (root + square / root) / 2
            return root - p[1] * z

        return optimize.minimize_scalar(objective, tol=1e-12).x

    check(f, central(lambda p: p[1] / np.sqrt(p[0] * (p[0] - p[1] ** 2))))


@pytest.mark.parametrize(
    "f",
    [
        ROOTS["newton on an array"],
        ROOTS["root_scalar with both"],
        pytest.param(ELEMENTWISE["bracket_root"], marks=recent_scipy),
        SCALAR_MINIMA["fmin_l_bfgs_b"],
        SCALAR_MINIMA["bounded"],
        FITS["leastsq"],
        FITS["curve_fit on a bound"],
        lambda p: fit(p, loss="huber", f_scale=p[0], bounds=(0, 9)).cost,
        lambda p: optimize.least_squares(balance, P, args=(p,), jac_sparsity=eye(3)).cost,
        lambda p: optimize.minimize(bowl, P, p, constraints=CONSTRAINTS["active and not"](p)).fun,
    ],
)
def test_a_loop_around_a_search_stays_a_loop(f):
    def total(p):
        result = 0.0
        for k in range(50):
            result += f(p + k / 100)
        return result

    assert "Unrolled loops: none" in pyad.prepare_gradient(total, P, **QUICK).explain()


def test_scipys_own_error_arrives():
    def f(p):
        return optimize.newton_krylov(lambda u: u**2 - p, P, maxiter=9).sum()

    prep = pyad.prepare_gradient(f, P, **QUICK)
    with pytest.raises(optimize.NoConvergence):
        prep.gradient(-P)
    assert_allclose(prep.gradient(P), 0.5 / np.sqrt(P))


def test_an_error_in_the_users_function_arrives():
    def f(p):
        return optimize.minimize_scalar(lambda z: (z - p[0]) ** 2 + 0 * p[int(abs(z)) // 9]).x

    prep = pyad.prepare_gradient(f, P, **QUICK)
    assert_allclose(prep.gradient(P), [1, 0, 0])
    with pytest.raises(IndexError):
        prep.gradient(100 * P)


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (lambda p: optimize.minimize(bowl, P, p).hess_inv[0, 0], r"minimize\(...\).hess_inv"),
        (lambda p: fit(p).optimality, "optimality"),
        (lambda p: optimize.minimize(bowl, P, p, callback=lambda z: None).fun, "callback"),
        (lambda p: optimize.minimize(bowl, P, p, jac="cs").fun, "complex steps"),
    ],
)
def test_refusals(f, words):
    with pytest.raises(pyad.UnsupportedError, match=f"(?s){words}.*test_searches.py"):
        pyad.gradient(f, P, **QUICK)


def test_each_further_call_of_a_solver_costs_no_restart(monkeypatch):
    def f(p):
        a = optimize.newton(lambda z: z * z - p, 1.0)
        b = optimize.newton(lambda z: z * z - a, 1.0)
        c = optimize.newton(lambda z: z * z - b, a)
        return c + optimize.newton(lambda z: z * z - 2, 1.0)

    attempts = watch_attempts(monkeypatch)
    assert pyad.gradient(f, 3.0, backend="interpreted") == pytest.approx(3.0 ** (1 / 8 - 1) / 8)
    assert len(attempts) == 2
