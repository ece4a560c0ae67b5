"""The inversion of `seismic.py`, with each shot's gradient computed on a Dask worker.

The prep goes into every task as a small recipe. Each worker records it once, and loads the machine
code from the cache on disk.
"""

import argparse
import os

import numpy as np
from dask.distributed import Client, LocalCluster
from seismic import DEPTH, EDGE, RECEIVERS, STEPS, WIDTH, descend, misfit, shoot, survey

import pyad

SHOTS = [(row, EDGE) for row in range(12, DEPTH - EDGE, 4)]
SHOTS += [(EDGE, column) for column in range(16, WIDTH - EDGE, 6)]


def shot_gradient(prep, velocity, observed, wavelet, sponge, shot):
    value, gradient = prep.value_and_gradient(velocity, observed, wavelet, sponge, *shot)
    return value, gradient, (os.getpid(), prep.stats.recordings)


def listen(velocity, wavelet, sponge, shot):
    traces = np.empty((STEPS, RECEIVERS))
    shoot(traces, velocity, wavelet, sponge, *shot)
    return traces


def invert(client, iterations):
    truth, guess, wavelet, sponge = survey()
    observed = [client.submit(listen, truth, wavelet, sponge, shot) for shot in SHOTS]
    args = guess, np.empty((STEPS, RECEIVERS)), wavelet, sponge, *SHOTS[0]
    prep = pyad.prepare_gradient(misfit, *args, threads=1)

    unknown = np.zeros_like(guess)
    unknown[EDGE + 4 : -EDGE, EDGE + 4 : -EDGE - 4] = 1.0
    recordings = {}

    def evaluate(velocity):
        tasks = [
            client.submit(shot_gradient, prep, velocity, traces, wavelet, sponge, shot, pure=False)
            for traces, shot in zip(observed, SHOTS, strict=True)
        ]
        values, gradients, workers = zip(*client.gather(tasks), strict=True)
        recordings.update(workers)
        return sum(values), sum(gradients) * unknown

    recovered = descend(evaluate, guess, iterations)
    error = np.linalg.norm(recovered - truth) / np.linalg.norm(guess - truth)
    print(f"model error: {error:.0%} of the first guess's, from {len(SHOTS)} shots")
    print(f"recordings in each worker: {list(recordings.values())}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=20)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    with (
        LocalCluster(
            n_workers=options.workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        ) as cluster,
        Client(cluster) as client,
    ):
        invert(client, options.iterations)


if __name__ == "__main__":
    main()
