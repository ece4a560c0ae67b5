"""`vmap`, against a Python loop over the members."""

import copy
import dataclasses
import pickle
import warnings

import numpy as np
import pytest
import random_vmaps
from numpy.testing import assert_allclose, assert_array_equal

import pyad

RNG = np.random.default_rng(0)
QUICK = {"backend": "interpreted"}


def drain(level, rate):
    """Members take different branches, and different numbers of trips."""
    steps = 0
    while level.sum() > 1.0:
        level -= 0.1 * rate * level
        if level[0] > level[1]:
            level[1] += 0.01 * np.sin(level[0])
        steps += 1
    return level @ level + steps


def tanks(count):
    return RNG.uniform(1, 3, (count, 3)), RNG.uniform(0.5, 2, count)


def looped(f, *args):
    return np.array([f(*member) for member in zip(*args, strict=True)])


def gradients(f, *args, **keywords):
    return looped(lambda *member: pyad.gradient(f, *member, **keywords), *args)


@pytest.mark.parametrize("count", [1, 7, 64])
def test_a_batch_is_written_in_place_and_its_results_are_stacked(count):
    levels, rates = tanks(count)
    expected = looped(drain, expected_levels := levels.copy(), rates)
    batch = pyad.vmap(drain)
    assert_allclose(batch(levels, rates), expected)
    assert_allclose(levels, expected_levels)
    assert "compiled" in batch.explain()
    assert "member by member" not in batch.explain()


def test_a_batch_of_gradients_and_the_gradient_of_a_batch():
    levels, rates = tanks(19)
    slopes = gradients(drain, levels, rates, wrt=1)
    each = pyad.vmap(lambda level, rate: pyad.gradient(drain, level, rate, wrt=1))
    assert_allclose(each(levels, rates), slopes)
    total = pyad.prepare_gradient(lambda a, r: pyad.vmap(drain)(a, r).sum(), levels, rates, wrt=1)
    assert_allclose(total.gradient(levels, rates), slopes)
    total.gradient(*tanks(19))
    assert total.stats.recordings == 1


def test_an_argument_that_all_members_share_gets_the_sum():
    levels, _ = tanks(10)
    slopes = [pyad.gradient(drain, level, 0.7, wrt=1) for level in levels]
    batch = pyad.vmap(drain, in_axes=(1, None))
    found = pyad.gradient(lambda a, rate: batch(a, rate).sum(), levels.T.copy(), 0.7, wrt=1)
    assert_allclose(found, sum(slopes))


def test_a_nested_gradient_may_write_what_is_shared_for_it_keeps_that_to_itself():
    level, rates = np.full(3, 2.0), np.array([0.5, 1.5])
    each = pyad.vmap(pyad.grad(drain, wrt=1), in_axes=(None, 0), **QUICK)
    assert_allclose(each(level, rates), [pyad.gradient(drain, level, r, wrt=1) for r in rates])
    assert_array_equal(level, 2.0)


# What varies by member

TABLE = np.linspace(1.0, 2.0, 4)


def guarded_by_a_branch(x):
    """Each arm would fail, or give a NaN, for the members that don't take it."""
    k = int(pyad.stop_gradient(x[0]) * 1e3)
    if 0 <= k < 4:
        return TABLE[k] * x[1]
    if x[0] > 0:
        return np.sqrt(x[0]) + 1 / float(x[1] - 3.0)
    return np.log(-x[0]) * x[1]


def counted(x):
    total = 0
    for i in range(int(pyad.stop_gradient(x[0]) * 2) % 5):
        if total > 4:
            break
        total += x[1] * TABLE[i]
    return total


def ragged(x):
    y, n = np.outer(x, TABLE).ravel(), int(pyad.stop_gradient(abs(x[0])) * 3) % 6
    y[1 : n + 1] *= x[1]
    return np.sum(np.sin(y[:n])) + np.sum(y[y > 1] ** 2)


def newton(x):
    root = 1.0 + x[0] ** 2
    for _ in range(50):
        step = (root * root - x[1]) / (2 * root)
        if abs(step) < 1e-13:
            return root
        root -= step
    raise RuntimeError("no root")


def solved(x):
    if x[0] <= 0:
        return np.prod(x) + np.sort(x)[0]
    matrix = np.array([[x[0], 0.0], [1.0, abs(x[0]) + x[0]]])  # singular for the others
    return np.linalg.norm(np.linalg.solve(matrix, x))


