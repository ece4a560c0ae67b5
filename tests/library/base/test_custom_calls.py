"""What runs by pointer, what it falls back to, and the edges of the matrix rules."""

import gc
import warnings

import numpy as np
import pytest
import scipy.linalg
from operation_checker import Expectation, check_lines

import pyad
from pyad import jit
from pyad.library.base import native
from pyad.library.linalg import lapack
from pyad.tracing import Trace

BY_NUMPY = [
    "fft.fft(L), fft.rfft(x), fft.irfft(L, 14), fft.rfft(L, 14)",
    "L += 2 * np.eye(14); la.solve(L, L[0] ** 2), la.inv(L), la.cholesky(L), la.slogdet(L)",
    "M += np.diag([1, 2, 4, 6]); la.eigh(M), la.eigh(M, 'U'), la.det(M), la.pinv(M)",
    "la.svd(M), la.svd(C, False), la.qr(C), la.qr(C, 'complete')[1], la.lstsq(C, v)",
]
BY_OTHERS = [
    "fft.fftn(M), fft.irfft2(fft.rfft2(M)), scipy.fft.dctn(M), scipy.fft.dst(v, 1), sp.jv(1, p)",
    "L += 2 * np.eye(14); sl.cho_solve((L, True), L[0]), sl.lu_solve(sl.lu_factor(L), L)",
    "L[1] += 3; sl.solve_banded((1, 1), L[:3], L[5]), sl.solve_banded((2, 1), L[:4], L)",
    "L[1] += 3; sl.solveh_banded(L[:2], L[5]), sl.cholesky_banded(L[:2])",
]


def python_calls(line, monkeypatch):
    """The calls to Python in the program for a line's second derivative."""
    case, plans, plan_for = Expectation(line, "float64"), [], jit.plan_for

    def planning(*args, **options):
        plans.append(plan_for(*args, **options))
        return plans[-1]

    monkeypatch.setattr(jit, "plan_for", planning)
    check_lines([case], "interpreted", "hvp")
    return [name for plan in plans for name, _, _ in plan.python_calls]


def numpy_has_all_its_loops():
    return np.lib.NumpyVersion(np.__version__) >= "2.1.0"


@pytest.mark.parametrize("line", BY_NUMPY + BY_OTHERS)
def test_no_python_runs(line, monkeypatch):
    # The refusal is a call under a branch, for a cotangent of vectors that have no derivative.
    allowed = {"refusal"} | (
        set() if numpy_has_all_its_loops() else {"svd_s", "svd_f", "qr", "lstsq"}
    )
    assert set(python_calls(line, monkeypatch)) <= allowed


@pytest.mark.parametrize("line", BY_NUMPY)
@pytest.mark.parametrize("change", ["missing", "other signature"])
def test_public_function_stands_in_for_a_private_loop(line, change, monkeypatch):
    if change == "missing":
        known = {f"{module}_gone": loops for module, loops in native._PRIVATE.items()}
    else:
        known = {
            module: dict.fromkeys(loops, "()->()") for module, loops in native._PRIVATE.items()
        }
    monkeypatch.setattr(native, "_PRIVATE", known)
    monkeypatch.setattr(lapack, "of_numpy", lambda: None)
    assert set(python_calls(line, monkeypatch)) - {"refusal"}


FAILING = {
    "solve": lambda a: np.linalg.solve(a, a[0]),
    "inv": np.linalg.inv,
    "cholesky": np.linalg.cholesky,
    "triangular": lambda a: scipy.linalg.solve_triangular(a, a[0]),
    "tridiagonal": lambda a: scipy.linalg.solve_banded((1, 1), a[:3], a[0]),
    "banded": lambda a: scipy.linalg.solve_banded((2, 1), a[:4], a[0]),
    "positive banded": lambda a: scipy.linalg.solveh_banded(a[:2], a[0]),
    "banded cholesky": lambda a: scipy.linalg.cholesky_banded(a[:2]),
}


@pytest.mark.parametrize("backend", ["compiled", "interpreted"])
@pytest.mark.parametrize("name", FAILING)
def test_singular_matrix_raises_and_the_prep_recovers(name, backend):
    def f(a):
        return FAILING[name](a).sum()

    regular = 20 * np.eye(14) + 0.1
    regular[1, 1:] = 50  # as bands, this row is the diagonal
    regular[1, 0] = 4
    prep = pyad.prepare_gradient(f, regular, backend=backend)
    before = prep.gradient(regular)
    with pytest.raises(np.linalg.LinAlgError):
        prep.gradient(np.zeros((14, 14)))
    np.testing.assert_array_equal(prep.gradient(regular), before)


