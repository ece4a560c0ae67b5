"""`out` and `args_to_zero`, variants, memory, threads and copies."""

import copy
import functools
import gc
import re
import threading
import tracemalloc
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyad
from pyad.call.plan.variant_cache import MAX_VARIANTS

prepare = functools.partial(pyad.prepare_pullback, backend="interpreted")


def arrays():
    return np.zeros(3), np.array([1.0, 2.0, 3.0]), np.array([1.0, 10.0, 100.0])


def square(y, x):
    y[:] = x * x


def scale(y, x, k):
    y[:] = k * x


def by_name(y, x, name):
    y[:] = len(name) * x


# out and args_to_zero


def test_out_keeps_its_containers_and_fills_in_the_rest():
    def f(y, p, k):
        y[:] = k * p["a"] * p["b"]

    y, x, dy = arrays()
    args = y, {"a": x, "b": x + 1}, 2.0
    prep = prepare(f, *args, wrt=(1, 2))
    out = {"a": np.empty(3), "b": np.empty(3)}
    dp, dk = prep.pullback(*args, seed=dy, out=(out, None))
    assert dp is out and dk == 1262
    dp, _ = prep.pullback(*args, seed=dy, out=({"a": out["a"], "b": None}, None))
    assert dp["a"] is out["a"] and not np.shares_memory(dp["b"], prep.cotangents[0]["b"])
    assert_array_equal([dp["a"], dp["b"]], [[4, 60, 800], [2, 40, 600]])


def test_cotangent_of_a_float_accumulates_in_its_buffer_or_onto_a_given_number():
    y, x, dy = arrays()
    prep = prepare(scale, y, x, 2.0, wrt=(1, 2))
    call = functools.partial(prep.pullback, y, x, 2.0, seed=dy, args_to_zero=(True, True, False))
    assert [call()[1], call()[1], call(out=(None, 0.5))[1]] == [321, 642, 321.5]
    assert_array_equal(prep.cotangents[0], 2 * dy)


def test_old_contents_of_an_accumulated_state_do_not_leak_into_another_cotangent():
    def step(u, k):
        u *= k

    _, u, du = arrays()
    out = np.full(3, 0.5), np.empty(3)
    prep = prepare(step, u, u + 1, wrt=(0, 1))
    prep.pullback(u, u + 1, seed=du, out=out, args_to_zero=(False, True))
    assert_array_equal(out, [[2.5, 30.5, 400.5], [1, 20, 300]])


def test_several_seeds_may_add_into_one_array_but_not_overwrite_it():
    y, x, dy = arrays()
    prep, total = prepare(square, y, x), np.ones(3)
    prep.pullback(y, x, seeds=[dy, None, dy], out=[total] * 3, args_to_zero=(True, False))
    assert_array_equal(total, [5, 81, 1201])
    with pytest.raises(pyad.MutationError, match=r"out\[0\].*out\[1\]"):
        prep.pullback(y, x, seeds=[dy, dy], out=[total] * 2)
    with pytest.raises(ValueError, match="buffer for each"):
        prep.pullback(y, x, seeds=[dy, dy], args_to_zero=(True, False))


def test_several_seeds_add_to_strided_complex_outs():
    z, table = np.array([1 + 2j, 3j]), np.ones((2, 4), complex)
    prep, outs = prepare(lambda z: 2 * z, z), [table[0, ::2], table[1, ::-2]]
    prep.pullback(z, seeds=[z, 1j * z], out=outs, args_to_zero=(False,))
    assert_array_equal(table, [[3 + 4j, 1, 1 + 6j, 1], [1, -5, 1, -3 + 2j]])


def test_view_of_the_cotangent_buffers_outlives_its_prep():
    y, x, dy = arrays()
    prep = prepare(square, y, x)
    prep.pullback(y, x, seed=dy)
    view = prep.cotangents
    with pytest.raises(pyad.MutationError, match=r"`prep.cotangents` shares elements with `seed`"):
        prep.pullback(y, x, seed=view[::-1])
    del prep
    gc.collect()
    assert_array_equal(view, [2, 40, 600])


