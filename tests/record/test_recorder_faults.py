"""Functions that never end, files that change, and Ctrl-C: a clear error, and nothing harmed."""

import contextlib
import importlib.util
import itertools
import linecache
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pyad

BILLION = 10**9
TABLE = dict.fromkeys(range(7), 1.0)


def for_with_a_break(x):
    total = 0.0
    for i in range(BILLION):
        total += x[0] * int(str(i)[-1])
        if total < 0:
            break


def for_that_emits_nothing(x):
    names = {}
    for i in range(BILLION):
        names[i % 7] = str(i)


def while_on_data(x):
    total, log = x[0], []
    while total < BILLION:
        total += x[0]
        log.append(None)


def while_that_emits_nothing(x):
    i, log = 0, set()
    while i < BILLION:
        log.add(i % 7)
        i += 1


def while_in_a_generator(x):
    def count():
        i = 0
        while i < BILLION:
            i += 1
        yield i

    return next(count())


def nested_comprehension(x):
    return {0 for _ in range(1000) for _ in range(1000) for _ in range(1000)}


def endless_iterator(x):
    return [0 for _ in itertools.cycle("ab")]


def while_on_large_arrays(x):
    u, log = np.ones(100_000) * x[0], []
    while u[0] < BILLION:
        u = u + 1
        log.append(None)


def while_that_keeps_large_arrays(x):
    kept = {0: np.ones(100_000) * x[0]}
    while kept[len(kept) - 1][0] < BILLION:
        kept[len(kept)] = kept[len(kept) - 1] + 1


def new_constants_on_each_trip(x):
    for i in itertools.count():
        x += np.array(range(i, i + 10_000), float)[5] * TABLE[i % 7]


def fibonacci(x, n=50):
    return 1 if n < 2 else fibonacci(x, n - 1) + fibonacci(x, n - 2)


@pytest.mark.parametrize(
    ("f", "cost"),
    [
        (for_with_a_break, "statements"),
        (for_that_emits_nothing, "statements"),
        (while_on_data, "statements"),
        (while_that_emits_nothing, "statements"),
        (while_in_a_generator, "trips"),
        (nested_comprehension, "trips"),
        (endless_iterator, "trips"),
        (while_on_large_arrays, "bytes of evaluation"),
        (while_that_keeps_large_arrays, "bytes of arrays"),
        (new_constants_on_each_trip, "bytes of arrays"),
        (fibonacci, "calls"),
    ],
)
def test_a_billion_trips_that_cannot_be_staged_are_refused(f, cost):
    x = np.ones(1)
    with pytest.raises(pyad.UnsupportedError, match=f"(?s)limit of [0-9,]+ {cost}.*_faults.py"):
        pyad.preallocate(f, x, size_limit=6000)
    assert_array_equal(x, 1)


def test_an_unrolled_loop_frees_the_arrays_that_it_has_finished_with():
    def f(x):
        u, log = x * 1.0, []
        while u[0] < 200:
            u = u + 1
            log.append(None)
        return np.sum(u * u)

    # Together they would be four times what this limit allows.
    gradient = pyad.gradient(f, np.zeros(100_000), size_limit=2000, backend="interpreted")
    assert_array_equal(gradient, 400)


def direct(x):
    return direct(x * 2)


def on_data(x):
    return on_data(x + 1) if x[0] > 0 else x[0]


def through_c(x):
    return sorted([x], key=through_c)


def through_pyad(x):
    return pyad.gradient(through_pyad, x)[0]


class Loop:
    @property
    def value(self):
        return self.value


@pytest.mark.parametrize("f", [direct, on_data, through_c, through_pyad, lambda x: Loop().value])
def test_runaway_recursion_raises_as_in_python(f):
    limit = sys.getrecursionlimit()
    with pytest.raises(RecursionError):
        pyad.gradient(f, np.ones(1))
    assert sys.getrecursionlimit() == limit
    assert pyad.gradient(np.sum, np.ones(1)) == 1


def test_recursion_may_go_as_deep_as_in_python():
    def power(x, n=800):
        return 1.0 if n == 0 else x[0] * power(x, n - 1)

    assert pyad.gradient(power, np.ones(1), backend="interpreted") == 800


def with_a_handler(state, x):
    try:
        for _ in range(50):
            state.u = state.u + np.sin(x)
            state.steps += 1
    except KeyboardInterrupt:
        state.note = "stopped early"
    return np.sum(state.u)


def with_a_manager(state, x):
    with contextlib.suppress(BaseException):
        state.steps += 1
        state.u = state.u + 50 * np.sin(x)
    return np.sum(state.u)


@pytest.mark.parametrize("f", [with_a_handler, with_a_manager])
def test_ctrl_c_while_recording_is_not_for_the_function_to_catch(f):
    def press_in_sine(frame, event, _):
        if np.sin in [v for v in frame.f_locals.values() if isinstance(v, np.ufunc)]:
            raise KeyboardInterrupt

    u, x, previous = np.ones(2), np.zeros(2), sys.gettrace()
    state = SimpleNamespace(u=u, steps=0)
    sys.settrace(press_in_sine)
    try:
        with pytest.raises(KeyboardInterrupt):
            pyad.gradient(f, state, x, wrt=1)
    finally:
        sys.settrace(previous)
    assert vars(state) == {"u": u, "steps": 0}
    assert_array_equal(pyad.gradient(f, state, x, wrt=1), 50)


SOURCE = """
RATE = 2.0
def helper(x):
    return x * RATE
def f(x):
    total = 0.0
    for k in range(3):
        total += helper(x)[0] * 1.5
    return total
"""


@pytest.mark.parametrize(
    "edited",
    [
        SOURCE.replace("1.5", "7.5"),
        SOURCE.replace("x * RATE", "x / RATE"),
        "\n\n" + SOURCE,
        SOURCE.replace("def f(x):", "def f(x:"),
        None,
    ],
    ids=["constant", "helper", "moved", "broken", "deleted"],
)
def test_a_file_edited_since_import_gives_the_code_that_is_running(edited, tmp_path):
    path = tmp_path / "model.py"
    path.write_text(SOURCE)
    spec = importlib.util.spec_from_file_location("model", path)
    module = importlib.util.module_from_spec(spec)
    exec(compile(SOURCE, str(path), "exec"), vars(module))
    path.unlink() if edited is None else path.write_text(edited)
    linecache.checkcache()

    x = np.ones(1)
    prep = pyad.prepare_gradient(module.f, x)
    assert prep.gradient(x) == 9
    module.RATE = 4.0
    assert prep.gradient(x) == 18

    path.write_text(reloaded := SOURCE.replace("range(3)", "range(10)"))
    exec(compile(reloaded, str(path), "exec"), vars(module))
    assert pyad.gradient(module.f, x) == 30
