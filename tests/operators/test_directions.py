"""Several seeds or tangents in one sweep, and the matrices that are built from them."""

import collections
import tracemalloc

import numpy as np
import pytest
import random_directions
from numpy.testing import assert_allclose, assert_array_equal

import pyad
from pyad import jit
from pyad.call.plan import batching

RNG = np.random.default_rng(0)
BACKENDS = ["compiled", "interpreted", "dynamic"]
QUICK = {"outputs": "return", "backend": "interpreted"}


@pytest.fixture
def always_batched(monkeypatch):
    monkeypatch.setattr(batching, "LEAST_GAIN", 0)


def bend(y, x):
    y[:] = np.sin(x) * np.roll(x, 1)


def jacobian_of_bend(x):
    return np.diag(np.cos(x) * np.roll(x, 1)) + np.sin(x)[:, None] * np.roll(np.eye(len(x)), 1, 0)


def powers(x, steps=200):
    """`x**(steps + 1)`, by scalar code."""
    a, b = x[0], x[1]
    for _ in range(steps):
        a, b = a * x[0], b * x[1]
    return np.array([a, b])


def slopes_of_powers(x, steps=200):
    return (steps + 1) * x**steps


@pytest.mark.parametrize("backend", BACKENDS)
def test_any_count_of_tangents_or_seeds(backend, always_batched):
    y, x = np.empty(5), RNG.random(5)
    forward = pyad.prepare_pushforward(bend, y, x, backend=backend)
    reverse = pyad.prepare_pullback(bend, y, x, backend=backend)
    for count in (0, 1, 2, 8, 11, 16, 17, 35):
        x, rows = RNG.random(5), RNG.random((count, 5))
        value, found = forward.value_and_pushforward(y, x, tangents=rows)
        assert value is y and type(found) is tuple
        assert_allclose(y, np.sin(x) * np.roll(x, 1))
        assert_allclose(np.reshape(found, (-1, 5)), rows @ jacobian_of_bend(x).T)
        found = reverse.pullback(y, x, seeds=rows)
        assert_allclose(np.reshape(found, (-1, 5)), rows @ jacobian_of_bend(x))
    assert ("16 at a time" in reverse.explain()) == (backend != "dynamic")


def test_one_shot_and_nested_tangents():
    x = np.array([1.0, 2.0])
    value, found = pyad.value_and_pushforward(np.square, x, tangents=np.eye(2))
    assert_array_equal([value, *found], [[1, 4], [2, 0], [0, 4]])

    def trace(x):
        first, second = pyad.pushforward(lambda x: x**3, x, tangents=[x, None])
        return np.sum(first + second)

    assert_allclose(pyad.gradient(trace, x), 9 * x**2)
    for keywords in ({}, {"tangent": x, "tangents": [x]}):
        with pytest.raises(TypeError, match="either `tangent`, or `tangents`"):
            pyad.pushforward(np.square, x, **keywords)
    with pytest.raises(pyad.PreparationMismatchError, match="each of the 2 tangents"):
        pyad.pushforward(np.square, x, tangents=[x, x], out=[x.copy()])


def test_structures_widths_and_outs(always_batched):
    def f(z, a, k, nothing):
        return k * z, a * a, nothing

    z, a, nothing = np.array([1 + 2j, 3j]), np.array([[1, 2], [3, 4]], np.float32), np.empty(0)
    prep = pyad.prepare_pullback(f, z, a, 2.0, nothing, wrt=(0, 1, 2, 3), **QUICK)
    seeds = [(n * z[::-1], None if n == 3 else (n * a).T, None) for n in range(20)]
    columns, total = np.zeros((2, 20), complex), np.ones((2, 2), np.float32)
    outs = [(columns[:, n], total, None, None) for n in range(20)]
    found = prep.pullback(
        z, a, 2.0, nothing, seeds=seeds, out=outs, args_to_zero=(True, False, True, True)
    )
    assert "16 at a time" in prep.explain()
    assert_array_equal(columns, np.outer(2 * z[::-1], range(20)))
    assert_array_equal(total, 1 + 187 * 2 * a * a.T)
    assert [cotangent[2] for cotangent in found] == [12.0 * n for n in range(20)]
    assert prep.cotangents[2] == 12 * 19


