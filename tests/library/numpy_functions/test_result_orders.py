"""Results have NumPy's order in memory, which decides what a write through `ravel` reaches."""

import re

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg
from operation_checker import check_orders, expectations, lines_of
from operation_table import TABLE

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


@pytest.mark.parametrize("variant", ["float64", "strided"])
@pytest.mark.parametrize("group", TABLE)
def test_every_line_of_the_table(group, variant):
    # A run-time length leaves gaps between the rows. The tests below are of that.
    lines = [
        line for line in lines_of(TABLE[group]) if not re.search("ix_|argwhere|compress", line)
    ]
    for case in expectations(lines, variant):
        check_orders(case)


def masked_columns(x):
    return np.compress(x[0] > 0.03, x, axis=1)


def test_reshape_of_a_run_time_length_may_be_read_or_written_alone():
    def f(x):
        columns = masked_columns(x)
        total = columns.ravel().sum()
        columns *= 2
        flat = columns.reshape(-1)
        flat[0] = total
        return flat

    x = np.random.default_rng(0).random((3, 4))
    np.testing.assert_allclose(pyad.preallocate(f, x, backend="interpreted")(x), f(x))


@pytest.mark.parametrize("written", [0, 1])
def test_write_that_would_reach_such_a_reshape_is_refused(written):
    def f(x):
        columns = masked_columns(x)
        pair = columns, columns.ravel()
        pair[written][0] = 7
        return pair[1 - written].sum()

    with pytest.raises(pyad.UnsupportedError, match="reshape"):
        pyad.preallocate(f, np.random.default_rng(0).random((3, 4)), backend="interpreted")
