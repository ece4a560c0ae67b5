"""Find a plate's conductivity from its steady temperatures, which solve a nonlinear PDE.

The plate is heated evenly, radiates, and is cold at its edge:

    -div(k grad u) + u**4 = heating

Newton's method solves that as it always would. `pyad.implicit` then gives the solution its
derivative, from the equation alone, at the cost of one more linear solve.
"""

import argparse

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.sparse.linalg import spsolve

import pyad

N = 40
HEATING = 30.0
SENSORS = np.s_[1::3, 1::3]

# From the nodes to the links between them, which include those to the edge.
_line = sp.diags([1.0, -1.0], [0, -1], shape=(N + 1, N))
DIFFERENCE = sp.vstack([sp.kron(_line, sp.eye(N)), sp.kron(sp.eye(N), _line)]).tocsr() * (N + 1)
AVERAGE = sp.diags(1 / abs(DIFFERENCE).sum(1).A1) @ abs(DIFFERENCE)


def imbalance(u, links):
    return DIFFERENCE.T @ (links * (DIFFERENCE @ u)) + u**4 - HEATING


def temperature(log_conductivity):
    links = np.exp(AVERAGE @ log_conductivity.ravel())
    conduction = DIFFERENCE.T @ sp.diags(links) @ DIFFERENCE
    u = np.ones(N * N)
    while np.abs(imbalance(u, links)).max() > 1e-9:
        u -= spsolve(conduction + sp.diags(4 * u**3), imbalance(u, links))
    return pyad.implicit(imbalance, u, links).reshape(N, N)


def misfit(log_conductivity, measured):
    roughness = sum(np.sum(np.diff(log_conductivity, axis=k) ** 2) for k in (0, 1))
    return np.sum((temperature(log_conductivity)[SENSORS] - measured) ** 2) + 1e-4 * roughness


def draw(truth, found, path):
    import matplotlib

    matplotlib.use("agg")
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained")
    heat = axes[0].imshow(temperature(truth), cmap="inferno", origin="lower")
    axes[0].plot(*np.indices((N, N))[:, *SENSORS].reshape(2, -1), ".", color="white", ms=2)
    figure.colorbar(heat, ax=axes[0])
    for axis, field in zip(axes[1:], (truth, found), strict=True):
        image = axis.imshow(field, cmap="RdBu_r", vmin=-1.2, vmax=1.2, origin="lower")
    figure.colorbar(image, ax=axes[1:])
    titles = "Temperature, and sensors", "True log conductivity", "Fitted to the sensors"
    for axis, title in zip(axes, titles, strict=True):
        axis.set(title=title, xticks=[], yticks=[])
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--iterations", type=int, default=80)
    parser.add_argument("--picture", default="steady_fit.png")
    options = parser.parse_args()

    y, x = (np.indices((N, N)) + 1) / (N + 1)
    truth = 1.2 * np.exp(-((x - 0.28) ** 2 + (y - 0.7) ** 2) / 0.02)
    truth -= 1.2 * np.exp(-((x - 0.72) ** 2 + (y - 0.3) ** 2) / 0.02)
    measured, start = temperature(truth)[SENSORS], np.zeros((N, N))
    prep = pyad.prepare_gradient(misfit, start, measured)

    def value_and_gradient(flat):
        value, gradient = prep.value_and_gradient(flat.reshape(N, N), measured)
        return value, gradient.ravel()

    limits = {"maxiter": options.iterations}
    fit = minimize(value_and_gradient, start.ravel(), jac=True, method="L-BFGS-B", options=limits)
    found = fit.x.reshape(N, N)
    print(f"misfit {misfit(start, measured):.3g} at first, misfit {fit.fun:.3g} at last")
    print(f"relative error {np.linalg.norm(found - truth) / np.linalg.norm(truth):.2f}")
    draw(truth, found, options.picture)


if __name__ == "__main__":
    main()
