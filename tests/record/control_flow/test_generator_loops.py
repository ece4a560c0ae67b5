"""A loop over a generator is staged, and means what it does in Python."""

import contextlib
import itertools

import numpy as np
import pytest
from recording_checks import agrees, check, check_staged, prepare, unrolled_loops

STEPS = 40


def cool(u):
    while True:
        u -= 0.01 * np.sin(u)
        yield u


def fresh(u, count):
    yield u
    for _ in range(count):
        u = np.sin(u) + 0.1
        yield u


def in_place(y, x):
    for u in itertools.islice(cool(x.copy()), STEPS):
        y += u
    y *= u


def rebound(y, x):
    total = 0
    for k, u in enumerate(fresh(x, STEPS), 2):
        total += u[k % 5] / k
    y += total * u


def stopped_on_data(y, x):
    state = x.copy()
    for u in cool(state):
        if abs(u[0]) < 0.05:
            break
        if u[1] > 0:
            continue
        y += 0.1 * u
    y += state


def returning(y, x):
    def first_small():
        for k, u in enumerate(fresh(x, 4)):
            if u[0] > 0.2:
                return k * u
        return -u

    y += first_small()


def with_else(y, x):
    for u in fresh(x, 3):
        if u[0] > 0.5:
            break
    else:
        y += 1
    y += u


def one_step_too_many(y, x):
    state = x.copy()
    for u, k in zip(cool(state), range(STEPS), strict=False):
        y += k * u
    y *= state


def no_step_too_many(y, x):
    state = x.copy()
    for k, u in zip(range(STEPS), cool(state), strict=False):
        y += k * u
    y *= state


def delegating(y, x):
    def phases(u):
        yield from fresh(u, STEPS)
        for v in itertools.islice(cool(u.copy()), STEPS):
            if v[0] > 0.3:
                yield v * v

    for u in phases(x):
        y += 0.1 * u
        if y[1] > 2.5:
            break


def summed(y, x):
    y += sum(u * u for u in fresh(x, STEPS))


def nested(y, x):
    for u in fresh(x, 12):
        for v in fresh(u, 12):
            y += 0.01 * u * v


def through_iter(y, x):
    class Run:
        def __iter__(self):
            self.u = x
            for _ in range(STEPS):
                self.u = np.cos(self.u)
                yield self

    for run in Run():
        y += run.u


@pytest.mark.parametrize(
    "f",
    [
        *(in_place, rebound, stopped_on_data, returning, with_else, one_step_too_many),
        *(no_step_too_many, delegating, summed, nested, through_iter),
    ],
)
def test_it_stays_a_loop(f):
    check_staged(f)


def test_the_number_of_steps_may_change():
    def f(y, x, count):
        for u in itertools.islice(cool(x), count):
            y += u * u
        y += x

    prep = check_staged(f, 7, backend="compiled")
    agrees(prep, f, 30)
    assert prep.stats.recordings == 1
    agrees(prep, f, 0)
    with pytest.raises(ValueError, match="Stop argument"):
        agrees(prep, f, -1)


def test_a_loop_over_an_object_that_yields_leaves_its_caller_staged():
    class Walls:
        sides = (0, -1)

        def __iter__(self):
            yield from self.sides

    def f(y, x, walls):
        for _ in range(STEPS):
            for side in walls:
                y[side] *= 0.9
            y += 0.1 * np.sin(x + y)

    assert "STEPS" not in str(unrolled_loops(check(f, Walls())))


def resumed(y, x):
    steps = fresh(x, 9)
    for u in itertools.islice(steps, 3):
        y += u
    for u in steps:
        y *= u


def skipping(y, x):
    steps = fresh(x, 9)
    for u in steps:
        y += u * next(steps)


def overtaken(y, x):
    for before, u in zip(x, cool(x), strict=False):
        y += before * u


def exhausting(y, x):
    weights = iter([1.0, 2.0, 3.0])
    with contextlib.suppress(StopIteration):
        for u in fresh(x, 9):
            y += u * next(weights)


def raising(y, x):
    def guarded(u):
        try:
            yield u
        except ZeroDivisionError:
            y[:] = 7

    try:
        for u in guarded(x):
            y += u + 1 // len(())
    except ZeroDivisionError:
        y += x * x


def cleaning_up(y, x):
    def scaled():
        try:
            yield 1.0
            yield 2.0
        finally:
            y[:] = np.sin(y)

    for _ in range(12):
        for weight in scaled():
            y += weight * x
            break


def walking(y, x):
    def halves(u):
        yield u
        if abs(u[0]) > 0.1:
            yield from halves(0.5 * u)

    for u in halves(x):
        y += u * u


@pytest.mark.parametrize(
    "f", [resumed, skipping, overtaken, exhausting, raising, cleaning_up, walking]
)
def test_other_uses_pull_one_item_at_a_time(f):
    check(f)


def test_an_error_in_the_generator_is_its_own():
    def f(y, x):
        def checked():
            for u in cool(x + 2):
                if u[0] < 0.5:
                    raise FloatingPointError("too cold")
                yield u

        for u in checked():
            y += u

    with pytest.raises(FloatingPointError, match="too cold"):
        agrees(prepare(f), f)
