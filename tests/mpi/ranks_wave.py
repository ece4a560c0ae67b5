"""The example's domain-decomposed wave solver, against one with no MPI in it."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI
from numpy.testing import assert_allclose

import pyad

comm = MPI.COMM_WORLD
example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "mpi_wave.py"))
SIZE, STEPS = 62, 200


def serial_misfit(speed, pulse, observed):
    old, now, total = pulse, pulse, 0.0
    for trace in observed:
        u = np.pad(now, 1)
        laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * now
        old, now = now, 2 * now - old + speed**2 * laplacian
        total += np.sum((now[:, 0] - trace) ** 2)
    return 0.5 * total


@pytest.fixture(scope="module")
def serial():
    speed, *rest, _ = example["problem"](SIZE, STEPS, MPI.COMM_SELF)
    value, gradient = pyad.value_and_gradient(serial_misfit, speed, *rest)
    complex_step = serial_misfit(speed + 1e-30j * speed, *rest).imag * 1e30
    assert_allclose(np.sum(gradient * speed), complex_step, rtol=1e-11)
    return value, gradient


@pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])
@pytest.mark.parametrize("limited", ["none", "all", "one"])
def test_the_gradient_equals_the_single_process_one(serial, backend, limited):
    args = example["problem"](SIZE, STEPS, comm)
    is_limited = limited == "all" or (limited == "one" and comm.rank == 1)
    limit = 120 * args[0].nbytes if is_limited else None
    prep = pyad.prepare_gradient(example["misfit"], *args, backend=backend, memory_limit=limit)
    for _ in range(2):
        value, gradient = prep.value_and_gradient(*args)
        assert_allclose(value, serial[0], rtol=1e-13)
        whole = np.vstack(comm.allgather(gradient))
        assert_allclose(whole, serial[1], rtol=0, atol=1e-12 * np.abs(serial[1]).max())
    assert "Unrolled loops: none" in prep.explain()
    assert ("Checkpoints: none" not in prep.explain()) == is_limited
    assert not is_limited or prep.stats.bytes <= limit
