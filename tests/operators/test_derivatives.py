"""Gradients, same-point pullbacks, forward mode, Jacobians and Hessians, under every backend."""

import copy
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyad
from pyad.call.run import engine_cache

every_backend = pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])


def vector(*values):
    return np.array(values, float)


def halve_and_square(y, x, k):
    """y = k (x / 2**n)**2, for the least n that brings x[0] below 1."""
    while x[0] >= 1:
        x *= 0.5
    y[:] = k * x
    y *= x


def total(x, k):
    y = np.empty_like(x)
    halve_and_square(y, x, k)
    return y[0] * y[1]


# Gradients


@every_backend
def test_aux_comes_back_as_plain_values_and_adds_no_derivative(backend):
    def f(x):
        return np.sum(x * x), {"cubes": x**3, "label": "a"}

    prep = pyad.prepare_gradient(f, np.ones(2), has_aux=True, backend=backend)
    (value, aux), gradient = prep.value_and_gradient(vector(1, 2))
    assert value == 5 and aux["label"] == "a" and type(aux["cubes"]) is np.ndarray
    assert_array_equal([aux["cubes"], gradient], [[1, 8], [2, 4]])


@pytest.mark.parametrize(
    ("f", "has_aux", "text"),
    [
        (lambda x: x, False, "shape"),
        (lambda x: None, False, "pullback"),
        (lambda x: (x[0], x), False, "has_aux"),
        (lambda x: x[0], True, "pair"),
        (lambda x: 1j * x[0], False, "real"),
    ],
)
def test_gradient_needs_a_real_scalar(f, has_aux, text):
    with pytest.raises(pyad.NotDifferentiableError, match=text):
        pyad.prepare_gradient(f, np.ones(2), has_aux=has_aux)


def test_branch_that_returns_the_int_zero_has_zero_derivatives():
    def hinge(t):
        return 0 if t < 0 else t * t

    assert [pyad.gradient(hinge, t) for t in (-1.0, 2.0, -3.0)] == [0, 4, 0]
    assert pyad.gradient(lambda t: 0, 1.0) == pyad.hvp(lambda t: 0, 1.0, tangent=1.0) == 0


def test_float32_gradient_keeps_its_width():
    x = np.array([1, 2], np.float32)
    value, gradient = pyad.value_and_gradient(lambda x: x @ x, x)
    assert (type(value), gradient.dtype) == (np.float32, np.float32)
    assert gradient.tolist() == [2, 4]


def test_one_shot_forms_reuse_their_recordings_and_follow_new_shapes():
    class Model:
        def loss(self, x):
            return np.sum(x**3)

    model = Model()
    for n in (2, 3, 2, 3):
        assert_array_equal(pyad.gradient(model.loss, np.full(n, 2.0)), np.full(n, 12))
    assert list(engine_cache._engines.values())[-1].variant_cache.recordings == 2


def test_one_shot_pullback_adds_only_to_a_given_out():
    x, out = vector(1, 2), np.ones(2)
    keywords = {"outputs": "return", "seed": np.ones(2), "args_to_zero": [False]}
    assert pyad.pullback(np.square, x, out=out, **keywords).tolist() == [3, 5]
    with pytest.raises(TypeError, match="out"):
        pyad.pullback(np.square, x, **keywords)


def test_stop_gradient_reaches_into_containers_and_gives_a_value_that_later_writes_miss():
    def f(x):
        frozen, first = pyad.stop_gradient((x, x[0]))
        x *= 2
        return first * (x @ frozen)

    assert pyad.gradient(f, vector(3, 4)).tolist() == [18, 24]


# Params


@every_backend
def test_params_are_found_through_views_and_arguments(backend):
    w = vector(1, 2, 3)
    head = w[:2]

    def loss(other):
        return head @ head + w[2] * other[0]

    prep = pyad.prepare_gradient(loss, np.ones(3), wrt=pyad.Params([w, w]), backend=backend)
    assert prep.gradient(np.ones(3))[w].tolist() == [2, 4, 1]
    assert prep.gradient(w[::1])[w].tolist() == [5, 4, 1]
    assert prep.gradient(w)[w].tolist() == [5, 4, 1]
    assert prep.gradient(w.copy())[w].tolist() == [2, 4, 1]


def test_gradient_into_grads_allocates_no_arrays():
    w, b = np.ones((100, 100)), np.ones(100)
    prep = pyad.prepare_gradient(
        lambda x: np.sum(np.tanh(x @ w + b)), b / 100, wrt=pyad.Params([w, b])
    )
    x = b / 100
    grads = prep.gradient(x)
    tracemalloc.start()
    try:
        assert prep.gradient(x, out=grads) is grads
        assert tracemalloc.get_traced_memory()[1] < b.nbytes
    finally:
        tracemalloc.stop()
    assert_allclose(grads[b], 1 - np.tanh(2.0) ** 2)


def test_params_and_grads_reject_what_they_cannot_hold():
    w = np.ones(2)
    with pytest.raises(pyad.NotDifferentiableError, match="entry 1"):
        pyad.Params([w, 1.0])
    with pytest.raises(TypeError, match="list"):
        pyad.Params(w)
    with pytest.raises(KeyError, match="identity"):
        pyad.gradient(lambda: w @ w, wrt=pyad.Params([w]))[w.copy()]


# Same-point pullbacks


