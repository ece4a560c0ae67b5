"""The gradient of a seismic misfit, for one wave simulation split by rows among MPI ranks.

    mpiexec -n 4 python examples/mpi_wave.py

`misfit` is ordinary mpi4py code. Each rank gets the gradient for its own rows of the model.
"""

import numpy as np
from mpi4py import MPI

import pyad


def exchange_halos(u, comm):
    above = comm.rank - 1 if comm.rank > 0 else MPI.PROC_NULL
    below = comm.rank + 1 if comm.rank < comm.size - 1 else MPI.PROC_NULL
    requests = [
        comm.Irecv(u[0], source=above),
        comm.Irecv(u[-1], source=below),
        comm.Isend(u[1], dest=above),
        comm.Isend(u[-2], dest=below),
    ]
    MPI.Request.Waitall(requests)


def misfit(speed, pulse, observed, comm):
    """Release `pulse`, and compare the first column with `observed` at each step."""
    rows, columns = speed.shape
    old, now, new = (np.zeros((rows + 2, columns + 2)) for _ in range(3))
    old[1:-1, 1:-1] = now[1:-1, 1:-1] = pulse
    total = 0.0
    for trace in observed:
        exchange_halos(now, comm)
        centre = now[1:-1, 1:-1]
        laplacian = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2] - 4 * centre
        new[1:-1, 1:-1] = 2 * centre - old[1:-1, 1:-1] + speed**2 * laplacian
        old, now, new = now, new, old
        total += np.sum((now[1:-1, 1] - trace) ** 2)
    return 0.5 * comm.allreduce(total)


def problem(size, steps, comm):
    """The arguments of `misfit` for this rank's rows of a square grid."""
    rows = np.array_split(np.arange(size), comm.size)[comm.rank]
    y, x = rows[:, None] / size, np.arange(size) / size
    speed = 0.5 + 0.1 * np.sin(7 * x) * np.cos(5 * y)
    pulse = 1 / (1 + 400 * ((x - 0.2) ** 2 + (y - 0.45) ** 2))
    observed = 0.01 * np.sin(np.arange(steps)[:, None] / 9 + 6 * y.T)
    return speed, pulse, observed, comm


def main():
    comm = MPI.COMM_WORLD
    args = problem(96, 300, comm)
    value, gradient = pyad.prepare_gradient(misfit, *args).value_and_gradient(*args)

    parts = comm.gather(gradient)
    if comm.rank == 0:
        alone = pyad.gradient(misfit, *problem(96, 300, MPI.COMM_SELF))
        error = np.abs(np.vstack(parts) - alone).max() / np.abs(alone).max()
        assert error < 1e-12
        print(f"misfit {value:.6f} on {comm.size} ranks")
        print(f"the gradient agrees with one process's to {error:.1e}")


if __name__ == "__main__":
    main()
