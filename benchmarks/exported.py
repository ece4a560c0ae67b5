"""The time of an exported pullback, as a multiple of the prep's, on one core.

python benchmarks/exported.py [KERNEL...]
"""

import contextlib
import ctypes
import importlib
import mmap
import subprocess
import sys
import tempfile

from harness import HERE, arrays, best_seconds, configure


def compare(name, timing=contextlib.nullcontext):
    import numpy as np

    import pyad

    case = importlib.import_module(name).case()
    args = case.args(0)
    prep = pyad.prepare_pullback(case.f, *args, outputs=case.outputs, wrt=case.wrt, threads=1)
    with tempfile.TemporaryDirectory() as folder:
        pyad.export(prep, folder, *args, name="kernel")
        link = "cc -shared -Wl,-u,kernel_pullback libkernel.a -lm -o kernel.so"
        subprocess.run(link.split(), cwd=folder, check=True)
        library = ctypes.CDLL(f"{folder}/kernel.so")
    library.kernel_work_bytes.restype = ctypes.c_size_t

    seed = np.random.default_rng(1).random(case.select(case.outputs, args).shape)
    out = prep.pullback(*args, seed=seed)
    expected = [a.copy() for a in arrays(out)]
    # As a C program's `malloc` would give it. NumPy would ask for huge pages.
    work = np.frombuffer(mmap.mmap(-1, library.kernel_work_bytes(), mmap.MAP_PRIVATE), np.uint8)
    pointers = [ctypes.c_void_p(a.ctypes.data) for a in arrays((work, args, seed, out))]
    flags = [1] * len(case.positions(case.wrt))
    for a in arrays(out):
        a[...] = 0
    assert library.kernel_pullback(*pointers, *flags) == 0
    for ours, theirs in zip(arrays(out), expected):
        np.testing.assert_allclose(ours, theirs, 1e-9, 1e-12 * abs(theirs).max())

    calls = (
        lambda: prep.pullback(*args, seed=seed, out=out),
        lambda: library.kernel_pullback(*pointers, *flags),
    )
    with timing():
        rounds = [[best_seconds(call, 3) for call in calls] for _ in range(5)]
    in_python, exported = np.min(rounds, axis=0)
    print(
        f"{name:12} prep {1e3 * in_python:7.2f} ms   exported {1e3 * exported:7.2f} ms   "
        f"ratio {exported / in_python:.2f}   work {work.size / 2**20:.1f} MiB"
    )


if __name__ == "__main__":
    configure()
    sys.path.insert(1, str(HERE / "kernels"))
    for kernel in sys.argv[1:] or ["wave2d"]:
        compare(kernel)
