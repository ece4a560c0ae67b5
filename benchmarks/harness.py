"""What the benchmarks share: a fair environment, clocks, and the build of the C adjoints."""

import atexit
import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

HERE = Path(__file__).resolve().parent
CFLAGS = "-O3 -march=native -fno-math-errno -fno-trapping-math -fopenmp-simd -shared -fPIC".split()


def configure(threads: int = 1, stock_malloc: bool = False) -> None:
    """Give every contestant the same cores. This must run before NumPy or JAX is imported."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-threads:])
    os.environ.update(OMP_NUM_THREADS=str(threads), OPENBLAS_NUM_THREADS=str(threads))
    for pinned in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # these hold NumPy to older kernels
        os.environ.pop(pinned, None)
    os.environ.update(JAX_PLATFORMS="cpu", JAX_ENABLE_X64="1", JAX_CPU_ENABLE_ASYNC_DISPATCH="0")
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_prefer_vector_width=512")
    os.environ["PYAD_CACHE_DIR"] = tempfile.mkdtemp()  # so that preparing starts cold
    atexit.register(shutil.rmtree, os.environ["PYAD_CACHE_DIR"])
    if not stock_malloc:  # keep freed memory, or JAX faults its whole tape in again on every call
        for option, value in ((-4, 0), (-1, -1), (-8, 1)):  # MMAP_MAX, TRIM_THRESHOLD, ARENA_MAX
            ctypes.CDLL(None).mallopt(option, value)
    sys.path.insert(1, str(HERE.parent / "tests" / "helpers"))  # `Case`, and the programs


def arrays(tree: Any) -> list[Any]:
    return [a for part in tree for a in arrays(part)] if isinstance(tree, (tuple, list)) else [tree]


def build_adjoint(module_file: str, **macros: float) -> Callable[..., Any]:
    """Compile the C file beside a kernel into `f(*args, seed, out)`, which acts as a prep does."""
    import numpy as np

    source, defines = Path(module_file).with_suffix(".c"), [f"-D{k}={v}" for k, v in macros.items()]
    with tempfile.TemporaryDirectory() as folder:
        built = f"{folder}/adjoint.so"
        subprocess.run(["gcc", *CFLAGS, *defines, source, "-o", built, "-lm"], check=True)
        library = ctypes.CDLL(built)
    work = np.zeros(ctypes.c_long.in_dll(library, "workspace").value + 8)
    work = work[-work.ctypes.data % 64 // 8 :]

    def call(*args: Any, seed: Any, out: Any) -> None:
        library.pullback(*(ctypes.c_void_p(a.ctypes.data) for a in arrays((work, args, seed, out))))

    return call


def seconds(call: Callable[[], Any], clock: Callable[[], float], count: int = 1) -> float:
    start = clock()
    for _ in range(count):
        call()
    return (clock() - start) / count


def best_seconds(call: Callable[[], Any], repeats: int = 7) -> float:
    """The least time of one call. Short calls are timed in batches of a few milliseconds."""
    count = 1 + int(5e-3 / seconds(call, perf_counter))
    return min(seconds(call, perf_counter, count) for _ in range(repeats))
