"""Effects happen once in each call, never while preparing, and leave their loops staged."""

import contextlib
import copy
import io
import itertools
import logging
import os
import pickle
import random
import threading
import time
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from recording_checks import check, draw, prepare, unrolled_loops
from tqdm import tqdm, trange

import pyad

LOG = logging.getLogger("pyad-tests")


@pytest.fixture(params=["compiled", "interpreted", "dynamic"])
def backend(request):
    return request.param


def pull(prep, *contexts, seed=1):
    y, x = draw(seed)
    return y, prep.pullback(y, x, *contexts, seed=np.ones(5))


def test_print_shows_what_plain_python_shows(backend, capsys):
    def f(y, x):
        start = {"n": 3, "x0": x[0]}
        print("start", start)
        for n in range(4):
            y += x * x
            if y[0] > 0.001:
                print(f"step {n:02d}: {y.sum():.4f} {y[:2]!r}", "%.3f" % y[1], sep=" | ")  # noqa: UP031
            print("{} of {total}".format(n, total=4) + "!", str(n), y, end=";")  # noqa: UP032

    prep = prepare(f, backend=backend)
    assert capsys.readouterr().out == ""
    for seed in (1, 2):
        f(*draw(seed))
        expected = capsys.readouterr().out
        pull(prep, seed=seed)
        assert capsys.readouterr().out == expected
    assert unrolled_loops(prep) == []


def test_logging_and_warnings(backend, caplog):
    def f(y, x):
        log = logging.getLogger("pyad-tests.inner")
        for n in range(3):
            y += x
            LOG.warning("step %d: %.3f", n, y[0])
            if log.isEnabledFor(logging.DEBUG):
                log.debug("detail %d", n)
        warnings.warn("finished", stacklevel=1)

    prep = prepare(f, backend=backend)
    assert not caplog.messages
    with pytest.warns(UserWarning, match="finished"):
        pull(prep)
        x0 = draw(1)[1][0]
        assert caplog.messages == [f"step {n}: {(n + 1) * x0:.3f}" for n in range(3)]
        with caplog.at_level(logging.DEBUG):
            pull(prep)
    assert caplog.messages.count("detail 1") == 1
    assert unrolled_loops(prep) == []


def test_progress_bars(backend):
    def f(y, x, stream):
        for _ in tqdm(range(7), file=stream):
            y += x
        for n, _ in enumerate(trange(3, file=stream, desc="second")):
            y[n] *= x[0]
        with tqdm(total=4, file=stream) as bar:
            for _ in range(4):
                bar.set_postfix(top=y.max())
                bar.update()

    stream = io.StringIO()
    prep = prepare(f, stream, backend=backend)
    assert stream.getvalue() == ""
    y, _ = pull(prep, stream)
    assert all(text in stream.getvalue() for text in ("7/7", "second", "3/3", "4/4", "top="))
    expected, x = draw(1)
    f(expected, x, io.StringIO())
    np.testing.assert_allclose(y, expected)
    assert unrolled_loops(prep) == []


def test_callback_gets_ordinary_values_in_order(backend):
    seen = []

    def f(y, x):
        scale = 2 * x[0]
        for n in range(3):
            y += x * x
            pyad.callback(lambda *values: seen.append((scale, *values)), n, y, {"top": y.max()})

    prep = prepare(f, backend=backend)
    assert seen == []
    x = draw(1)[1]
    np.testing.assert_allclose(pull(prep)[1], 6 * x)
    assert [type(value) for value in seen[0]] == [np.float64, int, np.ndarray, dict]
    for n, (scale, step, y, extra) in enumerate(seen):
        np.testing.assert_allclose(
            [scale, step, *y, extra["top"]], [2 * x[0], n, *(n + 1) * x * x, y.max()]
        )
    assert len(seen) == 3 and unrolled_loops(prep) == []


