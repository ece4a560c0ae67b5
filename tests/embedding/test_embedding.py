"""`pyad.embed`, called from C and from Cython."""

import ctypes
import importlib
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyad

HERE = Path(__file__).parent
OK, RAISED, STALE, OVERLAP, BAD_POINTER, BUSY, CLOSED = range(0, -7, -1)


def compiled(source, folder, *flags):
    if not (compiler := shutil.which("cc")) or sys.platform == "win32":
        pytest.skip("needs a C compiler and POSIX threads")
    flags += "-shared", "-fPIC", "-pthread", "-I", pyad.get_include()
    subprocess.run([compiler, *flags, source, "-o", folder / f"{source.stem}.so"], check=True)
    return str(folder / f"{source.stem}.so")


def pointers(arrays):
    if arrays is None:
        return None
    return (ctypes.c_void_p * len(arrays))(*(a if a is None else a.ctypes.data for a in arrays))


class Caller:
    def __init__(self, path):
        self.path, self._c = path, ctypes.CDLL(path)
        self._c.forward.restype = self._c.pullback.restype = ctypes.c_int64
        self._c.pushforward.restype = ctypes.c_int64
        self._c.message.restype = ctypes.c_char_p

    def forward(self, embedded, args=None, returned=None):
        return self._c.forward(ctypes.c_void_p(embedded.address), *map(pointers, (args, returned)))

    def pullback(self, embedded, args=None, returned=None, seed=None, out=None, to_zero=None):
        flags = to_zero and (ctypes.c_int * len(to_zero))(*to_zero)
        lists = map(pointers, (args, returned, seed, out))
        return self._c.pullback(ctypes.c_void_p(embedded.address), *lists, flags)

    def pushforward(self, embedded, args=None, returned=None, tangent=None, out=None):
        lists = map(pointers, (args, returned, tangent, out))
        return self._c.pushforward(ctypes.c_void_p(embedded.address), *lists)

    def message(self, embedded, status):
        return self._c.message(ctypes.c_void_p(embedded.address), ctypes.c_int64(status)).decode()


@pytest.fixture(scope="module")
def c(tmp_path_factory):
    return Caller(
        compiled(HERE / "caller.c", tmp_path_factory.mktemp("caller"), "-Wall", "-Werror")
    )


def prepare(f, *args, **keywords):
    return pyad.prepare_pullback(f, *args, **{"backend": "interpreted", **keywords})


def arrays():
    return np.zeros(3), np.array([1.0, 2.0, 3.0]), np.array([1.0, 10.0, 100.0]), np.zeros(3)


def power(y, x, k, n):
    y[:] = k
    for _ in range(n):
        y *= x


@pytest.mark.parametrize("backend", ["compiled", "interpreted"])
def test_new_pointers_numbers_and_accumulation(c, backend):
    y, x, dy, dx = arrays()
    dk, given = np.array(0.0), (np.zeros(3), np.ones(3), 5.0, 1)
    with pyad.embed(prepare(power, *given, wrt=(1, 2), backend=backend), *given) as embedded:
        assert not given[0].any()
        args = [y, x, np.array(2.0), np.array(2)]
        assert c.pullback(embedded, args, None, [dy], [dx, dk]) == OK
        assert (y.tolist(), dx.tolist(), dk) == ([2, 8, 18], [4, 80, 1200], 941)
        assert c.pullback(embedded, args, None, [dy], [dx, dk], [1, 1, 0, 1]) == OK
        assert (dx.tolist(), dk) == ([4, 80, 1200], 2 * 941)
        assert c.pullback(embedded, args, None, [None], [dx, None]) == OK and not dx.any()
        assert c.forward(embedded, [None, x, None, np.array(3)]) == OK
        assert given[0].tolist() == [5, 40, 135]


def test_structures_strides_complex_values_and_returned_parts(c):
    def f(state, p):
        state.z *= p["k"] * len(p["name"])
        return np.abs(state.z).sum(), 7, state.z.real[::-1]

    def make():
        return SimpleNamespace(z=np.array([1 + 1j, 0, 2j, 0])[::2]), {"name": "ab", "k": 1.5}

    prep, state = prepare(f, *make(), outputs=(0, "return"), wrt=(0, 1)), make()[0]
    seed = [np.array([1j, 2]), np.array(3.0), np.array([4.0, 5.0])]
    seeds = SimpleNamespace(z=seed[0]), (3.0, None, seed[2])
    (after, value), (dstate, dp) = prep.value_and_pullback(*make(), seed=seeds)
    returned, out = [np.empty(()), np.empty(2)], [np.empty(2, complex), np.empty(())]
    with pyad.embed(prep, *make()) as embedded:
        assert "(state.z: complex128[2], p['name']: null, p['k']: float64)" in repr(embedded)
        assert c.pullback(embedded, [state.z, None, None], returned, seed, out) == OK
        assert c.forward(embedded, [None, state.z, None]) == BAD_POINTER
    assert_allclose([state.z, out[0]], [after.z, dstate.z])
    assert_allclose([returned[0], *returned[1], out[1]], [value[0], *value[2], dp["k"]])


