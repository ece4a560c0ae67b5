"""State that a staged loop carries though it is more than numbers of fixed shapes."""

import enum
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from recording_checks import check, check_staged

import pyad

every_backend = pytest.mark.parametrize("backend", ["compiled", "interpreted"])


# Lengths that depend on data


def particles_leave(y, x):
    places = np.outer(np.linspace(0.5, 1, 4), x)
    for _ in range(40):
        places = places + 0.05 * np.cos(places)
        places = places[places[:, 0] < 0.9]
        y += places.sum(axis=0)


def columns_leave(y, x):
    places = np.outer([1.0, 0.5], x)
    for _ in range(40):
        places *= 1.05
        places = places[:, abs(places[0]) < 2]
        y[:2] += np.sin(places).sum(axis=1)
    y += (places.ravel() ** 2).sum() if len(x) > 9 else places.sum()


def near(places):
    i, j = np.triu_indices(len(places), 1)
    keep = abs(places[i] - places[j]) < 0.8
    return i[keep], j[keep]


def neighbour_list(y, x):
    y[:] = x
    pairs, seen = near(y), y.copy()
    for _ in range(40):
        if abs(y - seen).max() > 0.1:
            pairs, seen = near(y), y.copy()
        i, j = pairs
        push = 0.02 * np.tanh(y[i] - y[j])
        np.add.at(y, i, push)
        np.subtract.at(y, j, push)


def lengths_swap(y, x):
    high, low = x[x > 0], x[x <= 0]
    for _ in range(41):
        high, low = np.sin(low) + 0.1, high
        y[: len(high)] += high


def used_only_after_the_loop(y, x):
    for k in range(40):
        chosen = x[x > np.sin(k) - 1]
    y[:] = (chosen**2).sum()


@every_backend
@pytest.mark.parametrize(
    "f", [particles_leave, columns_leave, neighbour_list, lengths_swap, used_only_after_the_loop]
)
def test_arrays_of_changing_length_are_staged(f, backend):
    check_staged(f, backend=backend)


def grows_without_bound(y, x):
    found = x[x > 0]
    for k in range(12):
        found = np.concatenate([found, np.sin(k * x[x > 0])])
    y[:] = (found**2).sum()


def shrinks_as_a_view(y, x):
    rest = y[x.argmax() :]
    for _ in range(3):
        rest += x[0]
        rest = rest[1:]


def is_reshaped_afterwards(y, x):
    block = np.outer(x[:2], x)
    block = block[:, x > 0] if x[0] > 0 else block[:, 1:]
    flat = block.reshape(-1)
    y[:] = flat @ np.arange(len(flat))


@pytest.mark.parametrize("f", [grows_without_bound, shrinks_as_a_view, is_reshaped_afterwards])
def test_other_arrays_of_changing_length_come_out_right(f):
    check(f)


def test_stored_array_of_changing_length_is_the_callers_own_until_rebound():
    def f(s, n):
        for _ in range(n[0]):
            s.a = s.a[s.a > s.a.min()]
        s.b = s.a

    prep = pyad.preallocate(f, SimpleNamespace(a=np.arange(4.0), b=None), np.array([2]))
    for n in range(4):
        s = SimpleNamespace(a=(start := np.arange(4.0)), b=None)
        prep(s, np.array([n]))
        assert_array_equal(s.a, start[n:])
        assert s.b is s.a and (s.a is start) == (n == 0)


# Modes


class Phase(enum.Enum):
    HEATING = 1
    HOLDING = 2
    COOLING = 3


def with_an_enum(y, x):
    phase, level = Phase.HEATING, x[0]
    for _ in range(60):
        if phase is Phase.HEATING and level > 2:
            phase = Phase.HOLDING
        elif phase == Phase.HOLDING and y[1] > 3:
            phase = Phase.COOLING
        if phase is not Phase.HOLDING:
            level += (0.3 + 0.1 * x[1]) * (1 if phase == Phase.HEATING else -level)
        y[1] += 0.2 * level * (phase in {Phase.HOLDING})
    y[0] = level if phase is Phase.COOLING else -level


def with_strings(y, x):
    mode, level = "up", x[0]
    while y[0] < 40:
        y[0] += 1
        if level > 1:
            mode = "down"
        if level < -1:
            mode = "up"
        level += np.cos(x[1]) * (0.3 if mode not in ("down", "off") else -0.4)
        y[1] += level**2


@every_backend
@pytest.mark.parametrize("f", [with_an_enum, with_strings])
def test_state_machine_is_staged(f, backend):
    check_staged(f, backend=backend)


@pytest.mark.parametrize(
    "use",
    [
        len,
        {"up": 1, "down": 5}.get,
        lambda m: m.upper() == "UP",
        lambda m: "o" in m,
        lambda m: [m].count("up"),
    ],
)
def test_mode_is_the_real_value_wherever_else_it_goes(use):
    def f(y, x):
        mode = "up"
        for k in range(5):
            if x[k] > 0:
                mode = "down"
            y[k] = x[k] * use(mode)
        y *= use(mode) + 1

    check(f)


# Orders in memory


def by_a_branch(x):
    square = np.outer(x, x**2)
    return np.asfortranarray(square) if x[0] > 0 else 2 * square


def by_a_loop(x):
    square = np.outer(x, x**2)
    for _ in range(x.argmax()):
        square = np.sin(square).T
    return square


def by_gaps(x):
    wide = np.outer(x, np.repeat(x, 2))
    return wide[:, ::2] if x[0] > 0 else wide[:, :5].copy()


def from_a_history(x):
    squares = [np.outer(x, x**2)]
    for _ in range(x.argmax()):
        squares.append(np.asfortranarray(np.sin(squares[-1])))
    return squares[-1]


def written_through(view):
    def use(square):
        view(square)[1] = 0.5
        return square

    return use


@pytest.mark.parametrize("make", [by_a_branch, by_a_loop, by_gaps, from_a_history])
@pytest.mark.parametrize(
    "step", [lambda a: a, lambda a: (a[..., None] + [1, 2]).sum(2), lambda a: np.roll(a, 1, 0)]
)
@pytest.mark.parametrize(
    "use",
    [
        lambda a: a.ravel("K"),
        lambda a: a * a.flags.c_contiguous,
        *map(written_through, [np.ravel, lambda a: a.reshape(-1), np.ascontiguousarray]),
    ],
)
def test_array_has_the_layout_of_the_path_that_made_it(make, step, use):
    def f(y, x):
        y[:] = x * (use(step(make(x))).flatten() @ np.arange(25))

    check(f, draws=6)


@pytest.mark.parametrize("make", [by_a_branch, by_a_loop, by_gaps, from_a_history])
def test_reading_an_array_of_either_layout_needs_no_guard(make):
    check_staged(lambda y, x: np.copyto(y, make(x).reshape(-1)[::5] + make(x).ravel()[:5]))


def test_masked_array_that_is_written_under_another_name_is_read_afresh():
    def f(y, x):
        a = b = x[x > -0.5]
        for k in range(40):
            a = a[a > 0.1 * k] if k % 2 else a
            a *= 1.01
        y[:] = b.sum()

    check(f)


def test_array_that_a_branch_picks_shares_memory_with_its_original():
    def f(y, x):
        doubled = 2 * x
        picked = x if x[0] > 0 else doubled
        y[:] = x * (np.shares_memory(picked, x) + 2 * np.shares_memory(doubled, picked))

    check(f, draws=6)
