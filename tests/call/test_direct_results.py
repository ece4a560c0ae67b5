"""Results that a sweep writes straight to their destination, and those that it must not."""

import re
import signal
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyad
from pyad import debug
from pyad.library.base.derivative_warnings import with_warning

N = 4099
X, SEED, OLD = np.random.default_rng(0).uniform(1, 2, (3, N))


def direct(prep, call, mode=1):
    """How many results `call()` keeps out of the arena, and what it returns."""
    arena = prep._engine.steady[mode].arena
    before, returned = arena.redirections, call()
    return arena.redirections - before, returned


def pull(prep, *args, **keywords):
    return direct(prep, lambda: prep.pullback(*args, **{"seed": SEED, **keywords}))


def unaligned(values):
    array = np.empty(values.nbytes + 1, np.uint8)[1:].view(values.dtype)
    array[:] = values
    return array


def square(y, x):
    y[:] = x * x


@pytest.fixture(scope="module")
def squares():
    return pyad.prepare_pullback(square, OLD.copy(), X)


# Where results go


@pytest.mark.parametrize(("backend", "expected"), [("compiled", 2), ("interpreted", 0)])
def test_output_and_out_are_written_by_the_sweep(backend, expected):
    prep = pyad.prepare_pullback(square, OLD.copy(), X, backend=backend)
    (y, out), (other_y, other_out) = np.zeros((2, 2, N))
    assert pull(prep, y, X, out=out)[0] == expected
    prep.pullback(other_y, 2 * X, seeds=[SEED, SEED], out=[other_out, None])  # through the arena
    assert_array_equal([y, other_y], [X * X, 4 * X * X])
    assert_allclose([out, other_out], [2 * X * SEED, 4 * X * SEED], 1e-15)


def test_each_new_cotangent_is_an_array_of_its_own(squares):
    count, first = pull(squares, OLD.copy(), X)
    second = squares.pullback(OLD.copy(), 2 * X, seed=SEED)
    assert count == 2
    assert_allclose([first, second], [2 * X * SEED, 4 * X * SEED], 1e-15)
    assert_array_equal(squares.cotangents, second)
    assert not np.shares_memory(squares.cotangents, second)


@pytest.mark.parametrize("backend", ["compiled", "interpreted"])
def test_returned_arrays_need_no_copy_even_before_a_check(backend):
    def f(x, k):
        a = x * x
        return {"a": a, "b": x + x[k], "again": a, "copy": a.copy()}

    prep = pyad.preallocate(f, X, np.array(1), backend=backend)
    count, first = direct(prep, lambda: prep(X, np.array(2)), mode=0)
    with pytest.raises(IndexError):
        prep(2 * X, np.array(N))
    prep(3 * X, np.array(2))
    assert count >= 2 and first["a"] is first["again"]
    assert_array_equal([first["a"], first["copy"], first["b"]], [X * X, X * X, X + X[2]])
    assert not np.shares_memory(first["a"], first["copy"])


def test_added_cotangents_keep_what_was_there(squares):
    out, flags = OLD.copy(), (True, False)
    assert pull(squares, OLD.copy(), X, out=out, args_to_zero=flags)[0] == 1
    assert_allclose(out, OLD + 2 * X * SEED, 1e-15)
    squares.cotangents[:] = OLD
    assert_array_equal(pull(squares, OLD.copy(), X, args_to_zero=flags)[1], out)


def test_unaligned_and_strided_destinations_get_a_copy(squares):
    for out in unaligned(OLD), np.zeros(2 * N)[::2], np.zeros(N)[::-1]:
        y = unaligned(OLD)
        assert pull(squares, y, X, out=out)[0] == 0
        assert_allclose([y, out], [X * X, 2 * X * SEED], 1e-15)


def test_numbers_may_lie_among_the_cotangents():
    def scale(y, x, k):
        y[:] = k * x

    prep = pyad.prepare_pullback(scale, OLD.copy(), X, 2.0, wrt=("x", "k"))
    y, out = np.zeros((2, N))
    count, (dx, dk) = pull(prep, y, X, 3.0, out=(out, None))
    assert count == 2 and dx is out and dk == pytest.approx(X @ SEED)
    assert_array_equal([y, out], [3 * X, 3 * SEED])


