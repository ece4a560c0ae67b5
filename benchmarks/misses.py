"""Time calls on fresh draws of the `python_*` programs, in plain runs of `f`.

A call that misses every variant records `f` again, and then runs in the interpreter. The dynamic
backend does just that on every call, so it gives the cost of a miss even where none happens.
"""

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

    def runs_of_f(prep, case, draw):
        seed = random_like(case.run(case.args(draw)), np.random.default_rng(draw))
        plain = min(seconds(partial(case.f, *case.args(draw)), perf_counter) for _ in range(3))
        return seconds(partial(prep.pullback, *case.args(draw), seed=seed), perf_counter) / plain

    print(f"{'':26}{'recordings':>12}{'call / f':>10}{'miss / f':>10}")
    for name in programs.NAMES:
        if not name.startswith("python_"):
            continue
        case = programs.load(name)
        options = {"outputs": case.outputs, "wrt": case.wrt}
        preps = [
            pyad.prepare_pullback(case.f, *case.args(0), backend=backend, **options)
            for backend in ("compiled", "dynamic")
        ]
        call, miss = (median(runs_of_f(p, case, k + 1) for k in range(DRAWS)) for p in preps)
        print(f"{name:26}{preps[0].stats.recordings:12}{call:10.2f}{miss:10.1f}")


if __name__ == "__main__":
    main()
