"""Linear algebra gives NumPy's or SciPy's value, or its error, on awkward input too."""

import warnings

import numpy as np
import pytest
import scipy
import scipy.linalg as sl
import scipy.sparse as sp
from numpy import linalg as la
from numpy.testing import assert_allclose

import pyad

INF, NAN = np.inf, np.nan
A = np.random.default_rng(0).normal(size=(4, 4))
X, ZERO, ONES, NANS = A[0], np.zeros((2, 2)), np.ones((3, 3)), np.array([[1, NAN], [2, 3]])
GRID = np.linspace(0, 1, 50)
POWERS = np.vander(GRID, 14)
NEARLY_SINGULAR = np.float32(np.diag([1, 1, 1e-8]))

# A function, its argument, and the tolerances if they are not the usual ones.
CASES = {
    "scipy's norm of huge numbers": (sl.norm, [1e200, 1e200 + 1e200j]),
    "scipy's norm of tiny numbers": (sl.norm, [3e-320, 4e-320j]),
    "scipy's norm of huge singles": (sl.norm, np.float32([1e20, 1e20])),
    "scipy's norm of tiny singles": (sl.norm, np.float32([1e-25, 1e-25])),
    "scipy's norm of nothing": (sl.norm, np.zeros(0)),
    "scipy's norm of inf": (lambda x: sl.norm(x, check_finite=False), [INF, 1]),
    "det in map coordinates": (
        la.det,
        np.c_[np.array([5e5, 5e6]) + 0.01 * A[:3, :2], np.ones(3)],
        {"rtol": 1e-6},
    ),
    "det with a zero column": (la.det, A[:3, :3] * [0, 1, 1]),
    "det with equal rows": (la.det, A[[1, 0, 1], :3], {"atol": 1e-16}),
    "det with inf": (la.det, np.diag([INF, 1, 2])),
    "det of nothing": (la.det, np.zeros((0, 0))),
    "slogdet of zero": (la.slogdet, ZERO),
    "cond of zero": (la.cond, ZERO),
    "cond of a singular matrix": (lambda a: la.cond(a, 1), ONES),
    "cond of a stack": (lambda a: la.cond(a, "fro"), np.stack([ZERO, NANS, np.eye(2)])),
    "cond of nothing": (la.cond, np.zeros((0, 0))),
    "lstsq's misfit": (
        lambda b: POWERS @ la.lstsq(POWERS, b)[0] - b,
        np.exp(GRID),
        {"atol": 1e-12},
    ),
    "lstsq's cutoff for singles": (lambda a: la.lstsq(a, a[0] + 1), NEARLY_SINGULAR),
    "scipy's cutoff for singles": (lambda a: sl.lstsq(a, a[0] + 1)[::2], NEARLY_SINGULAR),
    "lstsq with a cutoff of one": (lambda a: la.lstsq(a, X, 1.0), A),
    "lstsq of zero": (lambda a: la.lstsq(a, X), np.zeros((4, 2))),
    "lstsq with no unknowns": (lambda a: la.lstsq(a, X), np.zeros((4, 0))),
    "lstsq with no right side": (lambda a: la.lstsq(a, A[:, :0]), A[:, :2]),
    "gelsy at low rank": (lambda a: sl.lstsq(a, X[:3], 1e-9, lapack_driver="gelsy")[::2], ONES),
    "an unknown driver": (lambda a: sl.lstsq(a, X, lapack_driver="qr"), A),
    "pinv of zero": (la.pinv, ZERO),
    "pinv of NaN": (la.pinv, NANS),
    "pinv with a negative cutoff": (lambda a: sl.pinv(a, atol=-1), A),
    "solve with NaN": (lambda a: la.solve(a, X[:2]), NANS),
    "solve with tiny numbers": (lambda a: la.solve(a, a[0]), 1e-300 * A),
    "solve with huge complex numbers": (lambda a: la.solve(a, a[0]), 1e200 * (A + 1j * A.T)),
    "inv of a singular matrix": (la.inv, ONES),
    "cholesky of NaN": (la.cholesky, NANS.T),
    "cholesky of a singular matrix": (la.cholesky, ONES),
    "eigh of NaN": (la.eigvalsh, NANS.T),
    "svd of NaN": (la.svdvals, NANS),
    "eig of a nilpotent matrix": (la.eig, np.eye(4, k=1)),
    "qr of zero": (la.qr, ZERO),
    "lu_solve of a singular matrix": (lambda a: sl.lu_solve(sl.lu_factor(a), X[:3]), ONES),
    "logm of a negative matrix": (sl.logm, -np.eye(2) - 0.1),
    "sqrtm of a negative matrix": (sl.sqrtm, -np.eye(2) - 0.1),
    "lyapunov by the direct method": (
        lambda a: sl.solve_discrete_lyapunov(a, np.eye(2), "direct"),
        [[-1 + 1e-9, 0.3], [0, 0.2]],
    ),
    "lyapunov by an unknown method": (lambda a: sl.solve_discrete_lyapunov(a, a, "qr"), A),
    "eigh by an unknown driver": (lambda a: sl.eigvalsh(a, driver="qr"), A),
    "eigh by a driver for two matrices": (lambda a: sl.eigvalsh(a, driver="gv"), A),
    "scipy's vectors of equal values": (sl.eigh, np.ones((4, 4)) + np.eye(4), {"atol": 1e-14}),
    "scipy's vectors of equal values, with a mass": (
        lambda a: sl.eigh(a, 2 * np.eye(4) + 0.5, subset_by_index=[1, 3]),
        np.ones((4, 4)) + np.eye(4),
        {"atol": 1e-14},
    ),
    "scipy's vectors of a complex matrix": (sl.eigh, A + 1j * A.T),
    "sparse array of a vector": (lambda x: sp.coo_array(x).toarray(), X),
    "sparse matrix of a vector": (lambda x: sp.coo_matrix(x).toarray(), X),
    "sparse matrix of a stack": (lambda x: sp.csr_array(x).toarray(), A.reshape(2, 2, 4)),
    "zeros that are not stored meet inf": (lambda a: sp.csr_array(a) @ [INF, 1], np.eye(2)),
    "zeros that are not stored scaled by inf": (
        lambda a: (sp.csr_array(a) * INF).toarray(),
        np.eye(2),
    ),
    "sparse division by zero": (lambda a: (sp.csr_array(a) / [0, 1.0]).toarray(), np.eye(2)),
    "degrees of zero": (
        lambda a: (sp.diags_array(1 / a.sum(1)) @ sp.csr_array(a)).toarray(),
        [[1.0, 3], [0, 0]],
    ),
    "products of a sparse vector": (
        lambda x: [(2 * (v := sp.coo_array(x))).sum(), v @ A, A @ v, sp.issparse(v)],
        X,
    ),
}


