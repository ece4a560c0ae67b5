"""Kernels that run in parts: the same results as on one thread, and the same bits every time."""

import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pyad


def spread(u, totals, u0, weights, rate, cells):
    """A stencil, sums along each axis and over all, a 1-D kernel, and a scatter."""
    u[:] = u0
    for _ in range(4):
        u[1:-1, 1:-1] += rate * np.tanh(u[2:, 1:-1] - u[1:-1, :-2])
        u *= 1 + 1e-3 * np.sin(np.roll(u, 1, axis=0) * weights)
        u -= 1e-3 * np.exp(-u * u).mean(axis=1, keepdims=True)
    totals[:] = np.exp(u).sum(axis=0)
    np.add.at(totals, cells, np.sin(u).ravel())


def pullback_with(threads):
    rng = np.random.default_rng(0)
    u0, seed = rng.random((301, 203)), (rng.random((301, 203)), rng.random(203))
    args = (
        np.empty_like(u0),
        np.empty(203),
        u0,
        rng.random(203),
        0.1,
        rng.integers(203, size=u0.size),
    )
    prep = pyad.prepare_pullback(spread, *args, outputs=(0, 1), wrt=(2, 3, 4), threads=threads)

    def pullback():
        value, cotangents = prep.value_and_pullback(*args, seed=seed)
        return np.concatenate([np.ravel(part) for part in value + cotangents])

    return pullback


@pytest.fixture(scope="module")
def serial():
    return pullback_with(1)()


@pytest.mark.parametrize("threads", [2, 5])
def test_results_match_one_thread_and_repeat_bit_for_bit(serial, threads):
    pullback = pullback_with(threads)
    first = pullback()
    np.testing.assert_allclose(first, serial, rtol=1e-10)
    assert all(pullback().tobytes() == first.tobytes() for _ in range(10))


def test_preps_that_compete_for_the_pool_get_the_same_bits():
    pullbacks = [pullback_with(2) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        runs = pool.map(lambda pullback: {pullback().tobytes() for _ in range(5)}, pullbacks)
    assert len(set.union(*runs)) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="forks, and counts threads through /proc")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_child_starts_workers_of_its_own():
    pullback = pullback_with(2)
    expected = pullback().tobytes()

    def in_child():
        assert pullback().tobytes() == expected
        assert len(os.listdir("/proc/self/task")) >= 2

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