def test_no_seeds_runs_f_and_rows_of_a_matrix_are_seeds():
    y, x, _ = arrays()
    prep, out = prepare(square, y, x), np.empty((3, 3))
    assert prep.pullback(y, x, seeds=[]) == () and y.tolist() == [1, 4, 9]
    prep.pullback(y, x, seeds=np.eye(3), out=out)
    assert_array_equal(out, np.diag(2 * x))


def test_seed_that_is_the_output_is_read_as_it_was_on_entry():
    _, x, y = arrays()
    assert_array_equal(prepare(square, y, x).pullback(y, x, seed=y), [2, 40, 600])
    assert y.tolist() == [1, 4, 9]


def test_interleaved_arrays_do_not_count_as_overlapping():
    y, x, dy = arrays()
    table = np.stack([y, x, dy, y], axis=1)
    prepare(square, y, x).pullback(*table.T[:2], seed=table[:, 2], out=table[:, 3])
    assert_array_equal(table.T, [x * x, x, dy, 2 * x * dy])


def test_out_may_not_overlap_an_unread_argument_or_a_captured_array():
    captured, unread = np.ones(3), np.ones(3)

    def f(y, x, spare):
        y[:] = captured * x

    y, x, dy = arrays()
    prep = prepare(f, y, x, [unread])
    for out, name in ((captured, "captured"), (unread, r"spare\[0\]")):
        with pytest.raises(pyad.MutationError, match=name):
            prep.pullback(y, x, [unread], seed=dy, out=out)


@pytest.mark.parametrize(
    ("keywords", "error"),
    [
        ({"out": np.broadcast_to(0.0, 3)}, pyad.MutationError),
        ({"out": np.lib.stride_tricks.as_strided(np.zeros(1), (3,), (0,))}, pyad.MutationError),
        ({"out": np.zeros(3, np.dtype(float).newbyteorder())}, pyad.PreparationMismatchError),
        ({"out": [0.0, 0.0, 0.0]}, pyad.PreparationMismatchError),
        ({"out": np.ma.zeros(3)}, pyad.PreparationMismatchError),
        ({"args_to_zero": (False,)}, pyad.PreparationMismatchError),
        ({"args_to_zero": (True, "no")}, TypeError),
        ({"seeds": [None]}, TypeError),
    ],
)
def test_bad_keyword_raises_before_anything_is_written(keywords, error):
    y, x, dy = arrays()
    with pytest.raises(error, match=next(iter(keywords))):
        prepare(square, y, x).pullback(y, x, seed=dy, **keywords)
    assert not y.any()


def test_missing_seed_raises():
    y, x, _ = arrays()
    with pytest.raises(TypeError, match="seed"):
        prepare(square, y, x).pullback(y, x)


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_exception_in_the_middle_of_a_call_leaves_everything_as_it_was(error):
    pending = []

    def interrupt():
        if pending:
            raise pending.pop()

    def f(state, x):
        state.u[:] = x * x
        state.count += 1
        pyad.callback(interrupt)

    y, x, dy = arrays()
    state, out = SimpleNamespace(u=y, count=0), np.full(3, 7.0)
    prep, seed = prepare(f, state, x), SimpleNamespace(u=dy)
    pending.append(error())
    with pytest.raises(error):
        prep.pullback(state, x, seed=seed, out=out)
    assert not y.any() and state.count == 0 and out.tolist() == [7, 7, 7]
    assert_array_equal(prep.pullback(state, x, seed=seed), [2, 40, 600])
    assert state.count == 1


# Variants


def test_last_miss_names_the_line_and_the_cause():
    mode = "a"

    def f(y, x):
        y[:] = len(mode) * x

    y, x, dy = arrays()
    prep = prepare(f, y, x)
    prep.pullback(y, x, seed=dy)
    assert prep.stats.last_miss is None
    mode = "bb"
    assert_array_equal(prep.pullback(y, x, seed=dy), 2 * dy)
    file, line, cause = prep.stats.last_miss
    assert file == __file__ and line - f.__code__.co_firstlineno in (0, 1) and "mode" in cause


