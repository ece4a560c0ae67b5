"""Registered rules, derived rules, and derived rules as source."""

import ctypes
import dataclasses
import functools
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyad

every_backend = pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])
CONFIG = pyad.RuleConfig()


def vector(*values):
    return np.array(values, float)


def with_rule(pullback, value=np.square, **options):
    """A new function, whose rule has `pullback(*args, *seeds)`."""

    def g(*args):
        return value(*args)

    pyad.rule(g, **options)(lambda config, *a: (value(*a), functools.partial(pullback, *a)))
    return g


def applying():
    def apply(g, a):
        return g(a)

    @pyad.rule(apply)
    def apply_rule(config, g, a):
        value, pullback = pyad.rrule_via_ad(config, g, a)
        return value, lambda dvalue: (None, *pullback(dvalue))

    return apply


# Registered rules


@every_backend
def test_rule_in_a_time_loop_leaves_it_a_loop_and_sees_only_real_values(backend):
    seen = []

    def decay(u, t):
        seen.append((t, u[0]))
        return 0.5 * u

    g = with_rule(lambda u, t, seed: (0.25 * seed, None), decay)

    def f(y, x):
        y[:] = x
        for t in range(20):
            y[:] = g(y, t)

    y, x = np.zeros(2), vector(2**20, 2**21)
    prep = pyad.prepare_pullback(f, y, x, backend=backend)
    assert_array_equal(prep.pullback(y, x, seed=vector(1, 2) * 4**20), [1, 2])
    assert y.tolist() == [1, 2] and "Unrolled loops: none" in prep.explain()
    assert all(type(t) is int and u == 2 ** (20 - t) for t, u in seen)


@every_backend
def test_rule_may_keep_arguments_and_a_value_that_f_overwrites(backend):
    def g(a):
        return np.exp(a)

    @pyad.rule(g)
    def g_rule(config, a):
        value = a * np.exp(a)
        return value, lambda seed: (seed * (value + np.exp(a)),)

    def f(x):
        t = g(x)
        x[:] = 0
        t *= 2
        return t.sum()

    assert_allclose(pyad.gradient(f, vector(0, 1), backend=backend), [2, 4 * np.e])


def test_rule_takes_and_gives_structures_and_keywords():
    def g(model, x, *, mode):
        raise AssertionError("the rule runs in its place")

    @pyad.rule(g)
    def g_rule(config, model, x, *, mode):
        def pullback(seed):
            assert seed["count"] is None and type(seed["gain"]) is float
            dgain = seed["gain"] + seed["scaled"] @ x
            return SimpleNamespace(gain=dgain), model.gain * seed["scaled"]

        return {"scaled": model.gain * x, "gain": model.gain, "count": len(mode)}, pullback

    def f(model, x):
        given = g(model, x=x, mode="abc")
        return given["count"] * given["scaled"].sum() + given["gain"]

    model = SimpleNamespace(gain=2.0, name="a")
    prep = pyad.prepare_gradient(f, model, np.ones(2), wrt=(0, 1), backend="interpreted")
    model.gain = 5.0
    dmodel, dx = prep.gradient(model, vector(1, 2))
    assert (dmodel.gain, dx.tolist()) == (10, [15, 15])


def test_cotangents_of_one_array_passed_twice_add_up():
    g = with_rule(lambda a, b, seed: (seed * b, seed * a), np.multiply)
    assert pyad.gradient(lambda x: g(x, x).sum(), vector(1, 2)).tolist() == [2, 4]


def test_rule_that_returns_its_argument_still_sets_the_derivative():
    g = with_rule(lambda a, seed: (-seed,), lambda a: a)
    assert pyad.gradient(lambda x: g(x) @ x, vector(1, 2)).tolist() == [0, 0]


def test_rule_for_a_method_and_for_complex_data():
    class Mirror:
        def reflect(self, z):
            return np.conj(z)

    pyad.rule(Mirror.reflect)(lambda c, self, z: (np.conj(z), lambda s: (None, 2 * np.conj(s))))
    z, seed = np.array([1 + 2j]), np.array([3 + 1j])
    assert pyad.pullback(Mirror().reflect, z, seed=seed, outputs="return") == 6 - 2j
    assert pyad.rrule_via_ad(CONFIG, Mirror().reflect, z)[1](seed) == (6 - 2j,)