@pytest.mark.parametrize("target", ["array", "list"])
def test_callback_that_changes_the_functions_own_data_is_refused(target):
    def f(y, x):
        mine = []
        if target == "array":
            pyad.callback(lambda v: v.fill(0), x)
        else:
            pyad.callback(mine.append, 1.0)
        y[:] = x * len(mine)

    with pytest.raises(pyad.UnsupportedError, match="changes a value"):
        pull(prepare(f))


def test_nothing_is_repeated_when_a_guard_fails_halfway(backend, capsys):
    rng, twin = np.random.default_rng(3), np.random.default_rng(3)

    def f(y, x):
        print("before")
        y[:] = x * rng.random()
        y *= {True: 2.0, False: 3.0}[bool(x[0] > 0)]
        print("after")
        y += rng.random(5)

    prep = prepare(f, backend=backend)
    for sign in (1, -1, 1, -1):
        y, x = np.zeros(5), sign * np.ones(5)
        dx = prep.pullback(y, x, seed=np.ones(5))
        factor = twin.random() * (2 if sign > 0 else 3)
        np.testing.assert_allclose([y, dx], [factor * x + twin.random(5), np.full(5, factor)])
        assert capsys.readouterr().out == "before\nafter\n"


def test_effects_before_an_exception_happen_once(backend, capsys):
    def f(y, x):
        for n in range(5):
            print(n)
            if x[n] > 5:
                print("failing")
                raise ValueError(n)
            y += x

    prep, (y, x) = prepare(f, backend=backend), draw(1)
    x[2] = 9
    with pytest.raises(ValueError, match="2"):
        prep.pullback(y, x, seed=x)
    assert capsys.readouterr().out == "0\n1\n2\nfailing\n"


def noisy(y, x, rng):
    noise = np.empty(5)
    for _ in range(20):
        rng.standard_normal(out=noise)
        y += (
            0.1 * x * noise
            + rng.uniform(0, 2) * x[rng.integers(5)]
            + np.random.rand()
            + random.random()
        )
    order = np.arange(5)
    rng.shuffle(order)
    y += x[order]


def test_generators_advance_as_under_plain_python(backend):
    def seeded():
        np.random.seed(1)
        random.seed(2)
        return np.random.default_rng(3)

    rng = seeded()
    prep = prepare(noisy, rng, backend=backend)
    got = [pull(prep, rng)[0] for _ in range(2)]
    twin = seeded()
    for y in got:
        expected, x = draw(1)
        noisy(expected, x, twin)
        np.testing.assert_allclose(y, expected)
    pull(prep, np.random.default_rng(9))
    assert unrolled_loops(prep) == [] and (backend == "dynamic" or prep.stats.recordings == 1)


def test_generator_that_the_function_makes_starts_afresh_in_each_call(backend):
    def f(y, x, seed):
        rng = np.random.default_rng(seed)
        for _ in range(10):
            y += x * rng.normal(size=5)

    prep = prepare(f, 0, backend=backend)
    for seed in (4, 4, 5):
        expected, x = draw(1)
        f(expected, x, seed)
        np.testing.assert_allclose(pull(prep, seed), [expected, expected / x])
    assert unrolled_loops(prep) == []


@pytest.mark.parametrize("order", "CF")
def test_draw_into_an_array_fills_it_as_numpy_does(order):
    def f(y, x):
        rng, noise = np.random.default_rng(0), np.empty((2, 5), order=order)
        rng.standard_normal(out=noise)
        y[:] = x * noise[0]
        rng.permuted(noise, axis=1, out=noise)
        y += x * noise[1]

    check(f, draws=2)


def test_draw_whose_shape_is_differentiated_is_refused():
    rng = np.random.default_rng(0)

    def f(y, x):
        y[:] = rng.standard_t(2 + x)

    with pytest.raises(pyad.UnsupportedError, match="standard_t"):
        prepare(f)


