"""Fit a predator-prey model from a Cython loop with no GIL. It needs Cython and a C compiler."""

import importlib
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Distribution, Extension

import pyad


def simulate(rates, start):
    prey, predators = start
    for _ in range(50):
        meetings = prey * predators
        prey += 0.02 * (rates[0] * prey - rates[1] * meetings)
        predators += 0.02 * (rates[2] * meetings - rates[3] * predators)
    return np.array([prey, predators])


def misfit(rates, start, end):
    return np.sum((simulate(rates, start) - end) ** 2)


def build(folder):
    """What a project's setup.py would do."""
    source = shutil.copy(Path(__file__).with_name("descent.pyx"), folder)
    extension = Extension("descent", [source], include_dirs=[pyad.get_include()])
    modules = cythonize([extension], include_path=[pyad.get_include()], quiet=True)
    arguments = ["--quiet", "build_ext", "--build-lib", folder, "--build-temp", folder]
    distribution = Distribution({"ext_modules": modules, "script_args": arguments})
    distribution.parse_command_line()
    distribution.run_commands()
    sys.path.append(folder)
    return importlib.import_module("descent")


def main():
    truth, rates, epochs = np.array([1.1, 0.4, 0.1, 0.4]), np.full(4, 0.5), 10_000
    starts = np.random.default_rng(0).uniform(0.5, 2.0, (20, 2))
    ends = np.array([simulate(truth, start) for start in starts])
    prep = pyad.prepare_pullback(misfit, rates, starts[0], ends[0], outputs="return")

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        descent = build(folder)
    with pyad.embed(prep, rates, starts[0], ends[0]) as embedded:
        print(embedded)
        start = time.perf_counter()
        loss = descent.fit(embedded, rates, starts, ends, epochs)
    print(f"{epochs * len(starts):,} pullbacks in {time.perf_counter() - start:.2f} s")
    print(f"loss {loss:.1e}, rates {rates.round(3).tolist()}")


if __name__ == "__main__":
    main()
