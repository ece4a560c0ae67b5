"""Loops and branches on data stay in the program, and give what Python gives."""

import itertools
import math
from collections import deque, namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
from recording_checks import (
    agrees,
    check,
    check_staged,
    draw,
    prepare,
    unrolled_loops,
    watch_attempts,
)

import pyad

STAGED, UNROLLED = [], []


def staged(f):
    STAGED.append(f)
    return f


def may_unroll(f):
    UNROLLED.append(f)
    return f


@staged
def elif_chain_in_an_element_loop(y, x):
    for i in range(len(x)):
        if x[i] > 0.5:
            y[i] = x[i] ** 2
        elif -0.5 < x[i] <= 0:
            y[i] = math.sin(x[i])
        elif x[i] > 0 and not x[i - 1] > 0 or i == 2:
            y[i] = 3 * x[i - 1]
        else:
            y[i] = -x[i]


@staged
def triangular_nest(y, x):
    for i in range(5):
        for j in range(i + 1, 5):
            y[i] += x[i] * x[j]
        y[i] += x[:i] @ y[:i]


@staged
def while_until_converged(y, x):
    y[:] = 2 + x
    while abs(y * y - (2 + x)).max() > 1e-13:
        y[:] = 0.5 * (y + (2 + x) / y)


@staged
def break_continue_and_else(y, x):
    for i, value in enumerate(x):
        if value < -0.3:
            continue
        if value > 0.7:
            y[i] = -value
            break
        y[i] = value**3
    else:
        y *= x


@staged
def while_else_with_an_assignment_expression(y, x):
    k = 0
    while (step := x[k] ** 2) < 0.6:
        y += step
        k += 1
        if k == 5:
            break
    else:
        y[k] = step


def first_pair_above(x, limit):
    for i in range(5):
        for j in range(i):
            if x[i] * x[j] > limit:
                return x[i] * x[j], x * x[j]
    return 0.0, -x


@staged
def return_from_inside_two_loops(y, x):
    product, scaled = first_pair_above(x, 0.3)
    y[:] = product + scaled


@staged
def early_return_from_the_function_itself(y, x):
    y[:] = x * x
    if x[0] > 0:
        return
    y += x


@staged
def zip_reversed_and_enumerate(y, x):
    for k, (a, b) in enumerate(zip(x, reversed(x[1:])), 1):
        y[k] = a * b * k
    for i in reversed(range(0, 5, 2)):
        y[i] += y[i - 1] * x[i]


@staged
def product_ndindex_and_count(y, x):
    for i, j in itertools.product(range(5), range(1, 3)):
        y[i] += x[j] * x[i]
    for i, j in np.ndindex(2, 3):
        y[i + j] *= x[j]
    for n in itertools.count(1):
        y += x / n
        if n * n * (2 + x[0]) > 30:
            break


@staged
def variable_bound_on_some_paths(y, x):
    for i in range(5):
        if x[i] == x.max():
            largest = x[i]
    y[:] = largest * x


@staged
def loop_variable_is_read_afterwards(y, x):
    for i in range(5):
        if x[i] > 0.2:
            break
    y[i] = x[i] ** 2


@staged
def first_trip_differs_in_kind(y, x):
    previous = None
    for _ in range(6):
        y[:] = np.sin(x + y) if previous is None else np.sin(previous * x)
        previous = y.copy()


@staged
def three_buffers_rotate(y, x):
    old, now, new = x.copy(), x * x, y
    for _ in range(7):
        new[:] = np.sin(now) - 0.5 * old
        old, now, new = now, new, old
    y += now


@staged
def buffers_swap_until_converged(y, x):
    u, new = y, np.empty(5)
    for _ in range(200):
        new[:] = 0.3 * np.cos(u) + x
        if np.abs(new - u).max() < 1e-13:
            break
        u, new = new, u
    if u is not y:
        y[:] = u


@staged
def branch_chooses_the_array_to_write(y, x):
    other = np.ones(5)
    for i in range(5):
        target = y if x[i] > 0 else other
        target[i] += x[i] ** 2
    y *= other


State = namedtuple("State", "u t")


@dataclass
class Body:
    position: np.ndarray
    clock: float = 0.0


@staged
def structures_are_rebuilt_on_each_trip(y, x):
    state, body, parts = State(x, 0), Body(x), {"sum": 0 * x}
    for _ in range(8):
        state = State(np.sin(state.u), state.t + x[0])
        body = Body(body.position * np.cos(x), body.clock + 0.5)
        parts = {"sum": parts["sum"] + state.u}
    y[:] = state.u * state.t + body.position * body.clock + parts["sum"]


