"""Time calls on fresh draws of the `python_*` programs, in plain runs of `f`.

A call that misses every variant records `f` again, and then runs in the interpreter.
"""

import warnings
from functools import partial
from statistics import median
from time import perf_counter

from harness import configure, seconds

DRAWS = 12


def main() -> None:
    configure()
    import numpy as np
    import programs
    from case import random_like

    import pyad

    warnings.filterwarnings("ignore", "pyad has recorded")
    print(f"{'':26}{'f, ms':>8}{'misses':>8}{'miss / f':>10}{'hit / f':>10}")
    for name in programs.NAMES:
        if not name.startswith("python_"):
            continue
        case = programs.load(name)
        prep = pyad.prepare_pullback(case.f, *case.args(0), outputs=case.outputs, wrt=case.wrt)
        plain, misses, hits = [], [], []
        for draw in range(1, DRAWS + 1):
            seed = random_like(case.run(case.args(draw)), np.random.default_rng(draw))
            plain.append(
                min(seconds(partial(case.f, *case.args(draw)), perf_counter) for _ in "123")
            )
            before = prep.stats.recordings
            took = seconds(partial(prep.pullback, *case.args(draw), seed=seed), perf_counter)
            (misses if prep.stats.recordings > before else hits).append(took / plain[-1])
        ratios = "".join(f"{median(r):10.2f}" if r else f"{'-':>10}" for r in (misses, hits))
        print(f"{name:26}{1e3 * median(plain):8.2f}{f'{len(misses)}/{DRAWS}':>8}{ratios}")


if __name__ == "__main__":
    main()
