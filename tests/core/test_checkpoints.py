"""Binomial checkpoints: how often trips run, against a search of every schedule."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pyad import _core as core


@functools.cache
def fewest_advances(trips, checkpoints):
    """The untaped trips that reversing takes, with one of the checkpoints at the start."""
    if trips == 1 or checkpoints == 1:
        return trips * (trips - 1) // 2
    return min(
        k + fewest_advances(trips - k, checkpoints - 1) + fewest_advances(k, checkpoints)
        for k in range(1, trips)
    )


def iterated_sine(trips, runs):
    """`x = sin(x + 0)` so many times, where the 0 is from a routine that counts its `runs`."""

    def count(inputs, outputs):
        runs.append(1)
        outputs[0][...] = 0

    builder = core.Builder("f")
    x, zero = builder.result("x", "float64"), core.local("zero", "float64", ())
    builder.assign((), core.load(x), core.load(builder.input("start", "float64")))
    builder.push(body := core.Block())
    builder.call("count", count, [x], [zero], observer=True)
    angle = core.apply("add", core.load(x), core.load(zero))
    builder.assign((), core.load(x), core.apply("sin", angle))
    builder.pop()
    builder.loop(core.loop_index(trips), trips, body)
    return builder.finish().literal()


@pytest.mark.parametrize("checkpoints", [1, 2, 3, 5, 9, 60])
@pytest.mark.parametrize("trips", [2, 7, 10, 11, 36, 57])
def test_the_schedule_is_optimal_and_the_reverse_sweep_can_repeat(trips, checkpoints):
    runs = []
    adjoint = iterated_sine(trips, runs).adjoint([0], [0], budget=0, forced=(1, checkpoints))
    arena, inputs = core.Arena(core.Program(adjoint)), [np.array(1.0), np.array(1.0)]
    z = 1 + 1e-100j
    for _ in range(trips):
        z = np.sin(z)

    assert arena.run(core.FORWARD, inputs) == 0
    for _ in range(3):
        runs.clear()
        assert arena.run(core.REVERSE, inputs) == 0
        assert_allclose(arena.result(1), z.imag * 1e100)
        # Each trip also runs once with a tape.
        assert trips <= len(runs) <= trips + fewest_advances(trips, checkpoints)