@pytest.mark.parametrize("n", [5, 14])
def test_single_precision_solve_has_the_accuracy_of_numpys(n):
    a, b = scipy.linalg.hilbert(n).astype(np.float32), np.ones(n, np.float32)
    solve = pyad.preallocate(lambda a, b: np.linalg.solve(a, b), a, b, backend="interpreted")
    np.testing.assert_allclose(solve(a, b), np.linalg.solve(a, b), rtol=1e-5)


def test_determinant_has_its_cofactors_as_gradient_at_any_rank():
    prep = pyad.prepare_gradient(np.linalg.det, np.eye(4), backend="interpreted")
    for diagonal, cofactors in [
        ([1, 2, 3, 4], [24, 12, 8, 6]),
        ([0, 2, -3, 4], [-24, 0, 0, 0]),
        ([0, 0, 3, 4], [0, 0, 0, 0]),
    ]:
        gradient = prep.gradient(np.diag(diagonal).astype(float))
        np.testing.assert_allclose(gradient, np.diag(cofactors), atol=1e-13)


def test_lu_factors_of_a_singular_matrix_have_no_finite_derivative():
    def f(a):
        return scipy.linalg.lu_factor(a)[0].sum()

    with warnings.catch_warnings(action="ignore"):
        gradient = pyad.gradient(f, np.diag([1.0, 0.0, 0.0]), backend="interpreted")
    assert np.isnan(gradient).any()


def test_hessian_of_the_determinant_at_the_identity():
    identity = np.eye(4)
    expected = np.einsum("ij,kl", identity, identity) - np.einsum("il,kj", identity, identity)
    hessian = pyad.hessian(lambda a: np.linalg.det(a), identity, backend="interpreted")
    np.testing.assert_allclose(hessian, expected.reshape(16, 16), atol=1e-14)


def test_localised_complex_eigenvectors_keep_their_derivative():
    """Their first elements, which fix their phases, are as small as rounding."""
    n, rng = 24, np.random.default_rng(0)
    hopping, weights = np.diag(np.full(n - 1, 0.3 + 0.4j), -1), rng.standard_normal((n, n))

    def f(energies):
        vectors = np.linalg.eigh(np.diag(energies) + hopping)[1]
        return (weights * abs(vectors) ** 2).sum()

    energies, direction, h = 2.0 * np.arange(n), rng.standard_normal(n), 1e-5
    slope = (f(energies + h * direction) - f(energies - h * direction)) / (2 * h)
    assert pyad.gradient(f, energies, backend="interpreted") @ direction == pytest.approx(slope)


@pytest.mark.parametrize("basis", [lambda a: np.linalg.svd(a)[0], lambda a: scipy.linalg.qr(a)[0]])
def test_vectors_that_complete_a_basis_have_no_derivative(basis):
    a, seed = np.random.default_rng(0).random((4, 2)), np.ones((4, 4))
    options = {"outputs": "return", "backend": "interpreted"}
    with pytest.raises(pyad.UnsupportedError, match="arbitrary"):
        pyad.pullback(basis, a, seed=seed, **options)
    tangent = pyad.pushforward(basis, a, tangent=a * a, **options)
    assert np.isnan(tangent).all(0).tolist() == [False, False, True, True]


def test_rules_do_not_keep_their_recording_alive():
    lines = [
        *BY_NUMPY,
        *BY_OTHERS,
        "sl.expm(M), la.eigvals(M).sum(), sla.spsolve(ss.csc_array(M + np.eye(4)), v)",
        "sla.gmres(ss.csr_array(M + 3 * np.eye(4)), v, rtol=1e-14, M=np.eye(4))[0]",
    ]
    cases = [Expectation(line, "float64") for line in lines]
    gc.collect()
    before = sum(type(thing) is Trace for thing in gc.get_objects())
    check_lines(cases, "interpreted", "hvp")
    gc.collect()
    assert sum(type(thing) is Trace for thing in gc.get_objects()) == before
