"""Reductions of values that differ between ranks or from their arrays, against mpi4py's own."""

import numpy as np
import pytest
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal

import pyad

comm = MPI.COMM_WORLD
RANK, SIZE = comm.rank, comm.size
X = np.arange(1.0, 5.0) + 10 * RANK
QUICK = {"backend": "interpreted"}

TERMS = {
    "an idle rank gives 0": (lambda x: x if RANK else 0, MPI.SUM),
    "the last gives 1": (lambda x: x if RANK < SIZE - 1 else 1, MPI.PROD),
    "two widths": (lambda x: x / 3 if RANK else x.astype(np.float32), MPI.SUM),
    "a weak float": (lambda x: 0.1 if RANK else np.float32(x[0]), MPI.SUM),
    "two shapes": (lambda x: x[:, None] if RANK else x[None, :], MPI.SUM),
    "complex on one": (lambda x: 1j * x if RANK == 1 else x, MPI.PROD),
    "no axes": (lambda x: np.array(x[0]), MPI.SUM),
    "a large int": (lambda x: 2**62, MPI.SUM),
    "ints that outgrow 64 bits": (lambda x: 2**40 + int(x[0]), MPI.PROD),
    "the largest of large ints": (lambda x: 3**50 if RANK else 1, MPI.MAX),
    "bytes that wrap round": (lambda x: np.uint8(200), MPI.SUM),
    "Python's bools": (lambda x: True, MPI.SUM),
    "NumPy's bools": (lambda x: x[0] > 0, MPI.SUM),
    "a later NaN": (lambda x: x[0] * (np.nan if RANK == SIZE - 1 else 1), MPI.MAX),
    "truth": (lambda x: x[0] - 1, MPI.LOR),
    "bits": (lambda x: 1 << RANK, MPI.BXOR),
}


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("name", TERMS)
def test_objects_combine_by_pythons_operator(name):
    term, op = TERMS[name]

    def f(x):
        return comm.allreduce(term(x), op), comm.reduce(term(x), op, root=SIZE - 1)

    for found, wanted in zip(pyad.preallocate(f, X, **QUICK)(X), f(X), strict=True):
        assert type(found) is type(wanted)
        assert_array_equal(found, wanted, strict=True)


def test_unlike_values_keep_their_derivatives_and_their_loop():
    def f(x):
        total = 0.0
        for k in range(100):
            total += np.sum(comm.allreduce(k * x**2 if RANK else x[0]))
        return total

    prep = pyad.prepare_gradient(f, X, **QUICK)
    for _ in range(2):
        assert_allclose(prep.gradient(X), 9900 * X if RANK else [400, 0, 0, 0])
    assert "Unrolled loops: none" in prep.explain() and prep.stats.recordings <= SIZE + 1


def test_a_form_that_changes_from_one_message_to_the_next():
    def f(x):
        return np.sum([np.sum(comm.allreduce(x[:n] if RANK else 0.0)) for n in (1, 3, 1)])

    prep = pyad.prepare_gradient(f, X, **QUICK)
    for _ in range(2):
        value, slope = prep.value_and_gradient(X)
        assert (value, slope.tolist()) == (f(X), [3, 1, 1, 0] if RANK else [0] * 4)


@pytest.mark.parametrize("op", [MPI.PROD, MPI.MAX])
def test_complex_data_is_reduced_as_the_doubles_that_it_is_said_to_be(op):
    def f(x):
        z, found = x.view(complex).copy(), np.zeros(2, complex)
        comm.Allreduce([z, MPI.DOUBLE], [found, MPI.DOUBLE], op=op)
        comm.Allreduce(MPI.IN_PLACE, [z, 3, MPI.DOUBLE], op=op)
        return found + z

    assert_array_equal(pyad.preallocate(f, X, **QUICK)(X), f(X), strict=True)


def test_arithmetic_on_bytes_is_refused():
    def f(x):
        comm.Allreduce(MPI.IN_PLACE, [x.astype(int), MPI.BYTE])

    with pytest.raises(pyad.UnsupportedError, match="bytes of an array"):
        pyad.preallocate(f, X, **QUICK)
