"""An effect that changes what `f` reads raises, and one that changes anything else does not."""

import ctypes
import os
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pyad

X = np.array([1.0, 2.0])
GAIN = 1.0


@pytest.fixture(params=["compiled", "interpreted", "dynamic"])
def backend(request):
    return request.param


def double_the_global():
    global GAIN
    GAIN *= 2


def cases():
    """A way to read some state, and a way to change it."""
    state = SimpleNamespace(rate=0.5, on=True, items=[1.0], table={"k": 1}, field=np.arange(6.0))
    large, count = np.ones((400, 400))[:, ::2], 0

    def bump():
        nonlocal count
        count += 1

    def swap():
        state.field[:2] = state.field[1::-1].copy()

    return {
        "global": (lambda: GAIN, double_the_global),
        "cell": (lambda: count, bump),
        "attribute": (lambda: state.rate, lambda: setattr(state, "rate", state.rate + 1)),
        "flag that ends as it began": (
            lambda: state.on,
            lambda: setattr(state, "on", not state.on),
        ),
        "length": (lambda: len(state.items), lambda: state.items.append(1.0)),
        "missing key": (lambda: state.table.get("new", 1), lambda: state.table.update(new=2)),
        "array that ends as it began": (lambda: state.field[0], swap),
        "rebound array": (lambda: state.field[0], lambda: setattr(state, "field", np.ones(6))),
        "large array": (lambda: large[-1, -1], lambda: large[-1].fill(7.0)),
        "environment": (
            lambda: len(os.environ.get("PYAD_TEST", "")),
            lambda: os.environ.update(PYAD_TEST="yes"),
        ),
    }


@pytest.mark.parametrize("name", cases())
def test_a_callback_that_changes_what_is_read_raises(name, backend, monkeypatch):
    monkeypatch.setenv("PYAD_TEST", "")
    read, change = cases()[name]

    def f(y, x):
        for _ in range(50):
            y += x * read()
            pyad.callback(change)

    y = np.zeros(2)
    prep = pyad.prepare_pullback(f, y, X, backend=backend)
    with pytest.raises(pyad.UnsupportedError, match=r"was changed by .*test_read_set.py:\d+"):
        prep.pullback(y, X, seed=X)
    assert_array_equal(y, 0)


def test_a_change_before_the_first_read_raises(backend):
    def f(x):
        pyad.callback(double_the_global)
        return np.sum(x) * GAIN

    with pytest.raises(pyad.UnsupportedError, match="`GAIN` was changed by `double_the_global`"):
        pyad.gradient(f, X, backend=backend)


def test_c_code_that_writes_through_a_pointer_raises():
    weights = np.ones(2)
    address = weights.ctypes.data

    def f(x):
        ctypes.memset(address, 0, 8)
        return x @ weights

    with pytest.raises(pyad.UnsupportedError, match="`weights` was changed"):
        pyad.gradient(f, X)


def test_a_reader_that_refills_one_buffer_raises():
    buffer = np.zeros(2)
    frames = (np.add(buffer, 1, out=buffer) for _ in range(9))

    def f(x):
        return x @ next(frames) + x @ next(frames)

    with pytest.raises(pyad.UnsupportedError, match="was changed by `next`"):
        pyad.gradient(f, X)


def test_a_callback_may_change_what_only_it_reads(backend):
    class Model:
        def __init__(self):
            self.rate, self.calls, self.frames = 2.0, 0, np.zeros((40, 2))

        def observe(self, step, u):
            self.calls += 1
            self.frames[step] = u

    model, calls, latest = Model(), 0, np.zeros(2)

    def f(x):
        def note(u):
            nonlocal calls
            calls += 1
            latest[:] = u

        u = np.zeros(2)
        for step in range(40):
            u += model.rate * x
            pyad.callback(model.observe, step, u)
            pyad.callback(note, u)
        return np.sum(u)

    prep = pyad.prepare_gradient(f, X, backend=backend)
    for _ in range(2):
        assert_array_equal(prep.gradient(X), [80, 80])
    assert calls == model.calls == 80
    assert_array_equal([latest, model.frames[-1]], [80 * X] * 2)