def test_rule_for_callables_that_cannot_be_hashed():
    @dataclasses.dataclass
    class Scale:
        gain: float

        def __call__(self, a):
            return self.gain * a

    routine = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(lambda a: 2 * a)
    for g in (routine, Scale(2.0)):
        pyad.rule(g)(lambda config, a, g=g: (g(a), lambda seed: (7 * seed,)))
        assert pyad.value_and_gradient(g, 3.0) == (6, 7)
    assert pyad.gradient(Scale(2.0), 3.0) == 2


def test_rule_gets_a_sparse_matrix_as_it_now_is_and_a_keyword_must_not_be_differentiated():
    from scipy.sparse import csr_array

    g = with_rule(lambda a, x, seed: (None, a.T @ seed), lambda a, x: a @ x)
    matrix, x = csr_array([[1.0, 2.0], [0.0, 3.0]]), np.ones(2)
    prep = pyad.prepare_gradient(lambda x, a: g(a, x).sum(), x, matrix, backend="interpreted")
    assert prep.gradient(x, 2 * matrix).tolist() == [2, 10]

    def h(x, *, a):
        return a @ x

    pyad.rule(h)(lambda config, x, a: (a @ x, lambda seed: (a.T @ seed,)))
    with pytest.raises(pyad.UnsupportedError, match="`h's keywords"):
        pyad.gradient(lambda x: h(x, a=matrix * x[0]).sum(), x)


def test_new_rule_replaces_the_derivative_in_an_existing_prep():
    def g(a):
        return a * a

    prep = pyad.prepare_gradient(lambda x: g(x).sum(), np.ones(2), backend="interpreted")
    for factor in (3, 5):
        pyad.rule(g)(lambda config, a, k=factor: (a * a, lambda seed: (k * seed,)))
        assert prep.gradient(np.ones(2)).tolist() == [factor] * 2


def test_rule_whose_shape_depends_on_the_data_is_followed():
    def pullback(a, seed):
        da = np.zeros_like(a)
        da[a > 0] = seed
        return (da,)

    g = with_rule(pullback, lambda a: a[a > 0])
    prep = pyad.prepare_gradient(lambda x: np.sum(g(x) ** 2), np.ones(3), backend="interpreted")
    assert prep.gradient(vector(1, -2, 3)).tolist() == [2, 0, 6]


def test_exception_from_a_rule_or_its_pullback_arrives_and_nothing_is_written():
    def checked(a):
        if a[0] < 0:
            raise ArithmeticError("value")
        return a * a

    def pullback(a, seed):
        if a[1] < 0:
            raise ArithmeticError("pullback")
        return (2 * a * seed,)

    g, y = with_rule(pullback, checked), np.zeros(2)

    def f(y, x):
        y[:] = g(x)

    prep = pyad.prepare_pullback(f, y, np.ones(2), backend="interpreted")
    for x, text in ((vector(-1, 1), "value"), (vector(1, -1), "pullback")):
        with pytest.raises(ArithmeticError, match=text):
            prep.pullback(y, x, seed=np.ones(2))
        assert not y.any()
    assert prep.pullback(y, vector(1, 2), seed=np.ones(2)).tolist() == [2, 4]


@pytest.mark.parametrize(
    ("pullback", "text"),
    [
        (lambda a, seed: seed, "tuple of 1"),
        (lambda a, seed: (seed, None), "tuple of 1"),
        (lambda a, seed: (seed[:1],), r"shape \(1,\)"),
        (lambda a, seed: (seed.astype(np.float32),), "float32"),
        (lambda a, seed: (1.0,), "a float"),
    ],
)
def test_wrong_cotangents_name_the_rule(pullback, text):
    g = with_rule(pullback)
    with pytest.raises(pyad.PreparationMismatchError, match=f"rule for `g`.*{text}"):
        pyad.gradient(lambda x: g(x).sum(), np.ones(2))


