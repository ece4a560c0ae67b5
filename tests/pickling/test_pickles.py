"""A prep pickles as its recipe. `python test_pickles.py` stores the present format's fixture."""

import copy
import functools
import pickle
import pickletools
import pkgutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pickled_functions as known
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pickled_functions import SEED, X

import pyad
from pyad import pickling

FAST = {"backend": "interpreted"}
STORED = Path(__file__).with_name("stored")


def again(thing, module=pickle):
    return pickle.loads(module.dumps(thing))


def every_kind():
    y = np.zeros(3)
    return {
        "pullback": pyad.prepare_pullback(known.square, y, X, memory_limit="1 MiB", threads=2),
        "pushforward": pyad.prepare_pushforward(known.square, y, X, **FAST),
        "gradient": pyad.prepare_gradient(known.cubes, X, strict=False, check_finite=True, **FAST),
        "aux": pyad.prepare_gradient(known.cubes_and_count, X, has_aux=True, **FAST),
        "jacobian": pyad.prepare_jacobian(known.square, y, X, **FAST),
        "sparse jacobian": pyad.prepare_jacobian(known.square, y, X, sparse=True, **FAST),
        "hvp": pyad.prepare_hvp(known.cubes, X, **FAST),
        "hessian": pyad.prepare_hessian(known.cubes, X, backend="dynamic"),
        "sparse hessian": pyad.prepare_hessian(known.cubes, X, sparse=True, **FAST),
        "preallocate": pyad.preallocate(known.square, y, X, **FAST),
        "same point": pyad.prepare_pullback_same_point(known.noisy, X, outputs="return", **FAST),
        "objective": pyad.objective(known.cubes, X, **FAST),
        "params": pyad.prepare_gradient(
            known.weighted, X, wrt=pyad.Params([known.WEIGHTS["w"]]), **FAST
        ),
        "structure": pyad.prepare_pullback(
            known.structured, known.model(), np.sum, outputs=("return",), wrt=("m.pair",), **FAST
        ),
        "rule": pyad.prepare_gradient(known.quantized, X, **FAST),
    }


def check_every_kind(preps):
    y = np.zeros(3)
    assert_array_equal(preps["pullback"].pullback(y, X, seed=SEED), [2, 40, 600])
    assert "memory_limit=1 MiB, threads=2" in repr(preps["pullback"])
    assert_array_equal(preps["pushforward"].pushforward(y, X, tangent=SEED), [2, 40, 600])
    assert_array_equal(preps["gradient"].gradient(X[:2]), [3, 12])
    with pytest.raises(FloatingPointError):
        preps["gradient"].gradient(X * np.inf)
    assert preps["aux"].value_and_gradient(X)[0] == (36, 3)
    assert_array_equal(preps["jacobian"].jacobian(y, X), np.diag(2 * X))
    assert_array_equal(preps["sparse jacobian"].jacobian(y, X).data, 2 * X)
    assert_array_equal(preps["hvp"].hvp(X, tangent=SEED), [6, 120, 1800])
    assert_array_equal(preps["hessian"].hessian(X), np.diag(6 * X))
    assert_array_equal(preps["sparse hessian"].hessian(X).data, 6 * X)
    preps["preallocate"](y, X + 1)
    assert y.tolist() == [4, 9, 16]
    point = preps["same point"]
    assert_allclose(point.pullback(seed=SEED), SEED * 2 * point.value / X)
    assert_array_equal(preps["objective"].fun(preps["objective"].x0)[1], [3, 12, 27])
    assert_array_equal(preps["objective"].hessp(X, SEED), [6, 120, 1800])
    assert_array_equal(preps["params"].gradient(X)[known.WEIGHTS["w"]], [2, 8, 18])
    (pair,) = preps["structure"].pullback(known.model(), np.sum, seed=(1.0,))
    assert type(pair) is known.Pair and pair == (6, 3)
    assert_array_equal(preps["rule"].gradient(X + 0.1), [2, 4, 6])


@pytest.mark.parametrize("trips", [1, 2])
def test_every_kind_of_prep(trips):
    pytest.importorskip("scipy")
    originals = preps = every_kind()
    for _ in range(trips):
        preps = again(preps)
    assert list(map(repr, preps.values())) == list(map(repr, originals.values()))
    check_every_kind(preps)


@pytest.mark.parametrize("version", range(1, pickling.FORMAT + 1))
def test_stored_pickles_still_open(version):
    pytest.importorskip("scipy")
    check_every_kind(pickle.loads((STORED / f"format_{version}.pickle").read_bytes()))


