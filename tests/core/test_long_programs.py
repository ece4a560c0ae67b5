"""Long programs compile in pieces, and what repeats in them compiles once."""

import functools
import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyad
from pyad import _core as core
from pyad import debug, jit

X = np.random.default_rng(0).uniform(0.1, 0.9, 24)


@pytest.fixture
def compiled(monkeypatch):
    """Prepares a gradient with a piece size, checks it, and gives the prep and its program."""
    plain = core.Program

    def compiled(f, *args, piece_size, **options):
        programs, link = [], jit._link
        with monkeypatch.context() as patch:
            patch.setattr(core, "Program", functools.partial(plain, piece_size=piece_size))
            patch.setattr(jit, "_link", lambda *parts: (programs.append(parts[0]), link(*parts)))
            prep = pyad.prepare_gradient(f, *args, **options)
        value, gradient = prep.value_and_gradient(*args)
        rtol = 1e3 * np.finfo(args[0].dtype).eps
        assert_allclose(value, f(*args), rtol=rtol)
        expected = pyad.gradient(f, *args, backend="interpreted")
        assert_allclose(gradient, expected, rtol=rtol, atol=rtol)
        assert programs[-1].is_linked
        return prep, programs[-1]

    return compiled


def functions(program, kind):
    """The lines of each function of this kind."""
    found = re.findall(rf"^define [^@]*@{kind}.*?^}}", program.llvm_ir(), re.MULTILINE | re.DOTALL)
    return [text.count("\n") for text in found]


def repeated(step, count):
    """A function that calls `step(u, k)` for each `k`, by a recursion that no loop could stage."""

    def run(u, begin, end):
        if end - begin == 1:
            return step(u, begin)
        run(u, begin, (begin + end) // 2)
        return run(u, (begin + end) // 2, end)

    def f(x):
        u = x.copy()
        run(u, 0, count)
        return np.sum(u * u)

    return f


def react(u, k):
    u[k % 24] += 0.1 / (k + 1) * np.sin(u[(7 * k + 3) % 24]) * u[(k + 1) % 24]


def diffuse(u, k):
    u[1:-1] += 0.1 / (k + 1) * u[2:] * u[:-2]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_scalar_code_that_repeats_is_compiled_once(compiled, dtype):
    programs = [compiled(repeated(react, n), X.astype(dtype), piece_size=200)[1] for n in (60, 240)]
    short, long = (functions(program, "piece") for program in programs)
    assert sum(long) < 2 * sum(short)
    assert max(long + functions(programs[1], "pyad_entry")) < 3 * 200


def test_kernels_that_differ_in_constants_are_compiled_once(compiled):
    _, program = compiled(repeated(diffuse, 60), X, piece_size=2000)
    assert len(program.kernels) > 60
    assert len(functions(program, "kernel")) < 20


def test_threads_get_the_constants_of_their_own_statement(compiled):
    x = np.resize(X, 300_000)
    _, program = compiled(repeated(diffuse, 9), x, piece_size=20, threads=3)
    assert 0 < len(functions(program, "task")) < 9


def test_a_constant_that_no_sharer_changes_stays_a_literal(compiled):
    _, program = compiled(lambda x: np.sum(np.roll(0.25 * x * x, 1) * x), X, piece_size=2000)
    assert "0x3FD0000000000000" in program.llvm_ir()
    assert not re.search(r"%c\d", program.llvm_ir())


def test_shorter_code_gives_the_same_values(compiled):
    def f(x):
        total = 0.0
        for k in (1, 2, 3, 4):
            x = np.roll(np.sin(k * x) * np.exp(-x) + np.arctan2(x, k), 1)
            total += np.tanh(x[k]) * np.cos(total) + np.arcsinh(x[0])
        return total

    (fast, whole), (short, cut) = (compiled(f, X, piece_size=size) for size in (2000, 4))
    assert "@shared." in cut.llvm_ir()
    assert {is_optimised for _, is_optimised in cut.llvm_modules()} == {True, False}
    assert "@shared." not in whole.llvm_ir()
    assert fast.value_and_gradient(X)[0] == short.value_and_gradient(X)[0]


def test_determinant_by_minors(compiled):
    def minors(a):
        if len(a) == 1:
            return a[0][0]
        rest = ([row[:j] + row[j + 1 :] for row in a[1:]] for j in range(len(a)))
        return sum([(-1) ** j * a[0][j] * minors(m) for j, m in enumerate(rest)])

    x = X[:16].reshape(4, 4)
    prep, _ = compiled(lambda x: minors([list(row) for row in x]), x, piece_size=40)
    assert_allclose(prep.gradient(x), np.linalg.det(x) * np.linalg.inv(x).T, atol=1e-14)
    assert prep.explain().splitlines()[0].split(": ")[1].startswith("compiled,")
    llvm.parse_assembly(debug.llvm_ir(prep)).verify()
    assert all(name in debug.assembly(prep) for name in ("pyad_entry_1:", "piece_0:"))


def test_a_check_in_a_piece_stops_the_run(compiled):
    def f(x, places):
        total = x[places[0]] * x[1]
        total += x[places[1]] * x[2]
        total += x[places[2]] * x[3]
        return total

    prep, _ = compiled(f, X, np.array([4, 5, 6]), piece_size=1)
    for k in range(3):
        with pytest.raises(IndexError, match=f"index {24 + k} is out of bounds"):
            prep.gradient(X, np.where(np.arange(3) == k, 24 + k, 0))


def test_pieces_follow_tapes_that_grow_and_buffers_that_swap(compiled):
    def f(x):
        old, new, t = x.copy(), x.copy(), 0.0
        while t < 30:
            new[1:-1] = old[1:-1] + 0.1 * np.sin(old[2:] - old[:-2])
            old, new = new, old
            t += 0.1 + 0.1 * old[5]
        return np.sum(old**2) * t

    compiled(f, X, piece_size=4)


def test_an_interrupt_between_modules_keeps_those_that_are_done(compiled, monkeypatch, tmp_path):
    monkeypatch.setenv("PYAD_CACHE_DIR", str(tmp_path))
    done, prepared, f = [], jit._prepared, repeated(react, 6)

    def stop_at_the_third(text, *settings):
        done.append(text)
        if len(done) == 3:
            raise KeyboardInterrupt
        return prepared(text, *settings)

    monkeypatch.setattr(jit, "_prepared", stop_at_the_third)
    with pytest.raises(KeyboardInterrupt):
        compiled(f, X, piece_size=20)
    _, program = compiled(f, X, piece_size=20)
    assert done[:2] + done[3:] == [text for text, _ in program.llvm_modules()]
