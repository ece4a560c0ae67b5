"""`objective` and `linear_operator`, with SciPy's own optimisers and solvers."""

import dataclasses
import functools
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyad

optimize = pytest.importorskip("scipy.optimize")
linalg = pytest.importorskip("scipy.sparse.linalg")

objective = functools.partial(pyad.objective, backend="interpreted")


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def residual(r, x):
    r[:2] = np.exp(x) - [2.0, 3.0]
    r[2] = x[0] * x[1] - np.log(2) * np.log(3)


def residual_jacobian(x):
    return np.vstack([np.diag(np.exp(x)), x[::-1]])


@dataclasses.dataclass
class Model:
    weights: np.ndarray
    bias: float
    name: str = "model"
    calls: int = 0

    def __post_init__(self):
        self.predict = self._predict  # a second route to the weights

    def _predict(self, t):
        return self.weights @ t + self.bias


def misfit(model, t):
    model.calls += 1
    return np.sum(model.predict(t) ** 2)


# objective


@pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])
def test_objective_agrees_with_scipys_own_rosenbrock(backend):
    v, p = np.random.default_rng(0).normal(size=(2, 5))
    problem = pyad.objective(rosenbrock, np.zeros(5), backend=backend)
    value, gradient = problem.fun(v)
    assert type(value) is float and value == pytest.approx(optimize.rosen(v))
    assert_allclose(gradient, optimize.rosen_der(v))
    assert_allclose(problem.hessp(v, p), optimize.rosen_hess_prod(v, p))
    assert not np.shares_memory(gradient, problem.fun(p)[1])


@pytest.mark.parametrize("method", ["L-BFGS-B", "Newton-CG", "trust-krylov", "SLSQP"])
def test_minimize_finds_the_minimum_and_leaves_the_argument(method):
    x = np.array([-0.5, 0.8, 0.3])
    problem = objective(rosenbrock, x)
    hessp = problem.hessp if method in ("Newton-CG", "trust-krylov") else None
    found = optimize.minimize(
        problem.fun, problem.x0, jac=True, hessp=hessp, method=method, tol=1e-9
    )
    assert_allclose(found.x, 1, atol=1e-3)
    assert x.tolist() == problem.x0.tolist() == [-0.5, 0.8, 0.3]


def test_function_that_overwrites_its_input_changes_no_vector():
    def f(x):
        x *= x
        return x.sum()

    problem, v = objective(f, np.ones((2, 2)).T), np.array([1.0, 2.0, 3.0, 4.0])
    for _ in range(2):
        assert problem.fun(v)[0] == 30
        assert_array_equal(problem.fun(v)[1], [2, 4, 6, 8])
    v.flags.writeable = False
    assert problem.fun(v)[0] == 30 and problem.fun([1, 2, 3, 4])[0] == 30


def test_object_gets_its_new_values_by_every_route_and_keeps_its_own():
    weights, t = np.array([1.0, 2.0]), np.array([1.0, 10.0])
    model = Model(weights, 0.5)
    problem = objective(misfit, model, t)
    assert problem.x0.tolist() == [1, 2, 0.5]
    value, gradient = problem.fun([2.0, 0.0, 1.0])
    assert (value, gradient.tolist()) == (9, [6, 60, 6])
    t[1] = 5.0  # the other arguments are read at each call
    assert problem.fun([2.0, 0.0, 1.0])[1].tolist() == [6, 30, 6]
    assert model.weights is weights and (model.bias, model.calls) == (0.5, 0)
    fitted = problem.unravel([7.0, 8.0, 9.0])
    assert (fitted.weights.tolist(), fitted.bias, fitted.name) == ([7, 8], 9.0, "model")


def test_threads_share_an_object_between_objectives():
    model, t = Model(np.zeros(2), 0.0), np.array([1.0, 10.0])
    problems = [objective(misfit, model, t, wrt="model.bias") for _ in range(4)]

    def work(k):
        return [problems[k].fun([float(k)])[0] for _ in range(200)]

    with ThreadPoolExecutor(4) as pool:
        assert [set(values) for values in pool.map(work, range(4))] == [{0}, {1}, {4}, {9}]
    assert model.bias == 0


