"""Loops that walk an array by columns, and so work on its transpose, against the complex step."""

import re

import numpy as np
import pytest
from fences import SIDES, fenced
from numpy.testing import assert_allclose, assert_array_equal
from random_stencils import tiny_caches

import pyad
from pyad import debug

ROWS, COLUMNS, STEP = 171, 97, 1e-30


def recurrence(y, x):
    for j in range(1, COLUMNS):
        y[..., j] = np.sin(y[..., j - 1]) * x[..., j] + x[..., j - 1]


def there_and_back(y, x):
    y[:, 0] *= x[:, 0]
    recurrence(y, x)
    y[5, 7] = y[6, 8] * x[3, 3]
    for j in range(COLUMNS - 2, -1, -1):
        y[1:, j] -= 0.5 * y[:-1, j + 1] * x[1:, j]


def alternating_directions(y, x):
    for _ in range(5):
        recurrence(y, x)
        for i in range(1, ROWS):
            y[i] = 0.5 * y[i] * y[i - 1] + x[i]


def scratch_that_is_filled(y, x):
    scratch = np.empty_like(y)
    for _ in range(5):
        carried = x[:, 0].copy()
        for j in range(COLUMNS):
            carried = np.sin(carried + y[:, j])
            scratch[:, j] = carried
        for j in range(1, COLUMNS):
            y[:, j] = scratch[:, j] * y[:, j - 1] + x[:, j]


def steps_until_told(y, x):
    count = 0
    while count < 3 + (y[2, 50].real > 0):
        if count != 1:
            recurrence(y, x)
        y *= x
        count += 1


def rolled_and_gathered(y, x):
    order = np.arange(ROWS) * 7 % ROWS
    for j in range(1, COLUMNS):
        y[:, j] = np.roll(y[:, j - 1], 2) * x[order, j] + y[::-1, j] * x[:, j].mean()


def on_complex_numbers(y, x):
    z = y + 1j * x
    for j in range(1, COLUMNS):
        z[:, j] += (0.3 + 0.4j) * z[:, j - 1]
    y[:] = z.real * z.imag


def on_real_parts(y, x):
    real, imaginary = y.copy(), x.copy()
    for j in range(1, COLUMNS):
        real[:, j] += 0.3 * real[:, j - 1] - 0.4 * imaginary[:, j - 1]
        imaginary[:, j] += 0.3 * imaginary[:, j - 1] + 0.4 * real[:, j - 1]
    y[:] = real * imaginary


def transposes(prep):
    return bool(re.search(r"\[j, [^]]*i(, \d)?\]", str(debug.differentiated(prep))))


def checked(f, shape=(ROWS, COLUMNS), side="after", reference=None, **options):
    y, x, dy, dx, seed = np.random.default_rng(0).uniform(-1, 1, (5, *shape))
    expected = y + 1j * STEP * dy
    (reference or f)(expected, x + 1j * STEP * dx)
    args = fenced(y, side), fenced(x, side)
    prep = pyad.prepare_pullback(f, *args, outputs="y", wrt=("y", "x"), **options)
    by_y, by_x = prep.pullback(*args, seed=seed)
    assert_allclose(args[0], expected.real, rtol=0, atol=1e-11)
    slope = np.vdot(seed, expected.imag / STEP)
    assert_allclose(np.vdot(by_y, dy) + np.vdot(by_x, dx), slope, rtol=1e-10)
    return prep


@pytest.mark.parametrize(
    "f",
    [
        there_and_back,
        alternating_directions,
        scratch_that_is_filled,
        steps_until_told,
        rolled_and_gathered,
    ],
)
def test_loops_over_columns_take_rows_of_a_transpose(f):
    with debug.passes(verify=True):
        assert transposes(checked(f, backend="interpreted"))


@pytest.mark.parametrize(
    ("vector_bytes", "side", "shape"),
    [(16, SIDES[0], (ROWS,)), (32, SIDES[1], (9, 1, 19)), (64, SIDES[1], (ROWS,))],
)
def test_transposes_stay_inside_their_arrays(vector_bytes, side, shape):
    with tiny_caches(1 << 20, vector_bytes, side):
        assert transposes(checked(recurrence, (*shape, COLUMNS), side, backend="compiled"))


def test_complex_columns():
    prep = checked(on_complex_numbers, reference=on_real_parts, backend="compiled")
    assert transposes(prep)


def test_checkpoints_of_a_loop_that_transposes_on_every_step():
    whole = checked(alternating_directions, backend="interpreted").stats.bytes
    prep = checked(alternating_directions, backend="interpreted", memory_limit=int(0.9 * whole))
    assert prep.stats.bytes < whole


def test_the_least_memory_has_no_transposed_copies():
    fast = checked(there_and_back, backend="interpreted")
    with pytest.raises(pyad.MemoryLimitError) as caught:
        checked(there_and_back, backend="interpreted", memory_limit=0)
    least = int(re.search(r"at least (\d+) bytes", str(caught.value))[1])
    prep = checked(there_and_back, backend="interpreted", memory_limit=least)
    assert prep.stats.bytes <= least < fast.stats.bytes
    assert "[j, " not in str(debug.optimised(prep))


def history(y, x):
    state = x[:, 0].copy()
    for j in range(COLUMNS):
        state = np.sin(state)
        y[:, j] = state


def few_columns(y, x):
    for j in range(1, 20):
        y[:, j] = y[:, j - 1] * x[:, j]


@pytest.mark.parametrize("f", [history, few_columns])
def test_array_that_is_seldom_visited_is_not_copied(f):
    assert not transposes(checked(f, backend="interpreted"))


def test_index_out_of_bounds_raises_and_changes_nothing():
    def f(y, picks):
        for j in range(1, COLUMNS):
            y[:, j] += y[:, j - 1] * y[:, picks[j]]

    y, picks = np.full((ROWS, COLUMNS), 0.1), np.zeros(COLUMNS, int)
    prep = pyad.prepare_pullback(f, y, picks, outputs="y", wrt="y", backend="compiled")
    assert transposes(prep)
    picks[60] = COLUMNS
    with pytest.raises(IndexError):
        prep.pullback(y, picks, seed=np.ones_like(y))
    assert_array_equal(y, 0.1)