def stored(name):
    return pickle.loads((STORED / f"format_1_{name}.pickle").read_bytes())


def test_stored_pickle_finds_each_public_name_where_it_was_defined():
    names = stored("names")
    assert len(names) == 44
    assert all(thing is getattr(pyad, name) for name, thing in names.items())


def test_stored_objective_keeps_its_constant():
    value, gradient = stored("constant").fun(X)
    assert value == 1 + 40 + 900 and gradient.tolist() == [2, 40, 600]


def test_stored_closure_finds_the_public_names_that_it_uses():
    pytest.importorskip("cloudpickle")
    if sys.version_info[:2] == (3, 11):  # Its bytecode is this version's.
        assert_array_equal(stored("closure").gradient(X), 3 * X)
    else:
        operations = pickletools.genops((STORED / "format_1_closure.pickle").read_bytes())
        named = [name for op, name, _ in operations if op.name == "GLOBAL" and "pyad." in name]
        assert named and all(pkgutil.resolve_name(name.replace(" ", ":")) for name in named)


@pytest.mark.parametrize("name", [name for name in pyad.__all__ if name != "testing"])
def test_a_public_name_is_pickled_as_such(name):
    assert pickle.dumps(getattr(pyad, name), 0).startswith(f"cpyad\n{name}\n".encode())


def test_pickle_names_two_functions_of_pyad_and_holds_no_contents():
    pytest.importorskip("scipy")
    operations = pickletools.genops(pickle.dumps(every_kind(), 3))
    named = {name for op, name, _ in operations if op.name == "GLOBAL" and name.startswith("pyad")}
    assert named == {"pyad.pickling blank", "pyad.pickling fill"}
    assert len(pickle.dumps(pyad.prepare_gradient(known.cubes, np.ones(10**6), **FAST))) < 500


def test_newer_format_is_refused(monkeypatch):
    monkeypatch.setattr(pickling, "FORMAT", pickling.FORMAT + 1)
    newer = pickle.dumps(pyad.prepare_gradient(known.cubes, X, **FAST))
    monkeypatch.undo()
    with pytest.raises(pickle.UnpicklingError, match="(?s)format 2.*Upgrade"):
        pickle.loads(newer)


def test_signature_is_held_before_the_first_call():
    args = known.model(), np.sum
    prep = again(pyad.prepare_pullback(known.structured, *args, outputs="return", **FAST))
    buffers = prep.cotangents
    assert buffers.tables["a"][0].shape == (3,) and buffers.pair.scale.dtype == np.float32
    assert "first call" in prep.explain()
    args[0].tables["a"][0] = np.ones(4)
    with pytest.raises(
        pyad.PreparationMismatchError, match=r"m.tables\['a'\]\[0\].*\(3,\).*\(4,\)"
    ):
        prep.pullback(*args, seed=1.0)
    args[0].tables["a"][0], args[0].pair = X, known.Pair(np.float32(2), 1)  # an int for a float
    buffers.pair.shift[()] = 10
    assert prep.pullback(*args, seed=1.0, args_to_zero=(False, True)).pair.shift == 13


def append(log, graph, x):
    log.append(x.sum())
    return np.sum(x * graph.child.parent.k)


def test_parts_that_were_not_held_fixed_still_are_not():
    log, graph = [], SimpleNamespace(k=2.0, child=SimpleNamespace())
    graph.child.parent = graph
    prep = pyad.preallocate(append, log, graph, X, **FAST)
    prep(log, graph, X)
    assert again(prep)(log, graph, X) == 12 and log == [6, 6]


def test_loads_share_their_recordings_and_not_their_buffers():
    data = pickle.dumps(pyad.prepare_pullback(known.square, np.zeros(3), X, size_limit=999))
    preps = [pickle.loads(data) for _ in range(3)]
    for k, prep in enumerate(preps):
        prep.pullback(np.zeros(3), k * X, seed=SEED)
    assert [prep.cotangents[0] for prep in preps] == [0, 2, 4]
    assert preps[-1].stats.recordings == 1 and ": compiled" in preps[-1].explain()


class Fit:
    def __init__(self):
        self.k, self.w, self.power = 2.0, X.copy(), 2
        self.prep = pyad.prepare_gradient(self.loss, X, **FAST)
        self.by_w = pyad.prepare_gradient(self.loss, X, wrt=pyad.Params([self.w]), **FAST)
        self.point = pyad.prepare_pullback_same_point(self.loss, X, outputs="return", **FAST)

    def loss(self, x):
        return self.k * np.sum(self.w * x**self.power)


