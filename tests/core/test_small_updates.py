"""A small update in a loop saves only what it changes."""

import numpy as np
import pytest
from case import Case
from check import check_case
from numpy.testing import assert_allclose, assert_array_equal

import pyad


def normalise_rows(values, starts):
    v = values.copy()
    for i in range(len(starts) - 1):
        a, b = starts[i], starts[i + 1]
        v[a:b] /= v[a:b].sum()
    return v @ v


def softmax_of_rows(values, starts):
    v = values.copy()
    for i in range(len(starts) - 1):
        row = v[starts[i] : starts[i + 1]]
        weights = np.exp(row - v[0])
        row[:] = weights / (1 + weights.sum())
    return v @ v


def running_maxima(values, starts):
    v = values.copy()
    for i in range(len(starts) - 1):
        np.maximum.at(v, starts[i : i + 1] % len(v), values[i] + 0.01)
    return v @ v


def minima_by_rows(values, starts):
    v, places = values.copy(), np.arange(len(values)) // 2
    for i in range(len(starts) - 1):
        a, b = starts[i], starts[i + 1]
        np.minimum.at(v, places[a:b], np.sin(3 * values[a:b]) + 1)
    return v @ v


UPDATES = [normalise_rows, softmax_of_rows, running_maxima, minima_by_rows]


@pytest.mark.parametrize("f", UPDATES)
def test_memory_is_linear_in_the_data(f):
    def cost(rows):
        args = np.linspace(1, 2, 3 * rows), 3 * np.arange(rows + 1)
        prep = pyad.prepare_gradient(f, *args, backend="interpreted")
        prep.gradient(*args)
        return prep.stats.bytes

    assert cost(1000) / cost(250) < 8  # 4 is linear, and 16 quadratic


def uneven_rows(rng):
    """Some are empty, and some longer than a strip."""
    return rng.uniform(1, 2, 1200), np.r_[0, np.sort(rng.integers(0, 1200, 99))]


@pytest.mark.parametrize("backend", ["interpreted", "compiled"])
@pytest.mark.parametrize("f", UPDATES)
def test_derivatives(f, backend):
    check_case(Case(f, uneven_rows, "return", 0, step=1e-7, rtol=1e-5), (0, 1), backend=backend)


def test_with_checkpoints():
    def sweeps(values, starts):
        v = values.copy()
        for _ in range(30):
            for i in range(len(starts) - 1):
                a, b = starts[i], starts[i + 1]
                v[a:b] = np.sin(v[a:b]) + 0.01 * v[a:b].sum()
        return v @ v

    case = Case(sweeps, uneven_rows, "return", 0, rtol=1e-5)
    prep = check_case(case, (0,), backend="interpreted", memory_limit=600_000)
    assert prep.stats.bytes <= 600_000


def test_second_derivatives():
    values, starts = uneven_rows(np.random.default_rng(0))
    direction = np.cos(values)

    def slope(values, starts):
        return pyad.gradient(normalise_rows, values, starts) @ direction

    prep = pyad.prepare_gradient(normalise_rows, values, starts, backend="interpreted")
    ahead, behind = (prep.gradient(values + h * direction, starts).copy() for h in (1e-5, -1e-5))
    found = pyad.gradient(slope, values, starts, backend="interpreted")
    assert_allclose(found, (ahead - behind) / 2e-5, atol=1e-7)


@pytest.mark.parametrize("backend", ["interpreted", "compiled"])
def test_a_scattered_maximum_shares_its_ties(backend):
    def f(v, w):
        v = v.copy()
        np.maximum.at(v, [1, 1, 2, 2, 3], w)
        return v.sum()

    v, w = np.ones(40), np.array([1.0, 1.0, 2.0, 2.0, 0.0])
    dv, dw = pyad.prepare_gradient(f, v, w, wrt=(0, 1), backend=backend).gradient(v, w)
    assert_allclose(dv[:4], [1, 1 / 3, 0, 1])
    assert_array_equal(dv[4:], 1)
    assert_allclose(dw, [1 / 3, 1 / 3, 0.5, 0.5, 0])
