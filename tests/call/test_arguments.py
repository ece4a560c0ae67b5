"""Selectors, structured arguments, strictness and options."""

import collections
import dataclasses
import functools
import logging
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pyad

prepare = functools.partial(pyad.prepare_pullback, backend="interpreted")
Pair = collections.namedtuple("Pair", "gain offset")


class Slotted:
    __slots__ = ("gain", "name", "unset")

    def __init__(self, gain):
        self.gain, self.name = gain, "a"


@dataclasses.dataclass(frozen=True)
class Frozen:
    gain: float


def arrays():
    return np.zeros(3), np.array([1.0, 2.0, 3.0]), np.array([1.0, 10.0, 100.0])


def scale(y, x, k):
    y[:] = k * x


def scale_by_field(y, x, model):
    y[:] = model.gain * x


# Selectors


@pytest.mark.parametrize(
    "path",
    ["model.layers[1].gain", "model.layers[-1][0]", "model['layers'].1.gain"],
)
def test_wrt_path_reaches_through_keys_positions_and_fields(path):
    def f(y, model):
        y[:] = model["layers"][0].gain * model["layers"][1].gain

    y, x, dy = arrays()
    model = {"layers": [Pair(2.0, 0.0), Pair(x, 0.0)]}
    assert_array_equal(prepare(f, y, model, wrt=path).pullback(y, model, seed=dy), 2 * dy)


def test_names_are_those_left_by_partial_and_by_binding():
    class Model:
        def run(self, k, y, x):
            y[:] = k * x

    y, x, dy = arrays()
    prep = prepare(functools.partial(Model().run, 3.0), y, x, outputs="y", wrt="x")
    assert_array_equal(prep.pullback(y, x, seed=dy), 3 * dy)


def test_positions_reach_variadic_arguments_from_either_end():
    def f(*parts):
        parts[0][:] = parts[1] * parts[2]

    y, x, dy = arrays()
    assert prepare(f, y, x, 2.0, wrt=-1).pullback(y, x, 2.0, seed=dy) == 321


@pytest.mark.parametrize(
    ("selectors", "error", "text"),
    [
        ({"wrt": "z"}, ValueError, r"'z'.*scale\(y, x, k\)"),
        ({"wrt": 3}, ValueError, "not an argument"),
        ({"wrt": "return"}, ValueError, "not an argument"),
        ({"wrt": "x.shape"}, ValueError, "no member"),
        ({"wrt": (1, "x")}, ValueError, "twice"),
        ({"outputs": (0, "y")}, ValueError, "twice"),
        ({"wrt": ()}, TypeError, "one or more"),
        ({"wrt": True}, TypeError, "position"),
        ({"outputs": 1.0}, TypeError, "position"),
        ({"outputs": "return"}, pyad.NotDifferentiableError, "outputs"),
    ],
)
def test_bad_selector_is_named(selectors, error, text):
    y, x, _ = arrays()
    with pytest.raises(error, match=text):
        prepare(scale, y, x, 2.0, **selectors)


# Structures of cotangents and seeds


def test_namedtuple_gives_a_namedtuple_and_slots_give_a_namespace():
    def f(y, pair, slotted):
        y[:] = pair.gain * slotted.gain + pair.offset

    y, x, dy = arrays()
    args = y, Pair(x, 1), Slotted(np.float32(2))
    dpair, dslotted = prepare(f, *args, wrt=(1, 2)).pullback(*args, seed=dy)
    assert type(dpair) is Pair and dpair.offset is None
    assert_array_equal(dpair.gain, 2 * dy)
    assert dslotted == SimpleNamespace(gain=321, name=None)
    assert type(dslotted.gain) is np.float32


def test_container_with_no_floats_and_reference_to_a_parent_give_none():
    y, x, dy = arrays()
    model = SimpleNamespace(gain=2.0, shape=(3, 1), log=logging.getLogger("model"))
    model.owner = model
    cotangent = prepare(scale_by_field, y, x, model, wrt=2).pullback(y, x, model, seed=dy)
    assert cotangent == SimpleNamespace(gain=321, shape=None, log=None, owner=None)


def test_one_array_passed_twice_gets_a_partial_for_each_place():
    def f(y, a, b):
        y[:] = a[0] * a[1] ** 2 + 5 * b[0]

    y, x, _ = arrays()
    both = [x, x]
    da, db = prepare(f, y, both, both, wrt=(1, 2)).pullback(y, both, both, seed=np.ones(3))
    assert_array_equal([*da, *db], [[1, 4, 9], [2, 8, 18], [5, 5, 5], [0, 0, 0]])