def test_one_lane_spoils_no_other(always_batched):
    x, tangents = np.array([0.0, 4.0]), [np.array([0, 1.0]), np.array([1.0, np.nan]), None]
    found = pyad.prepare_pushforward(np.sqrt, x, outputs="return").pushforward(x, tangents=tangents)
    assert_array_equal(found, [[0, 0.25], [np.inf, np.nan], [0, 0]])


def test_a_new_count_compiles_nothing_and_a_steady_call_allocates_no_array(monkeypatch):
    def scaled(y, x):
        y[:] = np.repeat(powers(x), 500)

    y, x = np.empty(1000), np.array([1.0, 0.99])
    prep, tangents, out = pyad.prepare_pushforward(scaled, y, x), [x] * 40, np.empty((40, 1000))
    monkeypatch.setattr(batching, "LEAST_GAIN", 0)
    for count in (2, 40):
        prep.pushforward(y, x, tangents=tangents[:count])
    monkeypatch.setattr(jit, "plan_for", None)
    for count in range(41):
        prep.pushforward(y, x, tangents=tangents[:count], out=out[:count])
    outs = list(out)
    tracemalloc.start()
    try:
        prep.pushforward(y, x, tangents=tangents, out=outs)
        assert tracemalloc.get_traced_memory()[1] < y.nbytes / 2
    finally:
        tracemalloc.stop()
    assert_allclose(out[:, ::500], [slopes_of_powers(x) * x] * 40)


def test_a_failure_writes_nothing(always_batched):
    def checked(y, x):
        if x[0] < 0:
            raise ArithmeticError("negative")
        bend(y, x)

    y, x, out = np.zeros(3), np.ones(3), np.zeros((3, 3))
    prep = pyad.prepare_pushforward(checked, y, x, backend="interpreted")
    prep.pushforward(y.copy(), x, tangents=np.eye(3))
    with pytest.raises(ArithmeticError, match="negative"):
        prep.pushforward(y, -x, tangents=np.eye(3), out=out)
    assert not (y.any() or out.any())


def test_scalar_code_is_batched_and_a_large_stencil_is_not():
    x = np.array([1.0, 0.99])
    prep = pyad.prepare_pullback(powers, x, **QUICK)
    assert "Directions" not in prep.explain()
    assert_allclose(prep.pullback(x, seeds=[x] * 12), [slopes_of_powers(x) * x] * 12)
    assert "Directions run 16 at a time" in prep.explain()
    y, x = np.ones((2, 50_000))
    prep = pyad.prepare_pullback(lambda y, x: np.add(x, np.roll(x, 1), y), y, x)
    assert_array_equal(prep.pullback(y, x, seeds=[x] * 8), np.full((8, 50_000), 2))
    assert "one at a time, because a batch of them would be no faster" in prep.explain()


def test_rules_in_python_and_effects_run_as_often_as_ever(always_batched):
    seen = []

    def double(x):
        return 2 * x

    @pyad.rule(double)
    def _(config, x):
        return 2 * x, lambda seed: (seen.append(1) or 2 * seed,)

    x = np.ones(2)
    prep = pyad.prepare_pullback(lambda x: double(x), x, **QUICK)
    seen.clear()
    assert_array_equal(prep.pullback(x, seeds=[x] * 3), [2 * x] * 3)
    assert len(seen) == 3 and "runs in Python for each" in prep.explain()

    prep = pyad.prepare_jacobian(lambda x: pyad.callback(seen.append, 1) or x * x, x, **QUICK)
    assert_array_equal(prep.jacobian(x), 2 * np.eye(2))
    assert len(seen) == 4 and "because the function has effects" in prep.explain()


