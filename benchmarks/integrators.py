"""The error and the cost of gradients through `solve_ivp` and `odeint`.

The error is the worst over the parameters and over `rtol` from 1e-3 to 1e-9, in units of `rtol`,
against the sensitivity equations. The cost is that of a value and gradient at an `rtol` of 1e-6,
in plain runs of SciPy. A star marks a `DerivativeWarning`.
"""

import argparse
import time
import warnings

import harness

harness.configure()

import numpy as np  # noqa: E402
from equations import EQUATIONS, METHODS, Equation  # noqa: E402

import pyad  # noqa: E402

TIMED = 1e-6


def cpu_seconds(call) -> float:
    return min(harness.seconds(call, time.process_time) for _ in range(3))


def measure(equation: Equation, exact, method: str, backend: str) -> tuple[float, float, bool]:
    f, p, (gradient, sizes) = equation.objective(method), np.array(equation.p), exact
    prep, errors = pyad.prepare_gradient(f, p, TIMED, backend=backend), []
    with warnings.catch_warnings(record=True) as drawn:
        warnings.simplefilter("always")
        for rtol in (1e-3, TIMED, 1e-9):
            errors.append(np.max(np.abs(prep.gradient(p, rtol) - gradient) / sizes) / rtol)
        cost = cpu_seconds(lambda: prep.value_and_gradient(p, TIMED))
        cost /= cpu_seconds(lambda: f(p, TIMED))
    has_warned = any(w.category.__name__ == "DerivativeWarning" for w in drawn)
    return np.nan_to_num(np.max(errors), nan=np.inf), cost, has_warned


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("equations", nargs="*", default=list(EQUATIONS))
    parser.add_argument("--methods", nargs="+", default=METHODS)
    parser.add_argument("--backend", default="compiled")
    options = parser.parse_args()
    print(f"{'error, cost':16}" + "".join(f"{method:>18}" for method in options.methods))
    table = []
    for name in options.equations:
        equation, row = EQUATIONS[name], []
        exact = equation.exact()
        print(f"{name:16}", end="")
        for method in options.methods:
            try:
                error, cost, has_warned = measure(equation, exact, method, options.backend)
            except pyad.PyadError:
                error, cost, has_warned = np.inf, np.nan, False
            row.append((error, cost))
            print(f"{error:10.2g}{'*' if has_warned else ' '}{cost:7.3f}", end="", flush=True)
        table.append(row)
        print()
    errors, costs = np.moveaxis(table, -1, 0)
    summary = zip(errors.max(0), np.exp(np.nanmean(np.log(costs), 0)), strict=True)
    print(f"{'worst, mean':16}" + "".join(f"{error:10.2g} {cost:7.3f}" for error, cost in summary))


if __name__ == "__main__":
    main()
