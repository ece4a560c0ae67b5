"""Check and time one driver in this process: python benchmarks/packages/measure.py NAME [--way-out]

A driver is a module in drivers/ with a `CASE`. If the package needs help, it also has a function
`way_out`, which gives that help. A failure ends in its traceback.
"""

import argparse
import importlib.util
import json
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from time import process_time
from types import ModuleType
from typing import Any

import numpy as np

import pyad

HERE = Path(__file__).resolve().parent
sys.path.insert(1, str(HERE.parents[1] / "tests" / "helpers"))

from case import Case, random_like  # noqa: E402
from check import check_prep  # noqa: E402


def load(name: str) -> ModuleType:
    # Under its own name, a driver would shadow the package that it drives.
    spec = importlib.util.spec_from_file_location(f"{name}_driver", HERE / "drivers" / f"{name}.py")
    driver = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(driver)
    return driver


def least_time(call: Callable[..., Any], case: Case) -> float:
    """The data changes between calls, so that no factorisation is reused."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < 20 and sum(times) < 0.25):
        args, start = case.args(len(times) % 3), process_time()
        call(*args)
        times.append(process_time() - start)
    return min(times)


def measure(case: Case) -> dict[str, Any]:
    seed = random_like(case.run(case.args(0)), np.random.default_rng(0))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", pyad.DerivativeWarning)
        start = process_time()
        prep = pyad.prepare_pullback(case.f, *case.args(0), outputs=case.outputs, wrt=case.wrt)
        prep.value_and_pullback(*case.args(0), seed=seed)  # preparing may leave its work to this
        prepare = process_time() - start
        check_prep(case, prep)
    call = least_time(lambda *args: prep.value_and_pullback(*args, seed=seed), case)
    return {
        "warned": any(w.category is pyad.DerivativeWarning for w in caught),
        "prepare": prepare,
        "recordings": prep.stats.recordings,
        "call": call / least_time(case.f, case),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("--way-out", action="store_true", help="call the driver's `way_out` first")
    options = parser.parse_args()
    driver = load(options.name)
    if options.way_out:
        driver.way_out()
    print("\n" + json.dumps(measure(driver.CASE)))


if __name__ == "__main__":
    main()
