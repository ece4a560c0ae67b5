"""Time loops that run in tiles, and the kernels of stencils, against the unfused interpreter."""

import numpy as np
import pytest
from fences import SIDES, fenced
from numpy.testing import assert_allclose, assert_array_equal
from random_stencils import check, tiled_loops, tiny_caches

import pyad
from pyad import debug


@pytest.mark.parametrize(
    ("vector_bytes", "seeds"),
    [(None, range(70)), (16, range(20, 23)), (32, range(30, 33)), (64, range(40, 44))],
    ids=["interpreted", "128-bit", "256-bit", "512-bit"],
)
def test_random_stencils_agree_in_tiles(vector_bytes, seeds, tmp_path):
    tiled = [check(seed, tmp_path, vector_bytes) for seed in seeds]
    assert np.count_nonzero(tiled) >= len(seeds) / 3


def waves(traces, speed, wavelet):
    old, now, new = (np.zeros_like(speed) for _ in range(3))
    squared = speed[1:-1, 1:-1] ** 2
    for t in range(len(wavelet)):
        around = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2]
        laplacian = around - 4 * now[1:-1, 1:-1]
        new[1:-1, 1:-1] = 2 * now[1:-1, 1:-1] - old[1:-1, 1:-1] + squared * laplacian
        new[20, 3] += wavelet[t]
        traces[t] = new[9]
        old, now, new = now, new, old


def survey(steps, shape=(48, 32), dtype=np.float64):
    rng = np.random.default_rng(0)
    args = np.zeros((steps, shape[1])), rng.uniform(0.3, 0.6, shape), rng.normal(size=steps)
    return [a.astype(dtype) for a in args]


def pullback(f, args, seed, side="after", **options):
    args = [fenced(a, side) for a in args]
    prep = pyad.prepare_pullback(f, *args, outputs=0, wrt=(1, 2), **{"threads": 1, **options})
    return prep, args[0], prep.value_and_pullback(*args, seed=seed)[1]


def tiled_and_checked(f, args, own, vector_bytes=None, side="after", **options):
    """A prep for a tiny cache, whose values and derivatives are the interpreter's."""
    seed = np.random.default_rng(1).normal(size=args[0].shape).astype(args[0].dtype)
    _, value, derivatives = pullback(f, args, seed, backend="interpreted")
    with tiny_caches(own, vector_bytes, side):
        prep, tiled_value, tiled = pullback(f, args, seed, side, backend="compiled", **options)
    assert_array_equal(tiled_value, value)
    for found, expected in zip(tiled, derivatives, strict=True):
        slack = 2000 * np.finfo(seed.dtype).eps * np.abs(expected).max()
        assert_allclose(found, expected, rtol=0, atol=slack)
    return prep


@pytest.mark.parametrize(
    ("vector_bytes", "dtype", "side"),
    [(16, "f8", SIDES[0]), (32, "f8", SIDES[1]), (64, "f8", SIDES[0]), (64, "f4", SIDES[1])],
)
def test_long_run_is_tiled_each_way_and_writes_its_tape_past_the_cache(vector_bytes, dtype, side):
    args = survey(301, (48, 64), dtype)
    prep = tiled_and_checked(waves, args, 2 * args[1].nbytes, vector_bytes, side)
    assert tiled_loops(prep) == 2
    assert "nontemporal" in debug.llvm_ir(prep)


def test_arrays_that_fit_in_the_cache_are_not_tiled():
    assert tiled_loops(tiled_and_checked(waves, survey(30), 1 << 20)) == 0


def test_segments_of_a_checkpointed_loop_are_tiled_and_reported_as_they_were():
    args, limit = survey(100), 800_000
    prep = tiled_and_checked(waves, args, 1 << 15, side="", memory_limit=limit)
    assert tiled_loops(prep) == 3
    with tiny_caches(1 << 30):
        untiled, *_ = pullback(waves, args, args[0], backend="compiled", memory_limit=limit)

    def segments(prep):
        return str(prep.explain()).partition("Checkpoints")[2].splitlines()[:3]

    assert segments(prep) == segments(untiled) != []


def diffuse(u, start, rate):
    u[...] = start
    for t in range(len(rate)):
        u[1:-1] += rate[t] * (u[2:] - 2 * u[1:-1] + u[:-2])


@pytest.mark.parametrize("shape", [(400_003,), (800, 512)])
def test_threads_share_each_tile(shape):
    rng = np.random.default_rng(0)
    args = np.zeros(shape), rng.random(shape), rng.uniform(0.1, 0.3, 5)
    prep = tiled_and_checked(diffuse, args, 1 << 20, 64, threads=2)
    assert tiled_loops(prep) == 2
    assert "pyad_run_in_parallel" in debug.llvm_ir(prep)


def test_index_out_of_bounds_in_a_late_step_raises_and_changes_nothing():
    def f(u, start, rate, picks):
        u[...] = start
        for t in range(12):
            u[1:-1] += rate[picks[t]] * (u[2:] - 2 * u[1:-1] + u[:-2])

    u, start, rate, picks = np.zeros((64, 8)), np.ones((64, 8)), np.full(3, 0.1), np.zeros(12, int)
    with tiny_caches(4096):
        prep = pyad.prepare_pullback(
            f, u, start, rate, picks, outputs="u", wrt="start", backend="compiled", threads=1
        )
    assert tiled_loops(prep) > 0
    u[...], picks[9] = 0, 3
    with pytest.raises(IndexError):
        prep.value_and_pullback(u, start, rate, picks, seed=start)
    assert not u.any()


@pytest.mark.parametrize("column", [0, 1, 17, 35, 36])
def test_zero_cotangent_stays_zero_beside_an_infinite_partial(column):
    """At the ends of a row as in its middle, whose vectors each have a body of their own."""

    def f(u, start, steps):
        u[...] = start
        for _ in range(steps[0]):
            u[1:-1, 1:-1] = np.sqrt(u[1:-1, 2:]) + np.sqrt(u[1:-1, :-2]) + u[2:, 1:-1]

    start, seed = np.full((6, 37), 4.0), np.zeros((6, 37))
    start[2, column], seed[2, 9] = 0, 1
    expected = np.zeros((6, 37))
    expected[2, 8], expected[2, 10], expected[3, 9] = 0.25, 0.25, 1
    args = np.zeros((6, 37)), start, np.array([1])
    prep = pyad.prepare_pullback(f, *args, outputs="u", wrt="start", backend="compiled")
    assert_array_equal(prep.pullback(*args, seed=seed), expected)
