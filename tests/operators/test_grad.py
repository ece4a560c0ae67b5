"""`grad` and `value_and_grad`."""

import copy
import functools
import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyad

X = np.array([1.0, 2.0, 3.0])
QUICK = {"backend": "interpreted"}


def energy(x, stiffness=2.0, *, threads=1.0):
    """A keyword of `f` may have the name of one of pyad's options."""
    return threads * stiffness * np.sum(x**2)


@pyad.grad(wrt="x", **QUICK)
def cubic_slope(x):
    return x**3


class Spring:
    def __init__(self, rate):
        self.rate = rate

    def energy(self, x):
        return self.rate * np.sum(x**2)

    force = pyad.grad(energy, wrt="x", **QUICK)


@pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])
def test_it_has_the_signature_of_f(backend):
    slope = pyad.grad(energy, backend=backend)
    for _ in range(3):
        assert_allclose(slope(X), 4 * X)
        assert_allclose(slope(X[:2], threads=5.0, stiffness=1.0), 10 * X[:2])
        assert_allclose(slope(stiffness=3.0, x=X), 6 * X)
    assert inspect.signature(slope) == inspect.signature(energy)
    assert (slope.__name__, slope.__doc__) == ("energy", energy.__doc__)
    assert f": {backend}" in slope.explain()


def test_wrt_a_parameter_however_it_is_passed():
    for wrt in "stiffness", 1:
        both = pyad.value_and_grad(energy, wrt, **QUICK)
        assert both(X) == (28, 14) and both(X, 3.0) == both(X, stiffness=3.0) == (42, 14)
    assert pyad.value_and_grad(energy, wrt="threads", **QUICK)(X) == (28, 28)
    extra = pyad.grad(lambda x, **more: x * more["a"]["b"], wrt=("a.b", 0), **QUICK)
    assert extra(2.0, a={"b": 3.0}) == (2, 3)


def test_a_call_that_f_would_refuse_raises_its_error():
    with pytest.raises(TypeError, match="unexpected keyword argument 'backend'"):
        pyad.grad(energy)(X, backend="interpreted")
    with pytest.raises(ValueError, match="Did you mean `stiffness`"):
        pyad.grad(energy, wrt="stifness")(X)
    with pytest.raises(TypeError, match="must be a function"):
        pyad.grad(X)


def test_has_aux():
    def f(x):
        return x**2, {"twice": 2 * x}

    assert pyad.grad(f, has_aux=True, **QUICK)(3.0) == (6, {"twice": 6})
    assert pyad.value_and_grad(f, has_aux=True, **QUICK)(3.0) == ((9, {"twice": 6}), 6)


def test_results_are_fresh_and_arguments_unchanged():
    def f(x):
        x *= x
        return x.sum()

    slope, x = pyad.grad(f, **QUICK), X.copy()
    results = [slope(x), slope(x + 1), slope(x + 2)]
    assert_allclose([x, *results], [X, 2 * X, 2 * X + 2, 2 * X + 4])


def test_it_prepares_once_for_each_shape_even_if_it_is_made_anew():
    for k in 1.0, 2.0, 3.0:
        weights = k * X
        slope = pyad.grad(lambda x, w=weights: np.sum(x) * w[0], **QUICK)
        assert slope(X).tolist() == [k] * 3 and slope(X[:2]).tolist() == [k] * 2
    assert slope.stats.recordings == 2


def test_many_functions_of_one_definition_keep_their_own_recordings():
    def make(name):
        return pyad.grad(lambda x: x * len(name), **QUICK)

    slopes = [make("a" * k) for k in range(10)]
    counts = []
    for _ in range(3):
        assert [slope(1.0) for slope in slopes] == list(range(10))
        counts.append(sum(slope.stats.recordings for slope in slopes))
    assert counts[1] == counts[2]


def test_strict_holds_the_first_shape():
    slope = pyad.grad(energy, strict=True, **QUICK)
    slope(X)
    with pytest.raises(pyad.PreparationMismatchError):
        slope(X[:2])


def test_it_is_a_decorator_that_nests():
    @pyad.grad
    def slope(x):
        return x**4

    assert (slope(2.0), pyad.grad(slope)(2.0)) == (32, 48)
    assert pyad.grad(pyad.grad(slope), **QUICK)(x=2.0) == 48
    mixed = pyad.grad(pyad.grad(lambda x, k=3.0: k**2 * x**2), wrt="k", **QUICK)
    assert mixed(2.0) == 24


def test_it_is_made_and_called_in_a_loop_that_stays_a_loop():
    def descend(x, k):
        @pyad.grad(wrt="x")
        def slope(x):
            return k * x**2

        for _ in range(50):
            x = x - 0.005 * slope(x=x) - 0.005 * pyad.grad(energy)(x, stiffness=k)
        return x

    outer = pyad.grad(descend, wrt="k", **QUICK)
    assert outer(1.0, 2.0) == pytest.approx(-(0.96**49))
    assert "Unrolled loops: none" in outer.explain()


def test_methods_see_their_object_as_it_is_now():
    spring = Spring(0.5)
    bound, of_rate = pyad.grad(spring.energy, **QUICK), pyad.grad(spring.energy, "self.rate")
    prep = pyad.prepare_gradient(spring.energy, X, **QUICK)

    def total(x):
        return np.sum(bound(x) + spring.force(x)) + of_rate(x)

    outers = [
        pyad.grad(f, **QUICK)
        for f in (total, lambda x: np.sum(bound(x)), lambda x: np.sum(prep.gradient(x)))
    ]
    for spring.rate in 0.5, 2.0, 3.0:
        assert_allclose([bound(X), spring.force(X)], [2 * spring.rate * X] * 2)
        assert_allclose(outers[0](X), 4 * spring.rate + 2 * X)
        assert_allclose([outers[1](X), outers[2](X)], 2 * spring.rate)
    assert_allclose(Spring(7.0).force(X), 14 * X)


def test_it_pickles_and_copies():
    assert pickle.loads(pickle.dumps(cubic_slope)) is cubic_slope
    both = pyad.value_and_grad(functools.partial(energy, threads=2.0), "stiffness", **QUICK)
    for _ in range(2):
        for twin in pickle.loads(pickle.dumps(both)), copy.copy(both), copy.deepcopy(both):
            assert twin(X) == both(X) == (56, 28)
    assert pickle.loads(pickle.dumps(pyad.grad(cubic_slope, **QUICK)))(2.0) == 12
    with pytest.raises(pickle.PicklingError, match="Params"):
        pickle.dumps(pyad.grad(energy, pyad.Params([X])))


def test_a_decorated_function_of_a_script_goes_by_value_with_its_source():
    pytest.importorskip("cloudpickle")
    script = """
import sys, cloudpickle, pyad
@pyad.grad(backend="interpreted")
def slope(x):
    for _ in range(100):
        x = 1.01 * x
    return x
sys.stdout.buffer.write(cloudpickle.dumps(slope))
"""
    slope = pickle.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert slope(1.0) == pytest.approx(1.01**100) and "Unrolled loops: none" in slope.explain()
