"""What Python needs inside a long loop is guessed to be the same on every trip, and is checked."""

import contextlib
import itertools

import numpy as np
import pytest
from recording_checks import agrees, check, check_staged, draw, prepare, unrolled_loops

import pyad

STEPS = 40


class Craft:
    def __init__(self, floor=-50.0):
        self.floor = floor

    def advance(self, height):
        self.trouble = None
        if height < self.floor:
            self.trouble = f"it has hit the ground at {self.floor}"
            return -1.0
        return np.sin(height)


def fly(y, x, floor):
    craft = Craft(floor)
    for k in range(STEPS):
        y += x * craft.advance(k * x[0] ** 2)
        if craft.trouble:
            y *= 0.9


def sink(y, x, floor):
    craft = Craft(floor)
    for k in range(STEPS):
        y += x * craft.advance(-k * (1 + x[0] ** 2))
        if craft.trouble:
            y *= 0.9


@pytest.mark.parametrize("backend", ["interpreted", "compiled"])
def test_an_arm_that_is_never_taken_is_a_check(backend):
    prep = check_staged(fly, -50.0, backend=backend)
    assert "taken to be the same on every trip" in " ".join(prep.explain().split())


def test_an_arm_that_a_later_call_takes():
    prep = check_staged(sink, -500.0)
    for floor in -20.0, -500.0, 1.0:
        agrees(prep, sink, floor)


def test_an_arm_that_a_late_trip_takes_is_found_while_preparing():
    prep = prepare(sink, -20.0)
    agrees(prep, sink, -20.0, seed=0)
    assert prep.stats.recordings == 1 and len(unrolled_loops(prep)) == 1


def test_an_arm_that_is_always_taken():
    def f(y, x):
        for k in range(STEPS):
            laws = []
            if x[0] * k < 1e3:
                laws.append(np.sin)
            if x[0] * k >= 1e3:
                laws.append(np.cos)
            y += laws[0](y + x)

    check_staged(f)


def test_an_arm_for_the_first_trip_alone():
    def f(y, x):
        craft = Craft()
        craft.law = None
        for k in range(STEPS):
            if k == 0:
                craft.law = np.sin
            y += craft.law(y + x)

    check_staged(f)


def test_a_snapshot_is_written_only_once_it_is_due(tmp_path):
    def f(y, x, due):
        t = 0.0
        for _ in range(STEPS):
            t += 1.0
            y += np.sin(y + x)
            if t > due:
                with open(tmp_path / "snapshots", "a") as file:
                    file.write("late ")

    prep = check_staged(f, 1e9)
    assert not (tmp_path / "snapshots").exists()
    prep.pullback(*draw(1), STEPS - 2.5, seed=np.ones(5))
    assert (tmp_path / "snapshots").read_text() == "late " * 3


def test_a_wrong_guess_repeats_no_effect(capsys):
    def f(x):
        craft = Craft(-20.0)
        for k in range(STEPS):
            print(k)
            x = x + 0.01 * craft.advance(-k * x)
        return x

    slope = (f(1 + 1e-6) - f(1 - 1e-6)) / 2e-6
    capsys.readouterr()
    assert pyad.gradient(f, 1.0) == pytest.approx(slope, rel=1e-6)
    assert capsys.readouterr().out.split() == [str(k) for k in range(STEPS)]


def test_a_loop_whose_only_way_out_is_guessed_away_or_is_an_exception():
    def by_message(y, x):
        craft = Craft(-12.5)
        for k in itertools.count():
            y += x * craft.advance(-k * (1 + x[0] ** 2))
            if craft.trouble:
                break

    def by_exception(y, x):
        with contextlib.suppress(StopIteration):
            while True:
                y += x * x + 0.1
                if y[0] > 2:
                    raise StopIteration

    check(by_message)
    check(by_exception)


def test_a_length_that_a_fixed_mask_gives():
    def f(y, x, is_gas):
        u = np.array([x, 2 * x])
        for _ in range(STEPS):
            gases = u[:, is_gas]
            y += np.sum(gases[(gases > 0.1).nonzero()] ** 2)
            u *= 0.99

    prep = check_staged(f, np.array([True, False, True, True, False]))
    agrees(prep, f, np.array([False, True, False, True, False]))


def test_a_shape_of_two_steady_lengths():
    def f(y, x):
        for _ in range(STEPS):
            y += np.ones((np.sum(y[:2] < 1e9), np.sum(y < 1e9))).sum(axis=0) * np.sin(x + y) / 9

    check_staged(f)


@pytest.mark.parametrize("change", [1, 2, 5, STEPS - 1, STEPS])
def test_an_index_into_objects_that_changes_at_most_once(change):
    def f(y, x):
        laws, regimes = [np.sin, np.cos], (np.arange(STEPS) >= change) * 1
        for regime in regimes:
            y += 0.1 * laws[regime](y + x)

    prep = check(f)
    assert prep.stats.recordings == 1
    assert bool(unrolled_loops(prep)) == (1 < change < STEPS)


def test_a_key_that_becomes_differentiated_is_still_refused():
    def f(y, x):
        rate, later = np.ones(1)[0], [np.ones(1)[0]] * 4
        for _ in range(STEPS):
            y += {1.0: 2.0}[rate] * x
            rate, *later = *later, 1.0 + 0.0 * x[0]

    with pytest.raises(pyad.UnsupportedError, match="differentiated value"):
        prepare(f)


def power_series(x, growth):
    total = 0.0
    for k in range(40):
        size = x * (1 + k * growth)
        terms = np.zeros(int(size + 3))
        for n in range(len(terms)):
            terms[n] = (size / (1 + size)) ** n
        total += terms.sum() + terms[-1]
    return total


@pytest.mark.parametrize("backend", ["interpreted", "compiled"])
@pytest.mark.parametrize("growth", [0.1, 2.0])
def test_a_length_that_changes_is_given_a_bound(growth, backend):
    prep = pyad.prepare_gradient(power_series, 0.7123, growth, backend=backend)
    for x in (0.7123, 1.3123, 2.1123, 2.9123):
        value, slope = prep.value_and_gradient(x, growth)
        above, below = (power_series(x + h, growth) for h in (1e-6, -1e-6))
        assert value == pytest.approx(power_series(x, growth))
        assert slope == pytest.approx((above - below) / 2e-6)
    assert prep.stats.recordings <= 2 and "Unrolled loops: none" in prep.explain()


def test_a_length_past_its_bound_unrolls_and_a_negative_one_raises():
    prep = pyad.prepare_gradient(power_series, 0.7123, 2.0, backend="interpreted")
    assert prep.value_and_gradient(4.0123, 2.0)[0] == pytest.approx(power_series(4.0123, 2.0))
    with pytest.raises((ValueError, IndexError)):
        prep.gradient(-0.3, 2.0)


def test_what_a_run_time_length_would_refuse_unrolls():
    def f(x):
        total = 0.0
        for k in range(12):
            table = np.ones((2, int(x * k) + 1))
            flat = table.ravel()
            flat[0] = x * x
            total += table.sum()
        return total

    value, slope = pyad.value_and_gradient(f, 1.01, backend="interpreted")
    assert value == pytest.approx(f(1.01)) and slope == pytest.approx(24 * 1.01)
