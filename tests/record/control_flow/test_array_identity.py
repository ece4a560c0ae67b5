"""Arrays that `f` stores on objects are one array wherever Python would make them one."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from recording_checks import unrolled_loops

import pyad


def two_names(s, x, n):
    for _ in range(n[0]):
        s.a = s.a + x
        s.b = s.a


def one_step_behind(s, x, n):
    for _ in range(n[0]):
        s.b = s.a
        s.a = s.a + 0 * x


def best_so_far(s, x, n):
    u = x
    for k in range(n[0]):
        u = u * 1.0
        if k % 2 == 0:
            s.a = u
    s.b = u


def an_argument_or_not(s, x, n):
    s.a = x if n[0] > 1 else 2 * x
    s.b = s.c if n[0] > 2 else s.a


def swapped(s, x, n):
    for _ in range(n[0]):
        s.a, s.b, s.c = s.b, s.c, s.a


def made_before_the_loop(s, x, n):
    s.c = 3 * x
    for k in range(n[0]):
        for j in range(k):
            s.a = s.c if j == 1 else s.b + 1
        s.b = s.a


def sharing(run, steps):
    """The final contents, and which of the old and new arrays are one."""
    s = SimpleNamespace(a=np.zeros(2), b=np.ones(2), c=np.full(2, 2.0))
    before = [*vars(s).values(), x := np.array([1.0, 2.0])]
    run(s, x, np.array([steps]))
    arrays = [*vars(s).values(), *before]
    return arrays, [a is b for a, b in itertools.combinations(arrays, 2)]


@pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])
@pytest.mark.parametrize(
    "f",
    [two_names, one_step_behind, best_so_far, an_argument_or_not, swapped, made_before_the_loop],
)
def test_stored_arrays_share_as_in_python(f, backend):
    preps = []
    sharing(lambda *args: preps.append(pyad.preallocate(f, *args, backend=backend)), 5)
    for steps in range(6):
        got, expected = sharing(preps[0], steps), sharing(f, steps)
        assert_array_equal(got[0], expected[0])
        assert got[1] == expected[1], steps
    assert unrolled_loops(preps[0]) == []


def window_at(s, x, n):
    s.window = s.whole[n[0] : n[0] + 2]


def window_moved_by_a_loop(s, x, n):
    for k in range(n[0]):
        s.window = s.whole[k : k + 2]
        x += s.window


@pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])
@pytest.mark.parametrize("f", [window_at, window_moved_by_a_loop])
def test_stored_slice_is_a_view_of_the_callers_array(f, backend):
    def arguments(n):
        return SimpleNamespace(whole=np.arange(8.0), window=np.zeros(2)), np.ones(2), np.array([n])

    prep = pyad.preallocate(f, *arguments(4), backend=backend)
    for n in range(6):
        got, expected = arguments(n), arguments(n)
        prep(*got), f(*expected)
        got[0].window[:] = expected[0].window[:] = -1
        assert_array_equal(got[0].whole, expected[0].whole)
        assert_array_equal(got[1], expected[1])
