"""Code that skips zero cotangents, or multiplies by them plainly, gives what the rules say."""

import numpy as np
import pytest
from fences import SIDES, fenced
from numpy.testing import assert_allclose, assert_array_equal
from random_ir import CONFIGURATIONS

import pyad
from pyad import _core as core
from pyad import debug

RNG = np.random.default_rng(0)
POINTS, CENTRES = RNG.integers(0, 4, (30, 21)) / 2, RNG.integers(0, 4, (70, 21)) / 2
CENTRES[5] = CENTRES[6] = POINTS[0]  # a tie, at the kink of the distance
SEED = RNG.normal(size=len(POINTS))


def nearest(points, centres):
    return np.abs(points[:, None] - centres).sum(axis=2).min(axis=1)


def first_nearest(points, centres):
    distances = np.abs(points[:, None] - centres).sum(axis=2)
    return distances[np.arange(len(points)), distances.argmin(axis=1)]


def prepared(f, backend, wrt):
    return pyad.prepare_pullback(f, POINTS, CENTRES, outputs="return", wrt=wrt, backend=backend)


def by_hand(f):
    distances = np.abs(POINTS[:, None] - CENTRES).sum(axis=2)
    is_chosen = distances == distances.min(axis=1, keepdims=True)
    if f is first_nearest:
        is_chosen &= is_chosen.cumsum(axis=1) == 1
    weights = is_chosen * (SEED / is_chosen.sum(axis=1))[:, None]
    terms = weights[..., None] * np.sign(POINTS[:, None] - CENTRES)
    return terms.sum(axis=1), -terms.sum(axis=0)


@pytest.mark.parametrize("configuration", ["fused", "threaded", "128-bit", "256-bit", "512-bit"])
@pytest.mark.parametrize("f", [nearest, first_nearest])
def test_only_the_chosen_points_are_visited(f, configuration):
    prep = prepared(f, "interpreted", wrt=(0, 1))
    side = SIDES[len(configuration) % 2]
    program = CONFIGURATIONS[configuration](debug.differentiated(prep), fences=side)
    assert "over [30, 70, 21]" not in str(program.function).partition("reverse {")[2]
    arena, inputs = core.Arena(program), [fenced(x, side) for x in (POINTS, CENTRES, SEED)]
    assert arena.run(core.FORWARD, [*inputs[:2], None]) == 0
    assert arena.run(core.REVERSE, inputs) == 0
    for k, expected in enumerate(by_hand(f), 1):
        assert_allclose(arena.result(k), expected, atol=1e-14)


def test_a_nan_cotangent_is_not_skipped():
    seed = np.r_[SEED[:-1], np.nan]
    found, expected = (
        prepared(nearest, backend, wrt=1).pullback(POINTS, CENTRES, seed=seed)
        for backend in ("compiled", "interpreted")
    )
    assert np.isnan(expected).any()
    assert_allclose(found, expected, atol=1e-14)


def test_a_recurrence_keeps_its_strong_zeros():
    def f(x, gates):
        y = np.zeros(len(x))
        for i in range(1, len(x)):
            y[i] = np.sqrt(x[i]) + gates[i] * y[i - 1]
        return y[-1]

    # The roots of zero have infinite slopes, but a shut gate hides those before it.
    x, gates = np.r_[np.zeros(20), np.full(20, 4.0)], np.ones(40)
    gates[20] = 0
    prep = pyad.prepare_gradient(f, x, gates, backend="compiled")
    assert_array_equal(prep.gradient(x, gates), np.r_[np.zeros(20), np.full(20, 0.25)])


@pytest.mark.parametrize("shift", [0, 1])
def test_a_loop_whose_elements_may_coincide(shift):
    def f(x, places):
        y = x.copy()
        for i in range(len(places) - 1):
            y[places[i]] = y[places[i + 1]] * y[i] + np.sin(y[places[i]]) * x[i]
        return y @ y

    x, places = np.linspace(0.1, 0.5, 40), np.arange(40) // 2 + shift
    found, expected = (
        pyad.prepare_gradient(f, x, places, backend=backend).gradient(x, places)
        for backend in ("compiled", "interpreted")
    )
    assert_allclose(found, expected, rtol=1e-12)
