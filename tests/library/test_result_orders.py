"""Results have NumPy's order in memory, which decides what a write through `ravel` reaches."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg

import pyad

MATRIX = scipy.sparse.csc_array(np.eye(4) + np.eye(4, k=1))
CALLS = {
    "stacked @": lambda x: x.swapaxes(0, 1) @ x.swapaxes(0, 1),
    "matmul": lambda x: np.matmul(x[0].T.swapaxes(0, 2), x[0].swapaxes(1, 2)),
    "nanpercentile": lambda x: np.nanpercentile(x, [20, 30], axis=1),
    "solveh_banded": lambda x: scipy.linalg.solveh_banded(x[0, 0, :2] + [[0], [5]], x[0, 1]),
    "splu": lambda x: scipy.sparse.linalg.splu(MATRIX).solve(x[0, 0]),
    "spsolve": lambda x: scipy.sparse.linalg.spsolve(MATRIX, x[0, 0]),
}


@pytest.mark.parametrize("name", CALLS)
def test_write_through_ravel_lands_where_it_does_in_numpy(name):
    def f(x):
        result = CALLS[name](x)
        result.ravel()[0] = 7
        return result

    x = np.random.default_rng(0).random((2, 3, 4, 4))
    np.testing.assert_allclose(pyad.preallocate(f, x, backend="interpreted")(x), f(x), atol=1e-13)
