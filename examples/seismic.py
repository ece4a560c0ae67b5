"""Recover a buried velocity anomaly from seismic traces: full-waveform inversion.

The wave solver is plain NumPy that knows nothing of pyad. Shots are fired down one borehole and
along the surface, and heard in a second borehole and along the surface.
"""

import argparse
import time

import numpy as np

import pyad

DEPTH, WIDTH, STEPS = 72, 96, 420  # grid points, and time steps
DX, DT = 10.0, 1.5e-3  # metres, seconds
EDGE = 10  # grid points of absorbing border
SHOTS = [(row, EDGE) for row in (14, 28, 42, 56)] + [(EDGE, column) for column in (30, 48, 66)]
RECEIVERS = (WIDTH - 2 * EDGE) + (DEPTH - 2 * EDGE)


def shoot(traces, velocity, wavelet, sponge, row, column):
    """Fire one shot at (row, column), and write what the receivers hear into `traces`."""
    old, now, new = np.zeros((3, DEPTH, WIDTH))
    courant2 = (velocity[1:-1, 1:-1] * (DT / DX)) ** 2
    damping = sponge[1:-1, 1:-1]
    for t in range(STEPS):
        centre = now[1:-1, 1:-1]
        laplacian = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2] - 4 * centre
        new[1:-1, 1:-1] = damping * (2 * centre - damping * old[1:-1, 1:-1] + courant2 * laplacian)
        new[row, column] += wavelet[t]
        traces[t, : WIDTH - 2 * EDGE] = new[EDGE, EDGE:-EDGE]
        traces[t, WIDTH - 2 * EDGE :] = new[EDGE:-EDGE, -EDGE]
        old, now, new = now, new, old


def misfit(velocity, observed, wavelet, sponge, row, column):
    traces = np.empty_like(observed)
    shoot(traces, velocity, wavelet, sponge, row, column)
    return 0.5 * np.sum((traces - observed) ** 2)


def survey():
    """The true model, a first guess without the anomaly, the source wavelet and the sponge."""
    z, x = np.mgrid[:DEPTH, :WIDTH]
    guess = 2000.0 + 6.0 * z
    truth = guess + 300.0 * np.exp(-((((x - 50) / 9.0) ** 2 + ((z - 34) / 6.0) ** 2) ** 2))
    phase = (np.pi * 14.0 * (DT * np.arange(STEPS) - 0.08)) ** 2
    inset = np.minimum(np.minimum(z, DEPTH - 1 - z), np.minimum(x, WIDTH - 1 - x))
    sponge = np.exp(-0.2 * (np.maximum(EDGE - inset, 0) / EDGE) ** 2)
    return truth, guess, (1 - 2 * phase) * np.exp(-phase), sponge


def descend(evaluate, velocity, iterations):
    """Steepest descent with Barzilai-Borwein steps, halved until the misfit falls."""
    value, gradient = evaluate(velocity)
    step, first = 20.0 / np.abs(gradient).max(), value
    for iteration in range(1, iterations + 1):
        while True:
            trial = velocity - step * gradient
            new_value, new_gradient = evaluate(trial)
            if new_value <= value:
                break
            step /= 2
        moved, turned = trial - velocity, new_gradient - gradient
        step = abs(np.vdot(moved, turned)) / np.vdot(turned, turned)
        velocity, value, gradient = trial, new_value, new_gradient
        print(f"iteration {iteration:3}   misfit {value:9.3e}   {value / first:7.2%} of the first")
    return velocity


def draw(truth, recovered, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.1), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    inside = np.s_[EDGE:-EDGE, EDGE:-EDGE]
    scale = {"vmin": truth[inside].min(), "vmax": truth[inside].max(), "cmap": "magma"}
    extent = (0, DX * (WIDTH - 2 * EDGE), DX * (DEPTH - 2 * EDGE), 0)
    for panel, title, model in zip(panels, ("True", "Recovered"), (truth, recovered), strict=True):
        image = panel.imshow(model[inside], extent=extent, **scale)
        panel.set(title=title, xlabel="distance (m)")
    panels[0].set_ylabel("depth (m)")
    figure.colorbar(image, ax=panels, label="velocity (m/s)")
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=40)
    parser.add_argument("--picture", default="seismic.png", help="where to save the picture")
    options = parser.parse_args()

    truth, guess, wavelet, sponge = survey()
    observed = np.empty((len(SHOTS), STEPS, RECEIVERS))
    for traces, shot in zip(observed, SHOTS, strict=True):
        shoot(traces, truth, wavelet, sponge, *shot)

    start = time.perf_counter()
    args = guess, observed[0], wavelet, sponge, *SHOTS[0]
    prep = pyad.prepare_pullback(misfit, *args, outputs="return", wrt="velocity")
    print(f"prepared in {prep.stats.prepare_seconds:.2f} s")

    unknown = np.zeros_like(guess)  # the ground around the sources and receivers is known
    unknown[EDGE + 4 : -EDGE, EDGE + 4 : -EDGE - 4] = 1.0

    def evaluate(velocity):
        total, gradient, part = 0.0, np.zeros_like(velocity), np.empty_like(velocity)
        for traces, shot in zip(observed, SHOTS, strict=True):
            args = velocity, traces, wavelet, sponge, *shot
            total += prep.value_and_pullback(*args, seed=1.0, out=part)[0]
            gradient += part
        return total, gradient * unknown

    recovered = descend(evaluate, guess, options.iterations)
    error = np.linalg.norm(recovered - truth) / np.linalg.norm(guess - truth)
    print(f"model error: {error:.0%} of the first guess's, in {time.perf_counter() - start:.1f} s")
    draw(truth, recovered, options.picture)
    print(f"saved {options.picture}")


if __name__ == "__main__":
    main()
