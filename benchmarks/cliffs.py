"""Time long programs and common idioms against their plain runs: `cliffs.py [NAME...]`.

"call" is one value and pullback over one plain NumPy run, in processor time.
"""

import importlib
import sys
from time import process_time

from harness import HERE, configure


def least_seconds(call, case):
    """The data changes between calls, so that no factorisation is reused."""
    times = []
    while len(times) < 2 or (len(times) < 20 and sum(times) < 0.5):
        args, start = case.args(len(times) % 3), process_time()
        call(*args)
        times.append(process_time() - start)
    return min(times)


def main() -> None:
    configure(stock_malloc=True)
    from functools import partial

    import numpy as np
    from case import random_like
    from check import check_case

    names = sys.argv[1:] or sorted(path.stem for path in (HERE / "long_programs").glob("*.py"))
    print(f"{'':26}{'prepare s':>10}{'MiB':>8}{'call':>8}")
    for name in names:
        case = importlib.import_module(f"long_programs.{name}").CASE
        prep = check_case(case)
        seed = random_like(case.run(case.args(0)), np.random.default_rng(0))
        call = least_seconds(partial(prep.value_and_pullback, seed=seed), case)
        cells = f"{prep.stats.prepare_seconds:10.1f}{prep.stats.bytes / 2**20:8.1f}"
        print(f"{name:26}{cells}{call / least_seconds(case.f, case):8.2f}", flush=True)


if __name__ == "__main__":
    main()
