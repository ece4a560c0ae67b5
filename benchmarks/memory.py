"""Differentiate 10,000 nonlinear steps on 128 x 128 inside a memory limit, and with none."""

import resource
from time import perf_counter

from harness import configure, seconds

SIDE, STEPS, LIMIT = 128, 10_000, "32 MiB"


def evolve(u):
    for _ in range(STEPS):
        centre = u[1:-1, 1:-1]
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        centre += 0.1 * (around - 4 * centre) + 0.001 * centre * (1 - centre * centre)


def peak_resident_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    configure()
    import numpy as np

    import pyad

    start, seed = np.random.default_rng(0).standard_normal((2, SIDE, SIDE))
    times, cotangents = [], []
    print(f"{'limit':10}{'s':>8}{'held, MiB':>12}{'resident, MiB':>16}")
    for limit in (LIMIT, None):  # the smaller first, since a process's peak never falls
        prep = pyad.prepare_pullback(evolve, start, wrt=0, memory_limit=limit)
        before = peak_resident_mib()  # with the compiler loaded

        def call(prep=prep):
            return prep.pullback(start.copy(), seed=seed)

        cotangents.append(call())
        times.append(min(seconds(call, perf_counter) for _ in range(3)))
        held, resident = prep.stats.bytes / 2**20, peak_resident_mib() - before
        print(f"{limit or 'none':10}{times[-1]:8.2f}{held:12.1f}{resident:16.1f}")
    difference = np.abs(cotangents[0] - cotangents[1]).max() / np.abs(cotangents[1]).max()
    print(f"time ratio {times[0] / times[1]:.2f}; the cotangents differ by {difference:.1e}")


if __name__ == "__main__":
    main()