def test_variants_are_reused_and_bounded_and_frequent_misses_warn_once():
    y, x, dy = arrays()
    prep = prepare(by_name, y, x, "")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for n in (1, 0, 1, 0):
            prep.pullback(y, x, "a" * n, seed=dy)
        assert prep.stats.recordings == 2 and not caught
        held = []
        for n in range(2, 4 * MAX_VARIANTS):
            assert_array_equal(prep.pullback(y, x, "a" * n, seed=dy), n * dy)
            held.append(prep.stats.bytes)
    assert len(caught) == 1 and re.search(r"test_calls\.py:\d+.*name", str(caught[0].message))
    assert held[-1] <= held[MAX_VARIANTS]


def test_new_variant_is_interpreted_until_compiling_pays(monkeypatch):
    y, x, dy = arrays()
    prep = pyad.prepare_pullback(by_name, y, x, "a")
    assert ": compiled" in prep.explain()
    prep.pullback(y, x, "bb", seed=dy)
    assert "interpreted until" in prep.explain()
    monkeypatch.setattr("pyad.call.run.engine.perf_counter", iter(range(0, 10**6, 1000)).__next__)
    for _ in range(3):
        assert_array_equal(prep.pullback(y, x, "bb", seed=dy), 2 * dy)
    assert ": compiled" in prep.explain() and prep.stats.recordings == 2


def test_calling_the_prep_shares_the_recording():
    y, x, dy = arrays()
    prep = prepare(square, y, x)
    prep(y, x)
    prep.pullback(y, x, seed=dy)
    assert prep.stats.recordings == 1


# Memory


def test_memory_limit_error_gives_the_least_that_fits():
    y, x = np.zeros(1000), np.ones(1000)
    with pytest.raises(pyad.MemoryLimitError, match="1 KiB") as caught:
        prepare(square, y, x, memory_limit="1 KiB")
    least = int(re.search(r"at least (\d+) bytes", str(caught.value))[1])
    with pytest.raises(pyad.MemoryLimitError):
        prepare(square, y, x, memory_limit=least - 1)
    prep = prepare(square, y, x, memory_limit=least)
    for stride in (1, 2, 1):  # the variants take turns in the one allowance
        assert_array_equal(prep.pullback(y, np.ones(1000 * stride)[::stride], seed=x), 2 * x)
        prep(y, x)
        assert prep.stats.bytes <= least


def test_interpreters_registers_are_not_counted_as_arrays():
    x = np.ones(3)
    assert prepare(lambda y, x: np.add(np.sin(x), x * x, y), x.copy(), x).stats.bytes < 2000


def test_prep_keeps_no_reference_to_a_calls_arrays():
    y, x, dy = arrays()
    out = np.empty(3)
    prep = prepare(square, y, x)
    prep.pullback(y, x, seed=dy, out=out)
    references = [weakref.ref(array) for array in (y, x, dy, out)]
    del y, x, dy, out
    gc.collect()
    assert [reference() for reference in references] == [None] * 4


# Threads and copies


@pytest.mark.parametrize("share", [lambda prep: prep, copy.copy], ids=["shared", "copied"])
def test_threads_get_their_own_results(share):
    def f(y, x):
        y[:] = x
        for _ in range(3):
            y *= x

    prep = pyad.prepare_pullback(f, np.zeros(5000), np.ones(5000))

    def work(k):
        mine, x = share(prep), np.full(5000, k + 1.0)
        for _ in range(20):
            y, dx = mine.value_and_pullback(np.zeros(5000), x, seed=np.ones(5000))
            assert_allclose([y, dx], [x**4, 4 * x**3])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