@pytest.mark.parametrize("trips", [1, 2, 5, 6])
def test_rotating_buffers_end_in_the_destination(trips):
    def smooth(y, x):
        a, b = x.copy(), x * 2
        for _ in range(trips):
            a, b = b + np.roll(a, 1), a
        y[:] = a

    prep = pyad.prepare_pullback(smooth, OLD.copy(), X)
    expected, y, out = np.zeros((3, N))
    smooth(expected, X)
    for _ in range(3):  # the arena's pointers end each call in another order
        y[:] = out[:] = np.nan
        assert pull(prep, y, X, out=out)[0] >= 1
        assert_allclose(y, expected, 1e-14)
        assert out @ X == pytest.approx(SEED @ expected, 1e-12)  # for `smooth` is linear
        assert_array_equal(prep.pullback(y, X, seeds=[SEED, SEED])[1], out)


def test_reverse_sweep_reads_an_output_where_it_lies():
    def grow(y, x):
        y[:] = np.exp(x @ x)

    x, seed = X[:4096].reshape(64, 64) / 20, SEED[:4096].reshape(64, 64)
    y, out = np.zeros((2, 64, 64))
    assert pull(pyad.prepare_pullback(grow, y, x), y, x, seed=seed, out=out)[0] == 2
    assert_allclose(y, np.exp(x @ x), 1e-14)
    assert_allclose(out, (seed * y) @ x.T + x.T @ (seed * y), 1e-13)


def test_same_point_pullbacks_outlive_the_outputs():
    def grow(y, x):
        y[:] = np.exp(x)

    y, out = np.zeros((2, N))
    prep = pyad.prepare_pullback_same_point(grow, y, X)
    for seed in SEED, OLD:
        y[:] = out[:] = np.nan
        prep.pullback(seed=seed, out=out)
        assert_allclose(out, seed * np.exp(X), 1e-14)


# Outputs whose old contents are still needed


def add(y, x):
    y += x


def poke(y, x):
    y[5:9] += x[:4]


def exchange(y, x):
    old = y.copy()
    y[:] = 2 * x
    x[:] = 3 * old


def shift(y, x):
    y[:] = np.roll(y, 1) + x


def normalise(y, x):
    y[:] = y / y[0] + x


def reuse(y, x):
    old = y.copy()
    y[:] = 2 * x
    x[:] = old[::-1] + y.sum()


@pytest.mark.parametrize("f", [add, poke, exchange, shift, normalise, reuse])
def test_arguments_are_updated_in_place_as_by_numpy(f):
    expected, found = np.array([OLD, X]), np.array([OLD, X])
    prep = pyad.preallocate(f, *found)
    f(*expected)
    count, _ = direct(prep, lambda: prep(*found), mode=0)
    assert_allclose(found, expected, 1e-14)
    assert count >= {add: 1, poke: 1, exchange: 2}.get(f, 0)


@pytest.mark.parametrize("threads", [1, 2])
def test_short_rows_are_updated_in_place(threads):
    def step(position, velocity):
        old = position.copy()
        position += velocity * np.array([1.0, 2.0, 3.0])
        velocity -= old

    expected = np.random.default_rng(0).random((2, 50_001, 3))
    found = expected.copy()
    pyad.preallocate(step, *found, threads=threads)(*found)
    step(*expected)
    assert_array_equal(found, expected)


def test_reverse_sweep_reads_the_old_contents_of_an_output():
    def scale(y, x):
        y *= x

    y, out = OLD.copy(), np.zeros(N)
    pull(pyad.prepare_pullback(scale, y, X, wrt="x"), y, X, out=out)
    assert_array_equal([y, out], [OLD * X, OLD * SEED])


@pytest.mark.parametrize("start", [0, 3])
def test_seed_may_overlap_an_output(squares, start):
    memory, out = np.zeros(N + 3), np.zeros(N)
    memory[start : start + N] = SEED
    assert pull(squares, memory[:N], X, seed=memory[start : start + N], out=out)[0] == 1
    assert_allclose([memory[:N], out], [X * X, 2 * X * SEED], 1e-15)


@pytest.mark.parametrize("start", [0, 3])
def test_output_may_overlap_another_argument(start):
    def views(memory):
        return memory[start : start + N], memory[:N]

    expected = np.append(X, [1, 2, 3])
    found = expected.copy()
    prep = pyad.preallocate(square, *views(found))
    square(*views(expected))
    prep(*views(found))
    assert_array_equal(found, expected)


# A call that raises has changed nothing


def assert_unchanged(prep, error, *args):
    y, out = OLD.copy(), OLD.copy()
    with pytest.raises(error):
        prep.pullback(y, *args, seed=SEED, out=out)
    assert_array_equal([y, out], [OLD, OLD])


