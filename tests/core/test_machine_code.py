"""Generated code stays inside its arrays, and compiles for other processors than this one."""

import re
import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest
from fences import SIDES, fenced
from ir_emitter import Emitter
from ir_generator import Generator

import pyad
from pyad import _core as core


def edges(y, x):
    y[:] = np.roll(x, 1, axis=1) * np.roll(x, -2, axis=1) + x[::-1, ::-1] ** 2
    y[1:-1, 1:-1] *= x[2:, 2:] - x[:-2, :-2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(13, 37), (16, 64)])
def test_masked_edges_touch_nothing_beyond_the_arguments(shape, dtype):
    y, x, seed = np.random.default_rng(0).random((3, *shape), dtype)
    expected = pyad.pullback(edges, y, x, seed=seed, backend="interpreted")
    prep = pyad.prepare_pullback(edges, y, x)
    for side in SIDES:
        got = prep.pullback(y, fenced(x, side), seed=fenced(seed, side))
        np.testing.assert_allclose(got, expected, atol=50 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("triple", "cpu", "vector_bytes", "instruction"),
    [
        ("aarch64-unknown-linux-gnu", "neoverse-n1", 16, r"fmla\s+v\d+\.2d"),
        ("x86_64-unknown-linux-gnu", "haswell", 32, r"vfmadd\w+pd.*%ymm"),
        ("x86_64-unknown-linux-gnu", "skylake-avx512", 64, r"vfmadd\w+pd.*%zmm"),
    ],
)
def test_vector_code_compiles_for_each_processor(triple, cpu, vector_bytes, instruction):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        machine = llvm.Target.from_triple(triple).create_target_machine(cpu=cpu)
    except RuntimeError:
        pytest.skip(f"this llvmlite has no code generator for {triple}")
    code = ""
    for seed in range(6):
        function = Emitter(Generator(seed)).function.adjoint([0, 1], [0])
        program = core.Program(function, vector_bytes=vector_bytes, fma=True)
        module = llvm.parse_assembly(program.llvm_ir())
        module.triple, module.data_layout = triple, str(machine.target_data)
        code += machine.emit_assembly(module)
    assert re.search(instruction, code)


SCATTERED_ADDRESSES = """
import ctypes, mmap
import numpy as np
import pyad

def f(x):
    return np.sum(np.exp(x * 0.3))

x = np.ones(100)
pyad.prepare_gradient(f, x[:50])
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
reserve = lambda size: libc.mmap(None, size, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
arrays = [reserve(2**32) for _ in range(64)]
for size in (2**24, 2**18, mmap.PAGESIZE):  # Fill every gap, and then free pages 4 GiB apart.
    while reserve(size) > min(arrays):
        pass
for start in arrays:
    libc.munmap(start + 2**31, mmap.PAGESIZE)
print(np.allclose(pyad.prepare_gradient(f, x).gradient(x), 0.3 * np.exp(0.3)))
"""


@pytest.mark.own_allocator
@pytest.mark.skipif(sys.platform != "linux", reason="lays out the address space")
def test_code_links_among_arrays_of_gigabytes():
    command = [sys.executable, "-c", SCATTERED_ADDRESSES]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "True\n"


def test_hundreds_of_numbers_as_inputs():
    def f(x, rain):
        for amount in rain:
            x = 0.99 * x + amount
        return x

    rain = np.linspace(0, 1, 300).tolist()
    value, slopes = pyad.prepare_gradient(f, 1.0, rain, wrt=1).value_and_gradient(1.0, rain)
    assert value == pytest.approx(f(1.0, rain))
    np.testing.assert_allclose(slopes, 0.99 ** np.arange(300)[::-1])
