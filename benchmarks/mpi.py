"""Time the gradient of `examples/mpi_wave.py` on one rank and on several, with one thread each."""

import argparse
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from time import perf_counter

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "mpi_wave.py"
TINY = 8  # a grid whose time is all messages


def measure(size: int, steps: int, repeats: int) -> None:
    """On each rank. Prints the least time of a gradient, for that grid and for a tiny one."""
    from mpi4py import MPI

    import pyad

    comm, example = MPI.COMM_WORLD, runpy.run_path(str(EXAMPLE))
    for rows in (size, TINY):
        args = example["problem"](rows, steps, comm)
        prep = pyad.prepare_gradient(example["misfit"], *args, threads=1)
        out, times = prep.gradient(*args), []
        for _ in range(repeats):
            comm.Barrier()
            start = perf_counter()
            prep.gradient(*args, out=out)
            times.append(comm.allreduce(perf_counter() - start, op=MPI.MAX))
        if comm.rank == 0:
            print(min(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--size", type=int, default=1024, help="rows and columns of the grid")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--on-rank", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.on_rank:
        return measure(options.size, options.steps, options.repeats)

    path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    mpiexec = shutil.which("mpiexec", path=path) or sys.exit("pip install mpi4py mpich")
    command = [sys.executable, __file__, *sys.argv[1:], "--on-rank"]
    (one, _), (several, tiny) = (
        map(float, subprocess.check_output([mpiexec, "-n", str(n), *command]).split())
        for n in (1, options.ranks)
    )
    print(f"{options.size} x {options.size}, {options.steps} steps")
    print(f"1 rank: {one * 1e3:.0f} ms; {options.ranks} ranks: {several * 1e3:.0f} ms")
    print(f"1 / {options.ranks} ranks: {one / several:.2f}")
    print(f"a halo exchange and its reverse: {tiny / options.steps * 1e6:.0f} us")


if __name__ == "__main__":
    main()
