"""What the functions of an exported library do."""

import platform
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from exported_library import BAD_POINTER, OK, OVERLAP, RAISED, STALE, Library
from numpy.testing import assert_allclose, assert_array_equal

import pyad


def prepare(f, *args, **keywords):
    return pyad.prepare_pullback(f, *args, backend="interpreted", **keywords)


def power(y, x, k, n):
    y[:] = k
    for _ in range(n):
        y *= x


@pytest.fixture(scope="module")
def powers(tmp_path_factory):
    given = np.zeros(3), np.ones(3), 5.0, 1
    prep = prepare(power, *given, wrt=(1, 2), memory_limit="1 MiB")
    return Library(prep, tmp_path_factory.mktemp("powers"), *given)


def arrays():
    return np.zeros(3), np.array([1.0, 2, 3]), np.array([1.0, 10, 100]), np.zeros(3), np.zeros(())


def test_numbers_flags_and_nulls(powers):
    y, x, dy, dx, dk = arrays()
    assert ", ".join(powers.parameters("pullback")) == (
        "void* work, double* y, const double* x, double k, int64_t n, const double* y_seed, "
        "double* x_out, double* k_out, int zero_x, int zero_k"
    )
    assert powers.call("pullback", y, x, 2.0, 2, dy, dx, dk, 1, 1) == OK
    assert (y.tolist(), dx.tolist(), dk) == ([2, 8, 18], [4, 80, 1200], 941)
    assert powers.call("pullback", y, x, 2.0, 2, dy, dx, dk, 1, 0) == OK
    assert (dx.tolist(), dk) == ([4, 80, 1200], 2 * 941)
    assert powers.call("pullback", y, x, 2.0, 2, None, dx, None, 1, 1) == OK and not dx.any()
    assert powers.call("forward", y, x, 5.0, 3) == OK and y.tolist() == [5, 40, 135]


def test_overlap_and_bad_pointers_write_nothing(powers):
    y, x, dy, dx, dk = arrays()
    unaligned, work = np.frombuffer(bytearray(25), offset=1), np.ones(powers.work_bytes // 8 + 1)
    assert powers.call("forward", x, x, 1.0, 2) == OVERLAP
    for out in (y, x, dy):
        assert powers.call("pullback", y, x, 1.0, 2, dy, out, dk, 1, 1) == OVERLAP
    assert powers.call("forward", y, work[3:], 1.0, 2, work=work) == OVERLAP
    assert powers.call("pullback", y, x, 1.0, 2, dy, work, dk, 1, 1, work=work) == OVERLAP
    for bad in (unaligned, None):
        assert powers.call("forward", y, bad, 1.0, 2) == BAD_POINTER
    null = SimpleNamespace(ctypes=SimpleNamespace(data=None))
    assert powers.call("forward", y, x, 1.0, 2, work=null) == BAD_POINTER
    assert not y.any() and x.tolist() == [1, 2, 3] and (work == 1).all()
    assert "pyad.export" in powers.message(OVERLAP) and "not one" in powers.message(10**6)


def test_tape_that_outgrows_the_work_array(powers):
    y, _, dy, dx, dk = arrays()
    assert 0.99 < powers.work_bytes / 2**20 < 1.01
    assert powers.call("pullback", y, np.ones(3), 1.0, 100_000, dy, dx, dk, 1, 1) == RAISED
    assert not y.any() and not dx.any() and "work array" in powers.message(RAISED)
    assert powers.call("forward", y, np.ones(3), 1.0, 100_000) == OK  # it has no tape
    assert powers.call("pullback", y, np.ones(3), 1.0, 30_000, dy, dx, dk, 1, 1) == OK
    assert_array_equal(dx, 30_000 * dy)


def test_threads_have_a_work_array_each(powers):
    def is_right(k):
        y, _, dy, dx, dk = arrays()
        status = powers.call("pullback", y, np.ones(3), k, 20_000, dy, dx, dk, 1, 1)
        return status == OK and (dx == 20_000 * k * dy).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(40)))


