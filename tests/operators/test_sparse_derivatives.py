"""Sparse Jacobians and Hessians: the pattern is structural, and never stale."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyad

every_backend = pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])


@every_backend
def test_stencil_keeps_the_entries_that_happen_to_be_zero(backend):
    def f(y, x, k):
        y[:] = k * x * (np.roll(x, 1, 0) + np.roll(x, -1, 1))

    y, x = np.zeros((5, 6)), np.random.default_rng(0).random((5, 6))
    prep = pyad.prepare_jacobian(f, y, 0 * x, 1.0, wrt=(1, 2), sparse=True, backend=backend)
    at_zero = prep.jacobian(y, 0 * x, 2.0)
    assert at_zero.nnz == 4 * x.size and not at_zero.data.any()
    value, jacobian = prep.value_and_jacobian(y, x, 2.0, out=at_zero)
    assert value is y and jacobian is at_zero and y.all()
    assert_allclose(jacobian.toarray(), pyad.jacobian(f, y, x, 2.0, wrt=(1, 2)))


@every_backend
def test_pattern_follows_indices_and_branches(backend):
    def f(y, x, index):
        for i in range(len(y)):
            y[i] = x[index[i]] ** 2 if x[i] > 0 else x[0] * x[-1]

    y, rng = np.zeros(20), np.random.default_rng(0)
    prep = pyad.prepare_jacobian(f, y, np.ones(20), np.arange(20), sparse=True, backend=backend)
    jacobian = None
    for _ in range(4):
        x, index = rng.standard_normal(20), rng.integers(20, size=20)
        expected = np.zeros((20, 20))
        expected[x > 0, index[x > 0]] = 2 * x[index[x > 0]]
        expected[x <= 0, 0], expected[x <= 0, -1] = x[-1], x[0]
        jacobian = prep.jacobian(y, x, index, out=jacobian)
        assert_allclose(jacobian.toarray(), expected)
        assert jacobian.nnz == np.count_nonzero(expected)


def test_later_calls_never_touch_a_result_and_ignore_what_is_done_to_it():
    x = np.arange(3.0)
    prep = pyad.prepare_jacobian(np.square, x, outputs="return", sparse=True)
    first = prep.jacobian(x)
    first.eliminate_zeros()
    assert_array_equal(prep.jacobian(x + 1).toarray(), np.diag([2, 4, 6]))
    assert_array_equal(first.toarray(), np.diag([0, 2, 4]))
    with pytest.raises(pyad.PreparationMismatchError, match="csr_array"):
        prep.jacobian(x, out=np.empty((3, 3)))


def test_function_that_ignores_its_input_has_no_entries():
    jacobian = pyad.jacobian(lambda x: np.ones(2), np.ones(3), outputs="return", sparse=True)
    assert (jacobian.shape, jacobian.nnz) == ((2, 3), 0)


def test_random_draws_are_shared_by_the_pattern_and_all_colours():
    rng, twin = np.random.default_rng(0), np.random.default_rng(0)

    def f(x):
        return x[rng.integers(5, size=5)] + 10 * x

    prep = pyad.prepare_jacobian(f, np.ones(5), outputs="return", sparse=True)
    for _ in range(3):
        expected = np.eye(5)[twin.integers(5, size=5)] + 10 * np.eye(5)
        assert_array_equal(prep.jacobian(np.ones(5)).toarray(), expected)


@every_backend
def test_rosenbrocks_hessian_is_tridiagonal(backend):
    from scipy.optimize import rosen_hess

    def rosenbrock(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    x = np.linspace(-1, 2, 60)[::-2]
    hessian = pyad.prepare_hessian(rosenbrock, x, sparse=True, backend=backend).hessian(x)
    assert hessian.nnz == 3 * 30 - 2
    assert_allclose(hessian.toarray(), rosen_hess(x))


def test_dense_row_and_inputs_of_two_widths():
    def f(a, b):
        return (a * a).astype(np.float32), a @ np.arange(40.0) + b[0] * b[1]

    a, b = np.arange(40.0), np.array([2, 3], np.float32)
    expected = np.block([[np.diag(2 * a), np.zeros((40, 2))], [a, 3, 2]])
    prep = pyad.prepare_jacobian(f, a, b, outputs="return", wrt=(0, 1), sparse=True)
    for _ in range(2):
        assert_array_equal(prep.jacobian(a, b).toarray(), expected)
    assert_array_equal(pyad.jacobian(f, a, b, outputs="return", wrt=(0, 1)), expected)
