"""A staged loop can look its index up in a dict, a set or a list, and can list modes."""

import enum

import numpy as np
import pytest
from recording_checks import agrees, check, check_staged, prepare, unrolled_loops

import pyad

STEPS = 40
TIMES = [31, 3, 17, 5, 0, 39, 22, 9, 11, 28, 64, -1]


@pytest.mark.parametrize(
    "value",
    [lambda t: 0.1 * t, lambda t: np.full(5, 0.1 * t), lambda t: (0.1 * t, np.full(5, t + 2.0))],
    ids=["numbers", "arrays", "pairs"],
)
@pytest.mark.parametrize("count", [1, 3, len(TIMES)])
def test_observations_in_a_dict(value, count):
    def f(y, x, observed):
        for t in range(STEPS):
            x = np.sin(x) + 0.1
            if t in observed:
                seen = observed[t]
                y += (x - seen[0]) / seen[1] if isinstance(seen, tuple) else (x - seen) ** 2

    observed = {t: value(t) for t in TIMES[:count]}
    prep = check_staged(f, observed, draws=2)
    agrees(prep, f, {t: value(2 * t) for t in observed})


@pytest.mark.parametrize("kind", [set, frozenset, list, tuple, dict.fromkeys])
@pytest.mark.parametrize("times", [TIMES, [0.5, 3.0, 7, np.int32(9)]])
def test_membership(kind, times):
    def f(y, x, due):
        for t in range(STEPS):
            if t not in due:
                y += np.sin(t * x)
            if 0.5 * t in due:
                y *= 0.9

    check_staged(f, kind(times), draws=2)


def test_observations_in_a_dict_leave_a_loop_to_checkpoint():
    observed = {t: 0.01 * t for t in range(5, 120, 10)}

    def misfit(start):
        u, total = start.copy(), 0.0
        for t in range(120):
            u[1:-1] += 0.1 * np.tanh(np.diff(u, 2))
            if t in observed:
                total += (u[7] - observed[t]) ** 2
        return total

    u, v = np.sin(np.arange(10_000.0)), np.cos(np.arange(10_000.0))
    prep = pyad.prepare_gradient(misfit, u, memory_limit=40 * u.nbytes, backend="interpreted")
    slope = (misfit(u + 1e-6 * v) - misfit(u - 1e-6 * v)) / 2e-6
    assert prep.gradient(u) @ v == pytest.approx(slope, rel=1e-6)


def test_keys_that_change_between_calls():
    observed = {3: 0.5}

    def f(y, x):
        for t in range(STEPS):
            if t in observed:
                y += observed[t] * np.sin(t * x)

    prep = check_staged(f, draws=1)
    observed[20] = 1.5
    agrees(prep, f)
    observed[21] = observed.pop(3)
    agrees(prep, f)


def test_a_default_and_an_index():
    kicks, times = {3: 0.5, 20: -1.5}, [7, 30, 7, 2]

    def f(y, x, later):
        for t in range(STEPS):
            y += kicks.get(t, 0.25) * np.sin(x + y)
            if t in times:
                y *= x[times.index(t)]
            if t in later:
                y += x[later.index(t)]

    prep = check_staged(f, [35, 4, 35])
    agrees(prep, f, [1, 2, 3])


def test_a_missing_key_raises():
    weights = dict.fromkeys(range(STEPS - 1), 0.5)

    def f(y, x):
        for t in range(STEPS):
            y += weights[t] * x

    with pytest.raises(KeyError, match=str(STEPS - 1)):
        prepare(f).pullback(np.zeros(5), np.ones(5), seed=np.ones(5))


@pytest.mark.parametrize("when", ["before", "through", "after", "later"])
def test_observations_that_are_also_written(when):
    def f(y, x):
        observed = {t: x * t for t in TIMES}
        for t in range(STEPS):
            if when == "before":
                observed[17] *= 0.99
            if t in observed:
                seen = observed[t]
                if when == "through":
                    seen *= 0.5
                y += np.sin(seen)
            if when == "after":
                observed[17] *= 0.99
        if when == "later":
            observed[39] *= 2
            y += seen
        y += observed[17]

    check(f, draws=2)


class Flow(enum.Enum):
    SLOW = 1
    FAST = 2


def by_name(speed):
    formulas = []
    if speed < 5:
        formulas.append("slow")
    formulas.append("fast")
    return np.sin(speed) if formulas[0] == "slow" else np.cos(speed) * len(formulas)


def by_member(speed):
    formulas = [Flow.FAST]
    if speed < 5:
        formulas.append(Flow.SLOW)
    return np.sin(speed) if formulas[-1] is Flow.SLOW else np.cos(speed)


@pytest.mark.parametrize("friction", [by_name, by_member])
def test_a_list_of_the_formulas_that_apply(friction):
    def f(y, x):
        for k in range(STEPS):
            y += friction(k * x[2])

    check_staged(f)


def test_a_history_of_modes_that_is_read_before_it_grows():
    def f(y, x):
        history = ["up"]
        for k in range(STEPS):
            if k > 1:
                history.append("up" if k < 0 else history[0])
            if history[-1] != "up":
                y *= 0.5
            y += np.sin(k * x)
            if y[0] > 0.7:
                history.append("down")
            if history[-1] == "down":
                y += 0.1
        y += history.count("down")

    check(f)


def test_list_that_only_the_first_trip_adds_to():
    def f(y, x):
        settings, used = {"rate": 0.1, "floor": 0.5}, []

        def setting(name):
            if name not in used:
                used.append(name)
            return settings[name]

        for _ in range(40):
            y += setting("rate") * np.sin(x + y) + setting("floor")
        y *= len(used)

    prep = check(f)
    assert not any("range(40)" in line for line in unrolled_loops(prep))
