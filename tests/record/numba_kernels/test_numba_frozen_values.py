"""A kernel keeps the globals and closure cells that it was compiled with."""

import itertools
import subprocess
import sys
import types

import numba
import numpy as np
import pytest
from kernel_checks import X, agrees, check, prepare
from numba import njit
from numba.core.bytecode import FunctionIdentity

import pyad


def test_a_number_is_frozen_for_each_specialisation():
    dt = 0.1
    step = njit(lambda x: dt * x[0])
    step(X)
    dt = 0.5
    prep = check(lambda x: step(x) + 10 * step(x[::2]))
    dt = 0.9
    agrees(prep, lambda x: step(x) + 10 * step(x[::2]))


def test_preparing_compiles_nothing():
    dt = 0.1
    inner = njit(lambda z: dt * z)
    outer = njit(lambda x: inner(x[0]))
    prep = prepare(outer)
    assert inner.signatures == outer.signatures == []
    dt = 0.5
    agrees(prep, outer)


def test_a_prep_notices_what_numba_compiles_later():
    dt = 0.1
    step = njit(lambda x: dt * x[0])
    prep = prepare(step)
    dt = 0.5
    step(X)
    dt = 0.1
    agrees(prep, step)
    step.recompile()
    agrees(prep, step)
    recordings = prep.stats.recordings
    step.recompile()
    step(X.astype(np.float32))
    agrees(prep, step)
    assert prep.stats.recordings == recordings


@pytest.mark.parametrize("parallel", [False, True])
def test_the_contents_of_an_array_are_frozen(parallel):
    weights = np.arange(6.0) + 92 * 2.0**-52

    @njit(parallel=parallel)
    def weighted(x):
        total = 0.0
        for i in numba.prange(len(x)):
            total += weights[i] * x[i]
        return total

    weighted(X)
    weights[:] = weights[::-1].copy()
    check(weighted)


def test_an_array_too_large_to_copy_is_not_frozen():
    table = np.ones(200_000)
    weighted = njit(lambda x: table[5] * x[0])
    prep = check(weighted)
    table[5] = 3.0
    agrees(prep, weighted)


def test_a_value_that_is_lost_in_the_machine_code_is_refused():
    weights, settings = np.array([2.0, 3.0]), types.ModuleType("settings")
    settings.dt = 0.1
    by_array = njit(lambda x: weights[0] * x[0] + weights[1] * x[1])
    by_module = njit(lambda x: settings.dt * x[0])
    by_array(X), by_module(X)
    weights[:], settings.dt = (3.0, 2.0), 0.5
    with pytest.raises(pyad.UnsupportedError, match="`settings.dt` has changed"):
        prepare(by_module)
    with pytest.raises(pyad.UnsupportedError, match="`weights` has changed"):
        prepare(by_array)
    weights[:], settings.dt = (2.0, 3.0), 0.1
    check(lambda x: by_array(x) + by_module(x))


def test_a_kernel_may_have_the_number_that_its_copy_gets(monkeypatch):
    """Each process counts its kernels from one, so code from the cache may have any number."""
    settings = types.ModuleType("settings")
    settings.dt = 0.1
    step = njit(lambda x: x if settings.dt > 0 else x[:1])
    monkeypatch.setattr(FunctionIdentity, "_unique_ids", itertools.count(10**6))
    step(X)
    monkeypatch.setattr(FunctionIdentity, "_unique_ids", itertools.count(10**6))
    check(lambda x: step(x)[0])


def test_the_kernels_that_one_calls_are_frozen():
    rate = 2.0
    law = first = njit(lambda z: rate * z)
    outer = njit(lambda x: law(x[0]))
    outer(X)
    law, rate = njit(lambda z: z), 3.0
    prep = check(outer)
    first.recompile()
    with pytest.raises(pyad.UnsupportedError, match="`law` has changed"):
        prep.pullback(X, seed=1.0)


def test_an_inlined_kernel_is_frozen_with_its_caller():
    rate = 2.0
    law = njit(inline="always")(lambda z: rate * z)
    law(1.0)
    rate = 3.0
    outer = njit(lambda x: law(x[0]))
    prep = check(outer)
    rate = 4.0
    with pytest.raises(pyad.UnsupportedError, match="`law` has changed"):
        prep.pullback(X, seed=1.0)


def test_a_differentiated_array_must_be_an_argument():
    weights = np.ones(6)
    weighted = njit(lambda: weights[0] * 2)
    for _ in "before", "after compiling":
        with pytest.raises(pyad.UnsupportedError, match="`weights` is differentiated"):
            pyad.gradient(lambda: weighted(), wrt=pyad.Params([weights]), backend="interpreted")
        weighted()


def test_a_kernel_that_the_function_defines_may_close_over_its_data():
    def f(x):
        scale = x[0]

        @njit("float32(float64)")
        def term(z):
            return z * scale * x[1]

        total = 0.0
        for i in range(len(x)):
            total += term(x[i])
        return np.float32(total)

    check(f)


def test_what_such_a_kernel_has_frozen_must_not_change():
    def f(x):
        total = 1.0
        kernel = njit(lambda z: z * total)
        for i in range(len(x)):
            total += kernel(x[i])
        return total

    with pytest.raises(pyad.UnsupportedError, match="`total` changes between the calls"):
        prepare(f)


SCRIPT = """
import sys, numba, numpy as np, pyad
RATE = float(sys.argv[1])

@numba.njit(cache=True)
def kernel(x):
    total = np.float32(0)
    for i in numba.prange(len(x)):
        total += RATE * x[i]
    return total

def f(x):
    return numba.njit(lambda z: z)(kernel(x))

try:
    print(pyad.gradient(f, np.ones(2), backend="interpreted")[0])
except pyad.UnsupportedError as error:
    print(str(error).split(" since")[0])
print(kernel(np.ones(2)) / 2)
"""


def test_code_from_the_cache_and_numba_turned_off(tmp_path, monkeypatch):
    def run(rate):
        command = [sys.executable, tmp_path / "cached.py", rate]
        return subprocess.run(
            command, capture_output=True, check=True, text=True
        ).stdout.splitlines()

    (tmp_path / "cached.py").write_text(SCRIPT)
    assert run("2") == run("2") == ["2.0", "2.0"]
    assert run("3") == ["`RATE` has changed", "2.0"]
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    assert run("3") == ["3.0", "3.0"]
