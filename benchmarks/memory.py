"""Time against memory for 10,000 nonlinear steps on 128 x 128, and when checkpoints are faster.

Times are processor time, which includes the system's for page faults.
"""

import re
import resource
from functools import partial
from multiprocessing import get_context
from time import process_time

from harness import configure, seconds

SIDE, STEPS, AMPLE = 128, 10_000, "8 GiB"


def evolve(u):
    for _ in range(STEPS):
        centre = u[1:-1, 1:-1]
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        centre += 0.1 * (around - 4 * centre) + 0.001 * centre * (1 - centre * centre)


def peak_resident_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def first_and_later(call) -> tuple[float, float]:
    return seconds(call, process_time), min(seconds(call, process_time) for _ in range(3))


def under(limit):
    """Print a row for `limit`, or for the least if that is too little, and give the cotangent."""
    import numpy as np

    import pyad

    start, seed = np.random.default_rng(0).standard_normal((2, SIDE, SIDE))
    try:
        prep = pyad.prepare_pullback(evolve, start, wrt=0, memory_limit=limit)
    except pyad.MemoryLimitError as error:
        return under(int(re.findall(r"(\d+) bytes", str(error))[0]))
    before = peak_resident_mib()  # with the compiler loaded
    first, later = first_and_later(lambda: prep.pullback(start.copy(), seed=seed))
    held, resident = prep.stats.bytes / 2**20, peak_resident_mib() - before
    print(
        f"{limit or 'none':<10}{first:10.2f}{later:10.2f}{held:12.1f}{resident:16.1f}", flush=True
    )
    return prep.cotangents


def limits() -> None:
    import numpy as np

    print(f"{'limit':10}{'first, s':>10}{'later, s':>10}{'held, MiB':>12}{'resident, MiB':>16}")
    with get_context("fork").Pool(1, maxtasksperchild=1) as pool:  # a process's peak never falls
        cotangents = pool.map(under, [0, "4 MiB", "16 MiB", None, AMPLE], chunksize=1)
    difference = np.ptp(cotangents, axis=0).max() / np.abs(cotangents).max()
    print(f"The cotangents differ by {difference:.1e}.\n")


def costs_of_steps() -> None:
    """A tape of 500 MiB against running again once, as steps get dearer."""
    import numpy as np

    import pyad

    def run(x, step):
        for _ in range(4000):
            x = x + 1e-4 * step(x)
        return np.sum(x)

    steps = {
        "x (1 - x)": lambda x: x * (1 - x),
        "1 / (1 + x x)": lambda x: 1 / (1 + x * x),
        "sin x": np.sin,
        "sin exp x": lambda x: np.sin(np.exp(-x)),
        "log cosh sin x": lambda x: np.log(np.cosh(np.sin(x))),
    }
    x = np.linspace(0.1, 0.9, SIDE * SIDE)
    print(f"{'step':16}{'taped: first':>14}{'later':>8}{'checkpoints':>14}{'default':>14}")
    for name, step in steps.items():
        prepare = partial(pyad.prepare_gradient, partial(run, step=step), x)
        first, later = first_and_later(partial(prepare(memory_limit=AMPLE).gradient, x))
        _, again = first_and_later(partial(prepare(memory_limit="64 MiB").gradient, x))
        chosen = "taped" if "Checkpoints: none" in prepare().explain() else "checkpoints"
        print(f"{name:16}{first:14.2f}{later:8.2f}{again:14.2f}{chosen:>14}")


if __name__ == "__main__":
    configure(stock_malloc=True)
    limits()
    costs_of_steps()