def test_argument_and_returned_structure_are_seeded_together():
    def f(y, x):
        y[:] = 2 * x
        return {"total": x.sum(), "count": 3, "again": (y, y)}

    y, x, dy = arrays()
    prep = prepare(f, y, x, outputs=("return", "y"))
    seed = {"total": 0.5, "again": (dy, dy)}, None
    (returned, written), dx = prep.value_and_pullback(y, x, seed=seed)
    assert written is y and returned["total"] == 6 and returned["count"] == 3
    assert_array_equal(dx, 4 * dy + 0.5)
    assert_array_equal(prep.pullback(y, x, seed=(None, dy)), 2 * dy)
    assert_array_equal(prep.pullback(y, x, seed=None), [0, 0, 0])


def test_seed_follows_the_fields_that_f_rebinds_and_adds():
    def step(state):
        state.previous, state.u = state.u, state.u[:2] ** 2

    _, x, dy = arrays()
    state = SimpleNamespace(u=x)
    prep = prepare(step, state, wrt=0)
    assert vars(state).keys() == {"u"}
    dstate = prep.pullback(state, seed=SimpleNamespace(u=np.ones(2), previous=dy))
    assert_array_equal(dstate.u, [3, 14, 100])
    assert state.previous is x and state.u.tolist() == [1, 4]


@pytest.mark.parametrize(
    "seed",
    [
        {"a": np.ones(3)},
        {"a": np.ones(3), "b": 1.0, "c": 1.0},
        [np.ones(3), 1.0],
        1.0,
        {"a": [1.0, 1.0, 1.0], "b": 1.0},
        {"a": 1.0, "b": 1.0},
        {"a": None, "b": 1j},
    ],
)
def test_seed_of_another_structure_raises(seed):
    _, x, _ = arrays()
    prep = prepare(lambda x: {"a": x * x, "b": x[0]}, x, outputs="return")
    with pytest.raises(pyad.PreparationMismatchError, match="seed"):
        prep.pullback(x, seed=seed)


def test_seed_for_return_is_checked_against_this_calls_result():
    def f(x):
        return 2 * x if x[0] > 0 else 3 * x[:2]

    _, x, dy = arrays()
    prep = prepare(f, x, outputs="return")
    assert_array_equal(prep.pullback(-x, seed=dy[:2]), [3, 30, 0])
    assert_array_equal(prep.pullback(x, seed=dy), 2 * dy)
    with pytest.raises(pyad.PreparationMismatchError, match=r"seed.*\(2,\)"):
        prep.pullback(-x, seed=dy)


# Strictness


def test_int_where_a_float_was_prepared_is_that_float():
    y, x, dy = arrays()
    prep = prepare(scale, y, x, 0.5, wrt=(1, 2))
    dx, dk = prep.pullback(y, x, 2, seed=dy)
    assert dx.tolist() == [2, 20, 200] and dk == 321 and type(dk) is float
    assert prep.stats.recordings == 1


@pytest.mark.parametrize("make", [Frozen, Slotted, lambda gain: Pair(gain, 0.0)])
def test_int_in_a_field_is_a_float_too_and_stays_an_int(make):
    y, x, dy = arrays()
    prep, model = prepare(scale_by_field, y, x, make(0.5), wrt=2), make(2)
    assert prep.pullback(y, x, model, seed=dy).gain == 321
    assert y.tolist() == [2, 4, 6] and type(model.gain) is int
    assert prep.stats.recordings == 1


def test_context_may_turn_from_an_int_into_a_float():
    y, x, dy = arrays()
    assert_array_equal(prepare(scale, y, x, 2).pullback(y, x, 0.5, seed=dy), dy / 2)


@pytest.mark.parametrize(
    "other",
    [
        {"a": [np.ones(2)]},
        {"a": (np.ones(3),)},
        {"b": [np.ones(3)]},
        {"a": [None]},
        {"a": []},
        {"a": [np.ones(3)], "b": 1},
        {"a": [np.ones(3, int)]},
    ],
)
def test_strictness_covers_what_f_never_reads(other):
    def f(y, x, spare):
        y[:] = x

    y, x, dy = arrays()
    prep = prepare(f, y, x, {"a": [np.ones(3)]})
    with pytest.raises(pyad.PreparationMismatchError, match="`spare"):
        prep.pullback(y, x, other, seed=dy)


