"""Edits to the classes, defaults and containers that a recording read are seen by the next call."""

import collections
import functools
import itertools
import json
import math
from datetime import timedelta
from fractions import Fraction
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import sample_classes
from recording_checks import agrees, check, draw, prepare
from sample_classes import Base, Derived, Vector

import pyad

SETTINGS = {"gain": 1.5}


@pytest.mark.parametrize(
    "edit",
    [
        lambda patch: patch.setattr(Base, "scale", 5.0),
        lambda patch: patch.setattr(Derived, "scale", 7.0, raising=False),
        lambda patch: patch.setattr(Base, "weights", np.ones(5)),
        lambda patch: patch.setattr(Base, "double", staticmethod(lambda x: 3 * x)),
        lambda patch: patch.setattr(Derived, "response", lambda self, x: x),
        lambda patch: patch.setattr(Base.response, "__code__", (lambda self, x: x * x).__code__),
        lambda patch: patch.setattr(Base, "make", classmethod(lambda cls, gain: cls(2 * gain))),
        lambda patch: patch.setattr(Derived, "missing", 4.0, raising=False),
    ],
)
def test_edit_to_a_class_is_seen(edit, monkeypatch):
    def f(y, x):
        model = Derived.make(x[0])
        model.level = x[1]
        y[:] = model.response(x) + model.extra + model.cached + getattr(model, "missing", 1.0)

    prep = check(f, draws=1)
    edit(monkeypatch)
    agrees(prep, f)
    agrees(prep, f)
    assert prep.stats.recordings <= 2


def test_edits_to_defaults_lists_and_operands_of_overloads_are_seen(monkeypatch):
    terms = [1.0, 2.0]

    def weighted(x, gain=2.0, *, shift=0.5):
        return gain * x + shift

    def f(y, x):
        y[:] = weighted(x) * sum(terms) + (Vector(x[0], 0.0) * 2).a

    prep = check(f, draws=1)
    for edit in (
        lambda: terms.append(4.0),
        lambda: terms.__setitem__(0, -1.0),
        lambda: setattr(weighted, "__defaults__", (3.0,)),
        lambda: weighted.__kwdefaults__.update(shift=2.0),
        lambda: monkeypatch.setattr(sample_classes, "TABLE", np.full(5, 9.0)),
    ):
        edit()
        agrees(prep, f)


def test_global_that_keeps_changing_becomes_an_input(monkeypatch):
    def f(y, x):
        y[:] = SETTINGS["gain"] * x

    prep = prepare(f)
    for gain in (2.0, 3.0, 4.0, 5.0):
        monkeypatch.setitem(SETTINGS, "gain", gain)
        agrees(prep, f)
    assert prep.stats.recordings == 2
    assert "gain" in str(prep.stats.last_miss)


def test_fresh_closure_with_the_same_code_needs_no_recording():
    def scaling(k):
        return lambda v: k * v

    def f(y, x, g):
        y[:] = g(x)

    prep = prepare(f, scaling(2.0))
    agrees(prep, f, scaling(3.0))
    assert prep.stats.recordings == 1


def test_two_objects_that_become_one_are_seen():
    def f(y, x, a, b):
        a.value = x[0]
        y[:] = b.value * x + (a is b)

    one, other = SimpleNamespace(value=1.0), SimpleNamespace(value=2.0)
    prep = check(f, one, other, draws=1)
    agrees(prep, f, one, one)
    agrees(prep, f, one, other)


def test_container_passed_twice_gets_a_partial_for_each_place():
    def f(p, q):
        return np.sum(p["w"] * q["w"] ** 2)

    p = {"w": np.array([2.0, 3.0])}
    first, second = pyad.prepare_pullback(f, p, p, outputs="return", wrt=(0, 1)).pullback(
        p, p, seed=1.0
    )
    assert first["w"].tolist() == [4, 9] and second["w"].tolist() == [8, 18]


