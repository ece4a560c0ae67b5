"""What `prepare_pullback` and its prep promise about arguments, buffers, errors and memory."""

import tracemalloc
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import pyad

BACKENDS = ["compiled", "interpreted", "dynamic"]


def close(got, want):
    assert np.shape(got) == np.shape(want)
    np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-9, equal_nan=False)


def arrays():
    """An output, an input and a seed whose digits show where each term came from."""
    return np.zeros(3), np.array([1.0, 2.0, 3.0]), np.array([1.0, 10.0, 100.0])


def square(y, x):
    y[:] = x * x


def scaled_square(y, x, k):
    y[:] = k * x * x


def cube_through(y, x, work):
    work[:] = x * x
    y[:] = work * x


def diffuse(y, x, nu):
    y[:] = x
    for _ in range(10):
        y[1:-1] += nu * (y[2:] - 2 * y[1:-1] + y[:-2])


def relax(y, k):
    y[:] = np.linspace(0.0, 1.0, y.size)
    for _ in range(300):
        y += 0.01 * np.sin(k * y)


# Values, seeds and cotangent buffers


@pytest.mark.parametrize("backend", BACKENDS)
def test_value_is_the_output_argument_itself(backend):
    y, x, dy = arrays()
    prep = pyad.prepare_pullback(square, np.ones(3), np.ones(3), backend=backend)
    value, dx = prep.value_and_pullback(y, x, seed=dy)
    assert value is y
    assert type(dx) is np.ndarray
    close(y, [1, 4, 9])
    close(dx, [2, 40, 600])


def test_pullback_alone_also_fills_the_output():
    y, x, dy = arrays()
    close(pyad.prepare_pullback(square, y, x).pullback(y, x, seed=dy), [2, 40, 600])
    close(y, [1, 4, 9])


def test_preparing_changes_no_argument_and_no_captured_array():
    total = np.array([5.0])

    def f(y, x):
        x += 1.0
        total[0] += x[0]
        y[:] = x * total

    y, x, _ = arrays()
    pyad.prepare_pullback(f, y, x)
    assert (y.tolist(), x.tolist(), total.tolist()) == ([0, 0, 0], [1, 2, 3], [5])


def test_seed_is_only_read():
    y, x, dy = arrays()
    prep = pyad.prepare_pullback(diffuse, y, x, 0.25)
    first = prep.pullback(y, x, 0.25, seed=dy)
    assert dy.tolist() == [1, 10, 100]
    dy.flags.writeable = False
    close(prep.pullback(y, x, 0.25, seed=dy), first)


@pytest.mark.parametrize("backend", BACKENDS)
def test_input_that_f_overwrites_is_restored_bit_for_bit(backend):
    def f(y, x):
        x += 1.0  # subtracting 1 again would not bring these values back
        y[:] = x * x

    y, _, dy = arrays()
    x = np.array([-0.0, 1e-30, 0.1])
    before = x.tobytes()
    dx = pyad.prepare_pullback(f, y, x, backend=backend).pullback(y, x, seed=dy)
    assert x.tobytes() == before
    close(dx, [2, 20, 220])


def test_out_is_overwritten_and_returned():
    y, x, dy = arrays()
    out = np.full(3, np.nan)
    _, dx = pyad.prepare_pullback(square, y, x).value_and_pullback(y, x, seed=dy, out=out)
    assert dx is out
    close(out, [2, 40, 600])


def test_returned_cotangent_is_a_copy_that_later_calls_never_touch():
    y, x, dy = arrays()
    prep = pyad.prepare_pullback(square, y, x)
    first = prep.pullback(y, x, seed=dy)
    assert not np.shares_memory(first, prep.cotangents)
    close(prep.pullback(y, -x, seed=dy), [-2, -40, -600])
    close(first, [2, 40, 600])


def test_each_of_several_seeds_gets_its_own_cotangent():
    def f(y, x):
        y[:] = x
        y *= y
        y *= x

    y, x, dy = arrays()
    prep = pyad.prepare_pullback(f, y, x)
    _, both = prep.value_and_pullback(y, x, seeds=[dy, np.ones(3)])
    assert isinstance(both, tuple)
    close(y, [1, 8, 27])
    close(both, [[3, 120, 2700], [3, 12, 27]])

    outs = [np.empty(3), np.empty(3)]
    first, second = prep.pullback(y, x, seeds=[np.ones(3), dy], out=outs)
    assert first is outs[0] and second is outs[1]
    close(outs, [[3, 12, 27], [3, 120, 2700]])


