"""Sparse products run by rows, and a matrix that was dense keeps only the entries that matter."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from case import Case
from check import check_case
from numpy.testing import assert_allclose, assert_array_equal
from recording_checks import unrolled_loops

import pyad
import pyad.debug

N = 43
BACKENDS = ["interpreted", "compiled"]


def irregular(dtype=float):
    """Bands, scattered rows, and empty ones."""
    rng = np.random.default_rng(0)
    i, j = np.indices((N, N + 3))
    kept = np.where(i < 22, abs(i - j) < 6, rng.random(i.shape) < 0.3) & (i % 21 != 0)
    return sp.csr_array((kept * rng.uniform(1, 2, i.shape)).astype(dtype))


def runs_by_rows(prep):
    return "sparse product" in str(pyad.debug.optimised(prep))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("format", "tail", "dtype"),
    [("csr", (), float), ("csc", (), np.float32), ("csr", (3,), np.float32), ("csc", (5,), float)],
)
def test_products_agree_with_scipy(format, tail, dtype, backend):
    matrix, rng = irregular(dtype).asformat(format), np.random.default_rng(1)
    x, seed = (rng.standard_normal((n, *tail)).astype(dtype) for n in (N + 3, N))

    def f(x):
        return matrix @ x

    prep = pyad.prepare_pullback(f, x, outputs="return", wrt=0, backend=backend)
    value, cotangent = prep.value_and_pullback(x, seed=seed)
    assert runs_by_rows(prep)
    tolerance = 100 * np.finfo(dtype).eps
    assert_allclose(value, matrix @ x, atol=tolerance)
    assert_allclose(cotangent, matrix.T @ seed, atol=tolerance)


@pytest.mark.parametrize("backend", BACKENDS)
def test_derivatives_in_the_entries_and_of_strided_operands(backend):
    matrix = irregular()

    def f(values, x):
        a = sp.csr_array((np.sin(values), matrix.indices, matrix.indptr), matrix.shape)
        for _ in range(10):
            x = np.tanh((a @ x[::-1]) @ a / 9)
        return x @ x

    def make_args(rng):
        return rng.random(matrix.nnz), rng.standard_normal(N + 3)

    assert runs_by_rows(check_case(Case(f, make_args, "return", (0, 1)), backend=backend))
    args, direction = (make_args(np.random.default_rng(k)) for k in (0, 1))
    slope = pyad.pushforward(f, *args, tangent=direction, outputs="return", wrt=(0, 1))
    assert_allclose(slope, sum(map(np.vdot, pyad.gradient(f, *args, wrt=(0, 1)), direction)))


@pytest.mark.parametrize("format", ["csr", "csc"])
@pytest.mark.parametrize("tail", [(), (2,)])
def test_a_zero_cotangent_stays_zero_against_an_infinite_entry(format, tail):
    matrix, seed = irregular().asformat(format), np.ones((N, *tail))
    seed[[8, 30]] = 0
    expected = matrix.T @ seed
    matrix.data[np.isin(matrix.tocoo().row, [8, 30])] = np.inf
    x = np.ones((N + 3, *tail))
    prep = pyad.prepare_pullback(
        lambda x: matrix @ x, x, outputs="return", wrt=0, backend="interpreted"
    )
    assert_allclose(prep.pullback(x, seed=seed), expected)


@pytest.mark.parametrize(("format", "dtype"), [("csr", float), ("csc", np.float32)])
def test_the_entries_cotangent_is_summed_by_rows_with_strong_zeros(format, dtype):
    matrix, x = irregular(dtype).asformat(format), np.ones((9, N + 3), dtype)
    x[:, 7], x[:, 9] = np.inf, 0
    seed = np.ones((9, N), dtype)
    seed[:, 8], seed[:, 10] = 0, np.inf

    def f(y, values):
        a = type(matrix)((values, matrix.indices, matrix.indptr), matrix.shape)
        for t in range(len(x)):
            y[t] = a @ x[t]

    args = np.zeros_like(seed), matrix.data
    prep = pyad.prepare_pullback(f, *args, backend="compiled")
    assert "sampled product" in str(pyad.debug.optimised(prep))
    u, v = seed[0, matrix.tocoo().row], x[0, matrix.tocoo().col]
    expected = 9 * np.where(v == 0, 0, u) * np.where(u == 0, 0, v)
    assert_array_equal(prep.pullback(*args, seed=seed), expected)


def test_the_jacobian_of_a_product_stays_sparse():
    matrix, x = irregular(), np.ones(N + 3)
    jacobian = pyad.prepare_jacobian(lambda x: matrix @ x, x, sparse=True).jacobian(x)
    assert jacobian.nnz == matrix.nnz
    assert_array_equal(jacobian.toarray(), matrix.toarray())


def by_elements(g, ends):
    matrix = np.eye(N)
    for k in range(len(g)):
        both = np.array([ends[k], (ends[k] + 5) % N])
        matrix[np.ix_(both, both)] += g[k] * np.array([[1.0, -1.0], [-1.0, 1.0]])
    return matrix


def by_formula(g, ends):
    return np.eye(N) + g[0] * np.diag(g[1:], 1) - (np.diag(g) / (3 + g[1]))[::-1]


def by_branches(g, ends):
    matrix = np.eye(N)
    for k in range(N - 1):
        if g[k] > 0.25:
            matrix[k, k + 1] = g[k]
        else:
            matrix[k + 1, k] = g[k]
    return matrix


def by_places_from_floats(g, ends):
    matrix = np.eye(N)
    matrix[np.arange(N), (40 * g).astype(int)] += g
    return matrix


def solving(assemble, steps):
    def f(g, ends):
        u = np.linspace(1, 2, N)
        for _ in range(steps):
            u = sla.spsolve(sp.csc_array(assemble(g, ends)), np.cos(u))
        return u

    return f


@pytest.mark.parametrize("steps", [1, 10])
@pytest.mark.parametrize("assemble", [by_elements, by_formula, by_branches, by_places_from_floats])
def test_a_dense_matrix_keeps_the_entries_that_are_written(assemble, steps):
    def make_args(rng):
        return rng.uniform(0, 0.5, N), np.arange(N)

    case = Case(solving(assemble, steps), make_args, "return", 0, step=1e-7, rtol=1e-5)
    prep = check_case(case, backend="interpreted")
    assert prep.stats.recordings == 1
    is_full = f"float64[{N * N}]" in str(pyad.debug.recorded(prep))
    assert is_full == (assemble is by_places_from_floats)


@pytest.mark.parametrize("steps", [1, 10])
def test_entries_that_are_zero_have_derivatives_wherever_they_move_to(steps):
    def f(g, ends):
        total = 0.0
        for _ in range(steps):
            matrix = np.zeros((N, N))
            matrix[np.arange(N), ends] = g
            total += (sp.csr_array(matrix) @ np.arange(N)).sum()
        return total

    prep = pyad.prepare_gradient(f, np.zeros(N), np.arange(N), backend="interpreted")
    for ends in (np.arange(N), np.arange(N)[::-1].copy()):
        assert_array_equal(prep.gradient(np.zeros(N), ends), steps * ends)


def test_zeros_times_infinity_are_entries_and_other_zeros_are_not():
    def f(scale, x):
        return sp.csr_array(scale[:, None] * np.eye(N)[:, ::-1]).T.tocsr() @ x

    prep = pyad.preallocate(f, np.ones(N), np.ones(N), backend="interpreted")
    special = np.r_[np.inf, np.ones(N - 1)]
    for args in ((np.r_[0.0, np.ones(N - 1)], special), (special, np.ones(N))):
        with np.errstate(invalid="ignore"):
            assert_array_equal(prep(*args), f(*args))


def test_a_pattern_that_moves_on_each_trip_leaves_its_loop_staged():
    def f(g):
        total, ends = 0.0, np.arange(N)
        for _ in range(N):
            matrix = np.zeros((N, N))
            matrix[np.arange(N), ends] = g
            total += (sp.csr_array(matrix) @ np.arange(N)).sum()
            ends[:] = (ends + 1) % N
        return total

    prep = pyad.prepare_gradient(f, np.zeros(N), backend="interpreted")
    assert_array_equal(prep.gradient(np.zeros(N)), np.arange(N).sum())
    assert unrolled_loops(prep) == []


def test_a_nested_derivative_at_a_constant_zero():
    def inner(g):
        return (sp.csr_array(np.diag(g)) @ np.arange(N)).sum()

    def f(x):
        return pyad.gradient(inner, np.zeros(N)) @ x

    assert_array_equal(pyad.gradient(f, np.ones(N), backend="interpreted"), np.arange(N))