def test_clock_is_read_in_each_call():
    def f(y, x):
        y[:] = x * 0 + time.perf_counter()

    prep, before = prepare(f), time.perf_counter()
    assert before <= pull(prep)[0][0] <= time.perf_counter()
    assert prep.stats.recordings == 1


def test_file_is_written_once_in_each_call_and_not_while_preparing(backend, tmp_path):
    path = tmp_path / "log.txt"

    def f(y, x):
        with open(path, "a") as file:
            for n in range(3):
                y += x
                file.write(f"{n} {y[0]:.3f}\n")

    prep = prepare(f, backend=backend)
    assert not path.exists()
    for _ in range(2):
        np.testing.assert_allclose(pull(prep)[1], 3)
    x0 = draw(1)[1][0]
    assert path.read_text() == 2 * "".join(f"{n} {(n + 1) * x0:.3f}\n" for n in range(3))


def test_outside_iterator_advances_once_in_each_call(backend):
    counter = itertools.count(1)

    def f(y, x):
        y[:] = next(counter) * x

    prep = prepare(f, backend=backend)
    assert [pull(prep)[1][0] for _ in range(3)] == [1, 2, 3]


def test_exception_from_a_callback_arrives_and_undoes_every_write(backend):
    def stop(n):
        if n == 2:
            raise KeyError(n)

    def f(y, x):
        for n in range(4):
            y += x
            pyad.callback(stop, n)

    y, x = draw(1)
    with pytest.raises(KeyError):
        prepare(f, backend=backend).pullback(y, x, seed=x)
    assert not y.any()


def test_callback_sees_objects_as_the_function_has_left_them():
    seen = []

    def f(y, x, state, log):
        for _ in range(2):
            state.u += x
            state.time += 0.5
            pyad.callback(lambda s, to: to.append((s.time, s.u[0])), state, log)

    state = SimpleNamespace(u=np.zeros(5), time=0.0)
    pull(prepare(f, state, seen), state, seen)
    x0 = draw(1)[1][0]
    assert seen == [(0.5, x0), (1.0, 2 * x0)]


def test_object_with_differentiated_data_is_not_given_to_unknown_code():
    def f(y, x, state):
        state.u[:] = x
        y[:] = pickle.loads(pickle.dumps(state)).u

    state = SimpleNamespace(u=np.zeros(5))
    with pytest.raises(pyad.UnsupportedError, match="dumps"):
        prepare(f, state)


def test_contexts_that_change_how_things_are_shown(capsys):
    lock = threading.Lock()

    def f(y, x, stream):
        with lock, contextlib.redirect_stdout(stream), np.printoptions(precision=2):
            y[:] = x * x
            print(y)

    stream, expected = io.StringIO(), io.StringIO()
    prep = prepare(f, stream)
    pull(prep, stream)
    f(*draw(1), expected)
    assert stream.getvalue() == expected.getvalue() and capsys.readouterr().out == ""
    assert prep.stats.recordings == 1 and not lock.locked()


def test_environment_variable_is_guarded(monkeypatch):
    def f(y, x):
        y[:] = float(os.environ.get("PYAD_TEST_GAIN", "2")) * x

    prep = prepare(f)
    assert pull(prep)[1][0] == 2 and prep.stats.recordings == 1
    monkeypatch.setenv("PYAD_TEST_GAIN", "5")
    assert pull(prep)[1][0] == 5


@pytest.mark.parametrize("make", [random.Random, np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize("container", [list, np.array])
def test_shuffle_moves_any_items(make, container, backend):
    def f(y, x):
        rng, items = make(3), container(x**2)
        for _ in range(3):
            rng.shuffle(items)
            y += items[0] * x

    check(f, backend=backend, draws=2)


@pytest.mark.parametrize("use", [copy.deepcopy, lambda rng: rng.bit_generator.state])
def test_state_of_a_generator_that_the_function_makes_is_out_of_reach(use):
    with pytest.raises(pyad.UnsupportedError, match="that the function makes"):
        prepare(lambda y, x: use(np.random.default_rng(0)))