def test_gradient_and_preallocated(c):
    def f(x):
        x *= x
        return x.sum()

    _, x, _, dx = arrays()
    value = np.empty(())
    with pyad.embed(pyad.prepare_gradient(f, x), x) as embedded:
        assert c.pullback(embedded, None, [value], None, [dx]) == OK
        assert (value, x.tolist(), dx.tolist()) == (14, [1, 2, 3], [2, 4, 6])
    with pyad.embed(pyad.preallocate(f, x), x) as embedded:
        assert c.forward(embedded, None, [value]) == c.forward(embedded, None, [value]) == OK
        assert (value, x.tolist()) == (98, [1, 16, 81])
        assert c.pullback(embedded, None, None, None, [dx]) == BAD_POINTER


@pytest.mark.parametrize("backend", ["compiled", "interpreted"])
def test_pushforward(c, backend):
    def f(y, x, k):
        y[:] = k * x**3
        return x @ x, 7

    y, x, v, dy = arrays()
    value, change, one = np.zeros(()), np.zeros(()), np.ones(())
    prep = pyad.prepare_pushforward(
        f, y, x, 2.0, outputs=(0, "return"), wrt=(1, 2), backend=backend
    )
    with pyad.embed(prep, y, x, 2.0) as embedded:
        assert "1 returned, 2 tangent, 2 out" in repr(embedded)
        assert c.pullback(embedded, None, None, [v, one], [dy, change]) == BAD_POINTER
        assert c.pushforward(embedded, None, None, None, [dy, change]) == BAD_POINTER
        assert c.pushforward(embedded, None, None, [v, one], [v, change]) == OVERLAP
        assert not y.any()
        assert c.pushforward(embedded, None, [value], [v, one], [dy, change]) == OK
        assert_array_equal([y, dy], [2 * x**3, 6 * x * x * v + x**3])
        assert (value, change) == (14, 2 * x @ v)
        assert c.pushforward(embedded, None, None, [None, one], [dy, None]) == OK
        assert c.forward(embedded, [None, v, None]) == OK
        assert_array_equal([y, dy], [2 * v**3, x**3])
    with pyad.embed(prepare(power, y, x, 1.0, 2), y, x, 1.0, 2) as embedded:
        assert c.pushforward(embedded, None, None, [v], [dy]) == BAD_POINTER


def test_failed_check_gives_a_status_and_a_message_and_writes_nothing(c):
    def pick(y, x, k):
        y[:] = x[k]

    y, x, dy, dx = arrays()
    with pyad.embed(prepare(pick, y, x, 0), y, x, 0) as embedded:
        status = c.pullback(embedded, [y, x, np.array(3)], None, [dy], [dx])
        assert status > 0 and not y.any() and not dx.any()
        assert f"{__file__}:{pick.__code__.co_firstlineno + 1}" in c.message(embedded, status)
        with pytest.raises(pyad.PyadError, match="`pick` raises for these arguments"):
            embedded.check(status)
        assert "not one" in c.message(embedded, 10**6) and "not one" in c.message(embedded, -99)
        assert c.pullback(embedded, [y, x, np.array(-1)], None, [dy], [dx]) == OK
        assert dx.tolist() == [0, 0, 111]


def test_argument_that_the_recording_holds_fixed_is_checked(c):
    def f(y, x, doubles, n):
        y[:] = x * (2 if doubles else 1) * np.ones(n).sum()

    y, x, _, _ = arrays()
    with pyad.embed(prepare(f, y, x, True, 4), y, x, True, 4) as embedded:
        assert c.forward(embedded, [y, x, np.array(False), None]) == STALE
        assert c.forward(embedded, [y, x, None, np.array(5)]) == STALE and not y.any()
        assert "`doubles`, `n`" in c.message(embedded, STALE)
        assert c.forward(embedded, [y, x, np.array(True), np.array(4)]) == OK
    assert_array_equal(y, 8 * x)


