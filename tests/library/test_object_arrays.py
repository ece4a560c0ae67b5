"""Arrays of text, dates and objects, from outside and made inside."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from recording_checks import N, agrees, check, check_staged, draw, prepare

import pyad

KINDS = np.array(["wet", "dry", "wet", "wet", "ice"])
SWITCHES = np.array([True, False, True, True, False], dtype=object)
RATES = np.array([1.5, 2, 0.5, 3.0, -1.0], dtype=object)
DAYS = np.arange("2020-01-01", "2020-01-06", dtype="datetime64[D]")


def text_settings(y, x):
    for _ in range(30):
        y += np.where(np.array(KINDS) == "wet", x**2, x) * np.isin(KINDS, ["wet", "ice"])


def text_methods(y, x):
    y[:] = x * KINDS.argsort() * len(np.unique(KINDS)) + np.array(["1.5"]).astype(float)


def object_settings(y, x):
    y[:] = x * RATES.astype(float) + np.sum(x[np.asarray(SWITCHES, dtype=bool)] ** 2)


def dates(y, x):
    y[:] = x * ((DAYS - DAYS[0]) / np.timedelta64(1, "D"))


def ragged_parts(y, x):
    parts = np.asarray([x, np.zeros(N), 3.0], dtype=object)
    assert parts.shape == (3,) and parts[0] is x
    y[:] = parts[0] ** 2 * parts[2]


def parts_of_one_length(y, x):
    parts = np.array([x, x**2], dtype=object)
    assert parts.shape == (2, N) and parts.dtype == object and type(parts[0, 0]) is float
    y[:] = parts.astype(float).sum(axis=0) * parts.T[1].sum()


def cells_that_hold_arrays(y, x):
    cells = np.empty(2, dtype=object)
    cells[0], cells[1] = np.sin(x), x[0]
    cells[0] *= 2
    y[:] = cells[0] * cells[1]


def cells_meet_numbers_one_by_one(y, x):
    cells = np.fromiter([np.arange(N) * (k + 1.0) for k in range(N)], object)
    shifted = x[0] * (cells - x)
    assert shifted.shape == (N,) and shifted.dtype == object
    y[:] = shifted[1] * np.stack(shifted)[3] + np.linalg.norm(x * cells)


def writes_that_views_see(y, x):
    cells = np.zeros(N, object)
    cells[:] = x
    mirrored = np.flip(cells)
    cells += x**2
    cells[:2] = [x[0] * x[1], 1.0]
    numbers = np.asarray(mirrored, float)
    numbers *= np.sum(cells) + np.linalg.norm(cells)
    y[:] = numbers


@pytest.mark.parametrize(
    "f",
    [
        text_settings,
        text_methods,
        object_settings,
        dates,
        ragged_parts,
        parts_of_one_length,
        cells_that_hold_arrays,
        cells_meet_numbers_one_by_one,
        writes_that_views_see,
    ],
)
def test_is_recorded_once(f):
    check_staged(f, draws=2)


def test_cells_are_not_taken_for_rows():
    def f(y, x):
        cells = np.empty(N, dtype=object)
        for k in range(N):
            cells[k] = k * x
        y[:] = np.where(x > 0, cells, 0.0)[1]

    def g(y, x):
        y[:] = np.dot(np.fromiter([k * x for k in range(N)], object), x)

    check(f)
    with pytest.raises(pyad.UnsupportedError, match="objects that holds arrays"):
        check(g)


def test_write_in_a_branch_or_a_loop():
    def f(y, x):
        labels, cells = np.full(N, "low", "U4"), np.zeros(1, object)
        for k in range(N):
            cells[0] = cells[0] + x[k]
            if x[k] > 0:
                labels[k] = "high"
        y[:] = np.where(labels == "high", x**2, x) * cells[0]

    check(f)


@pytest.mark.parametrize(("table", "other"), [(KINDS, "dry"), (SWITCHES, False), (RATES, 7.0)])
def test_change_between_calls_is_seen(table, other):
    def f(y, x, table):
        y[:] = x * (table[0] == other)

    table = table.copy()
    prep = check(f, table, draws=1)
    table[0] = other
    agrees(prep, f, table)


def test_returned_array_holds_real_values():
    def f(y, x):
        y[:] = x
        return np.array([2 * x, "label", x[0]], dtype=object)

    y, x = draw(1)
    doubled, label, first = prepare(f)(y, x)
    assert_array_equal(doubled, 2 * x)
    assert (label, first) == ("label", x[0])


def test_write_by_a_function_is_never_lost():
    def f(y, x):
        cells = np.full(N, 0.5, object)
        np.add(x, x, out=cells)
        y[:] = cells

    with pytest.raises(pyad.PyadError, match="array of objects"):
        check(f)


def test_write_to_one_from_outside_is_refused():
    def f(y, x, kinds):
        kinds[0] = "dry"

    with pytest.raises(pyad.UnsupportedError, match="text or objects from outside"):
        prepare(f, KINDS.copy())
