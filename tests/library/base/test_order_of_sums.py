"""A sum that decides a branch has NumPy's every bit."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pyad

every_backend = pytest.mark.parametrize("backend", ["compiled", "interpreted"])


def by_a_loop(x):
    total = 0.0
    for i in range(len(x)):
        total += x[i]
    return total


def through_a_loop(x):
    means = np.empty(4)
    for k in range(4):
        means[k] = x[k::4].mean()
    return means


SUMS = {
    "sum": np.sum,
    "initial": lambda x: np.sum(x, initial=0.3),
    "mean": lambda x: x.mean(),
    "var": np.var,
    "std": np.std,
    "average": lambda x: np.average(x, weights=x[::-1] ** 2),
    "nanmean": np.nanmean,
    "trapezoid": np.trapezoid,
    "rows": lambda x: x.reshape(4, -1).sum(axis=1),
    "columns": lambda x: x.reshape(-1, 2).sum(axis=0),
    "norms of rows": lambda x: np.linalg.norm(x.reshape(4, -1), axis=1),
    "masked": lambda x: x[x > -0.5].mean(),
    "run-time length": lambda x: x[: len(x) - 1 - int(abs(x[0]) > 9)].sum(),
    "dot": lambda x: x @ np.ones_like(x),
    "norm": np.linalg.norm,
    "cumsum": lambda x: np.cumsum(x)[-1],
    "builtin": lambda x: sum(x, 0.25),
    "generator": lambda x: sum(v * v for v in x),
    "loop": by_a_loop,
    "through a loop": through_a_loop,
}


def assert_decides_as_numpy(total, x, **options):
    """The sum is compared with NumPy's, and a tie gives the sum's own derivative."""

    def f(x, wanted):
        found = total(x)
        return np.sum(np.where(found == wanted, found, 0))

    wanted = total(x)
    prep = pyad.prepare_gradient(f, x, wanted, **options)
    value, gradient = prep.value_and_gradient(x, wanted)
    expected = pyad.gradient(lambda x: np.sum(total(x)), x)
    rounding = 1e3 * np.finfo(x.dtype).eps
    np.testing.assert_allclose(gradient, expected, rounding, rounding * abs(expected).max())
    np.testing.assert_allclose([value, prep(x, wanted)], np.sum(wanted), rounding)


@every_backend
@pytest.mark.parametrize(("length", "dtype"), [(12, float), (100, np.float32), (1500, float)])
@pytest.mark.parametrize("name", SUMS)
def test_each_way_to_sum(name, length, dtype, backend):
    x = np.random.default_rng(length).normal(1, 1, length).astype(dtype)
    assert_decides_as_numpy(SUMS[name], x, backend=backend)


@pytest.mark.parametrize("seed", range(40))
def test_any_axes_of_any_view(seed):
    chance = random.Random(seed)
    rank = chance.randint(1, 3)
    shape = [chance.choice([3, 5, 11, [20_000, 150, 30][rank - 1]]) for _ in range(rank)]
    cuts = [slice(None), slice(None), slice(1, -1), slice(None, None, 2), slice(None, None, -1)]
    view, order = tuple(chance.choices(cuts, k=rank)), chance.sample(range(rank), rank)
    axes = tuple(chance.sample(range(rank), chance.randint(1, rank)))
    x = np.random.default_rng(seed).random(shape, chance.choice([float, float, np.float32]))
    assert_decides_as_numpy(
        lambda x: x[view].transpose(order).sum(axes, float), x, backend="interpreted"
    )


@every_backend
def test_equal_numbers_against_their_mean(backend):
    stations = np.random.default_rng(0).uniform(0, 1500, 50)

    def behind(scale):
        patches = stations[:, None, None] * np.ones((3, 3))
        return np.sum((patches >= patches.mean(axis=(1, 2), keepdims=True)) * scale)

    assert 0 < behind(1.0) < 450
    assert pyad.prepare_gradient(behind, 1.0, backend=backend).gradient(1.0) == behind(1.0)


def test_a_tie_between_sums_picks_the_same_index():
    row = np.random.default_rng(0).random(40)
    x = np.array([np.roll(row, k) for k in range(40)])
    for pick in (np.argmax, np.argmin, lambda sums: np.argsort(sums, kind="stable")[7]):
        gradient = pyad.prepare_gradient(lambda x, pick=pick: x[pick(x.sum(axis=1)), 0], x).gradient
        assert_array_equal(np.nonzero(gradient(x)), [[pick(x.sum(axis=1))], [0]])


def test_other_sums_stay_free_to_fuse():
    def swarm(x):
        for _ in range(50):
            x = x + 0.01 * np.sum(x[:, None] * x, axis=1)
            x = np.where(x > 1, 2 - x, x)
        return x.sum()

    assert pyad.prepare_gradient(swarm, np.zeros(1000)).stats.bytes < 8 * 1000**2


@every_backend
@pytest.mark.parametrize("length", [5, 40])
def test_a_sum_of_an_array_that_is_chosen_at_run_time(length, backend):
    def count_above(x, n):
        pair, total = [x + 1, x + 2], 0.0
        for i in range(n):
            if pair[i % 2].mean() > 0.5:
                total += x[0]
        return total

    x, n = np.zeros(length), pyad.Constant(50)
    assert pyad.prepare_gradient(count_above, x, n, backend=backend).gradient(x, n)[0] == 50
