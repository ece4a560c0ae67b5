"""Eight threads that share one prep take turns, and eight that hold copies run in parallel."""

import copy
import os
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

from harness import configure, seconds

THREADS, CALLS = 8, 20


def main() -> None:
    cores = min(len(os.sched_getaffinity(0)), THREADS)
    configure(cores)
    import numpy as np

    import pyad

    def relax(y, x):
        y[:] = x
        for _ in range(50):
            y[1:-1] += 0.1 * np.tanh(y[2:] - y[:-2])

    inputs, seed = np.random.default_rng(0).standard_normal((THREADS, 4000)), np.ones(4000)
    prep = pyad.prepare_pullback(relax, np.empty(4000), inputs[0], threads=1)
    expected = [prep.pullback(np.empty(4000), x, seed=seed) for x in inputs]

    def work(mine, x):
        y, out = np.empty((2, 4000))
        for _ in range(CALLS):
            mine.pullback(y, x, seed=seed, out=out)
        return out

    def run(preps):
        assert np.array_equal(list(pool.map(work, preps, inputs)), expected)

    shared, copies = [prep] * THREADS, [copy.copy(prep) for _ in range(THREADS)]
    with ThreadPoolExecutor(THREADS) as pool:
        times = [
            [seconds(lambda p=p: run(p), perf_counter) for p in (shared, copies)] for _ in range(7)
        ]
    one, many = np.min(times, axis=0)
    print(f"one prep: {one * 1e3:.0f} ms; copies: {many * 1e3:.0f} ms")
    print(f"copies are {one / many:.2f}x as fast, on {cores} cores")


if __name__ == "__main__":
    main()
