"""Indices, masks and slice bounds that depend on data neither unroll nor record again."""

import numpy as np
import pytest
import scipy.special

import pyad


def masked_updates(y, x):
    y[:] = x
    for _ in range(3):
        low = y < 0.2
        y[low] += 0.3
        y[~low] = np.sin(y[~low]) * x[~low]
        y[y > 0.6] = 0.5 * x[0]


def masked_statistics(y, x):
    chosen = x[x > x.mean()]
    y[:] = chosen.sum() + chosen.max() * chosen.mean() + len(chosen) * chosen[-1] + chosen.var()
    y[: len(chosen)] += np.cumsum(chosen[::-1])


def moving_indices(y, x):
    y[:] = np.roll(x, np.argmax(x))[np.argsort(x)]
    y[np.argmin(x)] *= max(x[0], x[1], 0.1) + min(x)
    y[np.argmin(x) :] += np.interp(x[0], np.sort(x), x)


def windows(y, x):
    for t in range(len(x) - 2):
        y[t] = x[t : t + 3] @ np.array([1.0, -2.0, 3.0]) + np.diff(x[t : t + 2])[0] ** 2


def windows_over_the_edges(y, x):
    for t in range(len(x)):
        y[t] = x[max(t - 2, 0) : t + 1].mean() * np.prod(x[t : t + 3])


def cholesky_by_rows(y, x):
    n = len(x)
    a = np.outer(x, x) + np.eye(n)
    lower = np.zeros((n, n))
    for i in range(n):
        lower[i, i] = np.sqrt(a[i, i] - lower[i, :i] @ lower[i, :i])
        lower[i + 1 :, i] = (a[i + 1 :, i] - lower[i + 1 :, :i] @ lower[i, :i]) / lower[i, i]
    y[:] = lower[-1]


def elimination(y, x):
    n = len(x)
    a = np.outer(x, np.cos(x)) + 9 * np.eye(n)
    for k in range(n - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    y[:] = a[-1]


def growing_temporaries(y, x):
    for t in range(len(x)):
        weights = np.ones(t + 1) / (1 + np.arange(t + 1))
        y[t] = np.sum(weights * x[t::-1]) + np.concatenate([x[:t], x[t + 1 :]]).max()


def scattering(y, x):
    for _ in range(2):
        cells = (np.abs(x + y) * 3).astype(int) % len(x)
        y += np.bincount(cells, x * x, minlength=len(x))
        np.add.at(y, cells[::-1], np.linalg.solve(np.diag(2 + x * x), x))


def unknown_function_of_plain_data(y, x):
    y[:] = x * scipy.special.zeta(3 + np.abs(x).astype(int))


PROGRAMS = [
    masked_updates,
    masked_statistics,
    moving_indices,
    windows,
    windows_over_the_edges,
    cholesky_by_rows,
    elimination,
    growing_temporaries,
    scattering,
    unknown_function_of_plain_data,
]


def plain(f, x):
    y = np.zeros_like(x)
    f(y, x)
    return y


@pytest.mark.parametrize("backend", ["compiled", "interpreted"])
@pytest.mark.parametrize("f", PROGRAMS)
def test_one_recording_serves_all_values(f, backend):
    rng = np.random.default_rng(0)
    prep = pyad.prepare_pullback(f, np.zeros(9), rng.standard_normal(9), backend=backend)
    for _ in range(4):
        x, seed, step = rng.standard_normal((3, 9))
        value, dx = prep.value_and_pullback(np.zeros(9), x, seed=seed)
        np.testing.assert_allclose(value, plain(f, x), rtol=1e-11, atol=1e-12)
        slope = seed @ (plain(f, x + 1e-6 * step) - plain(f, x - 1e-6 * step)) / 2e-6
        np.testing.assert_allclose(dx @ step, slope, rtol=1e-6)
    assert prep.stats.recordings == 1
    assert "Unrolled loops: none" in prep.explain()


def test_window_that_starts_to_overhang_is_cut_short():
    def f(y, x, steps):
        for t in range(steps):
            y[t] = x[t : t + 2].sum()

    x, seed = np.array([1.0, 2.0, 3.0]), np.array([1.0, 10.0, 100.0])
    prep = pyad.prepare_pullback(f, np.zeros(3), x, 2, backend="interpreted")
    value, dx = prep.value_and_pullback(np.zeros(3), x, 3, seed=seed)
    assert (value.tolist(), dx.tolist()) == ([3, 5, 3], [1, 11, 110])


def test_one_selected_element_broadcasts():
    def f(y, x):
        y[:] = x[x > 0] * x

    seed = np.array([1.0, 10.0, 100.0])
    prep = pyad.prepare_pullback(f, np.zeros(3), np.ones(3), backend="interpreted")
    value, dx = prep.value_and_pullback(np.zeros(3), np.array([-1.0, 2.0, -3.0]), seed=seed)
    assert (value.tolist(), dx.tolist()) == ([-2, 4, -6], [2, -261, 200])
    with pytest.raises(ValueError, match="broadcast"):
        prep.pullback(np.zeros(3), np.array([1.0, 2.0, -3.0]), seed=seed)


def test_function_with_no_rule_follows_the_shape_of_its_result():
    def f(y, x, labels):
        y[:] = x * np.setdiff1d(labels, [0]).sum()

    x = np.ones(2)
    prep = pyad.prepare_pullback(f, np.zeros(2), x, np.array([0, 1, 2]), backend="interpreted")
    for labels, total, recordings in [([4, 0, 1], 5, 1), ([3, 3, 0], 3, 2)]:
        assert prep.pullback(np.zeros(2), x, np.array(labels), seed=x).tolist() == [total] * 2
        assert prep.stats.recordings == recordings


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_constant_array_that_a_loop_reads_and_then_writes_is_not_frozen(sign):
    def f(y, x):
        if x[0] > 0:
            counts, places = np.array([1, 2, 0]), np.array([0, 1])
        else:
            counts, places = np.array([0, 2, 1]), np.array([2, 1])
        for _ in range(3):
            y += np.repeat(x, counts)
            y[places] *= 2.0
            counts[:] = np.roll(counts, 1)
            places[:] = (places + 1) % 3

    x, seed = sign * np.array([1.0, 2.0, 3.0]), np.array([1.0, 10.0, 100.0])
    prep = pyad.prepare_pullback(f, np.zeros(3), x, backend="interpreted")
    value, dx = prep.value_and_pullback(np.zeros(3), x, seed=seed)
    assert value.tolist() == plain(f, x).tolist()
    assert dx.tolist() == [seed @ (plain(f, x + 0.5 * e) - value) * 2 for e in np.eye(3)]