def test_rule_that_gives_no_pullback_or_writes_undeclared_is_named():
    def g(a):
        return a

    pyad.rule(g)(lambda config, a: a)
    with pytest.raises(pyad.PreparationMismatchError, match=r"`g` must return \(value, pullback"):
        pyad.gradient(lambda x: g(x).sum(), np.ones(2))
    h = with_rule(lambda a, seed: (seed,), lambda a: np.negative(a, out=a))
    with pytest.raises(pyad.MutationError, match=r"mutates=\(0,\)"):
        pyad.gradient(lambda x: h(x).sum(), np.ones(2))


@pytest.mark.parametrize("mutates", [0, (-1,), (0, 0), ("a",)])
def test_bad_mutates_raises(mutates):
    with pytest.raises(TypeError, match="mutates"):
        pyad.rule(np.sum, mutates=mutates)


def doubling():
    """Doubles `a` and returns it, with rules that triple the derivative."""

    def double(a):
        a *= 2
        return a

    @pyad.rule(double, mutates=(0,))
    def reverse(config, a):
        return double(a), lambda dvalue, da: (3 * (dvalue + da),)

    @pyad.forward_rule(double)
    def forward(config, args, tangents):
        tangents[0][...] *= 3
        return double(*args), tangents[0]

    return double


@every_backend
def test_mutating_rule_on_a_view_in_a_loop_in_both_modes(backend):
    double = doubling()

    def f(y, x):
        y[:] = x
        for _ in range(2):
            double(y[::2])[0] += 1  # the value is the argument itself

    y, x, v = np.zeros(3), vector(1, 2, 3), vector(1, 10, 100)
    assert pyad.pullback(f, y, x, seed=v, backend=backend).tolist() == [9, 10, 900]
    assert y.tolist() == [7, 2, 12]
    assert pyad.pushforward(f, y, x, tangent=v, backend=backend).tolist() == [9, 10, 900]


def test_mutating_rule_refuses_arguments_that_overlap():
    g = with_rule(None, lambda a, b: np.copyto(a, b), mutates=(0,))
    with pytest.raises(pyad.UnsupportedError, match="shares memory"):
        pyad.pullback(lambda x: g(x[1:], x[:-1]), np.ones(3), wrt=0, seed=np.ones(3))


def test_operator_without_the_rule_that_it_needs_is_refused():
    g = with_rule(lambda a, seed: (2 * a * seed,))
    x = vector(1, 2)
    with pytest.raises(pyad.UnsupportedError, match=r"(?s)`g`.*test_rules\.py.*forward_rule"):
        pyad.pushforward(lambda x: g(x), x, tangent=x, outputs="return")
    assert_array_equal(pyad.hvp(lambda x: g(x).sum(), x, tangent=x), 2 * x)
    tall = pyad.jacobian(lambda x: np.tile(g(x), 2), x, outputs="return")
    assert_array_equal(tall, [[2, 0], [0, 4]] * 2)


def test_forward_rule_alone_serves_forward_mode_only():
    def g(a, k, n):
        return k * a**n

    @pyad.forward_rule(g)
    def forward(config, args, tangents):
        assert tangents[1:] == (0.0, None)
        return g(*args), 7 * tangents[0]

    x = vector(1, 2)
    assert_array_equal(pyad.jacobian(lambda x: g(x, 1.0, 2), x, outputs="return"), 7 * np.eye(2))
    with pytest.raises(pyad.UnsupportedError, match="`g`"):
        pyad.gradient(lambda x: g(x, 1.0, 2).sum(), x)


# Callables that a rule is given


def test_callable_may_close_over_contexts_which_stay_current():
    apply = applying()

    def f(x, k, gain):
        return apply(lambda a: k * gain * a, x).sum()

    prep = pyad.prepare_gradient(f, np.ones(2), 1.0, np.ones(2), backend="interpreted")
    assert prep.gradient(np.ones(2), 2.0, vector(3, 4)).tolist() == [6, 8]
    assert prep.stats.recordings == 1


def closes_over_the_input(apply, x):
    return apply(lambda a: a * x, x).sum()


def closes_over_what_turns_active_later(apply, x):
    gain = np.ones(2)
    for _ in range(50):
        gain[:] = apply(lambda a: a * gain, x)
    return gain.sum()


def closes_over_a_written_global(apply, x):
    SCRATCH[:] = x
    return apply(times_scratch, x).sum()


SCRATCH = np.ones(2)


