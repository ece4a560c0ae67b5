"""`wrt` and `outputs` that name a parameter left at its default, or `self`."""

import functools
import pickle
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyad

X = np.array([1.0, 3.0, 1.0])
QUICK = {"backend": "interpreted"}


def scaled(x, other=1.0, scale=2.0):
    return other * scale**2 * np.sum(x**2)


class Model:
    def __init__(self, rate=2.0):
        self.rate, self.state = rate, np.ones(3)

    def loss(self, x, weight=1.0):
        return weight * self.rate**2 * np.sum(x**2)

    def step(self, x):
        self.state *= self.rate * x

    __call__ = loss


class Frozen(NamedTuple):
    rate: float

    def loss(this, x):
        return this.rate**2 * np.sum(x**2)


CASES = {
    "default": (scaled, "scale"),
    "position": (scaled, 2),
    "decorated": (np.errstate(all="ignore")(scaled), "scale"),
    "partial": (functools.partial(scaled, scale=4.0, other=0.5), "scale"),
    "method": (Model().loss, "self.rate"),
    "partial of a method": (functools.partial(Model(1.0).loss, weight=2.0), "self.rate"),
    "callable": (Model(), "self.rate"),
    "tuple": (Frozen(2.0).loss, "this.rate"),
}


@pytest.mark.parametrize("name", CASES)
def test_every_operator(name):
    f, wrt = CASES[name]
    options = {"wrt": wrt, **QUICK}
    returned = {"outputs": "return", **options}
    prep = pyad.prepare_gradient(f, X, **options)
    point = pyad.prepare_pullback_same_point(f, X, **returned)
    problem = pyad.objective(f, X, **options)
    slopes = [
        prep.gradient(X),
        prep.gradient(2 * X) / 4,
        pyad.gradient(f, X, **options),
        pyad.pullback(f, X, seed=1.0, **options),
        pyad.pushforward(f, X, tangent=1.0, **returned),
        pyad.prepare_jacobian(f, X, **returned).jacobian(X).item(),
        point.pullback(seed=1.0),
        (pyad.linear_operator(f, X, **returned) @ np.ones(1)).item(),
        problem.fun(3 * problem.x0)[1].item() / 3,
    ]
    assert slopes == [44] * len(slopes) and prep(X) == f(X) and prep.stats.recordings == 1
    for inner in prep.gradient, lambda x: pyad.gradient(f, x, wrt=wrt):
        assert_allclose(pyad.gradient(inner, X, **QUICK), 8 * X)
    pyad.testing.check_pullback(f, X, **returned)
    if name != "decorated":
        prep, point, problem = pickle.loads(pickle.dumps((prep, point, problem)))
        assert prep.gradient(X) == point.pullback(seed=1.0) == problem.fun(problem.x0)[1] == 44


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("framework", ["jax", "torch"])
def test_in_a_framework(framework, name):
    module, (f, wrt) = pytest.importorskip(framework), CASES[name]
    g = getattr(pyad, f"to_{framework}")(f, X, outputs="return", wrt=wrt, **QUICK)
    transforms, array = (
        (module, module.numpy.array) if framework == "jax" else (module.func, module.tensor)
    )
    before, rates = f(X), np.arange(17.0)
    factor = 22 * {"partial": 0.5, "partial of a method": 2}.get(name, 1)
    assert transforms.vmap(transforms.grad(g))(array(rates)).tolist() == list(factor * rates)
    assert transforms.jacfwd(g)(array(3.0)) == 3 * factor and f(X) == before


def test_a_negative_position_counts_the_arguments_that_are_passed():
    dx, dscale = pyad.gradient(scaled, X, wrt=(-1, "scale"), **QUICK)
    assert dx.tolist() == [8, 24, 8] and dscale == 44
    with pytest.raises(pyad.PreparationMismatchError, match=r"1 arguments \(x\).* has 2"):
        pyad.prepare_gradient(scaled, X, wrt="scale", **QUICK).gradient(X, 1.0)


def test_self_as_the_output():
    model = Model()
    prep = pyad.prepare_pullback(model.step, X, outputs="self", wrt=("x", "self.rate"))
    seed = SimpleNamespace(rate=None, state=np.ones(3))
    value, (dx, drate) = prep.value_and_pullback(X, seed=seed)
    assert value is model and model.state.tolist() == [2, 6, 2]
    assert dx.tolist() == [2, 2, 2] and drate == 5


def test_the_values_are_those_of_the_moment():
    model = Model()
    prep = pyad.prepare_gradient(model.loss, X, wrt="self.rate", **QUICK)
    model.rate = 3.0
    assert prep.gradient(X) == 66
    for rate in 1.0, 5.0:
        assert pyad.gradient(Model(rate).loss, X, wrt="self", **QUICK).rate == 22 * rate
        assert pyad.gradient(lambda x, k=rate: k * k * x, 1.0, wrt="k", **QUICK) == 2 * rate


def test_a_default_that_is_replaced():
    def f(x, k=2.0):
        return k * k * x

    prep, slope = pyad.prepare_gradient(f, 1.0, wrt="k", **QUICK), pyad.grad(f, "k", **QUICK)
    outer = pyad.prepare_gradient(lambda x: slope(x), 1.0, **QUICK)
    assert prep.gradient(1.0) == slope(1.0) == outer.gradient(1.0) == 4
    f.__defaults__ = (3.0,)
    assert slope(1.0) == outer.gradient(1.0) == 6
    with pytest.raises(pyad.PreparationMismatchError, match="defaults of `f`"):
        prep.gradient(1.0)


def test_a_parameter_with_no_default_must_be_passed():
    with pytest.raises(ValueError, match="not an argument in this call"):
        pyad.gradient(lambda x, k: x * k, 1.0, wrt="k")


def test_a_default_is_not_assumed_under_a_decorator_that_may_replace_it():
    def scaled(x, scale=2.0):
        return scale**2 * x

    @functools.wraps(scaled)
    def plain(*args, **kwargs):
        return scaled(*args, **kwargs)

    @functools.wraps(scaled)
    def configured(*args, **kwargs):
        return scaled(*args, **{"scale": 5.0, **kwargs})

    @functools.wraps(scaled)
    def with_its_own(x, scale=5.0):
        return scaled(x, scale)

    assert pyad.gradient(plain, 1.0, wrt="scale") == 4
    for f in configured, with_its_own:
        with pytest.raises(ValueError, match="may give it another value"):
            pyad.gradient(f, 1.0, wrt="scale")
        assert pyad.grad(f, wrt="scale")(1.0, scale=5.0) == 10
        assert pyad.gradient(functools.partial(f, scale=5.0), 1.0, wrt="scale") == 10
