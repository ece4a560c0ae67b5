"""Checkpoints, the progress bar, Ctrl-C and the choice of threads."""

import logging
import re
import signal
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyad
from pyad.options import thread_count

every_backend = pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])


def settle(y, x, floor):
    y[:] = x
    while y[0] > floor:
        y[:] = np.sin(y)


def slope_of_settle(x, floor):
    y, slope = x.copy(), np.ones_like(x)
    while y[0] > floor:
        y, slope = np.sin(y), slope * np.cos(y)
    return slope


def swing(x):
    for _ in range(400):
        x += 0.01 * np.sin(x)
    return np.sum(x * x)


@every_backend
def test_loop_of_unknown_length_is_checkpointed_once_it_outgrows_the_limit(backend):
    y, x, seed = np.zeros(1000), np.linspace(1, 2, 1000), np.ones(1000)
    prep = pyad.prepare_pullback(settle, y, x, 0.9, memory_limit="2 MiB", backend=backend)
    for floor in (0.5, 0.05, 0.5):  # 1,200 trips would take 9 MiB
        assert_allclose(prep.pullback(y, x, floor, seed=seed), slope_of_settle(x, floor))
        assert prep.stats.bytes <= 2 * 2**20
    assert backend == "dynamic" or prep.stats.recordings == 1


def write_day(day):
    sys.stdout.write(f"{day}\n")


REPORTS = {
    "print": print,
    "text": write_day,
    "log": lambda day: logging.getLogger("yeast").warning("%d", day),
    "callback": lambda day: pyad.callback(print, day),
}


@pytest.mark.parametrize("days", [3, 200], ids=["unrolled by the core", "checkpointed"])
@pytest.mark.parametrize("how", REPORTS)
def test_a_loop_may_report_its_index(how, days, capsys, caplog):
    report = REPORTS[how]

    def ferment(yeast):
        for day in range(days):
            report(day)
            yeast = yeast + 0.01 * np.sin(yeast)
        return np.sum(yeast)

    x = level = np.linspace(1, 2, 10_000) if days > 3 else 1.5
    slope = 1.0
    for _ in range(days):
        level, slope = level + 0.01 * np.sin(level), slope * (1 + 0.01 * np.cos(level))
    prep = pyad.prepare_gradient(ferment, x, memory_limit="4 MiB")
    assert_allclose(prep.gradient(x), slope)
    assert (caplog.messages or capsys.readouterr().out.split()) == list(map(str, range(days)))
    assert ("Checkpoints: none" in prep.explain()) == (days == 3)


def test_tape_that_no_checkpoints_fit_raises_and_leaves_the_prep_usable():
    y, x, seed = np.zeros(1000), np.linspace(1, 2, 1000), np.ones(1000)
    prep = pyad.prepare_pullback(settle, y, x, 0.9, memory_limit=60_000)
    with pytest.raises(pyad.MemoryLimitError):
        prep.pullback(y, x, 0.02, seed=seed)
    assert not y.any()
    assert_allclose(prep.pullback(y, x, 0.9, seed=seed), slope_of_settle(x, 0.9))


def test_effects_and_draws_happen_once_when_a_call_starts_again_with_checkpoints():
    def f(x, steps, rng, log):
        for _ in range(steps):
            x[:] = np.sin(x) + rng.random()
            pyad.callback(log, x[0])
        return x.sum()

    x, logs, gradients = np.linspace(0, 1, 1000), [[], []], []
    for limit, log in zip((None, "1 MiB"), logs, strict=True):
        args = x, 300, np.random.default_rng(0), log.append
        gradients.append(pyad.prepare_gradient(f, *args, memory_limit=limit).gradient(*args))
    assert logs[0] == logs[1] and len(logs[0]) == 300
    assert_allclose(*gradients, rtol=1e-12)


def test_least_that_the_error_gives_fits_and_is_explained():
    x = np.linspace(0, 1, 2000)
    with pytest.raises(pyad.MemoryLimitError) as caught:
        pyad.prepare_gradient(swing, x, memory_limit=1000)
    least = int(re.search(r"at least (\d+) bytes", str(caught.value))[1])
    prep = pyad.prepare_gradient(swing, x, memory_limit=least)
    assert prep.stats.bytes <= least < 40 * x.nbytes
    assert re.search(r"test_long_runs\.py:\d+ +\d+ +every \d+ trips", prep.explain())
    assert_allclose(prep.gradient(x), pyad.gradient(swing, x), rtol=1e-12)


def test_second_derivatives_and_same_point_pullbacks_are_checkpointed_too():
    x, limit = np.linspace(0, 1, 2000), "2 MiB"
    assert_allclose(
        pyad.hvp(swing, x, tangent=x, memory_limit=limit), pyad.hvp(swing, x, tangent=x), rtol=1e-10
    )
    point = pyad.prepare_pullback_same_point(swing, x, outputs="return", memory_limit=limit)
    assert_allclose(point.pullback(seeds=[1.0, 1.0]), [pyad.gradient(swing, x)] * 2, rtol=1e-10)


def test_progress_bar_rises_through_both_sweeps_of_a_long_call_only(capsys, monkeypatch):
    x = np.linspace(0, 1, 100)
    prep = pyad.prepare_gradient(swing, x, progress=True)
    monkeypatch.setattr("pyad.call.plan.progress._QUIET_SECONDS", np.inf)
    assert_allclose(prep.gradient(x), pyad.gradient(swing, x))
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr("pyad.call.plan.progress._QUIET_SECONDS", 0)
    prep.gradient(x)
    shown = capsys.readouterr().err
    percents = [int(n) for n in re.findall(r"(\d+)%", shown)]
    assert percents == sorted(percents) and percents[0] < 10 and percents[-1] == 100
    assert len(set(percents)) > 50 and shown.endswith("\n")


@pytest.fixture
def ctrl_c_raises():
    """A shell starts a background job with SIGINT ignored, and Python leaves it so."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("backend", ["compiled", "interpreted"])
def test_ctrl_c_stops_an_endless_call_and_leaves_the_arguments(backend, ctrl_c_raises):
    def f(y, x, floor):
        y[:] = x
        while y[0] > floor:
            y[:] = y[::-1]

    y, x, out = np.zeros(50), np.ones(50), np.full(50, 7.0)
    prep = pyad.prepare_pullback(f, y, x, 2.0, backend=backend)
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])  # it needs the GIL
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        prep.pullback(y, x, 0.0, seed=x, out=out)
    assert not y.any() and (out == 7).all()
    assert_array_equal(prep.pullback(y, x, 2.0, seed=x), x)


def test_threads_come_from_the_option_then_the_environment(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "5,1")
    monkeypatch.setenv("PYAD_NUM_THREADS", "3")
    assert (thread_count(2), thread_count(None)) == (2, 3)
    monkeypatch.setenv("PYAD_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="PYAD_NUM_THREADS"):
        pyad.prepare_gradient(np.sin, 1.0)
    monkeypatch.delenv("PYAD_NUM_THREADS")
    assert thread_count(None) == 5