@every_backend
def test_same_point_keeps_strided_inputs_contexts_and_captured_arrays(backend):
    gain = vector(2, 3)

    def f(state, x, k):
        state.u = gain * x**2 * k
        state.v += x
        state.steps += 1

    state, x = SimpleNamespace(u=np.zeros(2), v=np.ones(2), steps=0), vector(5, 0, 4)[::-2]
    prep = pyad.prepare_pullback_same_point(f, state, x, 0.5, wrt=(1, 2), backend=backend)
    assert state.steps == 0 and not state.u.any() and state.v.tolist() == [1, 1]
    gain[:], x[:] = np.nan, np.nan
    for point in (prep, copy.copy(prep)):
        dx, dk = point.pullback(seed=SimpleNamespace(u=vector(1, 10), v=None), out=(x, None))
        assert dx is x and x.tolist() == [8, 150] and dk == 782
    assert prep.value.steps == 1
    assert_array_equal([prep.value.u, prep.value.v], [[16, 37.5], [5, 6]])


def test_same_point_runs_effects_once():
    calls = []

    def f(x):
        pyad.callback(calls.append, x[0])
        return x * x

    prep = pyad.prepare_pullback_same_point(f, vector(1, 2), outputs="return")
    assert_array_equal(prep.pullback(seeds=np.eye(2)), [[2, 0], [0, 4]])
    assert calls == [1]


# Forward mode and matrices


@every_backend
def test_pushforward_through_a_while_loop_and_a_destroyed_input(backend):
    y, x = np.zeros(2), vector(2, 4)
    prep = pyad.prepare_pushforward(halve_and_square, y, x / 8, 3.0, wrt=(1, 2), backend=backend)
    assert prep.pushforward(y, x, 3.0, tangent=(vector(1, 10), None)).tolist() == [0.75, 15]
    assert prep.pushforward(y, x, 3.0, tangent=(None, 2.0)).tolist() == [0.5, 2]
    assert y.tolist() == [0.75, 3] and x.tolist() == [2, 4]
    with pytest.raises(pyad.PreparationMismatchError, match=r"tangent\[0\]"):
        prep.pushforward(y, x, 3.0, tangent=(np.ones(3), None))


@every_backend
@pytest.mark.parametrize("copies", [1, 3], ids=["wide", "tall"])
def test_jacobian_joins_several_outputs_and_inputs_by_either_mode(backend, copies):
    def f(y, x, k):
        halve_and_square(y, x, k)
        return [y[0]] * (copies - 1)

    y, x = np.zeros(2), vector(2, 4)
    prep = pyad.prepare_jacobian(f, y, x, 3.0, outputs=(0, "return"), wrt=(1, 2), backend=backend)
    rows = [[0.75, 0, 0.25], [0, 1.5, 1]]
    assert_array_equal(prep.jacobian(y, x, 3.0), rows + rows[:1] * (copies - 1))
    assert ("Reverse kernels" in prep.explain()) == (copies == 1)
    assert y.tolist() == [0.75, 3] and x.tolist() == [2, 4]


def test_all_columns_of_a_jacobian_use_one_random_draw():
    rng, twin = np.random.default_rng(0), np.random.default_rng(0)
    value, jacobian = pyad.prepare_jacobian(
        lambda x: rng.random(3) * x.sum(), np.ones(2), outputs="return"
    ).value_and_jacobian(vector(0.25, 0.75))
    assert_array_equal([value, *jacobian.T], [twin.random(3)] * 3)
    assert rng.random() == twin.random()


def test_bad_out_for_a_jacobian_raises_and_writes_nothing():
    def f(y, x):
        y[:] = x[0]

    y, x = np.zeros(4), np.ones((4, 4))
    with pytest.raises(pyad.PreparationMismatchError, match="out"):
        pyad.jacobian(f, y, x, out=np.empty((16, 4)))
    memory = np.ones((4, 16))
    with pytest.raises(pyad.MutationError, match="out"):
        pyad.jacobian(f, y, memory[:, :4], out=memory)
    assert not y.any()


def test_jacobian_with_no_rows_or_no_columns():
    assert pyad.jacobian(lambda x: x[:0], np.ones(2), outputs="return").shape == (0, 2)
    assert pyad.jacobian(lambda x: np.ones(2) + x.sum(), np.ones(0), outputs="return").shape == (
        2,
        0,
    )


@every_backend
def test_second_derivatives_through_a_while_loop(backend):
    x, hessian = vector(2, 4), np.array([[32, 32, 256], [32, 8, 128], [256, 128, 128]]) / 256
    hessian *= [[1, 1, 0.5], [1, 1, 0.5], [0.5, 0.5, 1]]  # of (k x0 x1)**2 / 256, at k = 1
    prep = pyad.prepare_hessian(total, x, 1.0, wrt=(0, 1), backend=backend)
    assert_allclose(prep.hessian(x, 1.0), hessian)
    dx, dk = pyad.hvp(total, x, 1.0, wrt=(0, 1), tangent=(vector(1, 10), 100.0), backend=backend)
    assert_allclose([*dx, dk], hessian @ [1, 10, 100])


def test_second_derivative_survives_a_first_derivative_of_zero():
    assert_allclose(pyad.hessian(lambda x: np.sum(np.sin(x) ** 2), np.zeros(2)), 2 * np.eye(2))


def test_complex_jacobian_is_refused():
    with pytest.raises(pyad.UnsupportedError, match="real"):
        pyad.jacobian(np.square, np.ones(2, complex), outputs="return")