def times_scratch(a):
    return a * SCRATCH


class Settings:
    gain, table = 1.0, np.ones(2)


SETTINGS = SimpleNamespace(gain=1.0)


def sees_a_stored_attribute(apply, x):
    SETTINGS.gain = x[0]
    return apply(lambda a: a * SETTINGS.gain, x).sum()


def sees_a_stored_constant(apply, x):
    Settings.gain = 3.0
    return apply(lambda a: a * Settings.gain, x).sum()


def sees_a_written_class_array(apply, x):
    Settings.table[:] = x
    return apply(lambda a: a * Settings.table, x).sum()


def sees_it_through_a_class_in_a_cell(apply, x):
    settings = Settings
    settings.gain = x[0]
    return apply(lambda a: a * settings.gain, x).sum()


class Scaler:
    def __call__(self, a):
        return a * SETTINGS.gain


def sees_it_from_a_new_object(apply, x):
    SETTINGS.gain = x[0]
    return apply(Scaler(), x).sum()


def sees_what_the_next_trip_finds_written(apply, x):
    total = 0.0
    for _ in range(50):
        total += apply(times_scratch, x).sum()
        SCRATCH[:] = x
    return total


@pytest.mark.parametrize(
    "f",
    [
        closes_over_the_input,
        closes_over_what_turns_active_later,
        closes_over_a_written_global,
        sees_a_stored_attribute,
        sees_a_stored_constant,
        sees_a_written_class_array,
        sees_it_through_a_class_in_a_cell,
        sees_it_from_a_new_object,
        sees_what_the_next_trip_finds_written,
    ],
)
def test_callable_that_closes_over_active_data_is_refused(f):
    with pytest.raises(pyad.UnsupportedError, match="apply"):
        pyad.gradient(f, applying(), np.ones(2), wrt=1)


def test_rule_that_itself_reads_what_the_function_changes_is_refused():
    g = with_rule(lambda a, seed: (seed * SCRATCH,), np.copy)

    def f(x):
        SCRATCH[:] = 2.0
        return g(x).sum()

    with pytest.raises(pyad.UnsupportedError, match="closes over"):
        pyad.gradient(f, np.ones(2))


def test_callable_may_use_a_class_and_a_module_whose_other_members_change():
    def f(apply, x):
        Settings.gain = x[0]
        return apply(lambda a: a * Settings.table, x).sum() * Settings.gain

    assert pyad.gradient(f, applying(), np.ones(2), wrt=1).tolist() == [3, 1]


def test_method_of_a_differentiated_object_and_function_of_params_are_refused():
    class Model:
        def scale(self, a):
            return self.gain * a

    apply, model, w = applying(), Model(), np.ones(2)
    model.gain = 2.0
    with pytest.raises(pyad.UnsupportedError, match="closes over"):
        pyad.gradient(lambda model: apply(model.scale, np.ones(2)).sum(), model)
    g = with_rule(lambda a, seed: (seed * w,), lambda a: a * w)
    with pytest.raises(pyad.UnsupportedError, match="closes over"):
        pyad.gradient(lambda: g(np.ones(2)).sum(), wrt=pyad.Params([w]))


# Derived rules


def scale_in_place(a, b, label):
    a *= b
    return a.sum()


@every_backend
def test_derived_mutating_rule_writes_and_can_be_registered(backend):
    rule = pyad.make_rrule(scale_in_place, np.ones(2), 1.0, "", mutates=(0,), backend=backend)
    a = vector(1, 2)
    value, pullback = rule(CONFIG, a, 3.0, "")
    assert value == 9 and a.tolist() == [3, 6]
    da, db, dlabel = pullback(1.0, vector(10, 100))
    assert (da.tolist(), db, dlabel) == ([33, 303], 213, None)

    g = functools.partial(scale_in_place)
    pyad.rule(g, mutates=(0,))(rule)
    assert pyad.gradient(lambda x: g(x, 3.0, "") + x[0], vector(1, 2)).tolist() == [6, 3]


def test_derived_rule_refuses_an_undeclared_write_and_another_shape():
    with pytest.raises(pyad.MutationError, match="`a`"):
        pyad.rrule_via_ad(CONFIG, scale_in_place, np.ones(2), 2.0, "")
    with pytest.raises(pyad.PreparationMismatchError):
        pyad.make_rrule(np.square, np.ones(2))(CONFIG, np.ones(3))