def multiplied(x):
    with np.errstate(all="ignore"):
        if x[0] > 0:
            x = np.outer(np.log(x), x) @ x
    return np.max(x) + np.abs(np.fft.fft(x + 1j)[1] + 1)


POINTS = np.array([[0.0025, 3.0], [2.1, 1.5], [-1.3, 3.0], [0.7, 2.0], [-0.4, 0.5], [1.6, 4.0]])
VARYING = [guarded_by_a_branch, counted, ragged, newton, solved, multiplied]


@pytest.mark.parametrize("f", VARYING)
@pytest.mark.parametrize("backend", ["compiled", "interpreted"])
def test_inactive_members_do_no_harm(f, backend):
    weights = np.arange(1.0, 7.0)
    prep = pyad.prepare_gradient(lambda x: weights @ pyad.vmap(f)(x), POINTS, backend=backend)
    for points in (POINTS, POINTS[[2] * 6]):
        value, slopes = prep.value_and_gradient(points)
        assert_allclose(value, weights @ looped(f, points))
        assert_allclose(slopes, weights[:, None] * gradients(f, points), atol=1e-12)
    assert prep.stats.recordings == 1
    assert "the whole function" not in prep.explain()


@pytest.mark.parametrize("f", VARYING)
def test_a_batch_of_gradients_has_a_tape_for_each_member(f):
    each = pyad.vmap(pyad.grad(f), **QUICK)
    assert_allclose(each(POINTS), gradients(f, POINTS), atol=1e-12)
    assert "the whole function" not in each.explain()


def test_second_derivatives_of_a_batch():
    def total(x):
        return pyad.vmap(newton)(x).sum()

    expected = np.zeros_like(POINTS)
    expected[:, 1] = -0.25 * POINTS[:, 1] ** -1.5
    assert_allclose(pyad.hvp(total, POINTS, tangent=np.ones((6, 2))), expected, atol=1e-9)


# Axes and containers


@dataclasses.dataclass
class Body:
    position: np.ndarray
    mass: np.ndarray
    name: str = "body"


def test_axes_follow_the_containers():
    def move(body, forces, *, step):
        body.position += step * (forces["wind"] + forces["gravity"]) / body.mass
        return {"height": body.position[2], "both": (body.position * 1j, None)}

    body = Body(RNG.random((5, 3)), RNG.uniform(1, 2, 5))
    forces = {"wind": RNG.random((3, 5)), "gravity": np.array([0.0, 0.0, -9.8])}
    moved = body.position + 0.1 * (forces["wind"].T + forces["gravity"]) / body.mass[:, None]
    axes = (0, {"wind": -1, "gravity": None}), {"height": 0, "both": 1}
    found = pyad.vmap(move, *axes, **QUICK)(body, forces, step=0.1)
    assert_allclose(body.position, moved)
    assert_allclose(found["height"], moved[:, 2])
    assert_allclose(found["both"][0], 1j * moved.T)
    assert found["both"][1] is None


def test_batches_nest():
    levels, rates = RNG.uniform(1, 3, (4, 3, 5)), RNG.uniform(0.5, 2, 5)
    plain = levels.copy()
    expected = [looped(drain, rows.T, rates) for rows in plain]
    grid = pyad.vmap(pyad.vmap(drain, in_axes=(1, 0)), in_axes=(0, None), **QUICK)
    assert_allclose(grid(levels, rates), expected)
    assert_allclose(levels, plain)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_slice_is_a_view_or_a_copy_as_in_numpy(axis):
    def f(z):
        z.ravel()[0] = 0
        z.imag[1] *= 2

    z = RNG.random((2, 3, 4)) + 1j * RNG.random((2, 3, 4))
    for member in np.moveaxis(expected := z.copy(), axis, 0):
        f(member)
    assert pyad.vmap(f, axis, **QUICK)(z) is None
    assert_array_equal(z, expected)


def test_an_empty_batch_has_results_of_the_right_shape():
    found = pyad.vmap(lambda a, r: (drain(a, r), a > 1), **QUICK)(*tanks(0))
    assert [(x.shape, x.dtype) for x in found] == [((0,), float), ((0, 3), bool)]
    assert pyad.gradient(lambda t: t + pyad.vmap(lambda r: r * t)(np.ones(0)).sum(), 2.0) == 1