def outcome(run, x):
    try:
        found = run(x.copy())
    except (ValueError, la.LinAlgError) as error:
        return type(error)
    return found if isinstance(found, (tuple, list)) else [found]


@pytest.mark.parametrize("name", CASES)
def test_value_or_error_is_the_librarys(name):
    f, x, *tolerances = CASES[name]
    is_new = name in ("sparse division by zero", "products of a sparse vector")
    if is_new and np.lib.NumpyVersion(scipy.__version__) < "1.17.0":
        pytest.skip("older SciPy may lack the operation")

    def followed(x):
        prep = pyad.prepare_pullback_same_point(
            lambda x: f(x), x, outputs="return", backend="interpreted"
        )
        return prep.value

    with warnings.catch_warnings(action="ignore"):
        expected = outcome(f, np.array(x))
    found = outcome(followed, np.array(x))
    if isinstance(expected, type) or isinstance(found, type):
        assert found is expected
        return
    for ours, theirs in zip(found, expected, strict=True):
        facts = [(type(y), np.shape(y), np.asarray(y).dtype) for y in (ours, theirs)]
        assert facts[0] == facts[1]
        is_single = np.asarray(x).dtype == np.float32
        assert_allclose(ours, theirs, **dict(*tolerances) or {"rtol": 1e-6 if is_single else 1e-12})


def test_gelsy_is_refused_where_its_truncation_differs():
    with pytest.raises(pyad.UnsupportedError, match="gelsy"):
        pyad.gradient(lambda a: sl.lstsq(a, X, 0.3, lapack_driver="gelsy")[0].sum(), A)


def test_zeros_of_a_dense_matrix_keep_their_derivative_when_it_is_made_sparse():
    gradient = pyad.gradient(
        lambda a: X @ (sp.csr_array(a) @ A[1]), np.eye(4), backend="interpreted"
    )
    assert_allclose(gradient, np.outer(X, A[1]))


def test_scipy_norm_has_its_gradient_at_any_scale():
    prep = pyad.prepare_gradient(sl.norm, np.ones(2), backend="interpreted")
    for scale in (1e-200, 1, 1e200):
        assert_allclose(prep.gradient(scale * np.array([3.0, 4.0])), [0.6, 0.8])


def test_square_of_scipys_norm_has_its_curvature_at_zero():
    hessian = pyad.hessian(lambda r: sl.norm(r) ** 2, np.zeros(2), backend="interpreted")
    assert_allclose(hessian, 2 * np.eye(2))
