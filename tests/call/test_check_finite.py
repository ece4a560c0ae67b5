"""`check_finite=True` says where a NaN or an infinity began, and changes nothing."""

import inspect
import re
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyad

CHECKED = {"check_finite": True, "backend": "interpreted"}
ONES, HAS_ZERO = np.ones(3), np.array([1.0, 4.0, 0.0])


def place(function, text):
    lines, first = inspect.getsourcelines(function)
    line = first + next(k for k, line in enumerate(lines) if text in line)
    return f'File "{__file__}", line {line}\n'


def message(call, *args, **keywords):
    with pytest.raises(FloatingPointError) as caught:
        call(*args, **keywords)
    return str(caught.value)


def drain(y, x):
    level = x.copy()
    y[:] = 0
    for _ in range(400):
        level -= 1.0
        y += 0.01 * np.sqrt(level) * np.cos(0.001 * y)


def root(y, x):
    y[:] = np.sqrt(x)


def total(x):
    return np.sum(np.sqrt(x))


@pytest.mark.parametrize(
    "options",
    [{"backend": name} for name in ("compiled", "interpreted", "dynamic")]
    + [{"backend": "interpreted", "memory_limit": "100 KiB"}],
    ids=str,
)
def test_line_sweep_iteration_and_index(options):
    y, x, out, seed = np.full(50, 7.0), np.full(50, 900.0), np.full(50, 8.0), np.ones(50)
    prep = pyad.prepare_pullback(drain, y, x, check_finite=True, **options)
    assert ("Checkpoints: none" in prep.explain()) == ("memory_limit" not in options)
    for start, sweep, iteration in ((136.5, "forward", 136), (400.0, "reverse", 399)):
        x[31] = start
        text = message(prep.pullback, y, x, seed=seed, out=out)
        assert (
            f"{sweep} sweep, in iteration {iteration} of the loop (from 0), at index [31]" in text
        )
        assert place(drain, "np.sqrt") in text
        assert (y == 7).all() and (out == 8).all()
    x[31] = 900
    expected = pyad.pullback(drain, y, x, seed=seed, backend="interpreted")
    assert_allclose(prep.pullback(y, x, seed=seed), expected)


def test_iterations_count_the_trips_that_were_not_staged():
    def f(x):
        level, cost = None, 0.0
        for _ in range(50):
            level = x if level is None else level - 1
            for k in range(40):
                cost += np.sum(np.log(level - 0.01 * k))
        return cost

    text = message(pyad.gradient, f, np.array([99.0, 20.255]), **CHECKED)
    assert "iteration 20, 26 of the loops" in text and "index [1]" in text


@pytest.mark.parametrize(
    "call",
    [
        lambda y, x: pyad.pullback(root, y, x, seeds=[ONES * 0, ONES], **CHECKED),
        lambda y, x: pyad.pushforward(root, y, x, tangent=ONES, **CHECKED),
        lambda y, x: pyad.jacobian(root, y, x, **CHECKED),
        lambda y, x: pyad.jacobian(root, y, x, sparse=True, **CHECKED),
        lambda y, x: pyad.gradient(total, x, **CHECKED),
        lambda y, x: pyad.hvp(total, x, tangent=ONES, **CHECKED),
        lambda y, x: pyad.hessian(total, x, **CHECKED),
        lambda y, x: pyad.hessian(total, x, sparse=True, **CHECKED),
        lambda y, x: pyad.prepare_pullback_same_point(root, y, x, **CHECKED).pullback(seed=ONES),
        lambda y, x: pyad.prepare_pullback_same_point(root, y, x - 0.5, **CHECKED),
        lambda y, x: pyad.preallocate(root, y, x, **CHECKED)(y, x - 0.5),
        lambda y, x: pyad.objective(total, x, **CHECKED).fun(x),
    ],
)
def test_every_operator(call):
    y = np.zeros(3)
    text = message(call, y, np.array([1.0, 0.5, 0.0]))
    assert "np.sqrt(x)" in text and re.search(r"sweep, at index \[2\]", text)
    assert not y.any()


def test_effects_happen_once_and_the_search_uses_their_draws():
    rng, seen = np.random.default_rng(3), []

    def f(state):
        pyad.callback(seen.append, 1)
        state.count += 1
        state.u[:] = np.log(state.u * rng.choice([1.0, 1.0, -1.0], 8))

    state = SimpleNamespace(u=np.ones(8), count=0)
    prep = pyad.prepare_pullback(f, state, wrt=0, **CHECKED)
    text = message(prep.pullback, state, seed=None)
    twin = np.random.default_rng(3)
    assert f"sweep, at index [{np.argmin(twin.choice([1.0, 1.0, -1.0], 8))}]" in text
    assert "`state.u`" in text and rng.random() == twin.random()
    assert seen == [1] and state.count == 0 and (state.u == 1).all()


def test_value_that_is_masked_or_overwritten_is_not_blamed():
    def f(y, x):
        y[:] = np.where(x > 0, np.log(x), 0)
        y /= x[0] - 1

    y = np.full(3, np.nan)
    assert_array_equal(pyad.pullback(f, y, 2 * HAS_ZERO, seed=ONES, **CHECKED)[2], 0)
    assert place(f, "y /=") in message(pyad.pullback, f, y, HAS_ZERO, seed=ONES, **CHECKED)


def test_bad_input_and_bad_seed_are_named():
    prep, bad = pyad.prepare_pullback(root, np.zeros(3), ONES, **CHECKED), np.array([1, np.inf, 1])
    assert "`x` holds inf at index [1]" in message(prep.pullback, np.zeros(3), bad, seed=ONES)
    assert "came in with the seed" in message(prep.pullback, np.zeros(3), ONES, seed=bad)


def test_limit_that_is_too_tight_for_the_search_still_raises():
    y, x = np.zeros(1000), -np.ones(1000)
    with pytest.raises(pyad.MemoryLimitError) as caught:
        pyad.prepare_pullback(root, y, x, memory_limit=0, **CHECKED)
    least = int(re.search(r"at least (\d+)", str(caught.value))[1])
    prep = pyad.prepare_pullback(root, y, x, memory_limit=least, **CHECKED)
    assert re.search("(?s)nan at index.*memory_limit", message(prep.pullback, y, x, seed=x))