@pytest.mark.parametrize(
    ("axes", "args", "error", "text"),
    [
        ((0,), (np.ones(2), np.ones(3)), ValueError, "2 in `a`, 3 in `b`"),
        (((0,),), (np.ones(2), np.ones(2)), ValueError, "each of the 2 positional"),
        ((0,), (np.ones(2), 1.0), ValueError, "`b`, which is a float"),
        ((1,), (np.ones(2), np.ones(2)), ValueError, "axis 1 of `a`"),
        ((None,), (np.ones(2), np.ones(2)), ValueError, "needs an array to map"),
        ((0, 1), (np.ones(2), np.ones(2)), ValueError, "axis 1 of `result`"),
        ((0, (0, 0)), (np.ones(2), np.ones(2)), ValueError, "is no container"),
        ((0.5,), (), TypeError, "must be made of ints and None"),
        ((0,), (np.ones(2), np.ma.ones(2)), pyad.UnsupportedError, "no plain array"),
    ],
)
def test_axes_that_do_not_fit_are_refused(axes, args, error, text):
    with pytest.raises(error, match=text):
        pyad.vmap(lambda a, b: a + b, *axes)(*args)


def test_rebinding_a_member_of_a_mapped_container_is_refused():
    def grow(body):
        body.mass += 1

    with pytest.raises(pyad.UnsupportedError, match="rebinds a member of `body`"):
        pyad.vmap(grow)(Body(np.ones((2, 3)), np.ones(2)))


# Writes


def test_writing_what_all_members_share_is_refused():
    total, x = np.zeros(1), np.ones((4, 3))

    def add(row):
        total[0] += row[0]

    def add_loudly(row):
        print(row)
        add(row)

    def count(row, tally):
        tally["calls"] += 1

    def on_a_temporary(x):
        return pyad.vmap(drain, in_axes=(None, 0))(2 * x[0], x[1]).sum()

    for call in (
        lambda: pyad.vmap(drain, in_axes=(None, 0))(np.full(3, 2.0), np.ones(4)),
        lambda: pyad.vmap(add)(x),
        lambda: pyad.vmap(add_loudly)(x),
        lambda: pyad.vmap(count, in_axes=(0, None))(x, {"calls": 0}),
        lambda: pyad.vmap(np.copyto, in_axes=(0, None))(x, x[1]),
        lambda: pyad.gradient(on_a_temporary, x),
    ):
        with pytest.raises(pyad.MutationError, match="Under vmap"):
            call()
    assert total == 0


def test_mapped_arguments_that_overlap_are_as_in_a_loop():
    def step(new, old):
        new[:] = 2 * old + 1
        return old.sum()

    batch = pyad.vmap(step, **QUICK)
    for views, is_serial in [(lambda u: (u, u), False), (lambda u: (u[1:], u[:-1]), True)]:
        u = RNG.random((5, 2))
        expected = looped(step, *views(plain := u.copy()))
        assert_allclose(batch(*views(u)), expected)
        assert_allclose(u, plain)
        assert ("member by member" in batch.explain()) == is_serial


def test_the_rows_of_a_history_are_told_apart():
    def step(new, old):
        new[:] = np.sin(old) if old[0] > 0.5 else 2 * old

    def run(history, each):
        for t in range(len(history) - 1):
            each(history[t + 1], history[t])

    history = RNG.random((20, 5, 2))
    run(expected := history.copy(), lambda *rows: looped(step, *rows))
    prep = pyad.preallocate(run, history, batch := pyad.vmap(step), **QUICK)
    prep(history, batch)
    assert_allclose(history, expected)
    assert "member by member" not in prep.explain()


def test_the_first_member_to_fail_raises_and_nothing_is_written():
    def risky(x):
        x += 1
        if x[0] > 5:
            raise KeyError("too large")
        return TABLE[int(x[1])]

    batch = pyad.vmap(risky, **QUICK)
    assert_array_equal(batch(np.zeros((3, 2))), TABLE[[1, 1, 1]])
    x = np.array([[0.0, 0.0], [0.0, 8.0], [9.0, 0.0]])
    for rows, error in [(x.copy(), IndexError), (x[::-1].copy(), KeyError)]:
        for call in (batch, lambda a: pyad.gradient(lambda t: t * batch(a).sum(), 1.0)):
            before = rows.copy()
            with pytest.raises(error):
                call(rows)
            assert_array_equal(rows, before)


# Member by member