def test_derived_rule_with_no_floats_on_one_side():
    value, pullback = pyad.rrule_via_ad(CONFIG, lambda n: np.ones(2) * n, 3)
    assert value.tolist() == [3, 3] and pullback(np.ones(2)) == (None,)
    value, pullback = pyad.rrule_via_ad(CONFIG, lambda a: a > 0, np.ones(2))
    assert value.all() and not pullback(None)[0].any()


# Source


def load(f, *args):
    namespace = {}
    exec(pyad.to_rrule_source(f, *args), namespace)
    return functools.partial(namespace["rrule"], None)


def test_source_keeps_loops_and_branches():
    def f(x, steps):
        u = x.copy()
        for _ in range(steps):
            u = u * x if u[0] < 10 else u + x
        return u

    assert len(pyad.to_rrule_source(f, np.ones(2), 1000).splitlines()) < 200
    x = vector(2, 3)
    value, pullback = load(f, np.ones(2), 1000)(x, 5)
    x[:] = np.nan
    assert value.tolist() == [20, 87]
    for _ in range(2):
        assert pullback(vector(1, 10))[0].tolist() == [34, 1100]


@pytest.mark.parametrize("item", ["a", 1.0])
@pytest.mark.parametrize("is_shared", [True, False])
def test_source_checks_whether_two_arguments_are_one_object(is_shared, item):
    def f(x, a, b):
        return x * (2 if a is b else 3)

    def arguments(is_shared):
        first = [item]
        return 5.0, first, first if is_shared else [item]

    rule = load(f, *arguments(is_shared))
    assert rule(*arguments(is_shared))[0] == f(*arguments(is_shared))
    with pytest.raises(ValueError, match=r"needs args\[2\] is"):
        rule(*arguments(not is_shared))


def test_source_handles_structures_captured_arrays_complex_values_and_odd_text():
    weights, key = vector(2, np.inf), "a'\"\n#"

    def f(p, z, mode):
        return {key: p[key] * weights[0] * len(mode), "z": (z * z, None)}

    rule = load(f, {key: 1.0, "n": 1}, np.ones(1, complex), key)
    value, pullback = rule({key: 3.0, "n": 2}, np.array([1 + 2j]), key)
    assert value == {key: 30, "z": (-3 + 4j, None)}
    assert pullback({key: 1.0, "z": (np.array([3 + 1j]), None)}) == (
        {key: 10, "n": None},
        10 - 10j,
        None,
    )
    assert pullback({key: None, "z": None})[1] == 0


@pytest.mark.parametrize(
    "args", [(np.ones(3), "a"), (np.ones(2, np.float32), "a"), (np.ones(2), "bb"), (np.ones(2),)]
)
def test_source_raises_for_arguments_that_it_does_not_hold_for(args):
    with pytest.raises(ValueError, match="this rule"):
        load(lambda x, mode: len(mode) * x, np.ones(2), "a")(*args)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: pyad.callback(print, x) or x,
        with_rule(lambda a, seed: (seed,)),
        lambda x: (x, x.argmax()),
    ],
    ids=["effect", "rule", "computed int"],
)
def test_program_that_source_cannot_hold_is_refused(f):
    with pytest.raises(pyad.UnsupportedError, match="make_rrule"):
        pyad.to_rrule_source(f, np.ones(9))


class Squarer:
    def __call__(self, a):
        return a * a

    def square(self, a):
        return a * a


def closure():
    return lambda a: a * a


@pytest.mark.parametrize("make", [closure, Squarer, lambda: Squarer().square])
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2)])
def test_rule_belongs_to_one_callable_and_not_to_its_likes(make, order):
    functions, slopes = [make(), make(), lambda a: 3 * a], [100, 2, 3]
    pyad.rule(functions[0])(lambda config, a: (a * a, lambda d: (100 * d,)))
    prep = pyad.prepare_gradient(lambda x, g: g(x), 1.0, functions[order[0]], backend="interpreted")
    assert [prep.gradient(1.0, functions[k]) for k in order] == [slopes[k] for k in order]