def test_mismatch_lists_each_argument_as_it_was_and_is():
    y, x, dy = arrays()
    with pytest.raises(pyad.PreparationMismatchError) as caught:
        prepare(scale, y, x, 2.0).pullback(np.zeros(4), x, np.float32(2), seed=dy)
    assert "`y` was a float64 array of shape (3,), and is now a float64 array of shape (4,)" in str(
        caught.value
    )
    assert "`k` was a float, and is now a float32" in str(caught.value)


@pytest.mark.parametrize("strict", [True, False])
def test_another_number_of_arguments_raises(strict):
    y, x, dy = arrays()
    with pytest.raises(pyad.PreparationMismatchError, match="3 arguments"):
        prepare(scale, y, x, 2.0, strict=strict).pullback(y, x, seed=dy)


def test_structure_that_f_itself_changes_is_not_held_fixed():
    def f(y, x, solver):
        if solver.work is None:
            solver.work = np.zeros(3)
        solver.work += x
        solver.history.append(x[0])
        y[:] = solver.work

    y, x, _ = arrays()
    solver = SimpleNamespace(work=None, history=[])
    prep = prepare(f, y, x, solver)
    for _ in range(4):
        prep(y, x, solver)
    assert y.tolist() == [4, 8, 12] and solver.history == [1, 1, 1, 1]


def test_lenient_prep_follows_another_structure_of_wrt():
    def f(y, parts):
        y[:] = sum(k * part for k, part in enumerate(parts, 1))

    y, x, dy = arrays()
    prep = prepare(f, y, [x], strict=False)
    assert_array_equal(prep.pullback(y, (x, x + 1), seed=dy), [dy, 2 * dy])
    assert type(prep.cotangents) is tuple
    assert_array_equal(prep.pullback(y, [x], seed=dy), [dy])


def test_context_that_is_a_dense_graph_of_objects_prepares():
    nodes = [SimpleNamespace(gain=2.0) for _ in range(30)]
    for node in nodes:
        node.neighbours = list(nodes)
    y, x, dy = arrays()
    assert_array_equal(
        prepare(scale_by_field, y, x, nodes[0]).pullback(y, x, nodes[1], seed=dy), 2 * dy
    )


def test_constant_wrapper_that_arrives_after_preparing_is_honoured():
    def f(y, x, work):
        work[:] = x
        y[:] = work

    y, x, dy = arrays()
    prep = prepare(f, y, x, np.zeros(3))
    assert_array_equal(prep.pullback(y, x, pyad.Cache(np.zeros(3)), seed=dy), dy)
    with pytest.raises(pyad.MutationError, match="work"):
        prep.pullback(y, x, pyad.Constant(np.zeros(3)), seed=dy)


# Options


@pytest.mark.parametrize(
    ("option", "error"),
    [
        ({"backend": "gpu"}, ValueError),
        ({"strict": "yes"}, TypeError),
        ({"threads": 0}, ValueError),
        ({"threads": 1.5}, ValueError),
        ({"memory_limit": "2 parsecs"}, ValueError),
        ({"memory_limit": -1}, ValueError),
        ({"size_limit": 0}, ValueError),
        ({"viscosity": 1.0}, TypeError),
        ({"progress": "on"}, TypeError),
        ({"check_finite": "yes"}, TypeError),
    ],
    ids=str,
)
def test_bad_option_is_named(option, error):
    y, x, _ = arrays()
    with pytest.raises(error, match=next(iter(option))):
        pyad.prepare_pullback(scale, y, x, 2.0, **option)


def test_unknown_backend_is_not_available():
    assert pyad.check_available("gpu") is False and pyad.inplace_support("gpu") is False


def unaligned(values):
    array = np.frombuffer(bytearray(8 * len(values) + 1), offset=1)
    array[:] = values
    return array


@pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])
def test_unaligned_arrays_serve_in_every_role(backend):
    def f(y, x):
        y += x[: int(x[0])] ** 2

    x = unaligned(np.arange(20.0, 60.0))[::2]
    y, seed, out = unaligned(np.ones(20)), unaligned(np.arange(20.0)), unaligned(np.ones(20))
    prep = pyad.prepare_pullback(f, y, x, backend=backend)
    prep.pullback(y, x, seed=seed, out=out, args_to_zero=(True, False))
    assert_array_equal([y, out], [1 + x * x, 1 + 2 * x * seed])
    point = pyad.prepare_pullback_same_point(f, y, x, backend=backend)
    assert_array_equal(point.pullback(seed=seed), 2 * x * seed)