def test_args_to_zero_false_adds_to_out():
    y, x, dy = arrays()
    prep = pyad.prepare_pullback(square, y, x)
    out = np.full(3, 0.5)
    for _ in range(2):
        prep.pullback(y, x, seed=dy, out=out, args_to_zero=(True, False))
    close(out, [4.5, 80.5, 1200.5])


def test_prep_cotangents_is_one_buffer_that_is_zeroed_or_added_to():
    y, x, dy = arrays()
    prep = pyad.prepare_pullback(square, y, x)
    buffer = prep.cotangents
    buffer[:] = 0.5
    close(prep.pullback(y, x, seed=dy, args_to_zero=(True, False)), [2.5, 40.5, 600.5])
    close(buffer, [2.5, 40.5, 600.5])
    prep.pullback(y, x, seed=dy)
    close(buffer, [2, 40, 600])


# Choosing outputs and inputs


def test_tuples_of_names_and_positions_give_tuples_in_their_own_order():
    def f(a, total, b, product):
        total[:] = a + b
        product[:] = a * b

    total, a, dy = arrays()
    b, product = a + 3, np.zeros(3)
    prep = pyad.prepare_pullback(f, a, total, b, product, outputs=("product", 1), wrt=(2, "a"))
    value, (db, da) = prep.value_and_pullback(a, total, b, product, seed=(dy, np.ones(3)))
    assert isinstance(value, tuple) and value[0] is product and value[1] is total
    close(da, [5, 51, 601])
    close(db, [2, 21, 301])


def test_state_advanced_in_place_is_differentiated_at_its_entry_contents():
    def step(u):
        u *= u

    _, u, du = arrays()
    prep = pyad.prepare_pullback(step, u, outputs=0, wrt=0)
    close(prep.pullback(u, seed=du), [2, 40, 600])
    close(prep.pullback(u, seed=du), [2, 80, 1800])
    close(u, [1, 16, 81])


def test_returned_array_can_be_the_output_and_outlives_the_next_call():
    _, x, dy = arrays()
    prep = pyad.prepare_pullback(lambda x: x * x, x, outputs="return")
    value, dx = prep.value_and_pullback(x, seed=dy)
    prep.value_and_pullback(x + 1, seed=dy)
    assert type(value) is np.ndarray
    close(value, [1, 4, 9])
    close(dx, [2, 40, 600])


def test_complex_cotangent_is_the_real_partial_plus_i_times_the_imaginary():
    y, z = np.zeros(1, complex), np.array([1 + 2j])
    dz = pyad.prepare_pullback(square, y, z).pullback(y, z, seed=np.array([3 + 1j]))
    close(dz, [10 - 10j])  # conj(2 z) * seed


def test_cotangent_of_nested_containers_has_their_structure():
    def f(y, p):
        y[:] = p["gain"] * p["terms"][0] ** p["power"] + p["terms"][1][0]

    y, x, dy = arrays()
    p = {"gain": 0.5, "power": 2, "label": "a", "terms": [x, (np.ones(1), True)]}
    dp = pyad.prepare_pullback(f, y, p).pullback(y, p, seed=dy)
    assert isinstance(dp, dict) and dp.keys() == p.keys()
    assert isinstance(dp["gain"], float)
    assert isinstance(dp["terms"], list) and isinstance(dp["terms"][1], tuple)
    assert dp["power"] is None and dp["label"] is None and dp["terms"][1][1] is None
    close(dp["gain"], 941)
    close(dp["terms"][0], [1, 20, 300])
    close(dp["terms"][1][0], [111])


def test_dataclass_state_takes_and_gives_a_namespace():
    @dataclass
    class Body:
        position: np.ndarray
        velocity: np.ndarray
        steps: int

    def drift(body):
        for _ in range(body.steps):
            body.position += 0.25 * body.velocity

    position, velocity, dy = arrays()
    body = Body(position, velocity, 2)
    seed = SimpleNamespace(position=dy, velocity=np.ones(3), steps=None)
    prep = pyad.prepare_pullback(drift, body, outputs=0, wrt=0)
    value, dbody = prep.value_and_pullback(body, seed=seed)
    assert value is body and body.position is position
    assert isinstance(dbody, SimpleNamespace) and dbody.steps is None
    close(position, [0.5, 1, 1.5])
    close(dbody.position, [1, 10, 100])
    close(dbody.velocity, [1.5, 6, 51])


# Contexts


