"""Time each kernel against itself: on two threads, at ten times the work, and from a warm cache."""

import argparse
import importlib
import os
from functools import partial
from time import perf_counter

from harness import best_seconds, configure
from run import KERNELS

COLUMNS = ("ms", "1 / 2 threads", "scale 10 / 1", "cold, ms", "warm, ms")


def prepared(case, threads):
    """A call of value and pullback, and the seconds that preparing it took."""
    import numpy as np
    from case import random_like

    import pyad

    args, rng = case.args(0), np.random.default_rng(1)
    seed, out = (random_like(case.select(side, args), rng) for side in (case.outputs, case.wrt))
    start = perf_counter()
    prep = pyad.prepare_pullback(case.f, *args, outputs=case.outputs, wrt=case.wrt, threads=threads)
    took = perf_counter() - start
    call = partial(prep.value_and_pullback, *args, seed=seed, out=out)
    call()  # maps the tape
    return call, took


def measure(name, rounds):
    module = importlib.import_module(f"kernels.{name}")
    (one, cold), (_, warm) = (prepared(module.case(1), threads=1) for _ in range(2))
    calls = one, prepared(module.case(1), threads=2)[0], prepared(module.case(10), threads=1)[0]
    times = [
        [best_seconds(call, repeats) for call, repeats in zip(calls, (3, 3, 1))]
        for _ in range(rounds)
    ]
    serial, parallel, large = map(min, zip(*times))
    return 1e3 * serial, serial / parallel, large / serial, 1e3 * cold, 1e3 * warm


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", metavar="kernel", help=", ".join(KERNELS))
    parser.add_argument("--repeats", type=int, default=3, help="interleaved rounds")
    options = parser.parse_args()
    configure(threads=2)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # `run.py --threads 2` shows what BLAS gains
    from pyad import jit

    jit.host()  # loading LLVM is not compile time
    print(f"{'':10}" + "".join(f"{column:>15}" for column in COLUMNS))
    for name in options.kernels or KERNELS:
        figures = measure(name, options.repeats)
        print(f"{name:10}" + "".join(f"{figure:15.2f}" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
