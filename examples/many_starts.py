"""Calibrate a predator and its prey from many starting points, for some lead to a wrong period.

Only the prey is counted, with noise. `least_squares` gets the Jacobian of the residuals from pyad,
which carries all six columns through one run of the time loop. `pyad.vmap` then runs every fitted
model at once.
"""

import argparse

import numpy as np
from scipy.optimize import least_squares

import pyad

COUNTS, STEPS_BETWEEN, DT = 120, 50, 0.01
TRUTH = np.log([1.1, 0.9, 0.8, 80.0, 2.5, 0.6])
RANGE = 1.0  # of the starting points, in each logarithm


def prey_counts(log_parameters):
    growth, death, appetite, capacity, prey, predators = np.exp(log_parameters)
    counts = np.empty(COUNTS)
    for k in range(COUNTS):
        counts[k] = prey
        for _ in range(STEPS_BETWEEN):
            prey *= np.exp(DT * (growth * (1 - prey / capacity) - predators))
            predators *= np.exp(DT * (appetite * prey - death))
    return counts


def residuals(log_parameters, observed):
    return prey_counts(log_parameters) - observed


def draw(observed, curves, misfits, path):
    import matplotlib

    matplotlib.use("agg")
    import matplotlib.pyplot as plt

    figure, (left, right) = plt.subplots(
        1, 2, figsize=(10, 3.4), width_ratios=(2, 1), layout="constrained"
    )
    times, is_best = np.arange(COUNTS) * STEPS_BETWEEN * DT, misfits < 1.01 * misfits[0]
    others = left.plot(times, curves[~is_best].T, color="tab:orange", lw=0.8, alpha=0.5)
    best = left.plot(times, curves[0], color="tab:blue", lw=2)
    dots = left.plot(times, observed, ".", color="black")
    shown = dots + best + others[:1]
    left.legend(shown, ["counted", "best fit", "local minima"][: len(shown)], ncols=3)
    left.set(title="Fitted models", xlabel="time", ylabel="prey", ylim=(0, 1.2 * observed.max()))
    colours = np.where(is_best, "tab:blue", "tab:orange")
    right.scatter(1 + np.arange(len(misfits)), misfits, s=12, c=colours)
    right.set(title="Where each start ends", xlabel="start, by rank", ylabel="misfit", yscale="log")
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--starts", type=int, default=48)
    parser.add_argument("--picture", default="many_starts.png")
    options = parser.parse_args()

    rng = np.random.default_rng(0)
    observed = prey_counts(TRUTH) + 0.05 * rng.normal(size=COUNTS)
    starts = TRUTH + rng.uniform(-RANGE, RANGE, (options.starts, len(TRUTH)))
    prep = pyad.prepare_jacobian(residuals, starts[0], observed, outputs="return")

    bounds = TRUTH - 2 * RANGE, TRUTH + 2 * RANGE
    fits = [least_squares(prep, x, prep.jacobian, bounds, args=(observed,)) for x in starts]
    fits.sort(key=lambda fit: fit.cost)
    found, misfits = np.array([fit.x for fit in fits]), np.array([fit.cost for fit in fits])
    print(f"{np.sum(misfits < 1.01 * misfits[0])} of {len(fits)} starts reach the best fit")
    print(f"relative error {np.abs(np.expm1(found[0] - TRUTH)).max():.2f}")
    draw(observed, pyad.vmap(prey_counts)(found), misfits, options.picture)


if __name__ == "__main__":
    main()