def nested_loops(x, outer, inner, last):
    u, s = x.copy(), x[0]
    for _ in range(outer):
        for _ in range(inner):
            s = 0.999 * s + 0.001 * np.sin(s + u[1])
        u[:] = u + 0.001 * np.sin(u * s)
    for _ in range(last):
        u[:4] += 1e-4 * np.cos(u[:4])
    return u.sum() + s


def test_tapes_share_the_room_however_they_grow(tmp_path):
    x, value, dx = np.linspace(0.5, 1, 64), np.zeros(()), np.zeros(64)
    options = {"backend": "interpreted", "memory_limit": "256 KiB"}
    prep = pyad.prepare_gradient(nested_loops, x, 2, 2, 2, **options)
    library = Library(prep, tmp_path, x, 2, 2, 2)
    reference = pyad.prepare_gradient(nested_loops, x, 2, 2, 2, backend="interpreted")
    for trips in (0, 0, 0), (200, 1, 1), (2, 5000, 1), (1, 1, 3000), (100, 30, 1000):
        assert library.call("pullback", x, *trips, value, dx, 1) == OK, trips
        assert_allclose(value, nested_loops(x, *trips), 1e-12)
        assert_allclose(dx, reference.gradient(x, *trips), 1e-10)


@pytest.mark.parametrize("steps", [None, 3000])
def test_checkpoints_keep_the_work_array_within_the_limit(tmp_path, steps):
    def wander(x, n):
        for _ in range(3000 if steps is None else n):
            x = x + 1e-3 * np.sin(x)
        return x.sum()

    x, dx = np.linspace(1, 2, 200), np.zeros(200)
    prep = pyad.prepare_gradient(wander, x, 3000, memory_limit="40 KiB", backend="interpreted")
    library = Library(prep, tmp_path, x, 3000)
    assert library.work_bytes < 44 * 1024
    assert library.call("pullback", x, 3000, None, dx, 1) == OK
    u, slope = x, 1.0
    for _ in range(3000):
        u, slope = u + 1e-3 * np.sin(u), slope * (1 + 1e-3 * np.cos(u))
    assert_allclose(dx, slope, 1e-10)


def test_pushforward(tmp_path):
    def f(y, x, k):
        y[:] = k * x**3
        return x @ x

    y, x, v, dy, dr = arrays()
    value, options = np.zeros(()), {"outputs": ("y", "return"), "wrt": ("x", "k")}
    prep = pyad.prepare_pushforward(f, y, x, 1.0, backend="interpreted", **options)
    library = Library(prep, tmp_path, y, x, 1.0)
    assert ", ".join(library.parameters("pushforward")[4:]) == (
        "double* returned, const double* x_tangent, const double* k_tangent, double* y_out, "
        "double* returned_out"
    )
    assert library.call("pushforward", y, x, 2.0, value, v, np.ones(()), dy, dr) == OK
    assert_array_equal([y, dy], [2 * x**3, 6 * x * x * v + x**3])
    assert (value, dr) == (14, 2 * x @ v)
    assert library.call("forward", y, 2 * x, 1.0, value) == OK and value == 56


def test_structures_strides_and_other_dtypes(tmp_path):
    def f(state, p, counts, scale, shift, turn):
        state.z *= p["k"] * len(p["name"]) * turn
        state.grid[:] = state.grid**2 * scale + counts + shift
        return np.abs(state.z).sum(), 7

    def make():
        grid = np.asfortranarray(np.arange(6.0).reshape(2, 3))
        state = SimpleNamespace(z=np.array([1 + 1j, 0, 2j, 0])[::-2], grid=grid)
        state.z[:] = 1 + 1j, 2j
        return state, {"name": "ab", "k": 1.5}, np.arange(3, dtype=np.int32), *numbers

    numbers = np.float32(0.5), np.int8(-3), 1j
    prep, (state, _, counts, *_) = prepare(f, *make(), outputs=(0, "return"), wrt=(0, 1)), make()
    seed = SimpleNamespace(z=np.array([1j, 2]), grid=np.arange(6.0).reshape(2, 3))
    (after, value), (dstate, dp) = prep.value_and_pullback(*make(), seed=(seed, (3.0, None)))
    library = Library(prep, tmp_path, *make())
    found, out = np.zeros(()), [np.zeros(2, complex), np.zeros((2, 3)), np.zeros(())]
    given = state.z, state.grid, 1.5, counts, 0.5, -3, np.array(1j), found
    assert library.call("pullback", *given, seed.z, seed.grid, np.array(3.0), *out, 1, 1) == OK
    expected = after.z, after.grid, value[0], dstate.z, dstate.grid, dp["k"]
    for ours, theirs in zip([state.z, state.grid, found, *out], expected):
        assert_allclose(ours, theirs, 1e-14)
    assert "[2, 3] in Fortran order" in library.header and "p['name'] = 'ab'" in library.header