def test_array_that_pyad_cannot_take_is_an_error_only_if_it_is_used():
    def f(y, x, labels, use):
        y[:] = x * (len(labels) if use else 2)

    labels = np.ones(2, np.float16)
    prep = check(f, labels, False, draws=1)
    with pytest.raises(pyad.UnsupportedError, match="dtype"):
        prep(*draw(1), labels, True)


def test_arrays_that_native_iterators_unpack_are_not_frozen():
    groups = [[np.ones(5), np.ones(5)], ["a", np.ones(5)]]

    def f(y, x):
        y[:] = sum(itertools.starmap(np.multiply, groups[:1])) * x
        y += sum(itertools.chain.from_iterable(group[1:] for group in groups)) * x
        y += dict(group for group in groups[1:])["a"] * x

    prep = check(f, draws=1)
    for k, array in enumerate([*groups[0], groups[1][1]]):
        array[:] = k + 2
        agrees(prep, f)
    assert prep.stats.recordings == 1


def test_store_to_an_object_passed_as_constant_raises():
    def f(y, x, model):
        y[:] = model.cached * x
        if x[0] > 5:
            model.level = 1.0

    model = Derived(2.0)
    prep = prepare(f, pyad.Constant(model))
    with pytest.raises(pyad.MutationError, match="Constant"):
        prep(np.zeros(5), np.full(5, 9.0), pyad.Constant(model))


class Options(collections.UserDict):
    pass


def test_containers_written_in_the_standard_library_are_guarded_and_counted():
    options = Options(gain=2.0, weights=np.ones(5))

    def f(y, x):
        counts = collections.UserList()
        for _ in range(40):
            counts.append(1)
            y += options["gain"] * options.get("weights") * x
        y *= len(counts)

    prep = check(f, draws=1)
    options["gain"] = 3.0
    options["weights"][2] = 7.0
    agrees(prep, f)


def test_number_in_a_partial_that_is_called_twice():
    def f(y, x, g):
        y[:] = g(g(x))

    prep = prepare(f, functools.partial(np.multiply, 2.0))
    agrees(prep, f, functools.partial(np.multiply, 3.0))


@pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])
@pytest.mark.parametrize(
    ("target", "replacement", "slope"),
    [
        ("numpy.square", np.negative, -np.pi),
        ("numpy.square", lambda x: 5 * x, 5 * np.pi),
        ("numpy.linalg.norm", lambda x: 2 * x[0], 16 * np.pi),
        ("math.pi", 3.0, 12.0),
        ("builtins.divmod", lambda a, b: (2, 0), 8 * np.pi),
    ],
)
def test_a_patched_library_is_noticed(backend, target, replacement, slope):
    def f(x):
        return np.square(np.linalg.norm(x)) * math.pi * divmod(1, 1)[0]

    x = np.array([2.0])
    prep = pyad.prepare_gradient(f, x, backend=backend)
    with mock.patch(target, replacement):
        assert prep.gradient(x) == pytest.approx(slope)
    assert prep.gradient(x) == pytest.approx(4 * np.pi)


@pytest.mark.filterwarnings("ignore:pyad has recorded")
@pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])
def test_python_may_need_the_exact_value_of_a_sum(backend):
    def f(x, weights):
        return x[0] * float(Fraction(sum(w * w for w in weights)))

    x, rng = np.ones(1), np.random.default_rng(0)
    prep = pyad.prepare_gradient(f, x, rng.normal(size=5000), backend=backend)
    for _ in range(4):
        weights = rng.normal(size=5000)
        assert prep.gradient(x, weights) == pytest.approx(f(x, weights), rel=1e-13)


def test_the_standard_library_takes_numbers_that_have_no_derivative():
    def f(x, seconds):
        return x[0] * json.loads(json.dumps(seconds)) * timedelta(seconds=seconds).total_seconds()

    prep = pyad.prepare_gradient(f, np.ones(1), 0.5, backend="interpreted")
    assert [prep.gradient(np.ones(1), seconds)[0] for seconds in (0.5, 3.0)] == [0.25, 9.0]
