"""Objects keep their identity and their hooks while they are recorded."""

import collections
import functools
import itertools
import queue
import re
import sys
import threading
import types
import typing
import weakref

import numpy as np
import pytest
import scipy.sparse
from recording_checks import agrees, check, check_staged

import pyad


def test_membership_is_the_containers_own():
    both = re.IGNORECASE | re.DOTALL

    def f(y, x):
        tests = both in both, b"ab" in b"abc", "a" in {"a": 1}.keys(), 1 in collections.deque([1])
        y[:] = x * [*tests, 2 in {"a": 1}.values()]

    assert check(f).stats.recordings == 1


@pytest.mark.parametrize(
    "make", [itertools.count, lambda: enumerate(range(50)), lambda: reversed(range(50))]
)
def test_iterator_advances_through_its_own_method(make):
    def f(y, x):
        following = make().__next__
        for _ in range(40):
            y += x * np.sum(following())

    check(f, draws=1)


def test_recursion_through_a_cache_of_the_functions_own_is_not_exponential():
    def f(y, x):
        @functools.cache
        def worth(step, ups):
            if step == 30:
                return np.sin(x * ups / 30)
            return (worth(step + 1, ups) + worth(step + 1, ups + 1)) / 2

        y[:] = worth(0, 0)

    check(f, draws=1)


@pytest.mark.parametrize("getter", [dict.get, dict.__getitem__])
def test_dict_whose_items_are_its_attributes(getter):
    class Settings(dict):
        __getattr__, __setattr__ = getter, dict.__setitem__

    def f(y, x, settings):
        state = Settings(level=x[0])
        for _ in range(40):
            state.level = np.sin(state.level) + settings.gain * x[1]
        y[:] = state["level"]

    prep = pyad.prepare_pullback(f, np.zeros(2), np.ones(2), Settings(gain=1.0))
    for settings in Settings(gain=0.5), Settings(gain=0.25):
        y, expected = np.zeros((2, 2))
        f(expected, np.ones(2), settings)
        prep.pullback(y, np.ones(2), settings, seed=np.ones(2))
        np.testing.assert_allclose(y, expected)
    assert prep.stats.recordings == 1 and "Unrolled loops: none" in prep.explain()


class Field:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values

    def __iadd__(self, other):
        self.values += other
        return self


def test_object_with_an_array_method_serves_as_that_array():
    def f(y, x):
        field = Field(x**2)
        y[:] = field
        for _ in range(40):
            field += 0.1 * np.sin(field)
            np.asarray(field)[0] *= 0.9
            y += x * field + np.concatenate([field, x]).mean()

    assert check(f).stats.recordings == 1


@typing.runtime_checkable
class Shaped(typing.Protocol):
    shape: tuple[int, ...]


def test_code_that_is_written_for_any_kind_of_array():
    def f(y, x, gain):
        xp = x.__array_namespace__()
        y[:] = xp.sin(x) * (2 if isinstance(x, Shaped) else 3)
        y *= gain if isinstance(gain, Shaped) else gain**2

    check_staged(f, 1.5)


class Node:
    def __init__(self, value, parent=None):
        self.value, self.parent = value, parent and weakref.ref(parent)


def events_in_a_priority_queue(y, x):
    pending, events = queue.PriorityQueue(), [Node(time) for time in x]
    for k, event in enumerate(events):
        pending.put((event.value, k, event))
    total = 0.0
    while not pending.empty():
        time, _, event = pending.get()
        total = total / 2 + time
        event.value = total**2
    y[:] = [event.value for event in events]


def an_array_through_a_queue(y, x):
    line, u = queue.SimpleQueue(), x**2
    for _ in range(40):
        line.put(u)
    for _ in range(40):
        line.get()[0] += x[1]
    y[:] = u


def a_queue_that_a_thread_fills(y, x):
    line = queue.Queue()
    threading.Thread(target=lambda: line.put(3.0)).start()
    y[:] = line.get(timeout=30) * x


def weak_references(y, x):
    root = Node(x**2)
    leaf, alive = Node(x, root), weakref.WeakSet([root])
    weakref.ref(root.value)()[0] = x[1]
    y[:] = leaf.parent().value * leaf.value * (1 + (root in alive))


class Delegating:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)


class Doubling:
    """With no `__get__`, it leaves reading to the instance."""

    def __set__(self, instance, value):
        vars(instance)["value"] = 2 * value


class Doubled:
    value = Doubling()


def attribute_hooks_of_one_direction(y, x):
    holder = Doubled()
    holder.value = x**2
    y[:] = Delegating(holder).value


def questions_that_libraries_ask(y, x):
    u = np.array(x, copy=np._CopyMode.ALWAYS)
    np.array(u, copy=np._CopyMode.IF_NEEDED)[0] = 0
    y[:] = u * x * (2 if scipy.sparse.issparse(x) else 3)


@pytest.mark.filterwarnings("ignore:.*recorded")
@pytest.mark.parametrize(
    "f",
    [
        events_in_a_priority_queue,
        an_array_through_a_queue,
        a_queue_that_a_thread_fills,
        weak_references,
        attribute_hooks_of_one_direction,
        questions_that_libraries_ask,
    ],
)
def test_objects_keep_their_identity_and_their_hooks(f):
    check(f)


def test_looking_up_the_variables_of_a_caller_is_refused():
    def evaluate(name):
        return sys._getframe(1).f_locals[name]

    def f(y, x):
        y[:] = evaluate("x")

    with pytest.raises(pyad.UnsupportedError, match="caller's variables"):
        check(f)


def test_calling_an_object_asks_it_for_no_attribute():
    class Counting:
        asked = 0

        def __getattr__(self, name):
            self.asked += 1
            return 2.0

        def __call__(self, u):
            return self.gain * u

    def f(y, x):
        scale = Counting()
        y[:] = scale(x) * scale.asked

    check_staged(f)


def test_an_object_in_the_place_of_a_module_is_guarded(monkeypatch):
    class Facade:
        def __getattr__(self, name):
            return getattr(self.module, name)

    facade = Facade()
    facade.module = types.ModuleType("tuning")
    facade.module.gain = 2.0
    monkeypatch.setitem(sys.modules, "tuning", facade)

    def gains():
        from tuning import gain

        yield "gain", gain

    def f(y, x):
        y[:] = dict(gains())["gain"] * x

    prep = check_staged(f)
    facade.module = types.SimpleNamespace(gain=3.0, __name__="tuning")
    agrees(prep, f)