@staged
def snapshots_are_appended(y, x):
    frames, peaks, pairs = [x.copy()], [], []
    u = x.copy()
    for step in range(12):
        u = np.sin(u + x)
        if step % 3 == 0:
            frames.append(u)
        pairs += [(step, u[0])]
        if u[1] > 0:
            peaks.append(u[1])
    y[:] = np.array(frames).sum(axis=0) + frames[-1] + pairs[3][1] + sum(peaks) + len(peaks)


@staged
def assertion_that_holds(y, x):
    for i in range(5):
        assert abs(x[i]) < 2, f"{x[i]:.3f} is too large"
        y[i] = x[i] ** 2


@staged
def variable_stays_none_on_some_paths(y, x):
    best = None
    for i in range(5):
        if x[i] > 0.5 and (best is None or x[i] > x[best]):
            best = i
    if best is not None:
        y[best] = x[best] ** 2


@staged
def sums_of_comprehensions(y, x):
    for i in range(5):
        y[i] = sum(x[j] * x[i] for j in range(5) if j != i if x[j] > -0.5)
        y[i] += sum([x[j] * x[k] * value for j in range(i) for k, value in enumerate(x)], 1.0)
    y += sum(np.sin(x * k) / k**2 for k in range(1, 1000))


@staged
def dict_is_updated(y, x):
    state = {"u": x, "t": 0}
    for _ in range(9):
        state.update({"u": np.sin(state["u"])}, t=state["t"] + x[0])
    y[:] = state["u"] * state["t"]


@may_unroll
def name_sum_means_something_else(y, x, sum=max):
    y[:] = sum(v * v for v in x if v > -0.9)


@staged
def deque_is_a_window_and_list_is_reversed(y, x):
    window, pair = deque([x], maxlen=3), [x * x, np.zeros(5)]
    for _ in range(40):
        window.appendleft(np.sin(window[0] + 0.5 * window[-1]))
        pair[1][:] = np.sin(pair[0]) + window[1]
        pair.reverse()
    y[:] = sum(window) + pair[0]


@may_unroll
def appended_array_is_written_on_the_next_trip(y, x):
    u, frames = x.copy(), []
    for i in range(5):
        if x[i] > 0:
            u *= 0.8
            u = np.sin(x)
        frames.append(u)
    y[:] = sum(frames)


RATES = [0.01 * k for k in range(40)]


@staged
def long_loops_index_lists(y, x):
    buffers = [x.copy(), np.zeros(5)]
    for n, rate in enumerate(RATES):
        buffers[(n + 1) % 2][:] = np.sin(buffers[n % 2] + rate * RATES[-n]) + (x[0], 0.5)[n % 2]
    y[:] = buffers[0]


@may_unroll
def none_is_passed_on(y, x):
    found = None
    for value in x:
        if value > 0.7:
            found = value
    y[:] = x * (found or 2.0)


@may_unroll
def long_list_grows_while_it_is_iterated(y, x):
    values = [float(k) for k in range(40)]
    for value in values:
        if value == 3:
            values.append(100.0)
        y += value * x


def factorial(n):
    result = 1
    for k in range(2, n + 1):
        result *= k
    return result


def test_loop_that_only_works_out_ints_does_not_unroll_the_loop_around_it():
    def f(y, x):
        for _ in range(1000):
            y[:] = np.sin(y + x) * np.ones(factorial(3)).sum() / 9

    assert "range(1000)" not in "".join(unrolled_loops(check(f)))


@may_unroll
def array_is_written_under_one_name_and_read_under_another(y, x):
    u = y
    for _ in range(3):
        u += x
        u = u * x
    y += u


@may_unroll
def alias_reaches_an_array_only_after_two_trips(y, x):
    first, second = np.zeros(5), np.ones(5)
    for _ in range(3):
        first, second = second, y
    first += x * x


@may_unroll
def appended_array_is_written_later(y, x):
    u, frames = x.copy(), []
    for _ in range(4):
        u *= x
        frames.append(u)
    y[:] = sum(frames)


@may_unroll
def list_is_read_while_it_grows(y, x):
    states = [x]
    for _ in range(4):
        states.append(np.sin(states[-1]))
    y[:] = states[-1]


@may_unroll
def list_grows_while_it_is_iterated(y, x):
    queue = [x[0]]
    for value in queue:
        if abs(value) < 1.5:
            queue.append(2 * abs(value) + 0.3)
    y[:] = sum(queue)


@may_unroll
def iterator_is_resumed_after_a_break(y, x):
    items = enumerate(x)
    for _, value in items:
        if value > 0:
            break
    for i, value in items:
        y[i] = value**2


@may_unroll
def shape_grows(y, x):
    u = x
    for _ in range(4):
        u = np.concatenate([u, u[-1:] ** 2])
    y[:] = u[-5:]


