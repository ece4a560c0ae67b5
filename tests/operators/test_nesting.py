"""Operators inside a function that is itself differentiated."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyad

every_backend = pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])


def vector(*values):
    return np.array(values, float)


def cubes(x):
    x *= x * x
    return x.sum()


def neighbours(y, x):
    y[:] = x[1:] * x[:-1]


def energy(x, k):
    total = 0.0
    for i in range(len(x) - 1):
        stretch = x[i + 1] - x[i]
        total += k * stretch**4 if stretch > 0 else stretch**2
    return total


def slope(x, k):
    stretch = np.diff(x)
    tension = np.where(stretch > 0, 4 * k * stretch**3, 2 * stretch)
    return -np.diff(tension, prepend=0, append=0)


def simulate(x, k, gradient):
    v = np.zeros_like(x)
    for _ in range(30):
        v -= 0.05 * gradient(x, k)
        x += 0.05 * v


@every_backend
def test_forces_from_a_gradient_inside_a_time_loop(backend):
    start, seed = np.sin(np.arange(12.0)), np.arange(12.0)
    expected_x, x = start.copy(), start.copy()
    expected = pyad.pullback(simulate, expected_x, 0.5, slope, wrt=(0, 1), seed=seed)

    def gradient(x, k):
        return pyad.gradient(energy, x, k)

    prep = pyad.prepare_pullback(simulate, x, 0.5, gradient, wrt=(0, 1), backend=backend)
    dx, dk = prep.pullback(x, 0.5, gradient, seed=seed)
    assert_allclose([*x, *dx, dk], [*expected_x, *expected[0], expected[1]], rtol=1e-9)
    assert "Unrolled loops: none" in prep.explain()


def test_inner_and_outer_derivatives_are_not_confused():
    def f(x):
        return x * pyad.gradient(lambda y: x + y, x)

    assert pyad.gradient(f, 3.0) == 1
    assert pyad.gradient(lambda x: pyad.gradient(lambda y: x * y * y, x), 3.0) == 12


def test_three_levels():
    def derivative(f):
        return lambda t: pyad.gradient(f, t)

    assert derivative(derivative(derivative(lambda t: t**5)))(2.0) == 240


def test_inner_call_leaves_its_input_scratch_and_attributes_as_they_were():
    state = SimpleNamespace(work=vector(7, 7), calls=1.0)

    def inner(x):
        state.work[:] = x
        state.calls += 1
        return cubes(state.work) + cubes(x)

    def f(x):
        value, gradient = pyad.value_and_gradient(inner, x)
        return value + gradient @ x + state.calls * (state.work @ x)

    value, gradient = pyad.value_and_gradient(f, vector(1, 2))
    assert (value, gradient.tolist()) == (93, [31, 103])


def test_inner_wrt_may_be_a_field_of_an_outside_object_with_aux():
    class Model:
        def __call__(self, x):
            return self.gain**3 * x.sum(), {"twice": 2 * x}

    def f(x, model):
        (_, aux), dmodel = pyad.value_and_gradient(lambda m: m(x), model, has_aux=True)
        return dmodel.gain + aux["twice"][0]

    model = Model()
    model.gain = 1.0
    prep = pyad.prepare_gradient(f, np.ones(2), model, wrt=(0, 1), backend="interpreted")
    model.gain = 2.0
    dx, dmodel = prep.gradient(vector(1, 2), model)
    assert (dx.tolist(), dmodel.gain) == ([14, 12], 36)


INNER = {
    "pullback": lambda y, x: pyad.pullback(neighbours, y, x, seed=x[:2]),
    "seeds": lambda y, x: sum(pyad.pullback(neighbours, y, x, seeds=[x[:2], None, x[1:]])),
    "added": lambda y, x: pyad.pullback(
        neighbours, y, x, seed=x[:2], out=x * x, args_to_zero=(True, False)
    ),
    "state": lambda y, x: pyad.pullback(cubes, 2 * x, wrt=0, seed=x),
    "pushforward": lambda y, x: pyad.pushforward(neighbours, y, x, tangent=x * x),
    "wide jacobian": lambda y, x: pyad.jacobian(neighbours, y, x),
    "tall jacobian": lambda y, x: pyad.jacobian(lambda t: np.sin(t * x), x[0], outputs="return"),
    "hvp": lambda y, x: pyad.hvp(cubes, x, tangent=x),
    "hessian": lambda y, x: pyad.hessian(cubes, x, out=np.empty((3, 3))),
}


@pytest.mark.parametrize("name", INNER)
def test_each_form_nests_as_it_runs_alone(name):
    inner = INNER[name]
    pyad.testing.check_pullback(inner, np.zeros(2), vector(1, 2, 3), outputs=(0, "return"), wrt=1)


def test_prep_nests_too_and_is_never_frozen():
    model = SimpleNamespace(x=vector(1, 2))
    prep = pyad.prepare_gradient(lambda m: np.sum(m.x**3), model, backend="interpreted")
    outer = pyad.prepare_gradient(lambda m: prep.gradient(m).x.sum() + prep(m), model)
    model.x[:] = 3, 4
    assert_array_equal(outer.gradient(model).x, [45, 72])


def test_pullback_prep_nests_too():
    y, x = np.zeros(2), vector(1, 2, 3)
    prep = pyad.prepare_pullback(neighbours, y, x, backend="interpreted")
    gradient = pyad.gradient(lambda x: prep.pullback(y, x, seed=vector(1, 10)) @ x, x)
    assert_array_equal(gradient, [4, 62, 40])


def squarings(t, count):
    for _ in range(count):
        t = t * t
    return t


def test_inner_trip_count_may_be_an_argument():
    assert pyad.gradient(lambda t, n: pyad.gradient(squarings, t, n), 2.0, 3) == 56 * 2**6


def until_large(t):
    while t < 100:
        t = t * t
    return t


def rebinds(state):
    state.u = state.u * state.u


def two_ways(x):
    def inner(a):
        a *= 2
        return a @ x

    return pyad.gradient(inner, x)[0]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: pyad.prepare_gradient(cubes, x).gradient(x)[0],
        lambda x: pyad.gradient(lambda: x @ x, wrt=pyad.Params([x]))[x][0],
        lambda x: pyad.hessian(cubes, x, sparse=True)[0, 0],
        lambda x: pyad.jacobian(lambda a: a * np.random.rand(), x, outputs="return")[0, 0],
        lambda x: pyad.pullback(rebinds, SimpleNamespace(u=x), wrt=0, seed=None).u[0],
        lambda x: pyad.gradient(lambda a: a[0] * len(str(a[1] > 0)), x)[0],
        two_ways,
        lambda x: pyad.gradient(until_large, x[1]),
    ],
    ids=["prepare", "Params", "sparse", "effects", "rebinding", "concrete value", "alias", "while"],
)
def test_what_cannot_nest_is_refused_by_line(f):
    with pytest.raises(pyad.UnsupportedError, match=r"test_nesting\.py"):
        pyad.gradient(f, vector(1, 2))
