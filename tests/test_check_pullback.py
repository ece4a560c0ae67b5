"""`testing.check_pullback` accepts right derivatives, and finds where wrong ones are wrong."""

from types import SimpleNamespace

import numpy as np
import pytest

import pyad
from pyad.testing import check_pullback as check


def check_pullback(*args, **keywords):
    check(*args, backend="interpreted", **keywords)


def waves(y, x):
    y[:] = np.sin(x) * x[::-1]


@pytest.mark.parametrize(
    "x",
    [
        np.linspace(0, 1, 5),
        np.linspace(0, 1, 5, dtype=np.float32),
        np.linspace(1, 2, 5) * 1e-9,
        np.linspace(1, 2, 5) * 1e3,
        np.linspace(0, 1, 5) * (1 + 2j),
        np.linspace(0, 1, 2000),
    ],
    ids=["float64", "float32", "tiny", "large", "complex", "long"],
)
def test_right_derivative_passes_at_any_scale(x):
    check_pullback(waves, np.empty_like(x), x)


def test_arguments_keep_their_contents_and_their_overlap():
    def f(y, x, solver, rng):
        y[:] = x * x * rng.random()
        y += x * solver.gain
        solver.log.append(1)
        solver.done = True

    memory, solver = np.arange(1.0, 5.0), SimpleNamespace(gain=2.0, log=[])
    check_pullback(f, memory[1:], memory[:-1], solver, np.random.default_rng(0), wrt=(1, 2))
    assert memory.tolist() == [1, 2, 3, 4] and vars(solver) == {"gain": 2, "log": []}


def test_one_array_passed_twice_and_params_pass():
    x = np.arange(1.0, 4.0)
    check_pullback(lambda a, b: a * b * b, x, x, outputs="return", wrt=(0, 1))
    check_pullback(lambda: x * x[0], outputs="return", wrt=pyad.Params([x]))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_one_wrong_element_among_many_is_found(dtype):
    def f(y, model):
        y[:] = model["speed"] ** 2
        y[17, 3] = pyad.stop_gradient(y[17, 3])

    speed = np.linspace(1, 2, 200, dtype=dtype).reshape(20, 10)
    with pytest.raises(AssertionError, match=r"model\['speed'\]\[17, 3\] is -?0, but"):
        check_pullback(f, np.empty_like(speed), {"speed": speed})


def test_small_relative_error_in_a_number_is_found():
    def f(k):
        return k**3 + 1e-4 * pyad.stop_gradient(k)

    with pytest.raises(AssertionError, match="cotangent of k is"):
        check_pullback(f, 1.0, outputs="return")


def test_value_that_differs_from_numpys_is_found():
    rng = np.random.default_rng(0)

    def f(y, x):
        y[:] = x
        y[1] += rng.random()

    with pytest.raises(AssertionError, match=r"value of y\[1\]"):
        check_pullback(f, np.empty(3), np.ones(3))