def test_effects_and_draws_keep_the_order_of_a_loop(capsys):
    def noisy(x, rng):
        print("start")
        x *= rng.random()
        print("end")
        return x.sum() + rng.normal()

    x, rng = RNG.random((5, 2)), np.random.default_rng(1)
    batch, twin = pyad.vmap(noisy, in_axes=(0, None), **QUICK), copy.deepcopy(rng)
    for _ in range(2):
        expected = [noisy(row, twin) for row in x.copy()]
        printed = capsys.readouterr().out
        assert_allclose(batch(x, rng), expected)
        assert capsys.readouterr().out == printed
    assert "Runs member by member" in batch.explain()
    assert "it has effects" in batch.explain()


def test_a_list_from_outside_gets_each_members_item():
    seen = []

    def note(x):
        seen.append(2 * x)
        return x, 1

    found = pyad.vmap(note, **QUICK)(np.arange(4.0))
    assert seen == [0, 2, 4, 6]
    assert_array_equal(found, [[0, 1, 2, 3], [1, 1, 1, 1]])


def test_python_may_need_each_members_value():
    def named(code, x):
        return {"0": np.sin, "1": np.cos}[str(code)](x)

    batch = pyad.vmap(named)
    slopes = pyad.gradient(lambda x: batch(np.array([0, 1, 0]), x).sum(), np.ones(3))
    assert_allclose(slopes, [np.cos(1), -np.sin(1), np.cos(1)])


def test_a_rule_runs_for_the_active_members_alone():
    calls = []

    def root(x):
        return np.sqrt(x)

    @pyad.rule(root)
    def root_rule(config, x):
        calls.append(float(x))
        return np.sqrt(x), lambda seed: (seed * 7,)

    def f(x):
        return root(x) if x > 0 else -x

    x = np.array([4.0, -1.0, 9.0])
    prep = pyad.prepare_gradient(lambda x: pyad.vmap(f)(x).sum(), x, **QUICK)
    assert_array_equal(prep.gradient(x), [7, -1, 7])
    assert set(calls) == {4, 9}
    assert "Runs member by member" in prep.explain()
    assert "the whole function" not in prep.explain()


def test_only_an_active_member_draws_a_warning():
    def f(a, is_used):
        return np.linalg.eigh(a)[1][:, 0] @ a[0] if is_used else a[0, 0]

    matrices = np.array([np.eye(2), [[1.0, 0.5], [0.5, 2.0]]])
    prep = pyad.prepare_gradient(
        lambda a, used: pyad.vmap(f)(a, used).sum(), matrices, np.array([False, True]), **QUICK
    )
    with warnings.catch_warnings(action="error"):
        slopes = prep.gradient(matrices, np.array([False, True]))
    assert_allclose(slopes, gradients(f, matrices, [False, True]))
    with pytest.warns(pyad.DerivativeWarning):
        prep.gradient(matrices, np.array([True, True]))


def test_random_programs_agree_with_a_loop():
    ways = [random_vmaps.check(seed) for seed in range(10)]
    assert ways.count("together") >= 5


# As an object

DRAIN_EACH = pyad.vmap(drain, in_axes=(0, None))


def total_drained(levels, rate):
    return DRAIN_EACH(levels, rate).sum()


def test_a_new_vmap_of_the_same_function_records_nothing():
    def scaled(factor):
        return pyad.vmap(lambda x: factor * x, **QUICK)

    for factor in (2.0, 3.0):
        batch = scaled(factor)
        assert_array_equal(batch(np.ones(2)), [factor, factor])
    assert batch.stats.recordings == 1


def test_batches_and_their_preps_can_be_pickled():
    levels, _ = tanks(3)
    slope = sum(pyad.gradient(drain, level, 0.7, wrt=1) for level in levels)
    prep = pyad.prepare_gradient(total_drained, levels, 0.7, wrt=1, **QUICK)
    assert_allclose(pickle.loads(pickle.dumps(prep)).gradient(levels, 0.7), slope)
    prep = pyad.prepare_pullback(DRAIN_EACH, levels, 0.7, outputs="return", wrt=1, **QUICK)
    assert_allclose(pickle.loads(pickle.dumps(prep)).pullback(levels, 0.7, seed=np.ones(3)), slope)
    expected = [drain(level, 0.7) for level in levels.copy()]
    assert_allclose(pickle.loads(pickle.dumps(DRAIN_EACH))(levels, 0.7), expected)