@pytest.mark.parametrize("share", [lambda prep: prep, copy.copy], ids=["shared", "copied"])
@pytest.mark.parametrize("backend", ["compiled", "dynamic"])
def test_threads_that_miss_and_draw_get_their_own_results(backend, share):
    def f(x, name, rng):
        return len(name) * x * rng.normal(size=3)

    _, x, dy = arrays()
    prep = prepare(f, x, "", np.random.default_rng(), outputs="return", backend=backend)

    def work(k):
        mine, rng, twin = share(prep), np.random.default_rng(k), np.random.default_rng(k)
        for n in range(k, k + 6):
            y, dx = mine.value_and_pullback(x, "a" * (n % 3), rng, seed=dy)
            assert_allclose([y, dx], n % 3 * twin.normal(size=3) * np.array([x, dy]))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_thread_that_calls_in_a_loop_lets_another_in():
    x, stop, has_begun = np.ones(10**5), threading.Event(), threading.Event()
    prep = pyad.prepare_gradient(lambda x: np.sum(np.sin(x)), x)

    def call_until_stopped():
        for _ in range(20_000):
            prep.gradient(x)
            has_begun.set()
            if stop.is_set():
                return True
        return False

    with ThreadPoolExecutor(1) as pool:
        was_stopped = pool.submit(call_until_stopped)
        has_begun.wait()
        found = [prep.gradient(k * x)[0] for k in range(5)]
        stop.set()
    assert was_stopped.result()
    assert found == pytest.approx(np.cos(range(5)))


def test_guards_see_each_change_to_a_dict():
    class Settings:
        def choose(self, mode):  # Python specialises this store once it is hot
            self.mode = mode

    settings, x = Settings(), np.ones(2)
    settings.choose("double")
    table = vars(settings)
    prep = pyad.prepare_gradient(lambda x: x.sum() * (2 if table.get("mode") == "double" else 3), x)
    for _ in range(100):
        settings.choose("triple")
        assert prep.gradient(x)[0] == prep.gradient(x)[0] == 3
        settings.choose("double")
        assert prep.gradient(x)[0] == prep.gradient(x)[0] == 2
    del settings.mode
    assert prep.gradient(x)[0] == 3


def test_threads_with_copies_are_in_their_calls_at_once():
    together = threading.Barrier(8, timeout=60)

    def meet():
        together.wait()

    def f(x):
        pyad.callback(meet)
        return x * x

    prep = pyad.prepare_gradient(f, 1.0, backend="dynamic")
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda k: copy.copy(prep).gradient(k), range(8))) == [*range(0, 16, 2)]


def test_dense_jacobian_with_out_allocates_no_matrix():
    x, out = np.arange(200.0), np.empty((200, 200))
    prep = pyad.prepare_jacobian(np.square, x, outputs="return", backend="interpreted")
    prep.jacobian(x + 1, out=out)
    tracemalloc.start()
    try:
        prep.jacobian(x, out=out)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < out.nbytes / 10
    assert_array_equal(out, np.diag(2 * x))
    assert not np.shares_memory(prep.jacobian(x), prep.jacobian(x))


def test_copy_has_its_own_buffers_and_records_nothing():
    y, x, dy = arrays()
    prep = prepare(square, y, x)
    twin = copy.copy(prep)
    twin.pullback(y, x, seed=dy)
    assert twin.cotangents.tolist() == [2, 40, 600] and not prep.cotangents.any()
    assert twin.stats.recordings == 1


def test_call_from_inside_the_same_preps_callback_does_not_deadlock():
    inner = []

    def again():
        if not inner:
            inner.append(None)
            inner.append(prep.pullback(np.zeros(3), np.full(3, 5.0), seed=np.ones(3)))

    def f(y, x):
        pyad.callback(again)
        y[:] = x * x

    y, x, dy = arrays()
    prep = prepare(f, y, x)
    assert_array_equal(prep.pullback(y, x, seed=dy), [2, 40, 600])
    assert_array_equal(inner[1], [10, 10, 10])


def test_repr_names_the_task():
    y, x, _ = arrays()
    prep = prepare(scale, y, x, 2.0, wrt=(1, 2), memory_limit="1 MiB")
    assert repr(prep) == (
        "<PullbackPrep of scale(y: float64[3], x: float64[3], k: float), outputs=y, wrt=(x, k), "
        "interpreted, memory_limit=1 MiB>"
    )