@may_unroll
def rebuilt_object_is_also_changed(y, x):
    body = first = Body(x * x)
    for _ in range(3):
        body.clock += x[0]
        body = Body(body.position * x, body.clock)
    y[:] = body.position * first.clock


@may_unroll
def arms_give_different_kinds(y, x):
    mode = "square" if x[0] > 0 else None
    y[:] = x * x if mode == "square" else x


def halvings(value):
    return value if abs(value) < 0.01 else halvings(value / 2) * 1.5


@may_unroll
def recursion_ends_on_data(y, x):
    y[:] = halvings(x[0]) * x


@may_unroll
def generator_ends_on_data(y, x):
    def times():
        t = 0.0
        while t < 1:
            yield t
            t += 0.3 + x[0] ** 2

    for t in times():
        y += t * x


@may_unroll
def raise_on_data_is_caught(y, x):
    for i in range(5):
        try:
            if x[i] < 0:
                raise ArithmeticError
            y[i] = x[i] ** 2
        except ArithmeticError:
            y[i] = 3 * x[i]
        finally:
            y[0] += x[i]


@may_unroll
def failed_check_is_caught(y, x):
    for i in range(5):
        try:
            y[i] = math.sqrt(x[i]) + x[i + 1]
        except (ValueError, IndexError):
            y[i] = -x[i]


@may_unroll
def window_overhangs_the_end(y, x):
    for i in range(5):
        y[i] = x[i : i + 3].prod()


@pytest.mark.parametrize("backend", ["compiled", "interpreted"])
@pytest.mark.parametrize("f", STAGED, ids=lambda f: f.__name__)
def test_one_recording_serves_every_path(f, backend):
    check_staged(f, backend=backend)


@pytest.mark.parametrize("f", UNROLLED, ids=lambda f: f.__name__)
def test_what_cannot_be_staged_is_still_right(f):
    check(f, draws=6)


def test_rotation_with_a_trip_count_that_changes():
    def f(y, x, steps):
        a, b, c = y, x * x, np.cos(x)
        for _ in range(steps):
            a[:] = np.sin(b + c)
            a, b, c = b, c, a
        c *= x
        y += a

    prep = prepare(f, 4)
    for steps in range(7):
        agrees(prep, f, steps)
    assert prep.stats.recordings == 1


def test_int_that_sets_a_shape_may_change():
    def f(y, x, n):
        y[:n] = x[-n:] * np.arange(n)

    prep = prepare(f, 2)
    for n in (2, 3, 4, 2):
        agrees(prep, f, n)


def test_only_the_loop_whose_index_python_needs_is_unrolled():
    weights = (0.1, 0.2, 0.3)

    def f(y, x):
        for _ in range(50):
            for q in range(3):
                for i in range(5):
                    y[i] = np.sin(y[i] + weights[q] * x[i])

    (line,) = unrolled_loops(check(f))
    assert "for q in" in line and "tuple" in line


def test_list_that_outgrows_its_room_gets_more():
    def f(y, x, steps):
        frames = []
        for n in range(steps):
            frames.append(np.full(2000, np.sin(n * x[0])))
        y[:] = np.mean(frames, axis=0)[:5]

    prep = prepare(f, 3)
    agrees(prep, f, 40)


def test_size_of_a_recording_does_not_depend_on_trip_counts():
    def f(y, x, a):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                if a[i, j] > 0:
                    y[0] += a[i, j] * x[1]

    for n in (50, 2000):
        prepare(f, np.ones((n, n)), size_limit=200)


def test_preparing_does_not_run_the_program():
    def f(y, x):
        for _ in range(10**15):
            y += np.sin(x)

    assert unrolled_loops(prepare(f)) == []


def test_variable_that_no_path_bound_raises():
    def f(y, x):
        for value in x:
            if value > 5:
                found = value
        y[:] = found

    y, x = draw(0)
    prep = pyad.prepare_pullback(f, y, x + 10)
    with pytest.raises(UnboundLocalError):
        prep.pullback(y, x, seed=x)


def test_a_chain_that_cannot_be_merged_costs_one_restart(monkeypatch):
    def f(y, x):
        if x[0] > 2:
            part = x[:1]
        elif x[0] > 0.5:
            part = 1.0
        elif x[0] > 0.4:
            part = x[:3]
        elif x[0] > 0.3:
            part = "none"
        else:
            part = x
        y[:] = x * np.size(part)

    attempts = watch_attempts(monkeypatch)
    prep = prepare(f)
    assert len(attempts) == 2
    for seed in range(1, 5):
        agrees(prep, f, seed=seed)