def test_object_that_holds_preps_of_its_own_method():
    first, second = again(Fit()), copy.copy(again(Fit()))
    assert_array_equal(first.point.pullback(seed=1.0), [4, 16, 36])
    first.k, first.w[:] = 3.0, 1
    assert_array_equal(first.prep.gradient(X), [6, 12, 18])
    assert_array_equal(second.prep.gradient(X), [4, 16, 36])
    assert_array_equal(first.by_w.gradient(X)[first.w], [3, 12, 27])
    assert_array_equal(again(first.prep).gradient(X), [6, 12, 18])


def dot(p):
    return np.sum(p["w"] ** 2)


def test_params_that_were_parted_from_their_owner_are_refused():
    p = {"w": X.copy()}
    prep = pyad.prepare_gradient(dot, p, wrt=pyad.Params([p["w"]]), **FAST)
    with pytest.raises(pyad.PreparationMismatchError, match="entry 0 of its Params"):
        again(prep).gradient(again(p))
    prep, p = again((prep, p))
    assert_array_equal(prep.gradient(p)[p["w"]], 2 * X)


def shifted(a, b, unread):
    a *= b
    b *= 2
    return a * a


def test_same_point_keeps_its_arguments_as_they_were_with_their_overlap():
    memory = np.arange(1.0, 9.0)
    args = memory[::2], memory[:4][::-1], [np.ones(10**6)]
    prep = pyad.prepare_pullback_same_point(shifted, *args, outputs="return", **FAST)
    expected = prep.pullback(seed=np.ones(4))
    memory[:] = 0
    data = pickle.dumps(prep)
    assert_array_equal(pickle.loads(data).pullback(seed=np.ones(4)), expected)
    assert len(data) < 2000 and expected.all()


def test_same_point_refuses_when_other_state_has_changed(monkeypatch):
    prep = pyad.prepare_pullback_same_point(known.weighted, X, outputs="return", **FAST)
    monkeypatch.setitem(known.WEIGHTS, "w", np.array([1.0, 3.0, 2.0]))
    with pytest.raises(pickle.UnpicklingError, match="another derivative"):
        again(prep).pullback(seed=1.0)


def test_function_that_does_not_pickle_raises_pickles_own_error():
    with pytest.raises((pickle.PicklingError, AttributeError), match="lambda"):
        pickle.dumps(pyad.prepare_gradient(lambda x: x * x, 1.0, **FAST))


STEPS = 40


def test_cloudpickled_closures_are_recorded_once_and_never_stale():
    cloudpickle = pytest.importorskip("cloudpickle")
    weights = np.ones(3)

    class Helper:
        def __init__(self, weights):
            self.weights = weights

        def step(self, x):
            return x + self.weights / STEPS

    def f(helper, x):
        for _ in range(STEPS):
            x = helper.step(x)
        return np.sum(x * weights)

    prep = pyad.prepare_gradient(functools.partial(f, Helper(weights)), X, **FAST)
    again(prep, cloudpickle)  # this replaces the methods of `Helper`, as it would in a worker
    for k in (1, 2, 3):
        weights[:] = k
        loaded = again(prep, cloudpickle)
        value, gradient = loaded.value_and_gradient(X)
        assert value == pytest.approx(k * (6 + 3 * k)) and gradient.tolist() == [k] * 3
    assert loaded.stats.recordings == 1


def test_cloudpickled_globals_are_each_copys_own():
    cloudpickle = pytest.importorskip("cloudpickle")

    def f(x):
        return STEPS * x

    prep = pyad.prepare_gradient(f, 1.0, **FAST)
    first, second = again(prep, cloudpickle), again(prep, cloudpickle)
    first._engine.spec.f.__globals__["STEPS"] = 7
    assert [p.gradient(1.0) for p in (second, first, second)] == [40, 7, 40]


def test_cloudpickled_function_takes_its_rules_along():
    cloudpickle = pytest.importorskip("cloudpickle")

    def step(a):
        return np.floor(a)

    pyad.rule(step)(lambda config, a: (np.floor(a), lambda d: (5 * d,)))
    prep = pyad.prepare_gradient(lambda x: np.sum(step(x)), X, **FAST)
    assert_array_equal(again(again(prep, cloudpickle), cloudpickle).gradient(X), [5, 5, 5])


if __name__ == "__main__":
    with open(STORED / f"format_{pickling.FORMAT}.pickle", "xb") as file:
        pickle.dump(every_kind(), file, 4)