@pytest.mark.parametrize(
    ("limit", "way"), [(10**7, "16 at"), (700_000, "4 at"), (200_000, "one at")]
)
def test_a_batch_narrows_to_fit(limit, way, always_batched):
    y, x = RNG.random((2, 5000))
    prep = pyad.prepare_pushforward(bend, y, x, memory_limit=limit, backend="interpreted")
    found = prep.pushforward(y, x, tangents=[x] * 9)
    assert_allclose(found, [(np.cos(x) * x + np.sin(x)) * np.roll(x, 1)] * 9)
    assert f"Directions run {way}" in prep.explain()


def test_batches_share_checkpoints_and_outgrow_their_tapes():
    def until(x):
        a, count = x[0], 0
        while count < x[2]:
            a, count = a * x[1], count + 1
        return a * a

    x, n = np.array([2.0, 1.0, 5000.0]), 5000
    options = {"memory_limit": 30_000, "backend": "interpreted"}
    prep = pyad.prepare_hessian(until, x, **options)
    expected = [[2, 8 * n, 0], [8 * n, 8 * n * (2 * n - 1), 0], [0, 0, 0]]
    assert_allclose(prep.hessian(x), expected)
    assert "8 at a time" in prep.explain() and " trips" in prep.explain()
    prep = pyad.prepare_pullback(until, x, outputs="return", **options)
    assert_allclose(prep.pullback(x, seeds=range(9)), np.outer(range(9), [4, 8 * n, 0]))
    assert "16 at a time" in prep.explain()


def test_seeds_at_the_same_point_and_an_operators_matrix_products(always_batched):
    y, x, rows = np.empty(5), RNG.random(5), RNG.random((19, 5))
    point = pyad.prepare_pullback_same_point(bend, y, x, backend="interpreted")
    operator, expected = pyad.linear_operator(bend, y, x), jacobian_of_bend(x)
    x[:] = 0
    for _ in range(2):
        assert_allclose(point.pullback(seeds=rows), rows @ expected)
        assert_allclose(point.pullback(seed=rows[0]), rows[0] @ expected)
        assert_allclose(operator @ rows.T, expected @ rows.T)
        assert_allclose(1j * rows @ operator, 1j * rows @ expected)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_sparse_jacobian_with_a_dense_row_goes_by_rows(backend):
    def f(x):
        return np.append(x * x, x @ x if x[0] > 0 else x[1])

    x = np.arange(1.0, 301.0)
    prep = pyad.prepare_jacobian(f, x, outputs="return", sparse=True, backend=backend)
    out = None
    for sign in (1, 1, -1, -1, 1):
        out = prep.jacobian(sign * x, out=out)
        last = 2 * x if sign > 0 else np.eye(300)[1]
        assert_array_equal(out.toarray(), np.vstack([np.diag(2 * sign * x), last]))
        if backend != "dynamic":
            assert ("Reverse kernels" in prep.explain()) == (sign > 0)


def test_a_dense_row_goes_by_columns_if_there_is_no_pullback():
    def total(x):
        return x.sum()

    @pyad.forward_rule(total)
    def _(config, args, tangents):
        return float(sum(args[0].tolist())), float(sum(tangents[0].tolist()))

    x = np.arange(20.0)
    prep = pyad.prepare_jacobian(lambda x: np.append(x, total(x)), x, sparse=True, **QUICK)
    for _ in range(2):
        assert_array_equal(prep.jacobian(x).toarray(), np.vstack([np.eye(20), np.ones(20)]))


def test_random_programs():
    ways = collections.Counter(map(random_directions.check, range(20)))
    assert ways["together"] >= 10


@pytest.mark.parametrize("seed", [100, 101])
def test_random_programs_in_machine_code(seed):
    assert random_directions.check(seed, "compiled") == "together"