def test_interleaved_arguments_and_preallocate(tmp_path):
    def f(a, b):
        a += b
        return int((a > 2).sum())

    table, other, count = np.ones((3, 2)), np.arange(6.0).reshape(3, 2), np.zeros((), np.int64)
    library = Library(pyad.preallocate(f, *table.T, backend="interpreted"), tmp_path, *table.T)
    assert library.call("forward", *other.T, count) == OK
    assert (other.tolist(), count) == ([[1, 1], [5, 3], [9, 5]], 2)
    assert library.call("forward", other[:, 0], other[:, 0], count) == OVERLAP


def test_what_is_read_from_python_is_frozen_and_listed(tmp_path):
    table = np.array([[1.0, 7e77], [2.0, 7e77], [3.0, 7e77]])
    model = SimpleNamespace(w=table[::-1, 0], k=2.0, mode="ab")

    def f(y, x, doubles, n):
        y[:] = model.w * model.k * len(model.mode) * x * (2 if doubles else 1) * np.ones(n).sum()

    y, x, *_ = arrays()
    library = Library(prepare(f, y, x, True, 4), tmp_path, y, x, True, 4)
    model.w[:], model.k = 0, 0
    for line in "model.w = float64[3]", "model.k = 2.0", "model.mode = 'ab'", "must be 4":
        assert line in library.header
    assert table[0, 1].tobytes() not in (tmp_path / "liblib.a").read_bytes()
    assert (
        library.call("forward", y, x, False, 4) == library.call("forward", y, x, True, 5) == STALE
    )
    assert "`doubles`, `n`" in library.message(STALE) and not y.any()
    assert library.call("forward", y, x, True, 4) == OK and y.tolist() == [96, 128, 96]


def test_params_are_frozen_unless_an_argument_holds_them(tmp_path):
    held, loose = np.array([1.0, 2.0]), np.array([3.0, 4.0])

    def f(model):
        return np.sum(model["w"] ** 2 * loose)

    params, out = pyad.Params([held, loose]), np.zeros((2, 2))
    prep = pyad.prepare_gradient(f, {"w": held}, wrt=params, backend="interpreted")
    library = Library(prep, tmp_path, {"w": held})
    assert library.call("pullback", np.array([5.0, 6.0]), None, *out) == OK
    assert out.tolist() == [[30, 48], [25, 36]]


@pytest.mark.parametrize("cpu", [None, {"x86_64": "x86-64"}.get(platform.machine(), "generic")])
def test_large_results_and_failed_checks(tmp_path, cpu):
    def scale(y, x, k):
        assert k > 0
        y[:] = k * np.exp(x) + np.arcsinh(x)

    x, seed = np.random.default_rng(0).uniform(1, 2, (2, 5000))
    y, out = np.zeros((2, 5000))
    library = Library(prepare(scale, y, x, 2.0), tmp_path, y, x, 2.0, cpu=cpu)
    status = library.call("pullback", y, x, -1.0, seed, out, 1)
    assert f"{__file__}:{scale.__code__.co_firstlineno + 1}" in library.message(status)
    assert status > 0 and not y.any() and not out.any()
    expected = 3 * np.exp(x) + np.arcsinh(x), seed * (3 * np.exp(x) + 1 / np.hypot(1, x))
    assert library.call("pullback", y, x, 3.0, seed, out, 1) == OK
    assert_allclose([y, out], expected, 1e-14)
    y[:] = seed
    assert library.call("pullback", y, x, 3.0, y, out, 0) == OK
    assert_allclose([y, out / 2], expected, 1e-14)