def test_overlap_and_bad_pointers(c):
    y, x, dy, dx = arrays()
    prep, unaligned = prepare(power, y, x, 1.0, 2), np.frombuffer(bytearray(25), offset=1)
    with pyad.embed(prep, y, x, 1.0, 2) as embedded:
        assert c.forward(embedded, [x, x, None, None]) == OVERLAP
        for out in (y, x, dy):
            assert c.pullback(embedded, None, None, [dy], [out]) == OVERLAP
        assert c.forward(embedded, [y, unaligned, None, None]) == BAD_POINTER
        assert c.pullback(embedded, None, None, [unaligned], [dx]) == BAD_POINTER
        assert c.pullback(embedded, None, None, None, [dx]) == BAD_POINTER
        assert not y.any() and x.tolist() == [1, 2, 3]
    with pyad.embed(prep, x, x, 2.0, 2) as embedded:
        assert c.forward(embedded, [y, x, None, None]) == OVERLAP
        assert c.forward(embedded, [dy, dy, None, None]) == OK and dy.tolist() == [16] * 3
    table, other = np.ones((2, 3, 2))
    with pyad.embed(prep, *table.T, 2.0, 1) as embedded:
        assert c.forward(embedded, [*other.T, None, None]) == OK
        assert other.tolist() == [[2, 1]] * 3


def test_outs_may_not_overlap_even_if_both_are_added_to(c):
    _, x, w, total = arrays()
    prep = pyad.prepare_gradient(lambda x, w: x @ w, x, w, wrt=(0, 1))
    with pyad.embed(prep, x, w) as embedded:
        assert c.pullback(embedded, out=[total, total], to_zero=[0, 0]) == OVERLAP
    assert not total.any()


def test_array_contents_are_live_and_other_changes_raise(c):
    model = SimpleNamespace(w=np.ones(3), k=2.0, mode="a")

    def f(y, x):
        y[:] = model.w * model.k * len(model.mode) * x

    y, x, _, _ = arrays()
    prep = prepare(f, y, x)
    with pyad.embed(prep, y, x) as embedded:
        model.w[:] = 5
        assert c.forward(embedded) == OK and y.tolist() == [10, 20, 30]
    assert c.forward(embedded) == CLOSED and "ended" in c.message(embedded, CLOSED)
    for name, value in (("w", np.ones(3)), ("k", 3.0), ("mode", "ab")):
        with pytest.raises(pyad.PreparationMismatchError, match=f"`model.{name}` changed"):
            with pyad.embed(prep, y, x):
                setattr(model, name, value)
    with pyad.embed(prep, y, x) as embedded:
        assert c.forward(embedded) == OK and y.tolist() == [6, 12, 18]


def test_tape_that_outgrows_the_limit(c):
    y, x, dy, dx = arrays()
    prep = prepare(power, y, x, 1.0, 2, memory_limit="1 MiB")
    with pyad.embed(prep, y, x, 1.0, 2) as embedded:
        args = [y, np.ones(3), None, np.array(100_000)]
        assert c.pullback(embedded, args, None, [dy], [dx]) == RAISED
        with pytest.raises(pyad.MemoryLimitError):
            embedded.check(RAISED)
        assert c.pullback(embedded, None, None, [dy], [dx]) == OK and dx.tolist() == [2, 40, 600]


def test_threads_with_a_block_each_and_with_one_between_them(c):
    y, x, dy, _ = arrays()
    prep = prepare(power, y, x, 1.0, 2, backend="compiled")

    def statuses(embedded, k):
        y, dx, found = np.zeros(3), np.zeros(3), set()
        for _ in range(50):
            args = [y, np.ones(3), np.array(float(k)), np.array(1000)]
            found.add(status := c.pullback(embedded, args, None, [dy], [dx]))
            assert status or dx.tolist() == (1000 * k * dy).tolist()
        return found

    def with_own(k):
        with pyad.embed(prep, y, x, 1.0, 2) as embedded:
            return statuses(embedded, k)

    with ThreadPoolExecutor(4) as pool, pyad.embed(prep, y, x, 1.0, 2) as shared:
        assert list(pool.map(with_own, range(4))) == [{OK}] * 4
        assert set().union(*pool.map(statuses, [shared] * 4, range(4))) <= {OK, BUSY}


def opaque(a):
    return a


pyad.rule(opaque)(lambda config, a: (a, lambda d: (d,)))


def counting(state):
    state.count += 1
    state.u *= 2


