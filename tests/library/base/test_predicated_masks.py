"""Work on `a[mask]` runs as selects over all of `a`, and what is left out changes nothing."""

import numpy as np
import pytest
from recording_checks import check, check_staged

import pyad.debug


def mask_written_twice(y, x):
    y[:] = x
    for _ in range(12):
        y[np.abs(y) > 0.3] = 0.9 * np.sin(y[np.abs(y) > 0.3])


def update_from_another_array(y, x):
    y[(x > -0.5) & (x < 0.6)] += np.exp(x[(x > -0.5) & (x < 0.6)])


def undefined_where_left_out(y, x):
    y[x > 0] = np.log(x[x > 0]) + np.sqrt(x[x > 0]) / np.maximum(x, 0)[x > 0]
    counts = (x > 0).astype(int)
    y[x > 0] *= 6 // counts[x > 0]


def choices(y, x):
    y[x < 0.5] = np.where(x[x < 0.5] > 0, np.clip(x[x < 0.5], 0.1, 0.3), x[x < 0.5] ** 2)


def reductions(y, x):
    low = x <= x.mean()
    y[:4] = x[low].sum(), x[low].mean(), np.exp(x[low]).max(), x[low].var()
    y[4] = x[low].size * x[0] + (x[low] > 0).any()


def rows(y, x):
    points = np.outer(x, [1.0, 2.0, 3.0])
    points[x > 0] += np.sin(points[x > 0]) * np.array([0.5, 1.0, -1.0])
    points[x < -0.5] = x[:3]
    points[x < 0, 1] *= x[x < 0]
    y[:] = points.sum(1)
    y[:3] += points[x > 0].sum(0)


def columns(y, x):
    fields = np.outer([1.0, 2.0], x)
    fields[:, x > 0] *= np.cos(x[x > 0])
    y[:] = fields.sum(0)
    y[:2] += fields[:, x < 0].sum(1)


def slices(y, x):
    y[1:][x[1:] > x[:-1]] = x[:-1][x[1:] > x[:-1]] ** 2


@pytest.mark.parametrize(
    "f",
    [
        mask_written_twice,
        update_from_another_array,
        undefined_where_left_out,
        choices,
        reductions,
        rows,
        columns,
        slices,
    ],
)
@pytest.mark.parametrize("backend", ["interpreted", "compiled"])
def test_nothing_is_packed(f, backend):
    prep = check_staged(f, backend=backend)
    assert "positions" not in str(pyad.debug.differentiated(prep))


def source_changes_between_masks(y, x):
    a = x.copy()
    first = a > np.median(a)
    taken = a[first]
    a[:] = a[::-1].copy()
    y[a > np.median(a)] = taken


def array_changes_under_one_formula(y, x):
    a, middle = x.copy(), np.median(x)
    taken = a[a > middle] * 2
    a[:] = np.roll(a, 1)
    y[a > middle] = taken


def array_changes_in_a_loop(y, x):
    a, middle = x.copy(), np.median(x)
    taken = a[a > middle] * 2
    for _ in range(11):
        a = np.roll(a, 1)
    y[a > middle] = taken


def mask_is_written(y, x):
    middle = np.median(x)
    mask = x > middle
    mask[:] = np.roll(mask, 1)
    y[mask] = x[x > middle]


def packed_array_is_written(y, x):
    taken = x[x > -0.9]
    taken[::2] *= 3
    y[x > -0.9] = taken


def axes_of_the_mask_go_first(y, x):
    cube = np.sin(np.arange(20.0).reshape(2, 2, 5) * x)
    cube[0, :, x > 0] += cube[1].T[x > 0]
    y[:] = cube.sum((0, 1))


@pytest.mark.parametrize(
    "f",
    [
        source_changes_between_masks,
        array_changes_under_one_formula,
        array_changes_in_a_loop,
        mask_is_written,
        packed_array_is_written,
        axes_of_the_mask_go_first,
    ],
)
def test_masks_that_only_look_alike(f):
    check(f, draws=6)