def test_mixed_dtypes_are_one_real_vector():
    def f(a, z, k):
        return k * (np.sum(a * a) + np.sum(np.abs(z - 1j) ** 2))

    problem = objective(f, np.float32([1, 2]), np.array([3 + 4j]), 2.0, wrt=(0, 1, 2))
    assert problem.x0.dtype == np.float64 and problem.x0.tolist() == [1, 2, 3, 4, 2]
    assert_allclose(problem.fun(problem.x0)[1], [4, 8, 12, 12, 23])
    assert_allclose(problem.hessp(problem.x0, [0, 0, 0, 1, 0]), [0, 0, 0, 4, 6], atol=1e-12)
    a, z, k = problem.unravel(problem.x0)
    assert (a.dtype, z.tolist(), type(k)) == (np.float32, [3 + 4j], float)


def test_params_are_unknowns_and_are_put_back():
    w = np.array([1.0, 2.0])
    problem = objective(lambda: np.sum(w[::-1] ** 3), wrt=pyad.Params([w]))
    value, gradient = problem.fun([2.0, 3.0])
    assert (value, gradient.tolist(), w.tolist()) == (35, [12, 27], [1, 2])
    assert problem.unravel([2.0, 3.0])[w].tolist() == [2, 3]


def test_one_object_in_two_arguments_is_refused():
    p = SimpleNamespace(k=1.0)
    with pytest.raises(pyad.UnsupportedError, match=r"b\.k.*same object"):
        objective(lambda a, b: a.k * b.k, p, p, wrt=(0, 1))
    assert p.k == 1


def test_plain_containers_never_hold_the_new_values():
    p, seen = {"k": [1.0]}, []

    def look():
        seen.append(p["k"][0])

    def f(a, b):
        pyad.callback(look)
        return a["k"][0] * b["k"][0] ** 2

    assert objective(f, p, p, wrt=(0, 1)).fun([2.0, 3.0])[1].tolist() == [9, 12]
    assert seen == [1]


@pytest.mark.parametrize("v", [np.zeros(2), np.zeros((3, 1)), np.zeros(3, complex), None])
def test_bad_vector_is_named(v):
    with pytest.raises(
        pyad.PreparationMismatchError, match="`v` must be a real vector of length 3"
    ):
        objective(rosenbrock, np.zeros(3)).fun(v)


# linear_operator


@pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])
def test_operator_is_the_jacobian_whatever_happens_later(backend):
    r, x = np.zeros(3), np.array([0.5, -1.0])
    expected, operator = residual_jacobian(x), pyad.linear_operator(residual, r, x, backend=backend)
    assert not r.any()
    x[:] = 2.0
    other = pyad.linear_operator(residual, r, x, backend=backend)
    for _ in range(2):
        assert_allclose(operator @ np.eye(2), expected)
        assert_allclose(other.T @ np.eye(3), residual_jacobian(x).T)
        assert_allclose(operator.T @ np.eye(3), expected.T)
    assert_allclose(operator @ np.array([1j, 2]), expected @ [1j, 2])
    assert_allclose(operator.H @ np.array([1j, 2, 0]), expected.T @ [1j, 2, 0])


def test_least_squares_records_once():
    def fun(x):
        r = np.empty(3)
        residual(r, x)
        return r

    def jac(x):
        return pyad.linear_operator(residual, np.empty(3), x, size_limit=12345)

    found = optimize.least_squares(fun, [0.0, 0.0], jac)
    assert_allclose(found.x, np.log([2, 3]), rtol=1e-6)
    assert list(pyad.call.run.engine_cache._engines.values())[-1].variant_cache.recordings == 1


def test_gmres_solves_with_the_jacobian_of_a_state_advanced_in_place():
    def step(u):
        for _ in range(5):
            u += 0.1 * np.sin(np.roll(u, 1))

    u, b = np.random.default_rng(1).normal(size=(2, 12))
    solution, failed = linalg.gmres(pyad.linear_operator(step, u, wrt=0), b, rtol=1e-12)
    assert not failed
    assert_allclose(pyad.jacobian(step, u, wrt=0) @ solution, b)


def test_every_product_uses_the_one_runs_draws():
    rng, seen = np.random.default_rng(2), []

    def noisy(x):
        pyad.callback(seen.append, 1)
        return x * rng.normal(size=3)

    operator = pyad.linear_operator(noisy, np.ones(3), outputs="return")
    draws = np.random.default_rng(2).normal(size=3)
    assert_allclose([operator @ np.ones(3), operator.T @ np.ones(3)], [draws, draws])
    assert seen == [1]


def test_complex_operator_is_refused():
    with pytest.raises(pyad.UnsupportedError, match="real"):
        pyad.linear_operator(lambda z: z * z, np.ones(2, complex), outputs="return")