@pytest.mark.parametrize(
    ("f", "options", "cause"),
    [
        (lambda s: print("never") or s.u, {"outputs": "return"}, "effects"),
        (lambda s: opaque(s.u), {"outputs": "return"}, "calls `opaque` in Python"),
        (lambda s: s.u, {"outputs": "return", "backend": "dynamic"}, "dynamic"),
        (counting, {}, "stores to the Python object `state`"),
    ],
)
def test_what_needs_python_is_refused(f, options, cause, capsys):
    state = SimpleNamespace(u=np.ones(2), count=0)
    with pytest.raises(pyad.UnsupportedError, match=cause):
        pyad.embed(prepare(f, state, wrt=0, **options), state).__enter__()
    assert not capsys.readouterr().out


def test_other_operators_are_refused():
    with pytest.raises(TypeError, match="prepare_pullback"):
        pyad.embed(pyad.prepare_hvp(np.sin, 1.0, backend="interpreted"), 1.0).__enter__()


def wander(x, steps):
    for _ in range(steps):
        x = np.sin(x) + 0.5
    return x.sum()


def count_allocations(library):
    x, out = np.ones(100), np.empty(100)
    counter = ctypes.c_long.in_dll(ctypes.CDLL(None), "allocations")
    for backend in ("compiled", "interpreted"):
        prep = pyad.prepare_gradient(wander, x, 20_000, backend=backend)
        with pyad.embed(prep, x, 20_000) as embedded:
            arguments = ctypes.c_void_p(embedded.address), pointers([out]), ctypes.byref(counter)
            print(ctypes.PyDLL(library).allocations_in_thread(*arguments))


@pytest.mark.own_allocator
def test_calls_take_no_gil_and_allocate_nothing(c, tmp_path):
    if platform.libc_ver()[0] != "glibc":
        pytest.skip("needs glibc")
    counter = compiled(HERE.parent / "core" / "count_allocations.c", tmp_path)
    script = "import sys, test_embedding; test_embedding.count_allocations(sys.argv[1])"
    environment = os.environ | {"LD_PRELOAD": counter, "OPENBLAS_NUM_THREADS": "1"}
    printed = subprocess.check_output(
        [sys.executable, "-c", script, c.path], cwd=HERE, env=environment, timeout=120
    )
    assert printed.split() == [b"0", b"0"]


def test_cython_example_recovers_the_rates(c):
    pytest.importorskip("Cython"), pytest.importorskip("setuptools")
    example = HERE.parents[1] / "examples" / "embedding" / "main.py"
    printed = subprocess.check_output(
        [sys.executable, example], text=True, env=os.environ | {"CFLAGS": "-O0 -g0"}
    )
    assert "rates [1.1, 0.4, 0.1, 0.4]" in printed


def test_cython_snippet_of_the_manual(c, tmp_path, monkeypatch):
    pytest.importorskip("Cython")
    page = (HERE.parents[1] / "docs" / "embedding.md").read_text("utf-8")
    (tmp_path / "snippet.pyx").write_text(re.search(r"```cython\n(.*?)```", page, re.DOTALL)[1])
    command = [sys.executable, "-m", "cython", "-3", "-I", pyad.get_include(), "snippet.pyx"]
    subprocess.run(command, cwd=tmp_path, check=True)
    late_binding = ["-undefined", "dynamic_lookup"] * (sys.platform == "darwin")
    compiled(tmp_path / "snippet.c", tmp_path, "-I", sysconfig.get_path("include"), *late_binding)
    monkeypatch.syspath_prepend(tmp_path)

    def scale(y, x, k):
        y[:] = k * x * x

    y, x, dy, dx = arrays()
    with pyad.embed(prepare(scale, y, x, 1.0), y, x, 1.0) as embedded:
        importlib.import_module("snippet").run(embedded, y, x, 2.0, dy, dx)
    assert_array_equal([y, dx], [2 * x * x, 4 * x * dy])


def test_large_results_go_straight_to_the_callers_arrays(c):
    def scale(y, x, k):
        y[:] = k * x * x

    x, seed = np.random.default_rng(0).uniform(1, 2, (2, 5000))
    y, out = np.full((2, 5000), 3.0)
    with pyad.embed(pyad.prepare_pullback(scale, y, x, 2.0, wrt="x"), y, x, 2.0) as embedded:
        assert c.pullback(embedded, [y, x, y[:1]], seed=[seed], out=[out]) == OK  # `k` lies in `y`
        assert embedded._arena.redirections == 2
        assert_allclose([y, out], [3 * x * x, 6 * x * seed], 1e-15)
        y[:] = seed
        assert c.pullback(embedded, seed=[y], out=[out], to_zero=[1, 0, 1]) == OK
        assert_allclose([y, out], [2 * x * x, 10 * x * seed], 1e-15)
        assert c.forward(embedded, [out, seed, None]) == OK
        assert_allclose([y, out], [2 * x * x, 2 * seed * seed], 1e-15)
