"""Resident memory over a million calls, and over a thousand preps, each one dropped.

llvmlite leaks about 1.5 KiB with each pass builder, and so with each compilation.
"""

import argparse
import ctypes
import gc
import os
from collections.abc import Callable

from harness import configure


def resident_kib() -> int:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 1024


def executable_kib() -> int:
    """The anonymous mappings that hold machine code."""
    with open("/proc/self/maps") as file:
        rows = [line.split() for line in file]
    spans = [row[0].split("-") for row in rows if "x" in row[1] and len(row) == 5]
    return sum(int(end, 16) - int(start, 16) for start, end in spans) // 1024


def report(title: str, count: int, action: Callable[[int], object]) -> None:
    """Print the growth at each quarter of `count` actions, after a tenth as many to warm up."""
    for k in range(count // 10):
        action(-1 - k)
    resident, code, growth = resident_kib(), executable_kib(), []
    for quarter in range(4):
        for k in range(quarter * count // 4, (quarter + 1) * count // 4):
            action(k)
        growth.append(resident_kib() - resident)
    columns = "".join(f"{kib:8}" for kib in (*growth, executable_kib() - code))
    print(f"{title:28}{count:10,}{columns}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1_000_000)
    parser.add_argument("--preps", type=int, default=1000)
    options = parser.parse_args()
    configure(stock_malloc=True)
    import pickle

    import numpy as np

    import pyad

    def relax(y, x, rate):
        y[:] = x
        for _ in range(3):
            y[1:-1] += rate * np.sin(y[2:] - y[:-2])

    def noisy(state, x):
        state["u"] = state["u"] * 0 + x * rng.normal()
        pyad.callback(int)

    rng, (y, x, seed, out) = np.random.default_rng(0), np.ones((4, 32))
    plain, state = pyad.prepare_pullback(relax, y, x, 0.1, wrt=(1, 2)), {"u": y.copy()}
    with_effects = pyad.prepare_pullback(noisy, state, x)
    recipe = pickle.dumps(pyad.prepare_gradient(np.linalg.norm, x))

    def prepare(length: int) -> None:
        y, x, seed = np.ones((3, length))
        pyad.prepare_pullback(relax, y, x, 0.1).pullback(y, x, 0.1, seed=seed)

    print(f"{'growth, KiB':28}{'count':>10}{'1/4':>8}{'2/4':>8}{'3/4':>8}{'all':>8}{'code':>8}")
    calls, fewer = options.calls, options.calls // 10
    report("calls", calls, lambda k: plain.pullback(y, x, 0.1, seed=seed, out=(out, None)))
    report("calls with effects", fewer, lambda k: with_effects.pullback(state, x, seed=None))
    report("loads of a pickle", fewer // 10, lambda k: pickle.loads(recipe).gradient(x))
    report("preps, from the code cache", options.preps, lambda k: prepare(100))
    report("preps, each compiled", options.preps, lambda k: prepare(options.preps + 100 + k))


if __name__ == "__main__":
    main()