def test_check_after_the_write():
    def f(y, x):
        y[:] = x * x
        if y.sum() > 10 * N:
            raise ValueError("too large")

    y, out = np.zeros((2, N))
    prep = pyad.prepare_pullback(f, y, X)
    assert_unchanged(prep, ValueError, 10 * X)
    assert pull(prep, y, X, out=out)[0] == 1
    assert_allclose([y, out], [X * X, 2 * X * SEED], 1e-15)


def test_check_before_the_write():
    def f(y, x, k):
        y[:] = x * x[k]

    y, out = np.zeros((2, N))
    prep = pyad.prepare_pullback(f, y, X, np.array(1), wrt="x")
    assert_unchanged(prep, IndexError, X, np.array(N))
    assert pull(prep, y, X, np.array(2), out=out)[0] >= 1
    assert_array_equal(y, X * X[2])


def test_rule_that_raises_in_the_reverse_sweep():
    def double(a):
        return 2 * a

    def pullback(change):
        if failing:
            raise ZeroDivisionError
        return (2 * change,)

    def f(y, x):
        y[:] = double(x) * x

    failing = False
    pyad.rule(double)(lambda config, a: (2 * a, pullback))
    prep = pyad.prepare_pullback(f, OLD.copy(), X)
    failing = True
    assert_unchanged(prep, ZeroDivisionError, X)


def test_warning_that_is_an_error():
    def f(y, x):
        y[:] = with_warning(x, x < 0, "It is negative.", "Make it positive.") ** 3

    prep = pyad.prepare_pullback(f, OLD.copy(), X)
    with warnings.catch_warnings(action="error"):
        assert_unchanged(prep, pyad.DerivativeWarning, -X)


def test_result_that_is_not_finite():
    prep = pyad.prepare_pullback(square, OLD.copy(), X, check_finite=True)
    assert_unchanged(prep, FloatingPointError, 1e200 * X)


def test_tape_that_outgrows_the_limit():
    def f(y, x, steps):
        y[:] = y + x
        s = x[:512].copy()
        while steps > 0:
            s, steps = np.sin(s), steps - 1
        y[:512] += s

    y, expected = OLD.copy(), OLD.copy()
    prep = pyad.prepare_pullback(f, y, X, 1, wrt="x", memory_limit=2**20)
    prep.pullback(y, X, 1000, seed=SEED)  # its first sweep stops, and must not have added `x`
    f(expected, X, 1000)
    assert_allclose(y, expected, 1e-13)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer")
@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_signal_in_a_long_loop_after_the_write():
    def f(y, x):
        y[:] = x * x
        total = x[0]
        for _ in range(10**10):
            total = np.sin(total)
        return pyad.stop_gradient(total)

    def stop(*_):
        raise KeyboardInterrupt

    y, out = OLD.copy(), OLD.copy()
    prep = pyad.prepare_pullback(f, y, X, outputs=("y", "return"))
    previous = signal.signal(signal.SIGVTALRM, stop)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            prep.pullback(y, X, seed=(SEED, None), out=out)
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert_array_equal([y, out], [OLD, OLD])


def test_rows_taken_side_by_side_spend_no_more_fuel_than_was_planned():
    def f(y, totals, x, rows, counts):
        y[:] = x * x
        for count in counts:
            totals[:count] += rows[:count].sum(axis=1)

    # Counted as four rows and up to three more, these trips would empty the tank, and poll.
    rows, counts, tank = np.ones((5, 2000)), np.full(1900, 5), 20_000_000
    args = OLD.copy(), np.zeros(5), X, rows, counts
    prep = pyad.prepare_pullback(f, *args, outputs=("y", "totals"), wrt="x")
    spent = re.findall(r"sub i64 \S+ (\d+)\n.*\n.*icmp slt", debug.llvm_ir(prep))
    assert 0 < len(counts) * sum(map(int, spent)) <= tank


def test_python_that_builds_the_value_runs_before_any_write():
    def f(y, state):
        y[:] = state.x * state.x

    def fail(parts):
        raise KeyboardInterrupt

    y, state = OLD.copy(), SimpleNamespace(x=X)
    prep = pyad.prepare_pullback(f, y, state, wrt="state")
    prep._engine.steady[1].plan.derivatives.join = fail
    with pytest.raises(KeyboardInterrupt):
        prep.pullback(y, state, seed=SEED)
    assert_array_equal(y, OLD)
