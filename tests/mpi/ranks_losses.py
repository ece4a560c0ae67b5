"""What `gradient` means when several ranks return a number."""

import numpy as np
import pytest
from mpi4py import MPI
from numpy.testing import assert_allclose

import pyad

comm = MPI.COMM_WORLD
RANK, SIZE = comm.rank, comm.size
rows, columns = comm.Split(RANK // 2), comm.Split(RANK % 2)


def own_term(x):
    comm.Barrier()
    return np.sum(x**3)


def allreduced(x):
    return comm.allreduce(np.sum(x**3))


def scaled_afterwards(x):
    return np.sqrt(allreduced(x) ** 2)


def allreduced_in_place(x):
    total = np.array([np.sum(x**3)])
    comm.Allreduce(MPI.IN_PLACE, total)
    return total[0]


def reduced_to_one_rank(x):
    total = comm.reduce(np.sum(x**3))
    return total if RANK == 0 else 0


def reduced_then_broadcast(x):
    total = np.zeros(())
    comm.Reduce(np.sum(x**3), total)
    comm.Bcast(total)
    return total


def returned_by_one_rank(x):
    total = allreduced(x)
    return total if RANK == 1 else 0.0


def allgathered(x):
    everything = np.empty((SIZE, 3))
    comm.Allgather(x, everything)
    return np.sum(everything**3)


def by_rows_then_columns(x):
    return columns.allreduce(rows.allreduce(np.sum(x**3)))


def one_loss_for_each_row(x):
    return rows.allreduce(np.sum(x**3))


@pytest.mark.parametrize("spread", [1, 0], ids=["different data", "equal data"])
@pytest.mark.parametrize(
    "f",
    [
        own_term, allreduced, scaled_afterwards, allreduced_in_place, reduced_to_one_rank,
        reduced_then_broadcast, returned_by_one_rank, allgathered, by_rows_then_columns,
        one_loss_for_each_row,
    ],
)  # fmt: skip
def test_the_gradient_is_that_of_one_process(f, spread):
    x = np.array([1.0, 2.0, 3.0]) + spread * RANK
    value, gradient = pyad.value_and_gradient(f, x)
    assert_allclose(value, f(x))
    assert_allclose(gradient, 3 * x**2)


def test_hvp_and_aux_count_the_loss_once():
    x, v = np.arange(3.0) + RANK, np.full(3, RANK + 1.0)
    total, slope = allreduced(x), comm.allreduce(3 * x**2 @ v)
    expected = 2 * slope * 3 * x**2 + 2 * total * 6 * x * v
    assert_allclose(pyad.hvp(lambda x: allreduced(x) ** 2, x, tangent=v), expected)
    assert_allclose(pyad.gradient(lambda x: (allreduced(x), x), x, has_aux=True), 3 * x**2)


def test_explicit_seeds_add_up():
    x = np.arange(3.0) + RANK
    cotangent = pyad.pullback(allreduced, x, outputs="return", seed=RANK + 1.0)
    assert_allclose(cotangent, 3 * x**2 * SIZE * (SIZE + 1) / 2)
    cotangent = pyad.pullback(allreduced, x, outputs="return", seed=None if RANK else 1.0)
    assert_allclose(cotangent, 3 * x**2)


def test_an_objective_counts_the_loss_once():
    x = np.arange(3.0) + RANK
    assert_allclose(pyad.objective(allreduced, x, backend="interpreted").fun(x)[1], 3 * x**2)


def test_own_terms_that_use_a_collective_are_summed():
    def f(x):
        return np.sum(x) * comm.allreduce(np.sum(x))

    x = np.arange(3.0) + RANK
    assert_allclose(pyad.gradient(f, x), 2 * comm.allreduce(np.sum(x)))


def regularised(x, data):
    return comm.allreduce(np.sum((x - data) ** 2)) + np.sum(x * x)


def broadcast_parameters(x, data):
    comm.Bcast(x)
    return np.sum(x * data)


@pytest.mark.parametrize("f", [regularised, broadcast_parameters])
def test_a_loss_that_may_be_either_is_refused(f):
    with pytest.raises(pyad.PyadError, match="one loss, or equal terms"):
        pyad.gradient(f, np.zeros(3), np.full(3, RANK + 1.0))
