"""A steady-state call allocates nothing: not in Python, not in C++, and not in generated code."""

import ctypes
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pyad


def simulate(y, x, mixing, index, steps):
    """Stencils, rotating buffers, a product, a gather, a branch, and a tape of run-time length."""
    old, now = x.copy(), x.copy()
    for _ in range(steps):
        old[1:-1] = np.tanh(now[2:] + now[:-2] - old[1:-1])
        if old[1, 1] > 0:
            old *= 0.9
        old, now = now, old
    y[:] = now[index] if mixing is None else now @ mixing


def count_allocations(backend, threads, uses_blas):
    """Print the count for a NumPy temporary, which shows that counting works, and then pyad's."""
    counter = ctypes.c_long.in_dll(ctypes.CDLL(None), "allocations")
    rng = np.random.default_rng(0)
    y, x, seed, out = (rng.random((200, 200)) for _ in range(4))
    args = y, x, rng.random((200, 200)) if uses_blas else None, rng.permutation(200), 5
    prep = pyad.prepare_pullback(simulate, *args, backend=backend, threads=threads)

    def both_calls():
        prep.value_and_pullback(*args, seed=seed, out=out)
        prep(*args)

    for action in (lambda: x + 1, both_calls):
        for _ in range(3):
            action()
        before = counter.value
        for _ in range(10):
            action()
        print(counter.value - before)


@pytest.fixture(scope="module")
def counting_allocator(tmp_path_factory):
    compiler = shutil.which("cc")
    if platform.libc_ver()[0] != "glibc" or not compiler:
        pytest.skip("needs glibc and a C compiler")
    library = tmp_path_factory.mktemp("allocator") / "count_allocations.so"
    source = Path(__file__).with_name("count_allocations.c")
    subprocess.run([compiler, "-shared", "-fPIC", source, "-o", library], check=True)
    return library


@pytest.mark.own_allocator
@pytest.mark.parametrize(
    "case", [("compiled", 1, True), ("compiled", 2, False), ("interpreted", 1, True)], ids=str
)
def test_steady_state_makes_no_heap_allocation(counting_allocator, case):
    settings = {"LD_PRELOAD": str(counting_allocator), "OPENBLAS_NUM_THREADS": "1"}
    printed = subprocess.run(
        [sys.executable, "-c", f"import test_allocations as t; t.count_allocations{case}"],
        cwd=Path(__file__).parent,
        env=os.environ | settings,
        check=True,
        stdout=subprocess.PIPE,
    ).stdout
    for_numpy, for_pyad = map(int, printed.split())
    assert for_numpy >= 10
    assert for_pyad == 0