@pytest.mark.parametrize(
    "wrap", [lambda c: c, lambda c: pyad.Constant(c)], ids=["bare", "Constant"]
)
def test_context_values_may_change_between_calls(wrap):
    y, x, dy = arrays()
    k = np.ones(3)
    prep = pyad.prepare_pullback(scaled_square, y, x, wrap(k))
    k[1] = 5.0
    close(prep.pullback(y, x, wrap(k), seed=dy), [2, 200, 600])
    close(prep.pullback(y, x, wrap(np.full(3, -1.0)), seed=dy), [-2, -40, -600])


def test_derivatives_flow_through_a_cache():
    y, x, dy = arrays()
    cache = pyad.Cache(np.zeros(3))
    prep = pyad.prepare_pullback(cube_through, y, x, cache)
    for _ in range(2):
        close(prep.pullback(y, x, cache, seed=dy), [3, 120, 2700])


def test_bare_context_used_as_scratch_carries_derivatives_and_is_restored():
    y, x, dy = arrays()
    work = np.full(3, 7.0)
    prep = pyad.prepare_pullback(cube_through, y, x, work)
    close(prep.pullback(y, x, work, seed=dy), [3, 120, 2700])
    assert work.tolist() == [7, 7, 7]


# Errors


@pytest.mark.parametrize(
    ("name", "builtin"),
    [
        ("PreparationMismatchError", ValueError),
        ("MutationError", ValueError),
        ("NotDifferentiableError", TypeError),
        ("UnsupportedError", NotImplementedError),
        ("MemoryLimitError", MemoryError),
    ],
)
def test_each_error_is_a_pyad_error_and_a_builtin_one(name, builtin):
    assert issubclass(getattr(pyad, name), pyad.PyadError)
    assert issubclass(getattr(pyad, name), builtin)


@pytest.mark.parametrize("wrong", [np.ones(1), np.ones(3, np.float32)], ids=["shape", "dtype"])
@pytest.mark.parametrize("name", ["pressure", "seed", "out"])
def test_strict_prep_rejects_another_shape_or_dtype_by_name(name, wrong):
    def f(y, pressure):
        y[:] = pressure * pressure

    y, x, dy = arrays()
    prep = pyad.prepare_pullback(f, y, x)
    given = {"pressure": x, "seed": dy, "out": np.zeros(3), name: wrong}
    with pytest.raises(pyad.PreparationMismatchError, match=name):
        prep.pullback(y, given["pressure"], seed=given["seed"], out=given["out"])
    assert not y.any()


def test_strict_prep_rejects_another_structure():
    def f(y, parts):
        y[:] = sum(parts)

    y, x, dy = arrays()
    prep = pyad.prepare_pullback(f, y, [x, x + 1])
    with pytest.raises(pyad.PreparationMismatchError):
        prep.pullback(y, [x, x + 1, x + 2], seed=dy)


def test_lenient_prep_prepares_each_new_shape_once():
    prep = pyad.prepare_pullback(square, np.zeros(3), np.ones(3), strict=False)
    for n in (3, 5, 3, 5):
        x = np.arange(float(n))
        close(prep.pullback(np.zeros(n), x, seed=np.ones(n)), 2 * x)
    assert prep.stats.recordings == 2


def test_writing_to_a_constant_raises():
    y, x, dy = arrays()
    work = np.full(3, 7.0)
    with pytest.raises(pyad.MutationError):
        prep = pyad.prepare_pullback(cube_through, y, x, pyad.Constant(work))
        prep.pullback(y, x, pyad.Constant(work), seed=dy)
    assert work.tolist() == [7, 7, 7] and work.flags.writeable


def test_output_that_has_become_read_only_raises():
    y, x, dy = arrays()
    prep = pyad.prepare_pullback(square, y, x)
    y.flags.writeable = False
    with pytest.raises(pyad.MutationError):
        prep.pullback(y, x, seed=dy)
    assert not y.any()


@pytest.mark.parametrize("which", [0, 1, 2], ids=["output", "input", "seed"])
def test_out_that_overlaps_an_argument_or_the_seed_raises(which):
    y, x, dy = given = arrays()
    prep = pyad.prepare_pullback(square, y, x)
    with pytest.raises(pyad.MutationError):
        prep.pullback(y, x, seed=dy, out=given[which][::-1])
    assert np.array_equal(given, arrays())


@pytest.mark.parametrize("k", [2, np.array([1, 2, 3])], ids=["int", "int array"])
def test_wrt_without_floating_point_data_raises(k):
    y, x, _ = arrays()
    with pytest.raises(pyad.NotDifferentiableError):
        pyad.prepare_pullback(scaled_square, y, x, k, wrt="k")


