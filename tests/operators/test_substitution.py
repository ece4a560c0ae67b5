"""`substitute`, and the refusals that lead to it."""

import cmath
import ctypes
import ctypes.util
import hashlib
import pickle
import types

import numpy as np
import pytest

import pyad

LIBM = ctypes.CDLL(ctypes.util.find_library("m") or "ucrtbase")
compiled_sine = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(("sin", LIBM))
FAST = {"backend": "interpreted"}


def swing(angle):
    return 3 * compiled_sine(angle)


def sine(angle):
    return np.sin(angle)


class Spring:
    def force(self, x):
        return x

    @staticmethod
    def scale(x):
        return x

    @classmethod
    def damped(cls, x):
        return x

    def __call__(self, x):
        return x


def pulled(x):
    spring = Spring()
    return spring.force(x) + spring.scale(x) + spring.damped(x) + spring(x)


def test_twin_is_followed_for_as_long_as_the_block_lasts():
    with pyad.substitute(compiled_sine, np.sin):
        assert pyad.gradient(swing, 0.5) == pytest.approx(3 * np.cos(0.5))
        assert pyad.hvp(swing, 0.5, tangent=1.0) == pytest.approx(-3 * np.sin(0.5))
    with pytest.raises(pyad.UnsupportedError, match=r"(?s)`compiled_sine`.*pyad\.substitute"):
        pyad.gradient(swing, 0.5)


def test_it_takes_effect_at_once_and_a_prep_records_again():
    def law(x):
        return x

    prep = pyad.prepare_gradient(lambda x: law(x), 2.0, **FAST)
    pyad.substitute(law, np.square)
    assert prep.gradient(2.0) == 4
    with pyad.substitute(law, lambda x: 7 * law(x)):
        assert (prep.gradient(2.0), law(2.0)) == (7, 2)
    assert prep.gradient(2.0) == 4


def test_it_comes_before_a_rule_and_leaves_that_in_place():
    def law(x):
        return x

    pyad.rule(law)(lambda config, x: (x, lambda d: (5 * d,)))
    with pyad.substitute(law, np.square):
        assert pyad.gradient(law, 1.0) == 2
    assert pyad.gradient(law, 1.0) == 5


def test_only_the_very_original_is_replaced_and_what_the_twin_reads_is_guarded():
    first, second = (lambda x, k=k: k * x for k in (1.0, 2.0))
    gains = [10.0]
    with pyad.substitute(first, lambda x: gains[0] * x):
        assert [pyad.gradient(g, 1.0) for g in (first, second, first)] == [10, 2, 10]
        gains[0] = 20.0
        assert pyad.gradient(first, 1.0) == 20


def tripled(*args):
    return 3 * args[-1]


@pytest.mark.parametrize("name", ["force", "scale", "damped", "__call__"])
def test_method_of_a_class(name):
    with pyad.substitute(getattr(Spring, name), tripled):
        assert pyad.gradient(pulled, 1.0) == 6
        data = pickle.dumps(pyad.prepare_gradient(pulled, 1.0, **FAST))
    prep = pickle.loads(data)
    try:
        assert prep.gradient(1.0) == 6
    finally:
        forget(getattr(Spring, name))


def forget(original):
    """Loading a pickle has made a substitute that no block ends."""
    pyad.support.rule_table.SUBSTITUTES.discard(original)
    pyad.support.rule_table.EDITION[0] = object()


def test_ufunc_wherever_it_is_called():
    def f(x):
        return np.sum(np.sign(x) + np.apply_along_axis(np.sign, 0, x) + sum(map(np.sign, x)))

    with pyad.substitute(np.sign, np.tanh):
        assert pyad.gradient(f, np.zeros(2)).tolist() == [4, 4]


def test_kernel_from_python_and_from_another_kernel():
    numba = pytest.importorskip("numba")
    inner = numba.njit(lambda x: np.floor(x))
    outer = numba.njit(lambda x: 2 * inner(x))
    with pyad.substitute(inner, lambda x: 3 * x):
        assert pyad.gradient(lambda x: inner(x) + outer(x), 0.5) == 9


def test_module_of_twins():
    twins = types.ModuleType("twins")
    with pytest.raises(ValueError, match="no twin"):
        pyad.substitute(cmath, twins)
    twins.sin, twins.cos, twins.other = np.square, tripled, np.sin
    with pyad.substitute(cmath, twins):
        assert pyad.gradient(lambda x: cmath.sin(x) + cmath.cos(x), 2.0) == 7


def test_error_of_the_twin_is_raised():
    def positive(x):
        if x < 0:
            raise ValueError("negative")
        return x

    with pyad.substitute(compiled_sine, positive), pytest.raises(ValueError, match="negative"):
        pyad.gradient(swing, -1.0)


@pytest.mark.parametrize("pair", [(np.sin, 3), ("sin", np.sin)])
def test_both_must_be_callable(pair):
    with pytest.raises(TypeError, match="two callables"):
        pyad.substitute(*pair)


def test_it_travels_in_a_pickle_only_of_a_prep_that_uses_it():
    with pyad.substitute(compiled_sine, sine):
        data = pickle.dumps(pyad.prepare_gradient(swing, 0.5, **FAST))
        assert b"substitute" not in pickle.dumps(pyad.prepare_gradient(np.square, 0.5, **FAST))
    try:
        assert pickle.loads(data).gradient(0.5) == pytest.approx(3 * np.cos(0.5))
    finally:
        forget(compiled_sine)


def test_twin_that_cannot_be_pickled_must_be_given_again():
    twin = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(("cos", LIBM))
    with pyad.substitute(compiled_sine, twin), pyad.substitute(twin, np.cos):
        data = pickle.dumps(pyad.prepare_gradient(swing, 0.5, **FAST))
        assert pickle.loads(data).gradient(0.5) == pytest.approx(-3 * np.sin(0.5))
    with pytest.raises(pickle.UnpicklingError, match="substitute"):
        pickle.loads(data)


def test_cloudpickled_function_takes_its_substitutes_along():
    cloudpickle = pytest.importorskip("cloudpickle")

    def step(a):
        return np.floor(a)

    with pyad.substitute(step, lambda a: 5 * a):
        data = cloudpickle.dumps(pyad.prepare_gradient(lambda x: step(x), 0.5, **FAST))
    assert pickle.loads(data).gradient(0.5) == 5


def test_cache_that_is_keyed_by_bytes_is_refused_and_can_be_bypassed():
    memo = {}

    def roots(x):
        return np.sum(np.sqrt(x))

    def cached(x):
        key = hashlib.md5(x.tobytes()).digest()
        if key not in memo:
            memo[key] = roots(x)
        return memo[key]

    cached(np.ones(2))
    with pytest.raises(pyad.UnsupportedError, match=r"(?s)tobytes.*cache.*substitute"):
        pyad.gradient(cached, np.ones(2))
    with pyad.substitute(cached, roots):
        assert pyad.gradient(cached, np.ones(2)).tolist() == [0.5, 0.5]


def test_refusal_names_what_the_user_would_import():
    spatial, stats = map(pytest.importorskip, ("scipy.spatial", "scipy.stats"))
    joint = stats.multivariate_normal
    cases = {
        "`scipy.spatial.ConvexHull`": lambda x: spatial.ConvexHull(x).area,
        "`scipy.stats.multivariate_normal.logpdf`": lambda x: joint.logpdf(x[0], spread=x[1]),
    }
    for name, f in cases.items():
        with pytest.raises(pyad.UnsupportedError, match=name):
            pyad.gradient(f, np.eye(3, 2))