@pytest.mark.parametrize("backend", BACKENDS)
def test_exception_from_f_arrives_unchanged_and_undoes_every_write(backend):
    class NegativeDensity(Exception):
        pass

    def f(y, x):
        y[:] = x * x
        x -= 0.5
        if x[0] < 0:
            raise NegativeDensity

    y, x, dy = arrays()
    prep = pyad.prepare_pullback(f, y, x, backend=backend)
    bad = np.array([0.25, 2.0, 3.0])
    with pytest.raises(NegativeDensity):
        prep.pullback(y, bad, seed=dy)
    assert (y.tolist(), bad.tolist(), dy.tolist()) == ([0, 0, 0], [0.25, 2, 3], [1, 10, 100])
    close(prep.pullback(y, x, seed=dy), [2, 40, 600])


def test_matrix_that_turns_singular_raises_linalg_error():
    def f(y, x, a):
        y[:] = x
        y[:] = np.linalg.solve(a, y)

    y, x, dy = arrays()
    prep = pyad.prepare_pullback(f, y, x, 2 * np.eye(3))
    with pytest.raises(np.linalg.LinAlgError):
        prep.pullback(y, x, np.zeros((3, 3)), seed=dy)
    assert not y.any()
    close(prep.pullback(y, x, 4 * np.eye(3), seed=dy), [0.25, 2.5, 25])


# Replay and memory


def test_calling_the_prep_has_all_the_effects_of_f():
    def f(y, x):
        x += 1.0
        y[:] = x * x
        return y.sum()

    y, x, _ = arrays()
    close(pyad.prepare_pullback(f, y, x)(y, x), 29)
    close(x, [2, 3, 4])
    close(y, [4, 9, 16])


@pytest.mark.parametrize("backend", BACKENDS)
def test_only_the_dynamic_backend_records_again_for_new_values(backend):
    rng = np.random.default_rng(0)
    prep = pyad.prepare_pullback(diffuse, np.zeros(6), np.ones(6), 0.1, backend=backend)
    for nu in (0.1, 0.2, 0.3):
        step = np.eye(6)
        step[1:-1] += nu * (np.eye(6, k=1) - 2 * np.eye(6) + np.eye(6, k=-1))[1:-1]
        matrix = np.linalg.matrix_power(step, 10)
        x, dy = rng.random(6), rng.random(6)
        value, dx = prep.value_and_pullback(np.zeros(6), x, nu, seed=dy)
        close(value, matrix @ x)
        close(dx, dy @ matrix)
    if backend == "dynamic":
        assert prep.stats.recordings >= 3
    else:
        assert prep.stats.recordings == 1


@pytest.mark.parametrize("backend", ["compiled", "interpreted"])
def test_steady_state_allocates_no_arrays(backend):
    y, x, dy, dx = (np.ones(50_000) for _ in range(4))
    prep = pyad.prepare_pullback(diffuse, y, x, 0.1, backend=backend)
    prep.value_and_pullback(y, x, 0.1, seed=dy, out=dx)
    prep(y, x, 0.1)
    held = prep.stats.bytes
    tracemalloc.start()
    try:
        for _ in range(5):
            prep.value_and_pullback(y, x, 0.1, seed=dy, out=dx)
            prep(y, x, 0.1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < x.nbytes / 20
    assert prep.stats.bytes == held
    close(dx[25_000], 1)


def test_long_loop_is_checkpointed_to_fit_the_memory_limit():
    u, du = np.linspace(0.0, 1.0, 4096), np.zeros(4096)  # all 300 states would take 9.4 MiB
    for _ in range(300):
        u, du = u + 0.01 * np.sin(0.5 * u), du + 0.01 * np.cos(0.5 * u) * (u + 0.5 * du)

    y = np.zeros(4096)
    prep = pyad.prepare_pullback(relax, y, 0.5, memory_limit="2 MiB")
    dk = prep.pullback(y, 0.5, seed=np.ones(4096))
    assert isinstance(dk, float)
    close(dk, du.sum())
    close(y, u)
    assert 0 < prep.stats.bytes <= 2 * 2**20


def test_memory_limit_that_no_plan_fits_raises():
    def f(y, x):
        y[:] = x
        for _ in range(50):
            y[:] = np.sin(y) * y[::-1] + y.mean()

    with pytest.raises(pyad.MemoryLimitError, match=r"\d"):
        pyad.prepare_pullback(f, np.zeros(4096), np.ones(4096), memory_limit=64)


def test_explain_and_stats_describe_the_prep():
    y, x, _ = arrays()
    prep = pyad.prepare_pullback(square, y, x)
    text = prep.explain()
    assert str(square.__code__.co_firstlineno + 1) in text or "x * x" in text
    assert prep.stats.prepare_seconds > 0
